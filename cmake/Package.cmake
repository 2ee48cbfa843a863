# The Debian package, which `./dev package` makes with cpack.

set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR TGZ)
# Debian wants an address, and this one says that there is none.
set(CPACK_PACKAGE_CONTACT "The ptscope authors <nobody@ptscope.invalid>"
    CACHE STRING "The Debian package's maintainer")
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION devel)
set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
"ptscope records, decodes and explains the hardware's log of every branch, in
the file format and with the command lines of Linux perf. Where there is no
Intel PT, a software source produces the same packets. The package holds the
program, and the C library with its header.")
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${PROJECT_SOURCE_DIR}/packaging/debian/triggers)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)

# dpkg-shlibdeps finds the libraries that are linked, and this script those that are loaded.
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_PTSCOPE_LOADED_LIBRARIES ${PTSCOPE_LOADED_LIBRARIES})
set(CPACK_PROJECT_CONFIG_FILE ${PROJECT_SOURCE_DIR}/packaging/debian/Depends.cmake)
set(CPACK_PRE_BUILD_SCRIPTS ${PROJECT_SOURCE_DIR}/packaging/debian/Layout.cmake)
# For linking with libptscope.a.
set(CPACK_DEBIAN_PACKAGE_SUGGESTS "libdw-dev, libelf-dev, libzstd-dev, libzydis-dev, zlib1g-dev")

include(CPack)

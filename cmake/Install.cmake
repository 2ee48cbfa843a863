# Every installed file finds the others by a relative path, so the tree may be moved.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)
set(packaging ${PROJECT_SOURCE_DIR}/packaging)

install(TARGETS ptscope_shared ptscope_static EXPORT ptscope
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/ptscope TYPE INCLUDE)

set(cmake_folder ${CMAKE_INSTALL_LIBDIR}/cmake/ptscope)
install(EXPORT ptscope NAMESPACE ptscope:: FILE ptscope-targets.cmake DESTINATION ${cmake_folder})
write_basic_package_version_file(ptscope-config-version.cmake COMPATIBILITY AnyNewerVersion)
install(FILES ${packaging}/ptscope-config.cmake ${PROJECT_BINARY_DIR}/ptscope-config-version.cmake
        DESTINATION ${cmake_folder})

cmake_path(RELATIVE_PATH CMAKE_INSTALL_PREFIX BASE_DIRECTORY ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
           OUTPUT_VARIABLE pc_to_prefix)
cmake_path(RELATIVE_PATH CMAKE_INSTALL_FULL_INCLUDEDIR BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX}
           OUTPUT_VARIABLE prefix_to_headers)
list(JOIN PTSCOPE_LINK_FLAGS " " private_libraries)
configure_file(${packaging}/ptscope.pc.in ptscope.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/ptscope.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)

install(FILES LICENSE ${packaging}/copyright TYPE DOC)
if(NOT PTSCOPE_PROGRAM)
  return()
endif()

install(TARGETS ptscope)
if(TARGET ptscope-tracer)
  # Where src/record/software/tracer_image.c looks for it.
  cmake_path(SET tracer_folder NORMALIZE ${CMAKE_INSTALL_BINDIR}/../libexec/ptscope)
  install(TARGETS ptscope-tracer DESTINATION ${tracer_folder})
endif()

if(PTSCOPE_MAN_FOLDER)
  install(DIRECTORY ${PTSCOPE_MAN_FOLDER}/ TYPE MAN)
endif()
install(FILES README.md CONTRIBUTING.md TYPE DOC)
install(DIRECTORY docs examples TYPE DOC)
install(FILES ${packaging}/completion.bash
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME ptscope)
install(FILES ${packaging}/completion.zsh
        DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/site-functions RENAME _ptscope)

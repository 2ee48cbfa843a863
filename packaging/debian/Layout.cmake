# Run by cpack on the installed tree, to bring it to Debian's conventions.

set(usr ${CPACK_TEMPORARY_DIRECTORY}/usr)
file(RENAME ${usr}/share/zsh/site-functions ${usr}/share/zsh/vendor-completions)
file(MAKE_DIRECTORY ${usr}/share/lintian/overrides)
file(COPY_FILE ${CMAKE_CURRENT_LIST_DIR}/lintian-overrides ${usr}/share/lintian/overrides/ptscope)

set(changelog ${usr}/share/doc/ptscope/changelog)
string(TIMESTAMP now "%a, %d %b %Y %H:%M:%S +0000" UTC)
file(WRITE ${changelog} "ptscope (${CPACK_PACKAGE_VERSION}) unstable; urgency=medium\n\n"
  "  * Built from the source tree, whose git log is the list of changes.\n\n"
  " -- ${CPACK_PACKAGE_CONTACT}  ${now}\n")

# Whatever the builder's umask is.
execute_process(COMMAND chmod -R a+rX,go-w ${usr} COMMAND_ERROR_IS_FATAL ANY)

file(GLOB_RECURSE pages ${usr}/share/man/*)
execute_process(COMMAND gzip -9n ${pages} ${changelog} COMMAND_ERROR_IS_FATAL ANY)
file(GLOB_RECURSE archive ${usr}/libptscope.a)
execute_process(COMMAND strip --strip-debug ${archive} COMMAND_ERROR_IS_FATAL ANY)

# Run by cpack. Depends on the package of each library that the program loads with dlopen().

set(packages "")
foreach(library ${CPACK_PTSCOPE_LOADED_LIBRARIES})
  execute_process(COMMAND dpkg-query --search */${library}
                  OUTPUT_VARIABLE owner COMMAND_ERROR_IS_FATAL ANY)
  string(REGEX MATCH "^[^:]+" package ${owner})
  list(APPEND packages ${package})
endforeach()
list(JOIN packages ", " CPACK_DEBIAN_PACKAGE_DEPENDS)

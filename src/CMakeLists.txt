file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS *.c)
list(FILTER library_sources EXCLUDE REGEX "/src/cli/[^/]*$")
add_library(ptscope_core STATIC ${library_sources})
target_link_libraries(ptscope_core PUBLIC ptscope_options ${PTSCOPE_LIBRARIES})

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.c)
add_executable(ptscope ${cli_sources})
target_link_libraries(ptscope PRIVATE ptscope_core)
set_target_properties(ptscope PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

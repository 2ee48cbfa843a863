# The targets are part of every build's list of sources, for the linter. They are linked and run
# where the library is instrumented for libFuzzer, which takes clang.

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(fuzz_targets OBJECT EXCLUDE_FROM_ALL ${sources})
target_link_libraries(fuzz_targets PRIVATE ptscope_core)
if(NOT PTSCOPE_SANITIZE MATCHES "fuzzer-no-link")
  return()
endif()

# The targets run commands, so the fuzzer holds the whole program, with its main() renamed.
add_executable(fuzzer ${PROJECT_SOURCE_DIR}/src/cli/main.c
  "$<FILTER:$<TARGET_OBJECTS:ptscope>,EXCLUDE,/main\\.c\\.o$>")
target_compile_definitions(fuzzer PRIVATE main=ptscope_main)
target_compile_options(fuzzer PRIVATE -include ${CMAKE_CURRENT_SOURCE_DIR}/fuzz.h)
target_link_libraries(fuzzer PRIVATE fuzz_targets ptscope_core)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer LINKER:--wrap=mmap,--wrap=munmap)
add_dependencies(fuzzer ptscope)

add_test(NAME fuzz COMMAND ${PTSCOPE_PYTHON} -B ${CMAKE_CURRENT_SOURCE_DIR}/run.py)
set_tests_properties(fuzz PROPERTIES ENVIRONMENT "PTSCOPE_BUILD=${PROJECT_BINARY_DIR}" TIMEOUT 600)

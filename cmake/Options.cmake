# ptscope_warnings: for all of our code. ptscope_options: adds what needs a C library.

if(NOT CMAKE_C_BYTE_ORDER STREQUAL "LITTLE_ENDIAN" OR NOT CMAKE_SIZEOF_VOID_P EQUAL 8)
  message(FATAL_ERROR "ptscope needs a 64-bit little-endian machine")
endif()

add_library(ptscope_warnings INTERFACE)
target_compile_options(ptscope_warnings INTERFACE
  -Wall -Wextra -Wconversion -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wvla
  $<$<BOOL:${PTSCOPE_WERROR}>:-Werror>)

add_library(ptscope_options INTERFACE)
target_link_libraries(ptscope_options INTERFACE ptscope_warnings)
target_compile_definitions(ptscope_options INTERFACE
  _GNU_SOURCE PTSCOPE_VERSION="${PROJECT_VERSION}")
target_include_directories(ptscope_options INTERFACE
  ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR}/include ${PROJECT_BINARY_DIR}/generated)
# Timestamps must equal perf's to the tick, and a fused multiply-add rounds differently.
target_compile_options(ptscope_options INTERFACE -ffp-contract=off)
# A project that includes ours, and names no build type, still wants a fast decoder.
target_compile_options(ptscope_options INTERFACE $<$<CONFIG:>:-O2>)
# GCC clears a struct of a few cache lines with `rep stos`, which is slower to start than memset().
if(CMAKE_C_COMPILER_ID STREQUAL "GNU" AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  target_compile_options(ptscope_options INTERFACE -mstringop-strategy=libcall)
endif()

if(PTSCOPE_ASSERTS)
  target_compile_options(ptscope_options INTERFACE -UNDEBUG)
endif()

if(PTSCOPE_SANITIZE)
  target_compile_options(ptscope_options INTERFACE
    -fsanitize=${PTSCOPE_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer
    -O1 -g1) # builds in half the time, and a report still has its lines
  target_link_options(ptscope_options INTERFACE -fsanitize=${PTSCOPE_SANITIZE})
endif()

cmake_minimum_required(VERSION 3.20)
project(ptscope VERSION 0.1.0 LANGUAGES C)

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
endif()

option(PTSCOPE_TESTS "Build the tests and the benchmark's tools" ON)
option(PTSCOPE_WERROR "Treat warnings as errors" OFF)
set(PTSCOPE_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize=")

include(cmake/Options.cmake)
include(cmake/Dependencies.cmake)

add_subdirectory(src)
add_subdirectory(tracer)

if(PTSCOPE_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()

cmake_minimum_required(VERSION 3.21)
project(ptscope VERSION 0.1.0 LANGUAGES C DESCRIPTION "Record and decode Intel Processor Trace")

# Inside another project, the default is the library alone.
option(PTSCOPE_PROGRAM "Build the program, the tracer and the man pages" ${PROJECT_IS_TOP_LEVEL})
option(PTSCOPE_TESTS "Build the tests and the benchmark's tools" ${PROJECT_IS_TOP_LEVEL})
option(PTSCOPE_INSTALL "Add install rules" ${PROJECT_IS_TOP_LEVEL})
option(PTSCOPE_WERROR "Treat warnings as errors" OFF)
set(PTSCOPE_SANITIZE "" CACHE STRING "Sanitizers, as for -fsanitize=")

set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS ON)
if(PROJECT_IS_TOP_LEVEL)
  set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
  if(NOT CMAKE_BUILD_TYPE)
    set(CMAKE_BUILD_TYPE RelWithDebInfo CACHE STRING "" FORCE)
  endif()
endif()

include(cmake/Options.cmake)
include(cmake/Dependencies.cmake)
include(cmake/Page.cmake)

add_subdirectory(src)
if(PTSCOPE_PROGRAM)
  add_subdirectory(tracer)
  include(cmake/Manual.cmake)
  add_custom_target(ptscope_product) # all that is installed
  add_dependencies(ptscope_product ptscope ptscope_manual ptscope_shared ptscope_static)
endif()

if(PTSCOPE_INSTALL)
  include(cmake/Install.cmake)
endif()
if(PTSCOPE_INSTALL AND PTSCOPE_PROGRAM AND PROJECT_IS_TOP_LEVEL)
  include(cmake/Package.cmake)
endif()

if(PTSCOPE_TESTS AND PTSCOPE_PROGRAM)
  enable_testing()
  add_subdirectory(examples)
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()

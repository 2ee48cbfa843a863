pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)
find_program(PTSCOPE_PYTHON python3 HINTS /usr/bin REQUIRED)

set(leaks "LSAN_OPTIONS=suppressions=${CMAKE_CURRENT_SOURCE_DIR}/leaks.supp:print_suppressions=0")

# Each unit/NAME_test.c is a cmocka program.
file(GLOB unit_tests CONFIGURE_DEPENDS unit/*_test.c)
foreach(source ${unit_tests})
  get_filename_component(name ${source} NAME_WE)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE ptscope_core PkgConfig::CMOCKA)
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES ENVIRONMENT "${leaks}")
endforeach()

# Each system/test_NAME.py runs the built program as a user would.
file(GLOB system_tests CONFIGURE_DEPENDS system/test_*.py)
foreach(source ${system_tests})
  get_filename_component(name ${source} NAME_WE)
  add_test(NAME ${name} COMMAND ${PTSCOPE_PYTHON} -B harness.py ${name}
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}/system)
  set_tests_properties(${name} PROPERTIES
    ENVIRONMENT "PTSCOPE_BUILD=${PROJECT_BINARY_DIR};PTSCOPE_SANITIZE=${PTSCOPE_SANITIZE};${leaks}"
    SKIP_RETURN_CODE 77 TIMEOUT 600)
endforeach()

# These judge measured times, which other tests would disturb.
set_tests_properties(test_verdicts test_tour PROPERTIES RUN_SERIAL ON)

add_subdirectory(fuzz)
add_subdirectory(library)

if(TARGET ptscope-tracer)
  add_subdirectory(traced)
endif()

# `./dev kernel` compiles its own workloads. They are listed for the warnings and the linter.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  add_library(kernel_workload OBJECT kernel/workload.c kernel/caller.c)
  target_compile_definitions(kernel_workload PRIVATE _GNU_SOURCE)
  target_link_libraries(kernel_workload PRIVATE ptscope_warnings)
endif()

# Preloaded into ptscope and into stock perf, so it is never sanitized.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  add_library(mock_shim MODULE mock/shim.c)
  target_compile_definitions(mock_shim PRIVATE _GNU_SOURCE)
  target_compile_options(mock_shim PRIVATE -U_FORTIFY_SOURCE)
  target_link_libraries(mock_shim PRIVATE ptscope_warnings Threads::Threads ${CMAKE_DL_LIBS})
endif()

if(NOT PTSCOPE_SANITIZE)
  add_subdirectory(bare)
endif()

# Programs for the software source to trace. Sanitizers would add to their traces.

file(GLOB programs CONFIGURE_DEPENDS *.c)
foreach(source ${programs})
  get_filename_component(name ${source} NAME_WE)
  add_executable(traced_${name} ${source})
  set_target_properties(traced_${name} PROPERTIES OUTPUT_NAME ${name} POSITION_INDEPENDENT_CODE ON)
  target_include_directories(traced_${name} PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_compile_definitions(traced_${name} PRIVATE _GNU_SOURCE)
  # The tests look for functions by name, so none may be inlined, cloned or merged.
  target_compile_options(traced_${name} PRIVATE -O0)
  target_link_libraries(traced_${name} PRIVATE ptscope_warnings Threads::Threads ${CMAKE_DL_LIBS})
endforeach()

target_compile_options(traced_crashes PRIVATE -g -fstack-protector-all)
target_compile_options(traced_tail_calls PRIVATE -g -O2)

# The tour compiles its own programs. They are listed here for the warnings and the linter.
file(GLOB tour CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/examples/tour/*.c)
add_library(tour_programs OBJECT ${tour})
target_link_libraries(tour_programs PRIVATE ptscope_warnings)

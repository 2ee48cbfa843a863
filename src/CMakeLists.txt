file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS *.c)
list(FILTER library_sources EXCLUDE REGEX "/src/(api|cli)/[^/]*$")
if(NOT PTSCOPE_HAVE_TRACER)
  list(FILTER library_sources EXCLUDE REGEX "/src/record/software/")
endif()
add_library(ptscope_core STATIC ${library_sources})
target_link_libraries(ptscope_core PUBLIC ptscope_options ${PTSCOPE_LIBRARIES} ${PTSCOPE_IBERTY}
  ${PTSCOPE_PROGRAM_LIBRARIES} ${PTSCOPE_OPTIONAL_LIBRARIES})
target_include_directories(ptscope_core SYSTEM PRIVATE
  ${PTSCOPE_XXHASH_INCLUDE_DIRS} ${PTSCOPE_OPTIONAL_INCLUDES})
# The program and libptscope share these objects. With hidden symbols, -fPIC costs nothing.
set_target_properties(ptscope_core PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)

add_subdirectory(api)
if(NOT PTSCOPE_PROGRAM)
  return()
endif()

file(GLOB cli_sources CONFIGURE_DEPENDS cli/*.c)
add_executable(ptscope ${cli_sources})
# Whole, so that a name defined twice is an error and not the linker's choice.
target_link_libraries(ptscope PRIVATE -Wl,--whole-archive ptscope_core -Wl,--no-whole-archive)
set_target_properties(ptscope PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})

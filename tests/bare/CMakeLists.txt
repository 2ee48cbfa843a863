# The program as it is without any optional library, for test_optional.py. Only the files that ask
# are compiled again. They come before the archive, so the linker takes them in place of its own.

file(READ ${PROJECT_BINARY_DIR}/generated/ptscope_optional.h header)
string(REGEX REPLACE " 1([\n}])" " 0\\1" header "${header}")
file(CONFIGURE OUTPUT ptscope_optional.h CONTENT "@header@" @ONLY)

file(GLOB_RECURSE sources ${PROJECT_SOURCE_DIR}/src/*.c)
set(askers "")
set(replaced "")
foreach(source ${sources})
  file(STRINGS ${source} asks REGEX "HAVE_[A-Z]|OPTIONAL_PARTS" LIMIT_COUNT 1)
  if(asks)
    list(APPEND askers ${source})
    file(RELATIVE_PATH name ${PROJECT_SOURCE_DIR}/src ${source})
    list(APPEND replaced /${name})
  endif()
endforeach()
list(JOIN replaced "|" replaced)

add_executable(ptscope_bare ${askers} "$<FILTER:$<TARGET_OBJECTS:ptscope>,EXCLUDE,${replaced}>")
target_include_directories(ptscope_bare PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(ptscope_bare PRIVATE
  ptscope_options $<TARGET_FILE:ptscope_core> ${PTSCOPE_LIBRARIES} ${PTSCOPE_IBERTY}
  ${PTSCOPE_PROGRAM_LIBRARIES})
set_target_properties(ptscope_bare PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
add_dependencies(ptscope_bare ptscope)

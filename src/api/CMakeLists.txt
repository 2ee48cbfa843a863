# libptscope: these files, and whatever they need of the core.

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_library(ptscope_api OBJECT ${sources})
target_link_libraries(ptscope_api PRIVATE ptscope_core)
set_target_properties(ptscope_api PROPERTIES POSITION_INDEPENDENT_CODE ON C_VISIBILITY_PRESET hidden)

# Both libraries are made of one object in which only the public names are global. Those of the
# core and of libiberty then cannot collide with a user's, even in the archive.
set(object ${CMAKE_CURRENT_BINARY_DIR}/libptscope.o)
set(no_lto "")
if(CMAKE_C_COMPILER_ID STREQUAL "GNU")
  set(no_lto -flinker-output=nolto-rel) # in case CFLAGS has -flto
endif()
add_custom_command(OUTPUT ${object}
  COMMAND ${CMAKE_C_COMPILER} -r -nostdlib -Wl,--force-group-allocation ${no_lto} -o ${object}
          $<TARGET_OBJECTS:ptscope_api> $<TARGET_FILE:ptscope_core> ${PTSCOPE_IBERTY}
  COMMAND ${CMAKE_OBJCOPY} --wildcard --keep-global-symbol=ptscope_* ${object}
  DEPENDS ptscope_api $<TARGET_OBJECTS:ptscope_api> ptscope_core
  COMMAND_EXPAND_LISTS VERBATIM)
add_custom_target(ptscope_object DEPENDS ${object})

add_library(ptscope_shared SHARED ${object})
add_library(ptscope_static STATIC ${object})
add_library(ptscope::ptscope ALIAS ptscope_shared)
add_library(ptscope::static ALIAS ptscope_static)
foreach(library ptscope_shared ptscope_static)
  add_dependencies(${library} ptscope_object)
  target_include_directories(${library} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  set_target_properties(${library} PROPERTIES OUTPUT_NAME ptscope LINKER_LANGUAGE C
    LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} ARCHIVE_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
  if(PTSCOPE_SANITIZE)
    target_link_options(${library} INTERFACE -fsanitize=${PTSCOPE_SANITIZE})
  endif()
endforeach()

set(script ${CMAKE_CURRENT_SOURCE_DIR}/libptscope.map)
set_target_properties(ptscope_shared PROPERTIES
  EXPORT_NAME ptscope SOVERSION 1 VERSION 1.0.0 LINK_DEPENDS ${script})
target_link_libraries(ptscope_shared PRIVATE ptscope_options ${PTSCOPE_LIBRARIES})
target_link_options(ptscope_shared PRIVATE LINKER:--version-script=${script})
# Its handler of SIGBUS must outlast dlclose().
target_link_options(ptscope_shared PRIVATE LINKER:-z,nodelete)
if(NOT PTSCOPE_SANITIZE)
  target_link_options(ptscope_shared PRIVATE LINKER:--no-undefined)
endif()

set_target_properties(ptscope_static PROPERTIES EXPORT_NAME static)
target_link_libraries(ptscope_static INTERFACE
  "$<BUILD_INTERFACE:${PTSCOPE_LIBRARIES}>" "$<INSTALL_INTERFACE:${PTSCOPE_LINK_FLAGS}>")

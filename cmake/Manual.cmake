# A man page for each page of docs/: in section 1 for a command, 3 for the library, 7 for a topic.

add_custom_target(ptscope_manual ALL)
find_program(PTSCOPE_LOWDOWN lowdown)
if(NOT PTSCOPE_LOWDOWN)
  message(WARNING "lowdown was not found, so there will be no man pages")
  return()
endif()

file(GLOB_RECURSE pages CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/docs/*.md)
set(PTSCOPE_MAN_FOLDER ${PROJECT_BINARY_DIR}/man)
set(stamp ${PROJECT_BINARY_DIR}/man.stamp)
set(tools ${PROJECT_SOURCE_DIR}/packaging)
add_custom_command(OUTPUT ${stamp}
  COMMAND ${CMAKE_COMMAND} -E rm -rf ${PTSCOPE_MAN_FOLDER}
  COMMAND sh ${tools}/man-pages.sh ${PTSCOPE_LOWDOWN} ${PROJECT_VERSION}
          ${PROJECT_SOURCE_DIR}/docs ${PTSCOPE_MAN_FOLDER}
  COMMAND ${CMAKE_COMMAND} -E touch ${stamp}
  DEPENDS ${pages} ${tools}/man-pages.sh ${tools}/man-page.awk ${tools}/man-page.sed
  COMMENT "Making the man pages" VERBATIM)
target_sources(ptscope_manual PRIVATE ${stamp})

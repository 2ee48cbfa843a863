# Run with `cmake -P`. A folder of src/ may include only itself and the folders before it.
cmake_minimum_required(VERSION 3.20)

set(layers base config packet bundle perfdata image machine decode replay analysis output event record api cli)

get_filename_component(src ${CMAKE_CURRENT_LIST_DIR}/../src ABSOLUTE)
file(GLOB_RECURSE files RELATIVE ${src} ${src}/*.c ${src}/*.h)
foreach(file ${files})
  string(REGEX MATCH "^[^/]+" folder ${file})
  list(FIND layers ${folder} rank)
  if(rank EQUAL -1)
    message(SEND_ERROR "src/${folder} is not in the list of layers")
    continue()
  endif()

  file(STRINGS ${src}/${file} includes REGEX "^#include \"")
  foreach(include ${includes})
    string(REGEX REPLACE "^#include \"([^/\"]+).*" "\\1" used ${include})
    list(FIND layers ${used} used_rank)
    if(used_rank EQUAL -1 OR used_rank GREATER rank)
      message(SEND_ERROR "src/${file} may not ${include}")
    endif()
  endforeach()
endforeach()

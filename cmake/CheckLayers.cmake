# Checks that the folders of src/ depend on each other in one direction only. Run it with
# `cmake -P`, and with -DSOURCE=FOLDER before that to check another tree.
#
# A top folder may include only itself and those before it in `layers`. The folders inside one top
# folder need no list, but their includes must not form a cycle.
cmake_minimum_required(VERSION 3.20)

set(layers base config packet bundle perfdata image machine decode pipeline samples analysis render
  perf export rewrite view event record api cli)

if(NOT SOURCE)
  get_filename_component(SOURCE ${CMAKE_CURRENT_LIST_DIR}/../src ABSOLUTE)
endif()

# Sets `result` to the position in `layers` of a path's top folder, or to -1.
function(find_layer path result)
  string(REGEX MATCH "^[^/]+" top ${path})
  list(FIND layers ${top} rank)
  set(${result} ${rank} PARENT_SCOPE)
endfunction()

# Follows the includes from the last folder of `path`, and reports each that leads back into `path`.
function(find_cycles path)
  list(GET path -1 folder)
  get_property(is_done GLOBAL PROPERTY done_${folder})
  if(is_done)
    return()
  endif()
  foreach(used ${uses_${folder}})
    list(FIND path ${used} start)
    if(start EQUAL -1)
      find_cycles("${path};${used}")
    else()
      list(SUBLIST path ${start} -1 cycle)
      list(JOIN cycle " -> " cycle)
      message(SEND_ERROR "folders include each other: ${cycle} -> ${used}")
    endif()
  endforeach()
  set_property(GLOBAL PROPERTY done_${folder} TRUE)
endfunction()

file(GLOB_RECURSE files RELATIVE ${SOURCE} ${SOURCE}/*.c ${SOURCE}/*.h)
foreach(file ${files})
  get_filename_component(folder ${file} DIRECTORY)
  find_layer(${file} rank)
  if(rank EQUAL -1)
    message(SEND_ERROR "src/${folder} is not in the list of layers")
    continue()
  endif()
  list(APPEND folders ${folder})

  file(STRINGS ${SOURCE}/${file} includes REGEX "^#include \"")
  foreach(include ${includes})
    string(REGEX REPLACE "^#include \"([^\"]+).*" "\\1" header "${include}")
    get_filename_component(used ${header} DIRECTORY)
    find_layer(${header} used_rank)
    if(used_rank EQUAL -1 OR used_rank GREATER rank)
      message(SEND_ERROR "src/${file} may not include ${header}")
    elseif(used_rank EQUAL rank AND NOT used STREQUAL folder AND NOT used IN_LIST uses_${folder})
      list(APPEND uses_${folder} ${used})
    endif()
  endforeach()
endforeach()

list(REMOVE_DUPLICATES folders)
foreach(folder ${folders})
  find_cycles(${folder})
endforeach()

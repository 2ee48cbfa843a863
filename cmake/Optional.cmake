# ptscope_optional(NAME MODULE PURPOSE [HEADER FILE [LIBRARY NAME]] [LOADED SONAME])
#
# Declares a library that a build may do without. -DPTSCOPE_WITH_<NAME>=ON requires it, OFF leaves
# it out, and AUTO uses it if pkg-config finds MODULE, or if HEADER exists, and then links LIBRARY.
# HEADER may be in a folder called NAME.
# A library that is LOADED with dlopen() is not linked.
# PURPOSE completes "it is needed for". The code sees the result through base/optional.h.
function(ptscope_optional name module purpose)
  cmake_parse_arguments(PARSE_ARGV 3 arg "" "HEADER;LIBRARY;LOADED" "")
  string(TOUPPER ${name} upper)
  string(MAKE_C_IDENTIFIER ${upper} upper)
  set(PTSCOPE_WITH_${upper} AUTO CACHE STRING "Use ${name} for ${purpose}: AUTO, ON or OFF")
  string(TOUPPER "${PTSCOPE_WITH_${upper}}" wish)

  # Not cached, so that installing or removing the library and configuring again is enough.
  set(prefix PTSCOPE_${upper})
  unset(${prefix}_FOUND CACHE)
  if(wish AND arg_HEADER)
    find_path(${prefix}_FOUND ${arg_HEADER} PATH_SUFFIXES ${name})
  elseif(wish)
    pkg_check_modules(${prefix} QUIET IMPORTED_TARGET ${module})
  endif()

  set(have 0)
  if(${prefix}_FOUND)
    set(have 1)
    if(arg_HEADER)
      set(PTSCOPE_OPTIONAL_INCLUDES ${PTSCOPE_OPTIONAL_INCLUDES} ${${prefix}_FOUND} PARENT_SCOPE)
    endif()
    if(arg_LOADED)
      set(PTSCOPE_LOADED_LIBRARIES ${PTSCOPE_LOADED_LIBRARIES} ${arg_LOADED} PARENT_SCOPE)
    elseif(arg_LIBRARY)
      set(PTSCOPE_OPTIONAL_LIBRARIES ${PTSCOPE_OPTIONAL_LIBRARIES} ${arg_LIBRARY} PARENT_SCOPE)
    else()
      set(PTSCOPE_OPTIONAL_LIBRARIES ${PTSCOPE_OPTIONAL_LIBRARIES} PkgConfig::${prefix} PARENT_SCOPE)
    endif()
  elseif(wish STREQUAL "AUTO" AND PTSCOPE_PROGRAM)
    message(NOTICE "ptscope: doing without ${name}, which is needed for ${purpose}")
  elseif(wish AND NOT wish STREQUAL "AUTO")
    message(FATAL_ERROR "PTSCOPE_WITH_${upper} is on, but ${module} was not found")
  endif()

  set(PTSCOPE_HAVE_${upper} ${have} PARENT_SCOPE)
  set_property(GLOBAL APPEND_STRING PROPERTY ptscope_macros "#define HAVE_${upper} ${have}\n")
  set_property(GLOBAL APPEND_STRING PROPERTY ptscope_parts
    " \\\n    {\"${name}\", \"${purpose}\", ${have}},")
endfunction()

# Call it after the last ptscope_optional().
function(ptscope_write_optional_header)
  get_property(macros GLOBAL PROPERTY ptscope_macros)
  get_property(parts GLOBAL PROPERTY ptscope_parts)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/ptscope_optional.h
       CONTENT "@macros@#define OPTIONAL_PARTS@parts@\n" @ONLY)
endfunction()

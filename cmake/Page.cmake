# Makes one page of viewer/src, and writes it as generated/ptscope_page.h. It needs nothing but
# CMake, and runs while configuring, so that the linter finds the header too.

set(page_sources ${PROJECT_SOURCE_DIR}/viewer/src)

# Appends a module to the global property page_script, after those that it imports. A page that is
# opened from a file cannot import, so each module becomes a function that returns its exports.
function(page_add_module name)
  get_property(added GLOBAL PROPERTY page_modules)
  if(name IN_LIST added)
    return()
  endif()
  set_property(GLOBAL APPEND PROPERTY page_modules ${name})
  file(READ ${page_sources}/${name}.js code)

  set(import "\nimport ({[^}]*}) from '\\./([a-z_]+)\\.js'")
  string(REGEX MATCHALL "${import}" imports "${code}")
  foreach(statement IN LISTS imports)
    string(REGEX REPLACE "${import}" "\\2" imported "${statement}")
    page_add_module(${imported})
  endforeach()
  string(REGEX REPLACE "${import}" "\nconst \\1 = \\2_module" code "${code}")

  set(export "\nexport (class|const|function) ([A-Za-z_]+)")
  string(REGEX MATCHALL "${export}" exports "${code}")
  string(REGEX REPLACE "${export};?" "\\2, " exports "${exports}")
  string(REGEX REPLACE "${export}" "\n\\1 \\2" code "${code}")
  set_property(GLOBAL APPEND_STRING PROPERTY page_script
    "\nconst ${name}_module = (() => {\n${code}\nreturn {${exports}};\n})();\n")
endfunction()

# The form in which a Content-Security-Policy allows exactly this text: its SHA-256, in base 64.
function(page_hash text result)
  set(digits "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/")
  string(SHA256 hex "${text}")
  set(encoded "")
  foreach(start RANGE 0 63 3)
    string(SUBSTRING "${hex}00" ${start} 3 twelve_bits)
    foreach(shift 6 0)
      math(EXPR index "0x${twelve_bits} >> ${shift} & 63")
      string(SUBSTRING ${digits} ${index} 1 digit)
      string(APPEND encoded ${digit})
    endforeach()
  endforeach()
  string(SUBSTRING ${encoded} 0 43 encoded)
  set(${result} "'sha256-${encoded}='" PARENT_SCOPE)
endfunction()

function(page_generate)
  file(GLOB sources CONFIGURE_DEPENDS ${page_sources}/*)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${sources})

  page_add_module(main)
  get_property(SCRIPT GLOBAL PROPERTY page_script)
  file(READ ${page_sources}/page.css STYLE)
  page_hash("${SCRIPT}" script_hash)
  page_hash("${STYLE}" style_hash)
  string(JOIN "; " POLICY "default-src 'none'" "script-src ${script_hash}" "style-src ${style_hash}"
    "connect-src 'self'" "img-src data:" "base-uri 'none'" "form-action 'none'")

  file(READ ${page_sources}/page.html page)
  string(CONFIGURE "${page}" page @ONLY)
  string(HEX "${page}" bytes)
  string(REGEX REPLACE ".." "0x\\0," bytes ${bytes})
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/ptscope_page.h
       CONTENT "#define PAGE_POLICY \"@POLICY@\"\n#define PAGE_BYTES @bytes@\n" @ONLY)
endfunction()

page_generate()

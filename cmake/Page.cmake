# Makes one page of viewer/src, and writes it as generated/ptscope_page.h. It runs while configuring,
# so that the linter finds the header too.

set(page_sources ${PROJECT_SOURCE_DIR}/viewer/src)

# A page that is opened from a file cannot import, so the modules are bundled into one script. The
# library has no page, so a build of that alone needs no bundler.
function(page_bundle result)
  if(PTSCOPE_PROGRAM)
    find_program(PTSCOPE_ESBUILD esbuild REQUIRED)
    execute_process(
      COMMAND ${PTSCOPE_ESBUILD} main.js --bundle --format=esm --charset=utf8 --log-level=warning
      WORKING_DIRECTORY ${page_sources} OUTPUT_VARIABLE script COMMAND_ERROR_IS_FATAL ANY)
  endif()
  set(${result} "${script}" PARENT_SCOPE)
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

  page_bundle(SCRIPT)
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

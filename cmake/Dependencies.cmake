# Sets PTSCOPE_LIBRARIES to what every build links, PTSCOPE_LINK_FLAGS to the same for a user of the
# installed archive, and PTSCOPE_PROGRAM_LIBRARIES and PTSCOPE_OPTIONAL_LIBRARIES to what the
# program links besides.

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(PTSCOPE_REQUIRED REQUIRED IMPORTED_TARGET libdw libelf libzstd zlib)
pkg_check_modules(PTSCOPE_XXHASH REQUIRED libxxhash>=0.8) # only its header, which holds all of it
find_library(PTSCOPE_ZYDIS Zydis REQUIRED)
find_library(PTSCOPE_IBERTY iberty REQUIRED) # an archive, which becomes a part of libptscope

set(PTSCOPE_LIBRARIES
  PkgConfig::PTSCOPE_REQUIRED ${PTSCOPE_ZYDIS} Threads::Threads ${CMAKE_DL_LIBS} m)
set(PTSCOPE_LINK_FLAGS ${PTSCOPE_REQUIRED_LDFLAGS} -lZydis -pthread -ldl -lm)
foreach(folder IN LISTS CMAKE_C_IMPLICIT_LINK_DIRECTORIES)
  list(REMOVE_ITEM PTSCOPE_LINK_FLAGS -L${folder})
endforeach()

pkg_check_modules(PTSCOPE_UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc)
set(PTSCOPE_PROGRAM_LIBRARIES PkgConfig::PTSCOPE_UTF8PROC)

include(${CMAKE_CURRENT_LIST_DIR}/Optional.cmake)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(x86_64|AMD64)$")
  set(PTSCOPE_HAVE_TRACER ON)
endif()
ptscope_optional(libtraceevent libtraceevent "the payloads of tracepoints")
ptscope_optional(libtracefs libtracefs>=1.6 "recording tracepoints")
ptscope_optional(libpfm4 libpfm "vendors' event names" HEADER perfmon/pfmlib.h LOADED libpfm.so.4)
ptscope_optional(debuginfod libdebuginfod "fetching binaries by build id"
  HEADER elfutils/debuginfod.h LOADED libdebuginfod.so.1)
ptscope_optional(liblzma liblzma "the symbols of MiniDebugInfo" HEADER lzma.h LOADED liblzma.so.5)
ptscope_optional(libdeflate libdeflate "reading compressed DWARF faster"
  HEADER libdeflate.h LOADED libdeflate.so.0)
ptscope_optional(libarchive libarchive "bundles" HEADER archive.h LOADED libarchive.so.13)
ptscope_optional(sqlite sqlite3 "export to SQLite")
ptscope_optional(nanopb nanopb "export to Perfetto and pprof"
  HEADER pb_encode.h LIBRARY protobuf-nanopb)
ptscope_optional(libmicrohttpd libmicrohttpd "the server of ptscope view"
  HEADER microhttpd.h LOADED libmicrohttpd.so.12)

ptscope_write_optional_header()

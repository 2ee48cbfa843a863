# Sets PTSCOPE_LIBRARIES to what every build links, and PTSCOPE_OPTIONAL_LIBRARIES to the rest.

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBELF REQUIRED IMPORTED_TARGET libelf)
pkg_check_modules(LIBDW REQUIRED IMPORTED_TARGET libdw)
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)
find_library(ZYDIS_LIBRARY Zydis REQUIRED)
find_library(IBERTY_LIBRARY iberty REQUIRED)

set(PTSCOPE_LIBRARIES
  Threads::Threads
  ${CMAKE_DL_LIBS}
  PkgConfig::LIBELF
  PkgConfig::LIBDW
  PkgConfig::ZSTD
  ${ZYDIS_LIBRARY}
  ${IBERTY_LIBRARY})

include(${CMAKE_CURRENT_LIST_DIR}/Optional.cmake)
ptscope_optional(valgrind valgrind>=3.16 "the software trace source" UNLINKED)
ptscope_optional(libtraceevent libtraceevent "the payloads of tracepoints")
ptscope_optional(libpfm4 libpfm "vendors' event names" HEADER perfmon/pfmlib.h LOADED libpfm.so.4)
ptscope_optional(debuginfod libdebuginfod "fetching binaries by build id"
  HEADER elfutils/debuginfod.h LOADED libdebuginfod.so.1)

ptscope_write_optional_header()

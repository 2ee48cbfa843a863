# Sets PTSCOPE_LIBRARIES to everything that the library links.

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(LIBELF REQUIRED IMPORTED_TARGET libelf)
pkg_check_modules(LIBDW REQUIRED IMPORTED_TARGET libdw)
pkg_check_modules(TRACEEVENT REQUIRED IMPORTED_TARGET libtraceevent)
pkg_check_modules(ZSTD REQUIRED IMPORTED_TARGET libzstd)
find_library(ZYDIS_LIBRARY Zydis REQUIRED)
find_library(IBERTY_LIBRARY iberty REQUIRED)
find_path(LIBPFM_HEADERS perfmon/pfmlib.h REQUIRED) # the library is loaded on demand
find_path(DEBUGINFOD_HEADERS elfutils/debuginfod.h REQUIRED) # likewise

set(PTSCOPE_LIBRARIES
  Threads::Threads
  ${CMAKE_DL_LIBS}
  PkgConfig::LIBELF
  PkgConfig::LIBDW
  PkgConfig::TRACEEVENT
  PkgConfig::ZSTD
  ${ZYDIS_LIBRARY}
  ${IBERTY_LIBRARY})

# SPDX-License-Identifier: GPL-2.0-or-later
#
# The tracer is a static executable without a C library, so it takes neither the library's options
# nor its sanitizers. Where it cannot be built, `ptscope record` says so when it is needed.

if(NOT PTSCOPE_HAVE_VALGRIND)
  return()
endif()

pkg_get_variable(load_address valgrind valt_load_address)
find_library(PTSCOPE_GCC_SUPPORT gcc-sup-amd64-linux HINTS ${PTSCOPE_VALGRIND_LIBRARY_DIRS})

file(GLOB sources CONFIGURE_DEPENDS *.c)
add_executable(ptscope-tracer ${sources} ${PROJECT_SOURCE_DIR}/src/packet/encode.c)
set_target_properties(ptscope-tracer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}
  POSITION_INDEPENDENT_CODE OFF INTERPROCEDURAL_OPTIMIZATION OFF)
add_dependencies(ptscope ptscope-tracer)

target_include_directories(ptscope-tracer PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(ptscope-tracer PRIVATE
  VGA_amd64=1 VGO_linux=1 VGP_amd64_linux=1 VGPV_amd64_linux_vanilla=1)
target_compile_options(ptscope-tracer PRIVATE
  -O2 -fno-pie -fno-builtin -fno-stack-protector -fno-strict-aliasing -fno-sanitize=all
  -fcf-protection=none -U_FORTIFY_SOURCE)

target_link_options(ptscope-tracer PRIVATE
  -static $<$<C_COMPILER_ID:GNU>:-no-pie> -nodefaultlibs -nostartfiles -fno-sanitize=all
  LINKER:--undefined=_start LINKER:-Ttext-segment=${load_address})
# See launch.h and translator.c. Requiring each symbol turns a Valgrind that has renamed one into a link error.
foreach(symbol
    LibVEX_Translate
    sanityCheckIRSB
    vgPlain_am_mmap_anon_float_valgrind
    vgPlain_di_notify_mmap
    vgPlain_env_remove_valgrind_env_stuff
    vgPlain_env_setenv
    vgPlain_find_executable
    vgPlain_getenv
    vgPlain_mkstemp
    vgPlain_should_we_trace_this_child
    vgPlain_unlink)
  target_link_options(ptscope-tracer PRIVATE
    LINKER:--wrap=${symbol} LINKER:--require-defined=${symbol})
endforeach()
target_link_libraries(ptscope-tracer PRIVATE
  ptscope_warnings PkgConfig::PTSCOPE_VALGRIND
  $<$<BOOL:${PTSCOPE_GCC_SUPPORT}>:${PTSCOPE_GCC_SUPPORT}>)

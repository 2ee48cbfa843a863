# The tracer runs inside other programs and shares nothing with them. So it has no C library, no
# thread-local storage and no sanitizers, and it leaves the vector registers alone. It is linked as
# a shared object, which the recorder loads by itself, together with Zydis.

if(NOT PTSCOPE_HAVE_TRACER)
  return()
endif()

enable_language(ASM)
file(GLOB sources CONFIGURE_DEPENDS *.c *.S)
add_library(ptscope-tracer MODULE ${sources})
set_target_properties(ptscope-tracer PROPERTIES PREFIX "" SUFFIX ""
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR} C_VISIBILITY_PRESET hidden
  INTERPROCEDURAL_OPTIMIZATION OFF)
add_dependencies(ptscope ptscope-tracer)

target_include_directories(ptscope-tracer PRIVATE ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(ptscope-tracer PRIVATE _GNU_SOURCE)
target_compile_options(ptscope-tracer PRIVATE
  $<$<COMPILE_LANGUAGE:C>:-O2 -mgeneral-regs-only -fno-stack-protector -fno-strict-aliasing
  -fno-builtin-bcmp -fno-sanitize=all -fcf-protection=none -U_FORTIFY_SOURCE>)
target_link_options(ptscope-tracer PRIVATE
  -nostdlib -fno-sanitize=all LINKER:--no-undefined LINKER:-Bsymbolic LINKER:-z,noexecstack
  LINKER:--entry=tracer_start)
target_link_libraries(ptscope-tracer PRIVATE ptscope_warnings ${PTSCOPE_ZYDIS})

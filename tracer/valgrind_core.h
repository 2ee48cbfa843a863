/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * Valgrind's tool interface, and the little that the tracer needs from beyond it. A release that
 * lacks one of these symbols fails to link.
 */
#ifndef PTSCOPE_TRACER_VALGRIND_CORE_H
#define PTSCOPE_TRACER_VALGRIND_CORE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include <pub_tool_basics.h>

#include <libvex_guest_amd64.h>
#include <pub_tool_aspacemgr.h>
#include <pub_tool_clientstate.h>
#include <pub_tool_hashtable.h>
#include <pub_tool_libcassert.h>
#include <pub_tool_libcbase.h>
#include <pub_tool_libcfile.h>
#include <pub_tool_libcprint.h>
#include <pub_tool_libcproc.h>
#include <pub_tool_machine.h>
#include <pub_tool_mallocfree.h>
#include <pub_tool_options.h>
#include <pub_tool_rangemap.h>
#include <pub_tool_threadstate.h>
#include <pub_tool_tooliface.h>
#include <pub_tool_vki.h>
#include <pub_tool_vkiscnums.h>

#include "base/macros.h"

/* Moves a descriptor to where the program cannot use or close it. It closes at exec. */
Int VG_(safe_fd)(Int fd);

SysRes VG_(am_mmap_anon_float_valgrind)(SizeT size);
SysRes VG_(am_shared_mmap_file_float_valgrind)(SizeT size, UInt protection, Int fd, Off64T offset);

/* Not while translated code is running. */
void VG_(discard_translations)(Addr start, ULong size, const HChar *who);

extern UWord *VG_(client_auxv);

/* For the calls that the core has no function for. Returns a negative errno on failure. */
static inline long system_call(long number, long first, long second, long third, long fourth)
{
    register long r10 __asm__("r10") = fourth;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(first), "S"(second), "d"(third), "r"(r10)
                     : "rcx", "r11", "memory");
    return number;
}

/* The program shares the tracer's address space. */
static inline const uint8_t *program_memory(Addr address)
{
    return (const uint8_t *)address; /* NOLINT(performance-no-int-to-ptr): Valgrind's are numbers */
}

#endif

/* SPDX-License-Identifier: GPL-2.0-or-later */
/*
 * ptscope's software trace source: a Valgrind tool that writes Intel PT packets.
 *
 * This program is free software; you can redistribute it and/or modify it under the terms of the
 * GNU General Public License as published by the Free Software Foundation; either version 2 of the
 * License, or (at your option) any later version. It comes without any warranty: see COPYING.
 *
 * Valgrind's hooks take no context, and translated code needs fixed addresses, so each module here
 * keeps its state in static variables. Only one thread is ever inside the tool.
 */
#include "channel.h"
#include "generated.h"
#include "instrument.h"
#include "launch.h"
#include "memory.h"
#include "threads.h"
#include "translator.h"

enum {
    AVERAGE_TRANSLATION_SIZE = 320
};

/* launch.c reads them, since it needs them before the core hands them over. */
static Bool is_own_option(const HChar *option)
{
    static const char *const prefixes[] = {TRACER_OPTION_DESCRIPTORS, TRACER_OPTION_PROGRAM,
                                           TRACER_OPTION_ARGV0};
    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++) {
        if (VG_(strncmp)(option, prefixes[i], VG_(strlen)(prefixes[i])) == 0)
            return True;
    }
    return False;
}

static void print_usage(void)
{
    VG_(printf)("    This tool is run by 'ptscope record', and has no use of its own.\n");
}

static void start(void)
{
    const char *descriptors = launch_option(TRACER_OPTION_DESCRIPTORS);
    if (!descriptors || !launch_option(TRACER_OPTION_PROGRAM)) {
        print_usage();
        VG_(exit)(1);
    }
    launch_restore_environment();
    channel_init(descriptors);
    translator_init();
    generated_init();
    memory_init();
    threads_init(VG_(basename)(launch_option(TRACER_OPTION_PROGRAM)));
}

static void finish(Int status)
{
    (void)status;
    threads_finish();
}

static void describe(void)
{
    VG_(details_name)("ptscope");
    VG_(details_description)("a software source of Intel PT");
    VG_(details_copyright_author)("Part of ptscope, under the GNU GPL, version 2 or later.");
    VG_(details_bug_reports_to)("the ptscope project");
    VG_(details_avg_translation_sizeB)(AVERAGE_TRANSLATION_SIZE);
    VG_(basic_tool_funcs)(start, instrument, finish);
    VG_(needs_command_line_options)(is_own_option, print_usage, print_usage);
}

VG_DETERMINE_INTERFACE_VERSION(describe)

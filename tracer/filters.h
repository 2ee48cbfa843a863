/* SPDX-License-Identifier: GPL-2.0-or-later */
/* The places in files that the user named: address filters, and the trigger of --snapshot-at. */
#ifndef PTSCOPE_TRACER_FILTERS_H
#define PTSCOPE_TRACER_FILTERS_H

#include "record/software/protocol.h"
#include "valgrind_core.h"

enum filter_verdict {
    FILTER_ADMITS,
    FILTER_REJECTS,
    FILTER_STOPS,
};

/* For each executable mapping. As in the kernel, a range follows the last one that holds it. */
void filters_place(const struct tracer_map *map, const char *path);

void filters_unplace(Addr start, size_t size);

enum filter_verdict filters_judge(Addr ip);

bool filters_trigger_snapshot(Addr ip);

#endif

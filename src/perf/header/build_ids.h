/* The build ids of a recording's binaries, as text. */
#ifndef PTSCOPE_PERF_HEADER_BUILD_IDS_H
#define PTSCOPE_PERF_HEADER_BUILD_IDS_H

#include "base/text.h"
#include "machine/recording.h"

/*
 * Appends the lines of `perf buildid-list`. A recording with no table of build ids lists the
 * binaries that its samples hit. A trace is not decoded, and is taken to hit everything.
 */
void build_ids_write(struct text *out, const struct recording *recording, bool only_hits);

#endif

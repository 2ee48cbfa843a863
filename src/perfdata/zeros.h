/* Finds zeros, which are what a file system gives for a block that it has lost. */
#ifndef PTSCOPE_PERFDATA_ZEROS_H
#define PTSCOPE_PERFDATA_ZEROS_H

#include <stddef.h>
#include <stdint.h>

enum {
    LOST_SECTOR_SIZE = 512,
    /* This much of a lost page is left for a record's contents, if it starts in its fields. */
    LOST_PAGE_SIZE = 4096 - 48,
};

struct zero_run {
    size_t start;
    size_t end;
};

size_t count_leading_zeros(const uint8_t *data, size_t size);
size_t count_trailing_zeros(const uint8_t *data, size_t size);

/*
 * Returns the first run of at least `least` zeros, or an empty one at the end, reading few bytes.
 */
struct zero_run find_zero_run(const uint8_t *data, size_t size, size_t least);

/*
 * Finds such a run that starts before `limit`. Zeros that last to the end are padding, and no hole.
 */
struct zero_run find_hole(const uint8_t *data, size_t size, size_t limit, size_t least);

#endif

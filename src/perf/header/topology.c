/* The features that describe the machine's CPUs, caches and memory. */
#include <inttypes.h>

#include "perf/dump/dump.h"
#include "perf/header/feature.h"

/* perf cuts a node's list of memory blocks at this length. */
enum {
    BLOCK_LIST_MAX_SIZE = 99
};

static void skip_strings(struct feature *feature)
{
    for (uint64_t left = feature_u32(feature); feature_has_next(feature, &left);)
        feature_string(feature);
}

/* Newer files add each CPU's core and socket, and newer ones still the dies, at the end. */
void print_cpu_topology(struct feature *feature)
{
    struct feature counts = feature_of(NULL, feature->file, PERF_FEATURE_CPU_COUNTS);
    uint64_t left = feature_u32(&counts);
    feature_print_each(feature, "# sibling sockets : %s\n");

    struct feature dies = *feature;
    skip_strings(&dies);
    bool has_ids = cursor_left(&dies.body) > 0;
    cursor_array(&dies.body, left, 2 * sizeof(uint32_t));
    struct feature die_count = dies;
    bool has_dies = feature_u32(&die_count) > 0;
    feature_print_each(&dies, "# sibling dies    : %s\n");
    feature_print_each(feature, "# sibling threads : %s\n");

    if (!has_ids)
        text_add_string(feature->out, "# Core ID and Socket ID information is not available\n");
    for (unsigned cpu = 0; feature_has_next(feature, &left); cpu++) {
        text_printf(feature->out, "# CPU %u: Core ID %d, ", cpu, (int32_t)feature_u32(feature));
        if (has_dies)
            text_printf(feature->out, "Die ID %d, ", (int32_t)feature_u32(&dies));
        text_printf(feature->out, "Socket ID %d\n", (int32_t)feature_u32(feature));
    }
}

void print_numa_topology(struct feature *feature)
{
    for (uint64_t left = feature_u32(feature); feature_has_next(feature, &left);) {
        uint32_t node = feature_u32(feature);
        text_printf(feature->out, "# node%" PRIu32, node);
        feature_print(feature, " meminfo  : total = %U kB, free = %U kB\n");
        text_printf(feature->out, "# node%" PRIu32, node);
        feature_print(feature, " cpu list : %s\n");
    }
}

static void print_padded(struct feature *feature, int width)
{
    size_t start = feature->out->size;
    feature_print(feature, "%s");
    text_pad(feature->out, start, width);
}

void print_caches(struct feature *feature)
{
    feature_u32(feature); /* Skip the version. */
    for (uint64_t left = feature_u32(feature); feature_has_next(feature, &left);) {
        feature_print(feature, "#  L%u ");
        /* Skip the line size, the sets and the ways. */
        cursor_array(&feature->body, 3, sizeof(uint32_t));
        print_padded(feature, -15);
        text_add_char(feature->out, ' ');
        print_padded(feature, 8);
        feature_print(feature, " [%s]\n");
    }
}

/* Writes the set bits as "0-3,8", and returns their number. */
static uint64_t take_bitmap(struct feature *feature, struct text *list)
{
    uint64_t size = feature_u64(feature);
    uint64_t count = 0, run = 0, word = 0;
    for (uint64_t bit = 0; bit <= size && !feature->body.overrun; bit++) {
        if (bit % 64 == 0 && bit < size)
            word = feature_u64(feature);
        if (bit < size && word >> bit % 64 & 1) {
            run++;
        } else if (run) {
            text_printf(list, "%s%" PRIu64, count ? "," : "", bit - run);
            if (run > 1)
                text_printf(list, "-%" PRIu64, bit - 1);
            count += run;
            run = 0;
        }
    }
    return count;
}

void print_memory_topology(struct feature *feature)
{
    struct text *out = feature->out;
    feature_u64(feature); /* Skip the version. */
    uint64_t block_size = feature_u64(feature);
    uint64_t left = feature_u64(feature);
    text_printf(out, "# memory nodes (nr %" PRIu64 ", block size 0x%" PRIx64 "):\n", left,
                block_size);
    while (feature_has_next(feature, &left)) {
        struct text list = {0};
        text_printf(out, "#  %3" PRIu64 " [", feature_u64(feature));
        feature_u64(feature); /* Skip the bitmap's size, which it repeats. */
        dump_short_size(out, block_size * take_bitmap(feature, &list));
        text_printf(out, "]: %.*s\n", BLOCK_LIST_MAX_SIZE, text_string(&list));
        text_deinit(&list);
    }
}

void print_hybrid_topology(struct feature *feature)
{
    feature_print_each(feature, "# %s cpu list : %s\n");
}

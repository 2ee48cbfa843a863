/* A feature that is being read and printed. Past the end of its body, it reads as zeros. */
#ifndef PTSCOPE_PERF_HEADER_FEATURE_H
#define PTSCOPE_PERF_HEADER_FEATURE_H

#include "perf/header/header.h"

struct feature {
    struct text *out;
    const struct perf_file *file;
    struct cursor body;
};

static inline struct feature feature_of(struct text *out, const struct perf_file *file, unsigned id)
{
    const struct cursor *body = &file->features.bodies[id];
    return (struct feature){out, file, cursor_over(body->data, body->size)};
}

static inline uint32_t feature_u32(struct feature *feature)
{
    return (uint32_t)cursor_ordered_value(&feature->body, 4, feature->file->is_swapped);
}

static inline uint64_t feature_u64(struct feature *feature)
{
    return cursor_ordered_value(&feature->body, 8, feature->file->is_swapped);
}

static inline const char *feature_string(struct feature *feature)
{
    const char *string = perf_feature_string(&feature->body, feature->file->is_swapped);
    return string ? string : "";
}

/* Steps a loop over `*left` items, which a damaged body ends early. */
static inline bool feature_has_next(const struct feature *feature, uint64_t *left)
{
    return (*left)-- > 0 && !feature->body.overrun && cursor_left(&feature->body) > 0;
}

/* Prints a template, whose directives each take the next field: %u, %U (64 bits) or %s. */
void feature_print(struct feature *feature, const char *template);

/* Takes a count, and prints the template as many times. */
void feature_print_each(struct feature *feature, const char *template);

/* These are in topology.c. */
void print_cpu_topology(struct feature *feature);
void print_numa_topology(struct feature *feature);
void print_caches(struct feature *feature);
void print_memory_topology(struct feature *feature);
void print_hybrid_topology(struct feature *feature);

/* These are in bpf.c. */
void print_bpf_programs(struct feature *feature);
void print_bpf_types(struct feature *feature);

#endif

/*
 * Generated code, straight from the jitdump files that the recording's processes mapped.
 *
 * Each load or move becomes a record of its own, so that it has an epoch. A named function gets
 * the dso that `perf inject --jit` would make for it. Code with no name only supplies the bytes of
 * whatever is mapped there.
 */
#ifndef PTSCOPE_MACHINE_JIT_H
#define PTSCOPE_MACHINE_JIT_H

#include "machine/recording.h"
#include "machine/tasks.h"

typedef VEC(struct timed_record) record_list;

struct jit {
    VEC(struct jit_code) codes;
    VEC(struct binary) files;
};

/* Merges the dumps into `records`, which are in order. Call jit_deinit() even after an error. */
MUST_USE struct error *jit_init(const struct recording *recording, struct catalog *catalog,
                                record_list *records, struct jit *jit);

void jit_deinit(struct jit *jit);

/* For a record of type RECORD_JIT_CODE. */
MUST_USE struct error *jit_apply(struct tasks *tasks, const struct perf_record *record,
                                 uint32_t epoch);

#endif

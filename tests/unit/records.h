/* The kernel's records that ptscope reads but never writes, in the manner of perfdata/build.h. */
#ifndef PTSCOPE_TESTS_RECORDS_H
#define PTSCOPE_TESTS_RECORDS_H

#include "perfdata/build.h"

struct perf_ksymbol {
    uint64_t address;
    uint32_t size;
    uint16_t type;  /* PERF_RECORD_KSYMBOL_TYPE_ */
    uint16_t flags; /* PERF_RECORD_KSYMBOL_FLAGS_ */
    const char *name;
};

struct perf_text_poke {
    uint64_t address;
    const void *old_bytes;
    const void *new_bytes;
    uint16_t old_size;
    uint16_t new_size;
};

/* `misc` is 0 when the origin's thread comes in, else PERF_RECORD_MISC_SWITCH_OUT[_PREEMPT]. */
static inline void build_switch(struct text *out, const struct perf_sample *origin, uint16_t misc)
{
    record_end(out, record_begin(out, PERF_RECORD_SWITCH, misc), origin);
}

static inline void build_switch_cpu_wide(struct text *out, const struct perf_sample *origin,
                                         uint16_t misc, int32_t other_pid, int32_t other_tid)
{
    size_t start = record_begin(out, PERF_RECORD_SWITCH_CPU_WIDE, misc);
    put_pair(out, other_pid, other_tid);
    record_end(out, start, origin);
}

static inline void build_ksymbol(struct text *out, const struct perf_sample *origin,
                                 const struct perf_ksymbol *symbol)
{
    size_t start = record_begin(out, PERF_RECORD_KSYMBOL, 0);
    put_u64(out, symbol->address);
    put_u32(out, symbol->size);
    put_u16(out, symbol->type);
    put_u16(out, symbol->flags);
    put_string(out, symbol->name);
    record_end(out, start, origin);
}

static inline void build_text_poke(struct text *out, const struct perf_sample *origin,
                                   const struct perf_text_poke *poke)
{
    size_t start = record_begin(out, PERF_RECORD_TEXT_POKE, PERF_RECORD_MISC_KERNEL);
    put_u64(out, poke->address);
    put_u16(out, poke->old_size);
    put_u16(out, poke->new_size);
    text_add(out, poke->old_bytes, poke->old_size);
    text_add(out, poke->new_bytes, poke->new_size);
    record_end(out, start, origin);
}

#endif

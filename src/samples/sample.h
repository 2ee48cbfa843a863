/* Samples, as perf would deliver them: made from the trace, or read from the recording. */
#ifndef PTSCOPE_SAMPLES_SAMPLE_H
#define PTSCOPE_SAMPLES_SAMPLE_H

#include "decode/batch.h"
#include "decode/setup.h"
#include "machine/recording.h"
#include "perfdata/sample.h"

enum sample_kind {
    SAMPLE_BRANCH,
    SAMPLE_INSTRUCTION,
    SAMPLE_CYCLES,
    SAMPLE_TRANSACTION,
    SAMPLE_PTWRITE,
    SAMPLE_CBR,
    SAMPLE_PSB,
    SAMPLE_MWAIT,
    SAMPLE_PWRE,
    SAMPLE_EXSTOP,
    SAMPLE_PWRX,
    SAMPLE_EVENT,
    SAMPLE_IFLAG,
    SAMPLE_SYNTHESIZED_KINDS,

    /* A sample of an event of the file, including PEBS. */
    SAMPLE_RECORDED = SAMPLE_SYNTHESIZED_KINDS,
    SAMPLE_ERROR,
    SAMPLE_LOG,      /* Any step, for --itrace=d. */
    SAMPLE_SIDEBAND, /* Any other of the recording's records. */
    SAMPLE_FLOW,     /* A span's whole flow, for `wants_whole_flow`. */
    SAMPLE_PAUSE,    /* A pause of the software tracer, for `wants_pauses`. */
};

/* When and where a sample was taken. Consecutive samples share one for as long as it holds. */
struct origin {
    uint64_t time;
    int32_t cpu;
    struct thread_view thread;
    const struct space *kernel;
};

/* Returns the origin of the record that is applied at `epoch`, given its fields. */
static inline struct origin origin_of_record(const struct recording *recording,
                                             const struct perf_sample *fields, uint32_t epoch)
{
    return (struct origin){fields->time, fields->cpu,
                           machine_thread(recording->machine, fields->pid, fields->tid, epoch),
                           machine_kernel_space(recording->machine, epoch)};
}

/* A thread's own stream has no CPU, but a switch record may have put it on one. */
static inline struct origin origin_of_context(const struct recording *recording, uint32_t stream,
                                              const struct trace_context *context, uint64_t time)
{
    int32_t cpu = recording->streams[stream].cpu;
    return (struct origin){time, cpu < 0 ? context->thread.cpu : cpu, context->thread,
                           context->kernel};
}

/* The rest of a sample. Samples of the flow have no detail, unless a stack was asked for. */
struct sample_detail {
    struct perf_sample fields; /* Those that the sample and its origin have are not set here. */
    const struct step *step;
    const struct perf_record *record; /* The record that it was read from, if any. */
    uint32_t epoch;                   /* The epoch just before that record. */
    uint32_t stream;
    uint16_t misc;
    uint64_t instructions; /* These count from the last sample that had an IPC, or are 0. */
    uint64_t cycles;
};

/*
 * With a block, an instruction sample stands for `count` samples, from the block's instruction
 * `first` on. Only the block's last instruction has the flags of its kind.
 */
struct sample {
    uint8_t kind;
    uint8_t first;
    uint8_t count;
    uint16_t flags;
    uint32_t depth; /* The call stack's depth, if that is followed, after any branch. */
    uint64_t ip;
    uint64_t addr;
    const struct origin *origin;
    union {
        const struct block *block;
        const struct flow_cursor *flow; /* A SAMPLE_FLOW has this instead. */
    };
    const struct sample_detail *detail;
};

struct sample_list {
    VEC(struct sample) samples;
    struct arena arena;
    size_t arena_size;
    bool failed; /* Memory ran out. */
};

/* Returns memory that the caller must fill, or NULL if there is none. */
static inline void *sample_list_reserve(struct sample_list *list, size_t size)
{
    void *memory = arena_reserve(&list->arena, size);
    list->arena_size += size;
    list->failed |= !memory;
    return memory;
}

/* Returns zeros, or NULL if memory ran out. */
static inline void *sample_list_alloc(struct sample_list *list, size_t size)
{
    void *memory = sample_list_reserve(list, size);
    return memory ? memset(memory, 0, size) : NULL;
}

static inline const struct space *origin_space(const struct origin *origin, bool in_kernel)
{
    return in_kernel ? origin->kernel : origin->thread.space;
}

static inline uint16_t sample_mode(const struct sample *sample)
{
    if (sample->kind == SAMPLE_RECORDED)
        return sample->detail->misc & PERF_RECORD_MISC_CPUMODE_MASK;
    return is_kernel_address(sample->ip ? sample->ip : sample->addr) ? PERF_RECORD_MISC_KERNEL
                                                                     : PERF_RECORD_MISC_USER;
}

static inline const struct space *space_in_mode(const struct origin *origin, uint16_t mode)
{
    if (mode == PERF_RECORD_MISC_USER)
        return origin->thread.space;
    return mode == PERF_RECORD_MISC_KERNEL ? origin->kernel : NULL;
}

/* Returns the space that the sample's own address is in. */
static inline const struct space *sample_space(const struct sample *sample)
{
    return space_in_mode(sample->origin, sample_mode(sample));
}

/* Takes a run's first instruction off it, as a sample of its own. `sizes` are its block's. */
static inline struct sample sample_run_take(struct sample *run, const uint8_t *sizes)
{
    struct sample sample = *run;
    sample.count = 0;
    if (run->first + 1 == run->block->count)
        sample.flags |= (uint16_t)flow_flags_of(run->block->kind);
    else
        sample.addr = 0;
    run->ip += sizes[run->first++];
    run->count--;
    return sample;
}

/* PEBS records that were written into the trace, and the samples that they stand for. */

enum {
    PEBS_BLOCK_TYPES = 17,
    PEBS_BLOCK_ITEMS = 32,
    PEBS_MAX_COUNTERS = 64,
};

struct pebs_record {
    uint32_t present[PEBS_BLOCK_TYPES];
    uint64_t items[PEBS_BLOCK_TYPES][PEBS_BLOCK_ITEMS];
    bool has_32_bit_registers;
};

void pebs_record_init(const struct step *step, struct pebs_record *record);

/* Lists the events that the record is a sample of, and returns how many there are. */
size_t pebs_events(const struct recording *recording, const struct pebs_record *record,
                   int32_t ring, uint32_t epoch,
                   const struct perf_event *events[static PEBS_MAX_COUNTERS]);

/*
 * Fills in what the event's sample type asks for. `ip` and `time` stay as they are unless the
 * record has its own, and `branches` stays empty unless it has an LBR stack.
 */
void pebs_fill_sample(const struct decode_setup *setup, const struct pebs_record *record,
                      const struct perf_event *event, struct sample_list *list,
                      struct perf_sample *sample);

#endif

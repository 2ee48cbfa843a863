/*
 * A printer is one worker's state for formatting lines. Each part of a line has a file of its own,
 * which is named below. Only the history carries over from one line to the next.
 */
#ifndef PTSCOPE_PERF_SCRIPT_PRINTER_H
#define PTSCOPE_PERF_SCRIPT_PRINTER_H

#include "perf/script/layout.h"
#include "perf/script/places.h"
#include "perf/script/tails.h"
#include "render/source_files.h"
#include "samples/itrace.h"
#include "samples/sample.h"

/*
 * The srccode field: a line of source each time that a thread comes to another. It must see the
 * samples in order. All zeros is a fresh state.
 */

struct source_code {
    struct source_files files;
    struct map threads; /* Maps each thread to the line that it showed last. */
};

void source_code_deinit(struct source_code *code);

void source_code_write(struct source_code *code, const struct recording *recording,
                       const struct thread_view *thread, struct dso *dso, struct source_line line,
                       struct text *out);

/* What a line takes over from those before it. perf widens two columns as it goes. */
struct line_history {
    size_t call_width;
    size_t data_source_width;
    uint64_t time_base; /* The base of --reltime and --deltatime, or 0 at first. */
};

/* A line's start, up to the event's name. It holds for as long as time stands still. */
struct line_head {
    const struct origin *origin;
    uint64_t era; /* The printer's, when `origin` was set. */
    uint64_t period;
    struct text text; /* It has TAIL_SLACK bytes of room after it. */
    struct origin shown;
    size_t time_end; /* Where the time ends, if its fraction alone can be updated; or 0. */
};

enum {
    /* The lines of many CPUs or threads alternate, so each has heads of its own. */
    HEAD_SETS = 128,
    FLAGS_CACHE_SIZE = 64,
    FLAGS_TEXT_SIZE = 24
};

struct printer {
    const struct script_layout *layout;
    struct text *out;
    struct line_history history;
    struct source_code source_code;
    struct text payload;
    struct line_head heads[HEAD_SETS][SAMPLE_INSTRUCTION + 1];
    uint64_t era; /* It rises whenever an origin's address no longer stands for its head. */
    struct flags_text {
        uint16_t flags;
        char text[FLAGS_TEXT_SIZE]; /* Empty until filled. */
    } flags[FLAGS_CACHE_SIZE];
    struct tails tails;
    struct places places;
};

/* Returns a sample's detail. The samples of the flow have none, and get one of zeros. */
const struct sample_detail *detail_of(const struct sample *sample);

static inline uint64_t sample_period(const struct sample *sample)
{
    return sample->detail ? sample->detail->fields.period : 1;
}

static inline const struct place *place_of_ip(struct printer *printer, const struct sample *sample,
                                              field_set fields)
{
    return places_get(&printer->places, sample_space(sample), sample->ip, fields);
}

/* Looks up another address than the sample's own, which may be across the kernel's border. */
static inline const struct place *place_near(struct printer *printer, const struct sample *sample,
                                             uint64_t address, field_set fields)
{
    const struct space *space = sample_space(sample);
    const struct place *place = places_get(&printer->places, space, address, fields);
    if (likely(place->mapping))
        return place;
    space = origin_space(sample->origin, is_kernel_address(address));
    return places_get(&printer->places, space, address, fields);
}

/* Widens or narrows the column of callindent for a label, which may be empty. Returns its indent.
 */
static inline size_t fit_call_column(struct line_history *history, const struct sample *sample,
                                     size_t label_size)
{
    enum {
        INDENT = 4,
        /* The column grows in steps, and shrinks once a line falls this far short of it. */
        STEP = 32,
        SLACK = 52,
    };
    if (!label_size)
        return 0;
    /* A return has been popped already, and lines up with its call, if the thread has a stack. */
    bool is_popped = sample->flags & FLOW_RETURN && sample->origin->thread.tid != -1;
    size_t indent = INDENT * (sample->depth + (size_t)is_popped);
    size_t size = indent + label_size;
    if (size > history->call_width || size + SLACK < history->call_width)
        history->call_width = ROUND_UP(size + INDENT, STEP);
    return indent;
}

/* This is in flow_lines.c. It does what print_sample() does, for many samples. */
void print_samples(struct printer *printer, const struct sample *sample, size_t count);

/* These are in line.c. */
void print_sample(struct printer *printer, const struct sample *sample);
/* Returns the function that a branch enters or leaves, or NULL if it does neither. */
const struct place *place_of_call(struct printer *printer, const struct sample *sample);
/* These print what follows the head and the flags: the first three a branch's, the last the
 * rest. */
void print_call_dso(struct printer *printer, const struct sample *sample, field_set fields);
void print_call_label(struct printer *printer, const struct sample *sample);
void print_branch_ends(struct printer *printer, const struct event_layout *event,
                       const struct sample *sample);
void print_event(struct printer *printer, const struct event_layout *event,
                 const struct sample *sample);
void print_source_code(struct printer *printer, const struct sample *sample,
                       const struct space *space, uint64_t address);

/* These are in head.c. */
struct line_start {
    const struct event_layout *event;
    const struct origin *origin;
    const struct thread_view *named;  /* The thread whose comm is shown. */
    const struct perf_record *record; /* NULL for a sample from the trace. */
};

static inline bool heads_differ_only_in_time(const struct origin *a, const struct origin *b)
{
    return a->thread.comm == b->thread.comm && a->thread.pid == b->thread.pid &&
           a->thread.tid == b->thread.tid && a->cpu == b->cpu;
}

void deinit_heads(struct printer *printer);
void write_who_and_when(struct printer *printer, const struct line_start *line, struct text *out);
void write_head(struct printer *printer, const struct sample *sample, struct text *out);
/* Returns the head of a branch or an instruction. */
const struct line_head *cached_head(struct printer *printer, const struct sample *sample);
void print_flags(struct printer *printer, uint16_t flags);

/* These are in sideband.c. */
void write_error(struct text *out, const struct sample *sample);
void print_sideband(struct printer *printer, const struct sample *sample);

/* These are in synth.c. The payload is PERF_SAMPLE_RAW's bytes, and lasts until the next call. */
struct perf_array sample_payload(struct printer *printer, const struct sample *sample);
void print_synth(struct printer *printer, const struct sample *sample);

/* These are in stacks.c. */
void print_call_chain(struct printer *printer, const struct sample *sample, field_set fields);
void print_branch_stack(struct printer *printer, const struct sample *sample, field_set fields);

/* These are in instructions.c. */
struct instruction {
    struct code_bytes code; /* It is empty if there is no valid instruction. */
    enum exec_mode mode;
    bool is_branch;
};

struct instruction instruction_at(const struct mapping *mapping, uint64_t address);
struct code_bytes sample_code(struct printer *printer, const struct sample *sample);
/* Writes an instruction, with the symbol of a direct branch's target. */
void write_disassembly(struct text *out, const struct space *space, uint64_t address,
                       struct instruction instruction);
void print_instruction(struct printer *printer, const struct sample *sample, field_set fields);

/* This is in listing.c. */
void print_listing(struct printer *printer, const struct sample *sample, field_set fields);

/* These are in values.c. */
void write_registers(struct text *out, const struct perf_registers *registers,
                     const struct register_names *names);
void write_data_source(struct text *out, uint64_t value);
void write_page_size(struct text *out, uint64_t size);
void write_bpf_output(struct text *out, const struct perf_array *raw);

/* --itrace=d: each packet that the decoder reads, and each step that it makes of them. */

struct trace_log;

/* Creates intel_pt.log in the working directory, unless the log is to go to standard output. */
MUST_USE struct error *trace_log_create(const struct recording *recording,
                                        const struct itrace *itrace, struct trace_log **log);

void trace_log_destroy(struct trace_log *log);

/* Takes each SAMPLE_LOG in order. What is for standard output is appended to `out`. */
MUST_USE struct error *trace_log_add(struct trace_log *log, const struct sample *sample,
                                     struct text *out);

MUST_USE struct error *trace_log_finish(struct trace_log *log);

#endif

/*
 * Which thread a stream is running, as its time passes the recording's records.
 *
 * A switch record is written a little before the kernel switches. Where the kernel is traced too,
 * the two are paired, and the thread changes at the branch into __switch_to.
 */
#ifndef PTSCOPE_DECODE_CORE_SCHEDULE_H
#define PTSCOPE_DECODE_CORE_SCHEDULE_H

#include "decode/setup.h"
#include "decode/time/timing.h"

enum switch_state {
    SWITCH_UNPAIRED,    /* records take effect at their own time */
    SWITCH_NOT_TRACING, /* likewise, until the trace resumes */
    SWITCH_UNSURE,      /* the trace may have resumed between a record and its branch */
    SWITCH_RECORD_DUE,  /* no record waits, so a branch that comes now belongs to the next one */
    SWITCH_BRANCH_DUE,  /* a record waits for its branch */
};

struct schedule {
    uint32_t epoch;          /* how many of the recording's records have passed */
    uint32_t changes_seen;   /* how many of those named a thread for this stream's CPU */
    int32_t tid;             /* the thread that runs, or -1 */
    int32_t next_tid;        /* that of a record which waits for its branch, or -1 */
    enum switch_state state; /* how records and branches are paired */
};

void schedule_init(struct schedule *schedule, const struct decode_setup *setup,
                   const struct stream *stream);

/* Applies the records up to `merge_time`. */
void schedule_advance(struct schedule *schedule, const struct decode_setup *setup,
                      const struct stream *stream, uint64_t merge_time);

/* Moves to a fixed epoch, with no pairing on the way. */
void schedule_jump(struct schedule *schedule, const struct decode_setup *setup,
                   const struct stream *stream, uint32_t epoch);

/* Whether the trace has reached a switch without knowing if its record has passed. */
bool schedule_is_unsure_switch(const struct schedule *schedule, const struct decode_setup *setup,
                               uint64_t to, uint32_t flags);

struct traced_branch {
    uint64_t to;                 /* 0 if tracing ends at no known address */
    uint32_t flags;              /* as enum flow_flag */
    const struct timing *timing; /* has the time that the branch shows */
    const struct reader *reader; /* is behind the packet that the branch led up to */
};

/* Takes a branch after its sample. Returns the time of a later record to move up to, or 0. */
uint64_t schedule_take_branch(struct schedule *schedule, const struct decode_setup *setup,
                              const struct stream *stream, const struct traced_branch *branch);

/* Takes a step outside the windows of time, and returns true if that changes the thread. */
bool schedule_skip_step(struct schedule *schedule);

/* Drops what waits for its pair, since the other half may be in a gap. Pairing then begins anew. */
void schedule_lose_flow(struct schedule *schedule);

/* Gives up pairing records with branches, as after an error in the kernel. */
void schedule_unpair(struct schedule *schedule);

#endif

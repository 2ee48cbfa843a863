/*
 * A call that several workers see comes in fragments, in any order. They wait here until the call
 * is whole: its stack's showings are numbered, so its start and its end tell how many there are.
 */
#ifndef PTSCOPE_ANALYSIS_LATENCY_FRAGMENTS_H
#define PTSCOPE_ANALYSIS_LATENCY_FRAGMENTS_H

#include <pthread.h>

#include "analysis/core/calls.h"
#include "analysis/latency/call_costs.h"

struct call_identity {
    uint32_t stack;
    int32_t level;
    uint64_t watch; /* See frame_watch(). */
};

struct call_edge {
    struct cost moment;
    uint32_t showing; /* It is 0 until it has been seen. */
};

/* What has been seen of a call. */
struct fragment {
    struct call_identity identity;
    struct call_edge start;
    struct call_edge end;
    const struct function *function; /* It is known at the call's start. */
    int32_t pid;                     /* The ids are known at its end. */
    int32_t tid;
    uint32_t first_showing; /* The first that the worker which left it saw. */
    uint32_t showings;
    uint32_t flags;
    uint64_t parked; /* The sum of the times of unparking, less those of parking. */
};

static inline bool fragment_is_whole(const struct fragment *fragment)
{
    return fragment->start.showing && fragment->end.showing &&
           fragment->showings == fragment->end.showing - fragment->start.showing + 1;
}

struct joined_call {
    struct fragment seen;
    VEC(struct cost_item) items; /* What it has spent, by part. */
    struct joined_call *next;    /* The next call in its hash bucket. */
};

struct fragment_store {
    pthread_mutex_t lock;
    VEC(struct joined_call *) buckets;
    size_t count;
};

void fragment_store_init(struct fragment_store *store);

/* This accepts a store that is all zeros. */
void fragment_store_deinit(struct fragment_store *store);

/* Adds a fragment, from any thread. If that completes a call, the caller gets it in `whole`. */
MUST_USE struct error *fragment_store_add(struct fragment_store *store,
                                          const struct fragment *fragment, struct cost_items items,
                                          struct joined_call **whole);

/* Puts the items back in the order in which the call came to them. Nothing can be joined after. */
void joined_call_restore_order(struct joined_call *call);

void joined_call_destroy(struct joined_call *call);

#endif

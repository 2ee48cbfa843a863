/*
 * A journal lets a shard sum up calls although it cannot know the stacks that it begins on.
 *
 * It gives the resolver only the ops that would do the same on any stack: calls, the returns that
 * match them, and pauses that end where they began. A run of those is a segment. Every other op
 * ends the segment and is written to the journal, together with the frames that are then open.
 *
 * A merge replays the journals of all shards through one resolver, and so learns on which stack
 * each segment ran.
 */
#ifndef PTSCOPE_ANALYSIS_STACKS_JOURNAL_H
#define PTSCOPE_ANALYSIS_STACKS_JOURNAL_H

#include "analysis/core/wire.h"
#include "analysis/stacks/resolver.h"
#include "analysis/stacks/visitor.h"

/* Each entry of a journal starts with one of these numbers. */
enum journal_entry {
    JOURNAL_OP,
    JOURNAL_SEGMENT,
    JOURNAL_STREAM_END,
    JOURNAL_END,
};

enum journal_exit {
    JOURNAL_IN_KERNEL = 1 << 0,
    JOURNAL_RESUMES = 1 << 1,
};

struct journal;

MUST_USE struct error *journal_create(struct resolver *resolver, size_t stream_count,
                                      struct text *out, struct journal **journal);

void journal_destroy(struct journal *journal);

/* Takes the place of resolver_decide() in a shard. */
void journal_decide(struct journal *journal, size_t stream, const struct stack_op *op,
                    const struct op_context *context, struct cost moment, struct stack_log *log);

/* Ends the shard's part of a stream. `length` is the moment that the stream has reached. */
void journal_end_stream(struct journal *journal, size_t stream, struct cost length,
                        bool ends_stream);

/* Writes the end of the journal, once every stream has ended. */
void journal_finish(struct journal *journal);

/* Gives the visitor, as worker 0 and in order, those events of a whole recording that are in no
 * segment. A CALL_SEGMENT event stands for each segment. */
MUST_USE struct error *journal_replay(struct wire *journals, size_t shard_count,
                                      const struct visitor *visitor);

#endif

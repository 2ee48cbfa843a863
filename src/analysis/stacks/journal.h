/*
 * The resolver's stand-in for a shard, which cannot know the stacks that it begins on.
 *
 * It follows only what would go the same way on any stack: calls, the returns that match them, and
 * pauses that end where they began. A run of those is a *segment*. Its events have a root of their
 * own, and a bottom frame that stands for the real top, and is neither entered nor left. Every
 * other op goes into the journal, and ends the segment. The frames that are then open go there
 * too.
 *
 * Replaying the journals of all shards through a real resolver tells where each segment ran.
 */
#ifndef PTSCOPE_ANALYSIS_STACKS_JOURNAL_H
#define PTSCOPE_ANALYSIS_STACKS_JOURNAL_H

#include "analysis/core/wire.h"
#include "analysis/stacks/resolver.h"
#include "analysis/stacks/visitor.h"

/* The first number of each entry. */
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

/* Accepts NULL. */
void journal_destroy(struct journal *journal);

/* As resolver_decide(). */
void journal_decide(struct journal *journal, size_t stream, const struct stack_op *op,
                    const struct op_context *context, struct cost moment, struct stack_log *log);

/* The shard has no more of the stream. `length` is the moment that it has reached. */
void journal_end_stream(struct journal *journal, size_t stream, struct cost length,
                        bool ends_stream);

/* After every stream has ended. */
void journal_finish(struct journal *journal);

/*
 * Gives the visitor, as worker 0 and in order, the events of a whole recording that are in no
 * segment. A CALL_SEGMENT stands for each of those.
 */
MUST_USE struct error *journal_replay(struct wire *journals, size_t shard_count,
                                      const struct visitor *visitor);

#endif

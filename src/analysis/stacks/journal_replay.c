#include "analysis/stacks/journal.h"

/* Clearing the log makes it copy the frames of a stack again, so that is done only so often. */
enum {
    ENTRIES_PER_LOG = 1 << 14
};

struct replayer {
    const struct visitor *visitor;
    struct resolver *resolver;
    size_t stream_count;
    struct cost *offsets; /* For each stream, the length of the shards before this one. */
    struct stack_log log;
    struct delivery delivery;
    size_t delivered;
    VEC(struct live_frame) frames;
    uint32_t shard;
};

static struct cost get_moment(struct wire *wire, struct cost offset)
{
    struct cost moment;
    moment.instructions = wire_get(wire);
    moment.millicycles = wire_get(wire);
    moment.time = wire_get(wire);
    moment.busy = moment.time - wire_get_since(wire, 2);
    moment.paused = wire_get_since(wire, 2);
    moment.stamped = cost_clock(moment) - wire_get_since(wire, 2);
    return cost_plus(moment, offset);
}

/* Reads what a shard adds to a stream's moments. It leaves the clock alone. */
static struct cost get_length(struct wire *wire)
{
    struct cost length = {.instructions = wire_get(wire)};
    length.millicycles = wire_get(wire);
    uint64_t away = wire_get_since(wire, 2);
    length.paused = wire_get_since(wire, 2);
    length.time = -length.paused;
    length.busy = length.time - away;
    return length;
}

static const struct function *get_scope(struct wire *wire)
{
    const struct function *scope = wire->names->version >= 2 ? wire_get_function(wire) : NULL;
    return wire_expect(wire, !scope || scope->host) ? scope : NULL;
}

static bool goes_to_function(enum op_kind kind)
{
    return kind < OP_START && kind != OP_STUB_ENTER;
}

static void replay_op(struct replayer *replayer, struct wire *wire, size_t stream)
{
    struct stack_op op = {.kind = (uint8_t)wire_get_below(wire, OP_STEP)};
    op.flags = (uint16_t)wire_get_below(wire, OP_DECIDED);
    op.function = wire_get_function(wire);
    op.address = wire_get(wire);
    op.stub_instructions = (uint32_t)wire_get_below(wire, UINT32_MAX);
    op.call_scope = get_scope(wire);
    struct cost moment = get_moment(wire, replayer->offsets[stream]);

    struct op_context context = {0};
    if (op_needs_context(&op)) {
        context.thread = wire_get_thread(wire);
        context.execs = (uint32_t)wire_get_below(wire, UINT32_MAX);
        context.losses = (uint32_t)wire_get_below(wire, UINT32_MAX);
        context.interval = wire_get(wire);
        context.parent = wire_get(wire);
        context.last_child = wire_get(wire);
    }
    if (op_may_land(&op)) {
        context.throwers.start = wire_get(wire);
        context.throwers.end = wire_get(wire);
    }
    if (wire_expect(wire, op.function || !goes_to_function(op.kind)))
        resolver_decide(replayer->resolver, stream, &op, &context, moment, &replayer->log);
}

static struct live_frame get_frame(struct wire *wire)
{
    struct live_frame live = {.frame.function = wire_get_function(wire)};
    live.frame.return_address = wire_get(wire);
    live.frame.flags = (uint32_t)wire_get(wire);
    wire_expect(wire, live.frame.function &&
                          !(live.frame.flags & ~(unsigned)(FRAME_FOUND | FRAME_TAIL_CALLED |
                                                           FRAME_INTERRUPTS | FRAME_COPIED)));
    uint64_t exit = wire_get(wire);
    live.exit.in_kernel = exit & JOURNAL_IN_KERNEL;
    live.exit.resumes = exit & JOURNAL_RESUMES;
    live.frame.begin = wire_get_cost(wire);
    live.frame.lineage.watch = wire_get(wire);
    live.frame.lineage.first = wire_get_function(wire);
    live.frame.call_scope = get_scope(wire);
    return live;
}

static void replay_segment(struct replayer *replayer, struct wire *wire, size_t stream)
{
    struct segment segment = {.id = {replayer->shard, (uint32_t)wire_get_below(wire, UINT32_MAX)}};
    segment.length = wire_get_cost(wire);
    segment.end = get_moment(wire, replayer->offsets[stream]);
    replayer->frames.count = 0;
    for (size_t count = wire_get_count(wire); count-- && !wire_is_bad(wire);)
        replayer->log.failed |= !vec_push(&replayer->frames, get_frame(wire));
    segment.frames = replayer->frames.items;
    segment.frame_count = replayer->frames.count;
    if (!wire_is_bad(wire))
        wire_expect(wire, resolver_repeat(replayer->resolver, stream, &segment, &replayer->log));
}

static struct error *flush(struct replayer *replayer)
{
    struct stack_log *log = &replayer->log;
    replayer->delivered += log->entries.count + 1;
    bool is_due = replayer->delivered >= ENTRIES_PER_LOG;
    if (is_due)
        stack_log_show(log, NULL);
    TRY(deliver(&replayer->delivery, 0, log, 0));
    log->entries.count = 0;
    if (is_due) {
        stack_log_clear(log, log->serial + 1);
        replayer->delivered = 0;
    }
    return NULL;
}

static struct error *replay_shard(struct replayer *replayer, struct wire *wire)
{
    for (uint64_t entry; (entry = wire_get_below(wire, JOURNAL_END + 1)) != JOURNAL_END;) {
        size_t stream = wire_get_below(wire, replayer->stream_count);
        TRY(wire_check(wire));
        if (entry == JOURNAL_OP)
            replay_op(replayer, wire, stream);
        else if (entry == JOURNAL_SEGMENT)
            replay_segment(replayer, wire, stream);
        else
            resolver_end_stream(replayer->resolver, stream, &replayer->log);
        TRY(flush(replayer));
    }
    for (size_t i = 0; i < replayer->stream_count; i++)
        replayer->offsets[i] = cost_plus(replayer->offsets[i], get_length(wire));
    return wire_check(wire);
}

static struct error *replay_all(struct replayer *replayer, struct wire *journals, size_t count)
{
    replayer->stream_count = wire_get_count(&journals[0]);
    for (size_t i = 1; i < count; i++)
        wire_expect(&journals[i], wire_get(&journals[i]) == replayer->stream_count);
    replayer->offsets = calloc(replayer->stream_count + 1, sizeof(*replayer->offsets));
    TRY_ALLOC(replayer->offsets);
    TRY(resolver_create(replayer->stream_count, &replayer->resolver));

    for (; replayer->shard < count; replayer->shard++)
        TRY(replay_shard(replayer, &journals[replayer->shard]));
    stack_log_show(&replayer->log, NULL);
    do {
        TRY(flush(replayer));
    } while (resolver_close_stack(replayer->resolver, &replayer->log));
    return NULL;
}

struct error *journal_replay(struct wire *journals, size_t shard_count,
                             const struct visitor *visitor)
{
    struct replayer replayer = {visitor, .log.serial = 1, .delivery.visitor = visitor};
    struct error *error = replay_all(&replayer, journals, shard_count);
    resolver_destroy(replayer.resolver);
    stack_log_deinit(&replayer.log);
    vec_deinit(&replayer.frames);
    free(replayer.offsets);
    return error;
}

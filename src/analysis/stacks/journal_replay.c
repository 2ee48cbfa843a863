#include "analysis/stacks/delivery.h"
#include "analysis/stacks/journal.h"

/* The ledger's frames stay valid while their stack is shown, so it is cleared only so often. */
enum {
    ENTRIES_PER_LEDGER = 1 << 14
};

struct replayer {
    const struct visitor *visitor;
    struct resolver *resolver;
    size_t lane_count;
    struct cost *offsets; /* of the shard's moments, by lane */
    struct ledger ledger;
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
    moment.time = moment.busy = wire_get(wire);
    return cost_plus(moment, offset);
}

static bool goes_to_function(enum move_kind kind)
{
    return kind < MOVE_ARRIVE && kind != MOVE_HOLD;
}

static void replay_move(struct replayer *replayer, struct wire *wire, size_t lane)
{
    struct move move = {.kind = (uint8_t)wire_get_below(wire, MOVE_STEP)};
    move.flags = (uint16_t)wire_get_below(wire, MOVE_DECIDED);
    move.function = wire_get_function(wire);
    move.address = wire_get(wire);
    move.debt = (uint32_t)wire_get_below(wire, UINT32_MAX);
    struct cost moment = get_moment(wire, replayer->offsets[lane]);

    struct setting setting = {0};
    if (move_needs_setting(&move)) {
        setting.thread = wire_get_thread(wire);
        setting.execs = (uint32_t)wire_get_below(wire, UINT32_MAX);
        setting.losses = (uint32_t)wire_get_below(wire, UINT32_MAX);
        setting.stretch = wire_get(wire);
        setting.parent = wire_get(wire);
        setting.last_child = wire_get(wire);
    }
    if (move_may_land(&move)) {
        setting.throwers.start = wire_get(wire);
        setting.throwers.end = wire_get(wire);
    }
    if (wire_expect(wire, move.function || !goes_to_function(move.kind)))
        resolver_decide(replayer->resolver, lane, &move, &setting, moment, &replayer->ledger);
}

static struct live_frame get_frame(struct wire *wire)
{
    struct live_frame live = {.frame.function = wire_get_function(wire)};
    live.frame.return_address = wire_get(wire);
    live.frame.flags = (uint32_t)wire_get(wire);
    wire_expect(wire, live.frame.function &&
                          !(live.frame.flags &
                            ~(unsigned)(FRAME_FOUND | FRAME_TAIL_CALLED | FRAME_INTERRUPTS)));
    uint64_t exit = wire_get(wire);
    live.exit.in_kernel = exit & JOURNAL_IN_KERNEL;
    live.exit.resumes = exit & JOURNAL_RESUMES;
    live.frame.begin = wire_get_cost(wire);
    live.frame.lineage.watch = wire_get(wire);
    live.frame.lineage.first = wire_get_function(wire);
    return live;
}

static void replay_segment(struct replayer *replayer, struct wire *wire, size_t lane)
{
    struct segment segment = {.id = {replayer->shard, (uint32_t)wire_get_below(wire, UINT32_MAX)}};
    segment.length = wire_get_cost(wire);
    segment.end = get_moment(wire, replayer->offsets[lane]);
    replayer->frames.count = 0;
    for (size_t count = wire_get_count(wire); count-- && !wire_is_bad(wire);)
        replayer->ledger.failed |= !vec_push(&replayer->frames, get_frame(wire));
    segment.frames = replayer->frames.items;
    segment.frame_count = replayer->frames.count;
    if (!wire_is_bad(wire))
        wire_expect(wire, resolver_repeat(replayer->resolver, lane, &segment, &replayer->ledger));
}

static struct error *flush(struct replayer *replayer)
{
    struct ledger *ledger = &replayer->ledger;
    replayer->delivered += ledger->entries.count + 1;
    bool is_due = replayer->delivered >= ENTRIES_PER_LEDGER;
    if (is_due)
        ledger_show(ledger, NULL);
    TRY(deliver(&replayer->delivery, 0, ledger, 0));
    ledger->entries.count = 0;
    if (is_due) {
        ledger_clear(ledger, ledger->serial + 1);
        replayer->delivered = 0;
    }
    return NULL;
}

static struct error *replay_shard(struct replayer *replayer, struct wire *wire)
{
    for (uint64_t entry; (entry = wire_get_below(wire, JOURNAL_END + 1)) != JOURNAL_END;) {
        size_t lane = wire_get_below(wire, replayer->lane_count);
        TRY(wire_check(wire));
        if (entry == JOURNAL_MOVE)
            replay_move(replayer, wire, lane);
        else if (entry == JOURNAL_SEGMENT)
            replay_segment(replayer, wire, lane);
        else
            resolver_end_lane(replayer->resolver, lane, &replayer->ledger);
        TRY(flush(replayer));
    }
    for (size_t i = 0; i < replayer->lane_count; i++) {
        replayer->offsets[i].instructions += wire_get(wire);
        replayer->offsets[i].millicycles += wire_get(wire);
    }
    return wire_check(wire);
}

static struct error *replay_all(struct replayer *replayer, struct wire *journals, size_t count)
{
    replayer->lane_count = wire_get_count(&journals[0]);
    for (size_t i = 1; i < count; i++)
        wire_expect(&journals[i], wire_get(&journals[i]) == replayer->lane_count);
    replayer->offsets = calloc(replayer->lane_count + 1, sizeof(*replayer->offsets));
    if (!replayer->offsets)
        return error_no_memory();
    TRY(resolver_create(replayer->lane_count, &replayer->resolver));

    for (; replayer->shard < count; replayer->shard++)
        TRY(replay_shard(replayer, &journals[replayer->shard]));
    ledger_show(&replayer->ledger, NULL);
    do {
        TRY(flush(replayer));
    } while (resolver_close_stack(replayer->resolver, &replayer->ledger));
    return NULL;
}

struct error *journal_replay(struct wire *journals, size_t shard_count,
                             const struct visitor *visitor)
{
    struct replayer replayer = {visitor, .ledger.serial = 1, .delivery.visitor = visitor};
    struct error *error = replay_all(&replayer, journals, shard_count);
    resolver_destroy(replayer.resolver);
    ledger_deinit(&replayer.ledger);
    vec_deinit(&replayer.frames);
    free(replayer.offsets);
    return error;
}

#include "analysis/stacks/resolver.h"

#include "analysis/stacks/bequests.h"
#include "analysis/stacks/rules.h"

/* Where a thread's flow stands. */
struct runner {
    struct seat seat;
    uint64_t expected; /* where it should appear next, or 0 */
    uint32_t execs;
    bool is_held;
    bool is_lost; /* there has been a gap since */

    struct lane *lane; /* that last held it, and how that stood then */
    uint32_t losses;
    uint64_t stretch;
};

struct thread {
    struct traced_thread traced;
    struct runner runner;
    uint64_t last_child; /* when its tracing last began */
};

struct lane {
    struct runner *runner; /* that it holds, or NULL */
    /* What is left to it of a thread that has appeared elsewhere, as when a snapshot ends. */
    struct runner stray;
    struct cost base;
    uint32_t losses;
    uint64_t stretch;
};

struct resolver {
    struct yard yard;
    struct bequests bequests;
    struct map threads;
    struct arena arena;
    struct lane lanes[];
};

struct error *resolver_create(size_t lane_count, struct resolver **resolver)
{
    *resolver = calloc(1, sizeof(**resolver) + lane_count * sizeof(struct lane));
    if (!*resolver)
        return error_no_memory();
    yard_init(&(*resolver)->yard);
    return NULL;
}

void resolver_destroy(struct resolver *resolver)
{
    if (!resolver)
        return;
    yard_deinit(&resolver->yard);
    bequests_deinit(&resolver->bequests);
    map_deinit(&resolver->threads);
    arena_deinit(&resolver->arena);
    free(resolver);
}

static struct thread *find_thread(struct resolver *resolver, const struct setting *setting)
{
    struct thread *thread = traced_thread_enrol(&resolver->threads, &setting->thread,
                                                &resolver->arena, sizeof(*thread));
    if (thread)
        thread->runner.seat.thread = &thread->traced;
    resolver->yard.ledger->failed |= !thread;
    return resolver->yard.ledger->failed ? NULL : thread;
}

struct error *resolver_restore(struct resolver *resolver, const struct known_stack *stacks,
                               size_t count)
{
    struct ledger unused = {0};
    resolver->yard.ledger = &unused;
    for (size_t i = 0; i < count; i++) {
        struct thread *thread =
            find_thread(resolver, &(struct setting){.thread = stacks[i].thread});
        struct stack *stack =
            thread ? yard_restore_stack(&resolver->yard, &thread->traced, &stacks[i]) : NULL;
        if (stack && !stacks[i].is_parked)
            thread->runner.seat.stack = stack;
    }
    resolver->yard.ledger = NULL;
    return unused.failed ? error_no_memory() : NULL;
}

static void let_go(struct resolver *resolver, struct lane *lane)
{
    if (lane->runner)
        lane->runner->is_held = false;
    if (lane->runner == &lane->stray) {
        yard_close_stack(&resolver->yard, lane->stray.seat.stack);
        lane->stray = (struct runner){0};
    }
    lane->runner = NULL;
}

/* False if memory ran out. */
static bool take_hold(struct resolver *resolver, struct lane *lane, struct thread *thread,
                      uint64_t time)
{
    struct runner *runner = &thread->runner;
    /* The other lane may be amid calls that are not known yet, so it keeps the stack. */
    if (runner->is_held) {
        runner->lane->stray = *runner;
        runner->lane->runner = &runner->lane->stray;
        *runner = (struct runner){0};
    }
    if (!runner->seat.stack) {
        runner->seat.thread = &thread->traced;
        runner->seat.stack = yard_create_stack(&resolver->yard, &thread->traced, time);
    }
    if (!runner->seat.stack)
        return false;
    runner->is_held = true;
    lane->runner = runner;
    return true;
}

static void bequeath(struct resolver *resolver, const struct thread *parent, uint64_t child)
{
    const struct runner *runner = parent ? &parent->runner : NULL;
    if (runner && runner->seat.stack && !runner->is_held && !runner->is_lost)
        resolver->yard.ledger->failed |=
            !bequests_add(&resolver->bequests, child, runner->seat.stack, runner->expected);
}

/* A parent is paused in the fork until its tracing begins again. Either may be the first to. */
static void note_forks(struct resolver *resolver, struct thread *thread,
                       const struct setting *setting)
{
    if (thread->last_child != setting->last_child &&
        !map_get(&resolver->threads, setting->last_child))
        bequeath(resolver, thread, setting->last_child);
    thread->last_child = setting->last_child;
    if (setting->parent && !thread->runner.seat.stack)
        bequeath(resolver, map_get(&resolver->threads, setting->parent), thread->traced.key);
}

/* The thread has been away, or in trace that is missing, until `time`. */
static void place_thread(struct resolver *resolver, struct lane *lane, const struct move *move,
                         const struct setting *setting, uint64_t time)
{
    struct yard *yard = &resolver->yard;
    struct runner *runner = lane->runner;
    struct stack *stack = runner->seat.stack;
    bool is_restored = !runner->lane && stack->frames.count;
    bool is_stale = !is_restored && (!runner->lane || runner->lane->stretch != runner->stretch);
    /* What lies between two stretches is nobody's time. */
    if (is_stale)
        yard_restart_stack(yard, stack, false);
    stack->now.time = MAX(stack->now.time, time);

    bool is_expected = move->address == runner->expected;
    if (is_restored || bequests_claim(&resolver->bequests, yard, &runner->seat, move->address)) {
        rules_take_up(yard, &runner->seat, move);
        runner->execs = setting->execs;
    } else if (is_stale || (runner->execs != setting->execs && !is_expected &&
                            !(move->flags & MOVE_TO_KERNEL))) {
        rules_start_afresh(yard, &runner->seat, move);
        runner->execs = setting->execs;
    } else if (runner->is_lost || runner->lane->losses != runner->losses ||
               !(move->flags & MOVE_BEGINS_TRACE || is_expected)) {
        rules_rejoin(yard, &runner->seat, move);
    } else {
        rules_resume(yard, &runner->seat, move, runner->expected);
    }
    runner->is_lost = false;
    runner->lane = lane;
    runner->losses = lane->losses;
    runner->stretch = lane->stretch;
}

static void arrive(struct resolver *resolver, struct lane *lane, const struct move *move,
                   const struct setting *setting, struct cost moment)
{
    bool is_new_stretch = lane->stretch != setting->stretch;
    lane->stretch = setting->stretch;
    if (move->flags & MOVE_BEGINS_TRACE || !lane->runner)
        lane->losses = setting->losses;

    struct thread *thread = move->function ? find_thread(resolver, setting) : NULL;
    const struct runner *held = lane->runner;
    if (held && thread && held->seat.thread == &thread->traced && held->expected == move->address &&
        !is_new_stretch && !(move->flags & MOVE_BEGINS_TRACE)) {
        held->seat.stack->now = cost_plus(moment, lane->base);
        /* The code there may have been mapped in between. */
        rules_resume(&resolver->yard, &lane->runner->seat, move, move->address);
        return;
    }

    let_go(resolver, lane);
    if (thread && move->flags & MOVE_BEGINS_TRACE)
        note_forks(resolver, thread, setting);
    if (thread && take_hold(resolver, lane, thread, moment.time))
        place_thread(resolver, lane, move, setting, moment.time);
}

static void note_gap(struct resolver *resolver, struct lane *lane, const struct setting *setting)
{
    struct thread *thread = map_get(&resolver->threads, setting->thread.key);
    struct runner *runner = lane->runner;
    if (!runner && thread && !thread->runner.is_held)
        runner = &thread->runner;
    if (runner && runner->seat.stack) {
        runner->is_lost = true;
        stack_mark_gap(runner->seat.stack);
    }
    let_go(resolver, lane);
}

static void follow(struct resolver *resolver, struct lane *lane, const struct move *move,
                   const struct setting *setting)
{
    struct yard *yard = &resolver->yard;
    struct runner *runner = lane->runner;
    ledger_show(yard->ledger, runner->seat.stack);
    if (move->kind == MOVE_END) {
        runner->expected = move->address;
    } else if (move->kind == MOVE_PAUSE) {
        runner->expected = rules_pause(yard, &runner->seat, move);
        let_go(resolver, lane);
    } else if (move->flags & MOVE_LEAVES_KERNEL && runner->execs != setting->execs &&
               !rules_expect(&runner->seat, move)) {
        rules_start_afresh(yard, &runner->seat, move);
        runner->execs = setting->execs;
    } else if (!rules_catch(yard, &runner->seat, move, setting->throwers)) {
        rules_follow(yard, &runner->seat, move);
    }
}

struct cost resolver_decide(struct resolver *resolver, size_t lane_index, const struct move *move,
                            const struct setting *setting, struct cost moment,
                            struct ledger *ledger)
{
    struct lane *lane = &resolver->lanes[lane_index];
    resolver->yard.ledger = ledger;
    if (move->kind == MOVE_ARRIVE) {
        arrive(resolver, lane, move, setting, moment);
    } else if (move->kind == MOVE_GAP) {
        note_gap(resolver, lane, setting);
    } else if (lane->runner && stack_top(lane->runner->seat.stack)) {
        lane->runner->seat.stack->now = cost_plus(moment, lane->base);
        follow(resolver, lane, move, setting);
    }

    struct stack *stack = lane->runner ? lane->runner->seat.stack : NULL;
    ledger_show(ledger, move->kind == MOVE_END ? NULL : stack);
    if (stack)
        lane->base = cost_minus(stack->now, moment);
    return lane->base;
}

bool resolver_repeat(struct resolver *resolver, size_t lane_index, const struct segment *segment,
                     struct ledger *ledger)
{
    struct lane *lane = &resolver->lanes[lane_index];
    struct stack *stack = lane->runner ? lane->runner->seat.stack : NULL;
    if (!stack || !stack_top(stack))
        return false;
    resolver->yard.ledger = ledger;
    ledger->segment = segment->id;
    stack_report(ledger, stack, CALL_SEGMENT);

    struct cost start = stack->now;
    ledger->repeats = true;
    for (size_t i = 0; i < segment->frame_count; i++) {
        struct live_frame live = segment->frames[i];
        stack->now = cost_plus(start, live.frame.begin);
        live.frame.lineage.watch += live.frame.lineage.watch ? start.instructions : 0;
        stack_push(ledger, stack, live.frame, live.exit);
    }
    stack->now = cost_plus(start, segment->length);
    ledger_show(ledger, NULL);
    ledger->repeats = false;
    lane->base = cost_minus(stack->now, segment->end);
    return true;
}

size_t resolver_depth(const struct resolver *resolver, size_t lane)
{
    const struct runner *runner = resolver->lanes[lane].runner;
    return runner ? runner->seat.stack->frames.count : 0;
}

void resolver_end_lane(struct resolver *resolver, size_t lane, struct ledger *ledger)
{
    resolver->yard.ledger = ledger;
    let_go(resolver, &resolver->lanes[lane]);
}

bool resolver_close_stack(struct resolver *resolver, struct ledger *ledger)
{
    struct yard *yard = &resolver->yard;
    yard->ledger = ledger;
    while (parking_take_oldest(&yard->parking))
        continue;
    if (TAILQ_EMPTY(&yard->stacks))
        return false;
    yard_close_stack(yard, TAILQ_FIRST(&yard->stacks));
    return true;
}

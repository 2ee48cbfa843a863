#include "analysis/stacks/journal.h"

#include "analysis/stacks/rules.h"

struct known_thread {
    struct traced_thread traced;
    struct lane *lane; /* where it last appeared */
    uint64_t last_child;
};

struct lane {
    struct seat seat; /* with no frames outside a segment */
    struct cost base;
    struct cost end; /* the lane's moment at the stack's `now` */
    struct cost length;
    uint64_t stretch;
    uint32_t losses;
    bool knows_losses;
    bool is_waiting; /* to see if the flow goes on from `last` */
    struct move last;
};

struct journal {
    struct text *out;
    struct yard yard;
    struct map threads;
    struct arena arena;
    size_t lane_count;
    struct lane lanes[];
};

struct error *journal_create(size_t lane_count, struct text *out, struct journal **journal)
{
    *journal = calloc(1, sizeof(**journal) + lane_count * sizeof(struct lane));
    if (!*journal)
        return error_no_memory();
    (*journal)->out = out;
    (*journal)->lane_count = lane_count;
    yard_init(&(*journal)->yard);
    wire_put(out, lane_count);
    return NULL;
}

void journal_destroy(struct journal *journal)
{
    if (!journal)
        return;
    yard_deinit(&journal->yard);
    map_deinit(&journal->threads);
    arena_deinit(&journal->arena);
    free(journal);
}

static void begin_entry(const struct journal *journal, enum journal_entry entry,
                        const struct lane *lane)
{
    wire_put(journal->out, entry);
    wire_put(journal->out, (uint64_t)(lane - journal->lanes));
}

static void put_moment(struct text *out, struct cost moment)
{
    wire_put(out, moment.instructions);
    wire_put(out, moment.millicycles);
    wire_put(out, moment.time);
}

static void write_move(const struct journal *journal, const struct lane *lane,
                       const struct move *move, const struct setting *setting, struct cost moment)
{
    struct text *out = journal->out;
    begin_entry(journal, JOURNAL_MOVE, lane);
    wire_put(out, move->kind);
    wire_put(out, move->flags & ~(unsigned)MOVE_DECIDED);
    wire_put_function(out, move->function);
    wire_put(out, move->address);
    wire_put(out, move->debt);
    put_moment(out, moment);
    if (setting && move_needs_setting(move)) {
        wire_put_thread(out, &setting->thread);
        wire_put(out, setting->execs);
        wire_put(out, setting->losses);
        wire_put(out, setting->stretch);
        wire_put(out, setting->parent);
        wire_put(out, setting->last_child);
    }
    if (setting && move_may_land(move)) {
        wire_put(out, setting->throwers.start);
        wire_put(out, setting->throwers.end);
    }
}

static void write_frame(struct text *out, const struct live_frame *live, struct cost start)
{
    const struct frame *frame = &live->frame;
    wire_put_function(out, frame->function);
    wire_put(out, frame->return_address);
    wire_put(out, frame->flags);
    wire_put(out, (live->exit.in_kernel ? JOURNAL_IN_KERNEL : 0U) |
                      (live->exit.resumes ? JOURNAL_RESUMES : 0U));
    wire_put_cost(out, cost_minus(frame->begin, start));
    wire_put(out, frame->lineage.watch ? frame->lineage.watch - start.instructions : 0);
    wire_put_function(out, frame->lineage.first);
}

static bool is_in_segment(const struct lane *lane)
{
    return lane->seat.stack && lane->seat.stack->frames.count;
}

/* Its stack must be hidden. */
static void end_segment(const struct journal *journal, struct lane *lane)
{
    struct text *out = journal->out;
    struct stack *stack = lane->seat.stack;
    if (!is_in_segment(lane))
        return;
    struct cost length = cost_minus(stack->now, stack->start);
    if (length.instructions || length.time || stack->frames.count > 1) {
        begin_entry(journal, JOURNAL_SEGMENT, lane);
        wire_put(out, stack->root);
        wire_put_cost(out, length);
        put_moment(out, lane->end);
        wire_put(out, stack->frames.count - 1);
        for (size_t i = 1; i < stack->frames.count; i++)
            write_frame(out, &stack->frames.items[i], stack->start);
    }
    stack->frames.count = 0;

    if (lane->is_waiting)
        write_move(journal, lane, &lane->last, NULL, lane->end);
    lane->is_waiting = false;
}

static void begin_segment(struct journal *journal, struct lane *lane,
                          const struct function *function, struct cost moment)
{
    struct yard *yard = &journal->yard;
    if (!lane->seat.stack)
        lane->seat.stack = yard_create_stack(yard, lane->seat.thread, moment.time);
    struct stack *stack = lane->seat.stack;
    struct live_frame stand_in = {{function, .begin = moment, .flags = FRAME_FOUND}, .landing = 0};
    if (!stack || !vec_push(&stack->frames, stand_in)) {
        yard->ledger->failed = true;
        return;
    }
    stack->thread = lane->seat.thread;
    stack->root = stack->serial = ++yard->last_root;
    stack->showings = 0;
    stack->start = stack->now = stack->hidden_at = moment;
}

/* Whether the move would do the same on any stack that these frames are on top of. */
static bool is_local(const struct lane *lane, const struct move *move)
{
    const struct stack *stack = lane->seat.stack;
    const struct live_frame *top = stack_top(stack);
    bool is_own = stack->frames.count > 1;
    if (move->function && move->function->role == ROLE_SETS_JUMP)
        return false;
    switch (move->kind) {
    case MOVE_CALL:
    case MOVE_INTERRUPT:
        return top->frame.function->role != ROLE_YIELDS && stack->frames.count < MAX_STACK_DEPTH;
    case MOVE_TAIL_CALL:
        return is_own;
    case MOVE_JUMP:
        return is_own && !(move->flags & MOVE_INDIRECT);
    case MOVE_RETURN:
        return is_own && rules_expect(&lane->seat, move) &&
               top[-1].frame.function == move->function &&
               top->frame.function->role != ROLE_SWITCHES;
    default:
        return false;
    }
}

static void follow(struct journal *journal, struct lane *lane, const struct move *move,
                   const struct setting *setting, struct cost moment)
{
    struct ledger *ledger = journal->yard.ledger;
    struct stack *stack = lane->seat.stack;
    /* Whose the instructions in a stub are is for the resolver to say. */
    lane->end = cost_minus(moment, (struct cost){.instructions = move->debt});
    stack->now = cost_plus(lane->end, lane->base);
    ledger_show(ledger, stack);
    if (is_local(lane, move)) {
        rules_follow(&journal->yard, &lane->seat, move);
        return;
    }

    ledger_show(ledger, NULL);
    if (move->kind == MOVE_END || (move->kind == MOVE_PAUSE && !(move->flags & MOVE_BY_RETURN))) {
        lane->is_waiting = true;
        lane->last = *move;
        return;
    }
    const struct function *function =
        move->function ? move->function : stack_top(stack)->frame.function;
    end_segment(journal, lane);
    write_move(journal, lane, move, setting, moment);
    if (move->kind != MOVE_PAUSE)
        begin_segment(journal, lane, function, moment);
}

/* Puts what another lane has been waiting to say of a thread before what this one says. */
static void catch_up(const struct journal *journal, const struct lane *lane,
                     const struct known_thread *thread)
{
    if (thread && thread->lane && thread->lane != lane && thread->lane->is_waiting)
        end_segment(journal, thread->lane);
}

static struct known_thread *meet_thread(struct journal *journal, struct lane *lane,
                                        const struct setting *setting)
{
    struct known_thread *thread =
        traced_thread_enrol(&journal->threads, &setting->thread, &journal->arena, sizeof(*thread));
    if (!thread) {
        journal->yard.ledger->failed = true;
        return NULL;
    }
    /* A child begins on the stack that its parent has paused on. */
    catch_up(journal, lane,
             thread->lane || !setting->parent ? thread
                                              : map_get(&journal->threads, setting->parent));
    thread->lane = lane;
    return thread;
}

static bool goes_on(const struct lane *lane, const struct known_thread *thread,
                    const struct move *move, const struct setting *setting)
{
    if (!lane->is_waiting || !move->function || lane->seat.thread != &thread->traced ||
        !move->address || move->address != lane->last.address || setting->stretch != lane->stretch)
        return false;
    if (stack_top(lane->seat.stack)->frame.function != move->function)
        return false;
    if (!(move->flags & MOVE_BEGINS_TRACE))
        return lane->last.kind == MOVE_END;
    return lane->last.kind == MOVE_PAUSE && lane->knows_losses && setting->losses == lane->losses &&
           setting->last_child == thread->last_child;
}

static void appear(struct journal *journal, struct lane *lane, const struct move *move,
                   const struct setting *setting, struct cost moment)
{
    struct known_thread *thread = meet_thread(journal, lane, setting);
    if (!thread)
        return;
    if (goes_on(lane, thread, move, setting)) {
        struct stack *stack = lane->seat.stack;
        if (lane->last.kind == MOVE_END)
            stack->now = cost_plus(moment, lane->base);
        stack->now.time = MAX(stack->now.time, moment.time);
        lane->is_waiting = false;
        return;
    }

    end_segment(journal, lane);
    write_move(journal, lane, move, setting, moment);
    if (move->kind == MOVE_GAP)
        return;
    lane->stretch = setting->stretch;
    if (move->flags & MOVE_BEGINS_TRACE) {
        lane->losses = setting->losses;
        lane->knows_losses = true;
        thread->last_child = setting->last_child;
    }
    lane->seat.thread = &thread->traced;
    if (move->function)
        begin_segment(journal, lane, move->function, moment);
}

struct cost journal_decide(struct journal *journal, size_t lane_index, const struct move *move,
                           const struct setting *setting, struct cost moment, struct ledger *ledger)
{
    struct lane *lane = &journal->lanes[lane_index];
    journal->yard.ledger = ledger;
    if (move->kind == MOVE_ARRIVE || move->kind == MOVE_GAP)
        appear(journal, lane, move, setting, moment);
    else if (is_in_segment(lane))
        follow(journal, lane, move, setting, moment);

    if (is_in_segment(lane) && !lane->is_waiting) {
        ledger_show(ledger, lane->seat.stack);
        lane->base = cost_minus(lane->seat.stack->now, moment);
    }
    return lane->base;
}

void journal_end_lane(struct journal *journal, size_t lane_index, struct cost length,
                      bool ends_stream)
{
    struct lane *lane = &journal->lanes[lane_index];
    end_segment(journal, lane);
    lane->length = length;
    if (ends_stream)
        begin_entry(journal, JOURNAL_LANE_END, lane);
}

void journal_finish(struct journal *journal)
{
    wire_put(journal->out, JOURNAL_END);
    for (size_t i = 0; i < journal->lane_count; i++) {
        wire_put(journal->out, journal->lanes[i].length.instructions);
        wire_put(journal->out, journal->lanes[i].length.millicycles);
    }
}

/* Places a batch's ops on its clock, once the scan has found all the ops. */
#include "analysis/stacks/scanner.h"
#include "base/order.h"

static bool is_stub_op(const struct stack_op *op)
{
    return op->kind == OP_STUB_ENTER || op->kind == OP_STUB_LEAVE;
}

/* Whether the op took place right at its position. */
static ALWAYS_INLINE bool is_plain(const struct stack_op *op)
{
    return likely(op->kind != OP_STEP && op->kind != OP_GAP && !op->stub_instructions);
}

/*
 * Returns how many of the batch's instructions ran before the op took place. A transfer through a
 * stub takes place where the flow comes out, since only that is known wherever the batch is cut.
 */
static ALWAYS_INLINE uint32_t instructions_before(const struct scanner *scanner,
                                                  struct stack_op *op, uint32_t skipped)
{
    uint32_t count = op->position + skipped;
    if (unlikely(op->kind == OP_STEP || op->kind == OP_GAP))
        return mark_at(scanner, op->mark)->instructions;
    if (unlikely(op->stub_instructions) && !is_stub_op(op)) {
        count += op->stub_instructions;
        op->stub_instructions = 0;
    }
    return count;
}

/* Returns the interval of an op, searching from that of the op before. */
static ALWAYS_INLINE const struct interval *find_interval(const struct scanner *scanner,
                                                          const struct interval *interval,
                                                          const struct stack_op *op, uint32_t count)
{
    while (interval[1].first < count)
        interval++;
    if (count > interval->first && count < interval[1].first)
        return interval;
    /* A stamp without a mark is that of the branch itself, so it has been passed. */
    if (interval[1].first == count && interval[1].unmarked > interval->unmarked &&
        interval[2].first > count)
        return interval + 1;
    return batch_clock_find(&scanner->pairing.list->clock, interval, count, scanner->view,
                            mark_at(scanner, op->mark));
}

/* Places the ops of a selected run, from `op` on. Returns the first of another run, or the end. */
static struct stack_op *place_run(const struct scanner *scanner, const struct selected_run *run,
                                  struct stack_op *op, const struct interval **near)
{
    const struct op_list *list = scanner->pairing.list;
    const struct stack_op *end = list->ops.items + list->ops.count;
    const struct interval *intervals = list->clock.intervals.items, *interval = *near;
    const uint32_t skipped = run->skipped, first_mark = run->mark;
    const uint32_t marks = (run < vec_last(&scanner->runs) ? run[1].mark : UINT32_MAX) - first_mark;
    struct op_time *time = &list->times.items[op - list->ops.items];
    while (op < end && op->mark - first_mark < marks) {
        uint32_t count = instructions_before(scanner, op, skipped);
        interval = find_interval(scanner, interval, op, count);
        const uint32_t index = (uint32_t)(interval - intervals), first = interval->first;
        const uint64_t stamped = interval->stamped;
        /* With CYC packets, most ops are at a stamp. Without, many follow in one interval. */
        if (count == first) {
            *time++ = (struct op_time){stamped, index, count};
            op++;
            continue;
        }
        const double pace = interval_pace(interval);
        const uint32_t inside = MAX(interval_count(interval), 1U) - 1;
        do {
            *time++ = (struct op_time){stamped + time_at_pace(pace, count - first), index, count};
        } while (++op < end && is_plain(op) && op->mark - first_mark < marks &&
                 (count = op->position + skipped) - first - 1 < inside);
    }
    *near = interval;
    return op;
}

static void place_ops(const struct scanner *scanner)
{
    struct op_list *list = scanner->pairing.list;
    const struct interval *interval = list->clock.intervals.items;
    const struct selected_run *run = scanner->runs.items;
    for (struct stack_op *op = list->ops.items; op < list->ops.items + list->ops.count;) {
        while (op->mark < run->mark)
            run--;
        while (run < vec_last(&scanner->runs) && run[1].mark <= op->mark)
            run++;
        op = place_run(scanner, run, op, &interval);
    }
    list->times.count = list->ops.count;
}

void scan_note_selected(struct scanner *scanner, uint32_t index)
{
    const struct mark *mark = mark_at(scanner, index);
    /* A trace without branches has steps for instructions, but counts none. */
    bool counts_step = mark->instructions && mark->step && mark->step->kinds & STEP_INSTRUCTION;
    uint32_t before = mark->instructions - counts_step;
    struct selected_run run = {index, before - MIN(before, scanner->position)};
    if (run.skipped != vec_last(&scanner->runs)->skipped)
        scanner->pairing.failed |= !vec_push(&scanner->runs, run);
}

/* The ops that have yet to be passed in the search for slow instructions. */
struct op_cursor {
    const struct stack_op *next;
    const struct stack_op *end;
};

/* A return has both the entry that it leads to and that entry's address. */
static struct flow_point find_last_return(void *context, uint32_t instruction)
{
    struct op_cursor *ops = context;
    const struct stack_op *first = ops->next;
    ops->next += PARTITION_POINT(i, (size_t)(ops->end - first), first[i].position <= instruction);
    for (const struct stack_op *op = ops->next; op > first;) {
        if ((--op)->kind == OP_RETURN && op->entry)
            return (struct flow_point){op->entry, op->address, op->position};
    }
    return (struct flow_point){0};
}

struct error *scan_place_in_time(const struct scanner *scanner)
{
    struct op_list *list = scanner->pairing.list;
    /* An op's position counts all of the batch's instructions only if none were skipped. */
    bool has_index =
        scanner->runs.count == 1 && !scanner->view->setup->options.settings.no_fast_paths;
    struct op_cursor ops = {list->ops.items, list->ops.items + (has_index ? list->ops.count : 0)};
    TRY(batch_clock_read(&list->clock, scanner->view, (struct flow_index){find_last_return, &ops}));
    TRY_ALLOC(vec_reserve(&list->times, list->ops.count));
    place_ops(scanner);
    return NULL;
}

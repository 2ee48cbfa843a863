/* Places a batch's ops on its clock, once the scan has found all the ops. */
#include "analysis/stacks/scanner.h"

static bool is_stub_op(const struct stack_op *op)
{
    return op->kind == OP_STUB_ENTER || op->kind == OP_STUB_LEAVE;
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

/* Where the ops have come to. Nearly all of them lie inside an interval, or at its very start. */
struct placer {
    const struct interval *interval;
    double pace; /* That interval's, or a negative number until it is needed. */
};

static ALWAYS_INLINE void find_interval(const struct scanner *scanner, struct placer *placer,
                                        const struct stack_op *op, uint32_t count)
{
    const struct interval *interval = placer->interval;
    if (likely(count > interval->first && count < interval[1].first))
        return;
    while (interval[1].first < count)
        interval++;
    /* A stamp without a mark is that of the branch itself, so it has been passed. */
    if (interval[1].first == count && interval[1].unmarked > interval->unmarked &&
        interval[2].first > count)
        interval++;
    else if (unlikely(count <= interval->first || count == interval[1].first))
        interval = batch_clock_find(&scanner->pairing.list->clock, interval, count, scanner->view,
                                    mark_at(scanner, op->mark));
    *placer = (struct placer){interval, -1};
}

static void place_ops(const struct scanner *scanner)
{
    struct op_list *list = scanner->pairing.list;
    const struct interval *intervals = list->clock.intervals.items;
    struct placer placer = {intervals, -1};
    const struct selected_run *run = scanner->runs.items;
    const struct selected_run *last_run = vec_last(&scanner->runs);
    struct op_time *time = list->times.items;
    for (struct stack_op *op = list->ops.items, *end = op + list->ops.count; op < end; op++) {
        while (unlikely(op->mark < run->mark))
            run--;
        while (unlikely(run < last_run) && run[1].mark <= op->mark)
            run++;
        uint32_t count = instructions_before(scanner, op, run->skipped);
        find_interval(scanner, &placer, op, count);
        uint32_t done = count - placer.interval->first;
        if (done && placer.pace < 0)
            placer.pace = interval_pace(placer.interval);
        *time++ = (struct op_time){placer.interval->stamped + time_at_pace(placer.pace, done),
                                   (uint32_t)(placer.interval - intervals), count};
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
    struct flow_point point = {0};
    for (; ops->next < ops->end && ops->next->position <= instruction; ops->next++) {
        if (ops->next->kind == OP_RETURN && ops->next->entry)
            point = (struct flow_point){ops->next->entry, ops->next->address, ops->next->position};
    }
    return point;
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

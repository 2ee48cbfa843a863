/* Counts the runs of each block during a pass, and turns those into counts by instruction. */
#include "analysis/core/code_range.h"
#include "analysis/counts/block_times.h"
#include "analysis/counts/fold.h"
#include "analysis/stacks/stack_op.h"
#include "base/order.h"

/* A copy of what a result needs of a block, which does not outlive the pass. */
struct block_facts {
    struct dso *dso;
    uint64_t offset;
    /* These have an entry for each instruction, and are NULL until one is needed. */
    uint64_t *extras; /* Its runs, apart from those of the whole block. */
    uint64_t *busy;
    uint64_t extra_taken;
    uint8_t count;
    uint8_t kind;
    uint8_t sizes[];
};

struct block_count {
    uint64_t runs[2]; /* Runs of the whole block, by whether its branch was taken. */
    struct block_facts *facts;
    uint32_t times; /* The index of its block times plus 1, or 0 until it has been timed. */
    uint8_t count;  /* As in the facts, or 0 without them. */
    bool is_indirect;
};

/* A step names no block, so its instruction is counted by its place, which is the key. */
struct step_count {
    uint64_t count;
    uint64_t busy;
    uint64_t taken;
    struct dso *dso;
    uint64_t offset;
    uint32_t size;
    uint32_t kind;
};

struct counter {
    VEC(struct block_count) blocks; /* Indexed by id. */
    VEC(time_lanes) times;          /* The block times, which are yet to be added to the facts. */
    struct time_table table;
    struct interner steps;
    struct arena arena;
    struct transfer_fold transfers;
} __attribute__((aligned(64)));

struct counts_fold {
    struct counts_options options;
    struct function_table *functions;
    unsigned workers;
    struct counter counters[];
};

struct error *counts_fold_create(const struct counts_options *options, unsigned workers,
                                 struct function_table *functions, struct counts_fold **fold)
{
    size_t size = sizeof(**fold) + workers * sizeof(struct counter);
    struct counts_fold *created = aligned_alloc(_Alignof(struct counts_fold), size);
    TRY_ALLOC(created);
    *created = (struct counts_fold){*options, functions, workers};
    for (unsigned i = 0; i < workers; i++)
        created->counters[i] = (struct counter){.transfers.functions = functions};
    *fold = created;
    return NULL;
}

static void forget_instructions(struct counter *counter)
{
    vec_deinit(&counter->blocks);
    vec_deinit(&counter->times);
    interner_deinit(&counter->steps);
    counter->steps = (struct interner){0};
    arena_clear(&counter->arena);
}

void counts_fold_destroy(struct counts_fold *fold)
{
    for (unsigned i = 0; fold && i < fold->workers; i++) {
        forget_instructions(&fold->counters[i]);
        arena_deinit(&fold->counters[i].arena);
        transfer_fold_deinit(&fold->counters[i].transfers);
    }
    free(fold);
}

static struct block_facts *learn_block(struct counter *counter, const struct batch_view *view,
                                       const struct block *block)
{
    struct block_facts *facts = arena_alloc(&counter->arena, sizeof(*facts) + block->count);
    if (!facts)
        return NULL;
    memcpy(facts->sizes, block_source(view->setup->blocks, block)->sizes, block->count);
    facts->count = block->count;
    facts->kind = block->kind;
    facts->dso = block_origin(view->setup->blocks, block, &facts->offset);
    return facts;
}

static bool have_array(struct counter *counter, const struct block_facts *facts, uint64_t **array)
{
    return likely(*array) ||
           (*array = arena_alloc(&counter->arena, facts->count * sizeof(**array)));
}

/* Returns false if memory ran out. */
static bool count_instructions(struct counter *counter, const struct batch_view *view,
                               struct flow_run run)
{
    if (!vec_extend(&counter->blocks, run.block->id + 1UL))
        return false;
    struct block_count *block = &counter->blocks.items[run.block->id];
    if (!block->facts && !(block->facts = learn_block(counter, view, run.block)))
        return false;
    block->count = run.block->count;
    block->is_indirect = insn_is_indirect(run.block->kind);
    if (run.count == run.block->count) {
        block->runs[run.taken]++;
        return true;
    }

    struct block_facts *facts = block->facts;
    if (!have_array(counter, facts, &facts->extras))
        return false;
    for (unsigned i = 0; i < run.count; i++)
        facts->extras[run.first + i]++;
    facts->extra_taken += run.taken;
    return true;
}

static NEVER_INLINE void settle_times(struct counter *counter, const struct block_count *block)
{
    block_times_settle(&counter->times.items[block->times - 1], block->facts->busy, block->count);
}

/* Returns false if memory ran out. */
static bool have_times(struct counter *counter, struct block_count *block)
{
    if (likely(block->times))
        return true;
    size_t first = counter->times.count;
    if (first >= UINT32_MAX || !have_array(counter, block->facts, &block->facts->busy) ||
        !vec_extend(&counter->times, first + block_times_size(block->count)))
        return false;
    block->times = (uint32_t)first + 1;
    return true;
}

/* Counts any run. Here and below, `timer` is NULL if time is not counted. */
static bool count_run(struct counter *counter, const struct batch_view *view, struct flow_run run,
                      struct instruction_timer *timer)
{
    if (!count_instructions(counter, view, run))
        return false;
    if (!timer)
        return true;
    struct block_count *block = &counter->blocks.items[run.block->id];
    if (!have_times(counter, block))
        return false;
    if (block->runs[run.taken] % RUNS_TO_SETTLE == 0)
        settle_times(counter, block);
    instruction_timer_take(timer, block->facts->busy + run.first, run.count);
    return true;
}

/* Counts whole blocks that have run before, and returns the first entry that is none. */
static const uint32_t *count_known_blocks(struct counter *counter, const uint32_t *next,
                                          const uint32_t *end)
{
    struct block_count *blocks = counter->blocks.items;
    const size_t count = counter->blocks.count;
    while (next < end && likely(!(*next & ENTRY_PART) && *next >> ENTRY_TAG_BITS < count)) {
        struct block_count *block = &blocks[*next >> ENTRY_TAG_BITS];
        if (unlikely(!block->count))
            break;
        block->runs[*next & ENTRY_TAKEN]++;
        next = entry_after_whole(next, block->is_indirect);
    }
    return next;
}

/*
 * Does the same with their times, up to the end of the counter's table.
 * `at` is the number of the first instruction, and gets that of the entry which it returns.
 */
static const uint32_t *time_known_blocks(struct counter *counter, const uint32_t *next,
                                         const uint32_t *end, uint32_t *at)
{
    struct block_count *blocks = counter->blocks.items;
    const size_t count = counter->blocks.count;
    time_lanes *times = counter->times.items;
    const struct time_table *table = &counter->table;
    const uint32_t *borders = &table->borders[*at - table->first];
    const uint32_t *last = &table->borders[table->end - table->first];
    while (next < end && likely(!(*next & ENTRY_PART) && *next >> ENTRY_TAG_BITS < count)) {
        uint32_t entry = *next;
        struct block_count *block = &blocks[entry >> ENTRY_TAG_BITS];
        if (unlikely(!block->times || block->count > last - borders))
            break;
        block_times_add(&times[block->times - 1], borders, block->count);
        borders += block->count;
        if (unlikely(++block->runs[entry & ENTRY_TAKEN] % RUNS_TO_SETTLE == 0))
            settle_times(counter, block);
        next = entry_after_whole(next, block->is_indirect);
    }
    *at = table->first + (uint32_t)(borders - table->borders);
    return next;
}

/* No count needs an address, so here and below the cursor's may fall behind. */
static bool count_flow(struct counter *counter, const struct batch_view *view,
                       const struct mark *mark)
{
    struct flow_cursor flow = flow_of_span(view->setup->blocks, view->batch, mark);
    for (struct flow_run run;;) {
        flow.next = count_known_blocks(counter, flow.next, flow.end);
        if (!flow_next(&flow, &run))
            return true;
        if (!count_run(counter, view, run, NULL))
            return false;
    }
}

static bool time_flow(struct counter *counter, const struct batch_view *view,
                      const struct mark *mark, struct instruction_timer *timer)
{
    struct flow_cursor flow = flow_of_span(view->setup->blocks, view->batch, mark);
    bool is_fast = !view->setup->options.settings.no_fast_paths;
    uint32_t at = mark->instructions, table_end = at;
    for (struct flow_run run; flow.next < flow.end; at += run.count) {
        if (is_fast && at >= table_end) {
            instruction_timer_seek(timer, at, view->lead_in.owed);
            time_table_fill(&counter->table, timer, mark_end(mark) - at);
            table_end = counter->table.end;
        }
        if (at < table_end)
            flow.next = time_known_blocks(counter, flow.next, flow.end, &at);
        if (!flow_next(&flow, &run))
            break;
        instruction_timer_seek(timer, at, view->lead_in.owed);
        if (!count_run(counter, view, run, timer))
            return false;
    }
    return true;
}

/* Counts a step that has an instruction. */
static bool count_step(struct counter *counter, const struct mark *mark,
                       struct instruction_timer *timer)
{
    const struct step *step = mark->step;
    const struct mapping *mapping = space_find(mark_space(mark, step->from), step->from);
    struct step_count key = {.offset = step->from};
    struct insn insn;
    if (mapping) {
        key.dso = mapping->dso;
        key.offset = mapping_offset(mapping, step->from);
    }
    if (mapping && insn_decode(mapping_code(mapping, step->from),
                               dso_is_32_bit(mapping->dso) ? EXEC_MODE_32 : EXEC_MODE_64, &insn)) {
        key.size = insn.size;
        key.kind = insn.kind;
    }

    struct step_count *count =
        intern(&counter->steps, &key, offsetof(struct step_count, dso), sizeof(key));
    if (!count)
        return false;
    count->count++;
    count->taken += step_is_taken_branch(step);
    if (timer)
        instruction_timer_take(timer, &count->busy, 1);
    return true;
}

static bool count_span(struct counter *counter, const struct batch_view *view,
                       const struct mark *mark, struct instruction_timer *timer)
{
    bool has_step = mark->step && mark->step->kinds & STEP_INSTRUCTION;
    if (timer)
        instruction_timer_seek(timer, mark->instructions - has_step, view->lead_in.owed);
    if (has_step && !count_step(counter, mark, timer))
        return false;
    return timer ? time_flow(counter, view, mark, timer) : count_flow(counter, view, mark);
}

struct error *counts_fold_batch(void *fold, unsigned worker, const struct batch_view *view)
{
    const struct counts_options *options = &((struct counts_fold *)fold)->options;
    struct counter *counter = &((struct counts_fold *)fold)->counters[worker];
    bool counts_time = options->time && view->setup->is_timed;
    struct instruction_timer timer = {.clock = counts_time ? &view->ops->clock : NULL};
    for (size_t i = 0; i + 1 < view->batch->marks.count; i++) {
        const struct mark *mark = &view->batch->marks.items[i];
        if (mark_has_flow(mark) && mark_is_selected(view, mark) &&
            !count_span(counter, view, mark, counts_time ? &timer : NULL))
            return error_no_memory();
    }
    return options->transfers ? transfer_fold_batch(&counter->transfers, view) : NULL;
}

/* Counts what a span has of a range of the batch's instructions. */
static bool count_span_within(struct counter *counter, const struct batch_view *view,
                              const struct mark *mark, uint32_t first, uint32_t end,
                              struct instruction_timer *timer)
{
    uint32_t at = mark->instructions;
    bool has_step = mark->step && mark->step->kinds & STEP_INSTRUCTION && at > first && at <= end;
    if (timer)
        instruction_timer_seek(timer, MAX(at - has_step, first), view->lead_in.owed);
    if (has_step && !count_step(counter, mark, timer))
        return false;

    struct flow_cursor flow = flow_of_span(view->setup->blocks, view->batch, mark);
    for (struct flow_run run; at < end && flow_next(&flow, &run);) {
        uint32_t start = MAX(at, first);
        run.first += start - at;
        at += run.count;
        if (at <= first)
            continue;
        run.count = MIN(at, end) - start;
        run.taken &= at <= end;
        if (!count_run(counter, view, run, timer))
            return false;
    }
    return true;
}

struct error *counts_fold_range(struct counts_fold *fold, unsigned worker,
                                const struct batch_view *view, uint32_t first, uint32_t end)
{
    bool counts_time = fold->options.time && view->setup->is_timed;
    struct instruction_timer timer = {.clock = counts_time ? &view->ops->clock : NULL};
    const struct mark *marks = view->batch->marks.items;
    size_t spans = view->batch->marks.count - 1;
    for (size_t i = PARTITION_POINT(k, spans, marks[k + 1].instructions <= first);
         i < spans && marks[i].instructions <= end; i++) {
        TRY_ALLOC(count_span_within(&fold->counters[worker], view, &marks[i], first, end,
                                    counts_time ? &timer : NULL));
    }
    return NULL;
}

static void add_array(uint64_t **sum, uint64_t *more, unsigned count)
{
    for (unsigned i = 0; *sum && more && i < count; i++)
        (*sum)[i] += more[i];
    *sum = *sum ?: more;
}

static void add_block_count(struct block_count *sum, const struct block_count *block)
{
    sum->runs[0] += block->runs[0];
    sum->runs[1] += block->runs[1];
    if (!sum->facts) {
        sum->facts = block->facts;
        return;
    }
    sum->facts->extra_taken += block->facts->extra_taken;
    add_array(&sum->facts->extras, block->facts->extras, block->facts->count);
    add_array(&sum->facts->busy, block->facts->busy, block->facts->count);
}

static struct error *write_block(struct row_writer *writer, const struct block_count *block)
{
    const struct block_facts *facts = block->facts;
    uint64_t offset = facts->offset;
    for (unsigned i = 0; i < facts->count; offset += facts->sizes[i++]) {
        uint64_t extra = facts->extras ? facts->extras[i] : 0;
        struct instruction_count row = {.offset = offset,
                                        .count = block->runs[0] + block->runs[1] + extra,
                                        .busy = facts->busy ? facts->busy[i] : 0,
                                        .size = facts->sizes[i]};
        if (i + 1 == facts->count) {
            row.kind = facts->kind;
            row.taken = block->runs[1] + facts->extra_taken;
        }
        if (row.count)
            TRY(row_writer_add(writer, facts->dso, row));
    }
    return NULL;
}

static struct error *write_blocks(struct counts_fold *fold, struct row_writer *writer)
{
    size_t end = 0;
    for (unsigned i = 0; i < fold->workers; i++)
        end = MAX(end, fold->counters[i].blocks.count);
    for (size_t id = 0; id < end; id++) {
        struct block_count sum = {0};
        for (struct counter *counter = fold->counters; counter < fold->counters + fold->workers;
             counter++) {
            const struct block_count *block =
                id < counter->blocks.count ? &counter->blocks.items[id] : NULL;
            if (block && block->times)
                settle_times(counter, block);
            if (block && block->facts)
                add_block_count(&sum, block);
        }
        if (sum.facts)
            TRY(write_block(writer, &sum));
    }
    return NULL;
}

static struct error *write_steps(const struct counter *counter, struct row_writer *writer)
{
    vec_for_each (object, &counter->steps.objects) {
        const struct step_count *step = *object;
        TRY(row_writer_add(writer, step->dso,
                           (struct instruction_count){.offset = step->offset,
                                                      .count = step->count,
                                                      .taken = step->taken,
                                                      .busy = step->busy,
                                                      .size = (uint8_t)step->size,
                                                      .kind = (uint8_t)step->kind}));
    }
    return NULL;
}

struct error *counts_fold_finish(struct counts_fold *fold, struct counts *counts)
{
    struct row_writer writer = {counts, fold->functions, .wants_lines = fold->options.lines};
    TRY(write_blocks(fold, &writer));
    for (unsigned i = 0; i < fold->workers; i++) {
        TRY(write_steps(&fold->counters[i], &writer));
        TRY(transfer_fold_finish(&fold->counters[i].transfers, counts));
        forget_instructions(&fold->counters[i]);
    }
    function_table_settle(fold->functions);
    counts_settle(counts);
    return NULL;
}

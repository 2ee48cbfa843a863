#include "analysis/core/batch_clock.h"

#include <assert.h>

#include "analysis/core/switches.h"
#include "base/order.h"

/* These are in nanoseconds. */
enum {
    USUAL_PACE = 1,       /* What an instruction gets beside one that is known to be slow. */
    SLOW_PACE = 4,        /* Instructions that take longer each are searched for a slow one... */
    SHORTEST_DELAY = 100, /* ...if they take this long together. */
    SHORTEST_SWITCH = 500,
    SHORTEST_STALL = 2000,
    /*
     * Instructions cannot take longer than this base and pace, even if each misses every cache. So
     * the thread did not run, though no switch was recorded, as when a hypervisor takes the CPU.
     */
    LONGEST_STALL = 50000,
    LONGEST_PACE = 300,
};

/* What lies between two stamps. */
struct stretch {
    uint32_t first;
    uint32_t count;
    uint32_t megahertz;
    bool has_flow;
    struct time_span period;
    uint64_t busy;
    uint64_t away;
    uint64_t paused;
    const struct delay_report *report; /* It is NULL if there is none. */
};

struct clock_reader {
    struct batch_clock *clock;
    const struct batch_view *view;
    struct flow_index index;
    uint64_t first_time; /* In ticks. What ran before the stream had a time gets this one. */
    struct cost now;
    uint64_t unmarked; /* As in an interval. */
    bool failed;

    /* No instruction that is yet to be searched comes before the flow, which is of this mark. */
    const struct mark *mark;
    struct flow_cursor flow;
    uint32_t searched; /* How many instructions do. */
};

/* Returns the index of a base that gives the present moment. */
static uint32_t find_base(struct clock_reader *reader, uint32_t megahertz)
{
    struct cost now = reader->now;
    struct clock_base base = {now.busy - now.stamped,
                              now.millicycles - now.stamped * megahertz,
                              now.time - now.stamped,
                              now.paused,
                              megahertz,
                              UINT32_MAX};
    struct batch_clock *clock = reader->clock;
    struct clock_base *last = clock->bases.count ? vec_last(&clock->bases) : NULL;
    if (!last || last->busy != base.busy || last->millicycles != base.millicycles ||
        last->time != base.time || last->paused != base.paused || last->megahertz != megahertz) {
        if (last)
            last->end = (uint32_t)clock->intervals.count;
        reader->failed |= !vec_push(&clock->bases, base);
    }
    return (uint32_t)clock->bases.count - 1;
}

static void pass_time(struct clock_reader *reader, uint32_t count, uint64_t busy,
                      uint32_t megahertz)
{
    reader->now =
        cost_plus(reader->now, (struct cost){count, busy, busy * megahertz, .time = busy});
}

static void add_interval(struct clock_reader *reader, uint32_t count, uint64_t busy,
                         uint32_t megahertz)
{
    struct interval interval = {reader->now.stamped, busy, reader->unmarked,
                                (uint32_t)reader->now.instructions, find_base(reader, megahertz)};
    reader->failed |= !vec_push(&reader->clock->intervals, interval);
    pass_time(reader, count, busy, megahertz);
}

static void add_delay(struct clock_reader *reader, struct delay delay)
{
    reader->failed |= !vec_push(&reader->clock->delays, delay);
}

/* Returns the address of the instruction that the software source has called slow, or 0. */
static uint64_t reported_address(const struct stretch *stretch)
{
    return stretch->report ? stretch->report->slow_address : 0;
}

/* Notes the last instruction of a run that lies in the stretch, and is the one that is sought. */
static void search_run(const struct block_store *blocks, const struct stretch *stretch,
                       const struct flow_run *run, uint32_t first, struct delay *found)
{
    uint64_t address = reported_address(stretch);
    if (address ? address - run->ip >= run->end - run->ip : !run->block->has_repeat)
        return;
    const struct block_source *source = block_source(blocks, run->block);
    const uint8_t *code = source->code;
    for (unsigned i = 0; i < run->first; i++)
        code += source->sizes[i];

    uint64_t ip = run->ip;
    for (unsigned i = 0; i < run->count; i++) {
        uint8_t size = source->sizes[run->first + i];
        bool repeats = insn_repeats(code, size);
        if (first + i - stretch->first < stretch->count && (address ? ip == address : repeats))
            *found = (struct delay){first + i, 1, 0, 1, repeats ? DELAY_REPEAT : DELAY_STALL};
        ip += size;
        code += size;
    }
}

/* Moves the reader's flow on to the last run that starts at an instruction or before. */
static void seek_flow(struct clock_reader *reader, uint32_t instruction)
{
    const struct batch_view *view = reader->view;
    const struct mark *mark = reader->mark ?: view->batch->marks.items;
    while (mark + 1 < vec_last(&view->batch->marks) && mark[1].instructions <= instruction)
        mark++;
    if (mark != reader->mark) {
        reader->mark = mark;
        reader->flow = flow_of_span(view->setup->blocks, view->batch, mark);
        reader->searched = mark->instructions;
    }
    struct flow_point point = reader->index.find(reader->index.context, instruction);
    if (point.instructions > reader->searched && point.entry < reader->flow.end) {
        reader->flow.next = point.entry;
        reader->flow.ip = point.ip;
        reader->searched = point.instructions;
    }
    struct flow_cursor ahead = reader->flow;
    for (struct flow_run run;
         flow_next(&ahead, &run) && reader->searched + run.count <= instruction;) {
        reader->flow = ahead;
        reader->searched += run.count;
    }
}

/*
 * Finds the instruction that the software source has called slow. Hardware does not say, but has a
 * stamp every few branches, so there the last with REP is taken. The result's count may be 0.
 */
static struct delay find_slow_instruction(struct clock_reader *reader,
                                          const struct stretch *stretch)
{
    const struct batch_view *view = reader->view;
    const struct mark *end = vec_last(&view->batch->marks);
    struct delay found = {0};
    if (view->setup->is_from_software && !reported_address(stretch))
        return found;
    seek_flow(reader, stretch->first);
    assert(reader->mark);

    uint32_t after = stretch->first + stretch->count;
    struct flow_cursor flow = reader->flow;
    uint32_t first = reader->searched;
    for (const struct mark *mark = reader->mark;;) {
        for (struct flow_run run; first < after && flow_next(&flow, &run); first += run.count)
            search_run(view->setup->blocks, stretch, &run, first, &found);
        if (++mark >= end || mark->instructions >= after)
            break;
        flow = flow_of_span(view->setup->blocks, view->batch, mark);
        first = mark->instructions;
    }
    if (stretch->report && stretch->report->faults) {
        found.kind = DELAY_FAULT;
        found.events = stretch->report->faults;
    }
    return found;
}

static uint64_t time_of(const struct batch_view *view, uint64_t ticks)
{
    return ticks_to_ordered_time(&view->setup->conversion, ticks);
}

/* Returns the busy time that the other instructions of a stretch get beside a slow one. */
static uint64_t time_of_others(const struct batch_view *view, const struct stretch *stretch)
{
    uint64_t usual =
        MIN(stretch->busy / stretch->count, (uint64_t)USUAL_PACE) * (stretch->count - 1);
    if (!reported_address(stretch) || stretch->count == 1)
        return usual;
    uint64_t before = MAX(time_of(view, stretch->report->slow_since), stretch->period.start) -
                      stretch->period.start;
    return MIN(before - MIN(before, stretch->paused), stretch->busy);
}

/* Adds the stretch in three parts, so that one instruction gets the time away and `own` time. */
static void add_around(struct clock_reader *reader, const struct stretch *stretch, uint32_t slow,
                       uint64_t own)
{
    uint32_t before = slow - stretch->first;
    uint32_t after = stretch->count - before - 1;
    uint64_t rest = stretch->busy - own;
    uint64_t earlier = before ? (uint64_t)((unsigned __int128)rest * before / (before + after)) : 0;
    if (before)
        add_interval(reader, before, earlier, stretch->megahertz);
    add_interval(reader, 1, own, stretch->megahertz);
    reader->now.time += stretch->away;
    if (after)
        add_interval(reader, after, rest - earlier, stretch->megahertz);
}

/* Adds a stretch that has instructions, and that took long for so many. */
static void add_slow_stretch(struct clock_reader *reader, struct stretch *stretch)
{
    struct delay delay = find_slow_instruction(reader, stretch);
    if (delay.count) {
        delay.time = stretch->busy - time_of_others(reader->view, stretch);
        add_delay(reader, delay);
        add_around(reader, stretch, delay.first, delay.time);
        return;
    }

    /* Which instruction was interrupted is unknown. Choosing one keeps one call as long as it was.
     */
    uint32_t middle = stretch->first + stretch->count / 2;
    if (reader->view->switches &&
        stretch->busy > LONGEST_STALL + (uint64_t)LONGEST_PACE * stretch->count) {
        delay = (struct delay){middle, 1, stretch->busy - stretch->count, 1, DELAY_STOLEN};
        stretch->away += delay.time;
        stretch->busy -= delay.time;
        add_delay(reader, delay);
    } else if (stretch->busy >=
               MAX((uint64_t)SHORTEST_STALL, (uint64_t)SLOW_PACE * stretch->count)) {
        add_delay(reader,
                  (struct delay){stretch->first, stretch->count, stretch->busy, 1, DELAY_STALL});
    }
    if (stretch->away)
        add_around(reader, stretch, middle, stretch->busy / stretch->count);
    else
        add_interval(reader, stretch->count, stretch->busy, stretch->megahertz);
}

/* Adds a stretch whose time goes to none of its instructions, but passes after them. */
static void add_unshared_stretch(struct clock_reader *reader, const struct stretch *stretch)
{
    if (stretch->count)
        add_interval(reader, stretch->count, 0, stretch->megahertz);
    add_interval(reader, 0, stretch->busy, stretch->megahertz);
    if (!stretch->has_flow && !reader->failed)
        vec_last(&reader->clock->intervals)->busy = 0;
    reader->now.time += stretch->away;
}

static ALWAYS_INLINE bool may_hold_switch(const struct batch_view *view, uint64_t busy)
{
    return view->switches && busy >= SHORTEST_SWITCH;
}

/* Takes what was not the thread's own out of the busy time. */
static void take_out_delays(const struct batch_view *view, const struct stamp *stamp,
                            struct stretch *stretch)
{
    if (stretch->report) {
        uint64_t pause = MIN(stretch->report->pause, stamp->time - stamp[-1].time);
        stretch->paused =
            MIN(stretch->period.end - time_of(view, stamp->time - pause), stretch->busy);
        stretch->busy -= stretch->paused;
    }
    if (stretch->has_flow && may_hold_switch(view, stretch->busy)) {
        struct absence absence =
            switches_during(view->switches, view->stream->tid, stretch->period);
        stretch->away = MIN(absence.time, stretch->busy);
        stretch->busy -= stretch->away;
    }
}

/* The software source reports its slow instructions, so only a stall is left to be found there. */
static uint64_t shortest_unreported_delay(const struct batch_view *view)
{
    return view->setup->is_from_software ? SHORTEST_STALL : SHORTEST_DELAY;
}

static ALWAYS_INLINE bool is_slow(uint64_t busy, uint32_t count, uint64_t shortest)
{
    return busy >= shortest && busy > (uint64_t)SLOW_PACE * count;
}

static void add_stretch(struct clock_reader *reader, const struct stamp *stamp,
                        const struct delay_report *report)
{
    const struct batch_view *view = reader->view;
    const struct stamp *last = stamp - 1;
    struct stretch stretch = {
        .first = last->instructions,
        .count = stamp->instructions - last->instructions,
        .megahertz = ratio_megahertz(view->setup, last->ratio),
        .has_flow = last->has_flow,
        .period = {reader->now.stamped, time_of(view, MAX(stamp->time, reader->first_time))},
        .report = report,
    };
    stretch.busy = stretch.period.end - MIN(stretch.period.start, stretch.period.end);
    take_out_delays(view, stamp, &stretch);

    bool is_far = stretch.count > MAX_SHARING_INSTRUCTIONS ||
                  (last == view->batch->stamps.items && view->batch->starts_far_from_stamp);
    if (unlikely(!stretch.count || is_far))
        add_unshared_stretch(reader, &stretch);
    else if (unlikely(stretch.away || reported_address(&stretch) ||
                      is_slow(stretch.busy, stretch.count, shortest_unreported_delay(view))))
        add_slow_stretch(reader, &stretch);
    else
        add_interval(reader, stretch.count, stretch.busy, stretch.megahertz);
    reader->now.paused += stretch.paused;
    reader->now.stamped = MAX(stretch.period.start, stretch.period.end);
    reader->unmarked = stamp->lacks_mark ? stamp->time : reader->unmarked;
}

/*
 * Does what add_stretch() would, for as long as each stretch is one interval at one frequency.
 * Returns the first stamp that it has not taken. None before `end` may have a report.
 */
static const struct stamp *add_plain_stretches(struct clock_reader *reader,
                                               const struct stamp *stamp, const struct stamp *end)
{
    const struct batch_view view = *reader->view;
    const struct time_conversion conversion = view.setup->conversion;
    struct batch_clock *clock = reader->clock;
    reader->failed |= !vec_reserve(&clock->intervals, (size_t)(end - stamp));
    if (reader->failed || stamp[-1].time < MAX(reader->first_time, view.shard_start))
        return stamp;

    const uint64_t shortest = shortest_unreported_delay(&view);
    const uint8_t ratio = stamp[-1].ratio;
    const uint32_t megahertz = ratio_megahertz(view.setup, ratio);
    struct interval *out = clock->intervals.items + clock->intervals.count;
    struct interval next = {reader->now.stamped, 0, reader->unmarked, stamp[-1].instructions,
                            find_base(reader, megahertz)};
    /* Most stretches are too short for a switch or a delay, which one comparison then shows. */
    const uint64_t doubtful = view.switches ? MIN(shortest, (uint64_t)SHORTEST_SWITCH) : shortest;
    if (unlikely(end[-1].time >= view.shard_end))
        end = stamp + PARTITION_POINT(i, (size_t)(end - stamp), stamp[i].time < view.shard_end);
    for (; stamp < end && stamp[-1].ratio == ratio; stamp++) {
        uint32_t count = stamp->instructions - next.first;
        next.busy = ticks_to_ordered_time(&conversion, stamp->time) - next.stamped;
        if (unlikely(count - 1 >= MAX_SHARING_INSTRUCTIONS) ||
            (unlikely(next.busy >= doubtful) &&
             (may_hold_switch(&view, next.busy) || is_slow(next.busy, count, shortest))))
            break;
        *out++ = next;
        next.stamped += next.busy;
        next.unmarked = stamp->lacks_mark ? stamp->time : next.unmarked;
        next.first = stamp->instructions;
    }
    clock->intervals.count = (size_t)(out - clock->intervals.items);
    pass_time(reader, next.first - (uint32_t)reader->now.instructions,
              next.stamped - reader->now.stamped, megahertz);
    reader->now.stamped = next.stamped;
    reader->unmarked = next.unmarked;
    return stamp;
}

/* The moment of a batch at which all of the clock's time has been busy. */
static struct cost plain_moment(uint64_t instructions, uint64_t time)
{
    return (struct cost){instructions, time, 0, time, 0, {time}};
}

/* Returns by how much the present moment differs from one at which all time has been busy. */
static struct cost offset_of(struct cost now)
{
    return cost_minus(now, plain_moment(now.instructions, now.stamped));
}

/* The offset sums only the stretches that end in the shard, so that those of all shards add up. */
static void add_stretches(struct clock_reader *reader)
{
    const struct batch_view *view = reader->view;
    const struct batch *batch = view->batch;
    for (size_t i = 0; i < batch->stamps.count && !reader->first_time; i++)
        reader->first_time = batch->stamps.items[i].time;
    reader->now = plain_moment(0, time_of(view, reader->first_time));

    size_t next_report = 0;
    bool has_left_shard = false;
    for (uint32_t i = 1; i < batch->stamps.count; i++) {
        const struct stamp *stamp = &batch->stamps.items[i];
        bool has_report =
            next_report < batch->delays.count && batch->delays.items[next_report].stamp == i;
        if (unlikely(stamp->time >= view->shard_end) && !has_left_shard) {
            reader->clock->offset = offset_of(reader->now);
            has_left_shard = true;
        }
        add_stretch(reader, stamp, has_report ? &batch->delays.items[next_report++] : NULL);
        if (unlikely(stamp->time < view->shard_start))
            reader->now = plain_moment(stamp->instructions, reader->now.stamped);
        if (view->setup->options.settings.no_fast_paths)
            continue;
        size_t end = next_report < batch->delays.count ? batch->delays.items[next_report].stamp
                                                       : batch->stamps.count;
        i = (uint32_t)(add_plain_stretches(reader, stamp + 1, batch->stamps.items + end) -
                       batch->stamps.items) -
            1;
    }
    if (!has_left_shard)
        reader->clock->offset = offset_of(reader->now);
}

struct error *batch_clock_read(struct batch_clock *clock, const struct batch_view *view,
                               struct flow_index index)
{
    struct clock_reader reader = {.clock = clock, .view = view, .index = index};
    clock->intervals.count = clock->bases.count = clock->delays.count = 0;
    clock->offset = (struct cost){0};
    if (!vec_reserve(&clock->intervals, view->batch->stamps.count + 2))
        return error_no_memory();
    if (view->batch->stamps.count)
        add_stretches(&reader);

    /* Whatever lies at the last stamp or beyond it has that stamp's time. */
    add_interval(&reader, UINT32_MAX - (uint32_t)reader.now.instructions, 0, 0);
    add_interval(&reader, 0, 0, 0);
    return reader.failed ? error_no_memory() : NULL;
}

void batch_clock_deinit(struct batch_clock *clock)
{
    vec_deinit(&clock->intervals);
    vec_deinit(&clock->bases);
    vec_deinit(&clock->delays);
}

/* Gives the intervals from `first` up to `end` new bases, which have less busy time. */
static bool rebase_intervals(struct batch_clock *clock, uint32_t first, uint32_t end,
                             struct cost idle)
{
    struct interval *intervals = clock->intervals.items;
    for (uint32_t i = first; i < end;) {
        struct clock_base base = *interval_base(clock, &intervals[i]);
        base.busy -= idle.busy;
        base.millicycles -= idle.millicycles;
        base.end = MIN(base.end, end);
        if (!vec_push(&clock->bases, base))
            return false;
        for (; i < base.end; i++)
            intervals[i].base = (uint32_t)clock->bases.count - 1;
    }
    return true;
}

bool batch_clock_discount(struct batch_clock *clock, const struct idle_time *idle, size_t count)
{
    if (!count)
        return true;
    assert(idle->interval > 0);
    uint32_t last_kept = clock->intervals.items[idle->interval - 1].base;
    struct cost sum = {0};
    for (size_t i = 0; i < count; i++) {
        sum.busy += idle[i].busy;
        sum.millicycles += idle[i].millicycles;
        uint32_t end = i + 1 < count ? idle[i + 1].interval : (uint32_t)clock->intervals.count;
        if (!rebase_intervals(clock, idle[i].interval, end, sum))
            return false;
    }
    clock->bases.items[last_kept].end = idle->interval;
    clock->offset = cost_minus(clock->offset, sum);
    return true;
}

static bool has_begun(const struct interval *interval, uint32_t instructions,
                      const struct batch_view *view, const struct mark *mark)
{
    return interval->first < instructions ||
           (interval->first == instructions &&
            interval->stamped <= (view->setup->is_timed
                                      ? time_of(view, MAX(mark->merge_time, interval->unmarked))
                                      : 0));
}

const struct interval *batch_clock_find(const struct batch_clock *clock,
                                        const struct interval *near, uint32_t instructions,
                                        const struct batch_view *view, const struct mark *mark)
{
    assert(instructions < UINT32_MAX);
    if (!has_begun(near + 1, instructions, view, mark)) {
        while (near > clock->intervals.items && !has_begun(near, instructions, view, mark))
            near--;
        return near;
    }
    do
        near++;
    while (has_begun(near + 1, instructions, view, mark));
    return near;
}

uint64_t batch_clock_owed_before(const struct batch_clock *clock, const struct interval *interval,
                                 uint64_t lead_in)
{
    uint64_t owed = 0;
    for (; interval > clock->intervals.items && !interval_count(interval - 1); interval--)
        owed += interval[-1].busy;
    return interval == clock->intervals.items ? owed + lead_in : owed;
}

uint64_t batch_clock_owed_after(const struct batch_clock *clock, uint64_t lead_in)
{
    return batch_clock_owed_before(clock, vec_last(&clock->intervals) - 1, lead_in);
}

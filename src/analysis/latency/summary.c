#include "analysis/latency/summary.h"

#include "base/order.h"

enum {
    NARROW_SPREAD = 10, /* Up to this ratio of lengths, the histogram's rows are equally wide. */
    EVEN_ROWS = 12,
    USUAL_THOUSANDTHS = 990,
    FINEST_ROW = 100, /* Narrower parts of the longest call would print with the same bounds. */
};

static int compare_subjects(const void *first, const void *second)
{
    const struct subject *a = first;
    const struct subject *b = second;
    return a->calls != b->calls ? COMPARE(b->calls, a->calls)
                                : function_compare(a->function, b->function);
}

static bool list_subjects(const struct latency_sums *sums, struct latency_summary *summary)
{
    for (size_t i = 0; i < sums->subjects.capacity; i++) {
        const struct subject *subject = sums->subjects.slots[i].value;
        if (subject && !vec_push(&summary->subjects, *subject))
            return false;
    }
    vec_sort(&summary->subjects, compare_subjects);
    return true;
}

static int compare_ranks(const void *a, const void *b)
{
    return COMPARE(((const struct length_rank *)a)->length,
                   ((const struct length_rank *)b)->length);
}

static bool rank_lengths(const struct latency_sums *sums, struct latency_summary *summary)
{
    for (size_t i = 0; i < sums->lengths.capacity; i++) {
        const uint64_t *calls = sums->lengths.slots[i].value;
        if (calls &&
            !vec_push(&summary->ranks, (struct length_rank){sums->lengths.slots[i].key, *calls}))
            return false;
    }
    vec_sort(&summary->ranks, compare_ranks);
    for (size_t i = 1; i < summary->ranks.count; i++)
        summary->ranks.items[i].calls += summary->ranks.items[i - 1].calls;
    return true;
}

uint64_t summary_quantile(const struct latency_summary *summary, unsigned thousandths)
{
    if (summary->ranks.count == 0)
        return 0;
    const struct length_rank *ranks = summary->ranks.items;
    uint64_t calls = vec_last(&summary->ranks)->calls;
    uint64_t rank = calls / 1000 * thousandths + (calls % 1000 * thousandths + 999) / 1000;
    return ranks[PARTITION_POINT(i, summary->ranks.count - 1, ranks[i].calls < rank)].length;
}

/* Returns the next number in the series 1, 2, 5, 10, 20 and so on. */
static uint64_t round_number_above(uint64_t value)
{
    uint64_t power = 1;
    while (power <= value / 10)
        power *= 10;
    uint64_t digit = value / power;
    uint64_t factor = digit < 2 ? digit + 1 : digit < 5 ? 5 : 10;
    return power > UINT64_MAX / factor ? UINT64_MAX : power * factor;
}

static uint64_t round_number_up_to(uint64_t value)
{
    uint64_t number = 0;
    while (number < value && round_number_above(number) <= value)
        number = round_number_above(number);
    return number;
}

static bool draw_histogram(struct latency_summary *summary)
{
    uint64_t least = summary_quantile(summary, 0);
    uint64_t most = summary_quantile(summary, 1000);
    bool is_even = most / NARROW_SPREAD < least;
    uint64_t step = round_number_above(MAX((most - least) / EVEN_ROWS, most / FINEST_ROW));
    uint64_t from = is_even ? least / step * step : round_number_up_to(least);

    uint64_t earlier = 0;
    for (size_t next = 0; next < summary->ranks.count;) {
        const struct length_rank *ranks = summary->ranks.items;
        uint64_t below = is_even ? from + MIN(step, UINT64_MAX - from) : round_number_above(from);
        /* Calls that the clock did not see may be as long as its tick. */
        if (least == 0 && next == 0 && most > 0)
            below = round_number_up_to(ranks[1].length);
        while (next < summary->ranks.count && (ranks[next].length < below || below == UINT64_MAX))
            next++;
        uint64_t calls = next ? ranks[next - 1].calls : 0;
        if (!vec_push(&summary->histogram, (struct histogram_row){from, below, calls - earlier}))
            return false;
        earlier = calls;
        from = below;
    }
    return true;
}

struct tally *group_path_totals(const struct call_group *group, const struct part_table *parts)
{
    struct tally *totals = calloc(part_table_count(parts), sizeof(*totals));
    for (size_t i = part_table_count(parts); totals && i--;) {
        const struct part *part = part_table_at(parts, i);
        if (!part_is_path(part))
            continue;
        struct tally own = group_part(group, part->index).tally;
        tally_add(&totals[i], &own);
        own = totals[i];
        own.count = 0;
        if (part->caller)
            tally_add(&totals[part->caller->index], &own);
    }
    return totals;
}

static int compare_callees(const void *first, const void *second)
{
    const struct callee_sum *a = first;
    const struct callee_sum *b = second;
    if (a->length != b->length)
        return COMPARE(b->length, a->length);
    if (a->tally.instructions != b->tally.instructions)
        return COMPARE(b->tally.instructions, a->tally.instructions);
    return part_compare(a->path, b->path);
}

static bool split_by_callee(const struct latency *latency, struct latency_summary *summary)
{
    const struct part_table *parts = &latency->parts;
    summary->self = group_part(&summary->all, parts->root->index).tally;
    struct tally *totals = group_path_totals(&summary->all, parts);
    bool fits = totals;
    for (size_t i = 0; fits && i < part_table_count(parts); i++) {
        struct callee_sum callee = {
            part_table_at(parts, i), totals[i],
            latency_length(latency, totals[i].time, totals[i].instructions)};
        if (part_is_path(callee.path) && callee.path->caller == parts->root &&
            (callee.tally.count || callee.tally.instructions))
            fits = vec_push(&summary->callees, callee);
    }
    free(totals);
    vec_sort(&summary->callees, compare_callees);
    return fits;
}

/* Counts the calls that are left out, and that were already longer than nearly all the others. */
static size_t count_long_left_out(const struct latency_sums *sums,
                                  const struct latency_summary *summary)
{
    uint64_t usual = summary_quantile(summary, USUAL_THOUSANDTHS);
    return PARTITION_POINT(i, sums->left_out.count, sums->left_out.items[i].call.length > usual);
}

struct error *summary_init(const struct latency *latency, struct latency_summary *summary)
{
    const struct latency_sums *sums = &latency->sums;
    *summary = (struct latency_summary){0};
    for (size_t i = 0; i < sums->groups.capacity; i++) {
        const struct call_group *group = sums->groups.slots[i].value;
        if (group && !group->traits.is_unfinished && !group_add(&summary->all, group))
            return error_no_memory();
    }
    bool fits = list_subjects(sums, summary) && rank_lengths(sums, summary) &&
                draw_histogram(summary) && split_by_callee(latency, summary);
    summary->long_left_out = count_long_left_out(sums, summary);
    return fits ? NULL : error_no_memory();
}

void summary_deinit(struct latency_summary *summary)
{
    vec_deinit(&summary->subjects);
    vec_deinit(&summary->ranks);
    vec_deinit(&summary->histogram);
    part_sums_deinit(&summary->all.parts);
    vec_deinit(&summary->callees);
}

#include "analysis/latency/sums.h"

#include <string.h>

#include "base/order.h"

void sums_deinit(struct latency_sums *sums)
{
    for (size_t i = 0; i < sums->groups.capacity; i++) {
        struct call_group *group = sums->groups.slots[i].value;
        if (group)
            part_sums_deinit(&group->parts);
    }
    map_deinit(&sums->subjects);
    map_deinit(&sums->lengths);
    map_deinit(&sums->groups);
    vec_deinit(&sums->slowest);
    vec_deinit(&sums->left_out);
    arena_deinit(&sums->arena);
    *sums = (struct latency_sums){0};
}

struct subject *sums_subject(struct latency_sums *sums, const struct function *function)
{
    struct subject *subject =
        map_get_or_add(&sums->subjects, function->index, &sums->arena, sizeof(*subject));
    if (subject)
        subject->function = function;
    return subject;
}

bool sums_add_length(struct latency_sums *sums, uint64_t length, uint64_t calls)
{
    uint64_t *count = map_get_or_add(&sums->lengths, length, &sums->arena, sizeof(*count));
    if (count)
        *count += calls;
    return count;
}

int timed_call_compare(const struct timed_call *a, const struct timed_call *b)
{
    if (a->length != b->length)
        return COMPARE(b->length, a->length);
    if (a->start != b->start)
        return COMPARE(a->start, b->start);
    if (a->tid != b->tid)
        return COMPARE(a->tid, b->tid);
    return a->pid != b->pid ? COMPARE(a->pid, b->pid)
                            : memcmp(&a->spent, &b->spent, sizeof(a->spent));
}

static int compare_slowest(const void *a, const void *b)
{
    return timed_call_compare(a, b);
}

bool sums_offer_left_out(struct latency_sums *sums, const struct left_out_call *call)
{
    if (!vec_reserve(&sums->left_out, 1))
        return false;
    struct left_out_call *calls = sums->left_out.items;
    size_t count = sums->left_out.count;
    size_t place = PARTITION_POINT(i, count, timed_call_compare(&calls[i].call, &call->call) < 0);
    memmove(calls + place + 1, calls + place, (count - place) * sizeof(*calls));
    calls[place] = *call;
    sums->left_out.count = MIN(count + 1, (size_t)MOST_LEFT_OUT);
    return true;
}

void sums_note_start(struct latency_sums *sums, uint64_t start)
{
    if (start && (!sums->first_start || start < sums->first_start))
        sums->first_start = start;
}

void sums_settle_slowest(struct latency_sums *sums, const struct latency_options *options)
{
    vec_sort(&sums->slowest, compare_slowest);
    sums->slowest.count = MIN(sums->slowest.count, options->slowest_count);
    sums->settled = sums->slowest.count;
}

bool sums_offer_slowest(struct latency_sums *sums, const struct latency_options *options,
                        const struct timed_call *call)
{
    size_t wanted = options->slowest_count;
    if (wanted == 0 ||
        (sums->settled == wanted && compare_slowest(call, &sums->slowest.items[wanted - 1]) >= 0))
        return true;
    if (sums->slowest.count == 2 * wanted)
        sums_settle_slowest(sums, options);
    return vec_push(&sums->slowest, *call);
}

/* Each power of two has eight bands of length, or two of instructions. */
uint64_t axis_band(enum axis axis, uint64_t value)
{
    unsigned bits = axis == AXIS_LENGTH ? 3 : 1;
    unsigned shift = 63 - (unsigned)__builtin_clzll(value | 1ULL << bits) - bits;
    return ((uint64_t)shift << bits) + (value >> shift);
}

static uint64_t key_of(const struct latency_options *options, const struct call_group *calls)
{
    const struct traits *traits = &calls->traits;
    if (!options->compares)
        return traits->is_unfinished;
    uint64_t key = traits->place ? traits->place->index + 1ULL : 0;
    key = key << 10 | axis_band(AXIS_LENGTH, calls->least[AXIS_LENGTH]);
    key = key << 8 | axis_band(AXIS_INSTRUCTIONS, calls->least[AXIS_INSTRUCTIONS]);
    key = key << 1 | (calls->least[AXIS_LENGTH] >= options->slow_from);
    return (key * NATURE_COUNT + traits->nature) << 1 | traits->is_unfinished;
}

static void add_calls(struct call_group *group, const struct call_group *more)
{
    for (size_t axis = 0; axis < AXIS_COUNT; axis++) {
        group->least[axis] =
            group->calls ? MIN(group->least[axis], more->least[axis]) : more->least[axis];
        group->most[axis] = MAX(group->most[axis], more->most[axis]);
    }
    if (!group->calls || timed_call_compare(&more->longest, &group->longest) < 0)
        group->longest = more->longest;
    group->calls += more->calls;
    group->spent.cost = cost_plus(group->spent.cost, more->spent.cost);
    group->spent.parked += more->spent.parked;
    group->spent.switched_out = absence_plus(group->spent.switched_out, more->spent.switched_out);
}

struct call_group *sums_add_group(struct latency_sums *sums, const struct latency_options *options,
                                  const struct call_group *calls)
{
    struct call_group *group =
        map_get_or_add(&sums->groups, key_of(options, calls), &sums->arena, sizeof(*group));
    if (!group)
        return NULL;
    add_calls(group, calls);
    group->traits = calls->traits;
    return group;
}

bool group_add(struct call_group *group, const struct call_group *more)
{
    add_calls(group, more);
    return part_sums_add_all(&group->parts, &more->parts);
}

struct part_sum group_part(const struct call_group *group, uint32_t part)
{
    const struct part_entry *entry = part_sums_find(&group->parts, part);
    return entry ? entry->sum : (struct part_sum){0};
}

static bool take_group(struct latency_sums *sums, const struct latency_options *options,
                       struct call_group *more)
{
    struct call_group *group = sums_add_group(sums, options, more);
    return group && part_sums_take(&group->parts, &more->parts);
}

bool sums_take(struct latency_sums *sums, const struct latency_options *options,
               struct latency_sums *more)
{
    bool fits = true;
    for (size_t i = 0; fits && i < more->subjects.capacity; i++) {
        const struct subject *subject = more->subjects.slots[i].value;
        struct subject *own = subject ? sums_subject(sums, subject->function) : NULL;
        if (own)
            own->calls += subject->calls;
        fits = own || !subject;
    }
    for (size_t i = 0; fits && i < more->lengths.capacity; i++) {
        struct map_slot slot = more->lengths.slots[i];
        fits = !slot.value || sums_add_length(sums, slot.key, *(const uint64_t *)slot.value);
    }
    for (size_t i = 0; fits && i < more->groups.capacity; i++) {
        struct call_group *group = more->groups.slots[i].value;
        fits = !group || take_group(sums, options, group);
    }
    vec_for_each (call, &more->slowest)
        fits = fits && sums_offer_slowest(sums, options, call);
    vec_for_each (call, &more->left_out)
        fits = fits && sums_offer_left_out(sums, call);
    sums_note_start(sums, more->first_start);
    for (size_t i = 0; i < REMARK_COUNT; i++)
        sums->remarks[i] += more->remarks[i];
    return fits;
}

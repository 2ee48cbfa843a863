#include "samples/last_branches.h"

#include <assert.h>

enum {
    PREFETCH_WORDS = 128
};

bool last_branches_init(struct last_branches *last, size_t capacity, bool mispredicts_all)
{
    *last = (struct last_branches){.capacity = capacity, .mispredicts_all = mispredicts_all};
    return !capacity || (last->ring = calloc(capacity, sizeof(*last->ring)));
}

void last_branches_deinit(struct last_branches *last)
{
    free(last->ring);
}

/* The bit fields of a branch entry are copied as one word, since a compiler writes them slowly. */
#define BRANCH_BITS(entry) ((char *)(entry) + sizeof(*(entry)) - sizeof(uint64_t))

static uint64_t bits_of_flags(const struct last_branches *last, uint32_t flags)
{
    struct perf_branch_entry entry = {.mispred = last->mispredicts_all,
                                      .in_tx = (flags & FLOW_IN_TRANSACTION) != 0,
                                      .abort = (flags & FLOW_ABORT) != 0};
    uint64_t bits;
    memcpy(&bits, BRANCH_BITS(&entry), sizeof(bits));
    return bits;
}

static ALWAYS_INLINE void put_branch(struct perf_branch_entry *entry, const void *ends,
                                     uint64_t bits)
{
    static_assert(offsetof(struct perf_branch_entry, to) == offsetof(struct branch_ends, to),
                  "an entry starts with the ends");
    memcpy(entry, ends, sizeof(struct branch_ends));
    memcpy(BRANCH_BITS(entry), &bits, sizeof(bits));
}

/* Returns the entry for a new branch. */
static struct perf_branch_entry *make_room(struct last_branches *last)
{
    last->newest = (last->newest ?: last->capacity) - 1;
    last->count += last->count < last->capacity;
    return &last->ring[last->newest];
}

void last_branches_add(struct last_branches *last, const struct taken_branch *branch)
{
    put_branch(make_room(last), &(struct branch_ends){branch->from, branch->to},
               bits_of_flags(last, branch->flags));
}

/* Adds a flow of only addresses, of which no more than the last need be read. */
static void add_addresses(struct last_branches *last, struct flow_cursor flow,
                          const uint32_t *batch_end, uint64_t bits)
{
    size_t capacity = last->capacity;
    if ((size_t)(flow.end - flow.next) < capacity * BRANCH_ENDS_WORDS) {
        for (; flow.next < flow.end; flow.next += BRANCH_ENDS_WORDS) {
            /* The processor cannot follow the flows of many CPUs that take turns. */
            __builtin_prefetch(flow.next + MIN(batch_end - flow.next, (ptrdiff_t)PREFETCH_WORDS));
            put_branch(make_room(last), flow.next, bits);
        }
        return;
    }
    struct perf_branch_entry *ring = last->ring;
    for (size_t age = 0; age < capacity; age++)
        put_branch(&ring[age], flow.end - (age + 1) * BRANCH_ENDS_WORDS, bits);
    last->newest = 0;
    last->count = capacity;
}

void last_branches_add_flow(struct last_branches *last, const struct decode_setup *setup,
                            const struct batch *batch, const struct mark *mark)
{
    struct flow_cursor flow = flow_of_span(setup->blocks, batch, mark);
    if (setup->options.only_addresses) {
        add_addresses(last, flow, batch->flow.items + batch->flow.count,
                      bits_of_flags(last, mark->context->flags));
        return;
    }
    for (struct flow_run run; flow_next(&flow, &run);) {
        struct taken_branch branch = branch_of_run(&run, mark->context->flags);
        if (run.taken)
            last_branches_add(last, &branch);
    }
}

/* Returns the index of a branch. The newest has an age of 0. */
static size_t index_of_age(const struct last_branches *last, size_t age)
{
    size_t index = last->newest + age;
    return index < last->capacity ? index : index - last->capacity;
}

static size_t copy_branches(const struct last_branches *last, size_t first_age, size_t capacity,
                            struct perf_branch_entry *branches)
{
    size_t count = MIN(last->count - first_age, capacity);
    if (count == 0)
        return 0;
    size_t first = index_of_age(last, first_age);
    size_t before_wrap = MIN(count, last->capacity - first);
    memcpy(branches, last->ring + first, before_wrap * sizeof(*branches));
    memcpy(branches + before_wrap, last->ring, (count - before_wrap) * sizeof(*branches));
    return count;
}

void last_branches_add_all(struct last_branches *last, const struct last_branches *later)
{
    assert(last->capacity == later->capacity);
    if (later->count == later->capacity) {
        last->count = copy_branches(later, 0, last->capacity, last->ring);
        last->newest = 0;
        return;
    }
    for (size_t age = later->count; age--;)
        *make_room(last) = later->ring[index_of_age(later, age)];
}

size_t last_branches_get(const struct last_branches *last, size_t capacity,
                         struct perf_branch_entry *branches)
{
    return copy_branches(last, 0, capacity, branches);
}

/* Whether this can be the last branch before a sample at `ip`, and so is not its interrupt's. */
static bool can_precede_sample(const struct last_branches *last, size_t age, uint64_t ip)
{
    const struct perf_branch_entry *branch = &last->ring[index_of_age(last, age)];
    if (branch->to && !is_kernel_address(branch->to))
        return true;
    if (!is_kernel_address(ip))
        return false;
    return !is_kernel_address(branch->from) ||
           (age > 0 && branch->to <= ip && ip <= last->ring[index_of_age(last, age - 1)].from);
}

size_t last_branches_get_late(const struct last_branches *last, uint64_t ip, size_t capacity,
                              struct perf_branch_entry *branches)
{
    size_t age = 0;
    while (age < last->count && !can_precede_sample(last, age, ip))
        age++;
    return copy_branches(last, age, capacity, branches);
}

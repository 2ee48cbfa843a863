#include "analysis/latency/releases.h"

#include "base/order.h"

enum {
    /* These two are in nanoseconds. One release runs through several functions within the first. */
    SAME_RELEASE = 20000,
    USUAL_WAKING =
        100000, /* Among releases that are so near the end, the nearest is no likelier. */
    FEW_RELEASES = 3,
    LEAST_ODDS = 8, /* A release must be this much nearer to the end than chance would put it. */
};

static int compare_releases(const void *first, const void *second)
{
    const struct release *a = first;
    const struct release *b = second;
    return COMPARE(a->tid, b->tid) ?: COMPARE(a->time, b->time);
}

void releases_sum_up(release_list *releases)
{
    vec_sort(releases, compare_releases);
    size_t kept = 0;
    uint64_t counted = 0;
    vec_for_each (release, releases) {
        if (!kept || releases->items[kept - 1].tid != release->tid) {
            counted = release->time;
            releases->items[kept++] = *release;
            continue;
        }
        struct release *sum = &releases->items[kept - 1];
        sum->time = release->time;
        if (release->time - counted > SAME_RELEASE) {
            counted = release->time;
            sum->count++;
        }
    }
    releases->count = kept;
}

const struct release *releases_find(const release_list *releases, int32_t tid)
{
    size_t found = PARTITION_POINT(i, releases->count, releases->items[i].tid < tid);
    return found < releases->count && releases->items[found].tid == tid ? &releases->items[found]
                                                                        : NULL;
}

/* Over the wait's length, this is about the chance that an unrelated thread would come as near. */
static double nearness(const struct release *release, struct time_span wait, uint64_t margin)
{
    return (double)release->count * (double)(wait.end - release->time + margin);
}

bool release_fits_better(const struct release *a, const struct release *b, struct time_span wait)
{
    return nearness(a, wait, USUAL_WAKING) < nearness(b, wait, USUAL_WAKING);
}

bool release_is_telling(const struct release *release, struct time_span wait, bool may_time_out)
{
    bool is_rare = release->count <= FEW_RELEASES;
    if (is_rare && (!may_time_out || wait.end - release->time <= USUAL_WAKING))
        return true;
    return LEAST_ODDS * nearness(release, wait, USUAL_WAKING) <= (double)(wait.end - wait.start);
}

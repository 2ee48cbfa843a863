#include "analysis/latency/fragments.h"

#include <string.h>

#include "base/map.h"
#include "base/order.h"

enum {
    FIRST_BUCKET_COUNT = 64
};

void joined_call_destroy(struct joined_call *call)
{
    if (call)
        vec_deinit(&call->items);
    free(call);
}

void fragment_store_init(struct fragment_store *store)
{
    *store = (struct fragment_store){.lock = PTHREAD_MUTEX_INITIALIZER};
}

void fragment_store_deinit(struct fragment_store *store)
{
    vec_for_each (bucket, &store->buckets) {
        for (struct joined_call *call = *bucket, *next; call; call = next) {
            next = call->next;
            joined_call_destroy(call);
        }
    }
    vec_deinit(&store->buckets);
}

/* Returns the link that points to the call, or else the one at the end of its bucket. */
static struct joined_call **find_link(struct fragment_store *store,
                                      const struct call_identity *identity)
{
    size_t bucket = hash_u64(hash_bytes(identity, sizeof(*identity))) % store->buckets.count;
    struct joined_call **link = &store->buckets.items[bucket];
    while (*link && memcmp(&(*link)->seen.identity, identity, sizeof(*identity)) != 0)
        link = &(*link)->next;
    return link;
}

static bool make_room(struct fragment_store *store)
{
    if (store->count < store->buckets.count)
        return true;
    size_t count = MAX(2 * store->buckets.count, (size_t)FIRST_BUCKET_COUNT);
    struct joined_call **buckets = calloc(count, sizeof(struct joined_call *));
    if (!buckets)
        return false;

    __typeof__(store->buckets) old = store->buckets;
    store->buckets = (__typeof__(old)){buckets, count, count};
    vec_for_each (bucket, &old) {
        for (struct joined_call *call = *bucket, *next; call; call = next) {
            next = call->next;
            call->next = NULL;
            *find_link(store, &call->seen.identity) = call;
        }
    }
    vec_deinit(&old);
    return true;
}

static int compare_items(const void *a, const void *b)
{
    return COMPARE(((const struct cost_item *)a)->part, ((const struct cost_item *)b)->part);
}

static int compare_orders(const void *a, const void *b)
{
    return COMPARE(((const struct cost_item *)a)->order, ((const struct cost_item *)b)->order);
}

void joined_call_restore_order(struct joined_call *call)
{
    vec_sort(&call->items, compare_orders);
}

static bool join_items(struct joined_call *call, uint32_t first_showing, struct cost_items more)
{
    size_t sorted = call->items.count;
    for (size_t i = 0; i < more.count; i++) {
        struct cost_item item = more.items[i];
        item.order = (uint64_t)first_showing << 32 | i;
        struct cost_item *items = call->items.items;
        size_t place = PARTITION_POINT(k, sorted, items[k].part < item.part);
        if (place < sorted && items[place].part == item.part) {
            tally_add(&items[place].tally, &item.tally);
            items[place].order = MIN(items[place].order, item.order);
        } else if (!vec_push(&call->items, item)) {
            return false;
        }
    }
    if (call->items.count > sorted)
        vec_sort(&call->items, compare_items);
    return true;
}

static void join(struct fragment *seen, const struct fragment *more)
{
    seen->identity = more->identity;
    if (more->start.showing) {
        seen->start = more->start;
        seen->function = more->function;
    }
    if (more->end.showing) {
        seen->end = more->end;
        seen->pid = more->pid;
        seen->tid = more->tid;
    }
    seen->showings += more->showings;
    seen->flags |= more->flags;
    seen->parked += more->parked;
}

static bool add(struct fragment_store *store, const struct fragment *fragment,
                struct cost_items items, struct joined_call **whole)
{
    if (!make_room(store))
        return false;
    struct joined_call **link = find_link(store, &fragment->identity);
    if (!*link) {
        *link = calloc(1, sizeof(**link));
        if (!*link)
            return false;
        store->count++;
    }

    struct joined_call *call = *link;
    join(&call->seen, fragment);
    if (!join_items(call, fragment->first_showing, items))
        return false;
    if (fragment_is_whole(&call->seen)) {
        *link = call->next;
        store->count--;
        joined_call_restore_order(call);
        *whole = call;
    }
    return true;
}

struct error *fragment_store_add(struct fragment_store *store, const struct fragment *fragment,
                                 struct cost_items items, struct joined_call **whole)
{
    *whole = NULL;
    pthread_mutex_lock(&store->lock);
    bool fits = add(store, fragment, items, whole);
    pthread_mutex_unlock(&store->lock);
    return fits ? NULL : error_no_memory();
}

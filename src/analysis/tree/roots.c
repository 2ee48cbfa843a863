#include "analysis/tree/call_tree.h"

#include <pthread.h>

#include "base/order.h"

struct search {
    pthread_mutex_t lock;
    struct roots *roots;
};

static struct error *note_root(void *context, unsigned worker, const struct call_event *event)
{
    (void)worker;
    if (event->kind != CALL_ENTER || !(event->frame->flags & FRAME_BACKDATED))
        return NULL;
    struct search *search = context;
    struct root root = {event->inner_root, event->root, 1, event->frame->function};
    pthread_mutex_lock(&search->lock);
    bool is_kept = vec_push(&search->roots->list, root);
    pthread_mutex_unlock(&search->lock);
    return is_kept ? NULL : error_no_memory();
}

/* A call that returns within its batch finds no root. */
static struct error *skip_pairs(void *context, unsigned worker, struct paired_ops *ops)
{
    (void)context;
    (void)worker;
    (void)ops;
    return NULL;
}

static int compare_roots(const void *first, const void *second)
{
    return COMPARE(((const struct root *)first)->number, ((const struct root *)second)->number);
}

struct error *roots_init(const struct recording *recording, const struct pass_options *options,
                         uint32_t steps, struct roots *roots)
{
    *roots = (struct roots){0};
    struct search search = {PTHREAD_MUTEX_INITIALIZER, roots};
    struct visitor visitor = {&search, .event = note_root, .steps = steps, .pairs = skip_pairs};
    struct pass_options quiet = *options;
    quiet.progress = (struct progress){0};
    quiet.notes = NULL;
    TRY(pass_run(recording, &quiet, &visitor, &roots->totals));

    /* An outer root is made later, so it has the higher number. */
    vec_sort(&roots->list, compare_roots);
    for (size_t i = roots->list.count; i--;) {
        const struct root *outer = roots_find(roots, roots->list.items[i].outer);
        roots->list.items[i].depth += outer ? outer->depth : 0;
    }
    return NULL;
}

const struct root *roots_find(const struct roots *roots, uint32_t number)
{
    const struct root *list = roots->list.items;
    size_t index = PARTITION_POINT(i, roots->list.count, list[i].number < number);
    return number && index < roots->list.count && list[index].number == number ? &list[index]
                                                                               : NULL;
}

void roots_deinit(struct roots *roots)
{
    vec_deinit(&roots->list);
}

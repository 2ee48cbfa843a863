#include "perf/report/fold.h"

struct pair {
    struct task task;
    struct fold **kept;
    struct fold **absorbed;
    struct error *error;
};

static void unite_pair(struct task *task, unsigned worker)
{
    (void)worker;
    struct pair *pair = (struct pair *)task;
    if (!*pair->kept)
        *pair->kept = *pair->absorbed;
    else if (*pair->absorbed)
        pair->error = fold_absorb(*pair->kept, *pair->absorbed);
    *pair->absorbed = NULL;
}

/* Merges the last half of the folds into the first half, in parallel. */
static struct error *halve(struct pool *pool, struct pair *pairs, struct fold **folds,
                           unsigned count)
{
    for (unsigned i = 0; i < count / 2; i++) {
        pairs[i] = (struct pair){{.run = unite_pair}, &folds[i], &folds[count - 1 - i], NULL};
        pool_submit(pool, &pairs[i].task);
    }
    struct error *error = NULL;
    for (unsigned i = 0; i < count / 2; i++) {
        pool_wait(pool, &pairs[i].task);
        if (error)
            error_destroy(pairs[i].error);
        else
            error = pairs[i].error;
    }
    return error;
}

struct error *folds_unite(struct fold **folds, unsigned count)
{
    if (count < 2)
        return NULL;
    struct pool *pool = NULL;
    struct pair *pairs = calloc(count / 2, sizeof(*pairs));
    TRY_ALLOC(pairs);
    struct error *error = pool_create(count / 2, &pool);
    for (; !error && count > 1; count -= count / 2)
        error = halve(pool, pairs, folds, count);
    pool_destroy(pool);
    free(pairs);
    return error;
}

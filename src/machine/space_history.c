#include "machine/space_history.h"

#include "base/order.h"

struct error *space_history_set(struct space_history *history, uint32_t epoch,
                                const struct space *space)
{
    if (history->versions.count && vec_last(&history->versions)->epoch == epoch)
        history->versions.count--;
    TRY_ALLOC(vec_push(&history->versions, (struct space_version){epoch, space}));
    return NULL;
}

struct error *space_history_overlay(struct space_history *history, uint32_t epoch,
                                    struct arena *arena, struct mapping mapping)
{
    const struct space *space = space_history_latest(history);
    TRY(space_overlay(arena, mapping, &space));
    return space_history_set(history, epoch, space);
}

const struct space *space_history_at(const struct space_history *history, uint32_t epoch)
{
    const struct space_version *versions = history->versions.items;
    size_t after = PARTITION_POINT(i, history->versions.count, versions[i].epoch <= epoch);
    return after ? versions[after - 1].space : NULL;
}

const struct space *space_history_latest(const struct space_history *history)
{
    return history->versions.count ? vec_last(&history->versions)->space : NULL;
}

void space_history_deinit(struct space_history *history)
{
    vec_deinit(&history->versions);
}

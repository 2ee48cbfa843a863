#include <assert.h>

#include "analysis/pass/pass.h"

#include "base/order.h"
#include "decode/setup.h"

enum {
    PROBES_PER_SHARD = 16,
    FEWEST_PROBES = 256,
    MOST_PROBES = 1 << 16,
    /* A decoder needs one PSB period to reach the true state, so several leave a margin. */
    WARM_UP_BYTES = 64 << 10,
    WARM_UP_PERIODS = 4,
};

static uint64_t stream_merge_time(const struct decode_setup *setup, const struct stream *stream,
                                  uint64_t offset)
{
    if (!setup->is_timed)
        return timeless_merge_time(setup, stream->exit_epoch,
                                   (size_t)(stream - setup->recording->streams));
    uint64_t psb = stream_find_psb(stream, offset);
    if (psb == NO_OFFSET)
        psb = stream_find_psb_before(stream, setup->errata, 0, NEVER);
    return psb == NO_OFFSET ? NEVER : stream_psb_time(stream, setup->errata, psb);
}

static int compare_merge_times(const void *a, const void *b)
{
    return COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

struct error *shard_find_bounds(struct shard shard, struct batch_view *view)
{
    assert(shard.index < MAX(shard.count, 1U));
    const struct recording *recording = view->setup->recording;
    view->shard_start = 0;
    view->shard_end = UINT64_MAX;
    if (shard.count < 2)
        return NULL;

    size_t count = MIN(MAX((size_t)shard.count * PROBES_PER_SHARD, FEWEST_PROBES), MOST_PROBES);
    uint64_t *merge_times = calloc(count, sizeof(*merge_times));
    TRY_ALLOC(merge_times);
    uint64_t total = 0;
    for (size_t i = 0; i < recording->stream_count; i++)
        total += recording->streams[i].size;

    const struct stream *stream = recording->streams;
    uint64_t before = 0;
    for (size_t i = 0; i < count && total; i++) {
        uint64_t position = (uint64_t)((unsigned __int128)total * i / count);
        for (; position >= before + stream->size; stream++)
            before += stream->size;
        merge_times[i] = stream_merge_time(view->setup, stream, position - before);
    }
    qsort(merge_times, count, sizeof(*merge_times), compare_merge_times);

    if (shard.index > 0)
        view->shard_start = merge_times[count * shard.index / shard.count];
    if (shard.index + 1 < shard.count)
        view->shard_end = merge_times[count * (shard.index + 1) / shard.count];
    free(merge_times);
    return NULL;
}

uint64_t shard_find_start(const struct batch_view *view, const struct stream *stream)
{
    const struct decode_setup *setup = view->setup;
    if (!setup->is_timed && !setup->recording->aux_samples) {
        struct mark whole = {.merge_time = stream_merge_time(setup, stream, 0)};
        return mark_is_in_shard(view, &whole) ? 0 : NO_OFFSET;
    }
    if (!setup->is_timed || view->shard_start == 0)
        return 0;

    uint64_t last = stream_find_psb_before(stream, setup->errata, 0, view->shard_start);
    uint64_t start = last;
    for (int periods = 0; start != NO_OFFSET; periods++) {
        if (periods >= WARM_UP_PERIODS && last - start >= WARM_UP_BYTES)
            return start;
        start = stream_find_psb_before(stream, setup->errata, 0,
                                       stream_psb_time(stream, setup->errata, start));
    }
    return 0;
}

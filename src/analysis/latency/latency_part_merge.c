#include "analysis/latency/latency.h"
#include "analysis/latency/sums.h"
#include "analysis/stacks/journal.h"

/* A call that a segment leaves open or, at level 0, the segment itself. Moments are the shard's. */
struct open_item {
    const struct function *function;
    struct cost start;
    struct wire items;
};

struct section {
    struct part_names names;
    struct map open_items; /* Keyed by segment and level. */
};

/* The real path that an open path stands for in the current segment. */
struct real_path {
    uint64_t segment;
    const struct part *path;
};

struct merger {
    struct latency *latency;
    struct section *sections; /* There is one for each shard, as for the journals. */
    struct wire *journals;
    struct map watched; /* The set of the watched functions' indexes. */
    struct trace_clock clock;
    uint64_t trigger;
    struct latency_sums sums;
    struct arena arena;

    struct watcher watcher;
    struct real_path *real_paths; /* Indexed by part. */
    VEC(const struct part *) scratch;
    struct {
        uint64_t serial;
        int32_t level;     /* The level of the frame that it ran on. */
        struct cost shift; /* Added to its moments, this gives those of the real stack. */
    } segment;
};

static uint64_t key_of(uint64_t root, uint64_t level)
{
    return root << 32 | (uint32_t)level;
}

static struct error *read_open_items(struct merger *merger, struct wire *wire,
                                     struct section *section)
{
    for (size_t count = wire_get_count(wire); count--;) {
        uint64_t root = wire_get(wire);
        uint64_t level = wire_get(wire);
        struct open_item *end =
            map_get_or_add(&section->open_items, key_of(root, level), &merger->arena, sizeof(*end));
        TRY_ALLOC(end);
        end->function = wire_get_function(wire);
        end->start = wire_get_cost(wire);
        end->items = wire_get_block(wire);
        wire_expect(wire, end->function || level == 0);
    }
    return wire_check(wire);
}

static struct error *read_section(struct merger *merger, struct wire *wire, size_t shard)
{
    struct section *section = &merger->sections[shard];
    struct trace_clock clock = {.kind = (enum clock_kind)wire_get_below(wire, CLOCK_NONE + 1)};
    clock.resolution = wire_get(wire);
    merger->trigger = shorter_trigger(merger->trigger, wire_get_since(wire, 2));
    merger->clock = coarser_clock(merger->clock, clock);
    for (const struct function *function; (function = wire_get_function(wire));) {
        TRY_ALLOC(map_put(&merger->watched, function->index, merger));
    }
    TRY(parts_read(wire, &merger->latency->parts, &section->names));
    TRY(sums_read(wire, &section->names, &merger->latency->options, &merger->sums));
    TRY(read_open_items(merger, wire, section));
    merger->journals[shard] = wire_get_block(wire);
    return wire_check(wire);
}

/* Returns the real path for an open one, or NULL if memory ran out. */
static const struct part *find_real_path(struct merger *merger, const struct part *open)
{
    struct real_path *real_paths = merger->real_paths;
    merger->scratch.count = 0;
    for (; real_paths[open->index].segment != merger->segment.serial; open = open->caller) {
        if (!vec_push(&merger->scratch, open))
            return NULL;
    }
    const struct part *path = real_paths[open->index].path;
    while (merger->scratch.count) {
        open = merger->scratch.items[--merger->scratch.count];
        path = watcher_step_down(&merger->watcher, path, open->function);
        real_paths[open->index] = (struct real_path){merger->segment.serial, path};
    }
    return path;
}

static const struct part *find_real_part(struct merger *merger, const struct part *part)
{
    if (part->kind == PART_ASPECT && part->caller->kind == PART_OPEN_PATH)
        return watcher_aspect(&merger->watcher, find_real_path(merger, part->caller), part->aspect);
    return part->kind == PART_OPEN_PATH ? find_real_path(merger, part) : part;
}

/* Charges the items to the innermost call. A factor of -1 takes them back. */
static struct error *charge(struct merger *merger, const struct section *section, struct wire items,
                            int64_t factor)
{
    uint64_t times = (uint64_t)factor;
    while (cursor_left(&items.cursor) && !wire_is_bad(&items)) {
        struct tally tally;
        const struct part *part = tally_read(&items, &section->names, &tally);
        if (!part)
            break;
        const struct part *own = find_real_part(merger, part);
        TRY_ALLOC(own);
        tally = (struct tally){own->function == part->function ? tally.count * times : 0,
                               tally.instructions * times, tally.busy * times, tally.time * times};
        tally_add(call_costs_tally(&merger->watcher.costs, own->index), &tally);
    }
    return wire_check(&items);
}

static struct error *take_segment(struct merger *merger, const struct call_event *event)
{
    const struct watcher *watcher = &merger->watcher;
    const struct part_table *parts = watcher->context.parts;
    const struct section *section = &merger->sections[event->segment.shard];
    const struct open_item *end = map_get(&section->open_items, key_of(event->segment.root, 0));
    merger->segment.serial++;
    merger->segment.level = event->frame->level;
    merger->segment.shift = cost_minus(event->at, end ? end->start : event->at);
    merger->real_paths[parts->open_root->index] = (struct real_path){
        merger->segment.serial, watcher->open.count ? *vec_last(&watcher->paths) : parts->root};
    return end && watcher->open.count ? charge(merger, section, end->items, 1) : NULL;
}

/* Opens a call that a segment left open. The enclosing call has been charged for it already, and
 * would be again when it ends, so that charge is taken back. */
static struct error *take_open_frame(struct merger *merger, const struct call_event *event)
{
    struct watcher *watcher = &merger->watcher;
    const struct section *section = &merger->sections[event->segment.shard];
    uint64_t level = (uint64_t)event->frame->level - (uint64_t)merger->segment.level;
    const struct open_item *end = map_get(&section->open_items, key_of(event->segment.root, level));
    if (!frame_watch(event->frame) || !end || !end->function)
        return watcher->open.count ? watcher_push(watcher, event->frame) : NULL;

    if (watcher->open.count)
        TRY(charge(merger, section, end->items, -1));
    TRY(watcher_push(watcher, event->frame));
    struct fragment *seen = &vec_last(&watcher->open)->seen;
    seen->function = end->function;
    seen->start = (struct call_edge){cost_plus(end->start, merger->segment.shift), event->showing};
    return charge(merger, section, end->items, 1);
}

static struct error *take_event(void *context, unsigned worker, const struct call_event *event)
{
    struct merger *merger = context;
    (void)worker;
    if (event->kind == CALL_ENTER && event->is_repeat)
        return take_open_frame(merger, event);
    TRY(watcher_take(&merger->watcher, event));
    return event->kind == CALL_SEGMENT ? take_segment(merger, event) : NULL;
}

static bool is_watched(const void *watched, const struct function *function)
{
    return map_get(watched, function->index);
}

static struct error *replay_journals(struct merger *merger, size_t count,
                                     const struct switches *switches,
                                     struct function_table *functions)
{
    struct latency *latency = merger->latency;
    merger->real_paths = calloc(part_table_count(&latency->parts), sizeof(*merger->real_paths));
    TRY_ALLOC(merger->real_paths);
    struct fragment_store fragments;
    fragment_store_init(&fragments);
    watcher_init(&(struct watch_context){&latency->options, switches, &latency->parts, functions,
                                         .fragments = &fragments},
                 &merger->watcher);

    function_table_watch(functions, is_watched, &merger->watched);
    struct error *error =
        journal_replay(merger->journals, count, &(struct visitor){merger, .event = take_event});
    function_table_watch(functions, NULL, NULL);
    if (!error)
        error = watcher_finish(&merger->watcher, &merger->sums);

    watcher_deinit(&merger->watcher);
    fragment_store_deinit(&fragments);
    vec_deinit(&merger->scratch);
    free(merger->real_paths);
    return error;
}

/* Reads a shard's section for a fit. The last is the exact fit's, and may also be the first. */
static struct error *read_shard(struct merger *merger, struct wire part, size_t shard,
                                enum name_fit fit, struct switches *switches)
{
    TRY(switches_read(&part, switches));
    struct wire section = wire_get_block(&part);
    if (fit == FIT_EXACT && cursor_left(&part.cursor))
        section = wire_get_block(&part);
    return read_section(merger, &section, shard);
}

static struct error *merge_fit(const struct wire *shards, size_t count, enum name_fit fit,
                               struct function_table *functions, struct latency *latency)
{
    struct switches switches = {0};
    struct merger merger = {latency, calloc(count, sizeof(struct section)),
                            .journals = calloc(count, sizeof(struct wire))};
    struct error *error = merger.sections && merger.journals ? NULL : error_no_memory();
    for (size_t i = 0; i < count && !error; i++)
        error = read_shard(&merger, shards[i], i, fit, &switches);
    if (!error && count > 1 && merger.watched.count)
        error = replay_journals(&merger, count, &switches, functions);
    if (!error && merger.sums.subjects.count) {
        struct latency_basis basis = {fit, merger.clock, switches.are_recorded, merger.trigger};
        error = latency_add(latency, basis, &merger.sums);
    }

    for (size_t i = 0; merger.sections && i < count; i++) {
        vec_deinit(&merger.sections[i].names.parts);
        map_deinit(&merger.sections[i].open_items);
    }
    free(merger.sections);
    free(merger.journals);
    map_deinit(&merger.watched);
    sums_deinit(&merger.sums);
    arena_deinit(&merger.arena);
    switches_deinit(&switches);
    return error;
}

struct error *latency_part_merge(void *state, struct wire *shards, size_t count,
                                 struct function_table *functions)
{
    struct latency *latency = state;
    TRY(merge_fit(shards, count, FIT_EXACT, functions, latency));
    return latency->basis.fit == FIT_EXACT
               ? NULL
               : merge_fit(shards, count, FIT_LOOSE, functions, latency);
}

#include "perf/report/fold.h"

#include "samples/frames.h"

enum {
    LOOKUP_CACHE_SIZE = 1 << 14,
    /* A lookup's slot, then its site and then its tally are prefetched, so many samples apart. */
    PREFETCH_STEP = 4,
};

struct lookup {
    const struct space *space;
    uint64_t address;
    struct site *site;
    char level;
    bool is_shown;
    uint8_t run; /* This many instructions from here on are known to give the same answer. */
};

struct fold {
    const struct report_plan *plan;
    struct interner sites;
    struct interner tallies;
    VEC(struct site *) chain;
    struct text candidate;
    uint64_t errors;
    bool failed;
    struct site no_site; /* Stands in once memory has run out. */
    struct lookup lookups[LOOKUP_CACHE_SIZE];
};

struct fold *fold_create(const struct report_plan *plan)
{
    struct fold *fold = calloc(1, sizeof(*fold));
    if (fold)
        fold->plan = plan;
    return fold;
}

void fold_destroy(struct fold *fold)
{
    if (!fold)
        return;
    interner_deinit(&fold->sites);
    interner_deinit(&fold->tallies);
    vec_deinit(&fold->chain);
    text_deinit(&fold->candidate);
    free(fold);
}

const struct interner *fold_tallies(const struct fold *fold)
{
    return &fold->tallies;
}

uint64_t fold_errors(const struct fold *fold)
{
    return fold->errors;
}

static struct site *keep_site(struct fold *fold, const struct site *site)
{
    struct site *kept = intern(&fold->sites, site, offsetof(struct site, dso), sizeof(*site));
    fold->failed |= !kept;
    return kept ? kept : &fold->no_site;
}

static struct site *resolve(struct fold *fold, const struct space *space, uint64_t address,
                            char level)
{
    const struct mapping *mapping = space_find(space, address);
    struct site site = {.address = address, .offset = address, .level = (uint64_t)level};
    if (mapping) {
        site.dso = mapping->dso;
        site.offset = mapping_offset(mapping, address);
        site.symbol = dso_find_symbol(mapping->dso, site.offset);
        site.level = dso_is_kernel(mapping->dso) ? 'k' : '.';
    }
    if (site.symbol && !key_list_has(&fold->plan->order, KEY_SOURCE_LINE))
        site.address = site.offset = 0;
    return keep_site(fold, &site);
}

static ALWAYS_INLINE struct lookup *slot_of(struct fold *fold, uint64_t address)
{
    return &fold->lookups[(address ^ address >> 14) % LOOKUP_CACHE_SIZE];
}

/* `level` is for an address where nothing is mapped. The answer lasts until the next call. */
static struct lookup *look_up(struct fold *fold, const struct space *space, uint64_t address,
                              char level)
{
    struct lookup *slot = slot_of(fold, address);
    if (unlikely(slot->address != address || slot->space != space || slot->level != level)) {
        *slot = (struct lookup){space,
                                address,
                                resolve(fold, space, address, level),
                                level,
                                selection_holds_place(&fold->plan->shown, space, address),
                                1};
    }
    return slot;
}

static char level_of(const struct sample *sample)
{
    uint16_t mode = sample_mode(sample);
    if (mode == PERF_RECORD_MISC_USER)
        return '.';
    return mode == PERF_RECORD_MISC_KERNEL ? 'k' : 'H';
}

static struct tally *find_tally(struct fold *fold, const struct tally_key *key)
{
    struct tally *recent = key->own->recent;
    if (!fold->chain.count && recent && memcmp(&recent->key, key, sizeof(*key)) == 0)
        return recent;

    struct text *candidate = &fold->candidate;
    candidate->size = 0;
    text_add(candidate,
             &(struct tally){.first_time = UINT64_MAX, .depth = fold->chain.count, .key = *key},
             sizeof(struct tally));
    text_add(candidate, fold->chain.items, fold->chain.count * sizeof(struct site *));
    if (candidate->failed)
        return NULL;
    struct tally *tally =
        intern(&fold->tallies, candidate->data, offsetof(struct tally, key), candidate->size);
    if (!fold->chain.count)
        key->own->recent = tally;
    return tally;
}

/* Adds samples to the tally of a key and the current chain. */
static void add_to_tally(struct fold *fold, const struct tally_key *key, uint64_t samples,
                         uint64_t period, uint64_t time)
{
    struct tally *tally = find_tally(fold, key);
    if (unlikely(!tally)) {
        fold->failed = true;
        return;
    }
    tally->samples += samples;
    tally->period += period;
    tally->first_time = MIN(tally->first_time, time);
}

static void absorb_tally(struct fold *fold, const struct tally *tally)
{
    fold->chain.count = 0;
    for (size_t i = 0; i < tally->depth; i++)
        fold->failed |= !vec_push(&fold->chain, tally->frames[i]->twin);
    struct tally_key key = tally->key;
    key.own = key.own->twin;
    key.source = key.source ? key.source->twin : NULL;
    add_to_tally(fold, &key, tally->samples, tally->period, tally->first_time);
}

struct error *fold_absorb(struct fold *fold, struct fold *other)
{
    vec_for_each (object, &other->sites.objects) {
        struct site *site = *object;
        site->recent = NULL;
        site->twin = keep_site(fold, site);
    }
    vec_for_each (tally, &other->tallies.objects)
        absorb_tally(fold, *tally);
    fold->errors += other->errors;
    fold_destroy(other);
    return fold->failed ? error_no_memory() : NULL;
}

/* As in perf, the limit keeps the frames that a graph starts with. */
static void resolve_chain(struct fold *fold, const struct sample *sample)
{
    const struct report_plan *plan = fold->plan;
    struct frames frames = frames_of(sample, plan->callers_first ? SIZE_MAX : plan->max_stack);
    for (struct frame frame; frames_next(&frames, &frame);) {
        struct site *site = look_up(fold, frame.space, frame.address, '.')->site;
        if (site->symbol || !plan->options->hides_unresolved)
            fold->failed |= !vec_push(&fold->chain, site);
    }
    if (!plan->callers_first)
        return;

    struct site **sites = fold->chain.items;
    size_t depth = fold->chain.count;
    for (size_t i = 0; i < depth / 2; i++) {
        struct site *inner = sites[i];
        sites[i] = sites[depth - 1 - i];
        sites[depth - 1 - i] = inner;
    }
    fold->chain.count = MIN(depth, plan->max_stack);
}

/* A branch does not say which side of the kernel's border it is on. */
static struct site *branch_end(struct fold *fold, const struct origin *origin, uint64_t address)
{
    struct site *site = look_up(fold, origin->thread.space, address, 'H')->site;
    return site->dso ? site : look_up(fold, origin->kernel, address, 'H')->site;
}

static void count_branches(struct fold *fold, const struct sample *sample, struct tally_key key)
{
    struct perf_array branches = sample->detail->fields.branches;
    bool by_cycles = key_list_has(&fold->plan->order, KEY_CYCLES);
    for (size_t i = 0; i < branches.count; i++) {
        struct perf_branch_entry branch = perf_branch_at(&branches, i);
        key.source = branch_end(fold, sample->origin, branch.from);
        key.own = branch_end(fold, sample->origin, branch.to);
        key.cycles = by_cycles ? branch.cycles : 0;
        key.prediction = branch.predicted ? PREDICTION_RIGHT
                         : branch.mispred ? PREDICTION_WRONG
                                          : PREDICTION_UNKNOWN;
        if (!fold->plan->options->hides_unresolved || (key.source->symbol && key.own->symbol))
            add_to_tally(fold, &key, 1, 1, sample->origin->time);
    }
}

/* Counts `times` instructions in a row, which must be known to be in one site. */
static void fold_place(struct fold *fold, const struct sample *sample, const struct lookup *place,
                       struct tally_key key, uint64_t times)
{
    const struct report_plan *plan = fold->plan;
    const struct sample_detail *detail = sample->detail;
    key.own = place->site;
    key.is_hidden |= !place->is_shown;
    if (plan->options->hides_unresolved && !key.own->symbol)
        return;

    fold->chain.count = 0;
    if (plan->counts_branches) {
        if (detail)
            count_branches(fold, sample, key);
        return;
    }
    if (detail && !key.is_hidden && (plan->has_children || plan->has_graphs))
        resolve_chain(fold, sample);
    add_to_tally(fold, &key, times, detail ? detail->fields.period : times, sample->origin->time);
}

static void fold_run(struct fold *fold, const struct sample *sample, const struct tally_key *key)
{
    const struct space *space = sample_space(sample);
    char level = level_of(sample);
    struct lookup *first = look_up(fold, space, sample->ip, level);
    if (likely(first->run >= sample->count)) {
        fold_place(fold, sample, first, *key, MAX(sample->count, 1U));
        return;
    }

    const uint8_t *sizes = block_source(fold->plan->setup.blocks, sample->block)->sizes;
    struct lookup expected = *first;
    bool is_uniform = true;
    for (struct sample run = *sample; run.count;) {
        const struct lookup *place = look_up(fold, space, sample_run_take(&run, sizes).ip, level);
        is_uniform &= place->site == expected.site && place->is_shown == expected.is_shown;
        fold_place(fold, sample, place, *key, 1);
    }
    if (is_uniform)
        look_up(fold, space, sample->ip, level)->run = sample->count;
}

static ALWAYS_INLINE struct tally_key key_of_origin(const struct report_plan *plan,
                                                    const struct origin *origin)
{
    return (struct tally_key){
        .comm = origin->thread.comm,
        .pid = origin->thread.pid,
        .tid = origin->thread.tid,
        .serial = origin->thread.serial,
        .cpu = key_list_has(&plan->order, KEY_CPU) ? origin->cpu : 0,
        .is_hidden = !selection_holds(&plan->shown, origin),
    };
}

/* Periodic samples seldom repeat an address soon, so their lookups miss the CPU's caches. */
static ALWAYS_INLINE void prefetch_ahead(struct fold *fold, const struct sample *sample)
{
    __builtin_prefetch(slot_of(fold, sample[3 * PREFETCH_STEP].ip));
    const struct site *site = slot_of(fold, sample[2 * PREFETCH_STEP].ip)->site;
    if (site)
        __builtin_prefetch(&site->recent);
    site = slot_of(fold, sample[PREFETCH_STEP].ip)->site;
    if (site && site->recent)
        __builtin_prefetch(&site->recent->key);
}

struct error *fold_add(struct fold *fold, const struct sample_list *list)
{
    const struct perf_file *file = fold->plan->setup.recording->file;
    struct tally_key key = {0};
    vec_for_each (sample, &list->samples) {
        bool is_in_flow = sample->kind == SAMPLE_BRANCH || sample->count;
        if (!is_in_flow && vec_last(&list->samples) - sample >= 3 * PREFETCH_STEP)
            prefetch_ahead(fold, sample);
        fold->errors += sample->kind == SAMPLE_ERROR;
        if (sample == list->samples.items || sample->origin != sample[-1].origin)
            key = key_of_origin(fold->plan, sample->origin);
        if (sample->kind > SAMPLE_RECORDED)
            continue;
        key.event = sample->kind == SAMPLE_RECORDED
                        ? (uint32_t)(sample->detail->fields.event - file->events)
                        : (uint32_t)file->event_count + sample->kind;
        fold_run(fold, sample, &key);
    }
    return fold->failed ? error_no_memory() : NULL;
}

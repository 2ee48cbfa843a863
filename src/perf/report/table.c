#include "perf/report/table.h"

#include <inttypes.h>

#include "base/order.h"
#include "base/text.h"
#include "image/catalog.h"
#include "image/kernel_image.h"

struct error *table_init(const struct report_plan *plan, struct perf_group group,
                         struct interner *names, struct table *table)
{
    *table = (struct table){.plan = plan, .group = group, .names = names};
    table->totals = arena_alloc(&table->arena, group.count * sizeof(*table->totals));
    return table->totals ? NULL : error_no_memory();
}

void table_deinit(struct table *table)
{
    vec_deinit(&table->chains);
    interner_deinit(&table->rows);
    arena_deinit(&table->arena);
}

const char *last_comm(const struct report_plan *plan, const struct tally *tally,
                      struct thread_name *buffer)
{
    const struct recording *recording = plan->setup.recording;
    struct thread_view last =
        machine_thread(recording->machine, tally->key.pid, tally->key.tid, recording->record_count);
    if (tally->key.serial && last.serial != tally->key.serial)
        last.comm = tally->key.comm;
    return thread_name(&last, buffer);
}

static const char *intern_name(struct interner *names, const char *name)
{
    return intern(names, name, 0, strlen(name) + 1);
}

/* A thread's first name also goes to the samples from before it. */
static const char *comm_of(struct table *table, const struct tally *tally)
{
    struct thread_name buffer;
    const char *comm = tally->key.comm;
    return intern_name(table->names, comm ? comm : last_comm(table->plan, tally, &buffer));
}

static const char *title_of_dso(const struct dso *dso, struct path *title)
{
    static const char perf_map[] = "/tmp/perf-";
    const char *name = dso_name(dso);
    if (dso_is_kernel(dso) && name[0] == '/') {
        const char *module = module_short_name(name, title);
        return module ? module : strstr(name, "vmlinux") ? "[kernel.vmlinux]" : KERNEL_NAME;
    }
    if (!has_prefix(name, perf_map))
        return dso_short_name(dso);
    const char *pid = name + strlen(perf_map);
    int digits = (int)strspn(pid, "-0123456789");
    return strcmp(pid + digits, ".map") == 0 ? path_format(title, "[JIT] tid %.*s", digits, pid)
                                             : dso_short_name(dso);
}

static struct error *name_site(struct table *table, struct site *site)
{
    struct path title;
    if (!site || !site->dso || site->dso_title)
        return NULL;
    site->dso_title = intern_name(table->names, title_of_dso(site->dso, &title));
    return site->dso_title ? NULL : error_no_memory();
}

static struct error *name_line(struct table *table, struct site *site)
{
    if (site->line_title)
        return NULL;
    struct source_line line =
        site->dso ? dso_find_source_line(site->dso, site->offset) : (struct source_line){0};
    struct text title = {0};
    if (line.file && line.line) {
        text_add_escaped(&title, basename(line.file));
        text_printf(&title, ":%u", line.line);
    } else if (site->symbol) {
        text_printf(&title, "%s+%" PRIu64, site->symbol->name, site->offset - site->symbol->start);
    } else if (site->dso) {
        text_printf(&title, "%s[%" PRIx64 "]", site->dso_title,
                    dso_linked_address(site->dso, site->offset));
    } else {
        text_add_string(&title, UNKNOWN_SOURCE_FILE ":0");
    }
    site->line_title = title.failed ? NULL : intern_name(table->names, text_string(&title));
    text_deinit(&title);
    return site->line_title ? NULL : error_no_memory();
}

static struct row_place place_of(const struct site *site, uint64_t address, bool by_dso,
                                 bool by_symbol)
{
    return (struct row_place){by_dso ? site->dso_title : NULL, by_symbol ? site->symbol : NULL,
                              by_symbol && !site->symbol ? address : 0};
}

/* Fills in the part of a row's key that all of a tally's frames share. */
static struct error *start_key(struct table *table, const struct tally *tally, struct row_key *key)
{
    const struct key_list *keys = &table->plan->order;
    struct site *source = tally->key.source;
    *key = (struct row_key){
        .tid = key_list_has(keys, KEY_THREAD) ? tally->key.tid : 0,
        .cpu = tally->key.cpu,
        .cycles = tally->key.cycles,
        .prediction = key_list_has(keys, KEY_MISPREDICT) ? tally->key.prediction : 0,
    };
    if (key_list_has(keys, KEY_COMM) && !(key->comm = comm_of(table, tally)))
        return error_no_memory();
    TRY(name_site(table, source));
    if (source) {
        key->source = place_of(source, source->address, key_list_has(keys, KEY_DSO_FROM),
                               key_list_has(keys, KEY_SYMBOL_FROM));
    }
    return NULL;
}

/* Sorts names in ascending order, with NULL last. */
static int compare_names(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) : COMPARE(!a, !b);
}

static int compare_sites(const struct site *a, const struct site *b)
{
    if (a == b)
        return 0;
    if (!a->symbol != !b->symbol)
        return a->symbol ? -1 : 1;
    if (a->offset != b->offset)
        return COMPARE(a->offset, b->offset);
    return a->level != b->level ? COMPARE(a->level, b->level)
                                : compare_names(a->dso_title, b->dso_title);
}

static int compare_examples(const struct row_example *a, const struct row_example *b)
{
    const struct tally *x = a->tally, *y = b->tally;
    if (x->first_time != y->first_time)
        return COMPARE(x->first_time, y->first_time);
    const int orders[] = {
        COMPARE(x->key.tid, y->key.tid),
        COMPARE(x->key.serial, y->key.serial),
        COMPARE(a->level, b->level),
        COMPARE(a->address, b->address),
    };
    for (size_t i = 0; i < ARRAY_SIZE(orders); i++) {
        if (orders[i])
            return orders[i];
    }
    int order = compare_sites(a->site, b->site);
    order = order ? order : compare_sites(x->key.source, y->key.source);
    return order ? order : compare_names(x->key.comm, y->key.comm);
}

static bool places_are_equal(struct row_place a, struct row_place b)
{
    return a.dso == b.dso && a.symbol == b.symbol && a.address == b.address;
}

/* `shared` is from start_key(). */
static struct error *find_row(struct table *table, const struct row_key *shared,
                              const struct row_example *example, uint64_t address, struct row **row)
{
    const struct key_list *keys = &table->plan->order;
    struct site *site = example->site;
    TRY(name_site(table, site));
    if (key_list_has(keys, KEY_SOURCE_LINE))
        TRY(name_line(table, site));
    struct row_place own =
        place_of(site, address, key_list_has(keys, KEY_DSO) || key_list_has(keys, KEY_DSO_TO),
                 key_list_has(keys, KEY_SYMBOL) || key_list_has(keys, KEY_SYMBOL_TO));
    if (site->row_table != table || !places_are_equal(site->row->key.own, own) ||
        memcmp(&site->row->key, shared, offsetof(struct row_key, line)) != 0) {
        struct row like = {.example = *example, .key = *shared};
        like.key.line = site->line_title;
        like.key.own = own;
        site->row = intern(&table->rows, &like, offsetof(struct row, key), sizeof(like));
        site->row_table = site->row ? table : NULL;
    }
    *row = site->row;
    if (*row && !(*row)->totals)
        (*row)->totals = arena_alloc(&table->arena, table->group.count * sizeof(struct totals));
    TRY_ALLOC(*row && (*row)->totals);
    if (compare_examples(example, &(*row)->example) < 0)
        (*row)->example = *example;
    return NULL;
}

static struct error *add_chain(struct table *table, struct row *row, struct chain chain)
{
    size_t member = chain.tally->key.event - table->group.leader;
    if (row->latest == chain.tally)
        return NULL;
    row->latest = chain.tally;
    row->totals[member].of[KEY_CHILDREN] += chain.tally->period;
    if (!table->plan->has_graphs || member > 0 || chain.start == chain.tally->depth)
        return NULL;
    row->depth = MAX(row->depth, chain.tally->depth - chain.start);
    TRY_ALLOC(vec_push(&table->chains, (struct linked_chain){chain, row->last_chain}));
    row->last_chain = table->chains.count - 1;
    row->chain_count++;
    return NULL;
}

/*
 * perf's unresolved frames: a sample with no symbol is known by its offset in the file, but a
 * frame by its address, so they get a row each. An unmapped frame has the level of the one before.
 */
static struct error *add_frames(struct table *table, const struct tally *tally,
                                const struct row_key *key)
{
    char level = (char)tally->key.own->level;
    for (size_t i = 0; i < tally->depth; i++) {
        struct site *site = tally->frames[i];
        if (site->dso)
            level = (char)site->level;
        struct row *row;
        TRY(find_row(table, key, &(struct row_example){tally, site, site->address, level},
                     site->address, &row));
        TRY(add_chain(table, row, (struct chain){tally, i}));
    }
    return NULL;
}

static void add_own(struct totals *totals, const struct tally *tally)
{
    totals->of[KEY_OVERHEAD] += tally->period;
    totals->of[KEY_PERIOD] += tally->period;
    totals->of[KEY_SAMPLES] += tally->samples;
}

struct error *table_add(struct table *table, const struct tally *tally)
{
    size_t member = tally->key.event - table->group.leader;
    add_own(&table->totals[member], tally);
    if (tally->key.is_hidden)
        return NULL;

    struct site *own = tally->key.own;
    struct row_key key;
    struct row *row;
    TRY(start_key(table, tally, &key));
    TRY(find_row(table, &key, &(struct row_example){tally, own, own->offset, (char)own->level},
                 tally->key.source ? own->address : own->offset, &row));
    add_own(&row->totals[member], tally);
    TRY(add_chain(table, row, (struct chain){tally, 0}));
    return table->plan->has_children ? add_frames(table, tally, &key) : NULL;
}

static int compare_totals(const struct table *table, enum report_key key, const struct row *a,
                          const struct row *b)
{
    const struct report_plan *plan = table->plan;
    size_t members = key == KEY_CHILDREN ? 1 : table->group.count;
    for (size_t i = 0; i < members; i++) {
        if (a->totals[i].of[key] != b->totals[i].of[key])
            return COMPARE(b->totals[i].of[key], a->totals[i].of[key]);
    }
    if (key != KEY_CHILDREN)
        return 0;
    /* A caller goes above a callee that accounts for all of it. */
    return plan->callers_first ? COMPARE(b->depth, a->depth) : COMPARE(a->depth, b->depth);
}

/* Orders places, with those that have no symbol last. */
static int compare_places(const struct row_place *a, const struct row_place *b, bool by_name)
{
    if (!a->symbol || !b->symbol)
        return a->symbol != b->symbol ? COMPARE(!a->symbol, !b->symbol)
               : by_name              ? 0
                                      : COMPARE((int64_t)a->address, (int64_t)b->address);
    return by_name ? strcmp(a->symbol->name, b->symbol->name)
                   : COMPARE(a->symbol->start, b->symbol->start);
}

static int compare_by(const struct table *table, enum report_key key, const struct row *first,
                      const struct row *second)
{
    const struct row_key *a = &first->key, *b = &second->key;
    switch (key) {
    case KEY_COMM:
        return strcmp(a->comm, b->comm);
    case KEY_SOURCE_LINE:
        return strcmp(a->line, b->line);
    case KEY_THREAD:
        return COMPARE(a->tid, b->tid);
    case KEY_CPU:
        return COMPARE(a->cpu, b->cpu);
    case KEY_DSO:
        return compare_names(a->own.dso, b->own.dso);
    case KEY_DSO_TO:
        return compare_names(b->own.dso, a->own.dso);
    case KEY_DSO_FROM:
        return compare_names(b->source.dso, a->source.dso);
    case KEY_SYMBOL:
    case KEY_SYMBOL_TO:
        return compare_places(&a->own, &b->own, key == KEY_SYMBOL);
    case KEY_SYMBOL_FROM:
        return compare_places(&a->source, &b->source, false);
    case KEY_MISPREDICT:
        return COMPARE(a->prediction, b->prediction);
    case KEY_CYCLES:
        return COMPARE(b->cycles, a->cycles);
    case KEY_IPC:
        return 0;
    default:
        return compare_totals(table, key, first, second);
    }
}

static int compare_rows(const void *first, const void *second, void *context)
{
    const struct table *table = context;
    const struct row *a = *(void *const *)first, *b = *(void *const *)second;
    int order = 0;
    for (size_t i = 0; !order && i < table->plan->order.count; i++)
        order = compare_by(table, table->plan->order.keys[i], a, b);
    order = order ? order : compare_places(&a->key.own, &b->key.own, false);
    return order ? order : compare_examples(&a->example, &b->example);
}

void table_sort(struct table *table)
{
    if (table->rows.objects.count)
        qsort_r(table->rows.objects.items, table->rows.objects.count, sizeof(void *), compare_rows,
                table);
}

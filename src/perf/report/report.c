#include "perf/report/report.h"

#include <inttypes.h>

#include "perf/report/table.h"
#include "perfdata/software.h"

struct report {
    struct report_plan plan;
    struct sampler sampler;
    struct fold **folds;  /* One for each worker, made when that first runs. */
    struct table *tables; /* Indexed by their first event. The other places are zeros. */
    struct table **table_of_event;
    struct interner names;
    struct text out;
    struct arena arena;
};

static struct error *fold_buffer(void *context, unsigned worker, struct sample_buffer *buffer)
{
    struct report *report = context;
    if (!report->folds[worker])
        report->folds[worker] = fold_create(&report->plan);
    return report->folds[worker] ? fold_add(report->folds[worker], &buffer->list)
                                 : error_no_memory();
}

static struct error *write_nothing(void *context, const struct sample_buffer *buffer)
{
    (void)context;
    (void)buffer;
    return NULL;
}

static struct error *create_tables(struct report *report)
{
    const struct perf_file *file = report->plan.setup.recording->file;
    enum report_switch groups = report->plan.options->groups;
    bool is_forced = groups == SWITCH_ON && file->features.group_count == 0;
    for (uint32_t first = 0; first < plan_event_count(&report->plan);) {
        struct perf_group group = {NULL, first, 1};
        if (first < file->event_count && groups != SWITCH_OFF)
            group = perf_file_group_at(file, first);
        if (first == 0 && is_forced)
            group.count = (uint32_t)file->event_count;

        struct table *table = &report->tables[first];
        TRY(table_init(&report->plan, group, &report->names, table));
        table->is_forced = is_forced;
        while (first < group.leader + group.count)
            report->table_of_event[first++] = table;
    }
    return NULL;
}

static struct error *set_up(struct report *report, const struct recording *recording,
                            const struct report_options *options, bool ignores_order,
                            const struct notes *notes)
{
    *report = (struct report){0};
    TRY(report_plan_init(recording, options, ignores_order, notes, &report->plan));
    if (report->plan.setup.period.unit == PERIOD_TICKS &&
        recording_time_is_modelled(recording->file))
        notes_add(notes, "%s", MODELLED_TIME_NOTE);
    TRY(sampler_init(&report->plan.setup, &report->plan.samples, &report->sampler));
    size_t events = plan_event_count(&report->plan);
    report->folds = arena_alloc(&report->arena, options->pipeline.workers * sizeof(struct fold *));
    report->tables = arena_alloc(&report->arena, events * sizeof(struct table));
    report->table_of_event = arena_alloc(&report->arena, events * sizeof(struct table *));
    TRY_ALLOC(report->folds && report->tables && report->table_of_event);
    return create_tables(report);
}

static struct error *add_up(struct report *report, const struct notes *notes)
{
    TRY(folds_unite(report->folds, report->plan.options->pipeline.workers));
    const struct fold *fold = report->folds[0];
    if (!fold)
        return NULL;
    vec_for_each (object, &fold_tallies(fold)->objects) {
        const struct tally *tally = *object;
        TRY(table_add(report->table_of_event[tally->key.event], tally));
    }
    uint64_t errors = fold_errors(fold);
    if (errors) {
        notes_add(notes,
                  "%" PRIu64 " instruction trace errors; 'ptscope script --itrace=e' lists them",
                  errors);
    }
    return NULL;
}

static void write_preamble(struct text *out, const struct report_plan *plan)
{
    for (size_t i = 0; i < plan->columns.count; i++) {
        const char *value = plan_sole_value(plan, plan->columns.keys[i]);
        if (value) {
            text_printf(out, "# %s: ", key_name(plan->columns.keys[i]));
            text_add_escaped(out, value);
            text_add_char(out, '\n');
        }
    }
    if (!plan->options->is_quiet) {
        text_printf(out, "#\n# Total Lost Samples: %" PRIu64 "\n#\n",
                    count_lost_samples(plan->setup.recording->file));
    }
}

static bool has_samples(const struct table *table)
{
    for (size_t i = 0; i < table->group.count; i++) {
        if (table->totals[i].of[KEY_SAMPLES])
            return true;
    }
    return false;
}

static struct error *print_tables(struct report *report, const struct notes *notes, int fd)
{
    const struct report_plan *plan = &report->plan;
    bool is_empty = true;
    for (size_t i = 0; i < plan_event_count(plan); i++) {
        if (!has_samples(&report->tables[i]) || !plan_event(plan, i)->name)
            continue;
        if (is_empty)
            write_preamble(&report->out, plan);
        is_empty = false;
        table_sort(&report->tables[i]);
        TRY(print_table(&report->out, &report->tables[i], fd));
    }
    if (is_empty)
        notes_add(notes, "%s has no samples to report", plan->setup.recording->file->path);
    return NULL;
}

static struct error *fold_samples(struct report *report, struct seam_counts *counts)
{
    struct sink sink = {report, .writes_only_output = true, .render = fold_buffer,
                        .write = write_nothing};
    return replay(&report->sampler, &report->plan.options->pipeline, &sink, counts);
}

static void report_deinit(struct report *report)
{
    for (size_t i = 0; report->tables && i < plan_event_count(&report->plan); i++)
        table_deinit(&report->tables[i]);
    for (unsigned i = 0; report->folds && i < report->plan.options->pipeline.workers; i++)
        fold_destroy(report->folds[i]);
    interner_deinit(&report->names);
    text_deinit(&report->out);
    arena_deinit(&report->arena);
    sampler_deinit(&report->sampler);
    report_plan_deinit(&report->plan);
}

struct error *report_write(const struct recording *recording, const struct report_options *options,
                           const struct notes *notes, int fd, struct seam_counts *counts)
{
    struct report report;
    struct error *error =
        set_up(&report, recording, options, true, notes) ?: fold_samples(&report, counts);
    if (!error && report.sampler.order.has_mattered) {
        report_deinit(&report);
        /* The first try has written the notes of the set-up. */
        error = set_up(&report, recording, options, false, NULL) ?: fold_samples(&report, counts);
    }
    if (!error)
        error = add_up(&report, notes) ?: print_tables(&report, notes, fd);
    report_deinit(&report);
    return error;
}

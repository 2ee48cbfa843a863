#include "analysis/annotate/annotation.h"

#include "analysis/core/batch_view.h"
#include "analysis/core/function.h"
#include "base/order.h"

/* Remembers whether an instruction is wanted. */
struct sampled_place {
    const struct function *function; /* NULL until it is known. */
    uint64_t is_wanted;

    struct dso *dso;
    uint64_t offset;
};

static struct error *add_sample(struct sample_counter *counter, const struct space *space,
                                const struct perf_sample *sample)
{
    const struct mapping *mapping = space_find(space, sample->ip);
    if (!mapping)
        return NULL;
    struct sampled_place like = {.dso = mapping->dso,
                                 .offset = mapping_offset(mapping, sample->ip)};
    struct sampled_place *site =
        intern(&counter->sites, &like, offsetof(struct sampled_place, dso), sizeof(like));
    if (site && !site->function) {
        site->function = function_table_find_in(counter->functions, space, sample->ip);
        function_mark_run(site->function);
        site->is_wanted =
            site->function && (function_fit(site->function, counter->name) != FIT_NONE ||
                               find_inlined_named(site->dso, site->offset, counter->name));
    }
    TRY_ALLOC(site && site->function);
    if (!site->is_wanted)
        return NULL;

    struct sample_count key = {0, 0, site->function, site->offset, sample->event, sample->addr};
    struct sample_count *count =
        intern(&counter->counts, &key, offsetof(struct sample_count, function), sizeof(key));
    TRY_ALLOC(count);
    count->count++;
    count->weight += sample->weight;
    return NULL;
}

struct pebs_step {
    struct sample_counter *counter;
    const struct mark *mark;
};

static struct error *add_pebs(void *context, const struct perf_sample *sample)
{
    const struct pebs_step *step = context;
    return add_sample(step->counter, mark_space(step->mark, sample->ip), sample);
}

struct error *sample_counter_add_batch(struct sample_counter *counter,
                                       const struct batch_view *view)
{
    vec_for_each (mark, &view->batch->marks) {
        if (mark->step && mark->step->kinds & STEP_PEBS && mark_is_selected(view, mark))
            TRY(mark_visit_pebs(view, mark, add_pebs, &(struct pebs_step){counter, mark}));
    }
    return NULL;
}

struct error *sample_counter_add_records(struct sample_counter *counter,
                                         const struct recording *recording,
                                         const struct selection *selection)
{
    for (uint32_t epoch = 0; epoch < recording->record_count; epoch++) {
        const struct perf_record *record = recording->records[epoch].record;
        if (record->type != PERF_RECORD_SAMPLE)
            continue;
        struct perf_sample sample;
        TRY(perf_sample_parse(recording->file, record, &sample));
        struct origin origin = origin_of_record(recording, &sample, epoch);
        if (selection_holds(selection, &origin)) {
            TRY(add_sample(counter,
                           is_kernel_address(sample.ip) ? origin.kernel : origin.thread.space,
                           &sample));
        }
    }
    return NULL;
}

/* Orders counts by place and event. Events lie in one array, so their addresses give their
 * order. */
static int compare_sites(const struct sample_count *a, const struct sample_count *b)
{
    int order = function_compare(a->function, b->function) ?: COMPARE(a->offset, b->offset);
    return order ?: COMPARE(a->event, b->event);
}

static int compare_keys(const void *first, const void *second)
{
    const struct sample_count *a = first, *b = second;
    return compare_sites(a, b) ?: COMPARE(a->address, b->address);
}

static int compare_frequencies(const void *first, const void *second)
{
    const struct sample_count *a = first, *b = second;
    return compare_sites(a, b) ?: COMPARE(b->count, a->count) ?: COMPARE(a->address, b->address);
}

struct error *sample_counters_sum(const struct sample_counter *counters, size_t count,
                                  sample_counts *sums)
{
    for (size_t i = 0; i < count; i++) {
        vec_for_each (object, &counters[i].counts.objects) {
            TRY_ALLOC(vec_push(sums, *(const struct sample_count *)*object));
        }
    }
    vec_sort(sums, compare_keys);
    size_t kept = 0;
    vec_for_each (sum, sums) {
        if (kept && compare_keys(&sums->items[kept - 1], sum) == 0) {
            sums->items[kept - 1].count += sum->count;
            sums->items[kept - 1].weight += sum->weight;
        } else {
            sums->items[kept++] = *sum;
        }
    }
    sums->count = kept;
    vec_sort(sums, compare_frequencies);
    return NULL;
}

void sample_counter_deinit(struct sample_counter *counter)
{
    interner_deinit(&counter->sites);
    interner_deinit(&counter->counts);
}

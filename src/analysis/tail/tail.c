#include "analysis/tail/tail.h"

#include "analysis/tail/watch.h"
#include "base/order.h"
#include "machine/sideband.h"

enum {
    WIDENING = 8
};

struct inquiry {
    const struct tail_options *wanted;
    struct pass_options options;
    struct excerpt excerpt;
    struct map lifetimes; /* by tid */
    struct arena arena;
    struct tail *tail;
};

static struct error *note_lifetime(struct inquiry *inquiry, const struct recording *recording,
                                   uint32_t epoch)
{
    const struct perf_record *record = recording->records[epoch].record;
    if (record->type != PERF_RECORD_FORK && record->type != PERF_RECORD_EXIT)
        return NULL;
    struct perf_task task = task_record_parse(record);
    struct lifetime *lifetime =
        map_get_or_add(&inquiry->lifetimes, (uint32_t)task.tid, &inquiry->arena, sizeof(*lifetime));
    if (!lifetime)
        return error_no_memory();

    const struct selection *selection = inquiry->options.selection;
    if (record->type == PERF_RECORD_FORK) {
        /* The recorder makes up such a record, with this flag, for a thread that it finds. */
        bool is_traced = !(record->misc & PERF_RECORD_MISC_FORK_EXEC) && !recording->pt.snapshot &&
                         !recording->aux_samples && !recording->pt.filter &&
                         !selection->times.count;
        *lifetime = (struct lifetime){.was_created = task.pid != task.tid && is_traced,
                                      .was_forked = task.pid == task.tid && is_traced};
        return NULL;
    }
    struct perf_sample sample;
    TRY(perf_sample_parse(recording->file, record, &sample));
    struct origin origin = {sample.time, sample.cpu,
                            machine_thread(recording->machine, task.pid, task.tid, epoch), NULL};
    /* With AUX samples or filters, the trace can end long before the thread does. */
    bool is_patchy = recording->aux_samples || recording->pt.filter;
    lifetime->has_exited = !is_patchy && selection_holds(selection, &origin);
    return NULL;
}

static void forget_threads(struct tail *tail)
{
    vec_for_each (thread, &tail->threads) {
        vec_deinit(&thread->calls);
        vec_deinit(&thread->instructions);
        vec_deinit(&thread->stack);
    }
    tail->threads.count = 0;
}

static bool has_run(const struct watched_thread *thread)
{
    vec_for_each (item, &thread->trail) {
        if (item->kind == TRAIL_RUN)
            return thread->thread.name;
    }
    return false;
}

static struct error *add_thread(struct inquiry *inquiry, const struct watched_thread *watched)
{
    struct tail *tail = inquiry->tail;
    const struct allowance *allowance = excerpt_find(&inquiry->excerpt, watched->key);
    const struct lifetime *lifetime = map_get(&inquiry->lifetimes, (uint32_t)watched->thread.tid);
    bool is_whole = allowance ? allowance->is_whole : inquiry->excerpt.is_whole;
    /* A child's first frames are in its parent's trace. */
    if (lifetime && lifetime->was_forked && watched->has_root)
        is_whole &= inquiry->excerpt.size == tail->total_bytes;
    if (!vec_push(&tail->threads, (struct thread_tail){.is_wholly_decoded = is_whole}))
        return error_no_memory();
    struct thread_tail *thread = vec_last(&tail->threads);
    TRY(portray(watched, lifetime ? *lifetime : (struct lifetime){0}, inquiry->wanted,
                inquiry->options.functions, thread));
    thread->thread.key = watched->key;
    thread->thread.name = arena_strndup(&tail->names, watched->thread.name, SIZE_MAX);
    return thread->thread.name ? NULL : error_no_memory();
}

static int compare_ids(const void *first, const void *second)
{
    const struct traced_thread *a = &((const struct thread_tail *)first)->thread;
    const struct traced_thread *b = &((const struct thread_tail *)second)->thread;
    return COMPARE(a->pid, b->pid) ?: COMPARE(a->tid, b->tid) ?: COMPARE(a->key, b->key);
}

static int compare_for_showing(const void *first, const void *second)
{
    const struct thread_tail *a = first, *b = second;
    return COMPARE(b->ending.kind >= FIRST_CRASH, a->ending.kind >= FIRST_CRASH)
               ?: compare_ids(a, b);
}

static struct error *add_threads(struct inquiry *inquiry, struct watch *watch, bool is_modelled)
{
    struct tail *tail = inquiry->tail;
    forget_threads(tail);
    vec_for_each (thread, &watch->threads) {
        watch_settle_trail(watch, *thread);
        if (has_run(*thread))
            TRY(add_thread(inquiry, *thread));
    }

    vec_sort(&tail->threads, compare_ids);
    struct thread_tail *threads = tail->threads.items;
    for (size_t first = 0, end = 0; first < tail->threads.count; first = end) {
        while (end < tail->threads.count && threads[end].thread.pid == threads[first].thread.pid)
            end++;
        endings_compare(threads + first, end - first, is_modelled);
    }
    vec_sort(&tail->threads, compare_for_showing);
    return NULL;
}

static struct error *pass_over_excerpt(struct inquiry *inquiry, struct pass_totals *totals)
{
    const struct tail_options *wanted = inquiry->wanted;
    TRY(excerpt_cut(&inquiry->excerpt));
    struct watch watch = {
        .excerpt = &inquiry->excerpt,
        .functions = inquiry->options.functions,
        .call_limit = wanted->lists_instructions ? 1 : wanted->length,
        .trail_limit = MAX(wanted->lists_instructions ? wanted->length : 0, (size_t)SHORTEST_TRAIL),
    };
    struct visitor visitor = {&watch, watch_batch, watch_event, STEP_BRANCH, .in_order = true};
    struct error *error =
        pass_run(&inquiry->excerpt.recording, &inquiry->options, &visitor, totals);
    if (!error)
        error = add_threads(inquiry, &watch, totals->time_is_modelled);
    watch_deinit(&watch);
    return error;
}

/* Raises the budgets. Returns false if no thread both needs more trace and has more. */
static bool widen(struct inquiry *inquiry)
{
    struct excerpt *excerpt = &inquiry->excerpt;
    vec_for_each (allowance, &excerpt->allowances)
        allowance->is_enough = allowance->is_whole;
    vec_for_each (thread, &inquiry->tail->threads) {
        struct allowance *allowance = excerpt_find(excerpt, thread->thread.key);
        if (allowance &&
            thread->calls.count + thread->instructions.count >= inquiry->wanted->length)
            allowance->is_enough |= !ending_lacks_culprit(&thread->ending);
    }

    bool is_wider = false;
    vec_for_each (allowance, &excerpt->allowances) {
        if (allowance->is_enough)
            continue;
        is_wider = true;
        excerpt->is_whole |= allowance->budget >= inquiry->tail->total_bytes;
        allowance->budget *= WIDENING;
    }
    return is_wider;
}

static struct error *inquire(struct inquiry *inquiry, const struct decode_setup *setup,
                             struct pass_totals *totals)
{
    const struct recording *recording = setup->recording;
    for (size_t i = 0; i < recording->stream_count; i++)
        inquiry->tail->total_bytes += recording->streams[i].size;
    for (uint32_t epoch = 0; epoch < recording->record_count; epoch++)
        TRY(note_lifetime(inquiry, recording, epoch));
    TRY(excerpt_init(setup, inquiry->options.selection, inquiry->wanted->decodes_all,
                     &inquiry->excerpt));

    /* An excerpt might suggest other clock ratios than the whole recording. */
    timing_ratios_keep(&setup->rates.ratios, &inquiry->options.settings);
    inquiry->options.notes = NULL;
    do {
        *totals = (struct pass_totals){0};
        TRY(pass_over_excerpt(inquiry, totals));
    } while (widen(inquiry));
    inquiry->tail->decoded_bytes = inquiry->excerpt.size;
    return NULL;
}

static struct error *visit(void *state, const struct recording *recording,
                           const struct pass_options *options, struct pass_totals *totals)
{
    struct tail *tail = state;
    const struct tail_options *wanted = &tail->wanted;
    TRY(pass_expect_branches(recording));
    struct inquiry inquiry = {.wanted = wanted, .options = *options, .tail = tail};
    struct decode_options times = {
        .ranges = options->selection->times.items,
        .range_count = options->selection->times.count,
        .settings = options->settings,
    };
    struct decode_setup setup;
    struct error *error = decode_setup_init(recording, &times, options->notes, &setup);
    if (!error)
        error = inquire(&inquiry, &setup, totals);
    excerpt_deinit(&inquiry.excerpt);
    map_deinit(&inquiry.lifetimes);
    arena_deinit(&inquiry.arena);
    decode_setup_deinit(&setup);
    return error;
}

static void destroy(void *state)
{
    struct tail *tail = state;
    forget_threads(tail);
    vec_deinit(&tail->threads);
    arena_deinit(&tail->names);
}

const struct question_ops tail_question_ops = {
    .size = sizeof(struct tail),
    .borrows_recording = true,
    .destroy = destroy,
    .visit = visit,
};

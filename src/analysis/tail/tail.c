#include "analysis/tail/tail.h"

#include "analysis/tail/collector.h"
#include "base/order.h"
#include "perfdata/software.h"

enum {
    WIDENING = 8
};

struct tail_search {
    const struct tail_options *wanted;
    struct pass_options options;
    struct excerpt excerpt;
    struct map lifetimes; /* Keyed by tid. */
    struct arena arena;
    struct tail *tail;
};

static void forget_threads(struct tail *tail)
{
    vec_for_each (thread, &tail->threads) {
        vec_deinit(&thread->calls);
        vec_deinit(&thread->instructions);
        vec_deinit(&thread->stack);
    }
    tail->threads.count = 0;
}

static bool has_run(const struct collected_thread *thread)
{
    vec_for_each (item, &thread->history) {
        if (item->kind == HISTORY_RUN)
            return thread->thread.name;
    }
    return false;
}

static struct error *add_thread(struct tail_search *search,
                                const struct collected_thread *collected)
{
    struct tail *tail = search->tail;
    const struct thread_budget *thread_budget = excerpt_find(&search->excerpt, collected->key);
    const struct lifetime *lifetime = map_get(&search->lifetimes, (uint32_t)collected->thread.tid);
    bool is_whole = thread_budget ? thread_budget->is_whole : search->excerpt.is_whole;
    /* A child's first frames are in its parent's trace. */
    if (lifetime && lifetime->was_forked && collected->has_root)
        is_whole &= search->excerpt.size == tail->total_bytes;
    TRY_ALLOC(vec_push(&tail->threads, (struct thread_tail){.is_wholly_decoded = is_whole}));
    struct thread_tail *thread = vec_last(&tail->threads);
    TRY(thread_tail_fill(collected, lifetime ? *lifetime : (struct lifetime){0}, search->wanted,
                         search->options.functions, thread));
    thread->thread.key = collected->key;
    thread->thread.name = arena_strndup(&tail->names, collected->thread.name, SIZE_MAX);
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
    return COMPARE(b->ending.verdict, a->ending.verdict) ?: compare_ids(a, b);
}

static struct error *add_threads(struct tail_search *search, struct tail_collector *collector)
{
    struct tail *tail = search->tail;
    forget_threads(tail);
    vec_for_each (thread, &collector->threads) {
        settle_history(collector, *thread);
        if (has_run(*thread))
            TRY(add_thread(search, *thread));
    }

    vec_sort(&tail->threads, compare_ids);
    struct thread_tail *threads = tail->threads.items;
    for (size_t first = 0, end = 0; first < tail->threads.count; first = end) {
        while (end < tail->threads.count && threads[end].thread.pid == threads[first].thread.pid)
            end++;
        endings_conclude(threads + first, end - first, search->excerpt.recording.file);
    }
    vec_sort(&tail->threads, compare_for_showing);
    return NULL;
}

static struct error *pass_over_excerpt(struct tail_search *search, struct pass_totals *totals)
{
    const struct tail_options *wanted = search->wanted;
    TRY(excerpt_cut(&search->excerpt));
    struct tail_collector collector = {
        .excerpt = &search->excerpt,
        .functions = search->options.functions,
        .call_limit = wanted->lists_instructions ? 1 : wanted->length,
        .history_limit =
            MAX(wanted->lists_instructions ? wanted->length : 0, (size_t)SHORTEST_HISTORY),
        .reads_marks = recording_is_from_software(search->excerpt.recording.file),
    };
    struct visitor visitor = {&collector,       collect_batch,
                              collect_event,    STEP_BRANCH | STEP_MAINTENANCE,
                              .in_order = true, .reads_mark_times = true};
    struct error *error = pass_run(&search->excerpt.recording, &search->options, &visitor, totals);
    if (!error)
        error = add_threads(search, &collector);
    tail_collector_deinit(&collector);
    return error;
}

/* Raises the budgets. Returns false if no thread both needs more trace and has more. */
static bool widen(struct tail_search *search)
{
    struct excerpt *excerpt = &search->excerpt;
    vec_for_each (thread_budget, &excerpt->budgets)
        thread_budget->is_enough = thread_budget->is_whole;
    vec_for_each (thread, &search->tail->threads) {
        struct thread_budget *thread_budget = excerpt_find(excerpt, thread->thread.key);
        if (thread_budget &&
            thread->calls.count + thread->instructions.count >= search->wanted->length)
            thread_budget->is_enough |= !ending_lacks_culprit(&thread->ending);
    }

    bool is_wider = false;
    vec_for_each (thread_budget, &excerpt->budgets) {
        if (thread_budget->is_enough)
            continue;
        is_wider = true;
        excerpt->is_whole |= thread_budget->budget >= search->tail->total_bytes;
        thread_budget->budget *= WIDENING;
    }
    return is_wider;
}

static struct error *search_until_enough(struct tail_search *search,
                                         const struct decode_setup *setup,
                                         struct pass_totals *totals)
{
    const struct recording *recording = setup->recording;
    for (size_t i = 0; i < recording->stream_count; i++)
        search->tail->total_bytes += recording->streams[i].size;
    TRY(lifetimes_find(recording, search->options.selection, &search->lifetimes, &search->arena));
    TRY(excerpt_init(setup, search->options.selection, search->wanted->decodes_all,
                     &search->excerpt));

    /* An excerpt might suggest other clock ratios than the whole recording. */
    timing_ratios_keep(&setup->rates.ratios, &search->options.settings);
    search->options.notes = NULL;
    search->options.whole = recording;
    do {
        *totals = (struct pass_totals){0};
        TRY(pass_over_excerpt(search, totals));
    } while (widen(search));
    search->tail->decoded_bytes = search->excerpt.size;
    return NULL;
}

static struct error *visit(void *state, const struct recording *recording,
                           const struct pass_options *options, struct pass_totals *totals)
{
    struct tail *tail = state;
    const struct tail_options *wanted = &tail->wanted;
    TRY(pass_expect_branches(recording));
    struct tail_search search = {.wanted = wanted, .options = *options, .tail = tail};
    struct decode_options times = {
        .ranges = options->selection->times.items,
        .range_count = options->selection->times.count,
        .settings = options->settings,
    };
    struct decode_setup setup;
    struct error *error = decode_setup_init(recording, &times, options->notes, &setup);
    if (!error)
        error = search_until_enough(&search, &setup, totals);
    excerpt_deinit(&search.excerpt);
    map_deinit(&search.lifetimes);
    arena_deinit(&search.arena);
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

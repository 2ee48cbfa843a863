/* Follows each stream from one power event to the next. */
#include "analysis/power/power.h"
#include "base/order.h"

/* The state of one stream. A stop is an EXSTOP with no MWAIT or PWRE before it. */
struct follower {
    struct residency residency;
    struct selected_clock clock;
    uint64_t segment;    /* That of the last step. */
    uint64_t end_time;   /* The end of the last batch if it is in that segment, or 0. */
    size_t frequency;    /* The index of the present frequency, if there is any. */
    bool has_begun;      /* There has been a step. */
    bool is_after_break; /* The last step was a break in the trace. */

    bool is_asleep;
    bool is_stopped;      /* There has been a stop, which becomes a sleep if a PWRX follows. */
    bool stop_is_counted; /* It is in `other_stops`, from which that PWRX must take it. */
    uint64_t sleep_start;
    uint64_t sleep_time;    /* The selected nanoseconds since then. */
    size_t sleep_frequency; /* The index of the frequency at which the sleep began. */
};

struct followers {
    struct follower *by_stream;
    uint64_t errors;
    struct sleep_visitor visitor; /* It may be all zeros. */
};

static void add_time(struct follower *follower, uint64_t time)
{
    struct residency *residency = &follower->residency;
    uint64_t duration = selected_clock_advance(&follower->clock, time);
    if (!residency->frequencies.count)
        return;
    residency->time += duration;
    residency->frequencies.items[follower->frequency].time += duration;
    follower->sleep_time += duration;
}

/* Ends a sleep whose PWRX is not in the trace, so its state and its length are unknown. */
static void abandon_sleep(struct follower *follower, bool is_selected)
{
    follower->residency.unpaired_sleeps += follower->is_asleep && is_selected;
    follower->is_asleep = follower->is_stopped = false;
}

static bool change_frequency(struct follower *follower, const struct batch_view *view,
                             const struct mark *mark, bool is_selected)
{
    struct residency *residency = &follower->residency;
    size_t index = 0;
    while (index < residency->frequencies.count &&
           residency->frequencies.items[index].ratio != mark->ratio)
        index++;
    struct frequency_residency fresh = {mark->ratio, mark_megahertz(view, mark), 0, 0, 0};
    if (index == residency->frequencies.count && !vec_push(&residency->frequencies, fresh))
        return false;
    follower->frequency = index;
    residency->frequencies.items[index].entries += is_selected;
    return true;
}

/* Returns whether this has ended a sleep of which something is selected. */
static bool wake(struct follower *follower, struct sleep_state state, bool is_selected)
{
    struct residency *residency = &follower->residency;
    struct sleep_residency *sleep = &residency->sleeps[state.c_state];
    if (follower->is_stopped) {
        residency->other_stops -= follower->stop_is_counted;
        follower->is_asleep = true;
    }
    if (follower->is_asleep) {
        struct frequency_residency *during =
            &residency->frequencies.items[follower->sleep_frequency];
        during->asleep = MIN(during->asleep + follower->sleep_time, during->time);
        sleep->time += follower->sleep_time;
        sleep->longest = MAX(sleep->longest, follower->sleep_time);
    }
    if (is_selected) {
        uint64_t reasons = state.wake_reason;
        for (unsigned reason = 0; reason < WAKE_UNSTATED; reason++)
            residency->wakes[reason] += reasons >> reason & 1;
        residency->wakes[WAKE_UNSTATED] += !reasons;
        residency->unpaired_sleeps += !follower->is_asleep;
        sleep->entries++;
    }
    bool has_slept = follower->is_asleep && (is_selected || follower->sleep_time);
    follower->is_asleep = follower->is_stopped = false;
    return has_slept;
}

/*
 * Follows a power event, and returns what wake() does. A second PWRE without an MWAIT only takes
 * the same sleep deeper.
 */
static bool follow_sleep(struct follower *follower, const struct step *step, bool is_selected)
{
    if (step->kinds & (STEP_MWAIT | STEP_ERROR))
        abandon_sleep(follower, is_selected);
    if (step->kinds & (STEP_MWAIT | STEP_PWRE | STEP_EXSTOP) && !follower->is_asleep) {
        follower->is_asleep = step->kinds & (STEP_MWAIT | STEP_PWRE);
        follower->is_stopped = !follower->is_asleep;
        follower->stop_is_counted = follower->is_stopped && is_selected;
        follower->residency.other_stops += follower->stop_is_counted;
        follower->sleep_start = follower->clock.now;
        follower->sleep_time = 0;
        follower->sleep_frequency = follower->frequency;
    }
    return step->kinds & STEP_PWRX && wake(follower, sleep_of_pwrx(step->pwrx), is_selected);
}

static struct error *take_step(struct follower *follower, struct sleep_visitor visitor,
                               const struct batch_view *view, const struct mark *mark,
                               bool is_selected)
{
    uint64_t time = mark_time(view, mark);
    /* Nothing is known of the time in which trace is missing, so it counts for no frequency. */
    if (follower->has_begun &&
        (mark->context->segment != follower->segment || follower->is_after_break)) {
        selected_clock_advance(&follower->clock, time);
        abandon_sleep(follower, is_selected);
    }
    follower->segment = mark->context->segment;
    follower->is_after_break = step_is_break(mark->step);
    add_time(follower, time);
    if ((mark->step->kinds & STEP_CBR || !follower->has_begun) &&
        !change_frequency(follower, view, mark, is_selected && mark->step->kinds & STEP_CBR))
        return error_no_memory();
    follower->has_begun = true;
    if (follow_sleep(follower, mark->step, is_selected) && visitor.visit)
        return visitor.visit(visitor.context, view, mark, follower->sleep_start);
    return NULL;
}

static struct error *take_batch(void *context, const struct batch_view *view)
{
    struct followers *followers = context;
    struct follower *follower = &followers->by_stream[batch_stream_index(view)];
    const struct mark *end = vec_last(&view->batch->marks);
    for (const struct mark *mark = view->batch->marks.items; mark < end; mark++) {
        if (mark->step) {
            bool is_selected = stream_pass_selects(view, mark);
            followers->errors += is_selected && step_counts_as_gap(mark->step);
            TRY(take_step(follower, followers->visitor, view, mark, is_selected));
        }
        follower->end_time =
            mark->context->segment == follower->segment && !follower->is_after_break
                ? mark_time(view, mark)
                : 0;
    }
    return NULL;
}

static int compare_frequencies(const void *first, const void *second)
{
    const struct frequency_residency *a = first, *b = second;
    return COMPARE(b->ratio, a->ratio);
}

/* Ends a stream, and keeps only what was selected. Returns whether that is anything. */
static bool finish(struct follower *follower)
{
    struct residency *residency = &follower->residency;
    add_time(follower, follower->end_time);
    size_t kept = 0;
    vec_for_each (frequency, &residency->frequencies) {
        if (frequency->time || frequency->entries)
            residency->frequencies.items[kept++] = *frequency;
    }
    residency->frequencies.count = kept;
    vec_sort(&residency->frequencies, compare_frequencies);

    abandon_sleep(follower, follower->sleep_time > 0);
    uint64_t events = residency->unpaired_sleeps + residency->other_stops;
    for (size_t i = 0; i < WAKE_REASONS; i++)
        events += residency->wakes[i];
    return kept || events;
}

static struct error *follow_streams(struct power *power, const struct decode_setup *setup,
                                    const struct pass_options *options,
                                    struct sleep_visitor visitor, struct pass_totals *totals)
{
    const struct recording *recording = setup->recording;
    struct followers followers = {calloc(recording->stream_count + 1, sizeof(struct follower)), 0,
                                  visitor};
    if (!followers.by_stream || !vec_reserve(&power->residencies, recording->stream_count)) {
        free(followers.by_stream);
        return error_no_memory();
    }
    for (size_t i = 0; i < recording->stream_count; i++) {
        followers.by_stream[i].residency.stream = &recording->streams[i];
        selected_clock_init(setup, options->selection, &recording->streams[i],
                            &followers.by_stream[i].clock);
    }

    struct error *error =
        pass_run_streams(setup, options, &(struct stream_visitor){&followers, take_batch}, totals);
    for (size_t i = 0; i < recording->stream_count; i++) {
        struct follower *follower = &followers.by_stream[i];
        if (finish(follower))
            power->residencies.items[power->residencies.count++] = follower->residency;
        else
            vec_deinit(&follower->residency.frequencies);
    }
    totals->gaps += followers.errors;
    free(followers.by_stream);
    return error;
}

struct error *power_find_residencies(struct power *power, const struct decode_setup *setup,
                                     const struct pass_options *options, struct pass_totals *totals)
{
    return follow_streams(power, setup, options, (struct sleep_visitor){0}, totals);
}

struct error *power_visit_sleeps(const struct recording *recording,
                                 const struct pass_options *options, struct sleep_visitor visitor)
{
    struct decode_options wanted = {
        .wanted = STEP_POWER | STEP_ERROR, .reports_all_gaps = true, .settings = options->settings};
    struct decode_setup setup;
    struct power power = {0};
    struct error *error = decode_setup_init(recording, &wanted, options->notes, &setup);
    if (!error)
        error = follow_streams(&power, &setup, options, visitor, &(struct pass_totals){0});
    power_question_ops.destroy(&power);
    decode_setup_deinit(&setup);
    return error;
}

/*
 * Tells which differences between two recordings are more than two runs of one build would have.
 *
 * Counts are nearly the same in every run, and times are not. So a time is taken as a count times a
 * pace. What the count explains is a change. A new pace is one only if it is beyond what a busy
 * machine does to the same code.
 */
#include "analysis/diff/diff.h"

#include <math.h>

#define COUNT_NOISE 0.02  /* Addresses and hash seeds change a function's counts about so much. */
#define LEAST_SHARE 0.001 /* A smaller part of the whole is not worth a row. */
#define PACE_NOISE 2.0    /* Neighbours in the core and in the caches slow code by up to this. */
#define FAR_PACE 10.0     /* They do not slow it so much even for a moment. */
#define WAIT_NOISE 4.0    /* The kernel and devices vary more. */

/* These times are in nanoseconds. */
enum {
    LEAST_TIME = 100000,       /* A few interrupts take so long. */
    LEAST_SLOWING = 500000,    /* For so long, code may be slower than PACE_NOISE allows. */
    LEAST_INCIDENT = 50000000, /* A single wait may be longer by so much, for a busy disk or CPU. */
    LEAST_LONGER_WAIT = 20000, /* A system call may take so much longer if it wakes another CPU. */
    ENOUGH_WAITS = 8,          /* So many have a typical length. */
};

/* What was done in one recording, and how long that took. */
struct work {
    double count;
    double time;
};

static double pace_of(struct work work)
{
    return work.time / fmax(work.count, 1);
}

static bool differ_by(double a, double b, double factor)
{
    return a > b * factor || b > a * factor;
}

/* Returns as much of a change as a measured difference bears out. */
static double within(double change, double difference)
{
    return fmin(fmax(change, fmin(difference, 0)), fmax(difference, 0));
}

/* Returns as much of the difference in time as the difference in the counts explains. */
static double explained_by_count(struct work before, struct work after)
{
    double difference = after.time - before.time;
    if (!differ_by(before.count, after.count, 1 + COUNT_NOISE))
        return 0;
    if (before.count == 0 || after.count == 0)
        return difference;
    return within((after.count - before.count) * fmin(pace_of(before), pace_of(after)), difference);
}

static double running_change(struct work before, struct work after)
{
    double difference = after.time - before.time;
    bool has_new_pace = differ_by(pace_of(before), pace_of(after), PACE_NOISE) &&
                        differ_by(before.time, after.time, PACE_NOISE);
    bool is_far = differ_by(before.time, after.time, FAR_PACE);
    return has_new_pace && fabs(difference) >= (is_far ? LEAST_TIME : LEAST_SLOWING)
               ? difference
               : explained_by_count(before, after);
}

static double waiting_of(struct cost cost)
{
    return (double)(cost.time - cost.busy);
}

/* Returns the geometric mean, which a few long waits hardly move. */
static double typical_wait(struct waits waits)
{
    return exp2((double)waits.octaves / (double)waits.count);
}

static double waiting_change(const struct diff_function *function)
{
    struct work work[DIFF_SIDES];
    for (enum diff_side side = 0; side < DIFF_SIDES; side++) {
        const struct diff_sum *sum = &function->sums[side];
        work[side] =
            (struct work){(double)MAX(sum->calls, (uint64_t)sum->is_present),
                          waiting_of(sum->self) - (double)function->waits[side].fault_time};
    }
    const struct waits *waits = function->waits;
    double difference = work[AFTER].time - work[BEFORE].time;
    bool are_all_longer =
        MIN(waits[BEFORE].count, waits[AFTER].count) >= ENOUGH_WAITS &&
        differ_by(typical_wait(waits[BEFORE]), typical_wait(waits[AFTER]), WAIT_NOISE);
    if (differ_by(pace_of(work[BEFORE]), pace_of(work[AFTER]), WAIT_NOISE) &&
        fabs(pace_of(work[AFTER]) - pace_of(work[BEFORE])) >= LEAST_LONGER_WAIT &&
        fabs(difference) >= (are_all_longer ? LEAST_TIME : LEAST_INCIDENT))
        return difference;
    return explained_by_count(work[BEFORE], work[AFTER]);
}

/* What a fault costs depends on the state of the machine's memory, so only their count tells. */
static double fault_change(const struct waits waits[DIFF_SIDES])
{
    return explained_by_count(
        (struct work){(double)waits[BEFORE].faults, (double)waits[BEFORE].fault_time},
        (struct work){(double)waits[AFTER].faults, (double)waits[AFTER].fault_time});
}

static int64_t rounded(double value)
{
    return (int64_t)fmax(fmin(round(value), 0x1p62), -0x1p62);
}

static struct work running_of(struct cost cost)
{
    return (struct work){(double)cost.instructions, (double)cost.busy};
}

/* Returns the greater of the shares that some instructions and some time are of the whole. */
static double weigh(const struct diff *diff, double instructions, double time)
{
    const struct cost *before = &diff->recordings[BEFORE].cost;
    const struct cost *after = &diff->recordings[AFTER].cost;
    double weight = 0;
    if (diff->options.metric != METRIC_TIME)
        weight =
            fabs(instructions) / (double)MAX(MAX(before->instructions, after->instructions), 1U);
    /* Idle time is left out of the whole, since it would make every change in time seem small. */
    if (diff->options.metric != METRIC_INSTRUCTIONS && diff->has_time)
        weight = fmax(weight, fabs(time) / (double)MAX(MAX(before->busy, after->busy), 1U));
    return weight >= LEAST_SHARE ? weight : 0;
}

/* How often and how long threads wait for each other depends on when each gets a CPU. */
static double most_lost(const struct diff_recording *before, const struct diff_recording *after)
{
    double difference = (double)after->lost - (double)before->lost;
    if (MAX(before->threads, after->threads) > 1 &&
        !differ_by((double)(before->cost.busy + before->lost),
                   (double)(after->cost.busy + after->lost), WAIT_NOISE))
        return within(difference - ((double)after->idle - (double)before->idle), difference);
    return difference;
}

void diff_judge(struct diff *diff)
{
    double running = 0;
    double waiting = 0;
    vec_for_each (each, &diff->functions) {
        struct diff_function *function = *each;
        struct work before = running_of(function->sums[BEFORE].self);
        struct work after = running_of(function->sums[AFTER].self);
        struct change *change = &function->change;
        if (differ_by(before.count, after.count, 1 + COUNT_NOISE))
            change->instructions = rounded(after.count - before.count);
        if (diff->has_time) {
            change->running = rounded(running_change(before, after));
            change->waiting = rounded(waiting_change(function) + fault_change(function->waits));
        }
        function->weight = weigh(diff, (double)change->instructions,
                                 (double)change->running + (double)change->waiting);
        running += (double)change->running;
        waiting += (double)change->waiting;
    }
    vec_for_each (path, &diff->paths)
        path->weight = weigh(diff, (double)path->total.instructions, (double)path->total.time);

    struct work before = running_of(diff->recordings[BEFORE].cost);
    struct work after = running_of(diff->recordings[AFTER].cost);
    running = within(running, after.time - before.time);
    waiting = within(waiting, most_lost(&diff->recordings[BEFORE], &diff->recordings[AFTER]));
    diff->change = (struct change){rounded(after.count - before.count),
                                   fabs(running) >= LEAST_TIME ? rounded(running) : 0,
                                   fabs(waiting) >= LEAST_TIME ? rounded(waiting) : 0};
}

static double share_of(double change, uint64_t before)
{
    return change == 0 ? 0 : change / (double)before;
}

double diff_growth(const struct diff *diff, enum diff_metric metric)
{
    const struct cost *before = &diff->recordings[BEFORE].cost;
    if (metric == METRIC_INSTRUCTIONS)
        return share_of((double)diff->change.instructions, before->instructions);
    /* A program that is idle for long must not hide that the work takes longer. */
    double running = share_of((double)diff->change.running, before->busy);
    double all = share_of((double)diff->change.running + (double)diff->change.waiting,
                          before->busy + diff->recordings[BEFORE].lost);
    return running > 0 || all > 0 ? fmax(running, all) : fmin(running, all);
}

bool diff_exceeds_limit(const struct diff *diff, enum diff_metric metric)
{
    const struct diff_options *options = &diff->options;
    return options->has_limit && (options->metric == metric || options->metric == METRIC_BOTH) &&
           diff_growth(diff, metric) > options->limit;
}

bool diff_median_has_changed(const struct diff *diff)
{
    struct work work[DIFF_SIDES];
    for (enum diff_side side = 0; side < DIFF_SIDES; side++) {
        const struct diff_recording *recording = &diff->recordings[side];
        const struct call_group *all = &recording->summary.all;
        work[side] = (struct work){(double)mean_of(all->spent.cost.instructions, all->calls),
                                   (double)summary_quantile(&recording->summary, 500)};
    }
    return explained_by_count(work[BEFORE], work[AFTER]) != 0 ||
           differ_by(work[BEFORE].time, work[AFTER].time, PACE_NOISE);
}

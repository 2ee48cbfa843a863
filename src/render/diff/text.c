#include <math.h>
#include <stdio.h>

#include "render/diff/common.h"
#include "render/grid.h"
#include "render/latency/findings.h"

#define LEAST_GROWTH 0.005 /* Less than this rounds to nothing in the verdict. */

enum {
    USUAL_FUNCTIONS = 12,
    USUAL_PATHS = 3,
    PATH_WIDTH = 80,
};

struct writer {
    const struct diff *diff;
    struct terminal terminal;
    bool is_verbose;
    bool has_left_out;
    struct text *out;
};

typedef struct human formatter(uint64_t value);

/* Gives "+12.5%", or "x40" for what has more than tripled. */
static struct human human_growth(double share)
{
    struct human human;
    if (isinf(share))
        snprintf(human.text, sizeof(human.text), "new");
    else if (share >= 2)
        snprintf(human.text, sizeof(human.text), share < 9 ? "x%.1f" : "x%.0f", share + 1);
    else
        snprintf(human.text, sizeof(human.text), "%+.1f%%", 100 * share);
    return human;
}

static struct human growth_between(uint64_t before, uint64_t after)
{
    if (before == after)
        return (struct human){""};
    return human_growth(before ? (double)after / (double)before - 1 : INFINITY);
}

static void add_difference(struct grid *grid, formatter *format, uint64_t before, uint64_t after)
{
    if (before == after)
        grid_add(grid, "");
    else
        grid_printf(grid, "%c%s", after > before ? '+' : '-',
                    format(MAX(before, after) - MIN(before, after)).text);
}

static void describe_growth(const char *subject, double share, struct text *text)
{
    if (fabs(share) < LEAST_GROWTH)
        text_printf(text, "%s did not change", subject);
    else if (share >= 2)
        text_printf(text, "%s grew %.1f times", subject, share + 1);
    else
        text_printf(text, "%s %s by %.1f%%", subject, share > 0 ? "grew" : "fell",
                    100 * fabs(share));
}

static void write_verdict(struct writer *writer)
{
    const struct diff *diff = writer->diff;
    double time = diff_growth(diff, METRIC_TIME);
    struct text text = {0};
    describe_growth("instructions", diff_growth(diff, METRIC_INSTRUCTIONS), &text);
    if (diff->has_time) {
        describe_growth(", and time", time, &text);
        text_add_string(&text, fabs(time) < LEAST_GROWTH ? " beyond noise" : "");
    }
    text_add_char(&text, '.');
    const struct diff_function *first = diff->functions.items[0];
    if (first->weight >= 2 * LEAST_GROWTH)
        text_printf(&text, " The largest change is in %s.", short_name(first->name).text);
    terminal_say(&writer->terminal, STYLE_HEADING, writer->out, "Verdict: %s", text_string(&text));
    writer->out->failed |= text.failed;
    text_deinit(&text);
    if (!diff->has_time) {
        terminal_say(
            &writer->terminal, STYLE_FAINT, writer->out,
            "Times are not compared: both need timestamps, from the same source and event.");
    }
}

static void add_measure(struct grid *grid, formatter *format, uint64_t before, uint64_t after,
                        bool is_noise, const char *name)
{
    grid_add(grid, format(before).text);
    grid_add(grid, format(after).text);
    grid_add(grid, growth_between(before, after).text);
    grid_printf(grid, "%s%s", name, is_noise && before != after ? " (within noise)" : "");
}

static const struct grid_column measure_columns[] = {{"before", GRID_NUMBER, 0},
                                                     {"after", GRID_NUMBER, 0},
                                                     {"change", GRID_NUMBER, 0},
                                                     {"", GRID_TEXT, 0}};

static void write_whole(struct writer *writer)
{
    const struct diff *diff = writer->diff;
    const struct diff_recording *before = &diff->recordings[BEFORE];
    const struct diff_recording *after = &diff->recordings[AFTER];
    struct grid grid = {measure_columns, ARRAY_SIZE(measure_columns), .indent = 2};
    add_measure(&grid, human_count, before->cost.instructions, after->cost.instructions, false,
                "instructions");
    add_measure(&grid, human_count, before->calls, after->calls, false, "calls");
    if (diff->has_time) {
        add_measure(&grid, human_duration, before->cost.busy, after->cost.busy,
                    !diff->change.running, "time in traced code");
        add_measure(&grid, human_duration, before->lost, after->lost, !diff->change.waiting,
                    "time in the kernel, or with all threads asleep");
    }
    grid_print(&grid, &writer->terminal, writer->out);
}

static void write_latency(struct writer *writer)
{
    const struct diff *diff = writer->diff;
    const struct latency_summary *before = &diff->recordings[BEFORE].summary;
    const struct latency_summary *after = &diff->recordings[AFTER].summary;
    const struct latency_summary *named = after->subjects.count ? after : before;
    text_add_char(writer->out, '\n');
    terminal_say(&writer->terminal, STYLE_HEADING, writer->out, "The calls of %s",
                 short_name(named->subjects.items[0].function->name).text);

    struct grid grid = {measure_columns, ARRAY_SIZE(measure_columns), .indent = 2};
    add_measure(&grid, human_count, before->all.calls, after->all.calls, false, "whole calls");
    if (before->all.calls && after->all.calls) {
        add_measure(&grid, human_count,
                    mean_of(before->all.spent.cost.instructions, before->all.calls),
                    mean_of(after->all.spent.cost.instructions, after->all.calls), false,
                    "instructions in the mean call");
        for (size_t i = 0; diff_has_lengths(diff) && i < ARRAY_SIZE(latency_quantiles); i++) {
            unsigned rank = latency_quantiles[i].thousandths;
            add_measure(&grid, diff->has_time ? human_duration : human_count,
                        summary_quantile(before, rank), summary_quantile(after, rank),
                        rank == 500 && !diff_median_has_changed(diff), latency_quantiles[i].name);
        }
    }
    grid_print(&grid, &writer->terminal, writer->out);
}

static void add_function(struct grid *grid, const struct diff *diff,
                         const struct diff_function *function)
{
    const struct diff_sum *before = &function->sums[BEFORE];
    const struct diff_sum *after = &function->sums[AFTER];
    bool is_noise = !function->change.running && !function->change.waiting;
    grid_add(grid, diff->has_time ? human_duration(after->self.time).text : "");
    if (!diff->has_time)
        grid_add(grid, "");
    else if (is_noise)
        grid_add(grid, "~");
    else
        add_difference(grid, human_duration, before->self.time, after->self.time);
    grid_add(grid, human_count(after->self.instructions).text);
    add_difference(grid, human_count, before->self.instructions, after->self.instructions);
    grid_add(grid, human_count(after->calls).text);
    add_difference(grid, human_count, before->calls, after->calls);
    grid_add(grid, function->name);
    grid_add(grid, function->module->name);
    grid_add(grid, !before->is_present ? "new" : !after->is_present ? "vanished" : "");
}

static void write_functions(struct writer *writer)
{
    static const struct grid_column columns[] = {
        {"time", GRID_NUMBER, 0},   {"change", GRID_NUMBER, 0}, {"instructions", GRID_NUMBER, 0},
        {"change", GRID_NUMBER, 0}, {"calls", GRID_NUMBER, 0},  {"change", GRID_NUMBER, 0},
        {"function", GRID_NAME, 0}, {"dso", GRID_TEXT, 1},      {"", GRID_WHOLE, 0},
    };
    const struct diff *diff = writer->diff;
    struct grid grid = {columns, ARRAY_SIZE(columns), .indent = 2};
    size_t shown = 0;
    vec_for_each (each, &diff->functions) {
        const struct diff_sum *sums = (*each)->sums;
        bool differs = sums[BEFORE].calls != sums[AFTER].calls ||
                       sums[BEFORE].self.instructions != sums[AFTER].self.instructions;
        if (!differs && (*each)->weight == 0)
            continue;
        if (!writer->is_verbose && ((*each)->weight == 0 || shown == USUAL_FUNCTIONS)) {
            writer->has_left_out = true;
            break;
        }
        add_function(&grid, diff, *each);
        shown++;
    }
    text_add_char(writer->out, '\n');
    terminal_say(&writer->terminal, shown ? STYLE_HEADING : STYLE_PLAIN, writer->out,
                 shown ? "Each function's own code, afterwards (~ is within noise)"
                       : "No function changed by more than noise.");
    grid_print(&grid, &writer->terminal, writer->out);
}

static void write_paths(struct writer *writer, enum diff_side side)
{
    static const struct grid_column columns[] = {{"time", GRID_NUMBER, 0},
                                                 {"instructions", GRID_NUMBER, 0},
                                                 {"calls", GRID_NUMBER, 0},
                                                 {"path", GRID_PATH, 0}};
    struct grid grid = {columns, ARRAY_SIZE(columns), .indent = 2};
    struct name_path names = {0};
    struct text steps = {0};
    size_t shown = 0;
    vec_for_each (path, &writer->diff->paths) {
        if (path->side != side)
            continue;
        if (!writer->is_verbose && (path->weight == 0 || shown == USUAL_PATHS)) {
            writer->has_left_out = true;
            break;
        }
        writer->out->failed |= !diff_stack_names(path->stack, &names);
        steps.size = 0;
        text_add_last_steps(&steps, &names, PATH_WIDTH);
        grid_add(&grid, writer->diff->has_time ? human_duration(path->total.time).text : "");
        grid_add(&grid, human_count(path->total.instructions).text);
        grid_add(&grid, human_count(path->calls).text);
        grid_add(&grid, text_string(&steps));
        shown++;
    }
    if (shown) {
        text_add_char(writer->out, '\n');
        terminal_say(&writer->terminal, STYLE_HEADING, writer->out, "%s paths, with their callees",
                     side == AFTER ? "New" : "Vanished");
    }
    grid_print(&grid, &writer->terminal, writer->out);
    writer->out->failed |= steps.failed;
    text_deinit(&steps);
    vec_deinit(&names.names);
}

void diff_write_verdict(const struct diff *diff, struct text *out)
{
    write_verdict(&(struct writer){diff, .out = out});
}

struct error *diff_write_text(const void *state, const struct answer_context *context,
                              struct text *out)
{
    const struct diff *diff = state;
    TRY(diff_expect_function(diff, context->functions));
    struct writer writer = {
        diff, context->is_verbose ? *context->terminal : terminal_within_screen(context->terminal),
        context->is_verbose, .out = out};
    write_verdict(&writer);
    write_whole(&writer);
    if (diff->options.function)
        write_latency(&writer);
    write_functions(&writer);
    write_paths(&writer, AFTER);
    write_paths(&writer, BEFORE);
    if (writer.has_left_out)
        terminal_say(&writer.terminal, STYLE_FAINT, out, "-v shows the smaller differences.");
    return NULL;
}

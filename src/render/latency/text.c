#include <inttypes.h>

#include "render/latency/findings.h"

enum {
    BAR_WIDTH = 40,
    MOST_CALLEES = 10,
    MOST_SUBJECTS = 4,
    MOST_LEFT_OUT_ROWS = 3,
    FEW_TICKS = 4, /* A median of fewer ticks of the clock says little. */
};

static const char *const reasons[] = {
    [REMARK_UNWOUND] = "",
    [REMARK_START_UNSEEN] = "whose start is not in the trace",
    [REMARK_END_UNSEEN] = "whose end is not in the trace",
    [REMARK_SPANS_GAP] = "with a gap inside",
};

static void write_subjects(const struct page *page)
{
    static const struct grid_column columns[] = {
        {"calls", GRID_NUMBER, 0}, {"function", GRID_NAME, 0}, {"to choose it", GRID_WHOLE, 0}};
    struct grid grid = INDENTED_GRID(columns);
    size_t count = page->summary->subjects.count;
    size_t listed = page->is_verbose ? count : MIN(count, (size_t)MOST_SUBJECTS);
    for (size_t i = 0; i < listed; i++) {
        const struct subject *subject = &page->summary->subjects.items[i];
        grid_add(&grid, human_count(subject->calls).text);
        grid_add(&grid, subject->function->name);
        if (subject->function->host)
            grid_printf(&grid, "in %s", short_name(subject->function->host->name).text);
        else
            grid_printf(&grid, "%s:0x%" PRIx64, subject->function->module->name,
                        subject->function->entry);
    }
    grid_print(&grid, page->terminal, page->text);
    if (count > listed)
        SAY(page, "  and %s more, which -v lists", human_count(count - listed).text);
}

static void write_title(const struct page *page)
{
    const struct latency_summary *summary = page->summary;
    uint64_t calls = summary->all.calls;
    if (summary->subjects.count > 1) {
        SAY_IN(page, STYLE_HEADING, "%s call%s of %zu functions", human_count(calls).text,
               plural(calls), summary->subjects.count);
        write_subjects(page);
    } else {
        SAY_IN(page, STYLE_HEADING, "%s in %s: %s call%s",
               page->is_verbose ? page->findings->name : short_name(page->findings->name).text,
               summary->subjects.items[0].function->module->name, human_count(calls).text,
               plural(calls));
    }
}

static void write_stays(const struct page *page)
{
    uint64_t stays = 0;
    vec_for_each (subject, &page->summary->subjects)
        stays += subject->function->is_inlined ? subject->calls : 0;
    if (stays) {
        SAY(page,
            "Where it was inlined, each stay in its code counts as a call, with all that it calls: "
            "%s here. The compiler may have cut one call into several stays, or joined several.",
            human_count(stays).text);
    }
}

static void write_remarks(const struct page *page)
{
    write_stays(page);
    const uint64_t *remarks = page->findings->latency->sums.remarks;
    for (size_t i = REMARK_START_UNSEEN; i < REMARK_COUNT; i++) {
        if (remarks[i]) {
            SAY_IN(page, STYLE_WARNING, "Left out: %s call%s %s.", human_count(remarks[i]).text,
                   plural(remarks[i]), reasons[i]);
        }
    }
    if (remarks[REMARK_UNWOUND]) {
        SAY(page, "%s of the calls ended by an exception or a longjmp.",
            human_count(remarks[REMARK_UNWOUND]).text);
    }
    if (page->summary->self.count > page->summary->all.calls)
        SAY(page, "It is recursive: each call includes those nested in it.");
    if (!page->has_time)
        SAY(page, "The trace has no timestamps, so calls are measured in instructions.");
}

static void write_resolution(const struct page *page)
{
    struct trace_clock clock = page->findings->latency->basis.clock;
    uint64_t median = summary_quantile(page->summary, 500);
    if (page->summary->all.calls == 0)
        return;
    if (clock.kind == CLOCK_SYNC_POINTS) {
        SAY_IN(page, STYLE_WARNING,
               "The clock ticks only at sync points and where tracing resumes, so the time "
               "of a short call says little. Record with the term mtc or cyc, as in "
               "-e intel_pt/cyc/u.");
    } else if (median < FEW_TICKS * clock.resolution && clock.resolution > 1) {
        SAY_IN(page, STYLE_WARNING,
               "The clock's resolution is %s, which is coarse for these calls: trust the "
               "means and the instructions, or record with %s.",
               human_duration(clock.resolution).text,
               clock.kind == CLOCK_CYCLES ? "a lower cyc_thresh"
                                          : "a lower mtc_period or with -e intel_pt/cyc/u");
    }
}

static void write_quantiles(const struct page *page)
{
    const struct call_group *all = &page->summary->all;
    struct grid_column columns[QUANTILE_COUNT + 1] = {[QUANTILE_COUNT] = {"mean", GRID_NUMBER, 1}};
    struct grid grid = INDENTED_GRID(columns);
    for (size_t i = 0; i < QUANTILE_COUNT; i++) {
        const struct quantile *quantile = &latency_quantiles[i];
        bool is_vital = quantile->thousandths % 500 == 0;
        columns[i] = (struct grid_column){quantile->name, GRID_NUMBER, is_vital ? 0 : 2};
        uint64_t length = summary_quantile(page->summary, quantile->thousandths);
        grid_add(&grid, human_length(page->findings, length).text);
    }
    uint64_t sum =
        latency_length(page->findings->latency, all->spent.cost.time, all->spent.cost.instructions);
    grid_add(&grid, human_length(page->findings, mean_of(sum, all->calls)).text);
    text_add_char(page->text, '\n');
    grid_print(&grid, page->terminal, page->text);
}

/* Draws the histogram. A run of empty rows is drawn as one, which covers their whole range. */
static void write_histogram(const struct page *page)
{
    static const struct grid_column columns[] = {{"from", GRID_NUMBER, 0},
                                                 {"below", GRID_NUMBER, 0},
                                                 {"calls", GRID_NUMBER, 0},
                                                 {"", GRID_BAR, 0}};
    struct grid grid = INDENTED_GRID(columns);
    uint64_t most = 0;
    vec_for_each (row, &page->summary->histogram)
        most = MAX(most, row->calls);
    vec_for_each (row, &page->summary->histogram) {
        grid_add(&grid, human_length(page->findings, row->from).text);
        while (row < vec_last(&page->summary->histogram) && !row[0].calls && !row[1].calls)
            row++;
        grid_add(&grid, human_length(page->findings, row->below).text);
        grid_add(&grid, human_count(row->calls).text);
        grid_add_bar(&grid, row->calls, most, BAR_WIDTH);
    }
    text_add_char(page->text, '\n');
    grid_print(&grid, page->terminal, page->text);
}

static void add_share_of_time(const struct page *page, struct grid *grid, uint64_t time,
                              const char *what)
{
    const struct call_group *all = &page->summary->all;
    grid_add(grid, human_share(time, all->spent.cost.time).text);
    grid_add(grid, human_duration(mean_of(time, all->calls)).text);
    grid_add(grid, what);
}

static void write_waits(const struct page *page)
{
    static const struct grid_column columns[] = {
        {"share", GRID_NUMBER, 0}, {"per call", GRID_NUMBER, 0}, {"where", GRID_TEXT, 0}};
    if (!page->has_time)
        return;
    struct grid grid = INDENTED_GRID(columns);
    const struct spending *spent = &page->summary->all.spent;
    bool has_switches = page->findings->latency->basis.has_switches;
    uint64_t untraced = untraced_time(spent);

    add_share_of_time(page, &grid, spent->cost.busy, "on CPU, in traced code");
    if (has_switches) {
        add_share_of_time(page, &grid, untraced - spent->switched_out.time,
                          "on CPU, in the kernel or other untraced code");
        add_share_of_time(page, &grid, spent->switched_out.time, "off CPU, switched out");
    } else {
        add_share_of_time(page, &grid, untraced, "off CPU or in the kernel");
    }
    if (spent->parked)
        add_share_of_time(page, &grid, spent->parked, "parked, while other coroutines ran");
    begin_section(page, "On and off CPU");
    grid_print(&grid, page->terminal, page->text);
    if (!has_switches && untraced)
        SAY(page, "  Which of the two cannot be told: %s.",
            page->findings->totals->time_is_modelled ? "the software source sees no switches"
                                                     : "that takes record --switch-events");
}

static void add_callee(const struct page *page, struct grid *grid, struct tally tally,
                       const char *name, const struct module *module)
{
    const struct latency *latency = page->findings->latency;
    const struct call_group *all = &page->summary->all;
    uint64_t whole = latency_length(latency, all->spent.cost.time, all->spent.cost.instructions);
    grid_add(grid,
             human_share(latency_length(latency, tally.time, tally.instructions), whole).text);
    grid_add(grid, page->has_time ? human_duration(mean_of(tally.time, all->calls)).text : "");
    grid_add(grid,
             tally.time > tally.busy ? human_share(tally.time - tally.busy, tally.time).text : "");
    grid_add(grid, human_count(mean_of(tally.instructions, all->calls)).text);
    grid_add(grid, module ? human_count(tally.count).text : "");
    grid_add(grid, name);
    grid_add(grid, module ? module->name : "");
}

static void write_callees(const struct page *page)
{
    static const struct grid_column columns[] = {
        {"share", GRID_NUMBER, 0},   {"time", GRID_NUMBER, 0},
        {"waiting", GRID_NUMBER, 3}, {"instructions", GRID_NUMBER, 2},
        {"calls", GRID_NUMBER, 1},   {"callee", GRID_NAME, 0},
        {"dso", GRID_TEXT, 4},
    };
    struct grid grid = INDENTED_GRID(columns);
    const struct latency_summary *summary = page->summary;
    size_t listed = page->is_verbose ? SIZE_MAX : MOST_CALLEES;
    struct tally others = {0};
    add_callee(page, &grid, summary->self, "(self)", NULL);
    for (size_t i = 0; i < summary->callees.count; i++) {
        const struct callee_sum *callee = &summary->callees.items[i];
        const struct function *function = callee->path->function;
        if (i < listed)
            add_callee(page, &grid, callee->tally, function->name, function->module);
        else
            tally_add(&others, &callee->tally);
    }
    if (summary->callees.count > listed)
        add_callee(page, &grid, others, "(others)", NULL);
    begin_section(page, "By callee, in the mean call");
    grid_print(&grid, page->terminal, page->text);
}

static void write_slowest(const struct page *page)
{
    static const struct grid_column columns[] = {
        {"time", GRID_NUMBER, 0},  {"waiting", GRID_NUMBER, 2}, {"instructions", GRID_NUMBER, 1},
        {"--tid", GRID_NUMBER, 0}, {"--time", GRID_WHOLE, 0},
    };
    if (!page->findings->latency->sums.slowest.count)
        return;
    struct grid grid = INDENTED_GRID(columns);
    vec_for_each (call, &page->findings->latency->sums.slowest) {
        struct cost cost = call->spent.cost;
        grid_add(&grid, page->has_time ? human_duration(cost.time).text : "");
        grid_add(&grid, cost.time > cost.busy ? human_duration(cost.time - cost.busy).text : "");
        grid_add(&grid, human_count(cost.instructions).text);
        grid_printf(&grid, "%" PRId32, call->tid);
        grid_add(&grid, page->has_time ? time_range_of(call).text : "");
    }
    begin_section(page, page->has_time ? "The slowest calls" : "The longest calls");
    grid_print(&grid, page->terminal, page->text);
    page_suggest_calls(page, "  What they did: ", NULL);
}

/* Moves an argument to a command's line. That must stay one command, wherever it is broken. */
static void add_argument(const struct page *page, struct text *line, struct text *argument)
{
    size_t width = display_width(text_string(line), line->size) +
                   display_width(text_string(argument), argument->size) + strlen("  \\");
    if (page->terminal->width && width > page->terminal->width) {
        terminal_say(&(struct terminal){0}, STYLE_PLAIN, page->text, "%s \\", text_string(line));
        line->size = 0;
        text_add_string(line, "   ");
    }
    text_printf(line, " %s", text_string(argument));
    argument->size = 0;
}

void page_suggest_calls(const struct page *page, const char *lead, const struct timed_call *call)
{
    struct text line = {0};
    struct text argument = {0};
    text_printf(&line, "%sptscope calls", lead);
    if (page->input) {
        text_add_string(&argument, "-i ");
        text_add_quoted(&argument, page->input);
        add_argument(page, &line, &argument);
    }
    if (call && page->has_time) {
        text_printf(&argument, "--tid %" PRId32, call->tid);
        add_argument(page, &line, &argument);
        text_printf(&argument, "--time %s", time_range_of(call).text);
        add_argument(page, &line, &argument);
    }
    text_printf(&argument, "--slowest %zu ",
                call ? 1 : page->findings->latency->sums.slowest.count);
    text_add_quoted(&argument, page->findings->latency->options.name);
    add_argument(page, &line, &argument);
    terminal_say(&(struct terminal){0}, STYLE_PLAIN, page->text, "%s", text_string(&line));
    page->text->failed |= line.failed || argument.failed;
    text_deinit(&argument);
    text_deinit(&line);
}

static void write_long_left_out(const struct page *page)
{
    static const struct grid_column columns[] = {{"", GRID_NUMBER, 0},
                                                 {"--tid", GRID_NUMBER, 0},
                                                 {"--time", GRID_WHOLE, 1},
                                                 {"", GRID_TEXT, 2}};
    struct grid grid = INDENTED_GRID(columns);
    size_t count = page->summary->long_left_out;
    size_t listed = page->is_verbose ? count : MIN(count, (size_t)MOST_LEFT_OUT_ROWS);
    for (size_t i = 0; i < listed; i++) {
        const struct left_out_call *left_out = &page->findings->latency->sums.left_out.items[i];
        grid_printf(&grid, "at least %s", human_length(page->findings, left_out->call.length).text);
        grid_printf(&grid, "%" PRId32, left_out->call.tid);
        grid_add(&grid, page->has_time ? time_range_of(&left_out->call).text : "");
        grid_printf(&grid, "a call %s", reasons[left_out->reason]);
    }
    begin_section(page, page->summary->all.calls
                            ? "Left out, but already longer than 99% of the rest"
                            : "The longest of the calls that are left out");
    grid_print(&grid, page->terminal, page->text);
}

/* The sections after the verdict, in the order in which they are printed. */
static const struct {
    void (*write)(const struct page *page);
    unsigned priority; /* Those with the highest number are the first to go, and 0 never does. */
} sections[] = {
    {write_quantiles, 0}, {write_histogram, 2}, {write_callees, 3},
    {write_waits, 4},     {write_slowest, 1},
};

static size_t count_lines(const struct text *text, size_t start)
{
    size_t lines = 0;
    for (size_t i = start; i < text->size; i++)
        lines += text->data[i] == '\n';
    return lines;
}

static void write_sections(const struct page *page, unsigned last_priority)
{
    for (size_t i = 0; i < ARRAY_SIZE(sections); i++) {
        if (sections[i].priority <= last_priority)
            sections[i].write(page);
    }
}

/* Writes as many sections as fit a screen with what the text has from `start` on. */
static void write_sections_that_fit(const struct page *page, size_t start)
{
    const struct latency *latency = page->findings->latency;
    const unsigned all = ARRAY_SIZE(sections) - 1;
    /* A long list of the slowest calls has been asked for, so it does not count. */
    size_t room = SCREEN_LINES - 1 + latency->sums.slowest.count -
                  MIN(latency->sums.slowest.count, (size_t)USUAL_SLOWEST);
    size_t size = page->text->size;
    for (unsigned last = all;; last--) {
        page->text->size = size;
        write_sections(page, last);
        if (last < all)
            SAY_IN(page, STYLE_FAINT, "-v shows the rest.");
        if (page->is_verbose || last == 0 || count_lines(page->text, start) <= room)
            return;
    }
}

void latency_write_text(const struct findings *findings, const struct answer_context *context,
                        struct text *text)
{
    struct terminal screen = terminal_within_screen(context->terminal);
    const struct page page = {findings,
                              findings->summary,
                              context->is_verbose ? context->terminal : &screen,
                              text,
                              latency_has_time(findings->latency),
                              context->is_verbose,
                              .input = context->input};
    size_t start = text->size;
    write_title(&page);
    if (findings->comparison)
        page_write_verdict(&page);
    if (findings->summary->long_left_out)
        write_long_left_out(&page);
    size_t end = text->size;
    if (findings->comparison || findings->summary->long_left_out)
        text_add_char(text, '\n');
    size_t before_remarks = text->size;
    write_remarks(&page);
    if (!findings->comparison || page.is_verbose)
        write_resolution(&page);
    text->size = text->size == before_remarks ? end : text->size;
    if (findings->comparison && page.is_verbose)
        page_write_comparison(&page);
    if (findings->summary->all.calls)
        write_sections_that_fit(&page, start);
}

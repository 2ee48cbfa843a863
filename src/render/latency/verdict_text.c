/* The verdict of a comparison: each cause in a sentence, and the evidence for the first few. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "render/latency/findings.h"

enum {
    DETAILED_CAUSES = 2,
    LISTED_CAUSES = 5,
    LISTED_PATHS = 3,
    PATH_ROOM = 45, /* The columns that a line needs beside a path. */
};

static const char *const kind_names[] = {
    [CAUSE_PATH] = "another path",        [CAUSE_LOOP] = "more turns of a loop",
    [CAUSE_SLOWER] = "same code, slower", [CAUSE_FAULTS] = "page faults",
    [CAUSE_SYSTEM_CALL] = "system call",  [CAUSE_THREAD] = "another thread",
    [CAUSE_UNTRACED] = "untraced code",   [CAUSE_PARKED] = "parked",
};

static const char *const reasons[] = {
    [CAUSE_PATH] = "another path, through",
    [CAUSE_LOOP] = "more turns of a loop, in",
    [CAUSE_SLOWER] = "the same instructions running slower, in",
    [CAUSE_FAULTS] = "page faults, in",
    [CAUSE_SYSTEM_CALL] = "a system call, from",
    [CAUSE_THREAD] = "waiting for another thread, in",
    [CAUSE_UNTRACED] = "page faults, interrupts or code that a filter leaves out, in",
    [CAUSE_PARKED] = "waiting while other coroutines ran, in",
    [CAUSE_FREQUENCY] = "a lower frequency of the CPU",
    [CAUSE_PREEMPTED] = "preemption",
    [CAUSE_UNEXPLAINED] = "unknown, as with an interrupt or cold caches",
};

static size_t room_for_path(const struct page *page, size_t other_columns)
{
    size_t width = page->terminal->width;
    return width ? MAX(width, other_columns + 20) - other_columns : SIZE_MAX;
}

static const char *spell_path(const struct page *page, const struct path_finding *finding,
                              size_t width, struct text *line)
{
    struct name_path names = {0};
    line->size = 0;
    line->failed |= !path_names(page->findings, finding->path, &names);
    for (const struct part *step = finding->first_unusual; step->caller; step = step->caller)
        names.telling++;
    text_add_path(line, &names, width);
    if (!finding->path->caller)
        text_add_string(line, " (self)");
    vec_deinit(&names.names);
    return text_string(line);
}

static struct human human_weight(const struct cause *cause, double weight)
{
    uint64_t whole = (uint64_t)llround(fmax(weight, 0));
    return cause->weighs_time ? human_duration(whole) : human_count(whole);
}

static void add_row(struct grid *grid, const struct cause *cause, double extra, unsigned percent,
                    const char *kind, const char *where)
{
    if (percent == 0)
        return;
    grid_printf(grid, "+%s", human_weight(cause, extra).text);
    grid_printf(grid, "%u%%", percent);
    grid_add(grid, kind);
    grid_add(grid, where);
}

static void write_paths(const struct page *page, const struct cause *cause, struct text *line)
{
    const struct grid_column columns[] = {
        {cause->weighs_time ? "extra" : "instructions", GRID_NUMBER, 0},
        {"share", GRID_NUMBER, 0},
        {"kind", GRID_WHOLE, 1},
        {"where", GRID_PATH, 0},
    };
    size_t count =
        MIN(cause->paths.count, page->is_verbose ? (size_t)MOST_PATHS + 1 : LISTED_PATHS);
    double extras[MOST_PATHS + 3];
    unsigned percents[ARRAY_SIZE(extras)];
    for (size_t i = 0; i < count; i++)
        extras[i] = cause->paths.items[i].extra;
    extras[count] = cause->displaced;
    extras[count + 1] = cause_extra_elsewhere(cause, count);
    share_out(extras, count + 2, 100, percents);

    struct grid grid = INDENTED_GRID(columns);
    for (size_t i = 0; i < count; i++) {
        const struct path_finding *finding = &cause->paths.items[i];
        add_row(&grid, cause, extras[i], percents[i], kind_names[finding->kind],
                spell_path(page, finding, room_for_path(page, PATH_ROOM), line));
    }
    add_row(&grid, cause, extras[count], percents[count], "preemption", "");
    add_row(&grid, cause, extras[count + 1], percents[count + 1], "", "(elsewhere)");
    grid_print(&grid, page->terminal, page->text);
}

const char *spell_branch(const struct part *branch, struct text *line)
{
    const struct branch_source *source = &branch->source;
    const char *slash = source->file ? strrchr(source->file, '/') : NULL;
    line->size = 0;
    if (source->file) {
        text_add_escaped(line, slash ? slash + 1 : source->file);
        text_printf(line, ":%" PRIu32, source->line);
    } else {
        text_printf(line, "%s:0x%" PRIx64, branch->function->module->name, source->address);
    }
    return text_string(line);
}

struct human spell_way(const struct part *branch)
{
    static const char *const ways[] = {
        [PART_TAKEN] = "taken", [PART_NOT_TAKEN] = "not taken", [PART_JUMP] = "jumps"};
    struct human way;
    if (branch->source.target_line)
        snprintf(way.text, sizeof(way.text), "%s, to line %" PRIu32, ways[branch->kind],
                 branch->source.target_line);
    else if (branch->kind == PART_JUMP)
        snprintf(way.text, sizeof(way.text), "jumps to 0x%" PRIx64, branch_target(branch));
    else
        snprintf(way.text, sizeof(way.text), "%s", ways[branch->kind]);
    return way;
}

static void write_branches(const struct page *page, const struct cause *cause, struct text *line)
{
    const struct call_group *typical = &page->findings->comparison->typical;
    if (cause->deciding.list.count) {
        const struct branch_finding *way = cause->deciding.list.items;
        SAY(page, "  First deciding branch: %s in %s, %s (%s of these calls, %s of typical)",
            spell_branch(way->branch, line), short_name(way->branch->function->name).text,
            spell_way(way->branch).text,
            human_share(way->sums[SIDE_SLOW].calls, cause->calls.calls).text,
            human_share(way->sums[SIDE_TYPICAL].calls, typical->calls).text);
    }
    if (cause->kind == CAUSE_LOOP && cause->repeated.list.count) {
        const struct branch_finding *way = cause->repeated.list.items;
        SAY(page, "  The loop: %s in %s (%s turns in one of these calls, %s in a typical one)",
            spell_branch(way->branch, line), short_name(way->branch->function->name).text,
            human_count(mean_of(way->sums[SIDE_SLOW].tally.count, cause->calls.calls)).text,
            human_count(mean_of(way->sums[SIDE_TYPICAL].tally.count, typical->calls)).text);
    }
}

static void write_waker(const struct page *page, const struct cause *cause, struct text *line)
{
    const struct waker *waker = cause_waker(page->findings->comparison, cause);
    if (!waker) {
        SAY(page, "  Which thread is not known: %s%s.",
            page->findings->is_merged ? "that takes one run over the whole recording"
                                      : "no traced thread was clearly seen to release it",
            path_may_time_out(cause->paths.items[0].path) ? ", and the wait may have timed out"
                                                          : "");
        return;
    }
    struct name_path names = {0};
    for (size_t i = 0; i < waker->frame_count; i++)
        line->failed |= !vec_push(&names.names, waker->frames[i]->name);
    line->size = 0;
    text_add_last_steps(line, &names, room_for_path(page, 4));
    vec_deinit(&names.names);
    SAY(page, "  One of them waited %s for thread %" PRId32 " (%s), which spent %s of that in",
        human_duration(waker->wait).text, waker->thread.tid, waker->thread.name,
        human_share(waker->time, waker->wait).text);
    SAY(page, "    %s", text_string(line));
}

static void write_evidence(const struct page *page, const struct cause *cause, struct text *line)
{
    const struct comparison *comparison = page->findings->comparison;
    uint64_t switches = cause->calls.spent.switched_out.switches;
    if (cause->kind == CAUSE_PATH && cause == comparison->causes.items) {
        SAY_IN(page, STYLE_BAD, "  The slow path is %s",
               spell_path(page, cause->paths.items, room_for_path(page, 19), line));
    }
    if (cause->paths.count)
        write_paths(page, cause, line);
    if (cause->kind == CAUSE_THREAD)
        write_waker(page, cause, line);
    if (cause->kind == CAUSE_SLOWER && cause->paths.items[0].is_in_repeat)
        SAY(page, "  The time is in a rep instruction, as of a large memcpy. A trace does not show "
                  "its count.");
    else if (cause->kind == CAUSE_SLOWER)
        SAY(page,
            "  No fault and no wait explains it, so the likely reason is cache or TLB misses.");
    if (cause->kind == CAUSE_FREQUENCY) {
        SAY(page,
            "  The frequency dropped to %" PRIu64 " MHz, from %" PRIu64 " MHz in a typical call.",
            group_megahertz(&cause->calls), group_megahertz(&comparison->typical));
    }
    if (cause->kind == CAUSE_PREEMPTED && switches)
        SAY(page,
            "  The thread could run, but had no CPU. It was switched out %s time%s in these calls.",
            human_count(switches).text, plural(switches));
    write_branches(page, cause, line);
    if (cause_is_in_code(cause->kind) && cause->example.length && !page->places)
        page_suggest_calls(page, "  To see one: ", &cause->example);
}

/* A rare path in JavaScript begins in V8's builtins, whose names tell its author nothing. */
static const struct part *step_to_name(const struct path_finding *finding)
{
    const struct part *named = finding->first_unusual;
    for (const struct part *step = finding->path; step->function; step = step->caller) {
        if (!has_prefix(step->function->name, "Builtins_"))
            named = step;
        if (step == finding->first_unusual)
            break;
    }
    return named;
}

static void write_sentence(const struct page *page, const struct cause *cause, bool leads,
                           unsigned percent)
{
    const struct comparison *comparison = page->findings->comparison;
    uint64_t calls = cause->calls.calls;
    struct text sentence = {0};
    text_printf(&sentence, "%s: ", leads ? "Verdict" : "Also");
    if (cause->is_first_call)
        text_add_string(&sentence, "the first call takes ");
    else
        text_printf(&sentence, "%s call%s ", human_count(calls).text,
                    calls == 1 ? " takes" : "s take");
    text_printf(&sentence, "%s%s", cause->calls.traits.is_unfinished ? "at least " : "",
                human_length(page->findings, cause->median).text);
    if (leads) {
        text_printf(&sentence, "%s instead of %s", page->has_time ? "" : " instructions",
                    human_length(page->findings, comparison->typical_median).text);
    }
    if (comparison->causes.count > 1)
        text_printf(&sentence, " (%u%% of the extra%s)", percent, page->has_time ? " time" : "");
    /* The loop of such a call may be in a caller of the code that takes the time. */
    const char *place = !cause->paths.count ? NULL
                        : cause->kind == CAUSE_LOOP && cause->repeated.list.count
                            ? cause->repeated.list.items[0].branch->function->name
                            : path_name(page->findings, step_to_name(cause->paths.items));
    if (cause->is_first_call && !cause->is_major && !page->is_verbose)
        text_add_string(&sentence, ", as a first call often does");
    else
        text_printf(&sentence, ". Cause: %s%s%s", reasons[cause->kind], place ? " " : "",
                    place ? short_name(place).text : "");
    if (place && 2 * cause->displaced > cause->extra)
        text_add_string(&sentence, ", and preemption meanwhile");
    SAY_IN(page, leads ? STYLE_HEADING : STYLE_PLAIN, "%s.", text_string(&sentence));
    page->text->failed |= sentence.failed;
    text_deinit(&sentence);
}

/* Writes the causes, with the shares of those that are not listed as one. */
static void write_causes(const struct page *page, bool has_verdict)
{
    const struct comparison *comparison = page->findings->comparison;
    size_t count = comparison->causes.count;
    size_t listed = page->is_verbose ? count : MIN(count, (size_t)LISTED_CAUSES);
    double *shares = calloc(listed + 1, sizeof(*shares));
    unsigned *percents = calloc(listed + 1, sizeof(*percents));
    struct text line = {.failed = !shares || !percents};
    uint64_t unlisted = 0;
    for (size_t i = 0; i < count && !line.failed; i++) {
        shares[MIN(i, listed)] += comparison->causes.items[i].share;
        unlisted += i < listed ? 0 : comparison->causes.items[i].calls.calls;
    }
    if (!line.failed)
        share_out(shares, listed + 1, 100, percents);

    for (size_t i = 0; i < listed && !line.failed; i++) {
        const struct cause *cause = &comparison->causes.items[i];
        struct cause_place place = {cause, .sentence = page->text->size};
        write_sentence(page, cause, i == 0 && !has_verdict, percents[i]);
        place.evidence = page->text->size;
        if (page->is_verbose || (i < DETAILED_CAUSES && cause->is_major))
            write_evidence(page, cause, &line);
        place.end = page->text->size;
        line.failed |= page->places && !vec_push(page->places, place);
    }
    if (unlisted && !line.failed) {
        SAY(page, "Also: %s call%s (%u%%) with further causes, which -v lists.",
            human_count(unlisted).text, plural(unlisted), percents[listed]);
    }
    page->text->failed |= line.failed;
    text_deinit(&line);
    free(shares);
    free(percents);
}

/* Says so if the longest call is one that nothing can be said of, as its start is missing. */
static bool write_unseen_verdict(const struct page *page)
{
    const struct comparison *comparison = page->findings->comparison;
    const struct left_out_call *longest = page->findings->latency->sums.left_out.items;
    const struct cause *first = comparison->causes.items;
    if (!page->summary->long_left_out)
        return false;
    if (comparison->causes.count && first->is_major &&
        (longest->reason != REMARK_START_UNSEEN ||
         first->calls.most[AXIS_LENGTH] >= longest->call.length))
        return false;
    SAY_IN(
        page, STYLE_HEADING,
        "Verdict: a call that is left out took at least %s%s. Its %s is not in the trace, so its "
        "cause is not known.",
        human_length(page->findings, longest->call.length).text,
        page->has_time ? "" : " instructions",
        longest->reason == REMARK_START_UNSEEN ? "start" : "end");
    return true;
}

/* It gives an all-clear only if it has seen every call whole. */
static void write_calm_verdict(const struct page *page)
{
    const struct comparison *comparison = page->findings->comparison;
    const uint64_t *remarks = page->findings->latency->sums.remarks;
    uint64_t left_out =
        remarks[REMARK_START_UNSEEN] + remarks[REMARK_END_UNSEEN] + remarks[REMARK_SPANS_GAP];
    if (page->findings->latency->options.slow_from && !comparison->causes.count) {
        SAY_IN(page, STYLE_HEADING, "Verdict: none. All the calls are on one side of --slow.");
    } else if (left_out) {
        SAY_IN(page, STYLE_HEADING,
               "Verdict: open. No cause shows in what the trace holds, but %s call%s that %s left "
               "out may have been slow.",
               human_count(left_out).text, plural(left_out), left_out == 1 ? "is" : "are");
    } else if (comparison->causes.count) {
        SAY_IN(page, STYLE_HEADING,
               "Verdict: no culprit. A typical call takes %s, and only incidents that any run has "
               "stand apart.",
               human_length(page->findings, comparison->typical_median).text);
    } else if (comparison->division.rule == DIVIDED_AT_TAIL) {
        SAY_IN(page, STYLE_HEADING,
               "Verdict: no culprit, as no calls stand apart. The slowest take %s, and a typical "
               "one %s.",
               human_length(page->findings, comparison->tail.median).text,
               human_length(page->findings, comparison->typical_median).text);
        SAY(page, "  --slow TIME compares the calls beyond a bound of your own with the rest.");
    } else {
        SAY_IN(page, STYLE_HEADING, "Verdict: no culprit. No calls are slower than the rest.");
    }
}

void page_write_verdict(const struct page *page)
{
    const struct comparison *comparison = page->findings->comparison;
    text_add_char(page->text, '\n');
    bool has_verdict = write_unseen_verdict(page);
    if (!has_verdict && !(comparison->causes.count && comparison->causes.items[0].is_major)) {
        write_calm_verdict(page);
        has_verdict = true;
    }
    write_causes(page, has_verdict);
}

#include <inttypes.h>
#include <math.h>

#include "render/latency/findings.h"

static const struct call_group *side_of(const struct page *page, enum side side)
{
    return &page->findings->comparison->sides[side];
}

static void write_division(const struct page *page)
{
    static const char *const reasons[] = {
        [DIVIDED_AS_ASKED] = "",
        [DIVIDED_AT_CLIFF] = ", and stand apart from the rest",
        [DIVIDED_AT_TAIL] = ", and are only the tail: no calls stand apart",
    };
    const struct division *division = &page->findings->comparison->division;
    uint64_t slow = side_of(page, SIDE_SLOW)->calls;
    uint64_t typical = side_of(page, SIDE_TYPICAL)->calls;
    uint64_t least = side_of(page, SIDE_SLOW)->least[division->axis];
    bool by_time = page->has_time && division->axis == AXIS_LENGTH;
    SAY(page, "  %s slow call%s against %s typical. The slow ones %s %s%s or more%s.",
        human_count(slow).text, plural(slow), human_count(typical).text, by_time ? "take" : "run",
        by_time ? human_duration(least).text : human_count(least).text,
        by_time ? "" : " instructions", reasons[division->rule]);
}

static void add_step(void *line, const char *name)
{
    text_printf(line, "%s%s", ((struct text *)line)->size ? " > " : "", name);
}

static const char *spell_path(const struct page *page, const struct part *path, struct text *line)
{
    line->size = 0;
    path_walk(page->findings, path, add_step, line);
    if (!path->caller)
        text_add_string(line, " (self)");
    return text_string(line);
}

static void write_strays(const struct page *page)
{
    const struct comparison *comparison = page->findings->comparison;
    const struct call_group *strays = &comparison->strays;
    if (!comparison->stray_path)
        return;
    struct text line = {0};
    text_add_char(page->text, '\n');
    SAY(page,
        "  In neither group: %s stray%s of up to %s, slow in %s. --slow sets the bound by hand.",
        human_count(strays->calls).text, plural(strays->calls),
        human_length(page->findings, strays->most[AXIS_LENGTH]).text,
        spell_path(page, comparison->stray_path, &line));
    page->text->failed |= line.failed;
    text_deinit(&line);
}

static struct human human_weight(const struct page *page, double weight)
{
    uint64_t whole = (uint64_t)llround(weight);
    return page->findings->comparison->weighs_time ? human_duration(whole) : human_count(whole);
}

static void write_paths(const struct page *page)
{
    static const struct grid_column columns[] = {
        {"extra", GRID_NUMBER, 0},   {"share", GRID_NUMBER, 1}, {"slow", GRID_NUMBER, 2},
        {"typical", GRID_NUMBER, 2}, {"path", GRID_PATH, 0},
    };
    const struct comparison *comparison = page->findings->comparison;
    if (comparison->paths.count == 0)
        return;

    struct grid grid = INDENTED_GRID(columns);
    struct text line = {0};
    vec_for_each (finding, &comparison->paths) {
        grid_printf(&grid, "+%s", human_weight(page, finding->extra).text);
        grid_printf(&grid, "%.0f%%", 100 * finding->extra / fmax(comparison->extra, 1));
        for (enum side side = 0; side < SIDE_COUNT; side++) {
            const struct tally *sum = &finding->sums[side];
            uint64_t weight = comparison->weighs_time ? sum->time : sum->instructions;
            grid_add(&grid, human_weight(page, per_call(comparison, side, weight)).text);
        }
        grid_add(&grid, spell_path(page, finding->path, &line));
    }
    SAY_IN(page, STYLE_BAD, "  The slow path is %s",
           spell_path(page, comparison->paths.items[0].path, &line));
    begin_section(page, comparison->weighs_time ? "Where a slow call spends its extra time"
                                                : "Where a slow call runs its extra instructions");
    grid_print(&grid, page->terminal, page->text);
    page->text->failed |= line.failed;
    text_deinit(&line);
}

static void add_branch(struct grid *grid, const struct part *branch)
{
    static const char *const ways[] = {
        [PART_TAKEN] = "taken", [PART_NOT_TAKEN] = "not taken", [PART_JUMP] = "jumps"};
    const struct branch_source *source = &branch->source;
    const char *slash = source->file ? strrchr(source->file, '/') : NULL;
    grid_add(grid, branch->function->name);
    if (source->file)
        grid_printf(grid, "%s:%" PRIu32, slash ? slash + 1 : source->file, source->line);
    else
        grid_printf(grid, "%s:0x%" PRIx64, branch->function->module->name, source->address);

    if (source->target_line)
        grid_printf(grid, "%s, to line %" PRIu32, ways[branch->kind], source->target_line);
    else if (branch->kind == PART_JUMP)
        grid_printf(grid, "jumps to 0x%" PRIx64, branch_target(branch));
    else
        grid_add(grid, ways[branch->kind]);
}

static void write_branches(const struct page *page, const struct branch_findings *findings)
{
    static const struct grid_column columns[] = {
        {"slow", GRID_NUMBER, 0}, {"typical", GRID_NUMBER, 0}, {"function", GRID_NAME, 2},
        {"branch", GRID_PATH, 0}, {"way", GRID_TEXT, 1},
    };
    const struct comparison *comparison = page->findings->comparison;
    bool are_deciding = findings == &comparison->deciding;
    struct grid grid = INDENTED_GRID(columns);
    vec_for_each (finding, &findings->list) {
        for (enum side side = 0; side < SIDE_COUNT; side++) {
            const struct part_sum *sum = &finding->sums[side];
            uint64_t calls = side_of(page, side)->calls;
            grid_add(&grid, are_deciding ? human_share(sum->calls, calls).text
                                         : human_count(mean_of(sum->tally.count, calls)).text);
        }
        add_branch(&grid, finding->branch);
    }
    if (findings->list.count) {
        begin_section(page, are_deciding
                                ? "Where they part: the calls in which a branch goes this way"
                                : "What they repeat: times in a call");
    }
    grid_print(&grid, page->terminal, page->text);
}

static void add_means(const struct page *page, struct grid *grid, const char *what,
                      struct human (*format)(uint64_t), uint64_t slow, uint64_t typical)
{
    if (!slow && !typical)
        return;
    grid_add(grid, format(mean_of(slow, side_of(page, SIDE_SLOW)->calls)).text);
    grid_add(grid, format(mean_of(typical, side_of(page, SIDE_TYPICAL)->calls)).text);
    grid_add(grid, what);
}

static void add_rates(const struct page *page, struct grid *grid)
{
    if (page->findings->totals->time_is_modelled || !group_megahertz(side_of(page, SIDE_SLOW)) ||
        !group_megahertz(side_of(page, SIDE_TYPICAL)))
        return;
    for (enum side side = 0; side < SIDE_COUNT; side++)
        grid_printf(grid, "%" PRIu64 " MHz", group_megahertz(side_of(page, side)));
    grid_add(grid, "frequency");
    for (enum side side = 0; side < SIDE_COUNT; side++)
        grid_printf(grid, "%.2f", cost_ipc(side_of(page, side)->spent.cost));
    grid_add(grid, "instructions per cycle");
}

static void write_means(const struct page *page)
{
    static const struct grid_column columns[] = {
        {"slow", GRID_NUMBER, 0}, {"typical", GRID_NUMBER, 0}, {"", GRID_TEXT, 0}};
    const struct spending *slow = &side_of(page, SIDE_SLOW)->spent;
    const struct spending *typical = &side_of(page, SIDE_TYPICAL)->spent;
    struct grid grid = INDENTED_GRID(columns);
    add_means(page, &grid, "time", human_duration, slow->cost.time, typical->cost.time);
    add_means(page, &grid, "instructions", human_count, slow->cost.instructions,
              typical->cost.instructions);
    add_means(page, &grid, "outside traced code", human_duration, untraced_time(slow),
              untraced_time(typical));
    add_means(page, &grid, "of that, switched out", human_duration, slow->switched_out.time,
              typical->switched_out.time);
    add_means(page, &grid, "parked", human_duration, slow->parked, typical->parked);
    add_rates(page, &grid);
    begin_section(page, "The mean call of each group");
    grid_print(&grid, page->terminal, page->text);
}

static void write_frequency(const struct page *page)
{
    uint64_t lost = comparison_time_lost_to_frequency(page->findings->comparison);
    if (page->findings->totals->time_is_modelled)
        SAY(page, "  The software source has one frequency, so none can drop.");
    else if (lost)
        SAY_IN(page, STYLE_WARNING, "  The frequency dropped, which cost a slow call %s.",
               human_duration(lost).text);
    else if (group_megahertz(side_of(page, SIDE_SLOW)) &&
             group_megahertz(side_of(page, SIDE_TYPICAL)))
        SAY(page, "  The frequency did not drop.");
    else
        SAY(page, "  The trace does not tell the frequency.");
}

static void write_switches(const struct page *page)
{
    const struct call_group *slow = side_of(page, SIDE_SLOW);
    uint64_t switches = slow->spent.switched_out.switches;
    if (switches) {
        SAY_IN(page, STYLE_WARNING, "  The thread was switched out %s time%s in the slow calls.",
               human_count(switches).text, plural(switches));
    } else if (page->findings->latency->basis.has_switches || !untraced_time(&slow->spent)) {
        SAY(page, "  The thread was not switched out in the slow calls.");
    } else {
        SAY(page, "  With no switch records, it cannot be told whether the thread was switched out "
                  "or in the kernel.");
    }
}

void page_write_comparison(const struct page *page)
{
    const struct comparison *comparison = page->findings->comparison;
    begin_section(page, "Slow against typical");
    if (comparison->division.rule == DIVIDED_NOT) {
        SAY(page, page->findings->latency->options.slow_from
                      ? "  All the calls are on one side of --slow."
                      : "  No calls are slower than the rest.");
        return;
    }
    write_division(page);
    write_paths(page);
    write_strays(page);
    write_branches(page, &comparison->deciding);
    write_branches(page, &comparison->repeated);
    write_means(page);
    if (page->has_time) {
        write_frequency(page);
        write_switches(page);
    }
}

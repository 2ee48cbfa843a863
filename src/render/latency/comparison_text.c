/* The details of a comparison's first cause, which -v adds to the verdict. */
#include <inttypes.h>

#include "render/latency/findings.h"

struct details {
    const struct page *page;
    const struct cause *cause;
    const struct call_group *sides[SIDE_COUNT];
};

static void write_branches(const struct details *details, const struct branch_findings *findings)
{
    static const struct grid_column columns[] = {
        {"slow", GRID_NUMBER, 0}, {"typical", GRID_NUMBER, 0}, {"function", GRID_NAME, 2},
        {"branch", GRID_PATH, 0}, {"way", GRID_TEXT, 1},       {"", GRID_TEXT, 3},
    };
    const struct page *page = details->page;
    bool are_deciding = findings == &details->cause->deciding;
    struct grid grid = INDENTED_GRID(columns);
    struct text line = {0};
    vec_for_each (finding, &findings->list) {
        for (enum side side = 0; side < SIDE_COUNT; side++) {
            const struct part_sum *sum = &finding->sums[side];
            uint64_t calls = details->sides[side]->calls;
            grid_add(&grid, are_deciding ? human_share(sum->calls, calls).text
                                         : human_count(mean_of(sum->tally.count, calls)).text);
        }
        grid_add(&grid, finding->branch->function->name);
        grid_add(&grid, spell_branch(finding->branch, &line));
        grid_add(&grid, spell_way(finding->branch).text);
        grid_add(&grid, !are_deciding                     ? ""
                        : finding == findings->list.items ? "decides"
                                                          : "follows");
    }
    if (findings->list.count) {
        begin_section(page, are_deciding
                                ? "Where they part: the calls in which a branch goes this way"
                                : "What they repeat: times in a call");
    }
    grid_print(&grid, page->terminal, page->text);
    page->text->failed |= line.failed;
    text_deinit(&line);
}

static void add_means(const struct details *details, struct grid *grid, const char *what,
                      struct human (*format)(uint64_t), uint64_t slow, uint64_t typical)
{
    if (!slow && !typical)
        return;
    grid_add(grid, format(mean_of(slow, details->sides[SIDE_SLOW]->calls)).text);
    grid_add(grid, format(mean_of(typical, details->sides[SIDE_TYPICAL]->calls)).text);
    grid_add(grid, what);
}

static bool knows_frequency(const struct details *details)
{
    return group_megahertz(details->sides[SIDE_SLOW]) &&
           group_megahertz(details->sides[SIDE_TYPICAL]);
}

static void add_rates(const struct details *details, struct grid *grid)
{
    for (enum side side = 0; side < SIDE_COUNT; side++)
        grid_printf(grid, "%" PRIu64 " MHz", group_megahertz(details->sides[side]));
    grid_add(grid, "frequency");
    for (enum side side = 0; side < SIDE_COUNT; side++)
        grid_printf(grid, "%.2f", cost_ipc(details->sides[side]->spent.cost));
    grid_add(grid, "instructions per cycle");
}

static void write_means(const struct details *details)
{
    static const struct grid_column columns[] = {
        {"slow", GRID_NUMBER, 0}, {"typical", GRID_NUMBER, 0}, {"", GRID_TEXT, 0}};
    const struct spending *slow = &details->sides[SIDE_SLOW]->spent;
    const struct spending *typical = &details->sides[SIDE_TYPICAL]->spent;
    struct grid grid = INDENTED_GRID(columns);
    add_means(details, &grid, "time", human_duration, slow->cost.time, typical->cost.time);
    add_means(details, &grid, "instructions", human_count, slow->cost.instructions,
              typical->cost.instructions);
    add_means(details, &grid, "outside traced code", human_duration, untraced_time(slow),
              untraced_time(typical));
    add_means(details, &grid, "of that, switched out", human_duration, slow->switched_out.time,
              typical->switched_out.time);
    add_means(details, &grid, "parked", human_duration, slow->parked, typical->parked);
    if (knows_frequency(details))
        add_rates(details, &grid);
    begin_section(details->page, "The mean call of each group");
    grid_print(&grid, details->page->terminal, details->page->text);
}

static void write_frequency(const struct details *details)
{
    const struct page *page = details->page;
    uint64_t lost =
        comparison_time_lost_to_frequency(page->findings->comparison, details->sides[SIDE_SLOW]);
    if (lost)
        SAY_IN(page, STYLE_WARNING, "  The frequency dropped, which cost a slow call %s.",
               human_duration(lost).text);
    else if (knows_frequency(details))
        SAY(page, "  The frequency did not drop.");
    else
        SAY(page, "  The trace does not tell the frequency.");
}

static void write_switches(const struct details *details)
{
    const struct page *page = details->page;
    const struct call_group *slow = details->sides[SIDE_SLOW];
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
    if (comparison->division.rule == DIVIDED_NOT)
        return;
    const struct cause *cause = comparison_first(comparison);
    const struct details details = {page, cause, {&cause->calls, &comparison->typical}};
    write_branches(&details, &cause->deciding);
    write_branches(&details, &cause->repeated);
    write_means(&details);
    if (page->has_time) {
        write_frequency(&details);
        write_switches(&details);
    }
}

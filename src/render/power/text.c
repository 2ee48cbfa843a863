#include <inttypes.h>

#include "analysis/power/power.h"
#include "render/answers.h"
#include "render/grid.h"
#include "render/terminal.h"

enum {
    BAR_WIDTH = 20
};

struct printer {
    const struct power *power;
    const struct terminal *terminal;
    struct text *out;
};

/* Fills the CPU and thread columns of a row. The one that stays empty will be left out. */
static void add_owner(struct grid *grid, const struct stream *stream, bool is_first_row)
{
    if (stream->cpu != -1 && is_first_row)
        grid_printf(grid, "%" PRId32, stream->cpu);
    else
        grid_add(grid, "");
    if (stream->cpu == -1 && is_first_row)
        grid_printf(grid, "%" PRId32, stream->tid);
    else
        grid_add(grid, "");
}

static void add_time(struct grid *grid, const struct power *power, uint64_t time)
{
    grid_add(grid, power->is_timed ? human_duration(time).text : "");
}

static void add_share(struct grid *grid, const struct power *power, uint64_t part, uint64_t whole)
{
    grid_add(grid, power->is_timed ? human_share(part, whole).text : "");
}

/* Prints a table under its heading. An empty table gives way to `excuse`, or to nothing. */
static void write_section(const struct printer *printer, const char *heading, struct grid *grid,
                          const char *excuse)
{
    if (!grid->cells.count && !excuse)
        return;
    if (printer->out->size)
        text_add_char(printer->out, '\n');
    terminal_say(printer->terminal, STYLE_HEADING, printer->out, "%s", heading);
    if (!grid->cells.count)
        terminal_say(printer->terminal, STYLE_PLAIN, printer->out, "  %s", excuse);
    grid_print(grid, printer->terminal, printer->out);
}

static void write_frequencies(const struct printer *printer)
{
    static const struct grid_column columns[] = {
        {"CPU", GRID_NUMBER, 0},     {"thread", GRID_NUMBER, 0},  {"MHz", GRID_NUMBER, 0},
        {"of base", GRID_NUMBER, 3}, {"entered", GRID_NUMBER, 2}, {"time", GRID_NUMBER, 0},
        {"awake", GRID_NUMBER, 1},   {"share", GRID_NUMBER, 0},   {"", GRID_BAR, 4},
    };
    const struct power *power = printer->power;
    struct grid grid = {columns, ARRAY_SIZE(columns), .indent = 2};
    vec_for_each (residency, &power->residencies) {
        vec_for_each (frequency, &residency->frequencies) {
            bool is_known = frequency->ratio;
            add_owner(&grid, residency->stream, frequency == residency->frequencies.items);
            grid.style =
                is_known && frequency->megahertz < power->low_below ? STYLE_WARNING : STYLE_PLAIN;
            if (is_known && power->base_megahertz) {
                grid_printf(&grid, "%" PRIu32, frequency->megahertz);
                grid_printf(&grid, "%.0f%%", 100.0 * frequency->megahertz / power->base_megahertz);
            } else {
                grid_add(&grid, "unknown");
                grid_add(&grid, "");
            }
            grid.style = STYLE_PLAIN;
            grid_add(&grid, human_count(frequency->entries).text);
            add_time(&grid, power, frequency->time);
            if (power->has_power_events)
                add_time(&grid, power, frequency->time - frequency->asleep);
            else
                grid_add(&grid, "");
            add_share(&grid, power, frequency->time, residency->time);
            grid_add_bar(&grid, frequency->time, residency->time, BAR_WIDTH);
        }
    }
    write_section(printer, "Frequency", &grid, "Nothing of the trace was selected.");
}

static void write_sleeps(const struct printer *printer)
{
    static const struct grid_column columns[] = {
        {"CPU", GRID_NUMBER, 0},    {"thread", GRID_NUMBER, 0},  {"state", GRID_WHOLE, 0},
        {"sleeps", GRID_NUMBER, 0}, {"longest", GRID_NUMBER, 1}, {"time", GRID_NUMBER, 0},
        {"share", GRID_NUMBER, 0},  {"", GRID_BAR, 2},
    };
    const struct power *power = printer->power;
    struct grid grid = {columns, ARRAY_SIZE(columns), .indent = 2};
    uint64_t unpaired = 0;
    vec_for_each (residency, &power->residencies) {
        size_t cells_before = grid.cells.count;
        for (unsigned state = 0; state < C_STATES; state++) {
            const struct sleep_residency *sleep = &residency->sleeps[state];
            if (!sleep->entries && !sleep->time)
                continue;
            add_owner(&grid, residency->stream, grid.cells.count == cells_before);
            grid_printf(&grid, "C%u", state);
            grid_add(&grid, human_count(sleep->entries).text);
            add_time(&grid, power, sleep->longest);
            add_time(&grid, power, sleep->time);
            add_share(&grid, power, sleep->time, residency->time);
            grid_add_bar(&grid, sleep->time, residency->time, BAR_WIDTH);
        }
        unpaired += residency->unpaired_sleeps;
    }
    write_section(printer, "C-states", &grid,
                  power->has_power_events
                      ? "No whole sleep is in the trace."
                      : "They were not recorded. That takes -a -e intel_pt/pwr_evt/, on hardware.");
    if (unpaired) {
        terminal_say(printer->terminal, STYLE_FAINT, printer->out,
                     "  The times leave out %s sleep%s whose start or end is not in the trace.",
                     human_count(unpaired).text, plural(unpaired));
    }
}

static void write_wakes(const struct printer *printer)
{
    static const struct grid_column columns[] = {
        {"CPU", GRID_NUMBER, 0},      {"thread", GRID_NUMBER, 0}, {"interrupt", GRID_NUMBER, 0},
        {"timer", GRID_NUMBER, 0},    {"store", GRID_NUMBER, 0},  {"hardware", GRID_NUMBER, 0},
        {"unstated", GRID_NUMBER, 0},
    };
    struct grid grid = {columns, ARRAY_SIZE(columns), .indent = 2};
    vec_for_each (residency, &printer->power->residencies) {
        if (!memcmp(residency->wakes, (uint64_t[WAKE_REASONS]){0}, sizeof(residency->wakes)))
            continue;
        add_owner(&grid, residency->stream, true);
        for (unsigned reason = 0; reason < WAKE_REASONS; reason++) {
            uint64_t count = residency->wakes[reason];
            grid_add(&grid, count || reason != WAKE_UNSTATED ? human_count(count).text : "");
        }
    }
    write_section(printer, "Wake reasons", &grid, NULL);
}

static void write_low_functions(const struct printer *printer, size_t limit)
{
    static const struct grid_column columns[] = {
        {"instructions", GRID_NUMBER, 0}, {"share", GRID_NUMBER, 0}, {"time", GRID_NUMBER, 1},
        {"function", GRID_NAME, 0},       {"dso", GRID_TEXT, 2},
    };
    const struct power *power = printer->power;
    struct grid grid = {columns, ARRAY_SIZE(columns), .indent = 2};
    size_t count = MIN(power->low_functions.count, limit);
    for (size_t i = 0; i < count; i++) {
        const struct low_function *low = &power->low_functions.items[i];
        grid_add(&grid, human_count(low->instructions).text);
        grid_add(&grid, human_share(low->instructions, power->low_instructions).text);
        add_time(&grid, power, low->time);
        grid_add(&grid, low->function->name);
        grid_add(&grid, low->function->module->name);
    }

    struct text heading = {0};
    text_printf(&heading, "Below %" PRIu32 " MHz", power->low_below);
    if (power->low_time)
        text_printf(&heading, ", for %s awake", human_duration(power->low_time).text);
    write_section(printer, text_string(&heading), &grid,
                  power->has_branches ? "No traced code ran there."
                                      : "What ran is unknown: the recording has no branches.");
    text_deinit(&heading);
    if (count < power->low_functions.count) {
        terminal_say(printer->terminal, STYLE_FAINT, printer->out, "  and %s more; see -n",
                     human_count(power->low_functions.count - count).text);
    }
}

struct error *power_write_text(const void *state, const struct answer_context *context,
                               struct text *out)
{
    const struct power *power = state;
    struct printer printer = {power, context->terminal, out};
    if (context->totals->is_from_tracer || context->totals->time_is_modelled) {
        terminal_say(printer.terminal, STYLE_PLAIN, out,
                     "The software source records neither frequencies nor sleep states. That "
                     "takes PT hardware.");
        return NULL;
    }
    write_frequencies(&printer);
    write_sleeps(&printer);
    write_wakes(&printer);
    write_low_functions(&printer, power->limit);
    return NULL;
}

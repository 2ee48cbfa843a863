#include <inttypes.h>

#include "analysis/profile/profile_question.h"
#include "render/answers.h"
#include "render/grid.h"
#include "render/terminal.h"

enum {
    ROWS_ON_A_TERMINAL = 30
};

/* Time moves in steps of hundreds of cycles, so fewer cycles than these give no useful IPC. */
enum {
    FEWEST_CYCLES_FOR_IPC = 10000
};

/* A view leaves empty the cells that it has no use for, and the grid then drops those columns. */
static const struct grid_column columns[] = {
    {"self", GRID_NUMBER, 0},       {"instructions", GRID_NUMBER, 1},
    {"total", GRID_NUMBER, 0},      {"instructions", GRID_NUMBER, 5},
    {"calls", GRID_NUMBER, 0},      {"self time", GRID_NUMBER, 2},
    {"total time", GRID_NUMBER, 4}, {"IPC", GRID_NUMBER, 6},
    {"pid", GRID_NUMBER, 0},        {"tid", GRID_NUMBER, 0},
    {"thread", GRID_TEXT, 0},       {"line", GRID_PATH, 0},
    {"function", GRID_NAME, 0},     {"dso", GRID_TEXT, 3},
};

static void add_costs(struct grid *grid, const struct profile_row *row, enum profile_view view,
                      const struct pass_totals *totals)
{
    const struct tally_sum *sum = &row->sum;
    bool has_total = row->function && view != BY_LINE;
    bool has_time = totals_have_time(totals);
    grid_add(grid, human_share(sum->self.instructions, totals->instructions).text);
    grid_add(grid, human_count(sum->self.instructions).text);
    grid_add(grid,
             has_total ? human_share(sum->total.instructions, totals->instructions).text : "");
    grid_add(grid, has_total ? human_count(sum->total.instructions).text : "");
    const struct function *callee = view == CALLEES_OF ? row->other : row->function;
    bool has_calls = view != BY_LINE && !(callee && callee->is_inlined);
    grid_add(grid, has_calls ? human_count(sum->calls).text : "");
    grid_add(grid, has_time ? human_duration(sum->self.busy).text : "");
    grid_add(grid, has_time && has_total ? human_duration(sum->total.busy).text : "");
    if (cycles_of(sum->self) >= FEWEST_CYCLES_FOR_IPC)
        grid_printf(grid, "%.2f", (double)sum->self.instructions / (double)cycles_of(sum->self));
    else
        grid_add(grid, "");
}

static void add_names(struct grid *grid, const struct profile_row *row, enum profile_view view)
{
    if (row->thread) {
        grid_printf(grid, "%" PRId32, row->thread->pid);
        grid_printf(grid, "%" PRId32, row->thread->tid);
    } else {
        grid_add(grid, "");
        grid_add(grid, "");
    }
    grid_add(grid, row->thread ? row->thread->name : "");
    if (row->file)
        grid_printf(grid, "%s:%" PRIu32, row->file, row->line);
    else
        grid_add(grid, view == BY_LINE ? UNKNOWN_SOURCE_FILE : "");

    if (view == CALLERS_OF || view == CALLEES_OF)
        grid_add(grid, row->other ? row->other->name : "[start of the stack]");
    else
        grid_add(grid, row->function ? row->function->name : "");
    grid_add(grid, row->module ? row->module->name : "");
}

static void write_summary(const struct profile_query *query, const struct pass_totals *totals,
                          const struct terminal *terminal, struct text *text)
{
    struct tally_sum sum = {0};
    vec_for_each (thread, &query->profile->threads)
        tally_sum_add(&sum, &thread->sum);
    size_t threads = query->profile->threads.count;
    bool has_time = totals_have_time(totals);
    terminal_say(terminal, STYLE_PLAIN, text, "%s instruction%s and %s call%s in %s thread%s%s%s%s",
                 human_count(totals->instructions).text, plural(totals->instructions),
                 human_count(sum.calls).text, plural(sum.calls), human_count(threads).text,
                 plural(threads), has_time ? ", for " : "",
                 has_time ? human_duration(sum.self.busy).text : "",
                 !has_time                  ? ""
                 : totals->time_is_modelled ? " of modelled time"
                                            : " on CPU");
}

static void write_heading(const struct profile_query *query, const struct profile_rows *rows,
                          const struct terminal *terminal, struct text *text)
{
    if (query->view != CALLERS_OF && query->view != CALLEES_OF)
        return;
    if (rows->list.count == 0) {
        terminal_say(terminal, STYLE_PLAIN, text, "That function called nothing.");
        return;
    }
    const struct function *own = rows->list.items[0].function;
    bool is_one = true;
    vec_for_each (row, &rows->list)
        is_one &= row->function == own;
    terminal_say(terminal, STYLE_HEADING, text,
                 query->view == CALLERS_OF ? "What %s%s cost, by caller:"
                                           : "What the callees of %s%s cost:",
                 own->name, is_one ? "" : " and its namesakes");
}

struct error *profile_write_text(const void *state, const struct answer_context *context,
                                 struct text *out)
{
    const struct profile_question *question = state;
    struct profile_query query = question->query;
    query.functions = context->functions;
    if (!question->has_limit && context->terminal->is_tty)
        query.limit = ROWS_ON_A_TERMINAL;
    struct profile_rows rows;
    struct error *error = profile_rows_init(&query, query.view, &rows);
    if (!error) {
        write_summary(&query, context->totals, context->terminal, out);
        text_add_char(out, '\n');
        write_heading(&query, &rows, context->terminal, out);

        struct grid grid = {.columns = columns, .column_count = ARRAY_SIZE(columns)};
        size_t shown = profile_rows_shown(&query, &rows);
        for (size_t i = 0; i < shown; i++) {
            add_costs(&grid, &rows.list.items[i], query.view, context->totals);
            add_names(&grid, &rows.list.items[i], query.view);
        }
        grid_print(&grid, context->terminal, out);
        if (shown < rows.list.count) {
            terminal_say(context->terminal, STYLE_FAINT, out, "and %s more; --limit 0 shows all",
                         human_count(rows.list.count - shown).text);
        }
    }
    vec_deinit(&rows.list);
    return error;
}

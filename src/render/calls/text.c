#include <inttypes.h>

#include "render/calls/selection.h"
#include "render/grid.h"

enum {
    LINES_FOR_A_TREE = 40,
    MOST_TREES = 16, /* Unless a limit is given, no more threads or coroutines are shown. */
    MOST_INDENT = 48,
};

struct printer {
    const struct calls_question *question;
    const struct terminal *terminal;
    struct grid grid;
    struct text cell;
};

static struct human human_length(const struct printer *printer, uint64_t length)
{
    return printer->question->has_time ? human_duration(length) : human_count(length);
}

static const char *note_of(const struct folded_call *node)
{
    if (node->flags & FRAME_SPANS_GAP)
        return "has a gap";
    if ((node->flags & (FRAME_FOUND | FRAME_UNFINISHED)) == (FRAME_FOUND | FRAME_UNFINISHED))
        return "start and end not seen";
    if (node->flags & (FRAME_FOUND | FRAME_UNFINISHED))
        return node->flags & FRAME_FOUND ? "start not seen" : "end not seen";
    return node->flags & FRAME_UNWOUND ? "unwound" : node->is_tail_call ? "tail call" : "";
}

/* Starts a name at its depth. Beyond some depth, a number stands for the levels that are left. */
static void begin_name(struct printer *printer, uint32_t depth)
{
    printer->cell.size = 0;
    text_fill(&printer->cell, ' ', MIN(2 * (size_t)depth, (size_t)MOST_INDENT));
    if (2 * (size_t)depth > MOST_INDENT)
        text_printf(&printer->cell, "[%" PRIu32 "] ", depth);
}

static void add_row(struct printer *printer, const struct folded_call *node,
                    const struct cost *self)
{
    struct grid *grid = &printer->grid;
    bool has_time = printer->question->has_time;
    struct cost total = node->total;
    grid->style = node->function ? STYLE_PLAIN : STYLE_FAINT;
    grid_add(grid, has_time ? human_duration(total.time).text : "");
    grid_add(grid, has_time && self ? human_duration(self->time).text : "");
    grid_add(grid, total.time > total.busy ? human_duration(total.time - total.busy).text : "");
    grid_add(grid, human_count(total.instructions).text);
    grid_add(grid, node->calls > 1 ? human_count(node->calls).text : "");
    grid_add(grid,
             node->calls > 1 && node->function ? human_length(printer, node->longest).text : "");
    grid_add(grid, text_string(&printer->cell));
    grid_add(grid, note_of(node));
}

/* Adds the lines for the hidden callees of the rows that have ended before one of this depth. */
static void close_rows(struct printer *printer, const struct call_rows *rows, size_t *open,
                       size_t *open_count, uint32_t depth)
{
    while (*open_count > depth) {
        const struct call_row *row = &rows->list.items[open[--*open_count]];
        /* Callees below the depth that was asked for need no mention. */
        if (!row->hidden.callee_count || row->depth >= printer->question->options.depth)
            continue;
        begin_name(printer, row->depth + 1);
        text_printf(&printer->cell, "(%" PRIu32 " shorter)", row->hidden.callee_count);
        add_row(printer, &row->hidden, NULL);
    }
}

static void write_heading(const struct printer *printer, const struct folded_tree *tree,
                          struct text *out)
{
    const struct calls_question *question = printer->question;
    struct text heading = {0};
    text_printf(&heading, "Thread %" PRId32 " (%s)", tree->thread.tid, tree->thread.name);
    if (question->has_time)
        text_printf(&heading, ", from %s", human_timestamp(cost_clock(tree->begin)).text);
    if (question->options.slowest) {
        text_printf(&heading, ": number %zu of %s call%s, by length",
                    (size_t)(tree - question->trees.items) + 1,
                    human_count(question->call_count).text, plural(question->call_count));
    }
    terminal_say(printer->terminal, STYLE_HEADING, out, "%s", text_string(&heading));
    out->failed |= heading.failed;
    text_deinit(&heading);
}

static struct error *write_rows(struct printer *printer, const struct call_rows *rows,
                                struct text *out)
{
    size_t *open = calloc(rows->list.count + 1, sizeof(*open));
    size_t open_count = 0;
    TRY_ALLOC(open);
    for (size_t i = 0; i < rows->list.count; i++) {
        const struct call_row *row = &rows->list.items[i];
        close_rows(printer, rows, open, &open_count, row->depth);
        begin_name(printer, row->depth);
        text_add_string(&printer->cell, row->node->function->name);
        add_row(printer, row->node,
                row->depth < printer->question->options.depth ? &row->self : NULL);
        open[open_count++] = i;
    }
    close_rows(printer, rows, open, &open_count, 0);
    free(open);
    grid_print(&printer->grid, printer->terminal, out);
    return NULL;
}

static struct error *write_tree(struct printer *printer, const struct folded_tree *tree,
                                bool *is_cut, struct text *out)
{
    struct call_rows rows;
    size_t room = printer->question->options.has_limits ? 0 : LINES_FOR_A_TREE;
    struct error *error = call_rows_init(printer->question, tree, room, &rows);
    if (!error && rows.list.count) {
        if (out->size)
            text_add_char(out, '\n');
        write_heading(printer, tree, out);
        error = write_rows(printer, &rows, out);
    }
    *is_cut |= rows.is_cut;
    vec_deinit(&rows.list);
    return error;
}

struct error *calls_write_text(const void *state, const struct answer_context *context,
                               struct text *out)
{
    static const struct grid_column columns[] = {
        {"time", GRID_NUMBER, 0},         {"self", GRID_NUMBER, 2},  {"waiting", GRID_NUMBER, 4},
        {"instructions", GRID_NUMBER, 3}, {"calls", GRID_NUMBER, 0}, {"longest", GRID_NUMBER, 1},
        {"function", GRID_NAME, 0},       {"", GRID_WHOLE, 5},
    };
    const struct calls_question *question = state;
    const struct calls_options *options = &question->options;
    TRY(calls_expect_any(question, context->functions));
    struct terminal screen = terminal_within_screen(context->terminal);
    struct printer printer = {question, options->has_limits ? context->terminal : &screen,
                              .grid = {columns, .column_count = ARRAY_SIZE(columns)}};
    size_t count = question->trees.count;
    size_t shown = options->has_limits || options->slowest ? count : MIN(count, (size_t)MOST_TREES);

    struct error *error = NULL;
    bool is_cut = false;
    for (size_t i = 0; i < shown && !error; i++)
        error = write_tree(&printer, &question->trees.items[i], &is_cut, out);
    if (shown < count) {
        terminal_say(printer.terminal, STYLE_FAINT, out,
                     "and %s more stacks; --tid chooses a thread", human_count(count - shown).text);
    }
    if (is_cut || shown < count) {
        terminal_say(printer.terminal, STYLE_FAINT, out,
                     "Only what fits a screen is shown. --min-time 0 shows all.");
    }
    out->failed |= printer.cell.failed;
    text_deinit(&printer.cell);
    return error;
}

#include "render/grid.h"

enum {
    GAP = 2,
    COMFORTABLE_WIDTH = 24, /* Optional columns go before a string gets less than this. */
    LEAST_WIDTH = 4,
};

struct layout {
    size_t natural[GRID_MAX_COLUMNS]; /* It is 0 if the column is left out. */
    size_t limit;                     /* The width of each column that may be shortened. */
};

static void begin_cell(struct grid *grid)
{
    if (!vec_push(&grid->cells, (struct grid_cell){grid->strings.size, grid->style}))
        grid->strings.failed = true;
}

void grid_add(struct grid *grid, const char *string)
{
    begin_cell(grid);
    text_add_escaped(&grid->strings, string);
    text_add_char(&grid->strings, '\0');
}

void grid_printf(struct grid *grid, const char *format, ...)
{
    char *string = FORMAT_OWN_ARGUMENTS(format);
    if (string)
        grid_add(grid, string);
    else
        grid->strings.failed = true;
    free(string);
}

void grid_add_bar(struct grid *grid, uint64_t part, uint64_t whole, size_t width)
{
    size_t length = part < whole ? (size_t)((double)width * (double)part / (double)whole) : width;
    begin_cell(grid);
    text_fill(&grid->strings, '#', part ? MAX(length, 1U) : 0);
    text_add_char(&grid->strings, '\0');
}

static size_t width_of(const char *string)
{
    return string ? display_width(string, strlen(string)) : 0;
}

static size_t column_width(const struct grid *grid, const struct layout *layout, size_t column)
{
    enum grid_kind kind = grid->columns[column].kind;
    size_t natural = layout->natural[column];
    return kind == GRID_NUMBER || kind == GRID_WHOLE ? natural : MIN(natural, layout->limit);
}

static bool fits(const struct grid *grid, const struct layout *layout, size_t width)
{
    size_t used = grid->indent;
    for (size_t i = 0; i < grid->column_count; i++)
        used += layout->natural[i] ? column_width(grid, layout, i) + GAP : 0;
    return used <= width + GAP;
}

static bool drop_column(const struct grid *grid, struct layout *layout)
{
    size_t chosen = 0;
    unsigned highest = 0;
    for (size_t i = 0; i < grid->column_count; i++) {
        if (layout->natural[i] && grid->columns[i].drop_order >= highest) {
            highest = grid->columns[i].drop_order;
            chosen = i;
        }
    }
    if (highest)
        layout->natural[chosen] = 0;
    return highest;
}

static struct layout lay_out(const struct grid *grid, size_t width)
{
    struct layout layout = {.limit = SIZE_MAX};
    for (size_t i = 0; i < grid->cells.count; i++) {
        size_t column = i % grid->column_count;
        size_t used = width_of(grid->strings.data + grid->cells.items[i].start);
        layout.natural[column] = MAX(layout.natural[column], used);
    }
    for (size_t i = 0; i < grid->column_count; i++) {
        if (layout.natural[i])
            layout.natural[i] = MAX(layout.natural[i], width_of(grid->columns[i].title));
    }
    if (width == 0 || fits(grid, &layout, width))
        return layout;

    layout.limit = COMFORTABLE_WIDTH;
    while (!fits(grid, &layout, width) && drop_column(grid, &layout))
        continue;
    layout.limit = width;
    while (layout.limit > LEAST_WIDTH && !fits(grid, &layout, width))
        layout.limit--;
    return layout;
}

static void add_fitted(struct text *text, const char *string, enum grid_kind kind, size_t natural,
                       size_t width)
{
    if (kind == GRID_NAME)
        text_add_short_name(text, string, width);
    else if (kind == GRID_PATH)
        text_add_tail(text, string, width);
    else if (kind == GRID_BAR)
        text_add(text, string, (strlen(string) * width + natural - 1) / natural);
    else
        text_add_head(text, string, width);
}

/* Prints a row, or the heading if `cells` is NULL. Padding is put off, so no line ends in it. */
static void print_row(const struct grid *grid, const struct layout *layout,
                      const struct grid_cell *cells, const struct terminal *terminal,
                      struct text *text)
{
    struct text fitted = {0};
    size_t owed = grid->indent;
    for (size_t i = 0; i < grid->column_count; i++) {
        const struct grid_column *column = &grid->columns[i];
        const char *string = cells ? grid->strings.data + cells[i].start : column->title;
        enum style style = cells ? cells[i].style : STYLE_HEADING;
        size_t width = column_width(grid, layout, i);
        if (width == 0)
            continue;

        fitted.size = 0;
        if (cells && width == layout->natural[i])
            text_add_string(&fitted, string);
        else
            add_fitted(&fitted, string ? string : "", cells ? column->kind : GRID_TEXT,
                       layout->natural[i], width);
        size_t padding = width - MIN(width, width_of(text_string(&fitted)));
        size_t before = column->kind == GRID_NUMBER ? padding : 0;
        owed += before;
        if (fitted.size) {
            text_fill(text, ' ', owed);
            terminal_begin_style(terminal, style, text);
            text_add(text, fitted.data, fitted.size);
            terminal_end_style(terminal, style, text);
            owed = 0;
        }
        owed += padding - before + GAP;
    }
    text_add_char(text, '\n');
    text->failed |= fitted.failed;
    text_deinit(&fitted);
}

static bool has_heading(const struct grid *grid)
{
    for (size_t i = 0; i < grid->column_count; i++) {
        if (width_of(grid->columns[i].title))
            return true;
    }
    return false;
}

void grid_print(struct grid *grid, const struct terminal *terminal, struct text *text)
{
    text->failed |= grid->strings.failed;
    if (!grid->strings.failed && grid->cells.count) {
        struct layout layout = lay_out(grid, terminal->width);
        if (has_heading(grid))
            print_row(grid, &layout, NULL, terminal, text);
        for (size_t i = 0; i + grid->column_count <= grid->cells.count; i += grid->column_count)
            print_row(grid, &layout, &grid->cells.items[i], terminal, text);
    }
    vec_deinit(&grid->cells);
    text_deinit(&grid->strings);
}

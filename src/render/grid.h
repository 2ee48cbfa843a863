/*
 * A table that fits the terminal. Cells are added row by row, and laid out when it is printed.
 * If it is too wide, the widest strings are shortened, and optional columns go before any gets
 * very short. A number is never cut. Cells may hold any bytes: they are escaped here.
 *
 *     struct grid_column columns[] = {{"calls", GRID_NUMBER, 0}, {"name", GRID_NAME, 0}};
 *     struct grid grid = {.columns = columns, .column_count = ARRAY_SIZE(columns)};
 *     grid_add(&grid, human_count(calls).text);
 *     grid_add(&grid, function->name);
 *     grid_print(&grid, terminal, text);
 */
#ifndef PTSCOPE_RENDER_GRID_H
#define PTSCOPE_RENDER_GRID_H

#include "base/vec.h"
#include "render/terminal.h"

enum {
    GRID_MAX_COLUMNS = 16
};

enum grid_kind {
    GRID_NUMBER, /* Aligned to the right, unlike all the others. */
    GRID_WHOLE,  /* Never cut, like a number. */
    GRID_TEXT,   /* Keeps its start. */
    GRID_PATH,   /* Keeps its end. */
    GRID_NAME,   /* A function's name, which may be indented. */
    GRID_BAR,    /* A run of one character, which is scaled down with the column. */
};

/* A column whose cells are all empty is left out. So is the heading, if no column has a title. */
struct grid_column {
    const char *title;
    enum grid_kind kind;
    unsigned drop_order; /* If not 0, the column is optional. The highest goes first. */
};

struct grid_cell {
    size_t start;
    enum style style;
};

/* Start with the columns and any `indent` set, and the rest as zeros. */
struct grid {
    const struct grid_column *columns;
    size_t column_count;
    size_t indent;
    enum style style; /* The style of the cells that are added next. */
    VEC(struct grid_cell) cells;
    struct text strings;
};

/* If memory runs out, the text that the grid is printed to is marked as failed. */
void grid_add(struct grid *grid, const char *string);
void grid_printf(struct grid *grid, const char *format, ...) PRINTF_LIKE(2, 3);

/* Adds a bar that is `width` long for the whole, and empty only if `part` is 0. */
void grid_add_bar(struct grid *grid, uint64_t part, uint64_t whole, size_t width);

/* Prints the table if it has rows, and then empties the grid for further use. */
void grid_print(struct grid *grid, const struct terminal *terminal, struct text *text);

#endif

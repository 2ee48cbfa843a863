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
    GRID_NUMBER, /* aligned to the right; all others to the left */
    GRID_WHOLE,  /* never cut either */
    GRID_TEXT,   /* keeps its start */
    GRID_PATH,   /* keeps its end */
    GRID_NAME,   /* of a function; it may be indented */
    GRID_BAR,    /* a run of one character, which is scaled down with the column */
};

/* A column whose cells are all empty is left out. So is the heading, if no column has a title. */
struct grid_column {
    const char *title;
    enum grid_kind kind;
    unsigned drop_order; /* optional if not 0; the highest goes first */
};

struct grid_cell {
    size_t start;
    enum style style;
};

/* Start with the columns set, and `indent` if you like, and the rest zero. */
struct grid {
    const struct grid_column *columns;
    size_t column_count;
    size_t indent;
    enum style style; /* of the cells that are added next */
    VEC(struct grid_cell) cells;
    struct text strings;
};

/* If memory runs out, the text that the grid is printed to is marked as failed. */
void grid_add(struct grid *grid, const char *string);
void grid_printf(struct grid *grid, const char *format, ...) PRINTF_LIKE(2, 3);

/* A bar of `width` for the whole. Only nothing gives none. */
void grid_add_bar(struct grid *grid, uint64_t part, uint64_t whole, size_t width);

/* Also frees the cells, and leaves the grid ready for more. With no rows, it prints nothing. */
void grid_print(struct grid *grid, const struct terminal *terminal, struct text *text);

#endif

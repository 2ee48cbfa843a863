/* Text for a person: how wide it may be, whether it may have colour, and prose that fits. */
#ifndef PTSCOPE_RENDER_TERMINAL_H
#define PTSCOPE_RENDER_TERMINAL_H

#include <stdint.h>

#include "base/text.h"
#include "base/vec.h"

/* All zeros describes a pipe. */
struct terminal {
    size_t width; /* A width of 0 means no limit. */
    bool has_colour;
    bool is_tty;
};

enum style {
    STYLE_PLAIN,
    STYLE_HEADING,
    STYLE_FAINT,
    STYLE_GOOD,
    STYLE_WARNING,
    STYLE_BAD,
};

/* The width is COLUMNS, else the terminal's. Colour needs a terminal, and NO_COLOR unset. */
struct terminal terminal_of(int fd);

/* An answer that is meant to be taken in at a glance fits these, in a pipe too. */
enum {
    SCREEN_LINES = 50,
    SCREEN_COLUMNS = 120,
};

static inline struct terminal terminal_within_screen(const struct terminal *terminal)
{
    struct terminal screen = *terminal;
    screen.width = terminal->width ? MIN(terminal->width, (size_t)SCREEN_COLUMNS) : SCREEN_COLUMNS;
    return screen;
}

/* Whether the cursor can be moved. */
bool is_capable_terminal(int fd);

void terminal_begin_style(const struct terminal *terminal, enum style style, struct text *text);
void terminal_end_style(const struct terminal *terminal, enum style style, struct text *text);

/* Appends a paragraph, broken at spaces to fit. Leading spaces indent every line of it. */
void terminal_say(const struct terminal *terminal, enum style style, struct text *text,
                  const char *format, ...) PRINTF_LIKE(4, 5);

/* Returns how many columns a terminal gives to so many bytes of a string. */
size_t display_width(const char *string, size_t size);

/* Returns how many of the string's first bytes fit in a width. */
size_t display_prefix(const char *string, size_t width);

/* These shorten a string to fit a width, and keep its start or its end. */

void text_add_head(struct text *text, const char *string, size_t width);
void text_add_tail(struct text *text, const char *string, size_t width);

/* A function's name loses its template arguments, then its outer scopes, then its middle. */
void text_add_short_name(struct text *text, const char *name, size_t width);

/* A name that is short enough for a sentence. It comes back by value. */
struct short_name {
    char text[256];
};

struct short_name short_name(const char *name);

/* Functions that call each other, the outermost first. */
struct name_path {
    VEC(const char *) names;
    size_t telling; /* The index of one that says much, and so goes last if the path is too long. */
};

/* These append "a > b > c", and leave out steps to fit: those in the middle, or the outermost. */
void text_add_path(struct text *text, const struct name_path *path, size_t width);
void text_add_last_steps(struct text *text, const struct name_path *path, size_t width);

/* Appends a word so that a shell reads it back as it is. */
void text_add_quoted(struct text *text, const char *word);

/* Numbers for people. Each comes back by value: printf("%s", human_duration(ns).text). */

struct human {
    char text[32];
};

/* Gives three digits: "850 ns", "1.25 us", "31.0 ms", "120 s". */
struct human human_duration(uint64_t nanoseconds);

/* Gives the exact time, as --time and `script --ns` have it: "12.000345678". */
struct human human_timestamp(uint64_t nanoseconds);

/* Gives the exact count: "1,234,567". */
struct human human_count(uint64_t count);

/* Gives "12.5%", or "-" if the whole is 0. It never rounds to "0.0%" or "100.0%". */
struct human human_share(uint64_t part, uint64_t whole);

/* Rounds the shares of some parts, which must not be negative, so that they add up to `whole`. */
void share_out(const double *parts, size_t count, unsigned whole, unsigned *shares);

/* Returns the ending for a noun, as in "%s call%s". */
static inline const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

#endif

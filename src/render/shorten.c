
#include "render/terminal.h"

#define ELLIPSIS ".."
#define ELLIPSIS_WIDTH (sizeof(ELLIPSIS) - 1)

static bool fits(const char *string, size_t width)
{
    return !string[display_prefix(string, width)];
}

static const char *suffix(const char *string, size_t width)
{
    for (size_t left = display_width(string, strlen(string)); left > width;) {
        const char *start = string;
        utf8_next(&string);
        left -= display_width(start, (size_t)(string - start));
    }
    return string;
}

/* Adds both ends of a string around an ellipsis. The start gets up to `head` columns. */
static void add_ends(struct text *text, const char *string, size_t width, size_t head)
{
    if (fits(string, width) || width <= ELLIPSIS_WIDTH) {
        text_add(text, string, display_prefix(string, width));
        return;
    }
    width -= ELLIPSIS_WIDTH;
    head = MIN(head, width);
    text_add(text, string, display_prefix(string, head));
    text_add_string(text, ELLIPSIS);
    text_add_string(text, suffix(string, width - head));
}

void text_add_head(struct text *text, const char *string, size_t width)
{
    add_ends(text, string, width, width);
}

void text_add_tail(struct text *text, const char *string, size_t width)
{
    add_ends(text, string, width, 0);
}

/* Drops template arguments. Brackets that do not pair up, as in operator<<, prevent that. */
static const char *without_arguments(const char *name, struct text *scratch)
{
    size_t depth = 0;
    for (const char *next = name; *next; next++) {
        depth -= *next == '>' && depth > 0;
        if (depth == 0)
            text_add_char(scratch, *next);
        depth += *next == '<';
    }
    return depth == 0 && name[0] != '<' ? text_string(scratch) : name;
}

void text_add_short_name(struct text *text, const char *name, size_t width)
{
    /* A name may be indented, to show a tree. */
    size_t indent = MIN(strspn(name, " "), fits(name, width) ? width : width / 2);
    text_fill(text, ' ', indent);
    name += strspn(name, " ");
    width -= indent;

    struct text scratch = {0};
    if (!fits(name, width))
        name = without_arguments(name, &scratch);
    const char *scope = fits(name, width) || width <= ELLIPSIS_WIDTH
                            ? NULL
                            : strstr(suffix(name, width - ELLIPSIS_WIDTH), "::");
    if (scope)
        text_printf(text, ELLIPSIS "%s", scope);
    else
        add_ends(text, name, width, width / 2);
    text->failed |= scratch.failed;
    text_deinit(&scratch);
}

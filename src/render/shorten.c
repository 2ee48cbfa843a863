
#include "render/terminal.h"

#define ELLIPSIS ".."
#define ELLIPSIS_WIDTH (sizeof(ELLIPSIS) - 1)

enum {
    NAME_IN_SENTENCE = 48
};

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

struct short_name short_name(const char *name)
{
    struct short_name result = {""};
    struct text text = {0};
    text_add_short_name(&text, name, NAME_IN_SENTENCE);
    /* Characters without width could make even a short name too long. */
    const char *fitted = text_string(&text);
    if (text.size < sizeof(result.text))
        memcpy(result.text, fitted, text.size);
    text_deinit(&text);
    return result;
}

/* Appends the steps from `tail` on and, if `keeps_start`, the first and the telling one. */
static void add_steps(struct text *text, const struct name_path *path, bool keeps_start,
                      size_t tail, size_t name_width)
{
    const char *joint = "";
    bool is_skipping = false;
    for (size_t i = 0; i < path->names.count; i++) {
        bool is_kept = i >= tail || (keeps_start && (i == 0 || i == path->telling));
        if (is_kept || !is_skipping)
            text_add_string(text, joint);
        if (is_kept)
            text_add_short_name(text, path->names.items[i], name_width);
        else if (!is_skipping)
            text_add_string(text, ELLIPSIS);
        is_skipping = !is_kept;
        joint = " > ";
    }
}

static void add_fitted_path(struct text *text, const struct name_path *path, bool keeps_start,
                            size_t width)
{
    struct text line = {0};
    size_t count = path->names.count;
    add_steps(&line, path, keeps_start, 0, SIZE_MAX);
    /* No step takes fewer than four columns, so a longer tail cannot fit. */
    for (size_t tail = count - MIN(count, width / 4 + 1);
         !fits(text_string(&line), width) && tail < count; tail++) {
        line.size = 0;
        add_steps(&line, path, keeps_start, tail,
                  MIN((size_t)NAME_IN_SENTENCE, MAX(width / 3, 12U)));
    }
    text_add_tail(text, text_string(&line), width);
    text->failed |= line.failed;
    text_deinit(&line);
}

void text_add_path(struct text *text, const struct name_path *path, size_t width)
{
    add_fitted_path(text, path, true, width);
}

void text_add_last_steps(struct text *text, const struct name_path *path, size_t width)
{
    add_fitted_path(text, path, false, width);
}

void text_add_quoted(struct text *text, const char *word)
{
    static const char plain[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_.,:+-/@";
    if (word[0] && !word[strspn(word, plain)]) {
        text_add_string(text, word);
        return;
    }
    struct text safe = {0};
    text_add_escaped(&safe, word);
    text_add_char(text, '\'');
    for (const char *next = text_string(&safe); *next; next++) {
        if (*next == '\'')
            text_add_string(text, "'\\'");
        text_add_char(text, *next);
    }
    text_add_char(text, '\'');
    text->failed |= safe.failed;
    text_deinit(&safe);
}

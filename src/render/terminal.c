#include "render/terminal.h"

#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum {
    USUAL_WIDTH = 80
};

bool is_capable_terminal(int fd)
{
    const char *kind = getenv("TERM");
    return isatty(fd) && !(kind && strcmp(kind, "dumb") == 0);
}

static size_t width_of(int fd)
{
    const char *columns = getenv("COLUMNS");
    char *end = NULL;
    long chosen = columns ? strtol(columns, &end, 10) : 0;
    if (chosen > 0 && !*end)
        return (size_t)chosen;
    if (!isatty(fd))
        return 0;
    struct winsize size;
    return ioctl(fd, TIOCGWINSZ, &size) == 0 && size.ws_col ? size.ws_col : USUAL_WIDTH;
}

struct terminal terminal_of(int fd)
{
    const char *refusal = getenv("NO_COLOR");
    return (struct terminal){
        .width = width_of(fd),
        .has_colour = is_capable_terminal(fd) && !(refusal && refusal[0]),
        .is_tty = isatty(fd),
    };
}

void terminal_begin_style(const struct terminal *terminal, enum style style, struct text *text)
{
    static const unsigned codes[] = {
        [STYLE_HEADING] = 1,  [STYLE_FAINT] = 2, [STYLE_GOOD] = 32,
        [STYLE_WARNING] = 33, [STYLE_BAD] = 31,
    };
    if (terminal->has_colour && style != STYLE_PLAIN)
        text_printf(text, "\033[%um", codes[style]);
}

void terminal_end_style(const struct terminal *terminal, enum style style, struct text *text)
{
    if (terminal->has_colour && style != STYLE_PLAIN)
        text_add_string(text, "\033[0m");
}

size_t display_width(const char *string, size_t size)
{
    size_t width = 0;
    for (const char *end = string + size; string < end;)
        width += utf8_next_width(&string);
    return width;
}

size_t display_prefix(const char *string, size_t width)
{
    size_t size = 0;
    size_t used = 0;
    for (const char *next = string; *next && (used += utf8_next_width(&next)) <= width;)
        size = (size_t)(next - string);
    return size;
}

/* Returns how many bytes go on the next line. A word that is longer than a line is cut. */
static size_t line_size(const char *words, size_t width)
{
    size_t size = display_prefix(words, width);
    const char *space = words[size] ? memrchr(words, ' ', size + 1) : NULL;
    return space ? (size_t)(space - words) : size;
}

void terminal_say(const struct terminal *terminal, enum style style, struct text *text,
                  const char *format, ...)
{
    char *paragraph = FORMAT_OWN_ARGUMENTS(format);
    if (!paragraph) {
        text->failed = true;
        return;
    }

    size_t indent = strspn(paragraph, " ");
    size_t room = terminal->width ? MAX(terminal->width, indent + 2) - indent : SIZE_MAX;
    const char *words = paragraph + indent;
    do {
        size_t size = line_size(words, room);
        text_fill(text, ' ', indent);
        terminal_begin_style(terminal, style, text);
        text_add(text, words, size);
        terminal_end_style(terminal, style, text);
        text_add_char(text, '\n');
        words += size + strspn(words + size, " ");
    } while (*words);
    free(paragraph);
}

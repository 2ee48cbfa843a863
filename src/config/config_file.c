#include "config/config_file.h"

#include <ctype.h>
#include <errno.h>
#include <stdio.h>

#include "base/text.h"

enum {
    MAX_FILE_SIZE = 1 << 20,
    MAX_ENTRIES = 4096,
};

static const char byte_order_mark[] = "\xef\xbb\xbf";

struct parser {
    const char *text; /* ends at its only NUL */
    const char *next;
    unsigned line;
    const char *section;
    struct text word;
};

bool config_is_name_character(char character)
{
    return isalnum((unsigned char)character) || character == '-' || character == '_';
}

bool config_entry_is(const struct config_entry *entry, const char *variable)
{
    size_t length = strlen(entry->section);
    return strncasecmp(variable, entry->section, length) == 0 && variable[length] == '.' &&
           strcasecmp(variable + length + 1, entry->name) == 0;
}

static bool accept(struct parser *parser, char character)
{
    bool found = *parser->next == character;
    parser->next += found;
    return found;
}

static bool accept_line_break(struct parser *parser)
{
    bool has_return = accept(parser, '\r');
    bool found = accept(parser, '\n') || has_return;
    parser->line += found;
    return found;
}

static size_t skip_blanks(struct parser *parser)
{
    size_t count = strspn(parser->next, " \t\f\v");
    parser->next += count;
    return count;
}

static bool at_line_end(const struct parser *parser)
{
    return strchr("\r\n", *parser->next);
}

static bool at_comment_or_line_end(const struct parser *parser)
{
    return strchr("#;\r\n", *parser->next);
}

static void take_name(struct parser *parser, bool allow_dots)
{
    while (config_is_name_character(*parser->next) || (allow_dots && *parser->next == '.'))
        text_add_char(&parser->word, (char)tolower((unsigned char)*parser->next++));
}

/* Parses `[section]` or `[section "subsection"]`, from after the opening bracket. */
static bool take_section(struct parser *parser)
{
    skip_blanks(parser);
    take_name(parser, true);
    skip_blanks(parser);
    if (parser->word.size > 0 && accept(parser, '"')) {
        text_add_char(&parser->word, '.');
        while (!accept(parser, '"')) {
            accept(parser, '\\');
            if (at_line_end(parser))
                return false;
            text_add_char(&parser->word, *parser->next++);
        }
    }
    return parser->word.size > 0 && accept(parser, ']');
}

/* Parses what follows a backslash. At the end of a line, a backslash joins the next line. */
static bool take_escape(struct parser *parser)
{
    static const char letters[] = "ntb\\\"";
    static const char meanings[] = "\n\t\b\\\"";
    if (accept_line_break(parser))
        return true;
    const char *letter = *parser->next ? strchr(letters, *parser->next++) : NULL;
    if (letter)
        text_add_char(&parser->word, meanings[letter - letters]);
    return letter != NULL;
}

/* Parses a value. Outside quotes, a run of blanks becomes one space, or nothing at either end. */
static bool take_value(struct parser *parser, size_t *end)
{
    bool quoted = false;
    for (;;) {
        *end = (size_t)(parser->next - parser->text);
        bool spaced = !quoted && skip_blanks(parser) > 0;
        if (quoted ? at_line_end(parser) : at_comment_or_line_end(parser))
            return !quoted;
        if (spaced && parser->word.size > 0)
            text_add_char(&parser->word, ' ');

        if (accept(parser, '"'))
            quoted = !quoted;
        else if (!accept(parser, '\\'))
            text_add_char(&parser->word, *parser->next++);
        else if (!take_escape(parser))
            return false;
    }
}

/* Keeps the word and starts another. If memory runs out, the word's `failed` is set. */
static const char *keep_word(struct parser *parser, struct arena *arena)
{
    const char *copy = arena_strndup(arena, text_string(&parser->word), parser->word.size);
    parser->word.failed |= !copy;
    parser->word.size = 0;
    return copy ? copy : "";
}

static void take_variable(struct parser *parser, struct arena *arena, struct config_entry *entry)
{
    take_name(parser, false);
    entry->name = keep_word(parser, arena);
    entry->name_end = entry->value_end = (size_t)(parser->next - parser->text);
    skip_blanks(parser);
    if (!isalpha((unsigned char)entry->name[0]) || !entry->section[0])
        return;

    if (at_comment_or_line_end(parser))
        entry->value = "true";
    else if (accept(parser, '=') && take_value(parser, &entry->value_end))
        entry->value = keep_word(parser, arena);
    if (entry->value)
        entry->kind = CONFIG_VARIABLE;
}

static struct config_entry take_entry(struct parser *parser, struct config_file *file)
{
    struct config_entry entry = {CONFIG_MALFORMED, parser->section, .name = "", .path = file->path,
                                 .line = parser->line};
    parser->word.size = 0;
    if (!accept(parser, '[')) {
        take_variable(parser, &file->arena, &entry);
    } else if (take_section(parser)) {
        entry.kind = CONFIG_SECTION;
        entry.section = parser->section = keep_word(parser, &file->arena);
    } else {
        entry.section = parser->section = "";
    }

    if (entry.kind == CONFIG_MALFORMED) {
        parser->next += strcspn(parser->next, "\r\n");
        entry.value_end = (size_t)(parser->next - parser->text);
    }
    return entry;
}

/* A variable may follow a section's header on its line. */
static struct error *parse_line(struct parser *parser, struct config_file *file)
{
    size_t first = file->entries.count;
    for (skip_blanks(parser); !at_comment_or_line_end(parser); skip_blanks(parser)) {
        if (file->entries.count == MAX_ENTRIES)
            return error_create("%s has over %d settings", file->path, MAX_ENTRIES);
        struct config_entry entry = take_entry(parser, file);
        if (parser->word.failed || !vec_push(&file->entries, entry))
            return error_no_memory();
    }
    parser->next += strcspn(parser->next, "\r\n");
    accept_line_break(parser);
    for (size_t i = first; i < file->entries.count; i++)
        file->entries.items[i].line_end = (size_t)(parser->next - parser->text);
    return NULL;
}

static struct error *parse(struct config_file *file)
{
    const char *text = text_string(&file->text);
    if (file->text.failed)
        return error_no_memory();
    if (strlen(text) < file->text.size)
        return error_create("%s is not plain text; if it is UTF-16, save it as UTF-8", file->path);

    struct parser parser = {.text = text, .next = text, .line = 1, .section = ""};
    if (has_prefix(text, byte_order_mark))
        parser.next += strlen(byte_order_mark);
    struct error *error = NULL;
    while (*parser.next && !error)
        error = parse_line(&parser, file);
    text_deinit(&parser.word);
    return error;
}

/* The file is read and not mapped, since PERF_CONFIG often names /dev/null or a pipe. */
static struct error *read_stream(FILE *stream, struct config_file *file)
{
    char block[4096];
    while (!feof(stream)) {
        text_add(&file->text, block, fread(block, 1, sizeof(block), stream));
        if (ferror(stream))
            return error_from_errno(errno, "cannot read %s", file->path);
        if (file->text.failed)
            return error_no_memory();
        if (file->text.size > MAX_FILE_SIZE)
            return error_create("%s is over %d MiB", file->path, MAX_FILE_SIZE >> 20);
    }
    return NULL;
}

struct error *config_file_init(const char *path, struct config_file *file)
{
    *file = (struct config_file){0};
    file->path = arena_strndup(&file->arena, path, SIZE_MAX);
    TRY_ALLOC(file->path);

    FILE *stream = fopen(path, "re");
    if (!stream)
        return errno == ENOENT || errno == ENOTDIR
                   ? NULL
                   : error_from_errno(errno, "cannot open %s", path);
    struct error *error = read_stream(stream, file);
    fclose(stream);
    return error ? error : parse(file);
}

void config_file_deinit(struct config_file *file)
{
    text_deinit(&file->text);
    vec_deinit(&file->entries);
    arena_deinit(&file->arena);
}

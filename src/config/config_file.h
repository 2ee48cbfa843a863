/*
 * One perfconfig file, in git's syntax: `[section]`, then `name = value` lines.
 *
 * The text is kept beside the entries, which know their places in it, so that setting a variable
 * changes nothing else. A line that cannot be parsed is an entry too, and spoils no other.
 */
#ifndef PTSCOPE_CONFIG_CONFIG_FILE_H
#define PTSCOPE_CONFIG_CONFIG_FILE_H

#include "base/arena.h"
#include "base/error.h"
#include "base/text.h"
#include "base/vec.h"

enum config_entry_kind {
    CONFIG_SECTION,
    CONFIG_VARIABLE,
    CONFIG_MALFORMED,
};

struct config_entry {
    enum config_entry_kind kind;
    const char *section;
    const char *name;  /* in lower case; empty if the line has none */
    const char *value; /* "true" for a name alone; NULL unless this is a variable */
    const char *path;
    unsigned line;
    size_t name_end;  /* offsets in the text */
    size_t value_end; /* before any spaces and comment that follow */
    size_t line_end;  /* after the line break */
};

struct config_file {
    const char *path;
    struct text text;
    VEC(struct config_entry) entries;
    struct arena arena;
};

/* Reads a file, which is empty if it does not exist. Deinitialise the result even if this fails. */
MUST_USE struct error *config_file_init(const char *path, struct config_file *file);

void config_file_deinit(struct config_file *file);

/* Returns whether a character can be part of a name. */
bool config_is_name_character(char character);

/* Returns whether an entry is of the variable SECTION.NAME, in any case. */
bool config_entry_is(const struct config_entry *entry, const char *variable);

/* Sets a variable whose name is valid. The file is replaced in one step, or not at all. */
MUST_USE struct error *config_file_set(const char *path, const char *variable, const char *value);

#endif

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/output_file.h"
#include "config/config_file.h"

static void add_assignment(struct text *out, const char *value)
{
    size_t length = strlen(value);
    bool needs_quotes = length == 0 || strpbrk(value, "#;\f\v") || strstr(value, "  ") ||
                        value[0] == ' ' || value[length - 1] == ' ';
    text_add_string(out, needs_quotes ? " = \"" : " = ");
    for (; *value; value++) {
        if (strchr("\n\t\\\"", *value))
            text_add_char(out, '\\');
        text_add_char(out, (char)(*value == '\n' ? 'n' : *value == '\t' ? 't' : *value));
    }
    text_add_string(out, needs_quotes ? "\"" : "");
}

/* Returns the variable's last line, or else the last line that ends in its section, or NULL. */
static const struct config_entry *find_place(const struct config_file *file, const char *variable,
                                             size_t section_length)
{
    const struct config_entry *place = NULL;
    vec_for_each (entry, &file->entries) {
        bool in_section = strlen(entry->section) == section_length &&
                          strncasecmp(entry->section, variable, section_length) == 0;
        bool ends_line = entry == vec_last(&file->entries) || entry[1].line_end != entry->line_end;
        if (config_entry_is(entry, variable) ||
            (in_section && ends_line && !(place && config_entry_is(place, variable))))
            place = entry;
    }
    return place;
}

/* A line that ends in a backslash would join the next one, so an empty line is put after it. */
static void start_line(struct text *out, const char *line_break)
{
    if (out->size > 0 && !strchr("\r\n", out->data[out->size - 1]))
        text_add_string(out, line_break);
    const char *backslash = strrchr(text_string(out), '\\');
    if (backslash &&
        (!strcmp(backslash, "\\\n") || !strcmp(backslash, "\\\r\n") || !strcmp(backslash, "\\\r")))
        text_add_string(out, backslash[1] == '\r' ? "\r\n" : "\n");
}

static void edit(struct config_file *file, const char *variable, const char *value,
                 struct text *out)
{
    const char *text = text_string(&file->text);
    const char *name = strrchr(variable, '.') + 1;
    size_t section_length = (size_t)(name - 1 - variable);
    const struct config_entry *place = find_place(file, variable, section_length);
    if (place && config_entry_is(place, variable)) {
        text_add(out, text, place->name_end);
        add_assignment(out, value);
        text_add_string(out, text + place->value_end);
        return;
    }

    const char *line_break = strstr(text, "\r\n") ? "\r\n" : "\n";
    size_t split = place ? place->line_end : file->text.size;
    text_add(out, text, split);
    start_line(out, line_break);
    if (!place)
        text_printf(out, "[%.*s]%s", (int)section_length, variable, line_break);
    text_printf(out, "\t%s", name);
    add_assignment(out, value);
    text_add_string(out, line_break);
    text_add_string(out, text + split);
}

static struct error *fill_copy(int fd, const char *path, const struct stat *original,
                               const struct text *contents)
{
    /* Only root can change the owner. For anyone else, the copy becomes their own. */
    bool owned = fchown(fd, original->st_uid, original->st_gid) == 0 || errno == EPERM;
    if (!owned || fchmod(fd, original->st_mode & ALLPERMS) != 0)
        return error_from_errno(errno, "cannot write %s", path);
    TRY(write_all(fd, contents->data, contents->size, path));
    return fsync(fd) == 0 ? NULL : error_from_errno(errno, "cannot write %s", path);
}

static struct error *replace(const char *path, const struct stat *original,
                             const struct text *contents)
{
    struct output_file copy;
    struct error *error = output_file_init(path, &copy);
    if (!error)
        error = fill_copy(copy.fd, path, original, contents);
    return output_file_finish(&copy, error);
}

static struct error *rewrite(const char *path, const struct stat *original, const char *variable,
                             const char *value)
{
    struct config_file file;
    struct text contents = {0};
    struct error *error = config_file_init(path, &file);
    if (!error) {
        edit(&file, variable, value, &contents);
        error = contents.failed ? error_no_memory() : replace(path, original, &contents);
    }
    text_deinit(&contents);
    config_file_deinit(&file);
    return error;
}

/* Opening it proves that it may be written, and gives a new file its usual mode. */
static struct error *touch(const char *path, struct stat *status)
{
    if (stat(path, status) == 0 && !S_ISREG(status->st_mode))
        return error_create("%s is not a regular file", path);
    int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, DEFFILEMODE);
    if (fd < 0)
        return error_from_errno(errno, "cannot write %s", path);
    struct error *error =
        fstat(fd, status) == 0 ? NULL : error_from_errno(errno, "cannot write %s", path);
    close(fd);
    return error;
}

struct error *config_file_set(const char *path, const char *variable, const char *value)
{
    struct stat status;
    TRY(touch(path, &status));
    return rewrite(path, &status, variable, value);
}

#include "event/sysfs.h"

#include <ctype.h>
#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "base/order.h"

const char *sysfs_root(void)
{
    const char *root = getenv("SYSFS_PATH");
    return root && *root ? root : "/sys";
}

PRINTF_LIKE(2, 0)
static bool format_path(char path[PATH_MAX], const char *format, va_list arguments)
{
    if (vsnprintf(path, PATH_MAX, format, arguments) < PATH_MAX)
        return true;
    errno = ENAMETOOLONG;
    return false;
}

static bool read_path(const char *path, struct text *contents)
{
    struct error *error = lines_read(path, contents);
    bool ok = !error;
    int cause = ok ? 0 : error_errno(error);
    error_destroy(error);
    errno = cause;
    return ok;
}

bool sysfs_read(struct text *contents, const char *format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    bool fits = format_path(path, format, arguments);
    va_end(arguments);
    return fits && read_path(path, contents);
}

const char *sysfs_string(struct arena *arena, const char *format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    bool fits = format_path(path, format, arguments);
    va_end(arguments);

    struct text contents = {0};
    const char *string = NULL;
    if (fits && read_path(path, &contents)) {
        while (contents.size && isspace((unsigned char)contents.data[contents.size - 1]))
            contents.size--;
        string = arena_strndup(arena, text_string(&contents), contents.size);
    }
    text_deinit(&contents);
    return string;
}

int64_t sysfs_number(const char *path, int64_t otherwise)
{
    struct text contents = {0};
    int64_t value = otherwise;
    if (read_path(path, &contents) && contents.size)
        value = strtoll(text_string(&contents), NULL, 10);
    text_deinit(&contents);
    return value;
}

static int compare_names(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

bool sysfs_list(struct arena *arena, name_list *names, const char *format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    bool ok = format_path(path, format, arguments);
    va_end(arguments);
    DIR *folder = ok ? opendir(path) : NULL;
    if (!folder)
        return false;

    size_t first = names->count;
    for (struct dirent *entry; ok && (entry = readdir(folder));) {
        if (entry->d_name[0] == '.')
            continue;
        const char *name = arena_strndup(arena, entry->d_name, sizeof(entry->d_name));
        ok = name && vec_push(names, name);
    }
    closedir(folder);
    if (names->count > first)
        qsort(names->items + first, names->count - first, sizeof(*names->items), compare_names);
    return ok;
}

bool parse_u64(const char *text, uint64_t *value)
{
    char *end;
    errno = 0;
    *value = strtoull(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
    return isdigit((unsigned char)text[0]) && !*end && !errno;
}

static int compare_ints(const void *a, const void *b)
{
    return COMPARE(*(const int *)a, *(const int *)b);
}

static void sort_unique(int_list *list)
{
    vec_sort(list, compare_ints);
    size_t kept = 1;
    for (size_t i = 1; i < list->count; i++) {
        if (list->items[i] != list->items[kept - 1])
            list->items[kept++] = list->items[i];
    }
    list->count = kept;
}

/* Steps over a number and returns it, or -1 if there is none or it is above `most`. */
static long take_number(const char **text, int most)
{
    char *end;
    if (!isdigit((unsigned char)**text))
        return -1;
    long value = strtol(*text, &end, 10);
    *text = end;
    return value <= most ? value : -1;
}

struct error *int_list_parse(const char *text, int most, int_list *list)
{
    const char *next = text;
    do {
        long first = take_number(&next, most);
        long last = first;
        if (*next == '-') {
            next++;
            last = take_number(&next, most);
        }
        if (first < 0 || last < first || (*next && *next != ','))
            return error_create("'%s' is not a list of numbers from 0 to %d", text, most);
        for (long value = first; value <= last; value++) {
            TRY_ALLOC(vec_push(list, (int)value));
        }
    } while (*next++);
    sort_unique(list);
    return NULL;
}

bool int_list_has(const int_list *list, int value)
{
    return list->count && bsearch(&value, list->items, list->count, sizeof(int), compare_ints);
}

struct error *sysfs_online_cpus(int_list *cpus)
{
    struct arena arena = {0};
    const char *online = sysfs_string(&arena, "%s/devices/system/cpu/online", sysfs_root());
    char fallback[32];
    snprintf(fallback, sizeof(fallback), "0-%ld", sysconf(_SC_NPROCESSORS_ONLN) - 1);
    struct error *error = int_list_parse(online ? online : fallback, HIGHEST_CPU, cpus);
    arena_deinit(&arena);
    return error ? error_wrap(error, "cannot tell which CPUs are online") : NULL;
}

bool sysfs_shows_lockdown(void)
{
    struct text modes = {0};
    sysfs_read(&modes, "%s/kernel/security/lockdown", sysfs_root());
    bool is_locked = strstr(text_string(&modes), "[confidentiality]");
    text_deinit(&modes);
    return is_locked;
}

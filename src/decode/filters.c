/* Parses the recorded address filters, and tests addresses against them. */
#include <string.h>

#include "decode/setup.h"

static const char blanks[] = " \t\n";
static const char separators[] = " \t\n,";

/* Steps over `mark` and the blanks around it, if it comes next. */
static bool skip_mark(char **text, char mark)
{
    char *next = *text + strspn(*text, blanks);
    if (*next != mark)
        return false;
    *text = next + 1 + strspn(next + 1, blanks);
    return true;
}

static bool read_number(char **text, uint64_t *value)
{
    char *start = *text;
    *value = strtoull(start, text, 0);
    return *text != start;
}

/* Returns the next word, which it terminates in place. */
static const char *read_word(char **text)
{
    char *word = *text;
    *text += strcspn(word, separators);
    if (**text)
        *(*text)++ = '\0';
    return word;
}

static bool read_region(char **text, struct filter_region *region)
{
    const char *action = read_word(text);
    region->stops = strcmp(action, "stop") == 0 || strcmp(action, "tracestop") == 0;
    if (!region->stops && strcmp(action, "filter") != 0 && strcmp(action, "start") != 0)
        return false;
    if (!read_number(text, &region->start))
        return false;
    if (skip_mark(text, '/') && !read_number(text, &region->size))
        return false;
    if (skip_mark(text, '@'))
        region->path = read_word(text);
    return true;
}

struct error *filter_regions_init(const char *filter, struct filter_regions *regions)
{
    if (!filter)
        return NULL;
    char *text = regions->text = strdup(filter);
    TRY_ALLOC(text);

    while (*(text += strspn(text, separators))) {
        struct filter_region region = {0};
        if (!read_region(&text, &region))
            return error_create("the recorded address filter '%s' is malformed", filter);
        TRY_ALLOC(vec_push(&regions->list, region));
    }
    return NULL;
}

bool filter_regions_exclude(const struct filter_regions *regions, const char *path, uint64_t offset)
{
    bool restricted = false;
    bool included = false;
    vec_for_each (region, &regions->list) {
        bool same_file =
            path && region->path ? strcmp(path, region->path) == 0 : path == region->path;
        bool inside = same_file && offset - region->start < region->size;
        if (inside && region->stops)
            return true;
        restricted |= !region->stops;
        included |= inside;
    }
    return restricted && !included;
}

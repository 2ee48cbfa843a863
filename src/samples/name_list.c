#include "samples/selection.h"

#include "base/file.h"
#include "base/order.h"
#include "base/text.h"

#define FILE_PREFIX "file://"

static int compare_names(const void *first, const void *second)
{
    return strcmp(*(const char *const *)first, *(const char *const *)second);
}

static struct error *add_name(struct name_list *list, const char *name)
{
    char *end;
    uint64_t address = strtoull(name, &end, 16);
    if (!vec_push(&list->names, name) || (!*end && !vec_push(&list->addresses, address)))
        return error_no_memory();
    return NULL;
}

static struct error *add_file(struct name_list *list, const char *path)
{
    struct text contents = {0};
    struct error *error = lines_read(path, &contents);
    size_t position = 0;
    for (const char *line; !error && (line = lines_next(&contents, &position));) {
        const char *name = arena_strndup(&list->arena, line, strcspn(line, "\r"));
        if (!name || *name)
            error = name ? add_name(list, name) : error_no_memory();
    }
    text_deinit(&contents);
    return error;
}

struct error *name_list_parse(const char *text, struct name_list *list)
{
    for (const char *next = text; *(next += strspn(next, ","));) {
        size_t length = strcspn(next, ",");
        const char *item = arena_strndup(&list->arena, next, length);
        TRY_ALLOC(item);
        bool is_file = has_prefix(item, FILE_PREFIX);
        TRY(is_file ? add_file(list, item + strlen(FILE_PREFIX)) : add_name(list, item));
        next += length;
    }
    vec_sort(&list->names, compare_names);
    return list->names.count ? NULL : error_create("there is no name in the list '%s'", text);
}

bool name_list_holds(const struct name_list *list, const char *name)
{
    return list->names.count &&
           bsearch(&name, list->names.items, list->names.count, sizeof(name), compare_names);
}

void name_list_deinit(struct name_list *list)
{
    vec_deinit(&list->names);
    vec_deinit(&list->addresses);
    arena_deinit(&list->arena);
}

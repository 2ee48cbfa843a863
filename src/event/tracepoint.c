#include "event/pmu.h"

#include <errno.h>
#include <fnmatch.h>
#include <limits.h>
#include <stdio.h>
#include <unistd.h>

#include "base/optional.h"
#include "perfdata/build.h"

#if HAVE_LIBTRACEFS
#include <tracefs.h>
#endif

static struct error *find_tracefs(const char **root)
{
    *root = getenv("TRACEFS_PATH");
    if (*root && **root)
        return NULL;
#if HAVE_LIBTRACEFS
    /* tracefs_tracing_dir() alone would mount it, which is not ours to do. */
    if (tracefs_tracing_dir_is_mounted(false, NULL) == 1 && (*root = tracefs_tracing_dir()))
        return NULL;
    return error_create("tracefs is not mounted; as root, run "
                        "'mount -t tracefs nodev /sys/kernel/tracing'");
#else
    return optional_missing("libtracefs");
#endif
}

static struct error *find_in_system(const char *root, const char *system, const char *pattern,
                                    struct arena *arena, tracepoint_list *found)
{
    name_list names = {0};
    bool ok = true;
    sysfs_list(arena, &names, "%s/events/%s", root, system);
    vec_for_each (name, &names) {
        if (fnmatch(pattern, *name, 0) != 0)
            continue;
        struct tracepoint point = {.system = system, .name = *name};
        const char *id = sysfs_string(arena, "%s/events/%s/%s/id", root, system, *name);
        if (id && parse_u64(id, &point.id))
            ok = ok && vec_push(found, point);
    }
    vec_deinit(&names);
    return ok ? NULL : error_no_memory();
}

struct error *tracepoints_find(const char *systems, const char *names, struct arena *arena,
                               tracepoint_list *found)
{
    const char *root;
    TRY(find_tracefs(&root));

    name_list all = {0};
    struct error *error = NULL;
    if (!sysfs_list(arena, &all, "%s/events", root)) {
        error = error_from_errno(errno, "cannot read %s/events%s", root,
                                 errno == EACCES ? ", which usually takes root" : "");
    }
    vec_for_each (system, &all) {
        if (!error && fnmatch(systems, *system, 0) == 0)
            error = find_in_system(root, *system, names, arena, found);
    }
    vec_deinit(&all);
    return error;
}

/* Appends the size of a file of events/, and then its contents. */
static struct error *add_file(struct text *data, const char *root, const char *path)
{
    struct text contents = {0};
    struct error *error = NULL;
    if (!sysfs_read(&contents, "%s/events/%s", root, path))
        error = error_from_errno(errno, "cannot read %s/events/%s", root, path);
    put_u64(data, contents.size);
    text_add(data, contents.data, contents.size);
    text_deinit(&contents);
    return error;
}

/* Appends version 0.6 of the layout. Each section starts with its size, or its count of files. */
static struct error *add_description(struct text *data, const tracepoint_list *points)
{
    const char *root;
    TRY(find_tracefs(&root));
    put_string(data, "\x17\x08\x44tracing0.6");
    text_add_char(data, 0); /* little-endian */
    text_add_char(data, sizeof(long));
    put_u32(data, (uint32_t)getpagesize());
    put_string(data, "header_page");
    TRY(add_file(data, root, "header_page"));
    put_string(data, "header_event");
    TRY(add_file(data, root, "header_event"));

    /* The ftrace system has a section of its own, but readers take it with the others too. */
    put_u32(data, 0);
    /* Readers also accept a system that comes once for each of its tracepoints. */
    put_u32(data, (uint32_t)points->count);
    vec_for_each (point, points) {
        char path[2 * NAME_MAX + 16];
        snprintf(path, sizeof(path), "%s/%s/format", point->system, point->name);
        put_string(data, point->system);
        put_u32(data, 1);
        TRY(add_file(data, root, path));
    }

    put_u32(data, 0); /* kallsyms */
    struct text formats = {0};
    sysfs_read(&formats, "%s/printk_formats", root);
    put_u32(data, (uint32_t)formats.size);
    text_add(data, formats.data, formats.size);
    text_deinit(&formats);
    put_u64(data, 0); /* saved command lines */
    return data->failed ? error_no_memory() : NULL;
}

static struct error *add_tracepoint_of(const struct event *event, struct arena *arena,
                                       tracepoint_list *points)
{
    vec_for_each (point, points) {
        if (point->id == event->attr.config)
            return NULL;
    }
    if (event->tracepoint)
        return vec_push(points, *event->tracepoint) ? NULL : error_no_memory();

    /* The tracepoint was given by its number, so its name must be looked up. */
    tracepoint_list all = {0};
    struct error *error = tracepoints_find("*", "*", arena, &all);
    vec_for_each (point, &all) {
        if (!error && point->id == event->attr.config && !vec_push(points, *point))
            error = error_no_memory();
    }
    vec_deinit(&all);
    return error;
}

struct error *tracepoints_describe(const struct event_list *list, struct text *data)
{
    struct arena arena = {0};
    tracepoint_list points = {0};
    struct error *error = NULL;
    vec_for_each (event, &list->events) {
        if (!error && event->attr.type == PERF_TYPE_TRACEPOINT)
            error = add_tracepoint_of(event, &arena, &points);
    }
    if (!error && points.count)
        error = add_description(data, &points);
    vec_deinit(&points);
    arena_deinit(&arena);
    return error;
}

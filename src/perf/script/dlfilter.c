#include "perf/script/dlfilter.h"

#include <dirent.h>
#include <dlfcn.h>
#include <fnmatch.h>
#include <unistd.h>

#include "base/path.h"

#define DEFAULT_EXEC_PATH "/usr/lib/perf-core"

struct dlfilter {
    void *library;
    plugin_filter *stages[DLFILTER_STAGES];
    bool has_started;
    void *data; /* It belongs to the plug-in. */
    struct plugin_context context;
};

static const char *const stage_names[DLFILTER_STAGES] = {"filter_event_early", "filter_event"};

static const char *perf_folder(struct path *path)
{
    const char *exec_path = getenv("PERF_EXEC_PATH");
    return path_format(path, "%s/dlfilters",
                       exec_path && *exec_path ? exec_path : DEFAULT_EXEC_PATH);
}

static const char *find_library(const char *name, struct path *path)
{
    struct path folder;
    if (!strchr(name, '/') &&
        (access(path_format(path, "./%s", name), R_OK) == 0 ||
         access(path_format(path, "%s/%s", perf_folder(&folder), name), R_OK) == 0))
        return path->text;
    return name;
}

struct error *dlfilter_create(const struct filter_options *options, struct dlfilter **filter)
{
    struct path path;
    void *library = dlopen(find_library(options->dlfilter, &path), RTLD_NOW);
    if (!library)
        return error_create("cannot load the dlfilter: %s", dlerror());
    *filter = calloc(1, sizeof(**filter));
    if (!*filter) {
        dlclose(library);
        return error_no_memory();
    }

    (*filter)->library = library;
    (*filter)->context.options = options;
    for (size_t i = 0; i < DLFILTER_STAGES; i++)
        (*filter)->stages[i] = (plugin_filter *)dlsym(library, stage_names[i]);
    struct plugin_services *services = dlsym(library, "perf_dlfilter_fns");
    if (services)
        *services = plugin_services;
    return NULL;
}

void dlfilter_destroy(struct dlfilter *filter)
{
    if (!filter)
        return;
    plugin_stop *stop = (plugin_stop *)dlsym(filter->library, "stop");
    if (stop && filter->has_started)
        stop(filter->data, &filter->context);
    dlclose(filter->library);
    plugin_context_deinit(&filter->context);
    free(filter);
}

bool dlfilter_has_stage(const struct dlfilter *filter, enum dlfilter_stage stage)
{
    return filter->stages[stage] != NULL;
}

static struct error *failure(const struct dlfilter *filter, const char *function, int result)
{
    return error_create("the dlfilter %s failed: its %s() returned %d",
                        filter->context.options->dlfilter, function, result);
}

struct error *dlfilter_start(struct dlfilter *filter, struct printer *printer)
{
    filter->context.printer = printer;
    filter->has_started = true;
    plugin_start *start = (plugin_start *)dlsym(filter->library, "start");
    int result = start ? start(&filter->data, &filter->context) : 0;
    return result ? failure(filter, "start", result) : NULL;
}

struct error *dlfilter_ask(struct dlfilter *filter, enum dlfilter_stage stage,
                           const struct sample *sample, bool *passes)
{
    if (!filter->stages[stage])
        return NULL;
    plugin_context_enter(&filter->context, sample);
    int result = filter->stages[stage](filter->data, &filter->context.told, &filter->context);
    filter->context.sample = NULL;
    *passes = result == 0;
    return result < 0 ? failure(filter, stage_names[stage], result) : NULL;
}

static void describe_library(void *library, const char *name, bool is_verbose, struct text *out)
{
    plugin_description *describe = (plugin_description *)dlsym(library, "filter_description");
    const char *details = NULL;
    const char *summary = describe ? describe(&details) : NULL;
    text_printf(out, "  %-36s %s\n", name, summary ? summary : "");
    for (const char *line = is_verbose ? details : NULL; line;) {
        int length = (int)strcspn(line, "\n");
        text_printf(out, "%39s%.*s\n", "", length, line);
        line = line[length] ? line + length + 1 : NULL;
    }
}

static void list_folder(const char *folder, bool is_verbose, struct text *out)
{
    DIR *entries = opendir(folder);
    if (!entries)
        return;
    for (const struct dirent *entry; (entry = readdir(entries));) {
        struct path path;
        if (fnmatch("?*.so", entry->d_name, 0) != 0)
            continue;
        void *library = dlopen(path_format(&path, "%s/%s", folder, entry->d_name), RTLD_NOW);
        if (!library)
            continue;
        if (dlsym(library, stage_names[DLFILTER_EARLY]) ||
            dlsym(library, stage_names[DLFILTER_LATE]))
            describe_library(library, entry->d_name, is_verbose, out);
        dlclose(library);
    }
    closedir(entries);
}

void dlfilter_list(bool is_verbose, struct text *out)
{
    struct path folder;
    text_add_string(out, "List of available dlfilters:\n");
    list_folder(".", is_verbose, out);
    list_folder(perf_folder(&folder), is_verbose, out);
}

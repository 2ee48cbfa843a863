#include "export/formats.h"

#include "base/suggest.h"

static const char *const system_folders[] = {
    "/bin/",     "/sbin/",      "/lib/",       "/lib32/",    "/lib64/",       "/usr/bin/",
    "/usr/lib/", "/usr/lib32/", "/usr/lib64/", "/usr/sbin/", "/usr/libexec/",
};

/* Whether it is a file, as opposed to the kernel, the vdso, //anon or a JIT compiler's perf map. */
static bool is_file(const struct module *module)
{
    const char *extension = strrchr(module->name, '.');
    return module->path[0] == '/' && module->path[1] != '/' && module->name[0] != '[' &&
           !(extension && strcmp(extension, ".map") == 0);
}

static bool is_users_own(const struct module *module)
{
    for (size_t i = 0; i < ARRAY_SIZE(system_folders); i++) {
        if (has_prefix(module->path, system_folders[i]))
            return false;
    }
    return is_file(module);
}

static bool is_program(const struct module *module)
{
    const char *suffix = strstr(module->name, ".so");
    bool is_library = suffix && (suffix[3] == '\0' || suffix[3] == '.');
    return is_file(module) && !is_library;
}

/* A relative path may be typed anywhere, so only its last part counts. */
static bool is_named(const struct module *module, const char *typed)
{
    const char *slash = strrchr(typed, '/');
    if (typed[0] == '/')
        return strcmp(typed, module->path) == 0;
    return strcmp(slash ? slash + 1 : typed, module->name) == 0;
}

static bool is_chosen(const struct module *module, const struct name_list *binaries)
{
    vec_for_each (typed, &binaries->names) {
        if (is_named(module, *typed))
            return true;
    }
    return false;
}

bool is_covered(const struct module *module, const struct export_options *options)
{
    return options->binaries.names.count ? is_chosen(module, &options->binaries)
                                         : is_users_own(module);
}

static struct error *check_binary(const struct counts *counts, const char *typed)
{
    struct suggestion suggestion = {.typed = typed};
    vec_for_each (counted, &counts->modules) {
        if (is_named(counted->module, typed))
            return NULL;
        suggestion_offer(&suggestion,
                         typed[0] == '/' ? counted->module->path : counted->module->name);
    }
    return error_create("no binary called '%s' ran%s", typed,
                        *suggestion.hint ? suggestion.hint : "; see 'ptscope profile --by dso'");
}

struct error *check_binaries(const struct counted *counted)
{
    if (!counted->totals->instructions)
        return error_create(NOTHING_RAN);
    vec_for_each (typed, &counted->options->binaries.names)
        TRY(check_binary(&counted->tally->counts, *typed));
    return NULL;
}

static bool is_preferred(const struct counted_module *a, const struct counted_module *b)
{
    bool is_own = is_users_own(a->module);
    return is_own != is_users_own(b->module) ? is_own : a->instructions > b->instructions;
}

/* Returns the busiest of the named binaries or, if there are no names, of the programs. */
static const struct counted_module *find_best(const struct counts *counts,
                                              const struct name_list *names, size_t *candidates)
{
    const struct counted_module *best = NULL;
    *candidates = 0;
    vec_for_each (counted, &counts->modules) {
        if (names->names.count ? !is_chosen(counted->module, names) : !is_program(counted->module))
            continue;
        ++*candidates;
        if (!best || is_preferred(counted, best))
            best = counted;
    }
    return best;
}

const struct counted_module *find_main_program(const struct counts *counts)
{
    size_t candidates;
    return find_best(counts, &(struct name_list){0}, &candidates);
}

struct error *choose_binary(const struct counted *counted, const struct counted_module **chosen)
{
    const struct export_options *options = counted->options;
    if (options->binaries.names.count > 1)
        return error_create("this format holds one binary, but --binary names several");
    TRY(check_binaries(counted));
    size_t candidates;
    *chosen = find_best(&counted->tally->counts, &options->binaries, &candidates);
    if (!*chosen)
        return error_create("no program's code ran in the trace; name a library with --binary");
    if (candidates > 1) {
        notes_add(options->notes, "of %zu binaries that fit, these counts are for %s; see --binary",
                  candidates, (*chosen)->module->path);
    }
    return NULL;
}

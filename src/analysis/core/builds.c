#include "analysis/core/builds.h"

#include "base/order.h"
#include "base/vec.h"

struct candidate {
    const struct function *function;
    const char *binary; /* It is the same for the builds of one binary. */
    size_t length;      /* That of the name in the source. */
};

size_t source_name_length(const struct function *function)
{
    static const char *const suffixes[] = {".constprop.", ".isra.", ".part.",
                                           ".lto_priv.",  ".llvm.", ".__uniq."};
    for (const char *dot = function->name; (dot = strchr(dot, '.')); dot++) {
        for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
            if (dot > function->name && has_prefix(dot, suffixes[i]))
                return (size_t)(dot - function->name);
        }
    }
    return strlen(function->name);
}

static int compare_starts(const char *a, size_t a_length, const char *b, size_t b_length)
{
    return memcmp(a, b, MIN(a_length, b_length)) ?: COMPARE(a_length, b_length);
}

int source_name_compare(const struct function *a, const struct function *b)
{
    return compare_starts(a->name, source_name_length(a), b->name, source_name_length(b));
}

static int compare_names(const struct candidate *a, const struct candidate *b)
{
    return strcmp(a->binary, b->binary)
               ?: compare_starts(a->function->name, a->length, b->function->name, b->length);
}

static int compare_candidates(const void *first, const void *second)
{
    const struct candidate *a = first;
    const struct candidate *b = second;
    int order = compare_names(a, b) ?: module_compare(a->function->module, b->function->module);
    return order ?: function_compare(a->function, b->function);
}

/* Returns how many of the candidates are of the first one's build. */
static size_t count_in_build(const struct candidate *first, const struct candidate *end)
{
    const struct candidate *next = first;
    while (next < end && next->function->module == first->function->module)
        next++;
    return (size_t)(next - first);
}

/* Matches candidates of one name, one to one. Returns whether any of them got a stand-in. */
static bool match_namesakes(const struct candidate *first, const struct candidate *end,
                            const struct function **stand_ins)
{
    size_t count = count_in_build(first, end);
    bool has_matched = false;
    for (const struct candidate *build = first + count; build < end;) {
        size_t own_count = count_in_build(build, end);
        for (size_t i = 0, own = 0; i < count && own < own_count;) {
            const struct function *function = build[own].function;
            int order = own_count == count ? 0 : strcmp(first[i].function->name, function->name);
            if (order == 0)
                stand_ins[function->index] = first[i].function;
            has_matched |= order == 0;
            i += order <= 0;
            own += order >= 0;
        }
        build += own_count;
    }
    return has_matched;
}

static bool match_all(struct function_table *table, const char **binaries,
                      struct candidate *candidates, const struct function **stand_ins)
{
    size_t count = function_table_count(table);
    for (size_t i = 0; i < count; i++) {
        const struct function *function = stand_ins[i] = function_table_at(table, i);
        candidates[i] = (struct candidate){
            function, binaries[function->module->index] ?: function->module->name,
            source_name_length(function)};
    }
    qsort(candidates, count, sizeof(*candidates), compare_candidates);

    bool has_matched = false;
    for (size_t first = 0, end = 0; first < count; first = end) {
        while (end < count && compare_names(&candidates[first], &candidates[end]) == 0)
            end++;
        has_matched |= match_namesakes(candidates + first, candidates + end, stand_ins);
    }
    return has_matched;
}

static int compare_modules(const void *a, const void *b)
{
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

/* Most questions are about one build, and need not sort every function to learn that. */
static bool has_namesakes(struct function_table *table, const char *const *binaries,
                          const char **names)
{
    size_t count = function_table_module_count(table);
    for (size_t i = 0; i < count; i++)
        names[i] = binaries[i] ?: function_table_module_at(table, i)->name;
    qsort(names, count, sizeof(*names), compare_modules);
    for (size_t i = 1; i < count; i++) {
        if (strcmp(names[i - 1], names[i]) == 0)
            return true;
    }
    return false;
}

struct error *build_match_init(struct function_table *table, const char *shared_name,
                               struct build_match *match)
{
    size_t count = function_table_count(table);
    size_t module_count = function_table_module_count(table);
    const char **binaries = calloc(2 * module_count + 1, sizeof(*binaries));
    struct candidate *candidates = calloc(count + 1, sizeof(*candidates));
    match->stand_ins = calloc(count + 1, sizeof(*match->stand_ins));
    bool fits = binaries && candidates && match->stand_ins;
    for (size_t i = 0; fits && shared_name && i < count; i++) {
        const struct function *function = function_table_at(table, i);
        if (function_fit(function, shared_name) != FIT_NONE)
            binaries[function->module->index] = "";
    }
    if (fits && !(has_namesakes(table, binaries, binaries + module_count) &&
                  match_all(table, binaries, candidates, match->stand_ins))) {
        free(match->stand_ins);
        match->stand_ins = NULL;
    }
    free(candidates);
    free(binaries);
    TRY_ALLOC(fits);
    return NULL;
}

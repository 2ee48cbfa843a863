#include "render/diff/common.h"

struct error *diff_expect_function(const struct diff *diff, struct function_table *functions)
{
    const char *name = diff->options.function;
    if (!name || diff->recordings[BEFORE].summary.subjects.count ||
        diff->recordings[AFTER].summary.subjects.count)
        return NULL;
    enum name_fit fit;
    TRY(function_best_fit(functions, name, &fit));
    return error_create("'%s' was never entered as a function of its own", name);
}

bool diff_stack_names(const struct diff_stack *stack, struct name_path *names)
{
    size_t depth = 0;
    for (const struct diff_stack *step = stack; step; step = step->caller)
        depth++;
    names->names.count = 0;
    if (!vec_reserve(&names->names, depth))
        return false;
    names->names.count = depth;
    for (const struct diff_stack *step = stack; step; step = step->caller)
        names->names.items[--depth] = step->function->name;
    return true;
}

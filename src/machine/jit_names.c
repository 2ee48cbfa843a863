#include "base/order.h"
#include "machine/jit.h"

enum {
    /* Memory that is used again has several functions around one address. */
    MOST_FUNCTIONS_TRIED = 64
};

static int compare_places(const struct jit_code *a, const struct jit_code *b)
{
    return COMPARE(a->pid, b->pid) ?: COMPARE(a->address, b->address);
}

static int compare_functions(const void *first, const void *second)
{
    const struct jit_code *a = *(struct jit_code *const *)first;
    const struct jit_code *b = *(struct jit_code *const *)second;
    return compare_places(a, b) ?: COMPARE(a->sequence, b->sequence);
}

/*
 * Prefers a function that has the block's bytes. If none has, the code was patched after it was
 * dumped, and the nearest function is taken.
 */
static const struct jit_code *find_function(struct jit_code *const *functions, size_t count,
                                            const struct jit_code *block)
{
    const struct jit_code *nearest = NULL;
    size_t after = PARTITION_POINT(i, count, compare_places(functions[i], block) <= 0);
    for (size_t i = after; i-- > 0 && after - i <= MOST_FUNCTIONS_TRIED;) {
        const struct jit_code *function = functions[i];
        struct code_bytes own =
            code_bytes_skip(function->bytes, block->address - function->address);
        if (function->pid != block->pid || !own.size)
            continue;
        if (memcmp(own.data, block->bytes.data, MIN(own.size, block->bytes.size)) == 0)
            return function;
        nearest = nearest ? nearest : function;
    }
    return nearest;
}

struct error *jit_lend_names(struct jit *jit)
{
    VEC(struct jit_code *) functions = {0};
    TRY_ALLOC(vec_reserve(&functions, jit->codes.count));
    vec_for_each (code, &jit->codes) {
        if (code->only_lends_name && code->dso)
            functions.items[functions.count++] = code;
    }
    vec_sort(&functions, compare_functions);

    vec_for_each (code, &jit->codes) {
        const struct jit_code *function =
            code->dso ? NULL : find_function(functions.items, functions.count, code);
        if (function) {
            code->named_by = function->dso;
            code->named_offset = code->address - function->address;
        }
    }
    vec_deinit(&functions);

    size_t kept = 0;
    vec_for_each (code, &jit->codes) {
        if (!code->only_lends_name)
            jit->codes.items[kept++] = *code;
    }
    jit->codes.count = kept;
    return NULL;
}

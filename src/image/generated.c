/* The dso of one function that a JIT compiler or the kernel made. There may be very many. */
#include "image/dso_source.h"

static struct error *load_code(struct dso *dso)
{
    if (!dso->code_file.bytes.size)
        return error_create("it was generated at run time, and the recording does not hold it");
    return dso_use_code_file(dso);
}

static bool load_symbols(struct dso *dso)
{
    return !dso->sole_symbol.name ||
           symbol_table_add(&dso->symbols, dso->sole_symbol, BINDING_GLOBAL);
}

struct dso *catalog_generated(struct catalog *catalog, const char *path,
                              const struct generated_function *function)
{
    static const struct dso_source in_user_space = {load_code, load_symbols,
                                                    .home = HOME_RECORDING};
    static const struct dso_source in_kernel = {load_code, load_symbols, .is_kernel = true,
                                                .home = HOME_RECORDING};
    struct dso *dso =
        dso_create(catalog, function->is_kernel ? &in_kernel : &in_user_space, path, NULL);
    if (dso) {
        dso->code_file.bytes = function->code;
        dso->sole_symbol = (struct symbol){0, function->size, function->name};
    }
    return dso;
}

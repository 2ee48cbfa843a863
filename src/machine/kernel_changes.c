/* The code that the kernel generates and patches while it runs. */
#include "base/text.h"
#include "machine/timelines.h"

enum {
    /* A TEXT_POKE copies the aligned windows that it touches, so its cost depends on no other. */
    WINDOW_SIZE = 256,
    /* A window also copies what an instruction that starts in it can reach. */
    WINDOW_MARGIN = 16,
    OUT_OF_LINE_MAX_SIZE = 64 * 1024, /* they are a page at most */
};

struct ksymbol {
    uint64_t start;
    uint64_t end;
    uint16_t type;
    const char *name;
};

struct poke {
    uint64_t start;
    uint64_t end;
    const uint8_t *bytes;
};

static struct error *overlay(struct kernel *kernel, uint32_t epoch, struct mapping mapping)
{
    return space_history_overlay(&kernel->history, epoch, &kernel->arena, mapping);
}

static const struct mapping *find(const struct kernel *kernel, uint64_t address)
{
    return space_find(space_history_latest(&kernel->history), address);
}

/* Trampolines and probes start out blank, and TEXT_POKE records then fill them in. */
static struct code_bytes generated_code(struct kernel *kernel, const struct ksymbol *symbol)
{
    if (symbol->type != PERF_RECORD_KSYMBOL_TYPE_OOL)
        return kernel->is_kcore ? dso_code(kernel->dso, symbol->start) : (struct code_bytes){0};
    if (!kernel->zeros)
        kernel->zeros = arena_alloc(&kernel->arena, OUT_OF_LINE_MAX_SIZE);
    uint64_t size = MIN(symbol->end - symbol->start, OUT_OF_LINE_MAX_SIZE);
    return (struct code_bytes){kernel->zeros, kernel->zeros ? size : 0};
}

static struct error *register_symbol(struct kernel *kernel, const struct ksymbol *symbol,
                                     const struct sideband *sideband)
{
    /* kcore names what it covers, but for the BPF programs that were loaded before the start. */
    bool keeps_own_name =
        kernel->is_kcore && !sideband->sample.time && has_prefix(symbol->name, "bpf_prog_");
    if (find(kernel, symbol->start) && !keeps_own_name)
        return NULL;

    struct generated_function function = {
        .name = symbol->name,
        .size = symbol->end - symbol->start,
        .code = generated_code(kernel, symbol),
        .is_kernel = true,
    };
    struct dso *dso = catalog_generated(kernel->catalog, symbol->name, &function);
    TRY_ALLOC(dso && map_put(&kernel->generated, symbol->start, dso));
    return overlay(kernel, sideband->epoch,
                   (struct mapping){.start = symbol->start, .end = symbol->end, .dso = dso});
}

static struct error *apply_ksymbol(struct kernel *kernel, const struct sideband *sideband)
{
    struct cursor body = perf_record_body(sideband->record);
    struct ksymbol symbol = {.start = cursor_u64(&body)};
    symbol.end = range_end(symbol.start, cursor_u32(&body));
    symbol.type = cursor_u16(&body);
    uint16_t flags = cursor_u16(&body);
    symbol.name = cursor_string(&body);
    if (body.overrun)
        return NULL;
    if (!(flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER))
        return register_symbol(kernel, &symbol, sideband);

    const struct mapping *mapping = find(kernel, symbol.start);
    if (!mapping || mapping->dso != map_get(&kernel->generated, symbol.start))
        return NULL;
    return overlay(kernel, sideband->epoch,
                   (struct mapping){.start = symbol.start, .end = symbol.end});
}

/* Returns the part of a mapping that lies in the window of `address`. */
static struct mapping window_in(const struct mapping *mapping, uint64_t address)
{
    uint64_t aligned = address - address % WINDOW_SIZE;
    uint64_t start = MAX(aligned, mapping->start);
    return (struct mapping){
        .start = start,
        .end = MIN(range_end(aligned, WINDOW_SIZE), mapping->end),
        .offset = mapping_offset(mapping, start),
        .dso = mapping->dso,
    };
}

static struct error *patch_window(struct kernel *kernel, uint32_t epoch, struct mapping window,
                                  struct code_bytes old, const struct poke *poke)
{
    size_t size = MIN(old.size, window.end - window.start + WINDOW_MARGIN);
    uint64_t first = MAX(poke->start, window.start);
    uint64_t limit = MIN(poke->end, range_end(window.start, size));
    if (first >= limit)
        return NULL;

    uint8_t *copy = arena_copy(&kernel->arena, old.data, size);
    TRY_ALLOC(copy);
    memcpy(copy + (first - window.start), poke->bytes + (first - poke->start), limit - first);
    window.patch = (struct code_bytes){copy, size};
    window.end = MIN(window.end, window.start + size);
    return overlay(kernel, epoch, window);
}

static struct error *apply_poke(struct kernel *kernel, const struct sideband *sideband)
{
    struct cursor body = perf_record_body(sideband->record);
    struct poke poke = {.start = cursor_u64(&body)};
    uint16_t old_size = cursor_u16(&body);
    uint16_t new_size = cursor_u16(&body);
    cursor_bytes(&body, old_size);
    poke.bytes = cursor_bytes(&body, new_size);
    poke.end = range_end(poke.start, new_size);
    if (body.overrun || !record_is_kernel(sideband->record))
        return NULL;

    uint64_t address = poke.start - MIN(poke.start, WINDOW_MARGIN);
    while (address < poke.end) {
        const struct mapping *mapping = find(kernel, address);
        if (!mapping || !dso_holds_code(mapping->dso)) {
            address++;
            continue;
        }
        struct mapping window = window_in(mapping, address);
        TRY(patch_window(kernel, sideband->epoch, window, mapping_code(mapping, window.start),
                         &poke));
        address = window.end;
    }
    return NULL;
}

struct error *kernel_apply(struct kernel *kernel, const struct sideband *sideband)
{
    switch (sideband->record->type) {
    case PERF_RECORD_KSYMBOL:
        return apply_ksymbol(kernel, sideband);
    case PERF_RECORD_TEXT_POKE:
        return apply_poke(kernel, sideband);
    default:
        return NULL;
    }
}

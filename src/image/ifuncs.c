/*
 * The symbol of an IFUNC is at its resolver, which the loader runs once to choose a body. Nothing
 * in the file lists the bodies, but the resolver's code must take the address of each.
 */
#include "image/dso_source.h"
#include "image/elf_symbols.h"
#include "image/insn.h"
#include "image/routine_table.h"

/* A resolver only tests a few flags. This bounds the work for one whose size is wrong. */
enum {
    LONGEST_RESOLVER = 4096
};

static bool add_body(struct routine_table *table, struct part *body, const struct part *resolver)
{
    for (const struct ifunc_link *link = body->ifuncs; link; link = link->next) {
        if (link->resolver == resolver)
            return true;
    }
    struct ifunc_link link = {.resolver = resolver, .next = body->ifuncs};
    body->ifuncs = arena_copy(&table->arena, &link, sizeof(link));
    return body->ifuncs != NULL;
}

static bool read_resolver(struct dso *dso, struct routine_table *table,
                          const struct load_segments *segments, const struct part *resolver)
{
    struct code_bytes code = code_bytes_skip(dso->code_file.bytes, resolver->start);
    code.size = MIN(code.size, MIN(resolver->end - resolver->start, (uint64_t)LONGEST_RESOLVER));
    uint64_t address = load_segments_address(segments, resolver->start);
    for (struct insn insn; code.size && insn_decode(code, EXEC_MODE_64, &insn);
         code = code_bytes_skip(code, insn.size), address += insn.size) {
        uint64_t loaded = insn_loaded_address(code, address), offset, until;
        struct part *body = loaded && load_segments_find(segments, loaded, &offset)
                                ? routine_table_find(table, offset, &until)
                                : NULL;
        if (body && body->start == offset && body != resolver && !add_body(table, body, resolver))
            return false;
    }
    return true;
}

bool link_ifuncs(struct dso *dso, struct routine_table *table)
{
    struct load_segments segments;
    load_segments_read(&dso->code_file, &segments);
    vec_for_each (part, &table->parts) {
        if (!dso->is_32_bit && part_ifunc(part) && !read_resolver(dso, table, &segments, part))
            return false;
    }
    return true;
}

const struct claim *part_ifunc(const struct part *part)
{
    for (size_t i = 0; i < part->claim_count; i++) {
        if (part->claims[i].is_ifunc)
            return &part->claims[i];
    }
    return NULL;
}

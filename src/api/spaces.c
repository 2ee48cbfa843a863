#include "api/recording.h"

#include "decode/step.h"

void spaces_init(struct spaces *spaces)
{
    *spaces = (struct spaces){.lock = PTHREAD_MUTEX_INITIALIZER};
}

void spaces_deinit(struct spaces *spaces)
{
    interner_deinit(&spaces->pairs);
}

const struct ptscope_space *spaces_intern(struct spaces *spaces, struct ptscope_space pair)
{
    pthread_mutex_lock(&spaces->lock);
    const struct ptscope_space *space = intern(&spaces->pairs, &pair, 0, sizeof(pair));
    pthread_mutex_unlock(&spaces->lock);
    return space;
}

static const struct mapping *find_mapping(const struct ptscope_space *space, uint64_t address)
{
    if (!space)
        return NULL;
    return space_find(is_kernel_address(address) ? space->kernel : space->user, address);
}

bool ptscope_space_find_symbol(const struct ptscope_space *space, uint64_t address,
                               struct ptscope_symbol *symbol)
{
    struct ptscope_symbol found = {0};
    const struct mapping *mapping = find_mapping(space, address);
    const struct symbol *inner = NULL;
    if (mapping) {
        found.binary = dso_name(mapping->dso);
        found.offset = mapping_offset(mapping, address);
        inner = dso_find_symbol(mapping->dso, found.offset);
    }
    if (inner) {
        found.name = inner->name;
        found.start = address - found.offset + inner->start;
        found.end = address - found.offset + inner->end;
    }
    return sized_give(&found, sizeof(found), symbol) && inner;
}

const char *ptscope_space_find_line(const struct ptscope_space *space, uint64_t address,
                                    unsigned *line)
{
    const struct mapping *mapping = find_mapping(space, address);
    struct source_line found = {0};
    if (mapping)
        found = dso_find_source_line(mapping->dso, mapping_offset(mapping, address));
    if (line)
        *line = found.line;
    return found.line ? found.file : NULL;
}

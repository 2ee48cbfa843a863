#include "analysis/tail/tail.h"

enum {
    LINE_LOOK_BACK = 32 /* This is in bytes. */
};

/* Finds a source line. Where clang gives its own code line 0, the line before it serves. */
static struct source_line find_line(struct dso *dso, uint64_t offset)
{
    struct source_line line = dso_find_source_line(dso, offset);
    uint64_t entry = dso_find_routine(dso, offset).entry;
    for (uint64_t back = 1; line.file && !line.line && back <= MIN(offset, LINE_LOOK_BACK) &&
                            dso_find_routine(dso, offset - back).entry == entry;
         back++)
        line = dso_find_source_line(dso, offset - back);
    return line.line ? line : (struct source_line){0};
}

struct location location_at(struct function_table *functions, const struct space *space,
                            uint64_t address, unsigned back)
{
    struct location location = {function_table_find_in(functions, space, address - back),
                                .address = address};
    const struct mapping *mapping = space_find(space, address - back);
    if (mapping) {
        location.offset = mapping_offset(mapping, address - back);
        location.line = find_line(mapping->dso, location.offset);
    }
    return location;
}

struct location location_of_entry(const struct function *function)
{
    struct location location = {function, .offset = function->entry};
    if (function->module->dso && function->entry != NO_ENTRY)
        location.line = find_line(function->module->dso, function->entry);
    return location;
}

static bool is_own_line(struct source_line line)
{
    return !strstr(line.file, "/usr/include/") && !strstr(line.file, "/usr/lib/") &&
           !strstr(line.file, "/include/c++/");
}

/* Returns the innermost line of the program's own among the calls that inlined the code. */
static struct source_line find_own_call(struct dso *dso, uint64_t offset)
{
    uint64_t until;
    for (const struct inlined_call *call = dso_find_inlined(dso, offset, &until); call;
         call = call->outer) {
        struct source_line line = dso_find_call_line(dso, call);
        if (line.line && is_own_line(line))
            return line;
    }
    return (struct source_line){0};
}

bool location_leave_system_headers(struct location *location, struct map *done)
{
    if (!location->line.line || is_own_line(location->line) || !location->function->module->dso)
        return true;
    uint64_t key = hash_u64((uintptr_t)location->function) ^ location->offset;
    const struct location *same = map_get(done, key);
    struct source_line line =
        same ? same->line : find_own_call(location->function->module->dso, location->offset);
    if (line.line)
        location->line = line;
    return map_put(done, key, location);
}

bool address_has_no_code(const struct space *space, uint64_t address)
{
    const struct mapping *mapping = space_find(space, address);
    if (!mapping)
        return true;
    bool is_file = dso_path(mapping->dso)[0] == '/' || dso_is_kernel(mapping->dso);
    return !is_file && !mapping->patch.size && !dso_holds_code(mapping->dso) &&
           strcmp(dso_path(mapping->dso), "[vdso]") != 0;
}

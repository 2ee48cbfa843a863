#include "machine/tasks.h"

#include "base/text.h"
#include "image/kernel_image.h"
#include "machine/space_history.h"

bool user_map_is_anonymous(const struct mmap_record *map)
{
    return map->is_huge || strcmp(map->path, "//anon") == 0 || strcmp(map->path, "[heap]") == 0 ||
           has_prefix(map->path, "/dev/zero") || has_prefix(map->path, "/anon_hugepage") ||
           has_prefix(map->path, "[stack") || has_prefix(map->path, "/SYSV");
}

bool user_map_is_jit_memory(const struct mmap_record *map)
{
    return user_map_is_anonymous(map) || has_prefix(map->path, "[anon:") ||
           has_prefix(map->path, "/memfd:");
}

/* Every vdso is recorded as "[vdso]", so the program's own class tells which one it got. */
static bool has_32_bit_vdso(const struct mmap_record *map, const struct space *space)
{
    const struct mapping *program = space_first(space);
    return map->start <= UINT32_MAX && program && dso_is_32_bit(program->dso);
}

/*
 * A program may move its text to anonymous memory at the same address, to get huge pages. A
 * library's place may instead have been freed for a JIT compiler, and no record says so.
 */
static const struct mapping *find_moved_text(const struct mmap_record *map,
                                             const struct space *space)
{
    const struct mapping *under = space_find(space, map->start);
    bool is_in_file = map->is_executable && user_map_is_anonymous(map) && under &&
                      map->end <= under->end && !dso_is_anonymous(under->dso) &&
                      dso_path(under->dso)[0] == '/' && dso_path(under->dso)[1] != '/';
    return is_in_file && (map->is_huge || under->dso == space_first(space)->dso) ? under : NULL;
}

struct error *user_map_resolve(struct catalog *catalog, const struct mmap_record *map, int32_t pid,
                               const struct space *space, struct mapping *mapping)
{
    *mapping = (struct mapping){
        .start = map->start,
        .end = map->end,
        .offset = user_map_is_anonymous(map) ? map->start : map->offset,
    };
    const struct mapping *moved = find_moved_text(map, space);
    if (moved) {
        mapping->offset = mapping_offset(moved, map->start);
        mapping->dso = moved->dso;
    } else if (strcmp(map->path, VDSO_NAME) == 0) {
        mapping->offset = 0;
        mapping->dso = catalog_vdso(catalog, has_32_bit_vdso(map, space), &map->id);
    } else if (user_map_is_anonymous(map) && map->is_executable && pid != 0) {
        mapping->dso = catalog_anonymous(catalog, pid);
    } else {
        mapping->dso = catalog_file(catalog, &(struct mapped_name){
                                                 .path = map->path,
                                                 .id = map->id,
                                                 .identity = map->identity,
                                                 .version = map->version,
                                                 .time = map->time,
                                             });
    }
    TRY_ALLOC(mapping->dso);
    /* Other names in brackets, such as [vsyscall], are of no file. */
    if (map->is_executable && !user_map_is_jit_memory(map) &&
        (map->path[0] != '[' || strcmp(map->path, VDSO_NAME) == 0))
        dso_allow_running(mapping->dso);
    return NULL;
}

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

struct error *user_map_resolve(struct catalog *catalog, const struct mmap_record *map, int32_t pid,
                               const struct space *space, struct mapping *mapping)
{
    *mapping = (struct mapping){
        .start = map->start,
        .end = map->end,
        .offset = user_map_is_anonymous(map) ? map->start : map->offset,
    };
    if (strcmp(map->path, VDSO_NAME) == 0) {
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

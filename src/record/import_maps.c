#include "record/import_maps.h"

#include <errno.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/mman.h>

#include "image/binary.h"

/*
 * perf knows kernel code in a file only as a module, and a module's record has no offset: it starts
 * at the file's .text section, or else at its first byte. Returns false if this part cannot be one.
 */
static bool make_module(const struct binary *binary, struct perf_mmap *map)
{
    struct section text = binary_section(binary, ".text");
    uint64_t skipped = text.header.sh_offset - map->offset; /* negative without .text */
    if (text.handle && skipped >= map->size)
        return false;
    *map = (struct perf_mmap){
        .misc = PERF_RECORD_MISC_KERNEL,
        .pid = -1,
        .start = map->start + skipped,
        .size = map->size - skipped,
        .path = map->path,
    };
    return true;
}

static struct error *add_map(struct import_maps *maps, const struct binary *binary,
                             struct perf_mmap map, const struct notes *notes)
{
    if (map.size > UINT64_MAX - map.start)
        return error_create("%s does not fit at %#" PRIx64, map.path, map.start);

    map.misc = PERF_RECORD_MISC_USER;
    map.pid = map.tid = IMPORT_THREAD_ID;
    map.protection = PROT_READ | PROT_EXEC;
    map.flags = MAP_PRIVATE;
    if (is_kernel_half(map.start) && !make_module(binary, &map)) {
        notes_add(notes,
                  "leaving out the kernel code of %s at %#" PRIx64 ", which is apart from "
                  "its .text section; give it with --image",
                  map.path, map.start);
        return NULL;
    }
    return vec_push(&maps->maps, map) ? NULL : error_no_memory();
}

static bool next_segment(const struct binary *binary, int *index, GElf_Phdr *segment)
{
    while (gelf_getphdr(binary->elf, (*index)++, segment)) {
        if (segment->p_type == PT_LOAD)
            return true;
    }
    return false;
}

static uint64_t lowest_address(const struct binary *binary)
{
    uint64_t lowest = UINT64_MAX;
    GElf_Phdr segment;
    for (int index = 0; next_segment(binary, &index, &segment);)
        lowest = MIN(lowest, segment.p_vaddr);
    return lowest;
}

static struct error *add_segments(struct import_maps *maps, const struct binary *binary,
                                  const struct import_code *code, const struct notes *notes)
{
    uint64_t bias = code->has_address ? code->address - lowest_address(binary) : 0;
    bool has_code = false;
    GElf_Phdr segment;
    for (int index = 0; next_segment(binary, &index, &segment);) {
        if (!(segment.p_flags & PF_X) || segment.p_filesz == 0)
            continue;
        if (segment.p_offset > binary->bytes.size ||
            segment.p_filesz > binary->bytes.size - segment.p_offset)
            return error_create("%s is cut short", code->path);
        struct perf_mmap map = {
            .start = segment.p_vaddr + bias,
            .size = segment.p_filesz,
            .offset = segment.p_offset,
            .path = code->path,
        };
        TRY(add_map(maps, binary, map, notes));
        has_code = true;
    }
    return has_code ? NULL : error_create("%s has no executable segment", code->path);
}

static struct error *add_elf(struct import_maps *maps, const struct binary *binary,
                             const struct import_code *code, const struct notes *notes)
{
    GElf_Ehdr header;
    if (!binary->elf || !gelf_getehdr(binary->elf, &header))
        return error_create("%s is not an ELF file; for plain bytes, use --image", code->path);
    if (header.e_machine != EM_X86_64 && header.e_machine != EM_386)
        return error_create("%s is not x86 code", code->path);
    TRY(add_segments(maps, binary, code, notes));
    if (header.e_type == ET_DYN && !code->has_address && lowest_address(binary) == 0)
        notes_add(notes, "%s has no fixed address, and is taken to be at 0; give FILE:BASE",
                  code->path);

    /* perf would take a kernel file with a build id for the kernel itself. */
    struct perf_build_id entry = {.path = code->path, .id = binary_build_id(binary)};
    bool is_user = maps->maps.count > 0 && !is_kernel_half(vec_last(&maps->maps)->start);
    return !is_user || !entry.id.size || vec_push(&maps->build_ids, entry) ? NULL
                                                                           : error_no_memory();
}

static struct error *add_image(struct import_maps *maps, const struct binary *binary,
                               const struct import_code *code, const struct notes *notes)
{
    if (binary->bytes.size == 0)
        return error_create("%s is empty", code->path);
    struct perf_mmap map = {.start = code->address, .size = binary->bytes.size, .path = code->path};
    return add_map(maps, binary, map, notes);
}

static struct error *add_code(struct import_maps *maps, struct import_code code,
                              const struct notes *notes)
{
    char path[PATH_MAX];
    if (!realpath(code.path, path))
        return error_from_errno(errno, "cannot open %s", code.path);
    code.path = arena_strndup(&maps->arena, path, sizeof(path));
    if (!code.path)
        return error_no_memory();

    struct binary binary;
    TRY(binary_open(code.path, &(struct build_id){0}, &binary));
    struct error *error = (code.is_elf ? add_elf : add_image)(maps, &binary, &code, notes);
    binary_close(&binary);
    return error;
}

static void add_region(struct text *out, bool stops, uint64_t start, uint64_t size)
{
    text_printf(out, "%s%s 0x%" PRIx64 "/0x%" PRIx64, out->size > 0 ? "," : "",
                stops ? "stop" : "filter", start, size);
}

/* A recorded filter names user code by file and offset. */
static struct error *add_filter(struct import_maps *maps, const struct import_filter *filter)
{
    if (is_kernel_half(filter->start)) {
        add_region(&maps->filter, filter->stops, filter->start, filter->size);
        return NULL;
    }

    size_t size_before = maps->filter.size;
    vec_for_each (map, &maps->maps) {
        uint64_t start = MAX(filter->start, map->start);
        uint64_t end = MIN(filter->start + filter->size, map->start + map->size);
        if (start >= end || is_kernel_half(start))
            continue;
        if (strpbrk(map->path, " \t\n,"))
            return error_create("a filter cannot name %s, with its space or comma", map->path);
        add_region(&maps->filter, filter->stops, start - map->start + map->offset, end - start);
        text_printf(&maps->filter, "@%s", map->path);
    }
    if (maps->filter.size == size_before && !maps->filter.failed)
        return error_create("no --elf or --image has code in the filter at %#" PRIx64,
                            filter->start);
    return NULL;
}

struct error *import_maps_init(const struct import_request *request, const struct notes *notes,
                               struct import_maps *maps)
{
    *maps = (struct import_maps){0};
    vec_for_each (code, &request->code)
        TRY(add_code(maps, *code, notes));
    vec_for_each (filter, &request->filters)
        TRY(add_filter(maps, filter));
    text_string(&maps->filter);
    return maps->filter.failed ? error_no_memory() : NULL;
}

void import_maps_deinit(struct import_maps *maps)
{
    vec_deinit(&maps->maps);
    vec_deinit(&maps->build_ids);
    text_deinit(&maps->filter);
    arena_deinit(&maps->arena);
}

bool import_maps_contain(const struct import_maps *maps, uint64_t address)
{
    vec_for_each (map, &maps->maps) {
        if (address - map->start < map->size)
            return true;
    }
    return false;
}

/* /proc/kcore, or a copy of it: an ELF core file whose segments are the kernel's memory. */
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/order.h"
#include "image/kernel_sources.h"

enum {
    LIVE_HEADERS_SIZE = 256 * 1024,
    LIVE_MAX_SIZE = 1 << 30, /* the size of the modules' area, which is the larger */
};

typedef VEC(GElf_Phdr) segment_list;

/* Each line is "NAME SIZE USERS DEPENDENTS STATE 0xADDRESS", and perhaps taint flags. */
static size_t count_unmoved_modules(struct text *list, const struct map *recorded)
{
    size_t count = 0;
    size_t position = 0;
    for (const char *line; (line = lines_next(list, &position));) {
        struct path name;
        path_format(&name, "[%.*s]", (int)strcspn(line, " "), line);
        const struct kernel_region *module = modules_find(recorded, name.text);
        const char *address = strstr(line, " 0x");
        count += module && address && strtoull(address, NULL, 16) == module->start;
    }
    return count;
}

static struct error *check_modules(const struct kernel_load *load, const char *folder)
{
    const struct kernel_facts *facts = load->facts;
    if (!facts->modules.count)
        return NULL;
    struct path path;
    struct text list = {0};
    struct map recorded = {0};
    struct error *error = bundled_read(load->image->dso->bundle, BUNDLE_MODULES,
                                       path_format(&path, "%s/modules", folder), &list);
    if (!error && !modules_index(facts, &recorded))
        error = error_no_memory();
    if (!error && count_unmoved_modules(&list, &recorded) < recorded.count)
        error = error_create("%s does not have the recorded modules at their addresses", path.text);
    map_deinit(&recorded);
    text_deinit(&list);
    return error;
}

static int compare_segments(const void *first, const void *second)
{
    return COMPARE(((const GElf_Phdr *)first)->p_vaddr, ((const GElf_Phdr *)second)->p_vaddr);
}

static struct error *read_segments(const struct binary *binary, const char *path,
                                   segment_list *segments)
{
    GElf_Phdr segment;
    for (int i = 0; gelf_getphdr(binary->elf, i, &segment); i++) {
        segment.p_filesz = MIN(segment.p_filesz, segment.p_memsz);
        if (segment.p_type == PT_LOAD && (segment.p_flags & PF_R) && segment.p_filesz &&
            !vec_push(segments, segment))
            return error_no_memory();
    }
    vec_sort(segments, compare_segments);
    return segments->count ? NULL : error_create("%s is not a core file with any memory", path);
}

static struct error *load_copy(struct dso *dso, const char *path, segment_list *segments)
{
    TRY(bundled_open(dso->bundle, BUNDLE_KCORE, path, &(struct build_id){0}, &dso->code_file));
    TRY(read_segments(&dso->code_file, path, segments));
    dso->is_32_bit = gelf_getclass(dso->code_file.elf) == ELFCLASS32;
    vec_for_each (segment, segments) {
        struct code_bytes bytes = code_bytes_skip(dso->code_file.bytes, segment->p_offset);
        bytes.size = MIN(bytes.size, segment->p_filesz);
        TRY(dso_add_code(dso, segment->p_vaddr, bytes));
    }
    return NULL;
}

/* Tells /proc/kcore from a copy by its size, since it spans the kernel's whole address space. */
static bool is_live(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && status.st_size > UINT32_MAX;
}

/* Returns what could be read of the range, in the catalog's memory. */
static struct code_bytes read_range(struct catalog *catalog, int fd, uint64_t offset, size_t size)
{
    uint8_t *data = arena_alloc(&catalog->arena, size);
    ssize_t count = data ? pread(fd, data, size, (off_t)offset) : 0;
    return (struct code_bytes){data, (size_t)MAX(count, 0)};
}

/* The live file cannot be mapped, so only the spans of symbols are read. */
static struct error *read_live(const struct kernel_load *load, int fd, const char *path,
                               const struct symbol_table *symbols, segment_list *segments)
{
    struct dso *dso = load->image->dso;
    binary_init(read_range(load->catalog, fd, 0, LIVE_HEADERS_SIZE), &dso->code_file);
    TRY(read_segments(&dso->code_file, path, segments));

    const struct symbol_entry *entry = symbol_table_next(symbols, NULL);
    vec_for_each (segment, segments) {
        uint64_t limit = segment->p_vaddr + segment->p_filesz;
        uint64_t start = limit, end = limit;
        for (; entry && entry->symbol.start < limit; entry = symbol_table_next(symbols, entry)) {
            if (entry->symbol.start >= segment->p_vaddr) {
                start = MIN(start, entry->symbol.start);
                end = MIN(limit, entry->symbol.end);
            }
        }
        uint64_t offset = segment->p_offset + (start - segment->p_vaddr);
        if (end > start && end - start <= LIVE_MAX_SIZE)
            TRY(dso_add_code(dso, start, read_range(load->catalog, fd, offset, end - start)));
    }
    return NULL;
}

static struct error *load_live(const struct kernel_load *load, const char *path,
                               const struct symbol_table *symbols, segment_list *segments)
{
    int fd;
    TRY(open_regular_file(path, &fd));
    struct error *error = read_live(load, fd, path, symbols, segments);
    close(fd);
    return error;
}

struct error *kcore_load(const struct kernel_load *load, const char *folder,
                         const struct symbol_table *symbols)
{
    struct kernel_image *image = load->image;
    TRY(check_modules(load, folder));

    struct path path;
    path_format(&path, "%s/kcore", folder);
    segment_list segments = {0};
    image->dso->is_live_kcore = !image->dso->bundle && is_live(path.text);
    struct error *error = image->dso->is_live_kcore ? load_live(load, path.text, symbols, &segments)
                                                    : load_copy(image->dso, path.text, &segments);
    for (size_t i = 0; !error && i < segments.count; i++) {
        uint64_t start = segments.items[i].p_vaddr;
        error = kernel_image_add(
            image, (struct kernel_region){start, start + segments.items[i].p_filesz, image->dso});
    }
    vec_deinit(&segments);
    if (!error)
        error = dso_set_long_name(load->catalog, image->dso, path.text);
    image->is_kcore = !error;
    return error;
}

/* A range with no bytes lies past the end of the file, as in a core dump that was cut short. */
static void add_range(struct text *table, uint64_t start, uint64_t end, uint64_t offset)
{
    Elf64_Phdr segment = {PT_LOAD, PF_R, offset, start, 0, end - start, end - start, 1};
    if (start < end)
        text_add(table, &segment, sizeof(segment));
}

/* Each of the live file's segments stays mapped, around the part of it that was read. */
static void copy_live(const struct dso *dso, const segment_list *segments, struct text *copy)
{
    struct text table = {0};
    text_fill(copy, 0, sizeof(Elf64_Ehdr));
    size_t next = 0;
    vec_for_each (segment, segments) {
        uint64_t end = segment->p_vaddr + segment->p_filesz;
        struct code_segment code = {end, {0}};
        if (next < dso->segments.count && dso->segments.items[next].offset < end)
            code = dso->segments.items[next++];
        add_range(&table, segment->p_vaddr, code.offset, INT64_MAX);
        add_range(&table, code.offset, code.offset + code.bytes.size, copy->size);
        add_range(&table, code.offset + code.bytes.size, end, INT64_MAX);
        text_add(copy, code.bytes.data, code.bytes.size);
    }
    text_fill(copy, 0, ROUND_UP(copy->size, sizeof(uint64_t)) - copy->size);

    Elf64_Ehdr header = {
        .e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB, EV_CURRENT},
        .e_type = ET_CORE,
        .e_machine = EM_X86_64,
        .e_version = EV_CURRENT,
        .e_phoff = copy->size,
        .e_ehsize = sizeof(header),
        .e_phentsize = sizeof(Elf64_Phdr),
        .e_phnum = (Elf64_Half)(table.size / sizeof(Elf64_Phdr)),
    };
    text_add(copy, table.data, table.size);
    copy->failed |= table.failed;
    if (!copy->failed)
        memcpy(copy->data, &header, sizeof(header));
    text_deinit(&table);
}

struct error *kcore_pack(const struct dso *dso, struct packer *packer)
{
    struct bundle_key key = {BUNDLE_KCORE, dso->long_name, ""};
    if (!dso->is_live_kcore)
        return packer_add(packer, key, dso->code_file.bytes.data, dso->code_file.bytes.size);

    segment_list segments = {0};
    struct text copy = {0};
    struct error *error = read_segments(&dso->code_file, dso->long_name, &segments);
    if (!error) {
        copy_live(dso, &segments, &copy);
        error = packer_add_text(packer, key, &copy);
    }
    text_deinit(&copy);
    vec_deinit(&segments);
    return error;
}

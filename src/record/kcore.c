#include "record/kcore.h"

#include <errno.h>
#include <fcntl.h>
#include <gelf.h>
#include <unistd.h>

#include "event/sysfs.h"
#include "record/functions.h"

#define KCORE_PATH "/proc/kcore"

enum {
    PAGE = 4096,
    /* Functions further apart than this are in different pieces, as the kernel and a module are. */
    LARGEST_GAP = 16 << 20,
};

typedef VEC(Elf64_Phdr) segment_list;

static struct error *read_kcore(int fd, void *data, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        ssize_t count = pread(fd, (char *)data + done, size - done, (off_t)(offset + done));
        if (count <= 0)
            return error_from_errno(count ? errno : EIO, "cannot read " KCORE_PATH);
        done += (size_t)count;
    }
    return NULL;
}

/* Adds the parts of one of /proc/kcore's segments, which span all memory, that hold functions. */
static struct error *add_pieces(const Elf64_Phdr *whole, const struct function_list *kernel,
                                segment_list *pieces)
{
    size_t first = pieces->count;
    vec_for_each (function, &kernel->functions) {
        uint64_t start = function->offset - whole->p_vaddr;
        if (start >= whole->p_memsz)
            continue;
        start -= start % PAGE;
        Elf64_Phdr *last = pieces->count > first ? vec_last(pieces) : NULL;
        if (!last || whole->p_vaddr + start - last->p_vaddr > last->p_memsz + LARGEST_GAP) {
            if (!vec_push(pieces, *whole))
                return error_no_memory();
            last = vec_last(pieces);
            last->p_vaddr += start;
            last->p_offset += start;
        }
        /* Nothing says where the last function ends, so it gets another page. */
        uint64_t end = MIN(start + 2 * PAGE, whole->p_memsz);
        last->p_filesz = last->p_memsz = end - (last->p_vaddr - whole->p_vaddr);
    }
    return NULL;
}

static struct error *choose_pieces(int fd, const Elf64_Ehdr *header, segment_list *pieces)
{
    struct function_list kernel = {0};
    struct error *error = function_list_load(NULL, &kernel);
    for (size_t i = 0; !error && i < header->e_phnum; i++) {
        Elf64_Phdr segment;
        error = read_kcore(fd, &segment, sizeof(segment), header->e_phoff + i * sizeof(segment));
        if (!error && segment.p_type == PT_LOAD)
            error = add_pieces(&segment, &kernel, pieces);
    }
    function_list_deinit(&kernel);
    if (!error && !pieces->count)
        return error_create(KCORE_PATH " holds none of the kernel's functions");
    return error;
}

static struct error *build_copy(int fd, segment_list *pieces, struct text *copy)
{
    Elf64_Ehdr header;
    TRY(read_kcore(fd, &header, sizeof(header), 0));
    TRY(choose_pieces(fd, &header, pieces));
    header.e_phoff = sizeof(header);
    header.e_phnum = (Elf64_Half)pieces->count;
    size_t table_size = pieces->count * sizeof(Elf64_Phdr);
    text_fill(copy, 0, ROUND_UP(sizeof(header) + table_size, PAGE));

    vec_for_each (piece, pieces) {
        char *end = text_reserve(copy, piece->p_filesz);
        if (!end || copy->failed)
            return error_no_memory();
        TRY(read_kcore(fd, end, piece->p_filesz, piece->p_offset));
        piece->p_offset = copy->size;
        copy->size += piece->p_filesz;
        memcpy(copy->data + sizeof(header), pieces->items, table_size);
    }
    memcpy(copy->data, &header, sizeof(header));
    return NULL;
}

static struct error *read_files(int kcore_fd, struct kernel_copy *copy)
{
    TRY(lines_read("/proc/kallsyms", &copy->kallsyms));
    if (access("/proc/modules", F_OK) == 0)
        TRY(lines_read("/proc/modules", &copy->modules));
    segment_list pieces = {0};
    struct error *error = build_copy(kcore_fd, &pieces, &copy->kcore);
    vec_deinit(&pieces);
    return error;
}

static struct output_member member_for(const char *name, const struct text *contents)
{
    return (struct output_member){.name = name, .data = contents->data, .size = contents->size};
}

struct error *kernel_copy_init(struct kernel_copy *copy)
{
    *copy = (struct kernel_copy){0};
    int fd = open(KCORE_PATH, O_RDONLY | O_CLOEXEC);
    if (fd < 0 && errno == EPERM && sysfs_shows_lockdown())
        return error_create("--kcore cannot read " KCORE_PATH
                            ", which the kernel's lockdown forbids");
    if (fd < 0) {
        return error_from_errno(errno, "--kcore needs %s to read " KCORE_PATH,
                                errno == ENOENT ? "a kernel with CONFIG_PROC_KCORE" : "root");
    }
    struct error *error = read_files(fd, copy);
    close(fd);
    copy->members[0] = member_for("kcore_dir/kallsyms", &copy->kallsyms);
    copy->members[1] = member_for("kcore_dir/modules", &copy->modules);
    copy->members[2] = member_for("kcore_dir/kcore", &copy->kcore);
    return error;
}

void kernel_copy_deinit(struct kernel_copy *copy)
{
    text_deinit(&copy->kallsyms);
    text_deinit(&copy->modules);
    text_deinit(&copy->kcore);
}

#include "record/kcore.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/output_file.h"
#include "event/sysfs.h"
#include "image/search.h"
#include "record/functions.h"

#define KCORE_PATH "/proc/kcore"

enum {
    PAGE = 4096,
    /* Functions further apart than this are in different pieces, as the kernel and a module are. */
    LARGEST_GAP = 16 << 20,
};

typedef VEC(Elf64_Phdr) segment_list;

/* Removes only the names that a recording has, so anything else in the folder keeps it there. */
static void remove_recording(const char *path)
{
    static const char *const names[] = {
        "/kcore_dir/kcore", "/kcore_dir/kallsyms", "/kcore_dir/modules", "/kcore_dir", "/data", ""};
    struct path name;
    for (size_t i = 0; i < ARRAY_SIZE(names); i++)
        remove(path_format(&name, "%s%s", path, names[i]));
}

static bool kcore_folder_exists(const char *path)
{
    struct path name;
    return access(path_format(&name, "%s/kcore_dir", path), F_OK) == 0;
}

struct error *kcore_folder_back_up(const char *path, bool new_is_folder, bool *moved)
{
    struct path old;
    struct stat status;
    path_format(&old, "%s.old", path);
    if (strcmp(path, "-") == 0 || lstat(path, &status) != 0)
        return NULL;
    bool is_file = S_ISREG(status.st_mode);
    if (!kcore_folder_exists(path) &&
        !(is_file && (new_is_folder || kcore_folder_exists(old.text))))
        return NULL;

    if (kcore_folder_exists(old.text))
        remove_recording(old.text);
    else
        unlink(old.text);
    if (rename(path, old.text) != 0)
        return error_from_errno(errno, "cannot move %s to %s", path, old.text);
    *moved = true;
    return NULL;
}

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

static struct error *fill_folder(const char *path, int fd)
{
    struct path name;
    TRY(folder_create(path_format(&name, "%s/kcore_dir", path)));
    TRY(folder_copy_file("/proc/kallsyms", path_format(&name, "%s/kcore_dir/kallsyms", path)));
    path_format(&name, "%s/kcore_dir/modules", path);
    TRY(access("/proc/modules", F_OK) == 0 ? folder_copy_file("/proc/modules", name.text)
                                           : output_file_replace(name.text, "", 0));

    segment_list pieces = {0};
    struct text copy = {0};
    struct error *error = build_copy(fd, &pieces, &copy);
    if (!error)
        error = output_file_replace(path_format(&name, "%s/kcore_dir/kcore", path), copy.data,
                                    copy.size);
    text_deinit(&copy);
    vec_deinit(&pieces);
    return error;
}

struct error *kcore_folder_create(const char *path, bool *created)
{
    int fd = open(KCORE_PATH, O_RDONLY | O_CLOEXEC);
    if (fd < 0) {
        return error_from_errno(errno, "--kcore needs %s to read " KCORE_PATH,
                                errno == ENOENT ? "a kernel with CONFIG_PROC_KCORE" : "root");
    }
    *created = mkdir(path, S_IRWXU) == 0;
    struct error *error =
        *created ? fill_folder(path, fd) : error_from_errno(errno, "cannot create %s", path);
    close(fd);
    return error;
}

static struct error *copy_folder(const struct perf_file *source, const char *path, bool *created)
{
    struct path name;
    *created = mkdir(path, S_IRWXU) == 0;
    if (!*created)
        return error_from_errno(errno, "cannot create %s", path);
    TRY(folder_create(path_format(&name, "%s/kcore_dir", path)));
    for (size_t i = 0; i < source->part_count; i++) {
        const struct perf_part *part = &source->parts[i];
        if (!part->has_records)
            TRY(output_file_replace(path_format(&name, "%s/%s", path, part->name), part->bytes.data,
                                    part->bytes.size));
    }
    return NULL;
}

void kcore_folder_undo(const char *path, bool created, bool moved)
{
    struct path old;
    if (created)
        remove_recording(path);
    if (moved)
        rename(path_format(&old, "%s.old", path), path);
}

static bool is_stream(const char *path)
{
    struct stat status;
    return strcmp(path, "-") == 0 ||
           (stat(path, &status) == 0 && !S_ISREG(status.st_mode) && !S_ISDIR(status.st_mode));
}

struct error *kcore_folder_derive(const struct perf_file *source, bool wants_kernel,
                                  const char *path,
                                  struct error *(*write_data)(void *context, const char *path),
                                  void *context)
{
    if (source->directory && is_same_file(source->directory, path))
        return error_create("%s is a folder, which cannot be rewritten in place", path);
    bool has_kernel = !source->parts[source->part_count - 1].has_records;
    bool is_folder = wants_kernel && has_kernel && !is_stream(path);
    bool moved = false, created = false;
    struct path data;
    struct error *error = kcore_folder_back_up(path, is_folder, &moved);
    if (!error && is_folder)
        error = copy_folder(source, path, &created);
    if (!error)
        error = write_data(context, is_folder ? path_format(&data, "%s/data", path) : path);
    if (error)
        kcore_folder_undo(path, created, moved);
    return error;
}

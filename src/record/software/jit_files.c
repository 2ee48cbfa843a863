#include "record/software/jit_files.h"

#include <elf.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "image/jitdump.h"
#include "perfdata/build.h"
#include "record/dumps.h"

enum {
    /* The fields of a load, and its empty name. */
    LOAD_SIZE = JITDUMP_RECORD_HEADER_SIZE + 2 * sizeof(uint32_t) + 4 * sizeof(uint64_t) + 1,
};

static struct error *create_folder(struct jit_folder *folder)
{
    struct stat status;
    bool is_file = strcmp(folder->recording, "-") != 0 && stat(folder->recording, &status) == 0 &&
                   S_ISREG(status.st_mode);
    char *name;
    if (asprintf(&name, "%s" DUMP_FOLDER_SUFFIX "XXXXXX",
                 is_file ? folder->recording : "perf.data") < 0)
        return error_no_memory();

    free(folder->path);
    folder->path = mkdtemp(name) ? realpath(name, NULL) : NULL;
    struct error *error =
        folder->path ? NULL : error_from_errno(errno, "cannot create %s for generated code", name);
    free(name);
    return error;
}

static struct error *create_file(const struct jit_folder *folder, int32_t pid,
                                 struct jit_file *file)
{
    char *path;
    if (asprintf(&path, "%s/jit-%d.dump", folder->path, pid) < 0)
        return error_no_memory();
    int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd < 0) {
        struct error *error = error_from_errno(errno, "cannot create %s", path);
        free(path);
        return error;
    }
    close(fd);
    file->path = path;
    return NULL;
}

struct error *jit_file_create(struct jit_folder *folder, const struct generated_code *first,
                              struct jit_file *file)
{
    if (!folder->path)
        TRY(create_folder(folder));
    struct error *error = create_file(folder, first->pid, file);
    /* The name is fixed, so the same pid again, as after an exec, needs another folder. */
    if (error && error_errno(error) == EEXIST) {
        error_destroy(error);
        TRY(create_folder(folder));
        error = create_file(folder, first->pid, file);
    }
    TRY(error);

    struct text *out = &file->unwritten;
    put_u32(out, JITDUMP_MAGIC);
    put_u32(out, JITDUMP_VERSION);
    put_u32(out, JITDUMP_HEADER_SIZE);
    put_u32(out, EM_X86_64);
    put_pair(out, 0, first->pid);
    put_u64(out, first->time);
    put_u64(out, JITDUMP_FLAG_ARCH_TIMESTAMP);
    return NULL;
}

void jit_file_add(struct jit_file *file, const struct generated_code *code)
{
    struct text *out = &file->unwritten;
    put_u32(out, JITDUMP_CODE_LOAD);
    put_u32(out, (uint32_t)(LOAD_SIZE + code->size));
    put_u64(out, code->time);
    put_pair(out, code->pid, code->tid);
    put_u64(out, code->address); /* where it is mapped */
    put_u64(out, code->address); /* where its code starts */
    put_u64(out, code->size);
    put_u64(out, file->count++);
    /* A block is no function. Names are left to the mapped file, or to /tmp/perf-PID.map. */
    put_string(out, "");
    text_add(out, code->bytes, code->size);
}

struct error *jit_file_flush(struct jit_file *file)
{
    if (file->unwritten.failed)
        return error_no_memory();
    if (!file->unwritten.size)
        return NULL;
    int fd = open(file->path, O_WRONLY | O_APPEND | O_CLOEXEC);
    if (fd < 0)
        return error_from_errno(errno, "cannot open %s", file->path);
    struct error *error = write_all(fd, file->unwritten.data, file->unwritten.size, file->path);
    close(fd);
    text_deinit(&file->unwritten);
    return error;
}

void jit_file_deinit(struct jit_file *file)
{
    free(file->path);
    text_deinit(&file->unwritten);
    *file = (struct jit_file){0};
}

void jit_folder_deinit(struct jit_folder *folder)
{
    free(folder->path);
    folder->path = NULL;
}

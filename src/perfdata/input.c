#include "perfdata/reader.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/cursor.h"
#include "base/mapping_guard.h"
#include "bundle/tar.h"
#include "packet/packet.h"
#include "perfdata/format.h"

enum {
    SPOOL_BLOCK_SIZE = 64 * 1024
};

bool perf_input_has_magic(const uint8_t *data, size_t size)
{
    uint64_t magic = size ? load_le(data, MIN(size, sizeof(magic))) : 0;
    return magic == PERF_MAGIC || magic == __builtin_bswap64(PERF_MAGIC) || magic == PERF_OLD_MAGIC;
}

static struct error *check_magic(const uint8_t *data, size_t size, const char *name)
{
    if (size == 0)
        return error_create("%s is empty", name);

    if (perf_input_has_magic(data, size) || tar_is_likely(data, size))
        return NULL;
    if (packet_find_psb(data, MIN(size, SPOOL_BLOCK_SIZE)))
        return error_create("%s is not a perf.data file; if it is a raw trace, see "
                            "'ptscope import --help'",
                            name);
    return error_create("%s is not a perf.data file", name);
}

static struct error *copy_stream(int from, int to, const char *name)
{
    uint8_t block[SPOOL_BLOCK_SIZE];
    size_t size = sizeof(block);
    for (bool is_first = true; size == sizeof(block); is_first = false) {
        TRY(read_all(from, block, sizeof(block), name, &size));
        if (is_first)
            TRY(check_magic(block, size, name));
        TRY(write_all(to, block, size, "a temporary copy of the input"));
    }
    return NULL;
}

static struct error *map_stream(int fd, const char *name, struct mapped_file *input)
{
    int copy = open_nameless_file();
    if (copy < 0)
        return error_from_errno(errno, "cannot make a temporary copy of %s", name);
    struct error *error = copy_stream(fd, copy, name);
    if (!error)
        error = mapped_file_init_on(copy, name, input);
    close(copy);
    return error;
}

static struct error *map_standard_input(const char *name, struct mapped_file *input)
{
    struct stat status;
    if (fstat(STDIN_FILENO, &status) != 0)
        return error_from_errno(errno, "cannot read %s", name);
    if (isatty(STDIN_FILENO))
        return error_create("%s is a terminal, not a recording", name);
    if (S_ISREG(status.st_mode) && lseek(STDIN_FILENO, 0, SEEK_CUR) == 0)
        return mapped_file_init_on(STDIN_FILENO, name, input);
    return map_stream(STDIN_FILENO, name, input);
}

static struct error *map_path(const char *path, struct mapped_file *input)
{
    struct stat status;
    if (stat(path, &status) != 0 || !S_ISFIFO(status.st_mode))
        return mapped_file_init(path, input);

    int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return error_from_errno(errno, "cannot open %s", path);
    struct error *error = map_stream(fd, path, input);
    close(fd);
    return error;
}

struct error *perf_input_map(const char *path, const char *name, struct mapped_file *input)
{
    *input = (struct mapped_file){0};
    TRY(strcmp(path, "-") == 0 ? map_standard_input(name, input) : map_path(path, input));
    struct error *error =
        mapping_guard_blame(input->data, check_magic(input->data, input->size, name));
    if (error)
        mapped_file_deinit(input);
    return error;
}

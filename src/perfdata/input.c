#include "perfdata/input.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/cursor.h"
#include "packet/packet.h"
#include "perfdata/format.h"

enum {
    SPOOL_BLOCK_SIZE = 64 * 1024
};

static struct error *check_magic(const uint8_t *data, size_t size, const char *name)
{
    if (size == 0)
        return error_create("%s is empty", name);

    uint64_t magic = load_le(data, MIN(size, sizeof(magic)));
    if (magic == PERF_MAGIC || magic == __builtin_bswap64(PERF_MAGIC) || magic == PERF_OLD_MAGIC)
        return NULL;
    if (packet_find_psb(data, MIN(size, SPOOL_BLOCK_SIZE)))
        return error_create("%s is not a perf.data file; if it is a raw trace, see "
                            "'ptscope import --help'",
                            name);
    return error_create("%s is not a perf.data file", name);
}

/* Fills the block, unless the stream ends. */
static struct error *read_block(int fd, const char *name, uint8_t *block, size_t *size)
{
    *size = 0;
    while (*size < SPOOL_BLOCK_SIZE) {
        ssize_t count = read(fd, block + *size, SPOOL_BLOCK_SIZE - *size);
        if (count == 0)
            break;
        if (count > 0)
            *size += (size_t)count;
        else if (errno != EINTR)
            return error_from_errno(errno, "cannot read %s", name);
    }
    return NULL;
}

static struct error *copy_stream(int from, int to, const char *name, size_t *total)
{
    uint8_t block[SPOOL_BLOCK_SIZE];
    size_t size;
    *total = 0;
    do {
        TRY(read_block(from, name, block, &size));
        if (*total == 0)
            TRY(check_magic(block, size, name));
        TRY(write_all(to, block, size, "a temporary copy of the input"));
        *total += size;
    } while (size == sizeof(block));
    return NULL;
}

/* On disk where possible, since a recording can be larger than memory. */
static int create_nameless_file(void)
{
    const char *folder = getenv("TMPDIR");
    int fd = open(folder ? folder : "/tmp", O_TMPFILE | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR);
    return fd >= 0 ? fd : memfd_create("perf.data", MFD_CLOEXEC);
}

static struct error *map_descriptor(int fd, size_t size, const char *name,
                                    struct mapped_file *input)
{
    void *data = size ? mmap(NULL, size, PROT_READ, MAP_PRIVATE, fd, 0) : NULL;
    if (data == MAP_FAILED)
        return error_from_errno(errno, "cannot read %s", name);
    *input = (struct mapped_file){data, size};
    return NULL;
}

static struct error *map_stream(int fd, const char *name, struct mapped_file *input)
{
    int copy = create_nameless_file();
    if (copy < 0)
        return error_from_errno(errno, "cannot make a temporary copy of %s", name);
    size_t size;
    struct error *error = copy_stream(fd, copy, name, &size);
    if (!error)
        error = map_descriptor(copy, size, name, input);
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
        return map_descriptor(STDIN_FILENO, (size_t)status.st_size, name, input);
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
    struct error *error = check_magic(input->data, input->size, name);
    if (error)
        mapped_file_deinit(input);
    return error;
}

struct error *perf_input_map_on(int fd, const char *name, struct mapped_file *input)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return error_from_errno(errno, "cannot read %s", name);
    return map_descriptor(fd, (size_t)status.st_size, name, input);
}

#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/limits.h"
#include "base/mapping_guard.h"
#include "base/text.h"

struct error *mapped_file_init_on(int fd, const char *path, struct mapped_file *file)
{
    *file = (struct mapped_file){0};
    struct stat status;
    if (fstat(fd, &status) != 0)
        return error_from_errno(errno, "cannot read %s", path);
    if (!S_ISREG(status.st_mode))
        return error_create("%s is not a regular file", path);
    if (status.st_size == 0)
        return NULL;

    void *data = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);
    if (data == MAP_FAILED)
        return error_from_errno(errno, "cannot read %s", path);
    *file = (struct mapped_file){data, (size_t)status.st_size};
    if (mapping_guard_add(file->data, file->size, path))
        return NULL;
    mapped_file_deinit(file);
    return error_no_memory();
}

struct error *open_regular_file(const char *path, int *fd)
{
    *fd = -1;

    /* Opening a device can have effects, so look first. */
    struct stat status;
    if (stat(path, &status) == 0 && !S_ISREG(status.st_mode))
        return error_create("%s is not a regular file", path);

    *fd = open(path, O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
    return *fd < 0 ? error_from_errno(errno, "cannot open %s", path) : NULL;
}

int open_nameless_file(void)
{
    const char *folder = getenv("TMPDIR");
    int fd = open(folder ? folder : "/tmp", O_TMPFILE | O_RDWR | O_CLOEXEC, S_IRUSR | S_IWUSR);
    return fd >= 0 ? fd : memfd_create("ptscope", MFD_CLOEXEC);
}

struct error *mapped_file_init(const char *path, struct mapped_file *file)
{
    *file = (struct mapped_file){0};
    int fd;
    TRY(open_regular_file(path, &fd));
    struct error *error = mapped_file_init_on(fd, path, file);
    close(fd);
    return error;
}

void mapped_file_deinit(struct mapped_file *file)
{
    if (file->data) {
        mapping_guard_remove(file->data);
        munmap((void *)file->data, file->size);
    }
    *file = (struct mapped_file){0};
}

bool is_same_file(const char *first, const char *second)
{
    struct stat a, b;
    return stat(first, &a) == 0 && stat(second, &b) == 0 && a.st_dev == b.st_dev &&
           a.st_ino == b.st_ino;
}

/* The kernel raises no signal for the lost page of a mapped file, so the guard has yet to see it.
 */
static struct error *explain_fault(const char *data, size_t size)
{
    (void)*(const volatile char *)&data[size - 1];
    return mapping_guard_check(data);
}

struct error *write_all(int fd, const void *data, size_t size, const char *name)
{
    const char *next = data;
    while (size > 0) {
        ssize_t written = write(fd, next, size);
        if (written < 0 && errno == EINTR)
            continue;
        if (written < 0 && errno == EFAULT)
            TRY(explain_fault(next, size));
        if (written < 0)
            return error_from_errno(errno, "cannot write %s", name);
        next += written;
        size -= (size_t)written;
    }
    return NULL;
}

enum {
    READ_SIZE = 64 * 1024
};

static struct error *read_to_end(int fd, const char *path, struct text *contents)
{
    /* The files of /proc do not know their size. */
    struct stat status;
    size_t size = fstat(fd, &status) == 0 ? (size_t)status.st_size : 0;
    for (char *end; (end = text_reserve(contents, READ_SIZE));) {
        TRY(limit_check(path, MAX(size, contents->size), MAX_TEXT_FILE_SIZE, "bytes"));
        ssize_t count = read(fd, end, READ_SIZE);
        if (count < 0 && errno != EINTR)
            return error_from_errno(errno, "cannot read %s", path);
        if (count == 0) {
            *end = '\0';
            return NULL;
        }
        contents->size += (size_t)MAX(count, 0);
    }
    return error_no_memory();
}

struct error *lines_read(const char *path, struct text *contents)
{
    contents->size = 0;
    int fd;
    TRY(open_regular_file(path, &fd));
    struct error *error = read_to_end(fd, path, contents);
    close(fd);
    return error;
}

char *lines_next(struct text *contents, size_t *position)
{
    static const char byte_order_mark[] = "\xef\xbb\xbf";
    if (*position >= contents->size)
        return NULL;
    if (*position == 0 && has_prefix(contents->data, byte_order_mark))
        *position = strlen(byte_order_mark);

    char *line = contents->data + *position;
    size_t length = strcspn(line, "\n");
    *position += length + 1;
    line[length > 0 && line[length - 1] == '\r' ? length - 1 : length] = '\0';
    return line;
}

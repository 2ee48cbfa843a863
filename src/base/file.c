#include "base/file.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/limits.h"
#include "base/map.h"
#include "base/mapping_guard.h"
#include "base/monotonic.h"
#include "base/path.h"
#include "base/text.h"

enum {
    READ_SIZE = 64 * 1024
};

/* The files that the process has read. This is global because a command's inputs are. */
static struct {
    bool are_tracked;
    pthread_mutex_t lock;
    struct map inodes;
} inputs = {.lock = PTHREAD_MUTEX_INITIALIZER};

static uint64_t inode_key(const struct stat *status)
{
    return hash_u64(status->st_dev) ^ status->st_ino;
}

void input_files_track(void)
{
    inputs.are_tracked = true;
}

bool input_files_contain(const struct stat *status)
{
    pthread_mutex_lock(&inputs.lock);
    bool is_found = map_get(&inputs.inodes, inode_key(status));
    pthread_mutex_unlock(&inputs.lock);
    return is_found;
}

/* Gets the status of a file that is about to be read, and remembers it as an input. */
static struct error *begin_input(int fd, const char *path, struct stat *status)
{
    if (fstat(fd, status) != 0)
        return error_from_errno(errno, "cannot read %s", path);
    if (!inputs.are_tracked)
        return NULL;
    pthread_mutex_lock(&inputs.lock);
    bool is_added = map_put(&inputs.inodes, inode_key(status), &inputs);
    pthread_mutex_unlock(&inputs.lock);
    return is_added ? NULL : error_no_memory();
}

struct error *mapped_file_init_on(int fd, const char *path, struct mapped_file *file)
{
    *file = (struct mapped_file){0};
    struct stat status;
    TRY(begin_input(fd, path, &status));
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

/* Returns true if a read or a write that failed with errno should be tried again. */
static bool should_retry(int fd, short event)
{
    if (errno == EAGAIN)
        return poll(&(struct pollfd){.fd = fd, .events = event}, 1, -1) >= 0 || errno == EINTR;
    return errno == EINTR;
}

/*
 * write() fails with EFAULT, and raises no signal, at the lost page of a mapped file. Touching the
 * page lets the mapping guard see the loss and name the file.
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
        if (written < 0 && should_retry(fd, POLLOUT))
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

struct error *read_all(int fd, void *data, size_t size, const char *name, size_t *count)
{
    for (*count = 0; *count < size;) {
        ssize_t received = read(fd, (char *)data + *count, size - *count);
        if (received == 0)
            break;
        if (received > 0)
            *count += (size_t)received;
        else if (!should_retry(fd, POLLIN))
            return error_from_errno(errno, "cannot read %s", name);
    }
    return NULL;
}

/* The files of /proc do not know their size, so the limit is checked again while reading. */
static struct error *read_to_end(int fd, const char *path, struct text *contents)
{
    struct stat status;
    TRY(begin_input(fd, path, &status));
    for (size_t count = READ_SIZE; count == READ_SIZE; contents->size += count) {
        TRY(limit_check(path, MAX((size_t)status.st_size, contents->size), MAX_TEXT_FILE_SIZE,
                        "bytes"));
        char *end = text_reserve(contents, READ_SIZE);
        TRY_ALLOC(end);
        TRY(read_all(fd, end, READ_SIZE, path, &count));
        end[count] = '\0';
    }
    return NULL;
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

bool is_regular_file(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && S_ISREG(status.st_mode);
}

int64_t file_modified_ns(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 ? timespec_ns(status.st_mtim) : 0;
}

struct error *folder_create(const char *path)
{
    const char *end = path;
    do {
        struct path parent;
        end = strchrnul(end + (*end != '\0'), '/');
        path_format(&parent, "%.*s", (int)(end - path), path);
        if (mkdir(parent.text, 0755) != 0 && errno != EEXIST)
            return error_from_errno(errno, "cannot create %s", parent.text);
    } while (*end);
    return NULL;
}

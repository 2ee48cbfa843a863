#include "base/lines.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/limits.h"
#include "base/prefix.h"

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

#include "image/folder.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "image/lines.h"
#include "image/search.h"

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

struct error *folder_write_file(const char *path, const void *data, size_t size)
{
    struct path temporary;
    path_format(&temporary, "%s.XXXXXX", path);
    int fd = mkostemp(temporary.text, O_CLOEXEC);
    if (fd < 0)
        return error_from_errno(errno, "cannot create %s", path);

    struct error *error = write_all(fd, data, size, path);
    close(fd);
    if (!error && rename(temporary.text, path) != 0)
        error = error_from_errno(errno, "cannot create %s", path);
    if (error)
        unlink(temporary.text);
    return error;
}

struct error *folder_copy_file(const char *source, const char *path)
{
    struct text contents = {0};
    struct error *error = lines_read(source, &contents);
    if (!error)
        error = folder_write_file(path, contents.data, contents.size);
    text_deinit(&contents);
    return error;
}

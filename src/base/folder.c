#include "base/file.h"

#include <errno.h>
#include <sys/stat.h>

#include "base/output_file.h"
#include "base/path.h"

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

struct error *folder_copy_file(const char *source, const char *path)
{
    struct text contents = {0};
    struct error *error = lines_read(source, &contents);
    if (!error)
        error = output_file_replace(path, contents.data, contents.size);
    text_deinit(&contents);
    return error;
}

#include "record/software/instruction_list.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/file.h"
#include "base/text.h"

enum {
    COLUMN_WIDTH = 17
};

const char *instruction_list_folder(void)
{
    const char *folder = getenv("PTSCOPE_INSTRUCTION_LIST");
    return folder && *folder ? folder : NULL;
}

static struct error *append(const char *path, const struct text *lines)
{
    int fd = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, S_IRUSR | S_IWUSR);
    if (fd < 0)
        return error_from_errno(errno, "cannot create %s", path);
    struct error *error = write_all(fd, lines->data, lines->size, path);
    close(fd);
    return error;
}

struct error *instruction_list_add(int32_t tid, const uint64_t *addresses, size_t count)
{
    struct text lines = {0};
    for (size_t i = 0; i < count; i++) {
        text_add_hex(&lines, addresses[i], COLUMN_WIDTH);
        text_add_char(&lines, '\n');
    }
    struct text path = {0};
    text_printf(&path, "%s/%d", instruction_list_folder(), tid);
    const char *name = text_string(&path);

    struct error *error = lines.failed || path.failed ? error_no_memory() : append(name, &lines);
    text_deinit(&path);
    text_deinit(&lines);
    return error;
}

#include "base/path.h"

#include <stdio.h>

const char *path_format_list(struct path *path, const char *format, va_list arguments)
{
    int length = vsnprintf(path->text, sizeof(path->text), format, arguments);
    if (length < 0 || (size_t)length >= sizeof(path->text))
        path->text[0] = '\0';
    return path->text;
}

const char *path_format(struct path *path, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    path_format_list(path, format, arguments);
    va_end(arguments);
    return path->text;
}

void text_add_plain_path(struct text *plain, const char *path)
{
    if (*path == '/')
        text_add_char(plain, '/');
    size_t floor = plain->size;
    for (size_t size; *(path += strspn(path, "/")) && !plain->failed; path += size) {
        size = strcspn(path, "/");
        bool goes_up = size == 2 && strncmp(path, "..", size) == 0;
        if (goes_up && plain->size > floor) {
            for (plain->size--; plain->size > floor && plain->data[plain->size - 1] != '/';)
                plain->size--;
        } else if (size != 1 || *path != '.') {
            text_add(plain, path, size + (path[size] == '/'));
            floor = goes_up ? plain->size : floor;
        }
    }
}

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

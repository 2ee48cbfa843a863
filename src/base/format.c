#include "base/format.h"

#include <stdio.h>

char *format_list(const char *format, va_list arguments)
{
    char *string;
    return vasprintf(&string, format, arguments) < 0 ? NULL : string;
}

char *format_string(const char *format, ...)
{
    return FORMAT_OWN_ARGUMENTS(format);
}

/* Formatted strings on the heap. The caller frees them; NULL means that memory ran out. */
#ifndef PTSCOPE_BASE_FORMAT_H
#define PTSCOPE_BASE_FORMAT_H

#include <stdarg.h>

#include "base/macros.h"

MUST_USE char *format_string(const char *format, ...) PRINTF_LIKE(1, 2);
MUST_USE char *format_list(const char *format, va_list arguments) PRINTF_LIKE(1, 0);

/* In a function like printf(): formats the arguments that follow its parameter `format`. */
#define FORMAT_OWN_ARGUMENTS(format)                                                               \
    ({                                                                                             \
        va_list arguments_;                                                                        \
        va_start(arguments_, format);                                                              \
        char *string_ = format_list(format, arguments_);                                           \
        va_end(arguments_);                                                                        \
        string_;                                                                                   \
    })

#endif

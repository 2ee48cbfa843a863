/*
 * The functions of text.h that need utf8proc. They have a file of their own so that libptscope need
 * not link that library.
 */
#include <utf8proc.h>

#include "base/text.h"

enum {
    UTF8_MAX_SIZE = 4
};

uint32_t utf8_next(const char **string)
{
    utf8proc_int32_t code;
    utf8proc_ssize_t size =
        utf8proc_iterate((const utf8proc_uint8_t *)*string,
                         (utf8proc_ssize_t)strnlen(*string, UTF8_MAX_SIZE), &code);
    *string += MAX(size, 1);
    return size > 0 ? (uint32_t)code : UTF8_REPLACEMENT;
}

size_t utf8_width(uint32_t code)
{
    return (size_t)utf8proc_charwidth((utf8proc_int32_t)code);
}

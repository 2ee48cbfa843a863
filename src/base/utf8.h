/* Reads UTF-8 that may be malformed. */
#ifndef PTSCOPE_BASE_UTF8_H
#define PTSCOPE_BASE_UTF8_H

#include <stdint.h>

enum {
    UTF8_REPLACEMENT = 0xfffd
};

/*
 * The character at `*string`, which must not be the terminator, and steps past it. A byte that
 * starts no well-formed character reads as UTF8_REPLACEMENT.
 */
uint32_t utf8_next(const char **string);

#endif

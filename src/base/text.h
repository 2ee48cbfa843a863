/*
 * A growable buffer of text or bytes. All zeros is an empty buffer. If memory runs out, what
 * does not fit is dropped and `failed` is set, so a writer checks once, at the end.
 *
 * Widths follow printf: a positive one pads on the left, a negative one on the right.
 */
#ifndef PTSCOPE_BASE_TEXT_H
#define PTSCOPE_BASE_TEXT_H

#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "base/macros.h"

struct text {
    char *data;
    size_t size;
    size_t capacity;
    bool failed;
};

/* Grows the buffer for text_reserve(). Returns false if memory ran out. */
bool text_grow(struct text *text, size_t extra);

/* Returns room for `extra` bytes at the end, or NULL. The caller adds what it writes to `size`. */
static inline char *text_reserve(struct text *text, size_t extra)
{
    if (unlikely(text->capacity - text->size <= extra) && !text_grow(text, extra))
        return NULL;
    return text->data + text->size;
}

static inline void text_add(struct text *text, const void *data, size_t size)
{
    char *end = text_reserve(text, size);
    if (likely(end && size)) {
        memcpy(end, data, size);
        text->size += size;
    }
}

static inline void text_add_string(struct text *text, const char *string)
{
    text_add(text, string, strlen(string));
}

static inline void text_add_char(struct text *text, char character)
{
    text_add(text, &character, 1);
}

static inline void text_fill(struct text *text, char character, size_t count)
{
    char *end = text_reserve(text, count);
    if (likely(end)) {
        memset(end, character, count);
        text->size += count;
    }
}

/* Pads what was added since offset `start` to a width. */
void text_pad(struct text *text, size_t start, int width);

void text_add_padded(struct text *text, const char *string, int width);
void text_add_unsigned(struct text *text, uint64_t value, int width);
void text_add_signed(struct text *text, int64_t value, int width);
void text_add_zero_padded(struct text *text, uint64_t value, int digits);
void text_add_hex(struct text *text, uint64_t value, int width);

/* Appends untrusted text for a terminal. Control characters, those of C1 too, become \xNN. */
void text_add_escaped(struct text *text, const char *string);

/* Appends untrusted text likewise, but keeps its tabs and line breaks. */
void text_add_lines(struct text *text, const char *lines, size_t size);

void text_printf(struct text *text, const char *format, ...) PRINTF_LIKE(2, 3);

/* Returns the contents with a terminator. They are valid until the next change. */
const char *text_string(struct text *text);

void text_deinit(struct text *text);

static inline bool has_prefix(const char *string, const char *prefix)
{
    return strncmp(string, prefix, strlen(prefix)) == 0;
}

/* These return a formatted string that the caller frees, or NULL if memory ran out. */

MUST_USE char *format_string(const char *format, ...) PRINTF_LIKE(1, 2);
MUST_USE char *format_list(const char *format, va_list arguments) PRINTF_LIKE(1, 0);

/* Formats the arguments that follow the parameter `format` of the function that uses it. */
#define FORMAT_OWN_ARGUMENTS(format)                                                               \
    ({                                                                                             \
        va_list arguments_;                                                                        \
        va_start(arguments_, format);                                                              \
        char *string_ = format_list(format, arguments_);                                           \
        va_end(arguments_);                                                                        \
        string_;                                                                                   \
    })

enum {
    UTF8_REPLACEMENT = 0xfffd
};

/*
 * Returns the character at `*string`, which must not be the terminator, and steps past it. A byte
 * that starts no well-formed UTF-8 character reads as UTF8_REPLACEMENT.
 */
uint32_t utf8_next(const char **string);

/* Returns the number of columns that a character takes on a terminal. */
size_t utf8_width(uint32_t code);

/* Steps past a character as utf8_next() does, and returns its width. */
static inline size_t utf8_next_width(const char **string)
{
    if (unlikely(**string < ' ' || **string > '~'))
        return utf8_width(utf8_next(string));
    ++*string;
    return 1;
}

#endif

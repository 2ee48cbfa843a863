#include "base/text.h"

#include <stdarg.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/vec.h"

enum {
    MAX_DIGITS = 20
};

bool text_grow(struct text *text, size_t extra)
{
    /* The extra byte leaves room for a terminator. */
    if (extra < SIZE_MAX && vec_grow(&text->data, &text->capacity, text->size, extra + 1, 1))
        return true;
    text->failed = true;
    return false;
}

static void add_aligned(struct text *text, const char *data, size_t size, int width, char filler)
{
    size_t columns = (size_t)abs(width);
    size_t padding = columns > size ? columns - size : 0;
    if (width > 0)
        text_fill(text, filler, padding);
    text_add(text, data, size);
    if (width < 0)
        text_fill(text, filler, padding);
}

void text_pad(struct text *text, size_t start, int width)
{
    size_t size = text->size - start;
    size_t columns = (size_t)abs(width);
    if (size >= columns)
        return;
    text_fill(text, ' ', columns - size);
    if (width > 0 && !text->failed) {
        memmove(text->data + text->size - size, text->data + start, size);
        memset(text->data + start, ' ', columns - size);
    }
}

void text_add_padded(struct text *text, const char *string, int width)
{
    add_aligned(text, string, strlen(string), width, ' ');
}

static ALWAYS_INLINE void add_number(struct text *text, bool negative, uint64_t magnitude,
                                     unsigned base, int width, char filler)
{
    char digits[1 + MAX_DIGITS];
    char *end = digits + sizeof(digits);
    char *first = end;
    do {
        *--first = "0123456789abcdef"[magnitude % base];
        magnitude /= base;
    } while (magnitude);
    if (negative)
        *--first = '-';
    add_aligned(text, first, (size_t)(end - first), width, filler);
}

void text_add_unsigned(struct text *text, uint64_t value, int width)
{
    add_number(text, false, value, 10, width, ' ');
}

void text_add_signed(struct text *text, int64_t value, int width)
{
    add_number(text, value < 0, value < 0 ? -(uint64_t)value : (uint64_t)value, 10, width, ' ');
}

void text_add_zero_padded(struct text *text, uint64_t value, int digits)
{
    add_number(text, false, value, 10, digits, '0');
}

void text_add_hex(struct text *text, uint64_t value, int width)
{
    add_number(text, false, value, 16, width, ' ');
}

/* Returns the size of a UTF-8 character, or of as much of one as is there. Anything else is 1. */
static size_t character_size(const unsigned char *bytes, size_t left)
{
    size_t whole = bytes[0] < 0xc2 || bytes[0] > 0xf4 ? 1
                   : bytes[0] < 0xe0                  ? 2
                   : bytes[0] < 0xf0                  ? 3
                                                      : 4;
    size_t size = 1;
    while (size < MIN(whole, left) && (bytes[size] & 0xc0) == 0x80)
        size++;
    return size;
}

/* The controls are C0, DEL and C1. Terminals obey C1 both as a lone byte and in UTF-8. */
static bool is_control(const unsigned char *character, size_t size)
{
    unsigned code = size == 2 && character[0] == 0xc2 ? character[1] : character[0];
    return code < ' ' || (code >= 0x7f && code < 0xa0);
}

static void add_harmless(struct text *text, const char *data, size_t size, bool keeps_layout)
{
    const unsigned char *bytes = (const unsigned char *)data;
    size_t done = 0;
    for (size_t i = 0, step; i < size; i += step) {
        step = 1;
        if (likely(bytes[i] >= ' ' && bytes[i] < 0x7f))
            continue;
        bool is_layout =
            bytes[i] == '\t' || bytes[i] == '\n' || (bytes[i] == '\r' && i + 1 == size);
        step = character_size(bytes + i, size - i);
        if ((keeps_layout && is_layout) || !is_control(bytes + i, step))
            continue;
        text_add(text, bytes + done, i - done);
        for (done = i; done < i + step; done++)
            text_printf(text, "\\x%02x", bytes[done]);
    }
    text_add(text, bytes + done, size - done);
}

void text_add_escaped(struct text *text, const char *string)
{
    add_harmless(text, string, strlen(string), false);
}

void text_add_lines(struct text *text, const char *lines, size_t size)
{
    add_harmless(text, lines, size, true);
}

void text_printf(struct text *text, const char *format, ...)
{
    /* If the text does not fit, it is formatted again with as much room as it needs. */
    size_t needed = 0;
    for (char *end; (end = text_reserve(text, needed));) {
        size_t room = text->capacity - text->size;
        va_list arguments;
        va_start(arguments, format);
        int length = vsnprintf(end, room, format, arguments);
        va_end(arguments);
        if (length < 0) {
            text->failed = true;
            return;
        }
        needed = (size_t)length;
        if (needed < room) {
            text->size += needed;
            return;
        }
    }
}

const char *text_string(struct text *text)
{
    char *end = text_reserve(text, 0);
    if (!end)
        return "";
    *end = '\0';
    return text->data;
}

void text_deinit(struct text *text)
{
    free(text->data);
    *text = (struct text){0};
}

char *format_list(const char *format, va_list arguments)
{
    char *string;
    return vasprintf(&string, format, arguments) < 0 ? NULL : string;
}

char *format_string(const char *format, ...)
{
    return FORMAT_OWN_ARGUMENTS(format);
}

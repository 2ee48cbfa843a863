#include "base/text.h"

#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/vec.h"

enum {
    MAX_DIGITS = 20
};

bool text_grow(struct text *text, size_t extra)
{
    /* One more for a terminator. */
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

void text_add_escaped(struct text *text, const char *string)
{
    for (const unsigned char *next = (const unsigned char *)string; *next; next++) {
        if (*next < ' ' || *next == 0x7f)
            text_printf(text, "\\x%02x", *next);
        else
            text_add(text, next, 1);
    }
}

void text_add_lines(struct text *text, const char *lines, size_t size)
{
    size_t done = 0;
    for (size_t i = 0; i < size; i++) {
        unsigned char byte = (unsigned char)lines[i];
        if (likely(byte >= ' ' && byte != 0x7f) || byte == '\t' || byte == '\n' ||
            (byte == '\r' && i + 1 == size))
            continue;
        text_add(text, lines + done, i - done);
        text_printf(text, "\\x%02x", byte);
        done = i + 1;
    }
    text_add(text, lines + done, size - done);
}

void text_printf(struct text *text, const char *format, ...)
{
    /* The second round has the room that the first one asked for. */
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

/*
 * Reads untrusted little-endian bytes. A read past the end yields zero or NULL and sets
 * `overrun`, so a parser reads all its fields and checks once. `position` then says where.
 */
#ifndef PTSCOPE_BASE_CURSOR_H
#define PTSCOPE_BASE_CURSOR_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

struct cursor {
    const uint8_t *data;
    size_t size;
    size_t position;
    bool overrun;
};

/* Reads an unaligned little-endian value of up to eight bytes. */
static inline uint64_t load_le(const void *data, size_t size)
{
    uint64_t value = 0;
    memcpy(&value, data, size);
    return value;
}

static inline struct cursor cursor_over(const void *data, size_t size)
{
    return (struct cursor){.data = data, .size = size};
}

static inline size_t cursor_left(const struct cursor *cursor)
{
    return cursor->size - cursor->position;
}

/* Steps over `count` items and returns the first, which may be unaligned. */
static inline const uint8_t *cursor_array(struct cursor *cursor, uint64_t count, size_t item_size)
{
    size_t size;
    if (cursor->overrun || __builtin_mul_overflow(count, item_size, &size) ||
        size > cursor_left(cursor)) {
        cursor->overrun = true;
        return NULL;
    }
    const uint8_t *start = cursor->data + cursor->position;
    cursor->position += size;
    return start;
}

static inline const uint8_t *cursor_bytes(struct cursor *cursor, uint64_t size)
{
    return cursor_array(cursor, size, 1);
}

static inline uint64_t cursor_value(struct cursor *cursor, size_t size)
{
    const uint8_t *bytes = cursor_bytes(cursor, size);
    return bytes ? load_le(bytes, size) : 0;
}

static inline uint64_t cursor_ordered_value(struct cursor *cursor, size_t size, bool is_big_endian)
{
    uint64_t value = cursor_value(cursor, size);
    return is_big_endian ? __builtin_bswap64(value) >> (64 - 8 * size) : value;
}

static inline uint8_t cursor_u8(struct cursor *cursor)
{
    return (uint8_t)cursor_value(cursor, 1);
}

static inline uint16_t cursor_u16(struct cursor *cursor)
{
    return (uint16_t)cursor_value(cursor, 2);
}

static inline uint32_t cursor_u32(struct cursor *cursor)
{
    return (uint32_t)cursor_value(cursor, 4);
}

static inline uint64_t cursor_u64(struct cursor *cursor)
{
    return cursor_value(cursor, 8);
}

/* Reads unsigned LEB128: seven bits to a byte, the lowest first. Too many bytes are an overrun. */
static inline uint64_t cursor_leb128(struct cursor *cursor)
{
    uint64_t number = 0;
    for (unsigned shift = 0; shift < 64; shift += 7) {
        uint64_t digit = cursor_u8(cursor);
        number |= (digit & 0x7f) << shift;
        if (digit < 0x80)
            return number;
    }
    cursor->overrun = true;
    return 0;
}

/* Steps over a string and its terminator. */
static inline const char *cursor_string(struct cursor *cursor)
{
    size_t left = cursor_left(cursor);
    size_t length = left ? strnlen((const char *)cursor->data + cursor->position, left) : 0;
    return (const char *)cursor_bytes(cursor, length + 1);
}

#endif

/* What the unit tests share: cmocka, a seeded generator, and checks for errors and notes. */
#ifndef PTSCOPE_TESTS_SUPPORT_H
#define PTSCOPE_TESTS_SUPPORT_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/error.h"
#include "base/map.h"
#include "base/text.h"

/* SplitMix64. */
static inline uint64_t random_u64(uint64_t *seed)
{
    *seed += 0x9e3779b97f4a7c15;
    return hash_u64(*seed);
}

static inline uint64_t random_below(uint64_t *seed, uint64_t limit)
{
    return random_u64(seed) % limit;
}

/* Returns a number of any magnitude up to `width` bits, so that small values are common. */
static inline uint64_t random_bits(uint64_t *seed, unsigned width)
{
    uint64_t value = random_u64(seed);
    return value >> (63 - random_below(seed, width));
}

#define assert_ok(call)                                                                            \
    do {                                                                                           \
        struct error *assert_error_ = (call);                                                      \
        assert_string_equal(assert_error_ ? error_message(assert_error_) : "", "");                \
    } while (0)

#define assert_contains(string, phrase)                                                            \
    do {                                                                                           \
        const char *assert_string_ = (string);                                                     \
        if (!strstr(assert_string_, phrase))                                                       \
            fail_msg("\"%s\" lacks \"%s\"", assert_string_, phrase);                               \
    } while (0)

static inline void collect_note(void *text, const char *message)
{
    text_printf(text, "%s\n", message);
}

/* Notes that gather in `text`, a line each. */
static inline struct notes notes_into(struct text *text)
{
    return (struct notes){collect_note, text};
}

#endif

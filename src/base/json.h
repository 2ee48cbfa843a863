/*
 * Writes JSON into a text. Every value takes its key, which is NULL in an array and at the top.
 * The result is valid UTF-8 whatever bytes a string has: a malformed one becomes U+FFFD.
 *
 *     struct json json = {.text = &text};
 *     json_begin_object(&json, NULL);
 *     json_unsigned(&json, "calls", 7);
 *     json_end_object(&json);
 */
#ifndef PTSCOPE_BASE_JSON_H
#define PTSCOPE_BASE_JSON_H

#include "base/text.h"

/* The caller sets `text`, may set `line_depth`, and leaves the rest zero. */
struct json {
    struct text *text;
    unsigned line_depth; /* values nested this deep, or less, get a line each */
    unsigned depth;
    bool follows_value;
};

void json_begin_object(struct json *json, const char *key);
void json_end_object(struct json *json);
void json_begin_array(struct json *json, const char *key);
void json_end_array(struct json *json);

void json_null(struct json *json, const char *key);
void json_bool(struct json *json, const char *key, bool value);
void json_unsigned(struct json *json, const char *key, uint64_t value);
void json_signed(struct json *json, const char *key, int64_t value);

/* Writes a number with a fixed count of decimals, or null if it is not finite. */
void json_decimal(struct json *json, const char *key, double value, int decimals);

/* Writes a string, or null if `value` is NULL. */
void json_string(struct json *json, const char *key, const char *value);

/* Writes a string such as "0x401000", because many readers round a number above 2^53. */
void json_address(struct json *json, const char *key, uint64_t value);

#endif

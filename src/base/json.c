#include "base/json.h"

#include <inttypes.h>
#include <math.h>

#include "base/text.h"

/* Control characters are escaped beyond what JSON demands, since it may go to a terminal. */
static void add_quoted(struct text *text, const char *string)
{
    text_add_char(text, '"');
    while (*string) {
        const char *start = string;
        uint32_t code = utf8_next(&string);
        if (code == '"' || code == '\\')
            text_printf(text, "\\%c", *start);
        else if (code < ' ' || (code >= 0x7f && code < 0xa0) || code == UTF8_REPLACEMENT)
            text_printf(text, "\\u%04" PRIx32, code);
        else
            text_add(text, start, (size_t)(string - start));
    }
    text_add_char(text, '"');
}

static void break_line(struct json *json, unsigned depth)
{
    text_add_char(json->text, '\n');
    text_fill(json->text, ' ', (size_t)depth * 2);
}

static struct text *begin_value(struct json *json, const char *key)
{
    bool is_spaced = json->line_depth > 0;
    if (json->follows_value)
        text_add_char(json->text, ',');
    if (json->depth > 0 && json->depth <= json->line_depth)
        break_line(json, json->depth);
    else if (json->follows_value && is_spaced)
        text_add_char(json->text, ' ');
    if (key) {
        add_quoted(json->text, key);
        text_add_string(json->text, is_spaced ? ": " : ":");
    }
    json->follows_value = true;
    return json->text;
}

static void begin_container(struct json *json, const char *key, char bracket)
{
    text_add_char(begin_value(json, key), bracket);
    json->depth++;
    json->follows_value = false;
}

static void end_container(struct json *json, char bracket)
{
    if (json->follows_value && json->depth <= json->line_depth)
        break_line(json, json->depth - 1);
    text_add_char(json->text, bracket);
    json->depth--;
    json->follows_value = true;
}

void json_begin_object(struct json *json, const char *key)
{
    begin_container(json, key, '{');
}

void json_end_object(struct json *json)
{
    end_container(json, '}');
}

void json_begin_array(struct json *json, const char *key)
{
    begin_container(json, key, '[');
}

void json_end_array(struct json *json)
{
    end_container(json, ']');
}

void json_null(struct json *json, const char *key)
{
    text_add_string(begin_value(json, key), "null");
}

void json_bool(struct json *json, const char *key, bool value)
{
    text_add_string(begin_value(json, key), value ? "true" : "false");
}

void json_unsigned(struct json *json, const char *key, uint64_t value)
{
    text_add_unsigned(begin_value(json, key), value, 0);
}

void json_signed(struct json *json, const char *key, int64_t value)
{
    text_add_signed(begin_value(json, key), value, 0);
}

void json_decimal(struct json *json, const char *key, double value, int decimals)
{
    if (isfinite(value))
        text_printf(begin_value(json, key), "%.*f", decimals, value);
    else
        json_null(json, key);
}

void json_string(struct json *json, const char *key, const char *value)
{
    if (value)
        add_quoted(begin_value(json, key), value);
    else
        json_null(json, key);
}

void json_address(struct json *json, const char *key, uint64_t value)
{
    text_printf(begin_value(json, key), "\"0x%" PRIx64 "\"", value);
}

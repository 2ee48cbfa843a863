#include "perf/report/report.h"

#include <string.h>

static const struct {
    const char *name;
    const char *title;
} keys[KEY_COUNT] = {
    [KEY_CHILDREN] = {"overhead_children", "Children"},
    [KEY_OVERHEAD] = {"overhead", "Overhead"},
    [KEY_SAMPLES] = {"sample", "Samples"},
    [KEY_PERIOD] = {"period", "Period"},
    [KEY_COMM] = {"comm", "Command"},
    [KEY_THREAD] = {"pid", "    Pid:Command"},
    [KEY_CPU] = {"cpu", "CPU"},
    [KEY_DSO] = {"dso", "Shared Object"},
    [KEY_SYMBOL] = {"symbol", "Symbol"},
    [KEY_SOURCE_LINE] = {"srcline", "Source:Line"},
    [KEY_IPC] = {"", "IPC   [IPC Coverage]"},
    [KEY_DSO_FROM] = {"dso_from", "Source Shared Object"},
    [KEY_DSO_TO] = {"dso_to", "Target Shared Object"},
    [KEY_SYMBOL_FROM] = {"symbol_from", "Source Symbol"},
    [KEY_SYMBOL_TO] = {"symbol_to", "Target Symbol"},
    [KEY_MISPREDICT] = {"mispredict", "Branch Mispredicted"},
    [KEY_CYCLES] = {"cycles", "Basic Block Cycles"},
};

const char *key_name(enum report_key key)
{
    return keys[key].name;
}

const char *key_title(enum report_key key)
{
    return keys[key].title;
}

void key_list_add(struct key_list *list, enum report_key key)
{
    if (!key_list_has(list, key))
        list->keys[list->count++] = key;
    list->members |= 1U << key;
}

void key_list_add_all(struct key_list *list, const struct key_list *more)
{
    for (size_t i = 0; i < more->count; i++)
        key_list_add(list, more->keys[i]);
}

/* Returns the key with the shortest name that starts so, or KEY_COUNT. */
static enum report_key find_key(const char *start, size_t length)
{
    enum report_key found = KEY_COUNT;
    for (enum report_key key = 0; key < KEY_COUNT; key++) {
        if (strncasecmp(start, keys[key].name, length) == 0 &&
            (found == KEY_COUNT || strlen(keys[key].name) < strlen(keys[found].name)))
            found = key;
    }
    return found;
}

struct error *key_choice_parse(const char *text, struct key_choice *choice)
{
    static const char separators[] = ", ";
    *choice = (struct key_choice){.extends = *text == '+'};
    for (const char *next = text + choice->extends; *(next += strspn(next, separators));) {
        size_t length = strcspn(next, separators);
        enum report_key key = find_key(next, length);
        if (key == KEY_COUNT) {
            return error_create("unsupported or unknown key '%.*s'; see 'ptscope report --help'",
                                (int)length, next);
        }
        key_list_add(&choice->list, key);
        next += length;
    }
    return choice->list.count ? NULL : error_create("'%s' names no key", text);
}

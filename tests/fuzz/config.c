/*
 * The input is a perfconfig file. Setting a variable in it must give that variable the value, and
 * change no other.
 */
#include "config/config.h"
#include "fuzz.h"

#define VARIABLE "intel-pt.max-loops"
#define VALUE " a \"b\" # c\\"

static void check_edit(const struct config *before, const struct config *after)
{
    const struct config_entry *set = config_find(after, VARIABLE);
    REQUIRE(set && set->value && strcmp(set->value, VALUE) == 0);
    vec_for_each (old, &before->variables) {
        if (!(*old)->value || config_entry_is(*old, VARIABLE))
            continue;
        bool is_kept = false;
        vec_for_each (new, &after->variables) {
            is_kept |= strcmp((*new)->section, (*old)->section) == 0 &&
                       strcmp((*new)->name, (*old)->name) == 0 && (*new)->value &&
                       strcmp((*new)->value, (*old)->value) == 0;
        }
        REQUIRE(is_kept);
    }
}

void fuzz_config(struct cursor input)
{
    struct pt_settings settings;
    struct config before, after = {0};
    put_file(".perfconfig", input.data, input.size);
    error_destroy(pt_settings_load(NULL, &settings));
    run_ptscope("config --list");

    if (succeeds(config_init(CONFIG_SCOPE_USER, NULL, &before)) &&
        succeeds(config_set(CONFIG_SCOPE_USER, VARIABLE, VALUE))) {
        REQUIRE(succeeds(config_init(CONFIG_SCOPE_USER, NULL, &after)));
        check_edit(&before, &after);
    }
    config_deinit(&before);
    config_deinit(&after);
}

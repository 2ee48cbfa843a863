/* Modifier letters. Those of an event and of its group add up, as in perf. */
#include <string.h>

#include "event/syntax.h"

enum {
    MOST_PRECISE = 3
};

static bool has(struct token letters, char letter)
{
    return letters.string && strchr(letters.string, letter);
}

/* Adds the number of p's to `precision`. */
static struct error *check_letters(struct token letters, unsigned *precision)
{
    for (size_t i = 0; letters.string && letters.string[i]; i++) {
        char letter = letters.string[i];
        struct token here = token_skip(letters, i);
        if (!strchr(MODIFIER_LETTERS, letter))
            return token_error(here, "unknown modifier '%c'; the modifiers are " MODIFIER_LETTERS,
                               letter);
        if (letter == 'p' && ++*precision > MOST_PRECISE)
            return token_error(here, "the highest precision is ppp");
        if (letter != 'p' && memchr(letters.string, letter, i))
            return token_error(here, "modifier '%c' is repeated", letter);
    }
    return NULL;
}

/*
 * Without G or H, guests are left out of a plain event, and of one with u or a fixed precision.
 * Any other modifier lets them in: a quirk of perf, and harmless.
 */
static void choose_guests(struct perf_event_attr *attr, struct token own, struct token group)
{
    bool guest = has(own, 'G') || has(group, 'G');
    bool host = has(own, 'H') || has(group, 'H');
    attr->exclude_host = guest && !host;
    if (guest || host)
        attr->exclude_guest = !guest;
    else
        attr->exclude_guest = !own.string || has(own, 'u') || has(group, 'u') || attr->precise_ip;
}

struct error *event_apply_modifiers(struct event *event, struct token own, struct token group,
                                    bool is_leader)
{
    unsigned precision = 0;
    TRY(check_letters(own, &precision));
    TRY(check_letters(group, &precision));

    bool given[128] = {0};
    for (const char *letter = MODIFIER_LETTERS; *letter; letter++)
        given[(int)*letter] = has(own, *letter) || has(group, *letter);

    struct perf_event_attr *attr = &event->attr;
    event->own.has_privilege = given['u'] || given['k'] || given['h'];
    if (event->own.has_privilege) {
        attr->exclude_user = !given['u'];
        attr->exclude_kernel = !given['k'];
        attr->exclude_hv = !given['h'];
    }
    if (given['p'])
        attr->precise_ip = precision & 3;
    choose_guests(attr, own, group);
    if (given['P'])
        attr->precise_ip = MOST_PRECISE;

    attr->exclude_idle = given['I'];
    attr->pinned = given['D'] && is_leader;
    attr->exclusive = given['e'] && is_leader;
    event->own.most_precise = given['P'];
    event->own.sample_read = given['S'];
    event->own.weak_group = given['W'];
    return NULL;
}

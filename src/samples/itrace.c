#include "samples/itrace.h"

#include <ctype.h>
#include <errno.h>
#include <string.h>

#include "base/text.h"

enum {
    DEFAULT_PERIOD_NANOSECONDS = 100000,
    DEFAULT_CALL_CHAIN_SIZE = 16,
    DEFAULT_BRANCH_STACK_SIZE = 64,
    MAX_STACK_SIZE = 1024,
};

static const char separators[] = " ,";

struct parser {
    const char *next;
    struct itrace *itrace;
    bool has_period;
};

/* Leaves `value` alone if no number comes next. */
static struct error *read_number(struct parser *parser, bool *found, uint64_t *value)
{
    parser->next += strspn(parser->next, separators);
    *found = isdigit((unsigned char)*parser->next);
    if (!*found)
        return NULL;
    char *end;
    errno = 0;
    *value = strtoull(parser->next, &end, 10);
    parser->next = end;
    return errno ? error_create("a number is too large") : NULL;
}

static struct error *read_period(struct parser *parser)
{
    static const struct {
        const char *name;
        enum period_unit unit;
        uint64_t scale;
    } units[] = {
        {"i", UNIT_INSTRUCTIONS, 1},       {"t", UNIT_TICKS, 1},
        {"ns", UNIT_NANOSECONDS, 1},       {"us", UNIT_NANOSECONDS, 1000},
        {"ms", UNIT_NANOSECONDS, 1000000},
    };
    struct itrace *itrace = parser->itrace;
    bool found;
    TRY(read_number(parser, &found, &itrace->period));
    if (!found)
        return NULL;
    parser->has_period = true;
    parser->next += strspn(parser->next, separators);
    itrace->period_unit = UNIT_NANOSECONDS;
    if (!*parser->next)
        return NULL;

    for (size_t i = 0; i < ARRAY_SIZE(units); i++) {
        if (has_prefix(parser->next, units[i].name)) {
            parser->next += strlen(units[i].name);
            itrace->period_unit = units[i].unit;
            if (__builtin_mul_overflow(itrace->period, units[i].scale, &itrace->period))
                return error_create("the period is too long");
            return NULL;
        }
    }
    return error_create("a period's unit is i, t, ms, us or ns");
}

static struct error *read_size(struct parser *parser, unsigned usual, unsigned *size)
{
    bool found;
    uint64_t value = usual;
    TRY(read_number(parser, &found, &value));
    if (value == 0 || value > MAX_STACK_SIZE)
        return error_create("a stack's size is from 1 to %d", MAX_STACK_SIZE);
    *size = (unsigned)value;
    return NULL;
}

/* As in perf, a flag that means nothing is accepted. */
static struct error *read_flags(struct parser *parser, char letter)
{
    struct itrace *itrace = parser->itrace;
    for (;;) {
        parser->next += strspn(parser->next, " ");
        char sign = *parser->next;
        if (sign != '+' && sign != '-')
            return NULL;
        parser->next += 1 + strspn(parser->next + 1, " ");
        char flag = *parser->next++;
        if (!islower((unsigned char)flag))
            return error_create("a lower-case letter must follow '%c'", sign);

        itrace->hide_overflows |= letter == 'e' && sign == '-' && flag == 'o';
        itrace->hide_lost_data |= letter == 'e' && sign == '-' && flag == 'l';
        itrace->log_to_stdout |= letter == 'd' && sign == '+' && flag == 'o';
        itrace->log_only_errors |= letter == 'd' && sign == '+' && flag == 'e';
    }
}

static struct error *read_skip(struct parser *parser)
{
    bool found;
    TRY(read_number(parser, &found, &parser->itrace->skip));
    return found ? NULL : error_create("'s' needs the number of samples to skip");
}

/* Turns on the option of a letter. Returns false if the letter has none. */
static bool turn_on(struct itrace *itrace, char letter)
{
    const struct {
        char letter;
        bool *value;
    } switches[] = {
        {'i', &itrace->instructions},   {'y', &itrace->cycles},
        {'b', &itrace->branches},       {'c', &itrace->only_calls},
        {'r', &itrace->only_returns},   {'x', &itrace->transactions},
        {'w', &itrace->ptwrites},       {'p', &itrace->power},
        {'o', &itrace->pebs},           {'I', &itrace->events},
        {'e', &itrace->errors},         {'d', &itrace->log},
        {'g', &itrace->call_chains},    {'G', &itrace->add_call_chains},
        {'l', &itrace->branch_stacks},  {'L', &itrace->add_branch_stacks},
        {'T', &itrace->ticks_are_time}, {'A', &itrace->approximate_cycles},
        {'Z', &itrace->ignore_time},
    };
    for (size_t i = 0; i < ARRAY_SIZE(switches); i++) {
        if (switches[i].letter == letter) {
            *switches[i].value = true;
            return true;
        }
    }
    return false;
}

static struct error *read_letter(struct parser *parser)
{
    static const char for_other_processors[] = "fmtaM";
    struct itrace *itrace = parser->itrace;
    char letter = *parser->next++;
    bool is_switch = turn_on(itrace, letter);

    switch (letter) {
    case 'i':
    case 'y':
        return read_period(parser);
    case 'e':
    case 'd':
        return read_flags(parser, letter);
    case 'g':
    case 'G':
        return read_size(parser, DEFAULT_CALL_CHAIN_SIZE, &itrace->call_chain_size);
    case 'l':
    case 'L':
        return read_size(parser, DEFAULT_BRANCH_STACK_SIZE, &itrace->branch_stack_size);
    case 's':
        return read_skip(parser);
    case 'q':
        itrace->quick++;
        return NULL;
    default:
        if (is_switch || strchr(separators, letter) || strchr(for_other_processors, letter))
            return NULL;
        return error_create("'%c' is not one of iybcrxwpoIedgGlLsqATZ", letter);
    }
}

struct error *itrace_parse(const char *letters, struct itrace *itrace)
{
    struct parser parser = {letters ? letters : "cxwpoIe", itrace, false};
    while (*parser.next) {
        struct error *error = read_letter(&parser);
        if (error)
            return error_wrap(error, "bad --itrace '%s'", letters);
    }

    itrace->is_set = true;
    itrace->branches |= itrace->only_calls || itrace->only_returns;
    if (!parser.has_period) {
        itrace->period = DEFAULT_PERIOD_NANOSECONDS;
        itrace->period_unit = UNIT_NANOSECONDS;
    }
    return NULL;
}

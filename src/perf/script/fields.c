#include "perf/script/fields.h"

#include <string.h>

static const char *const field_names[FIELD_COUNT] = {
    [FIELD_COMM] = "comm",
    [FIELD_PID] = "pid",
    [FIELD_TID] = "tid",
    [FIELD_CPU] = "cpu",
    [FIELD_MISC] = "misc",
    [FIELD_TIME] = "time",
    [FIELD_PERIOD] = "period",
    [FIELD_EVENT] = "event",
    [FIELD_SYNTH] = "synth",
    [FIELD_CALLINDENT] = "callindent",
    [FIELD_IP] = "ip",
    [FIELD_ADDR] = "addr",
    [FIELD_SYM] = "sym",
    [FIELD_SYMOFF] = "symoff",
    [FIELD_DSO] = "dso",
    [FIELD_DATA_SRC] = "data_src",
    [FIELD_WEIGHT] = "weight",
    [FIELD_INS_LAT] = "ins_lat",
    [FIELD_IREGS] = "iregs",
    [FIELD_UREGS] = "uregs",
    [FIELD_BRSTACK] = "brstack",
    [FIELD_BRSTACKSYM] = "brstacksym",
    [FIELD_INSNLEN] = "insnlen",
    [FIELD_INSN] = "insn",
    [FIELD_PHYS_ADDR] = "phys_addr",
    [FIELD_DATA_PAGE_SIZE] = "data_page_size",
    [FIELD_CODE_PAGE_SIZE] = "code_page_size",
    [FIELD_IPC] = "ipc",
    [FIELD_SRCLINE] = "srcline",
    [FIELD_SRCCODE] = "srccode",
    [FIELD_TOD] = "tod",
    [FIELD_TRACE] = "trace",
    [FIELD_BRSTACKOFF] = "brstackoff",
    [FIELD_BRSTACKINSN] = "brstackinsn",
    [FIELD_BRSTACKINSNLEN] = "brstackinsnlen",
    [FIELD_BPF_OUTPUT] = "bpf-output",
    [FIELD_DISASM] = "disasm",
    [FIELD_MACHINE_PID] = "machine_pid",
    [FIELD_VCPU] = "vcpu",
    [FIELD_METRIC] = "metric",
};

static const char *const class_names[EVENT_CLASS_COUNT] = {
    [PERF_TYPE_HARDWARE] = "hw", [PERF_TYPE_SOFTWARE] = "sw",      [PERF_TYPE_TRACEPOINT] = "trace",
    [PERF_TYPE_RAW] = "raw",     [PERF_TYPE_BREAKPOINT] = "break", [EVENT_CLASS_SYNTH] = "synth",
};

const char *field_name(enum field field)
{
    return field_names[field];
}

void field_choice_init(struct field_choice *choice)
{
    field_set who = FIELD(COMM) | FIELD(TID) | FIELD(CPU) | FIELD(TIME) | FIELD(EVENT);
    field_set where = FIELD(IP) | FIELD(SYM) | FIELD(SYMOFF) | FIELD(DSO);

    *choice = (struct field_choice){0};
    for (size_t i = 0; i < EVENT_CLASS_COUNT; i++)
        choice->classes[i].shown = who | where | FIELD(PERIOD);
    choice->classes[PERF_TYPE_TRACEPOINT].shown = who | FIELD(TRACE);
    choice->classes[PERF_TYPE_SOFTWARE].shown |= FIELD(BPF_OUTPUT);
    choice->classes[EVENT_CLASS_SYNTH].shown = who | where | FIELD(SYNTH);
    choice->classes[PERF_TYPE_RAW].shown |= FIELD(ADDR) | FIELD(DATA_SRC) | FIELD(WEIGHT) |
                                            FIELD(INS_LAT) | FIELD(PHYS_ADDR) |
                                            FIELD(DATA_PAGE_SIZE) | FIELD(CODE_PAGE_SIZE);
}

/* Returns `count` if the word is not there. */
static size_t find_word(const char *const *names, size_t count, const char *word, size_t length)
{
    size_t index = 0;
    while (index < count && !(names[index] && strlen(names[index]) == length &&
                              memcmp(names[index], word, length) == 0))
        index++;
    return index;
}

/* The classes from `first` up to, but not including, `end`. */
struct class_range {
    size_t first;
    size_t end;
};

static bool class_can_show(size_t class, field_set field)
{
    if (field == FIELD(BPF_OUTPUT))
        return class == PERF_TYPE_TRACEPOINT || class == PERF_TYPE_SOFTWARE;
    return field != FIELD(TRACE) || class == PERF_TYPE_TRACEPOINT;
}

static struct error *change_field(struct field_choice *choice, struct class_range range,
                                  const char *word, size_t length, bool is_removal)
{
    if (find_word((const char *[]){"flags"}, 1, word, length) == 0) {
        choice->flags = !is_removal;
        return NULL;
    }
    size_t field = find_word(field_names, FIELD_COUNT, word, length);
    if (field == FIELD_COUNT)
        return error_create("unknown field '%.*s'", (int)length, word);
    if (field == FIELD_METRIC && !is_removal)
        return error_create("perf's field 'metric' is unsupported");

    field_set bit = (field_set)1 << field;
    for (size_t i = range.first; i < range.end; i++) {
        if (!class_can_show(i, bit)) {
            if (range.end - range.first > 1)
                continue;
            return error_create("%s events have no field '%s'", class_names[i], field_names[field]);
        }
        struct class_fields *fields = &choice->classes[i];
        fields->shown = is_removal ? fields->shown & ~bit : fields->shown | bit;
        fields->is_user_set = true;
        /* perf insists only on the fields that are asked of every type. */
        if (range.end - range.first > 1) {
            fields->demanded = is_removal ? fields->demanded & ~bit : fields->demanded | bit;
            fields->removed = is_removal ? fields->removed | bit : fields->removed & ~bit;
        }
    }
    return NULL;
}

struct error *field_choice_parse(struct field_choice *choice, const char *text)
{
    struct class_range range = {0, EVENT_CLASS_COUNT};
    const char *colon = strchr(text, ':');
    if (colon) {
        range.first = find_word(class_names, EVENT_CLASS_COUNT, text, (size_t)(colon - text));
        if (range.first == EVENT_CLASS_COUNT)
            return error_create("a type before ':' is hw, sw, trace, raw, break or synth: '%s'",
                                text);
        range.end = range.first + 1;
        text = colon + 1;
    } else if (!*text) {
        return error_create("the list of fields is empty");
    }

    bool is_change = strpbrk(text, "+-");
    for (size_t i = range.first; i < range.end && !is_change; i++) {
        choice->classes[i].shown = 0;
        choice->classes[i].is_user_set = true;
    }
    for (const char *word = text; *(word += strspn(word, ", "));) {
        if (is_change != (*word == '+' || *word == '-'))
            return error_create("either every field has a + or -, or none has: '%s'", text);
        bool is_removal = *word == '-';
        word += is_change;
        size_t length = strcspn(word, ", ");
        TRY(change_field(choice, range, word, length, is_removal));
        word += length;
    }
    return NULL;
}

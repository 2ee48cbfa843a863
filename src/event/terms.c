#include "event/syntax.h"

#include <inttypes.h>

#include "base/suggest.h"
#include "event/pmu.h"
#include "event/sampling.h"

enum term_kind {
    TERM_CONFIG,
    TERM_CONFIG1,
    TERM_CONFIG2,
    TERM_PERIOD,
    TERM_FREQ,
    TERM_PRECISE,
    TERM_TIME,
    TERM_STACK_SIZE,
    TERM_MAX_STACK,
    TERM_INHERIT,
    TERM_NO_INHERIT,
    TERM_OVERWRITE,
    TERM_NO_OVERWRITE,
    TERM_AUX_OUTPUT,
    TERM_AUX_SAMPLE_SIZE,
    TERM_NAME,
    TERM_BRANCH_TYPE,
    TERM_CALL_GRAPH,
    TERM_AUX_ACTION,
    TERM_IGNORED, /* it is for other perf commands, and `perf record` ignores it too */
};

/* `most` is 0 for a term whose value is a word. */
static const struct generic_term {
    const char *name;
    enum term_kind kind;
    uint64_t least;
    uint64_t most;
} generic_terms[] = {
    {"config", TERM_CONFIG, 0, UINT64_MAX},
    {"config1", TERM_CONFIG1, 0, UINT64_MAX},
    {"config2", TERM_CONFIG2, 0, UINT64_MAX},
    {"period", TERM_PERIOD, 1, INT64_MAX},
    {"freq", TERM_FREQ, 1, INT32_MAX},
    {"precise", TERM_PRECISE, 0, 3},
    {"time", TERM_TIME, 0, 1},
    {"stack-size", TERM_STACK_SIZE, 1, LARGEST_STACK_DUMP},
    {"max-stack", TERM_MAX_STACK, 1, UINT16_MAX},
    {"inherit", TERM_INHERIT, 0, 1},
    {"no-inherit", TERM_NO_INHERIT, 0, 1},
    {"overwrite", TERM_OVERWRITE, 0, 1},
    {"no-overwrite", TERM_NO_OVERWRITE, 0, 1},
    {"aux-output", TERM_AUX_OUTPUT, 0, 1},
    {"aux-sample-size", TERM_AUX_SAMPLE_SIZE, 0, LARGEST_AUX_SAMPLE},
    {"name", TERM_NAME, 0, 0},
    {"branch_type", TERM_BRANCH_TYPE, 0, 0},
    {"call-graph", TERM_CALL_GRAPH, 0, 0},
    {"aux-action", TERM_AUX_ACTION, 0, 0},
    {"nr", TERM_IGNORED, 0, UINT64_MAX},
    {"percore", TERM_IGNORED, 0, 1},
    {"metric-id", TERM_IGNORED, 0, 0},
};

static const struct generic_term *find_generic_term(const char *name)
{
    for (size_t i = 0; i < ARRAY_SIZE(generic_terms); i++) {
        if (strcmp(name, generic_terms[i].name) == 0)
            return &generic_terms[i];
    }
    return NULL;
}

/* A term without a value is 1. */
static struct error *term_number(const struct term *term, uint64_t least, uint64_t most,
                                 uint64_t *number)
{
    *number = 1;
    if (!term->value.string ||
        (parse_u64(term->value.string, number) && *number >= least && *number <= most))
        return NULL;
    return token_error(term->value, "%s takes a number from %" PRIu64 " to %" PRIu64 ", not '%s'",
                       term->name.string, least, most, term->value.string);
}

static void set_field(struct event *event, struct pmu_field field, uint64_t value)
{
    __u64 *words[] = {&event->attr.config, &event->attr.config1, &event->attr.config2};
    __u64 *word = words[field.word];
    *word &= ~field.mask;
    for (uint64_t rest = field.mask; rest; rest &= rest - 1, value >>= 1)
        *word |= value & 1 ? rest & -rest : 0;
    if (field.word == 0)
        event->own.config_mask |= field.mask;
}

static enum choice choice_of(bool yes)
{
    return yes ? CHOICE_YES : CHOICE_NO;
}

static void set_number(struct event *event, enum term_kind kind, uint64_t number)
{
    struct event_settings *own = &event->own;
    switch (kind) {
    case TERM_CONFIG:
    case TERM_CONFIG1:
    case TERM_CONFIG2:
        set_field(event, (struct pmu_field){kind - TERM_CONFIG, UINT64_MAX}, number);
        break;
    case TERM_PERIOD:
    case TERM_FREQ:
        own->rate = (struct sample_rate){number, kind == TERM_FREQ};
        own->rate_is_default = false;
        break;
    case TERM_PRECISE:
        event->attr.precise_ip = number & 3;
        break;
    case TERM_TIME:
        own->time = choice_of(number);
        break;
    case TERM_STACK_SIZE:
        own->call_graph.stack_size = (uint32_t)number;
        break;
    case TERM_MAX_STACK:
        own->call_graph.max_depth = (uint16_t)number;
        break;
    case TERM_INHERIT:
    case TERM_NO_INHERIT:
        own->inherit = choice_of(number == (kind == TERM_INHERIT));
        break;
    case TERM_OVERWRITE:
    case TERM_NO_OVERWRITE:
        event->attr.write_backward = number == (kind == TERM_OVERWRITE);
        break;
    case TERM_AUX_OUTPUT:
        event->attr.aux_output = number & 1;
        break;
    case TERM_AUX_SAMPLE_SIZE:
        own->aux_sample = choice_of(number);
        event->attr.aux_sample_size = (uint32_t)number;
        break;
    default:
        break;
    }
}

static struct error *set_aux_action(struct event *event, const char *word)
{
    static const char *const actions[] = {"start-paused", "pause", "resume"};
    for (unsigned bit = 0; bit < ARRAY_SIZE(actions); bit++) {
        if (strcmp(word, actions[bit]) == 0) {
            attr_set_aux_action(&event->attr, 1U << bit);
            return NULL;
        }
    }
    return error_create("aux-action takes start-paused, pause or resume, not '%s'", word);
}

static struct error *set_word(struct event *event, enum term_kind kind, const char *word)
{
    struct event_settings *own = &event->own;
    switch (kind) {
    case TERM_NAME:
        event->name = word;
        return NULL;
    case TERM_BRANCH_TYPE:
        own->branches = choice_of(strcmp(word, "no") != 0);
        return own->branches == CHOICE_YES ? branch_types_parse(word, &own->branch_types) : NULL;
    case TERM_CALL_GRAPH:
        return call_graph_parse(word, &own->call_graph);
    case TERM_AUX_ACTION:
        return set_aux_action(event, word);
    default:
        return NULL;
    }
}

static struct error *apply_generic(struct event *event, const struct generic_term *generic,
                                   const struct term *term)
{
    if (generic->most) {
        uint64_t number;
        TRY(term_number(term, generic->least, generic->most, &number));
        set_number(event, generic->kind, number);
        return NULL;
    }
    if (!term->value.string || !*term->value.string)
        return token_error(term->name, "%s needs a value", generic->name);
    struct error *cause = set_word(event, generic->kind, term->value.string);
    struct error *error = cause ? token_error(term->value, "%s", error_message(cause)) : NULL;
    error_destroy(cause);
    return error;
}

static struct error *apply_field(struct event *event, struct pmu_field field,
                                 const struct term *term)
{
    int width = __builtin_popcountll(field.mask);
    if (width > 1 && !term->value.string)
        return token_error(term->name, "%s needs a value", term->name.string);
    uint64_t number;
    TRY(term_number(term, 0, UINT64_MAX >> (64 - width), &number));
    set_field(event, field, number);
    return NULL;
}

static struct error *unknown_term(const struct pmu *pmu, const struct term *term)
{
    struct suggestion nearest = {.typed = term->name.string};
    for (size_t i = 0; pmu && i < pmu->file_count; i++) {
        if (pmu->files[i].folder == PMU_FORMAT || pmu->files[i].folder == PMU_EVENTS)
            suggestion_offer(&nearest, pmu->files[i].name);
    }
    for (size_t i = 0; i < ARRAY_SIZE(generic_terms); i++)
        suggestion_offer(&nearest, generic_terms[i].name);
    if (pmu && pmu_value(pmu, PMU_FORMAT, nearest.typed)) {
        return token_error(term->name, "term '%s' has the format '%s', which is not supported",
                           nearest.typed, pmu_value(pmu, PMU_FORMAT, nearest.typed));
    }
    return token_error(term->name, "unknown term '%s'%s", nearest.typed, nearest.hint);
}

/* In cpu_core/cycles/ and cpu/r1a8/ the term is itself an event, of that PMU. */
static bool apply_event_name(struct event *event, const struct term *term)
{
    const struct pmu *pmu = event->pmu;
    struct perf_event_attr named = {0};
    if (!pmu || term->value.string)
        return false;
    if (raw_event_parse(term->name.string, &named)) {
        event->attr.config = named.config;
        return true;
    }
    if (!pmu->is_core || !generic_event_find(term->name.string, &named) ||
        named.type == PERF_TYPE_SOFTWARE)
        return false;
    event->attr.type = named.type;
    event->attr.config = named.config | (pmu->is_hybrid ? (uint64_t)pmu->type << 32 : 0);
    return true;
}

/* Returns the alias that a term names, as in cpu/mem-loads/ or cpu/event=mem-loads/, or NULL. */
static const char *alias_named_by(const struct pmu *pmu, const struct term *term)
{
    const char *name = term->name.string;
    const char *value = term->value.string;
    if (!pmu)
        return NULL;
    if (value && strcmp(name, "event") == 0)
        name = value;
    else if ((value && strcmp(value, "1") != 0) || pmu_value(pmu, PMU_FORMAT, name))
        return NULL;
    return pmu_value(pmu, PMU_EVENTS, name) ? name : NULL;
}

/* An alias leaves a term to the user by giving it the value "?". */
static bool is_parameter(const struct term *term)
{
    return term->value.string && strcmp(term->value.string, "?") == 0;
}

static struct error *apply_list(struct event *event, struct term_list terms, bool of_alias)
{
    const struct term *end = terms.items + terms.count;
    /* Whole words go first, so that config=N does not undo the fields beside it. */
    for (const struct term *term = terms.items; term < end; term++) {
        const struct generic_term *generic = find_generic_term(term->name.string);
        if (generic && !(of_alias && is_parameter(term)))
            TRY(apply_generic(event, generic, term));
    }
    for (const struct term *term = terms.items; term < end; term++) {
        struct pmu_field field;
        if (find_generic_term(term->name.string) ||
            (of_alias ? is_parameter(term) : alias_named_by(event->pmu, term) != NULL))
            continue;
        if (event->pmu && pmu_find_field(event->pmu, term->name.string, &field))
            TRY(apply_field(event, field, term));
        else if (!apply_event_name(event, term))
            return unknown_term(event->pmu, term);
    }
    return NULL;
}

static bool has_term(struct term_list terms, const char *name)
{
    for (size_t i = 0; i < terms.count; i++) {
        if (strcmp(terms.items[i].name.string, name) == 0)
            return true;
    }
    return false;
}

static struct error *apply_alias(struct event *event, const char *alias, struct term_list user,
                                 struct arena *arena)
{
    struct term_list terms = {0};
    TRY(syntax_parse_terms(pmu_value(event->pmu, PMU_EVENTS, alias), arena, &terms));
    for (const struct term *term = terms.items; term < terms.items + terms.count; term++) {
        if (is_parameter(term) && !has_term(user, term->name.string))
            return error_create("it needs a value for the term '%s'", term->name.string);
    }
    TRY(apply_list(event, terms, true));
    event->own.rate_is_default = true;
    return NULL;
}

struct error *event_apply_terms(struct event *event, const char *alias, struct term_list terms,
                                struct arena *arena)
{
    for (size_t i = 0; i < terms.count; i++) {
        const char *named = alias_named_by(event->pmu, &terms.items[i]);
        if (named && alias)
            return token_error(terms.items[i].name, "'%s' and '%s' are both events", alias, named);
        if (named)
            alias = named;
    }
    struct error *error = alias ? apply_alias(event, alias, terms, arena) : NULL;
    if (error)
        return error_wrap(error, "sysfs event %s/%s/", event->pmu->name, alias);
    return terms.count ? apply_list(event, terms, false) : NULL;
}

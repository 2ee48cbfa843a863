#include "event/syntax.h"

#include <fnmatch.h>
#include <linux/hw_breakpoint.h>
#include <stdio.h>

#include "base/optional.h"
#include "base/suggest.h"
#include "event/pmu.h"

#define TRACE_SAMPLE_TYPE                                                                          \
    (PERF_SAMPLE_RAW | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU | PERF_SAMPLE_PERIOD)

struct resolver {
    const struct pmu_catalog *catalog;
    struct event_list *list;
    const struct event_syntax *syntax; /* the event at hand */
    struct token group_modifiers;
    size_t leader; /* SIZE_MAX outside braces */
};

/* Completes an event with what was typed after its name, and appends it. */
static struct error *add(struct resolver *resolver, struct event event, const char *alias)
{
    const struct event_syntax *syntax = resolver->syntax;
    struct event_list *list = resolver->list;
    event.attr.size = PERF_ATTR_SIZE_VER7;
    event.text = syntax->text;
    event.leader = MIN(resolver->leader, list->events.count);
    if (!event.name)
        event.name = syntax->text;
    TRY(event_apply_terms(&event, alias, syntax->terms, &list->strings));
    TRY(event_apply_modifiers(&event, syntax->modifiers, resolver->group_modifiers,
                              event.leader == list->events.count));
    return vec_push(&list->events, event) ? NULL : error_no_memory();
}

/* On a hybrid CPU, an event's name says which kind of core it is for. */
static struct error *name_for_core(struct resolver *resolver, struct event *event)
{
    const struct event_syntax *syntax = resolver->syntax;
    const char *modifiers = syntax->modifiers.string;
    event->name = event_list_format(resolver->list, "%s/%s/%s", event->pmu->name,
                                    syntax->name.string, modifiers ? modifiers : "");
    return event->name ? NULL : error_no_memory();
}

static struct error *add_numbered(struct resolver *resolver, struct perf_event_attr attr)
{
    struct event event = {.attr = attr};
    if (attr.type == PERF_TYPE_TRACEPOINT ||
        (attr.type == PERF_TYPE_SOFTWARE && attr.config == PERF_COUNT_SW_BPF_OUTPUT)) {
        event.attr.sample_type = TRACE_SAMPLE_TYPE;
        event.attr.sample_period = 1;
    }

    size_t before = resolver->list->events.count;
    vec_for_each (pmu, &resolver->catalog->pmus) {
        if (!pmu->is_hybrid || !event_is_hardware(&event))
            continue;
        struct event on_core = {.attr = attr, .pmu = pmu};
        if (attr.type == PERF_TYPE_RAW)
            on_core.attr.type = pmu->type;
        else
            on_core.attr.config |= (uint64_t)pmu->type << 32;
        TRY(name_for_core(resolver, &on_core));
        TRY(add(resolver, on_core, NULL));
    }
    return resolver->list->events.count > before ? NULL : add(resolver, event, NULL);
}

static struct error *add_on_pmu(struct resolver *resolver, const struct pmu *pmu, const char *alias)
{
    struct event event = {.attr.type = pmu->type, .pmu = pmu};
    event.is_pt = strcmp(pmu->name, PT_PMU_NAME) == 0;
    if (event.is_pt)
        event.attr.config = pt_default_config(pmu);
    if (alias && pmu->is_hybrid)
        TRY(name_for_core(resolver, &event));
    return add(resolver, event, alias);
}

/* A pattern such as imc stands for uncore_imc_0, uncore_imc_1 and so on. */
static bool pmu_matches(const struct pmu *pmu, const char *pattern)
{
    char numbered[256];
    snprintf(numbered, sizeof(numbered), "?(uncore_)%s?(_+([0-9]))", pattern);
    return !strpbrk(pattern, "()|") && fnmatch(numbered, pmu->name, FNM_EXTMATCH) == 0;
}

/* Adds nothing if the name is neither a PMU's nor an alias. */
static struct error *add_from_sysfs(struct resolver *resolver)
{
    const char *name = resolver->syntax->name.string;
    bool has_slashes = resolver->syntax->has_slashes;
    const struct pmu *exact = pmu_catalog_find(resolver->catalog, name);
    if (exact && has_slashes)
        return add_on_pmu(resolver, exact, NULL);

    vec_for_each (pmu, &resolver->catalog->pmus) {
        if (pmu_value(pmu, PMU_EVENTS, name))
            TRY(add_on_pmu(resolver, pmu, name));
        else if (has_slashes && pmu_matches(pmu, name))
            TRY(add_on_pmu(resolver, pmu, NULL));
    }
    return NULL;
}

/* Steps over a number that ends at one of `stops`, or at the end. */
static bool take_number(struct token *rest, const char *stops, __u64 *number)
{
    char digits[32];
    uint64_t value;
    size_t length = strcspn(rest->string, stops);
    snprintf(digits, sizeof(digits), "%.*s", (int)length, rest->string);
    if (length >= sizeof(digits) || !parse_u64(digits, &value))
        return false;
    *number = value;
    *rest = token_skip(*rest, length);
    return true;
}

static struct error *parse_access(struct token letters, __u32 *type)
{
    static const char known[] = "rwx"; /* in the order of the HW_BREAKPOINT bits */
    *type = 0;
    do {
        const char *letter = *letters.string ? strchr(known, *letters.string) : NULL;
        uint32_t bit = letter ? 1U << (letter - known) : 0;
        if (!bit || (*type & bit) || (*type | bit) > HW_BREAKPOINT_X)
            return token_error(letters, "a breakpoint's access is r, w, rw or x");
        *type |= bit;
        letters = token_skip(letters, 1);
    } while (*letters.string);
    return NULL;
}

/* Adds an event of the form mem:ADDRESS[/LENGTH][:ACCESS]. */
static struct error *add_breakpoint(struct resolver *resolver)
{
    struct token rest = token_skip(resolver->syntax->name, strlen("mem:"));
    struct perf_event_attr attr = {
        .type = PERF_TYPE_BREAKPOINT, .sample_period = 1, .bp_type = HW_BREAKPOINT_RW};
    if (!take_number(&rest, "/:", &attr.bp_addr))
        return token_error(rest, "expected a breakpoint's address");
    if (*rest.string == '/') {
        struct token length = rest = token_skip(rest, 1);
        if (!take_number(&rest, ":", &attr.bp_len) || __builtin_popcountll(attr.bp_len) != 1)
            return token_error(length, "a breakpoint's length is a power of two, such as 8");
    }
    if (*rest.string == ':')
        TRY(parse_access(token_skip(rest, 1), &attr.bp_type));
    if (!attr.bp_len)
        attr.bp_len = attr.bp_type == HW_BREAKPOINT_X ? sizeof(long) : HW_BREAKPOINT_LEN_4;
    return add(resolver, (struct event){.attr = attr}, NULL);
}

static struct error *add_tracepoint(struct resolver *resolver, const struct tracepoint *point)
{
    struct event event = {
        .attr = {.type = PERF_TYPE_TRACEPOINT,
                 .config = point->id,
                 .sample_type = TRACE_SAMPLE_TYPE,
                 .sample_period = 1},
        .name = event_list_format(resolver->list, "%s:%s", point->system, point->name),
        .tracepoint = arena_copy(&resolver->list->strings, point, sizeof(*point)),
    };
    return event.name && event.tracepoint ? add(resolver, event, NULL) : error_no_memory();
}

static struct error *unknown_tracepoint(struct token name)
{
    struct arena arena = {0};
    tracepoint_list all = {0};
    struct suggestion nearest = {.typed = name.string};
    error_destroy(tracepoints_find("*", "*", &arena, &all));
    vec_for_each (point, &all) {
        char candidate[2 * SUGGESTION_LONGEST];
        snprintf(candidate, sizeof(candidate), "%s:%s", point->system, point->name);
        suggestion_offer(&nearest, candidate);
    }
    vec_deinit(&all);
    arena_deinit(&arena);
    return token_error(name, "unknown tracepoint '%s'%s", name.string, nearest.hint);
}

static bool is_plain_event(const struct pmu_catalog *catalog, const char *name)
{
    struct perf_event_attr attr;
    vec_for_each (pmu, &catalog->pmus) {
        if (pmu_value(pmu, PMU_EVENTS, name))
            return true;
    }
    return generic_event_find(name, &attr) || raw_event_parse(name, &attr);
}

/* FIRST:SECOND is TYPE:CONFIG, a tracepoint, a vendor's EVENT:MASK, or has a bad modifier. */
static struct error *add_pair(struct resolver *resolver, size_t colon)
{
    struct token name = resolver->syntax->name;
    struct token second = token_skip(name, colon + 1);
    const char *first = arena_strndup(&resolver->list->strings, name.string, colon);
    TRY_ALLOC(first);

    uint64_t type;
    uint64_t config;
    if (parse_u64(first, &type) && type <= UINT32_MAX && parse_u64(second.string, &config))
        return add_numbered(resolver,
                            (struct perf_event_attr){.type = (uint32_t)type, .config = config});

    struct event event = {0};
    tracepoint_list points = {0};
    struct error *error = tracepoints_find(first, second.string, &resolver->list->strings, &points);
    vec_for_each (point, &points)
        error = error ? error : add_tracepoint(resolver, point);
    bool found = points.count;
    vec_deinit(&points);
    if (found)
        return error;

    if (is_plain_event(resolver->catalog, first)) {
        error_destroy(error);
        TRY(event_apply_modifiers(&event, second, (struct token){0}, true));
        return token_error(second, *second.string ? "modifiers go after the closing '/'"
                                                  : "expected modifiers");
    }
    if (vendor_event_find(name.string, &event.attr)) {
        error_destroy(error);
        return add(resolver, event, NULL);
    }
    return error ? error_wrap(error, "cannot look up '%s'", name.string) : unknown_tracepoint(name);
}

static void offer_generic(void *suggestion, const struct generic_event *event)
{
    suggestion_offer(suggestion, event->name);
    if (event->synonym)
        suggestion_offer(suggestion, event->synonym);
}

static void offer_vendors(void *suggestion, const char *name, const char *description)
{
    (void)description;
    suggestion_offer(suggestion, name);
}

static struct error *unknown_event(const struct resolver *resolver)
{
    struct token name = resolver->syntax->name;
    bool has_slashes = resolver->syntax->has_slashes;
    struct suggestion nearest = {.typed = name.string};
    if (pmu_catalog_find(resolver->catalog, name.string))
        return token_error(name, "'%s' is a PMU; did you mean '%s//'?", name.string, name.string);

    generic_events_visit(offer_generic, &nearest);
    vec_for_each (pmu, &resolver->catalog->pmus) {
        suggestion_offer(&nearest, pmu->name);
        for (size_t i = 0; i < pmu->file_count; i++) {
            if (pmu->files[i].folder == PMU_EVENTS)
                suggestion_offer(&nearest, pmu->files[i].name);
        }
    }
    suggestion_offer(&nearest, PT_PMU_NAME);
    vendor_events_visit(offer_vendors, &nearest);
    const char *advice = HAVE_LIBPFM4 ? "; see 'ptscope list'"
                                      : "; this ptscope was built without libpfm4, which has "
                                        "vendors' event names";
    return token_error(name, "unknown event %s'%s'%s", has_slashes ? "or PMU " : "", name.string,
                       nearest.hint[0] ? nearest.hint : advice);
}

static struct error *resolve_event(struct resolver *resolver)
{
    const char *name = resolver->syntax->name.string;
    struct event event = {0};
    if (strncmp(name, "mem:", 4) == 0)
        return add_breakpoint(resolver);
    if (strchr(name, ':'))
        return add_pair(resolver, strcspn(name, ":"));
    if (generic_event_find(name, &event.attr) || raw_event_parse(name, &event.attr))
        return add_numbered(resolver, event.attr);

    size_t before = resolver->list->events.count;
    TRY(add_from_sysfs(resolver));
    if (resolver->list->events.count > before)
        return NULL;
    return vendor_event_find(name, &event.attr) ? add(resolver, event, NULL)
                                                : unknown_event(resolver);
}

static const struct pmu *core_kind(const struct event *event)
{
    return event->pmu && event->pmu->is_hybrid ? event->pmu : NULL;
}

/* The kernel cannot schedule counters of two kinds of core together: each kind gets a group. */
static void split_by_core(struct event_list *list, size_t leader)
{
    struct event *events = list->events.items;
    while (leader < list->events.count && core_kind(&events[leader])) {
        size_t end = leader + 1;
        for (size_t i = end; i < list->events.count; i++) {
            if (!core_kind(&events[i]) || events[i].pmu == events[leader].pmu)
                event_list_move(list, i, end++);
        }
        for (size_t i = end; i < list->events.count; i++)
            events[i].leader = end;
        leader = end;
    }
}

struct error *events_resolve(const struct event_syntax *syntax, size_t count,
                             const struct pmu_catalog *catalog, struct event_list *list)
{
    for (size_t i = 0; i < count;) {
        const struct event_syntax *first = &syntax[i];
        struct resolver resolver = {
            .catalog = catalog,
            .list = list,
            .group_modifiers = first->group_modifiers,
            .leader = first->group_size ? list->events.count : SIZE_MAX,
        };
        for (size_t end = i + MAX(first->group_size, 1); i < end; i++) {
            resolver.syntax = &syntax[i];
            TRY(resolve_event(&resolver));
        }
        if (first->group_size) {
            list->events.items[resolver.leader].group_name = first->group_name;
            split_by_core(list, resolver.leader);
        }
    }
    return NULL;
}

#include <inttypes.h>

#include "event/event.h"
#include "event/pmu.h"
#include "event/syntax.h"
#include "record/emulation.h"
#include "record/filter.h"
#include "record/kernel/census.h"
#include "record/kernel/features.h"
#include "record/kernel/timing.h"
#include "record/options.h"
#include "record/plan/attrs.h"

#define DEFAULT_EVENT "intel_pt//u"

enum {
    HIGHEST_TASK = 1 << 22,
    /* perf's sizes. The small ones fit in the memory that any user may lock. */
    DATA_PAGES = 128,
    AUX_PAGES = 1024,
    SMALL_DATA_PAGES = 64,
    SMALL_AUX_PAGES = 32,
};

/* aux-output counts as tracing, so that its error can name the missing PT event. */
static bool asks_for_trace(const struct syntax *syntax)
{
    vec_for_each (event, &syntax->events) {
        if (strcmp(event->name.string, PT_PMU_NAME) == 0)
            return true;
        for (size_t i = 0; i < event->terms.count; i++) {
            const struct term *term = &event->terms.items[i];
            if (strcmp(term->name.string, "aux-output") == 0 &&
                !(term->value.string && strcmp(term->value.string, "0") == 0))
                return true;
        }
    }
    return false;
}

static struct error *choose_source(enum record_source wanted, struct record_plan *plan)
{
    struct record_request *request = &plan->request;
    TRY(pmu_catalog_load(&request->catalog));
    bool has_hardware = pmu_catalog_find(&request->catalog, PT_PMU_NAME);
    bool traces = asks_for_trace(&plan->syntax);
    if (wanted == RECORD_SOURCE_KERNEL && traces && !has_hardware) {
        return error_create("this machine has no Intel PT: %s/bus/event_source/devices has no "
                            "intel_pt; --source=software traces without it",
                            sysfs_root());
    }
    if (wanted == RECORD_SOURCE_SOFTWARE && !traces) {
        return error_create("the software source needs an intel_pt event; leave out --source to "
                            "record other events through the kernel");
    }
    bool emulates = traces && (wanted == RECORD_SOURCE_SOFTWARE || !has_hardware);
    request->source = emulates ? RECORD_SOURCE_SOFTWARE : RECORD_SOURCE_KERNEL;
    return emulates ? pmu_catalog_emulate(&request->catalog) : NULL;
}

static struct error *filter_tracepoints(struct event_list *list, size_t first, const char *filter)
{
    bool found = false;
    for (size_t i = first; i < list->events.count; i++) {
        struct event *event = &list->events.items[i];
        if (event->attr.type != PERF_TYPE_TRACEPOINT)
            continue;
        event->filter =
            event->filter ? event_list_format(list, "(%s) && (%s)", event->filter, filter) : filter;
        if (!event->filter)
            return error_no_memory();
        found = true;
    }
    return found ? NULL
                 : error_create("--filter '%s' is no address filter, such as 'filter main', and "
                                "does not follow a tracepoint's -e",
                                filter);
}

static struct error *plan_events(const struct record_options *options, struct record_plan *plan)
{
    struct record_request *request = &plan->request;
    const struct syntax *syntax = &plan->syntax;
    vec_for_each (option, &options->events) {
        if (!option->is_filter)
            TRY(syntax_parse(option->text, &plan->syntax));
    }
    bool is_default = !syntax->events.count;
    if (is_default)
        TRY(syntax_parse(DEFAULT_EVENT, &plan->syntax));
    TRY(choose_source(options->source, plan));
    if (is_default)
        TRY(events_resolve(syntax->events.items, 1, &request->catalog, &request->list));

    const struct event_syntax *next = syntax->events.items;
    const struct event_syntax *end = next + syntax->events.count;
    size_t first = 0; /* of the events of the last -e */
    vec_for_each (option, &options->events) {
        if (!option->is_filter) {
            size_t count = 1;
            while (next + count < end && !next[count].starts_list)
                count++;
            first = request->list.events.count;
            TRY(events_resolve(next, count, &request->catalog, &request->list));
            next += count;
        } else if (!is_address_filter(option->text)) {
            TRY(filter_tracepoints(&request->list, first, option->text));
        }
    }
    return NULL;
}

static struct error *parse_ids(const char *option, const char *text, int most, int_list *ids)
{
    struct error *error = int_list_parse(text, most, ids);
    return error ? error_wrap(error, "%s", option) : NULL;
}

static struct error *choose_cpus(const char *text, int_list *cpus)
{
    int_list online = {0};
    struct error *error = sysfs_online_cpus(text ? &online : cpus);
    if (!error && text)
        error = parse_ids("-C", text, HIGHEST_CPU, cpus);
    for (size_t i = 0; text && !error && i < cpus->count; i++) {
        if (!int_list_has(&online, cpus->items[i]))
            error = error_create("-C: CPU %d is not online", cpus->items[i]);
    }
    vec_deinit(&online);
    return error;
}

static struct error *plan_target(const struct record_options *options,
                                 struct record_request *request)
{
    struct record_target *target = &request->target;
    bool watches_cpus = options->all_cpus || options->cpus;
    if (!!options->processes + !!options->threads + watches_cpus > 1)
        return error_create("choose one of -p, -t and -a or -C");
    if (watches_cpus && options->per_thread)
        return error_create("--per-thread cannot go with -a or -C, which record each CPU");

    target->names_cpus = options->cpus;
    target->inherit = !options->no_inherit && !options->threads;
    if (options->processes) {
        target->kind = TARGET_PROCESSES;
        TRY(parse_ids("-p", options->processes, HIGHEST_TASK, &target->tasks));
    } else if (options->threads) {
        target->kind = TARGET_THREADS;
        TRY(parse_ids("-t", options->threads, HIGHEST_TASK, &target->tasks));
    } else if (watches_cpus) {
        target->kind = TARGET_CPUS;
    } else if (!options->command && !options->dry_run) {
        return error_create("no command to record, and no -p, -t or -a; "
                            "see 'ptscope record --help'");
    }
    bool per_thread = options->per_thread || request->source == RECORD_SOURCE_SOFTWARE;
    return per_thread ? NULL : choose_cpus(options->cpus, &target->cpus);
}

uint64_t record_pages_for(uint64_t bytes)
{
    uint64_t pages = 1;
    while (pages * RECORD_PAGE_SIZE < bytes)
        pages *= 2;
    return pages;
}

static struct error *plan_trace_buffer(bool is_small, struct record_request *request)
{
    struct snapshot_options *snapshot = &request->snapshot;
    uint64_t sample_size = aux_largest_sample(&request->list);
    if (snapshot->enabled && sample_size)
        return error_create("snapshots and AUX samples cannot be taken together");

    uint64_t wanted = MAX(sample_size, snapshot->size);
    snapshot->has_default_size = !request->aux_pages && !wanted;
    if (!request->aux_pages && wanted)
        request->aux_pages = record_pages_for(wanted);
    else if (!request->aux_pages)
        request->aux_pages = is_small ? SMALL_AUX_PAGES : AUX_PAGES;

    uint64_t size = request->aux_pages * RECORD_PAGE_SIZE;
    const char *piece = sample_size ? "an AUX sample" : "a snapshot";
    if (wanted > size) {
        return error_create("%s of %" PRIu64 " bytes does not fit in a trace buffer of %" PRIu64
                            "; raise -m ,PAGES",
                            piece, wanted, size);
    }
    if (!snapshot->enabled && !sample_size)
        return request->aux_pages > 1 ? NULL : error_create("a full trace needs -m ,2 or more");

    wanted = wanted ? wanted : size;
    snapshot->size = snapshot->enabled ? wanted : 0;
    uint64_t period = pt_psb_period(event_list_pt(&request->list));
    if (wanted <= period) {
        notes_add(request->notes,
                  "%s of %" PRIu64 " bytes may hold no point to start decoding from, as those are "
                  "%" PRIu64 " bytes apart; lower psb_period",
                  piece, wanted, period);
    }
    return NULL;
}

/* On each CPU a group has only the events of that kind of core, but a thread's has them all. */
static struct error *check_hybrid_group(const struct record_request *request)
{
    const struct event *first = NULL;
    vec_for_each (event, &request->list.events) {
        if (request->target.cpus.count || !request->list.events.items[event->leader].is_pt ||
            !event->pmu || !event->pmu->is_core)
            continue;
        if (first && first->pmu != event->pmu) {
            return error_create("%s: a thread's group cannot hold events of both %s and %s; name "
                                "one of those, or leave out --per-thread",
                                event->text, first->pmu->name, event->pmu->name);
        }
        first = event;
    }
    return NULL;
}

static struct error *plan_trace(const struct record_options *options, unsigned features,
                                struct record_request *request)
{
    struct event *pt = event_list_pt(&request->list);
    if (pmu_value(pt->pmu, PMU_FORMAT, "pt"))
        pt->attr.config |= PT_CONFIG_PASS_THROUGH; /* without it the kernel refuses `branch` */
    /* A sample is small, and is of no use without a PSB. */
    if (aux_largest_sample(&request->list) && !(pt->own.config_mask & PT_CONFIG_PSB_PERIOD))
        pt->attr.config &= ~PT_CONFIG_PSB_PERIOD;
    TRY(pt_check_config(pt));
    TRY(check_hybrid_group(request));
    if (pt->attr.write_backward)
        return error_create("%s: use --snapshot in place of overwrite", pt->text);

    size_t outputs = 0;
    vec_for_each (event, &request->list.events) {
        outputs += event->attr.aux_output;
        if (outputs > 1 && !(features & FEATURE_AUX_OUTPUT_HW_ID)) {
            return error_create("%s: this kernel allows only one aux-output event, because it "
                                "writes no AUX_OUTPUT_HW_ID records to tell them apart "
                                "(Linux 5.16 does)",
                                event->text);
        }
    }

    pt_info_init(pt->attr.type, &request->trace_info);
    if (request->source == RECORD_SOURCE_KERNEL)
        TRY(timing_find_ratios(pt->pmu, request->notes, &request->trace_info));

    bool is_small = !(features & FEATURE_LOCKS_MEMORY);
    if (is_small && !options->data_pages && !options->aux_pages)
        request->data_pages = SMALL_DATA_PAGES;
    return plan_trace_buffer(is_small, request);
}

static struct error *fit_to_running_task(const struct record_request *request,
                                         struct code_range *range)
{
    if (request->source != RECORD_SOURCE_KERNEL || !request->target.tasks.count || !range->path)
        return NULL;
    uint64_t skipped = census_filter_floor(request->target.tasks.items[0], range) - range->offset;
    if (skipped >= range->size) {
        return error_create(
            "--filter: in a running task, the kernel would apply it to a mapping of %s that "
            "holds no code",
            range->path);
    }
    if (skipped && range->offset) {
        notes_add(request->notes,
                  "--filter: in a running task, the kernel cannot filter the first "
                  "%" PRIu64 " bytes of that range",
                  skipped);
    }
    range->offset += skipped;
    range->size -= skipped;
    return NULL;
}

static struct error *plan_code_ranges(const struct record_options *options,
                                      struct record_request *request)
{
    vec_for_each (option, &options->events) {
        if (option->is_filter && is_address_filter(option->text))
            TRY(address_filters_add(option->text, request));
    }
    vec_for_each (filter, &request->filters)
        TRY(fit_to_running_task(request, &filter->range));
    TRY(address_filters_describe(request));
    return options->snapshot.function ? snapshot_point_find(options->snapshot.function, request)
                                      : NULL;
}

static unsigned choose_features(const struct record_options *options, enum record_source source)
{
    if (source == RECORD_SOURCE_SOFTWARE)
        return UINT32_MAX;
    return options->dry_run ? kernel_features_assume() : kernel_features_probe();
}

struct error *record_plan_init(const struct record_options *options, const struct notes *notes,
                               struct record_plan *plan)
{
    struct record_request *request = &plan->request;
    *plan = (struct record_plan){
        .request = {.command = options->command,
                    .data_pages = options->data_pages ? options->data_pages : DATA_PAGES,
                    .aux_pages = options->aux_pages,
                    .snapshot = options->snapshot,
                    .needs_switches = options->switch_events == CHOICE_YES,
                    .output = options->output,
                    .control = options->control,
                    .notes = notes},
    };
    TRY(plan_events(options, plan));
    if (request->source == RECORD_SOURCE_SOFTWARE)
        TRY(emulation_check_options(options));
    TRY(aux_events_arrange(&request->list, options->aux_sample_size));
    if (request->source == RECORD_SOURCE_SOFTWARE)
        TRY(emulation_plan_events(options, &request->list));
    TRY(plan_target(options, request));

    unsigned features = choose_features(options, request->source);
    if (event_list_pt(&request->list))
        TRY(plan_trace(options, features, request));
    else if (request->snapshot.enabled)
        return error_create("a snapshot is of a trace, so it needs an intel_pt event");
    TRY(record_plan_attrs(options, features, request));
    if (request->source == RECORD_SOURCE_SOFTWARE)
        TRY(emulation_limit_registers(&request->list));
    return plan_code_ranges(options, request);
}

void record_plan_deinit(struct record_plan *plan)
{
    struct record_request *request = &plan->request;
    vec_deinit(&request->filters);
    vec_deinit(&request->snapshot.points);
    vec_deinit(&request->target.tasks);
    vec_deinit(&request->target.cpus);
    event_list_deinit(&request->list);
    pmu_catalog_deinit(&request->catalog);
    syntax_deinit(&plan->syntax);
}

/*
 * perf keeps one set of fields for each class of events, and lets the first event of the class
 * decide which of them exist. So branches show no CPU next to a cycles event that records none.
 */
#include "output/script/layout.h"

#include "perfdata/event_name.h"

enum {
    DEFAULT_MAX_STACK = 127
};

struct event {
    struct event_layout *layout;
    size_t class;
    uint64_t sample_type;
    bool is_dummy;
    bool is_synthesized;
};

struct planner {
    struct script_layout *layout;
    struct field_choice choice;
    VEC(struct event) events;
    uint64_t all_sample_types;
    bool failed;
};

static void add_event(struct planner *planner, struct event event, const char *name,
                      const char *suffix)
{
    struct text text = {0};
    text_add_escaped(&text, name);
    text_add_string(&text, suffix);
    event.layout->name = arena_strndup(&planner->layout->arena, text_string(&text), text.size);
    planner->failed |= text.failed || !event.layout->name || !vec_push(&planner->events, event);
    planner->all_sample_types |= event.sample_type;
    text_deinit(&text);
}

static void add_recorded(struct planner *planner, const struct perf_event *event,
                         struct event_layout *layout)
{
    const struct perf_event_attr *attr = &event->attr;
    bool is_software = attr->type == PERF_TYPE_SOFTWARE;
    layout->is_branch = attr->type == PERF_TYPE_HARDWARE &&
                        attr->config & PERF_COUNT_HW_BRANCH_INSTRUCTIONS &&
                        attr->sample_period == 1;
    layout->addr_is_code =
        layout->is_branch || (is_software && (attr->config == PERF_COUNT_SW_PAGE_FAULTS ||
                                              attr->config == PERF_COUNT_SW_PAGE_FAULTS_MIN ||
                                              attr->config == PERF_COUNT_SW_PAGE_FAULTS_MAJ));
    add_event(planner,
              (struct event){layout, attr->type < PERF_TYPE_MAX ? attr->type : EVENT_CLASS_OTHER,
                             attr->sample_type, is_software && attr->config == PERF_COUNT_SW_DUMMY,
                             false},
              event->name, "");
}

static uint64_t synthesized_sample_type(const struct script_layout *layout, enum sample_kind kind)
{
    const struct recording *recording = layout->setup->recording;
    const struct itrace *itrace = &layout->options->samples.itrace;
    uint64_t type = PERF_SAMPLE_IP | PERF_SAMPLE_TID;
    type |= layout->setup->is_timed ? PERF_SAMPLE_TIME : 0U;
    type |= recording->pt.per_cpu ? recording->pt_event->attr.sample_type & PERF_SAMPLE_CPU : 0U;
    if (kind == SAMPLE_BRANCH)
        return type | PERF_SAMPLE_ADDR;
    return type | (itrace->call_chains ? PERF_SAMPLE_CALLCHAIN : 0U) |
           (itrace->branch_stacks ? PERF_SAMPLE_BRANCH_STACK : 0U);
}

static void add_synthesized(struct planner *planner)
{
    struct script_layout *layout = planner->layout;
    const struct itrace *itrace = &layout->options->samples.itrace;
    const struct perf_event_attr *pt = &layout->setup->recording->pt_event->attr;
    const struct {
        const char *name;
        bool is_made;
    } kinds[SAMPLE_SYNTHESIZED_KINDS] = {
        [SAMPLE_BRANCH] = {"branches", itrace->branches},
        [SAMPLE_INSTRUCTION] = {"instructions", itrace->instructions},
        [SAMPLE_CYCLES] = {"cycles", itrace->cycles},
        [SAMPLE_TRANSACTION] = {"transactions", itrace->transactions},
        [SAMPLE_PTWRITE] = {"ptwrite", itrace->ptwrites},
        [SAMPLE_CBR] = {"cbr", itrace->power},
        [SAMPLE_PSB] = {"psb", itrace->power},
        [SAMPLE_MWAIT] = {"mwait", itrace->power},
        [SAMPLE_PWRE] = {"pwre", itrace->power},
        [SAMPLE_EXSTOP] = {"exstop", itrace->power},
        [SAMPLE_PWRX] = {"pwrx", itrace->power},
        [SAMPLE_EVENT] = {"evt", itrace->events},
        [SAMPLE_IFLAG] = {"iflag", itrace->events && layout->setup->recording->pt.has_event_trace},
    };

    char modifiers[16];
    struct perf_event_attr inherited = {
        .exclude_user = pt->exclude_user,
        .exclude_kernel = pt->exclude_kernel,
        .exclude_hv = pt->exclude_hv,
        .exclude_host = pt->exclude_host,
        .exclude_guest = pt->exclude_guest,
    };
    perf_event_modifiers(&inherited, modifiers);

    layout->synthesized[SAMPLE_BRANCH].is_branch = true;
    layout->synthesized[SAMPLE_BRANCH].addr_is_code = true;
    for (enum sample_kind kind = 0; kind < SAMPLE_SYNTHESIZED_KINDS; kind++) {
        size_t class = kind <= SAMPLE_TRANSACTION ? PERF_TYPE_HARDWARE : EVENT_CLASS_SYNTH;
        struct event event = {&layout->synthesized[kind], class,
                              synthesized_sample_type(layout, kind), false, true};
        if (kinds[kind].is_made)
            add_event(planner, event, kinds[kind].name, kind < SAMPLE_TRANSACTION ? modifiers : "");
    }
}

static struct error *drop_absent_fields(struct planner *planner, const struct event *event)
{
    /* A trace can supply some fields that the event itself does not record. */
    static const struct {
        enum field field;
        bool may_come_from_trace;
        uint64_t needs;
    } requirements[] = {
        {FIELD_IP, false, PERF_SAMPLE_IP},
        {FIELD_ADDR, true, PERF_SAMPLE_ADDR},
        {FIELD_DATA_SRC, true, PERF_SAMPLE_DATA_SRC},
        {FIELD_WEIGHT, true, PERF_SAMPLE_WEIGHT_TYPE},
        {FIELD_PID, false, PERF_SAMPLE_TID},
        {FIELD_TID, false, PERF_SAMPLE_TID},
        {FIELD_TIME, false, PERF_SAMPLE_TIME},
        {FIELD_CPU, true, PERF_SAMPLE_CPU},
        {FIELD_IREGS, true, PERF_SAMPLE_REGS_INTR},
        {FIELD_UREGS, false, PERF_SAMPLE_REGS_USER},
        {FIELD_PHYS_ADDR, true, PERF_SAMPLE_PHYS_ADDR},
        {FIELD_DATA_PAGE_SIZE, false, PERF_SAMPLE_DATA_PAGE_SIZE},
        {FIELD_CODE_PAGE_SIZE, false, PERF_SAMPLE_CODE_PAGE_SIZE},
        {FIELD_INS_LAT, false, PERF_SAMPLE_WEIGHT_STRUCT},
    };
    struct class_fields *fields = &planner->choice.classes[event->class];
    const struct recording *recording = planner->layout->setup->recording;
    bool has_trace = recording->file->features.has_auxtrace || recording->pt_event;

    for (size_t i = 0; i < ARRAY_SIZE(requirements); i++) {
        field_set bit = (field_set)1 << requirements[i].field;
        if (!(fields->shown & bit) || event->sample_type & requirements[i].needs)
            continue;
        if (!(fields->demanded & bit)) {
            fields->shown &= ~bit;
        } else if (!(has_trace && requirements[i].may_come_from_trace)) {
            return error_create("cannot print the field '%s': the samples of '%s' do not have it",
                                field_name(requirements[i].field), event->layout->name);
        }
    }
    if (fields->shown & FIELD(SYMOFF) && !(fields->shown & FIELD(SYM)))
        return error_create("the field 'symoff' needs 'sym'");
    return NULL;
}

static bool uses_call_chains(const struct planner *planner)
{
    const struct script_options *options = planner->layout->options;
    const struct itrace *itrace = &options->samples.itrace;
    bool from_trace = planner->layout->setup->recording->pt_event &&
                      (itrace->call_chains || itrace->add_call_chains);
    return from_trace ||
           (!options->hides_call_chains && planner->all_sample_types & PERF_SAMPLE_CALLCHAIN);
}

static struct error *settle_fields(struct planner *planner)
{
    bool has_events[EVENT_CLASS_COUNT] = {0};
    uint64_t types_so_far = 0;
    vec_for_each (event, &planner->events) {
        struct class_fields *fields = &planner->choice.classes[event->class];
        types_so_far |= event->sample_type;
        if (event->class == PERF_TYPE_TRACEPOINT && !fields->is_user_set &&
            event->sample_type & PERF_SAMPLE_CALLCHAIN && uses_call_chains(planner))
            fields->shown |= FIELD(IP) | FIELD(SYM) | FIELD(SYMOFF) | FIELD(DSO);
        if (event->is_dummy || has_events[event->class])
            continue;
        has_events[event->class] = true;
        TRY(drop_absent_fields(planner, event));

        /* perf adds these for the sake of call chains, unless the user has removed them. */
        if (event->is_synthesized && uses_call_chains(planner) &&
            types_so_far & (PERF_SAMPLE_CALLCHAIN | PERF_SAMPLE_BRANCH_STACK))
            fields->shown |= (FIELD(IP) | FIELD(SYM)) & ~fields->removed;
    }
    return NULL;
}

static void apply_fields(struct planner *planner, const struct event *event)
{
    struct script_layout *layout = planner->layout;
    const struct class_fields *fields = &planner->choice.classes[event->class];
    bool gains_chain = !event->is_synthesized && layout->options->samples.itrace.add_call_chains;
    event->layout->fields = fields->shown;
    event->layout->shows_target = fields->shown & FIELD(ADDR) ||
                                  (event->sample_type & PERF_SAMPLE_ADDR && !fields->is_user_set);
    event->layout->shows_call_chain = fields->shown & FIELD(IP) && uses_call_chains(planner) &&
                                      (event->sample_type & PERF_SAMPLE_CALLCHAIN || gains_chain);
    if (!event->is_dummy)
        layout->all_fields |= fields->shown;
    layout->name_width = MAX(layout->name_width, (int)strlen(event->layout->name));
}

static struct error *plan(struct planner *planner)
{
    struct script_layout *layout = planner->layout;
    const struct recording *recording = layout->setup->recording;
    const struct perf_file *file = recording->file;
    layout->recorded = arena_alloc(&layout->arena, file->event_count * sizeof(*layout->recorded));
    if (!layout->recorded)
        return error_no_memory();
    for (size_t i = 0; i < file->event_count; i++)
        add_recorded(planner, &file->events[i], &layout->recorded[i]);
    if (recording->pt_event && !layout->options->samples.itrace.is_off)
        add_synthesized(planner);
    if (planner->failed)
        return error_no_memory();

    TRY(settle_fields(planner));
    vec_for_each (event, &planner->events)
        apply_fields(planner, event);
    return NULL;
}

struct error *script_layout_init(const struct decode_setup *setup,
                                 const struct script_options *options, struct script_layout *layout)
{
    const struct itrace *itrace = &options->samples.itrace;
    *layout = (struct script_layout){.options = options, .setup = setup};
    layout->max_stack = options->max_stack ? options->max_stack : DEFAULT_MAX_STACK;
    if (itrace->call_chains || itrace->add_call_chains)
        layout->max_stack = MAX(layout->max_stack, itrace->call_chain_size);

    struct planner planner = {.layout = layout, .choice = options->fields};
    struct error *error = plan(&planner);
    vec_deinit(&planner.events);
    return error;
}

void script_layout_deinit(struct script_layout *layout)
{
    arena_deinit(&layout->arena);
}

/*
 * perf keeps one set of fields for each class of events, and lets the first event of the class
 * decide which of them exist. So branches show no CPU next to a cycles event that records none.
 */
#include "perf/script/layout.h"

#include "perf/header/header.h"
#include "samples/frames.h"

#define CODE_FIELDS                                                                                \
    (FIELD(IP) | FIELD(SYM) | FIELD(SYMOFF) | FIELD(DSO) | FIELD(SRCLINE) | FIELD(INSNLEN) |       \
     FIELD(INSN) | FIELD(DISASM))

struct event {
    struct event_layout *layout;
    size_t class;
    uint64_t sample_type;
    bool is_dummy;
    bool is_synthesized;
};

struct planner {
    struct script_layout *layout;
    const struct notes *notes;
    struct field_choice choice;
    VEC(struct event) events;
    uint64_t all_sample_types;
    uint64_t all_branch_types;
};

static bool is_software_event(const struct perf_event_attr *attr, uint64_t config)
{
    return attr->type == PERF_TYPE_SOFTWARE && attr->config == config;
}

/* A file may leave a tracepoint's name to its format. */
static const char *name_event(struct script_layout *layout, const struct perf_event *event)
{
    char buffer[PERF_EVENT_NAME_SIZE];
    struct text text = {0};
    bool is_nameless = event->attr.type == PERF_TYPE_TRACEPOINT &&
                       strcmp(event->name, perf_event_default_name(&event->attr, buffer)) == 0;
    if (!is_nameless || !tracepoints_write_name(layout->tracepoints, event, &text))
        text_add_escaped(&text, event->name);
    const char *name = arena_strndup(&layout->arena, text_string(&text), text.size);
    text_deinit(&text);
    return name;
}

static struct error *add_event(struct planner *planner, const struct perf_event *event,
                               bool is_synthesized, struct event_layout *layout)
{
    const struct perf_event_attr *attr = &event->attr;
    if (attr->type == PERF_TYPE_TRACEPOINT && !planner->layout->tracepoints)
        TRY(tracepoints_create(planner->layout->setup->recording->file, planner->notes,
                               &planner->layout->tracepoints));
    layout->event = event;
    layout->name = name_event(planner->layout, event);
    layout->is_branch = attr->type == PERF_TYPE_HARDWARE &&
                        attr->config & PERF_COUNT_HW_BRANCH_INSTRUCTIONS &&
                        attr->sample_period == 1;
    layout->addr_is_code = layout->is_branch ||
                           is_software_event(attr, PERF_COUNT_SW_PAGE_FAULTS) ||
                           is_software_event(attr, PERF_COUNT_SW_PAGE_FAULTS_MIN) ||
                           is_software_event(attr, PERF_COUNT_SW_PAGE_FAULTS_MAJ);
    planner->all_sample_types |= attr->sample_type;
    planner->all_branch_types |= attr->branch_sample_type;

    size_t class = attr->type < PERF_TYPE_MAX      ? attr->type
                   : attr->type == PERF_TYPE_SYNTH ? EVENT_CLASS_SYNTH
                                                   : EVENT_CLASS_OTHER;
    struct event entry = {layout, class, attr->sample_type,
                          is_software_event(attr, PERF_COUNT_SW_DUMMY), is_synthesized};
    return layout->name && vec_push(&planner->events, entry) ? NULL : error_no_memory();
}

static bool has_trace(const struct planner *planner)
{
    const struct recording *recording = planner->layout->setup->recording;
    return recording->file->features.has_auxtrace || recording->pt_event;
}

static struct error *check_companions(const struct planner *planner, field_set shown)
{
    if (shown & FIELD(SYMOFF) && !(shown & FIELD(SYM)))
        return error_create("the field 'symoff' needs 'sym'");
    if (shown & (FIELD(SRCLINE) | FIELD(SRCCODE)) && !(shown & FIELD(IP)))
        return error_create("the fields 'srcline' and 'srccode' need 'ip'");
    if (shown & LISTING_FIELDS && !has_trace(planner) &&
        !(planner->all_branch_types & PERF_SAMPLE_BRANCH_ANY))
        return error_create("the field 'brstackinsn' needs every kind of branch: record with -b");
    return NULL;
}

static struct error *drop_absent_fields(struct planner *planner, const struct event *event)
{
    /* A trace can supply some fields that the event itself does not record. */
    static const struct {
        enum field field;
        bool may_come_from_trace;
        uint64_t needs;
        const char *attribute;
    } requirements[] = {
        {FIELD_IP, false, PERF_SAMPLE_IP, "IP"},
        {FIELD_ADDR, true, PERF_SAMPLE_ADDR, "ADDR"},
        {FIELD_DATA_SRC, true, PERF_SAMPLE_DATA_SRC, "DATA_SRC"},
        {FIELD_WEIGHT, true, PERF_SAMPLE_WEIGHT_TYPE, "WEIGHT"},
        {FIELD_PID, false, PERF_SAMPLE_TID, "TID"},
        {FIELD_TID, false, PERF_SAMPLE_TID, "TID"},
        {FIELD_TIME, false, PERF_SAMPLE_TIME, "TIME"},
        {FIELD_CPU, true, PERF_SAMPLE_CPU, "CPU"},
        {FIELD_IREGS, true, PERF_SAMPLE_REGS_INTR, "IREGS"},
        {FIELD_UREGS, false, PERF_SAMPLE_REGS_USER, "UREGS"},
        {FIELD_PHYS_ADDR, true, PERF_SAMPLE_PHYS_ADDR, "PHYS_ADDR"},
        {FIELD_DATA_PAGE_SIZE, false, PERF_SAMPLE_DATA_PAGE_SIZE, "DATA_PAGE_SIZE"},
        {FIELD_CODE_PAGE_SIZE, false, PERF_SAMPLE_CODE_PAGE_SIZE, "CODE_PAGE_SIZE"},
        {FIELD_INS_LAT, false, PERF_SAMPLE_WEIGHT_STRUCT, "WEIGHT_STRUCT"},
    };
    struct class_fields *fields = &planner->choice.classes[event->class];

    for (size_t i = 0; i < ARRAY_SIZE(requirements); i++) {
        field_set bit = (field_set)1 << requirements[i].field;
        if (!(fields->shown & bit) || event->sample_type & requirements[i].needs)
            continue;
        if (!(fields->demanded & bit)) {
            fields->shown &= ~bit;
        } else if (!(has_trace(planner) && requirements[i].may_come_from_trace)) {
            /* perf2bolt gives up unless it finds these very words. */
            return error_create(
                "Samples for '%s' event do not have %s attribute set. Cannot print '%s' field.",
                event->layout->name, requirements[i].attribute, field_name(requirements[i].field));
        }
    }
    return check_companions(planner, fields->shown);
}

static bool uses_call_chains(const struct planner *planner)
{
    const struct script_options *options = planner->layout->options;
    const struct itrace *itrace = &options->samples.itrace;
    bool from_trace = planner->layout->setup->recording->pt_event &&
                      (itrace->call_chains || itrace->add_call_chains);
    /* perf cannot know in advance what a pipe's events will be. */
    bool are_expected = planner->all_sample_types & PERF_SAMPLE_CALLCHAIN ||
                        planner->layout->setup->recording->file->is_pipe;
    return from_trace || (are_expected && !options->hides_call_chains);
}

static struct error *settle_fields(struct planner *planner)
{
    bool has_events[EVENT_CLASS_COUNT] = {0};
    uint64_t types_so_far = 0;
    bool is_pipe = planner->layout->setup->recording->file->is_pipe;
    vec_for_each (event, &planner->events) {
        struct class_fields *fields = &planner->choice.classes[event->class];
        types_so_far |= event->sample_type;
        if (event->class == PERF_TYPE_TRACEPOINT && !fields->is_user_set && !is_pipe &&
            event->sample_type & PERF_SAMPLE_CALLCHAIN && uses_call_chains(planner))
            fields->shown |= FIELD(IP) | FIELD(SYM) | FIELD(SYMOFF) | FIELD(DSO);
        if (event->is_dummy || has_events[event->class])
            continue;
        has_events[event->class] = true;
        TRY(drop_absent_fields(planner, event));

        /* perf adds these for the sake of call chains, unless the user has removed them. */
        if ((event->is_synthesized || (is_pipe && event->class < PERF_TYPE_MAX)) &&
            uses_call_chains(planner) &&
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
    field_set shown = fields->shown;
    if (!is_software_event(&event->layout->event->attr, PERF_COUNT_SW_BPF_OUTPUT))
        shown &= ~FIELD(BPF_OUTPUT);
    if (layout->options->disassembles && shown & FIELD(INSN))
        shown = (shown & ~FIELD(INSN)) | FIELD(DISASM);
    event->layout->is_shown = fields->shown != 0;
    event->layout->fields = shown;
    event->layout->has_tails = event->layout->is_branch
                                   ? !(shown & FIELD(SRCCODE))
                                   : !(shown & ~(HEAD_FIELDS | CODE_FIELDS)) &&
                                         !layout->options->fields.flags &&
                                         layout->options->time_style != TIME_SINCE_PREVIOUS;
    event->layout->shows_target = fields->shown & FIELD(ADDR) ||
                                  (event->sample_type & PERF_SAMPLE_ADDR && !fields->is_user_set);
    event->layout->shows_call_chain = fields->shown & FIELD(IP) && uses_call_chains(planner) &&
                                      (event->sample_type & PERF_SAMPLE_CALLCHAIN || gains_chain);
    if (!event->is_dummy)
        layout->all_fields |= fields->shown;
    layout->name_width = MAX(layout->name_width, (int)strlen(event->layout->name));
}

static struct error *find_time_of_day(struct script_layout *layout)
{
    struct clock_reference clock;
    if (!header_clock_reference(layout->setup->recording->file, &clock))
        return error_create("the field 'tod' needs the recording's clock: record with -k");
    layout->to_time_of_day = clock.time_of_day - clock.time;
    return NULL;
}

static struct error *plan(struct planner *planner)
{
    struct script_layout *layout = planner->layout;
    const struct recording *recording = layout->setup->recording;
    const struct perf_file *file = recording->file;
    layout->recorded = arena_alloc(&layout->arena, file->event_count * sizeof(*layout->recorded));
    TRY_ALLOC(layout->recorded);
    for (size_t i = 0; i < file->event_count; i++)
        TRY(add_event(planner, &file->events[i], false, &layout->recorded[i]));
    synthesized_events_init(layout->setup, &layout->options->samples.itrace, &layout->made);
    for (size_t kind = 0; kind < SAMPLE_SYNTHESIZED_KINDS; kind++) {
        if (layout->made.events[kind].name)
            TRY(add_event(planner, &layout->made.events[kind], true, &layout->synthesized[kind]));
    }

    TRY(settle_fields(planner));
    bool would_unwind = false;
    vec_for_each (event, &planner->events) {
        apply_fields(planner, event);
        would_unwind |= event->layout->shows_call_chain && needs_unwinding(event->sample_type);
    }
    if (would_unwind)
        notes_add(planner->notes, "%s", NO_UNWINDING_NOTE);
    frames_note_deferred(layout->setup->recording->file, planner->notes);
    return layout->all_fields & FIELD(TOD) ? find_time_of_day(layout) : NULL;
}

struct error *script_layout_init(const struct decode_setup *setup,
                                 const struct script_options *options, const struct notes *notes,
                                 struct script_layout *layout)
{
    const struct itrace *itrace = &options->samples.itrace;
    *layout = (struct script_layout){options, setup, .max_stack = options->max_stack};
    if (itrace->call_chains || itrace->add_call_chains)
        layout->max_stack = MAX(layout->max_stack, itrace->call_chain_size);
    layout->is_x86 = file_is_of_x86(setup->recording->file);
    register_names_init(setup->recording->file, &layout->registers);

    struct planner planner = {layout, notes, .choice = options->fields};
    struct error *error = plan(&planner);
    vec_deinit(&planner.events);
    return error;
}

void script_layout_deinit(struct script_layout *layout)
{
    tracepoints_destroy(layout->tracepoints);
    arena_deinit(&layout->arena);
}

const struct event_layout *script_layout_find(const struct script_layout *layout, const char *name)
{
    size_t recorded = layout->setup->recording->file->event_count;
    for (size_t i = 0; i < recorded + SAMPLE_SYNTHESIZED_KINDS; i++) {
        const struct event_layout *event =
            i < recorded ? &layout->recorded[i] : &layout->synthesized[i - recorded];
        if (event->name && strcmp(event->name, name) == 0)
            return event;
    }
    return NULL;
}

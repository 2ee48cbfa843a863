#include "perf/report/plan.h"

#include "samples/frames.h"

enum {
    DEFAULT_MAX_STACK = 127
};

/*
 * --time and --cpu remove samples from the total. As in perf, the other selections only hide rows.
 */
static void divide_selection(struct report_plan *plan)
{
    struct selection *counted = &plan->samples.selection;
    if (plan->options->percent_of_selected)
        return;
    plan->shown = *counted;
    *counted = (struct selection){0};
    counted->times = plan->shown.times;
    counted->cpus = plan->shown.cpus;
}

static uint64_t all_sample_types(const struct report_plan *plan)
{
    const struct itrace *itrace = &plan->samples.itrace;
    uint64_t types = 0;
    for (size_t i = 0; i < plan_event_count(plan); i++)
        types |= plan_event(plan, i)->attr.sample_type;
    if (!plan->setup.recording->file->features.has_auxtrace)
        return types;
    return types | (itrace->call_chains || itrace->add_call_chains ? PERF_SAMPLE_CALLCHAIN : 0U) |
           (itrace->branch_stacks || itrace->add_branch_stacks ? PERF_SAMPLE_BRANCH_STACK : 0U);
}

/* Last branches that were recorded as a call chain do not turn on branch mode. */
static bool has_branches_to_count(const struct report_plan *plan, uint64_t types)
{
    for (size_t i = 0; i < plan_event_count(plan); i++) {
        if (plan_event(plan, i)->attr.branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK)
            return plan->samples.itrace.branch_stacks;
    }
    return types & PERF_SAMPLE_BRANCH_STACK && !(types & PERF_SAMPLE_STACK_USER);
}

static struct error *choose_modes(struct report_plan *plan)
{
    const struct report_options *options = plan->options;
    const struct itrace *itrace = &plan->samples.itrace;
    uint64_t types = all_sample_types(plan);
    bool has_chains = types & PERF_SAMPLE_CALLCHAIN;
    if (options->graphs == SWITCH_ON && !has_chains)
        return error_create("-g needs call chains: record with -g, or decode with --itrace=ig");
    if (options->branches == SWITCH_ON && !(types & PERF_SAMPLE_BRANCH_STACK))
        return error_create("-b needs last branches: record with -b, or decode with --itrace=il");

    plan->counts_branches = options->branches == SWITCH_AUTOMATIC
                                ? has_branches_to_count(plan, types)
                                : options->branches == SWITCH_ON;
    has_chains &= !plan->counts_branches;
    plan->has_children = has_chains && options->has_children;
    plan->has_graphs = has_chains && options->graphs != SWITCH_OFF;
    plan->callers_first = options->graph.order == ORDER_AUTOMATIC
                              ? options->has_children
                              : options->graph.order == ORDER_CALLER;

    plan->max_stack = options->max_stack ? options->max_stack : DEFAULT_MAX_STACK;
    if (!options->max_stack && (itrace->call_chains || itrace->add_call_chains))
        plan->max_stack = MAX(plan->max_stack, itrace->call_chain_size);
    return NULL;
}

static struct key_list sort_keys(const struct report_plan *plan, bool has_own_fields)
{
    static const enum report_key usual[] = {KEY_COMM, KEY_DSO, KEY_SYMBOL};
    static const enum report_key of_branches[] = {KEY_COMM, KEY_DSO_FROM, KEY_SYMBOL_FROM,
                                                  KEY_SYMBOL_TO, KEY_CYCLES};
    const struct key_choice *chosen = &plan->options->sort;
    struct key_list keys = {0};
    if (chosen->extends || (!chosen->list.count && !has_own_fields)) {
        size_t count = plan->counts_branches ? ARRAY_SIZE(of_branches) : ARRAY_SIZE(usual);
        for (size_t i = 0; i < count; i++)
            key_list_add(&keys, plan->counts_branches ? of_branches[i] : usual[i]);
    }
    key_list_add_all(&keys, &chosen->list);
    return keys;
}

/* Whatever is shown also sorts, and whatever sorts is also shown, each after the list's own. */
static struct error *choose_keys(struct report_plan *plan)
{
    const struct report_options *options = plan->options;
    bool has_own_fields = options->fields.list.count && !options->fields.extends;
    struct key_list sorted = sort_keys(plan, has_own_fields);
    if (!has_own_fields) {
        if (plan->has_children)
            key_list_add(&plan->columns, KEY_CHILDREN);
        key_list_add(&plan->columns, KEY_OVERHEAD);
        for (size_t i = 0; i < plan->columns.count; i++) {
            if (!key_list_has(&sorted, plan->columns.keys[i]))
                key_list_add(&plan->order, plan->columns.keys[i]);
        }
        if (options->shows_samples)
            key_list_add(&plan->columns, KEY_SAMPLES);
        if (options->shows_period)
            key_list_add(&plan->columns, KEY_PERIOD);
    }
    key_list_add_all(&plan->order, &sorted);
    key_list_add_all(&plan->columns, &options->fields.list);
    key_list_add_all(&plan->columns, &plan->order);
    key_list_add_all(&plan->order, &plan->columns);

    for (enum report_key key = KEY_FIRST_OF_BRANCH; key < KEY_COUNT; key++) {
        if (key_list_has(&plan->order, key) && !plan->counts_branches)
            return error_create("the key '%s' needs branch mode (-b)", key_name(key));
    }
    return NULL;
}

struct error *report_plan_init(const struct recording *recording,
                               const struct report_options *options, bool ignores_order,
                               const struct notes *notes, struct report_plan *plan)
{
    *plan = (struct report_plan){.options = options, .samples = options->samples};
    plan->samples.ignores_order = ignores_order;
    divide_selection(plan);
    struct decode_options needs = sampler_needs(&plan->samples);
    needs.settings = options->settings;
    TRY(decode_setup_init(recording, &needs, notes, &plan->setup));
    synthesized_events_init(&plan->setup, &plan->samples.itrace, &plan->made);
    TRY(choose_modes(plan));
    if ((plan->has_children || plan->has_graphs) && needs_unwinding(all_sample_types(plan)))
        notes_add(notes, "%s", NO_UNWINDING_NOTE);
    frames_note_deferred(recording->file, notes);
    return choose_keys(plan);
}

void report_plan_deinit(struct report_plan *plan)
{
    decode_setup_deinit(&plan->setup);
}

static const char *sole_name(const struct selection *selection, enum report_key key)
{
    const struct name_list *list = key == KEY_COMM     ? &selection->comms
                                   : key == KEY_DSO    ? &selection->dsos
                                   : key == KEY_SYMBOL ? &selection->symbols
                                                       : NULL;
    return list && list->names.count == 1 ? list->names.items[0] : NULL;
}

const char *plan_sole_value(const struct report_plan *plan, enum report_key key)
{
    const struct selection *selection = &plan->options->samples.selection;
    for (size_t i = 0; i < plan->columns.count; i++) {
        /* One column that names the rows always stays. */
        enum report_key other = plan->columns.keys[i];
        if (other > KEY_LAST_TOTAL && !sole_name(selection, other))
            return sole_name(selection, key);
    }
    return NULL;
}

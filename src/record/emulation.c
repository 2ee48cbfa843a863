#include "record/emulation.h"

#include "event/event.h"

enum {
    DEFAULT_PERIOD = 10007, /* a prime, so that it does not keep step with a loop */
    MOST_COUNTERS = 8,
    KNOWN_FIELDS = PERF_SAMPLE_ADDR | PERF_SAMPLE_DATA_SRC | PERF_SAMPLE_IDENTIFIER,
};

static struct error *needs_hardware(const char *option, const char *reason)
{
    return error_create("%s needs Intel PT hardware: the software source %s", option, reason);
}

struct error *emulation_check_options(const struct record_options *options)
{
    const struct sampling *sampling = &options->sampling;
    if (options->all_cpus || options->cpus)
        return needs_hardware(options->cpus ? "-C" : "-a", "traces processes, not CPUs");
    if (options->output.kcore || sampling->all_kernel)
        return needs_hardware(options->output.kcore ? "--kcore" : "--all-kernel",
                              "cannot see the kernel");
    if (options->aux_sample_size)
        return needs_hardware("--aux-sample", "cannot put trace into the kernel's samples");
    if (sampling->fields & PERF_SAMPLE_CPU)
        return needs_hardware("--sample-cpu", "has no real CPU to report");
    if (sampling->fields & ~(uint64_t)KNOWN_FIELDS)
        return needs_hardware("-W, -R or --phys-data", "knows no latencies or physical addresses");
    if (sampling->user_registers)
        return needs_hardware("--user-regs", "gives registers with -I only");
    if (sampling->time == CHOICE_NO)
        return needs_hardware("--no-timestamp", "orders its threads by time");
    return NULL;
}

static struct error *plan_counter(const struct record_options *options, struct event *event)
{
    const struct sampling *sampling = &options->sampling;
    struct event_settings *own = &event->own;
    if (!event->attr.aux_output) {
        return error_create("%s: the software source cannot be combined with this event, which the "
                            "kernel would take from the tracer, on another clock; it allows only "
                            "aux-output events, as in -e '" AUX_OUTPUT_EXAMPLE "'",
                            event->text);
    }
    event->emulated = pmu_emulated_event(&event->attr);
    if (!event->emulated) {
        return error_create("%s: the software source cannot know this event; it counts "
                            "instructions, branches, mem-loads and mem-stores",
                            event->text);
    }
    if (own->rate.value ? own->rate.is_frequency : sampling->rate.is_frequency) {
        return error_create("%s: the software source samples every Nth event, and not at a "
                            "frequency; use period=N or -c N",
                            event->text);
    }
    if (own->call_graph.method > CALL_GRAPH_NONE || own->branches == CHOICE_YES ||
        own->sample_read || sampling->call_graph.method > CALL_GRAPH_NONE ||
        sampling->branch_types) {
        return error_create("%s: the software source's samples hold no call graphs, branch stacks "
                            "or counts; the trace has them all (see --itrace in 'ptscope script')",
                            event->text);
    }
    event->attr.sample_period = DEFAULT_PERIOD;
    return NULL;
}

struct error *emulation_limit_registers(struct event_list *list)
{
    const uint64_t segments = 0x3f << 10; /* CS, SS, DS, ES, FS and GS */
    vec_for_each (event, &list->events) {
        __u64 *registers = &event->attr.sample_regs_intr;
        if (*registers && !(*registers & ~segments))
            return error_create("-I: a PEBS record holds no segment registers");
        *registers &= ~segments;
    }
    return NULL;
}

struct error *emulation_plan_events(const struct record_options *options, struct event_list *list)
{
    if (list->events.count > 1 + MOST_COUNTERS)
        return error_create("the software source counts at most %d events", MOST_COUNTERS);

    vec_for_each (event, &list->events) {
        const struct perf_event_attr *attr = &event->attr;
        if (event->is_pt)
            event->attr.exclude_guest = 0; /* there are none, and perf would print :uH for it */
        else
            TRY(plan_counter(options, event));
        if (!options->sampling.all_user && (!attr->exclude_kernel || attr->exclude_user)) {
            return error_create("%s: the software source cannot see the kernel; give the event "
                                "the modifier u alone, as in intel_pt//u",
                                event->text);
        }
        if (attr_aux_action(attr) || attr->write_backward || event->own.time == CHOICE_NO)
            return needs_hardware(event->text, "has no aux-action, overwrite or time=0");
    }
    return NULL;
}

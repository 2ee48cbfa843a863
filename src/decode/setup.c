#include "decode/setup.h"

#include "decode/step.h"
#include "perfdata/software.h"

#define DEFAULT_MAX_LOOPS 100000

static const struct time_conversion identity = {.multiplier = 1};

static void read_config(struct decode_setup *setup)
{
    const struct recording *recording = setup->recording;
    uint64_t config = recording->pt_event->attr.config;

    setup->has_branches = pt_config_has_branches(config);
    setup->compresses_returns = !(config & recording->pt.noretcomp_bit);
    setup->expects_cyc = config & PT_CONFIG_CYC;
    setup->has_cyc_threshold = setup->expects_cyc && config & PT_CONFIG_CYC_THRESHOLD;
    setup->is_from_software = recording_is_from_software(recording->file);
    setup->rates.mtc_period = pt_config_field(config, recording->pt.mtc_period_mask) & 0xf;
    setup->errata = errata_of_cpu(intel_cpu_of(recording->file->features.cpuid));
    if (setup->has_branches && config & PT_CONFIG_NO_TNT && setup->options.depth == DECODE_ALL)
        setup->options.depth = DECODE_ADDRESSES;
}

static bool can_be_timed(const struct recording *recording, const struct decode_options *options)
{
    if (options->ignore_time || !(recording->pt_event->attr.config & recording->pt.tsc_bit) ||
        !(recording->pt.has_time_zero || options->ticks_are_time))
        return false;
    for (size_t i = 0; i < recording->file->event_count; i++) {
        if (!(recording->file->events[i].attr.sample_type & PERF_SAMPLE_TIME))
            return false;
    }
    return true;
}

bool recording_is_timed(const struct recording *recording)
{
    return recording->pt_event && can_be_timed(recording, &(struct decode_options){0});
}

static void set_up_time(struct decode_setup *setup, const struct notes *notes)
{
    const struct recording *recording = setup->recording;
    setup->is_timed = can_be_timed(recording, &setup->options);
    setup->conversion = setup->options.ticks_are_time ? identity : recording->pt.clock;
    recording_apply_settings(recording, &setup->options.settings);
    timing_ratios_resolve(recording, &setup->options.settings, notes, &setup->rates.ratios);

    uint64_t ticks_per_second = duration_to_ticks(&recording->pt.clock, NANOSECONDS_PER_SECOND);
    if (setup->rates.ratios.max_nonturbo)
        setup->khz_per_ratio = ticks_per_second / setup->rates.ratios.max_nonturbo / 1000;
}

/* Returns the first tick that converts to `time` or later. */
static uint64_t first_tick_at(const struct time_conversion *conversion, uint64_t time)
{
    if ((int64_t)(time - conversion->zero) <= 0)
        return 0;
    uint64_t ticks = time_to_ticks(conversion, time);
    return ticks + (ticks_to_time(conversion, ticks) < time);
}

static struct error *set_up_windows(struct decode_setup *setup)
{
    if (!setup->is_timed || setup->options.range_count == 0)
        return NULL;
    setup->windows = calloc(setup->options.range_count, sizeof(*setup->windows));
    TRY_ALLOC(setup->windows);
    setup->window_count = setup->options.range_count;

    for (size_t i = 0; i < setup->window_count; i++) {
        struct time_range range = setup->options.ranges[i];
        uint64_t after = range.end ? first_tick_at(&setup->conversion, range.end + 1) : 0;
        setup->windows[i].start = range.start ? first_tick_at(&setup->conversion, range.start) : 0;
        setup->windows[i].end = range.end ? MAX(after, 1U) - 1 : UINT64_MAX;
    }
    return NULL;
}

static struct error *place_records(struct decode_setup *setup)
{
    const struct recording *recording = setup->recording;
    if (!recording->stream_count)
        return NULL;
    setup->record_merge_times = calloc(recording->record_count + 1UL, sizeof(uint64_t));
    TRY_ALLOC(setup->record_merge_times);

    uint64_t latest = 0;
    for (uint32_t i = 0; i < recording->record_count; i++) {
        uint64_t time = recording->records[i].time;
        if (!setup->is_timed)
            latest = timeless_merge_time(setup, i + 1, 0);
        else if (time)
            latest = MAX(latest, time_to_ticks(&setup->conversion, time));
        setup->record_merge_times[i] = latest;
    }
    setup->record_merge_times[recording->record_count] = UINT64_MAX;
    return NULL;
}

static void set_up_period(struct decode_setup *setup)
{
    const struct decode_options *options = &setup->options;
    if (!(options->wanted & STEP_INSTRUCTION))
        return;
    uint64_t length = options->period;
    if (options->period_unit == UNIT_NANOSECONDS)
        length = duration_to_ticks(&setup->conversion, length);

    if (length == 0 || options->period_unit == UNIT_INSTRUCTIONS)
        setup->period = (struct period){PERIOD_INSTRUCTIONS, MAX(length, 1U)};
    else
        setup->period = (struct period){PERIOD_TICKS, 1ULL << (63 - __builtin_clzll(length))};
    setup->every_instruction = setup->period.unit == PERIOD_INSTRUCTIONS && length <= 1;
}

/* With the kernel in the trace, a switch can be placed at its very branch. */
static void find_switch_addresses(struct decode_setup *setup)
{
    const struct recording *recording = setup->recording;
    enum pt_switch_source source = recording->pt.switches;
    if (!recording->pt.per_cpu || !setup->is_timed || recording->aux_samples ||
        recording->pt_event->attr.exclude_kernel ||
        (source != PT_SWITCH_TRACEPOINT && source != PT_SWITCH_CPU_WIDE))
        return;

    setup->pairs_every_switch = setup->options.reports_all_gaps;
    setup->switch_address = machine_kernel_symbol(recording->machine, "__switch_to");
    setup->switch_report_address = machine_kernel_symbol(
        recording->machine,
        source == PT_SWITCH_TRACEPOINT ? "perf_trace_sched_switch" : "__perf_event_task_sched_out");
}

struct error *decode_setup_init(const struct recording *recording,
                                const struct decode_options *options, const struct notes *notes,
                                struct decode_setup *setup)
{
    *setup = (struct decode_setup){.recording = recording, .options = *options};
    if (!recording->pt_event)
        return place_records(setup);

    read_config(setup);
    set_up_time(setup, notes);
    set_up_period(setup);
    find_switch_addresses(setup);
    setup->max_loops =
        options->settings.max_loops ? options->settings.max_loops : DEFAULT_MAX_LOOPS;
    setup->options.steps_only |= options->count_cycles || setup->options.depth != DECODE_ALL;
    setup->wants_flow =
        !setup->options.steps_only && (options->wanted & STEP_BRANCH || setup->every_instruction);
    setup->options.only_calls &= setup->wants_flow && !setup->every_instruction;
    setup->options.only_addresses &= setup->wants_flow && !setup->every_instruction;
    setup->options.wants_stamps &= setup->is_timed && setup->every_instruction;
    setup->marks_every_time = recording->stream_count > 1 && !options->any_order &&
                              options->wanted & ~(uint32_t)STEP_ERROR;
    setup->dates_flow = setup->every_instruction ||
                        (setup->is_timed && (!options->undated_flow || setup->marks_every_time));

    TRY(set_up_windows(setup));
    setup->options.times_in_stamps &= setup->options.wants_stamps;
    TRY(place_records(setup));
    TRY(filter_regions_init(recording->pt.filter, &setup->filters));
    return block_store_create(&setup->blocks);
}

void decode_setup_deinit(struct decode_setup *setup)
{
    block_store_destroy(setup->blocks);
    vec_deinit(&setup->filters.list);
    free(setup->filters.text);
    free(setup->record_merge_times);
    free(setup->windows);
}

struct decode_setup decode_setup_for_counting(const struct decode_setup *setup)
{
    struct decode_setup counting = *setup;
    counting.options.wanted = 0;
    /* The form of the flow stays, since the paths that a worker makes serve both setups. */
    counting.options.steps_only = false;
    counting.options.wants_stamps = false;
    counting.every_instruction = counting.wants_flow = counting.marks_every_time = false;
    const struct recording *recording = setup->recording;
    counting.skips_cycles = !setup->options.count_cycles && setup->expects_cyc &&
                            recording->pt_event->attr.config & recording->pt.mtc_bit;
    /* A period that never ends takes no sample, but is counted. */
    counting.period = (struct period){PERIOD_INSTRUCTIONS, NEVER};
    return counting;
}

bool stream_follows_cpu(const struct decode_setup *setup, const struct stream *stream)
{
    return stream->cpu >= 0 &&
           (stream->tid == -1 || setup->recording->pt.switches != PT_SWITCH_NONE);
}

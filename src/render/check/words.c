#include "render/check/words.h"

#include "perfdata/software.h"
#include "render/terminal.h"

static const struct {
    struct wording name;
    const char *explanation;
    const char *remedy;
} causes[] = {
    [GAP_DAMAGED_FILE] =
        {
            {"damaged_file", "damaged file"},
            "The file is",
            "Copy the file again. 'ptscope repair' saves what is left in a file that perf can "
            "read.",
        },
    [GAP_FOREIGN_TRACE] =
        {
            {"foreign_trace", "not Intel PT"},
            "The file holds a trace that nothing declares to be Intel PT.",
            "Record with -e intel_pt//u.",
        },
    [GAP_UNTRACED] =
        {
            {"untraced", "untraced"},
            "The software source let a thread go on untraced. Its program",
            "Remove the obstacle, or record with PT hardware.",
        },
    [GAP_CUT_OFF] =
        {
            {"cut_off", "process cut off"},
            "The recording ended with its command, and a process that this had started ran on.",
            "Have the command wait for its children, or keep a daemon in the foreground.",
        },
    [GAP_OVERWRITTEN] =
        {
            {"overwritten", "overwritten on one CPU"},
            "A snapshot has a thread's earlier run on one CPU, but its next run was on another, "
            "whose ring has wrapped since.",
            "Record with --per-thread, or with a larger ring, such as -m ,64M.",
        },
    [GAP_LOST_AUX_DATA] =
        {
            {"lost_aux_data", "lost AUX data"},
            "The kernel dropped trace, as it does when the trace buffer is full.",
            "Record with a larger buffer, such as -m ,64M, or trace less with --filter or "
            "--snapshot.",
        },
    [GAP_OVERFLOW] =
        {
            {"overflow", "overflow"},
            "The processor made packets faster than it could write them, and dropped some.",
            "Record fewer packets: leave out cyc and noretcomp, raise cyc_thresh or mtc_period, "
            "as in -e intel_pt/mtc_period=9/u, or trace less with --filter.",
        },
    [GAP_LOST_RECORDS] =
        {
            {"lost_records", "lost records"},
            "The kernel's buffer was full, so samples, mappings or switches of thread may be "
            "missing.",
            "Record with a larger buffer, such as -m 16M.",
        },
    [GAP_LOST_SAMPLES] =
        {
            {"lost_samples", "lost samples"},
            "The kernel dropped samples.",
            "Sample less often, with a larger -c or a smaller -F.",
        },
    [GAP_CHANGED_BINARY] =
        {
            {"changed_binary", "changed binary"},
            "The file is not the one that was recorded:",
            "Give the original with --symfs DIR. Recording without -N keeps a copy of each binary.",
        },
    [GAP_MISSING_BINARY] =
        {
            {"missing_binary", "missing binary"},
            "Its code was not found:",
            "Give a copy with --symfs DIR, or run 'ptscope bundle' on the machine that has it. "
            "Recording without -N keeps a copy of each binary.",
        },
    [GAP_UNKNOWN_CODE] =
        {
            {"unknown_code", "unknown code"},
            "The trace leads to an address where no code was recorded, or to no valid instruction.",
            "Record with --kcore for the kernel's code, and have a JIT compiler write a jitdump "
            "file.",
        },
    [GAP_MISMATCH] =
        {
            {"mismatch", "mismatch"},
            "The packets do not fit the code. Either trace was lost before, or other code ran.",
            "Record with --kcore, as the kernel patches itself, and without -B, so that a changed "
            "binary is noticed.",
        },
    [GAP_BAD_PACKET] =
        {
            {"bad_packet", "bad packet"},
            "The trace has bytes that are no packet. Either trace was lost before, or it is "
            "damaged.",
            "Copy the file again, or record with a larger buffer, such as -m ,64M.",
        },
    [GAP_ENDLESS_LOOP] =
        {
            {"endless_loop", "endless loop"},
            "The code loops without making a packet, so its rounds cannot be counted.",
            "If the loop does end, raise the limit: ptscope config intel-pt.max-loops=N.",
        },
    [GAP_NO_SYNC] =
        {
            {"no_sync", "no point to start from"},
            "Decoding can start only at a PSB packet, and no whole one comes before these bytes.",
            "Record with more of them, as in -e intel_pt/psb_period=0/u.",
        },
    [GAP_RECORDED_ERROR] =
        {
            {"recorded_error", "earlier error"},
            "The decoder that made this file met errors. 'ptscope script' lists them.",
            "Check the recording that it was made from.",
        },
    [GAP_MISSING_RATIOS] =
        {
            {"missing_ratios", "missing ratios"},
            "The recording lacks the processor's timing ratios, as in many virtual machines. "
            "Control flow is not affected.",
            "Read them on the host, in /sys/devices/intel_pt, and set them: ptscope "
            "config " PT_TSC_RATIO_VARIABLE "=N:D intel-pt.max_nonturbo_ratio=N.",
        },
};

struct wording wording_of_cause(enum gap_cause cause)
{
    return causes[cause].name;
}

struct wording wording_of_ratio(enum ratio_source source)
{
    static const struct wording sources[] = {
        [RATIO_UNUSED] = {"unused", "not needed"},
        [RATIO_RECORDED] = {"recorded", "recorded"},
        [RATIO_CONFIGURED] = {"configured", "from the configuration"},
        [RATIO_INFERRED] = {"inferred", "inferred"},
        [RATIO_UNKNOWN] = {"unknown", "unknown"},
    };
    return sources[source];
}

struct wording wording_of_contents(const struct recording *recording)
{
    if (!recording->pt_event)
        return (struct wording){"samples", "samples only, with no Intel PT trace"};
    if (recording->aux_samples)
        return (struct wording){"trace_in_samples", "Intel PT, in a short piece with each sample"};
    if (recording->pt.snapshot)
        return (struct wording){"snapshots", "Intel PT, in snapshots"};
    return (struct wording){"trace", "Intel PT"};
}

static void explain_damage(const struct perf_file *file, struct text *out)
{
    size_t count = MIN(file->damage_count, (size_t)3);
    for (size_t i = 0; i < count; i++) {
        text_add_string(out, i ? "; " : " ");
        perf_damage_describe(&file->damage[i], out);
    }
    text_add_string(out, count < file->damage_count ? "; and more." : ".");
}

static void explain_ratios(const struct audit *audit, struct text *out)
{
    const struct timing_ratios *ratios = &audit->ratios;
    if (audit->tsc_ratio == RATIO_UNKNOWN)
        text_add_string(out, " Time stands still between TSC packets.");
    if (audit->tsc_ratio == RATIO_INFERRED) {
        text_printf(out, " Times rest on a TSC ratio of %u:%u, inferred from the trace.",
                    ratios->tsc_numerator, ratios->tsc_denominator);
    }
    if (audit->nonturbo_ratio == RATIO_INFERRED) {
        text_printf(out, " Frequencies rest on a non-turbo ratio of %u, from the TSC's rate.",
                    ratios->max_nonturbo);
    }
}

void explain_gaps(const struct audit *audit, const struct gap_group *group, struct text *out)
{
    text_add_string(out, causes[group->cause].explanation);
    if (group->dso) {
        text_add_char(out, ' ');
        text_add_escaped(out, dso_absence(group->dso).reason);
        text_add_char(out, '.');
    } else if (group->cause == GAP_DAMAGED_FILE) {
        explain_damage(audit->recording->file, out);
    } else if (group->cause == GAP_UNTRACED) {
        text_printf(out, " %s.", software_obstacle_text(group->obstacle));
    } else if (group->cause == GAP_MISSING_RATIOS) {
        explain_ratios(audit, out);
    } else if (group->cause == GAP_LOST_RECORDS || group->cause == GAP_LOST_SAMPLES) {
        uint64_t lost =
            group->cause == GAP_LOST_RECORDS ? audit->lost_records : audit->lost_samples;
        text_printf(out, " It counted %s.", human_count(lost).text);
    }
}

const char *remedy_for_gaps(const struct audit *audit, const struct gap_group *group)
{
    if (group->cause == GAP_DAMAGED_FILE && audit->recording->file->inherits_damage)
        return "Copy the original again. A repair cannot bring back what is lost.";
    if (group->dso && dso_is_kernel(group->dso))
        return "Record with --kcore, or give the kernel's image with --vmlinux FILE.";
    if (group->dso && dso_is_anonymous(group->dso))
        return "Have the JIT compiler write a jitdump file, or record with --source=software.";
    return causes[group->cause].remedy;
}

void write_recorded_command(const struct perf_file *file, struct text *out)
{
    struct cursor body = file->features.bodies[PERF_FEATURE_COMMAND_LINE];
    uint64_t count = cursor_ordered_value(&body, sizeof(uint32_t), file->is_swapped);
    const char *word;
    for (uint64_t i = 0; i < count && (word = perf_feature_string(&body, file->is_swapped)); i++) {
        text_add_string(out, i ? " " : "");
        text_add_escaped(out, word);
    }
}

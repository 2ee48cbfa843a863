#include <inttypes.h>

#include "perfdata/software.h"
#include "render/answers.h"
#include "render/check/words.h"
#include "render/grid.h"
#include "render/terminal.h"

enum {
    MOST_SHOWN_PLACES = 3,
    MOST_EXPLAINED_BINARIES = 10, /* This limit is for each cause. */
};

struct printer {
    const struct audit *audit;
    const struct pass_totals *totals;
    const struct terminal *terminal;
    struct text *out;
    struct grid facts;
    struct text line;
};

static void add_item(struct text *list, bool is_present, const char *item)
{
    if (is_present)
        text_printf(list, "%s%s", list->size ? ", " : "", item);
}

/* Adds a row whose value is the printer's line, and empties the line. */
static void add_fact(struct printer *printer, const char *name)
{
    if (printer->line.size) {
        grid_add(&printer->facts, name);
        grid_add(&printer->facts, text_string(&printer->line));
    }
    printer->line.size = 0;
}

static void add_events(struct printer *printer)
{
    const struct perf_file *file = printer->audit->recording->file;
    for (size_t i = 0; i < file->event_count; i++) {
        uint64_t samples = printer->audit->samples[i];
        text_add_string(&printer->line, file->events[i].name);
        if (samples)
            text_printf(&printer->line, ", %s sample%s", human_count(samples).text,
                        plural(samples));
        add_fact(printer, i ? "" : "events");
    }
}

static void add_scope(struct printer *printer)
{
    const struct recording *recording = printer->audit->recording;
    const struct perf_event_attr *attr = &recording->pt_event->attr;
    struct text *line = &printer->line;
    add_item(line, !attr->exclude_user, "user space");
    add_item(line, !attr->exclude_kernel, "the kernel");
    text_printf(line, "; %zu %s%s", recording->stream_count,
                recording->pt.per_cpu ? "CPU" : "thread", plural(recording->stream_count));
    if (printer->audit->stretches > recording->stream_count)
        text_printf(line, ", in %s stretches", human_count(printer->audit->stretches).text);
    add_fact(printer, "traced");

    text_add_string(line, recording->pt.filter ? recording->pt.filter : "");
    add_fact(printer, "only");

    add_item(line, true, printer->audit->has_branches ? "every branch" : "no control flow");
    add_item(line, attr->config & PT_CONFIG_POWER_EVENTS, "power events");
    add_item(line, attr->config & PT_CONFIG_PTW, "PTWRITE");
    add_item(line, attr->config & PT_CONFIG_EVENT_TRACE, "Event Trace");
    add_fact(printer, "with");
}

static void add_clock(struct printer *printer)
{
    const struct audit *audit = printer->audit;
    const struct pass_totals *totals = printer->totals;
    uint64_t config = audit->recording->pt_event->attr.config;
    struct text *line = &printer->line;
    if (totals_have_time(totals)) {
        text_printf(
            line, "%s, %s to %s", human_duration(totals->last_time - totals->first_time).text,
            human_timestamp(totals->first_time).text, human_timestamp(totals->last_time).text);
    }
    add_item(line, !audit->is_timed, "none");
    add_fact(printer, "time");
    if (!audit->is_timed)
        return;

    add_item(line, true, totals->time_is_modelled ? "modelled, not measured; TSC" : "TSC");
    add_item(line, config & PT_CONFIG_MTC, "MTC");
    add_item(line, config & PT_CONFIG_CYC, "CYC");
    add_fact(printer, "clock");
}

static void write_facts(struct printer *printer)
{
    const struct recording *recording = printer->audit->recording;
    const struct perf_features *features = &recording->file->features;
    struct text *line = &printer->line;
    add_item(line, true, wording_of_contents(recording).phrase);
    add_item(line, recording_is_from_software(recording->file), "from the software source");
    add_fact(printer, "contents");
    write_recorded_command(recording->file, line);
    add_fact(printer, "command");
    add_item(line, features->cpu_description && !recording_is_from_software(recording->file),
             features->cpu_description);
    if (features->os_release)
        text_printf(line, "%sLinux %s", line->size ? ", " : "", features->os_release);
    add_fact(printer, "machine");
    add_events(printer);
    if (recording->pt_event) {
        add_scope(printer);
        add_clock(printer);
    }
    grid_print(&printer->facts, printer->terminal, printer->out);
}

static void write_verdict(struct printer *printer)
{
    const struct audit *audit = printer->audit;
    uint64_t gaps = audit->gaps.count;
    uint64_t bytes = audit->decoded_bytes + audit->undecoded_bytes;
    const char *subject = audit->recording->pt_event ? "trace" : "recording";
    if (gaps) {
        terminal_say(printer->terminal, STYLE_BAD, printer->out, "The %s has %s gap%s.", subject,
                     human_count(gaps).text, plural(gaps));
    } else if (audit->recording->pt_event && !bytes) {
        terminal_say(printer->terminal, STYLE_WARNING, printer->out,
                     "Nothing was lost, but there is no trace to decode.");
    } else {
        terminal_say(printer->terminal, STYLE_GOOD, printer->out, "The %s is whole.", subject);
    }
    if (!audit->recording->pt_event || !bytes)
        return;

    uint64_t instructions = printer->totals->instructions;
    if (audit->has_branches)
        text_printf(&printer->line, ": %s instruction%s", human_count(instructions).text,
                    plural(instructions));
    terminal_say(printer->terminal, STYLE_PLAIN, printer->out, "Decoded %s of its %s byte%s%s.",
                 human_share(audit->decoded_bytes, bytes).text, human_count(bytes).text,
                 plural(bytes), text_string(&printer->line));
    printer->line.size = 0;
    vec_for_each (group, &audit->gaps.groups) {
        if ((*group)->cause == GAP_LOST_AUX_DATA || (*group)->cause == GAP_OVERFLOW) {
            terminal_say(printer->terminal, STYLE_PLAIN, printer->out,
                         "Trace that was dropped before it reached the file is in neither figure.");
            break;
        }
    }
}

static void write_place(struct printer *printer, const struct gap *gap)
{
    struct text *line = &printer->line;
    line->size = 0;
    if (gap->time)
        text_printf(line, ", time %s", human_timestamp(gap->time).text);
    if (gap->cpu != -1)
        text_printf(line, ", CPU %" PRId32, gap->cpu);
    if (gap->tid != -1)
        text_printf(line, ", thread %" PRId32, gap->tid);
    if (gap->address)
        text_printf(line, ", address %#" PRIx64, gap->address);
    if (line->size)
        terminal_say(printer->terminal, STYLE_FAINT, printer->out, "  at%s", text_string(line) + 1);
}

static void write_group(struct printer *printer, const struct gap_group *group)
{
    struct text *line = &printer->line;
    line->size = 0;
    text_add_string(line, wording_of_cause(group->cause).phrase);
    if (group->dso)
        text_printf(line, " %s", dso_name(group->dso));
    text_printf(line, ": %s gap%s", human_count(group->count).text, plural(group->count));
    if (group->bytes)
        text_printf(line, ", %s byte%s", human_count(group->bytes).text, plural(group->bytes));
    if (group->duration)
        text_printf(line, ", %s", human_duration(group->duration).text);
    text_add_char(printer->out, '\n');
    terminal_say(printer->terminal, STYLE_WARNING, printer->out, "%s", text_string(line));

    line->size = 0;
    explain_gaps(printer->audit, group, line);
    terminal_say(printer->terminal, STYLE_PLAIN, printer->out, "  %s", text_string(line));
    for (size_t i = 0; i < MIN(group->earliest.count, (size_t)MOST_SHOWN_PLACES); i++)
        write_place(printer, &group->earliest.items[i]);
    terminal_say(printer->terminal, STYLE_PLAIN, printer->out, "  To avoid it: %s",
                 remedy_for_gaps(printer->audit, group));
}

static void write_groups(struct printer *printer)
{
    struct gap_group *const *groups = printer->audit->gaps.groups.items;
    size_t count = printer->audit->gaps.groups.count;
    for (size_t first = 0, end = 0; first < count; first = end) {
        for (; end < count && groups[end]->cause == groups[first]->cause; end++) {
            if (end - first < MOST_EXPLAINED_BINARIES)
                write_group(printer, groups[end]);
        }
        if (end - first > MOST_EXPLAINED_BINARIES) {
            text_add_char(printer->out, '\n');
            terminal_say(printer->terminal, STYLE_WARNING, printer->out,
                         "%s: %zu more, which --json lists",
                         wording_of_cause(groups[first]->cause).phrase,
                         end - first - MOST_EXPLAINED_BINARIES);
        }
    }
}

struct error *check_write_text(const void *state, const struct answer_context *context,
                               struct text *out)
{
    const struct audit *audit = state;
    static const struct grid_column columns[] = {{"", GRID_WHOLE, 0}, {"", GRID_TEXT, 0}};
    struct printer printer = {audit, context->totals, context->terminal, out,
                              .facts = {columns, ARRAY_SIZE(columns), .indent = 2}};
    write_verdict(&printer);
    text_add_char(out, '\n');
    write_facts(&printer);
    write_groups(&printer);
    out->failed |= printer.line.failed;
    text_deinit(&printer.line);
    return NULL;
}

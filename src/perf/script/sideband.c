/* The lines that are no samples: the records that --show-*-events asks for, and trace errors. */
#include <inttypes.h>

#include "perf/dump/dump.h"
#include "perf/script/printer.h"

enum {
    ERROR_TYPE_INSTRUCTION_TRACE = 1,
    RECORDED_MESSAGE_SIZE = 64,
};

struct error_report {
    uint32_t type;
    uint32_t code;
    int32_t cpu;
    int32_t pid;
    int32_t tid;
    uint64_t ip;
    uint64_t time;
    int32_t machine_pid; /* It is 0 for the host. */
    int32_t vcpu;
    const char *message;
};

static void write_report(struct text *out, const struct error_report *report)
{
    text_printf(out, " %s error type %" PRIu32 " time %" PRIu64,
                report->type == ERROR_TYPE_INSTRUCTION_TRACE ? "instruction trace" : "unknown AUX",
                report->type, report->time / NANOSECONDS_PER_SECOND);
    if (report->time)
        text_printf(out, ".%09" PRIu64, report->time % NANOSECONDS_PER_SECOND);
    if (report->machine_pid)
        text_printf(out, " machine_pid %d vcpu %d", report->machine_pid, report->vcpu);
    text_printf(out, " cpu %d pid %d tid %d ip %#" PRIx64 " code %" PRIu32 ": ", report->cpu,
                report->pid, report->tid, report->ip, report->code);
    text_add_escaped(out, report->message);
    text_add_char(out, '\n');
}

void write_error(struct text *out, const struct sample *sample)
{
    const struct origin *origin = sample->origin;
    enum trace_error error = sample->detail->step->error;
    write_report(out, &(struct error_report){ERROR_TYPE_INSTRUCTION_TRACE, error, origin->cpu,
                                             origin->thread.pid, origin->thread.tid, sample->ip,
                                             origin->time, .message = trace_error_message(error)});
}

/* Version 1 of the record added the time, and version 2 the guest. */
static void write_recorded_error(struct text *out, const struct perf_record *record)
{
    struct cursor body = perf_record_body(record);
    char message[RECORDED_MESSAGE_SIZE + 1] = "";
    struct error_report report = {.message = message};
    report.type = cursor_u32(&body);
    report.code = cursor_u32(&body);
    report.cpu = (int32_t)cursor_u32(&body);
    report.pid = (int32_t)cursor_u32(&body);
    report.tid = (int32_t)cursor_u32(&body);
    uint32_t version = cursor_u32(&body);
    report.ip = cursor_u64(&body);
    report.time = version >= 1 ? cursor_u64(&body) : 0;

    size_t size = MIN(cursor_left(&body), (size_t)RECORDED_MESSAGE_SIZE);
    if (body.overrun)
        return;
    memcpy(message, cursor_bytes(&body, size), size);
    if (version >= 2) {
        report.machine_pid = (int32_t)cursor_u32(&body);
        report.vcpu = (int32_t)cursor_u32(&body);
    }
    write_report(out, &report);
}

/* A record that is about a thread shows that thread's name, whoever caused it. */
static struct thread_view thread_of_record(const struct machine *machine,
                                           const struct sample *sample)
{
    const struct perf_record *record = sample->detail->record;
    struct cursor body = perf_record_body(record);
    bool is_task = record->type == PERF_RECORD_FORK || record->type == PERF_RECORD_EXIT;
    if (!is_task && record->type != PERF_RECORD_COMM && record->type != PERF_RECORD_MMAP &&
        record->type != PERF_RECORD_MMAP2 && record->type != PERF_RECORD_NAMESPACES)
        return sample->origin->thread;

    int32_t pid = (int32_t)cursor_u32(&body);
    cursor_bytes(&body, is_task ? sizeof(pid) : 0);
    int32_t tid = (int32_t)cursor_u32(&body);
    uint32_t epoch = sample->detail->epoch + (record->type != PERF_RECORD_EXIT);
    struct thread_view thread = machine_thread(machine, pid, tid, epoch);
    thread.pid = pid;
    return thread;
}

/* Prints the start of the line. Without sample_id_all, perf makes do with the record's own
 * fields. */
static void print_record_head(struct printer *printer, const struct sample *sample)
{
    const struct recording *recording = printer->layout->setup->recording;
    const struct perf_record *record = sample->detail->record;
    const struct perf_event *event = sample->detail->fields.event;
    struct thread_view named = thread_of_record(recording->machine, sample);
    struct origin origin = *sample->origin;
    if (!event->attr.sample_id_all) {
        struct cursor body = perf_record_body(record);
        cursor_array(&body, 4, sizeof(uint32_t));
        bool has_time = record->type == PERF_RECORD_FORK || record->type == PERF_RECORD_EXIT;
        origin = (struct origin){has_time ? cursor_u64(&body) : 0, 0, named, NULL};
    } else if (!(event->attr.sample_type & PERF_SAMPLE_TIME)) {
        origin.time = UINT64_MAX;
    }
    write_who_and_when(
        printer, &(struct line_start){layout_of(printer->layout, sample), &origin, &named, record},
        printer->out);
}

void print_sideband(struct printer *printer, const struct sample *sample)
{
    const struct script_layout *layout = printer->layout;
    const struct script_options *options = layout->options;
    const struct perf_record *record = sample->detail->record;
    struct text *out = printer->out;
    if (record->type == PERF_RECORD_AUXTRACE_ERROR && !options->samples.itrace.is_off)
        write_recorded_error(out, record);
    if (record->type == PERF_RECORD_FINISHED_ROUND)
        text_add_string(out, "PERF_RECORD_FINISHED_ROUND\n");
    if (record->type >= PERF_RECORD_USER_TYPE_START ||
        !(options->shown_records >> record->type & 1) ||
        !selection_holds_cpu(&options->samples.selection, sample->origin->cpu))
        return;

    print_record_head(printer, sample);
    struct cursor body = perf_record_body(record);
    if (record->type == PERF_RECORD_LOST) {
        cursor_u64(&body);
        text_printf(out, "PERF_RECORD_LOST lost %" PRIu64 "\n", cursor_u64(&body));
        return;
    }
    struct text poked = {0};
    if (record->type == PERF_RECORD_TEXT_POKE) {
        struct place place = place_find(sample->origin->kernel, cursor_u64(&body));
        if (place.symbol)
            write_symbol(&poked, &place, true);
    }
    dump_record(out, record, &sample->detail->fields,
                &(struct dump_names){&layout->registers, poked.size ? text_string(&poked) : ""});
    text_deinit(&poked);
}

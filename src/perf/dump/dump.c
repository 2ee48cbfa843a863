#include "perf/dump/dump.h"

#include <inttypes.h>

#include "base/file.h"
#include "base/order.h"
#include "base/vec.h"
#include "perfdata/format.h"
#include "perfdata/pt_info.h"

enum {
    FLUSH_SIZE = 256 * 1024
};

struct queued_record {
    uint64_t time;
    const struct perf_record *record;
};

struct dumper {
    const struct perf_file *file;
    int fd;
    struct text out;
    size_t event_count;   /* How many are known so far. A pipe tells of them one by one. */
    uint64_t sample_type; /* The sample types of those events together. */
    bool is_pt;
    struct register_names registers;
    VEC(struct queued_record) queue;
    uint64_t settled_time; /* No later record is older than this. */
};

static struct error *flush(struct dumper *dumper, size_t least)
{
    if (dumper->out.failed)
        return error_no_memory();
    if (dumper->out.size < least)
        return NULL;
    TRY(write_all(dumper->fd, dumper->out.data, dumper->out.size, "the output"));
    dumper->out.size = 0;
    return NULL;
}

static struct error *dump_trace(struct dumper *dumper, const char *lead_in, const uint8_t *data,
                                size_t size)
{
    if (!dumper->is_pt || size == 0)
        return NULL;
    text_printf(&dumper->out, "%s. ... Intel Processor Trace data: size %zu bytes\n", lead_in,
                size);
    struct cursor trace = cursor_over(data, size);
    for (uint8_t item_size = 0; cursor_left(&trace) > 0;) {
        dump_packet(&dumper->out, &trace, &item_size);
        TRY(flush(dumper, FLUSH_SIZE));
    }
    perf_file_release(dumper->file, data, size);
    return NULL;
}

static void add_raw_record(struct text *out, const struct perf_record *record)
{
    text_printf(out, ".\n. ... raw event: size %u bytes\n", record->size);
    for (size_t start = 0; start < record->size; start += DUMP_BYTES_PER_LINE) {
        const uint8_t *bytes = record->data + start;
        size_t count = MIN(record->size - start, DUMP_BYTES_PER_LINE);
        text_printf(out, ".  %04zx: ", start);
        dump_bytes(out, bytes, count, DUMP_BYTES_PER_LINE);
        text_add_string(out, "  ");
        for (size_t i = 0; i < count; i++)
            text_add_char(out, (char)(bytes[i] >= ' ' && bytes[i] <= '~' ? bytes[i] : '.'));
        text_fill(out, ' ', DUMP_BYTES_PER_LINE - count);
        text_add_char(out, '\n');
    }
    text_add_char(out, '\n');
}

/* perf counts a pipe's offsets from its first record. */
static uint64_t shown_offset(const struct perf_file *file, const struct perf_record *record)
{
    return record->offset - (file->is_pipe ? PERF_PIPE_HEADER_SIZE : 0);
}

static void add_heading(struct text *out, const struct perf_file *file,
                        const struct perf_record *record)
{
    text_printf(out, "\n%#" PRIx64 "@", shown_offset(file, record));
    text_add_escaped(out, file->is_pipe ? "pipe" : file->origin);
    text_printf(out, " [%#x]: event: %u\n", record->size, record->type);
}

static void add_cpu_and_time(struct dumper *dumper, const struct perf_record *record,
                             const struct perf_sample *sample)
{
    bool has_origin = dumper->event_count > 0 && dumper->file->events[0].attr.sample_id_all;
    if (record->type != PERF_RECORD_SAMPLE && !has_origin) {
        text_add_string(&dumper->out, "-1 -1 ");
        return;
    }
    bool is_untimed = sample->event && !(sample->event->attr.sample_type & PERF_SAMPLE_TIME);
    if (dumper->sample_type & PERF_SAMPLE_CPU)
        text_printf(&dumper->out, "%u ", (unsigned)sample->cpu);
    if (dumper->sample_type & PERF_SAMPLE_TIME)
        text_printf(&dumper->out, "%" PRIu64 " ", is_untimed ? UINT64_MAX : sample->time);
}

static struct error *parse(const struct dumper *dumper, const struct perf_record *record,
                           struct perf_sample *sample)
{
    *sample = (struct perf_sample){0};
    if (record->type >= PERF_RECORD_USER_TYPE_START)
        return NULL;
    return perf_sample_parse(dumper->file, record, sample);
}

static void learn_events(struct dumper *dumper, size_t count)
{
    for (; count > 0 && dumper->event_count < dumper->file->event_count; count--)
        dumper->sample_type |= dumper->file->events[dumper->event_count++].attr.sample_type;
}

static struct error *dump_one(struct dumper *dumper, const struct perf_record *record)
{
    struct text *out = &dumper->out;
    add_heading(out, dumper->file, record);
    add_raw_record(out, record);

    struct perf_sample sample;
    struct error *damage = parse(dumper, record, &sample);
    if (damage) {
        text_printf(out, "%s\n", error_message(damage));
        error_destroy(damage);
        return flush(dumper, FLUSH_SIZE);
    }
    add_cpu_and_time(dumper, record, &sample);
    text_printf(out, "%#" PRIx64 " [%#x]: ", shown_offset(dumper->file, record), record->size);
    dump_record(out, record, &sample, &(struct dump_names){&dumper->registers, ""});

    if (record->type == PERF_RECORD_HEADER_ATTR)
        learn_events(dumper, 1);
    if (record->type == PERF_RECORD_AUXTRACE_INFO)
        dumper->is_pt = pt_info_matches(record);
    if (record->type == PERF_RECORD_AUXTRACE)
        TRY(dump_trace(dumper, ".\n", record->payload, record->payload_size));
    TRY(dump_trace(dumper, "", sample.aux.data, sample.aux.count));
    return flush(dumper, FLUSH_SIZE);
}

static int compare_queued(const void *left, const void *right)
{
    const struct queued_record *a = left;
    const struct queued_record *b = right;
    return a->time != b->time ? COMPARE(a->time, b->time) : COMPARE(a->record, b->record);
}

/* A round ends when every ring has been read once, which settles the round before it. */
static struct error *end_round(struct dumper *dumper)
{
    struct queued_record *queue = dumper->queue.items;
    size_t count = dumper->queue.count;
    if (count == 0)
        return NULL;
    qsort(queue, count, sizeof(*queue), compare_queued);

    size_t done = 0;
    for (; done < count && queue[done].time <= dumper->settled_time; done++)
        TRY(dump_one(dumper, queue[done].record));
    dumper->settled_time = queue[count - 1].time;
    dumper->queue.count -= done;
    memmove(queue, queue + done, dumper->queue.count * sizeof(*queue));
    return NULL;
}

/* Returns the time by which a record is queued, or 0 if it is printed at once. */
static uint64_t queueing_time(const struct dumper *dumper, const struct perf_record *record)
{
    struct perf_sample sample;
    error_destroy(parse(dumper, record, &sample));
    return dumper->file->events[0].attr.sample_id_all && sample.time != UINT64_MAX ? sample.time
                                                                                   : 0;
}

static struct error *dump_records(struct dumper *dumper)
{
    for (size_t i = 0; i < dumper->file->record_count; i++) {
        const struct perf_record *record = &dumper->file->records[i];
        uint64_t time = queueing_time(dumper, record);
        if (time == 0)
            TRY(dump_one(dumper, record));
        else if (!vec_push(&dumper->queue, (struct queued_record){time, record}))
            return error_no_memory();
        if (record->type == PERF_RECORD_FINISHED_ROUND)
            TRY(end_round(dumper));
    }
    dumper->settled_time = UINT64_MAX;
    TRY(end_round(dumper));
    return flush(dumper, 0);
}

struct error *dump_file(const struct perf_file *file, int fd)
{
    struct dumper dumper = {.file = file, .fd = fd};
    register_names_init(file, &dumper.registers);
    learn_events(&dumper, file->is_pipe ? 0 : file->event_count);
    struct error *error = dump_records(&dumper);
    vec_deinit(&dumper.queue);
    text_deinit(&dumper.out);
    return error;
}

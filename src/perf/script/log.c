#include "perf/script/printer.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/output_file.h"
#include "decode/read/reader.h"
#include "perf/dump/dump.h"

enum {
    FLUSH_SIZE = 1 << 16,
    CONTEXT_SIZE = 1 << 14, /* With d+e, so much is shown before an error. */
};

static const char log_path[] = "intel_pt.log";

struct stream_place {
    uint64_t offset;
    uint8_t item_size;
};

struct trace_log {
    const struct recording *recording;
    bool only_errors;
    struct output_file file; /* It is not open if the log goes to standard output. */
    struct text pending;
    struct stream_place streams[];
};

struct error *trace_log_create(const struct recording *recording, const struct itrace *itrace,
                               struct trace_log **log)
{
    *log = calloc(1, sizeof(**log) + recording->stream_count * sizeof(struct stream_place));
    TRY_ALLOC(*log);
    (*log)->recording = recording;
    (*log)->only_errors = itrace->log_only_errors;
    (*log)->file.fd = -1;
    if (itrace->log_to_stdout)
        return NULL;
    TRY(output_file_init(log_path, &(*log)->file));
    return output_file_publish(&(*log)->file);
}

void trace_log_destroy(struct trace_log *log)
{
    if (!log)
        return;
    output_file_abandon(&log->file);
    text_deinit(&log->pending);
    free(log);
}

/* Logs the packets up to an offset. Of a long run that was skipped, only the end is shown. */
static void write_packets(struct trace_log *log, uint32_t stream, uint64_t end)
{
    struct stream_place *place = &log->streams[stream];
    if (end > place->offset + FLUSH_SIZE) {
        uint64_t psb = stream_find_psb(&log->recording->streams[stream], end - FLUSH_SIZE);
        *place = (struct stream_place){MIN(psb, end), 0};
    }
    while (place->offset < end) {
        struct reader reader;
        reader_seek(&reader, &log->recording->streams[stream], place->offset);
        struct cursor trace = cursor_over(reader.buffer->data, reader.buffer->size);
        trace.position = place->offset - reader.buffer->offset;
        dump_packet(&log->pending, &trace, &place->item_size);
        place->offset = reader.buffer->offset + trace.position;
    }
}

static void write_step(struct text *out, const struct sample *sample)
{
    static const char *const kinds[] = {"branch", "instruction", "transaction", "ptwrite", "psb",
                                        "cbr",    "mwait",       "pwre",        "exstop",  "pwrx",
                                        "pebs",   "evt",         "iflag",       "error"};
    const struct origin *origin = sample->origin;
    const struct step *step = sample->detail->step;
    text_printf(out, "cpu %d tid %d time %" PRIu64 " from %#" PRIx64 " to %#" PRIx64, origin->cpu,
                origin->thread.tid, origin->time, step->from, step->to);
    for (size_t i = 0; i < ARRAY_SIZE(kinds); i++) {
        if (step->kinds >> i & 1)
            text_printf(out, " %s", kinds[i]);
    }
    if (step->kinds & STEP_ERROR)
        text_printf(out, " %d", (int)step->error);
    text_add_char(out, '\n');
}

static void keep_last_lines(struct text *text)
{
    if (text->size <= CONTEXT_SIZE)
        return;
    const char *end = text->data + text->size;
    const char *line = (const char *)memchr(end - CONTEXT_SIZE, '\n', CONTEXT_SIZE) + 1;
    text->size = (size_t)(end - line);
    memmove(text->data, line, text->size);
}

static struct error *flush(struct trace_log *log)
{
    size_t size = log->pending.size;
    log->pending.size = 0;
    return output_file_write(&log->file, log->pending.data, size);
}

struct error *trace_log_add(struct trace_log *log, const struct sample *sample, struct text *out)
{
    struct text *pending = &log->pending;
    bool is_error = sample->detail->step->kinds & STEP_ERROR;
    write_packets(log, sample->detail->stream, sample->detail->step->offset);
    write_step(pending, sample);
    if (pending->failed)
        return error_no_memory();

    if (log->only_errors && (is_error || pending->size >= FLUSH_SIZE))
        keep_last_lines(pending);
    if (log->only_errors && !is_error)
        return NULL;
    if (log->file.fd >= 0)
        return is_error || pending->size >= FLUSH_SIZE ? flush(log) : NULL;
    text_add(out, pending->data, pending->size);
    pending->size = 0;
    return NULL;
}

struct error *trace_log_finish(struct trace_log *log)
{
    return log->file.fd >= 0 && !log->only_errors ? flush(log) : NULL;
}

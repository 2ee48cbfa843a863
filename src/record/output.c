#include "record/output.h"

#include <errno.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "base/path.h"
#include "event/pmu.h"
#include "record/binaries.h"
#include "record/dumps.h"
#include "record/history.h"
#include "record/kcore.h"

struct output {
    const struct record_request *request;
    struct record_result *result;
    struct perf_description description;
    struct arena arena;
    struct text tracing_data;
    bool is_finished;
    struct output_file file;
    struct kernel_copy kernel; /* under --kcore, until the file is published */
    struct perf_writer *writer;
    uint64_t earlier_bytes; /* in the files before this one */
    uint64_t opening_bytes; /* that this one repeats */
    struct binaries *binaries;
    struct dumps dumps;
    struct history *history; /* NULL unless there may be another file */
};

static struct error *describe_events(struct output *output, const id_list *ids)
{
    const struct event_list *list = &output->request->list;
    size_t count = list->events.count;
    struct perf_event *events = arena_alloc(&output->arena, count * sizeof(*events));
    struct perf_group *groups = arena_alloc(&output->arena, count * sizeof(*groups));
    if (!events || !groups)
        return error_no_memory();

    size_t group_count = 0;
    for (size_t i = 0; i < count; i++) {
        const struct event *event = &list->events.items[i];
        events[i] = (struct perf_event){event->attr, event->name, ids[i].items, ids[i].count};
        size_t size = event_list_group_size(list, i);
        if (size > 1)
            groups[group_count++] =
                (struct perf_group){event->group_name, (uint32_t)i, (uint32_t)size};
    }
    output->description.events = events;
    output->description.event_count = count;
    output->description.groups = groups;
    output->description.group_count = group_count;
    return NULL;
}

static struct error *describe(struct output *output, const struct output_source *source)
{
    const struct record_request *request = output->request;
    size_t pmu_count = request->catalog.pmus.count;
    struct perf_pmu_name *pmus = arena_alloc(&output->arena, pmu_count * sizeof(*pmus));
    if (!pmus)
        return error_no_memory();
    for (size_t i = 0; i < pmu_count; i++) {
        const struct pmu *pmu = &request->catalog.pmus.items[i];
        pmus[i] = (struct perf_pmu_name){pmu->type, pmu->name};
    }
    TRY(tracepoints_describe(&request->list, &output->tracing_data));

    output->description = (struct perf_description){
        .pmus = pmus,
        .pmu_count = pmu_count,
        .command_line = (const char *const *)request->output.command_line,
        .tracing_data = output->tracing_data.data,
        .tracing_data_size = output->tracing_data.size,
        .raw_features = source->features,
        .raw_feature_count = source->feature_count,
        .has_auxtrace = event_list_pt(&request->list),
        .has_spare_features = true,
        .compression_level = request->output.compression_level,
    };
    if (source->host)
        output->description.host = *source->host;
    else
        perf_host_describe(&output->description.host);
    return describe_events(output, source->ids);
}

static struct error *open_file(struct output *output)
{
    const struct output_options *options = &output->request->output;
    struct output_policy policy = {.type = FILE_RECORDING, .fills_empty_file = !options->kcore};
    TRY(output_file_init_as(options->path, policy, &output->file));
    if (options->kcore) {
        if (!output->file.target)
            return error_create("--kcore makes a folder, which %s cannot be", output->file.name);
        TRY(kernel_copy_init(&output->kernel));
        output->file.members = output->kernel.members;
        output->file.member_count = ARRAY_SIZE(output->kernel.members);
    }
    return perf_writer_create(&output->file, &output->description, &output->writer);
}

static void close_file(struct output *output)
{
    perf_writer_destroy(output->writer);
    output->writer = NULL;
    output_file_abandon(&output->file);
    kernel_copy_deinit(&output->kernel);
}

struct error *output_publish(struct output *output)
{
    struct error *error = output_file_publish(&output->file);
    kernel_copy_deinit(&output->kernel);
    return error;
}

struct error *output_create(const struct record_request *request,
                            const struct output_source *source, struct record_result *result,
                            struct output **output)
{
    const struct output_options *options = &request->output;
    *output = calloc(1, sizeof(**output));
    if (!*output)
        return error_no_memory();
    **output = (struct output){.request = request, .result = result, .file.fd = -1};

    struct error *error =
        describe(*output, source) ?: binaries_create(request, &(*output)->binaries);
    if (!error && (options->switch_on_signal || options->switch_bytes || options->switch_seconds))
        error = history_create(&(*output)->history);
    if (!error)
        error = open_file(*output);
    if (error) {
        output_destroy(*output);
        *output = NULL;
    }
    return error;
}

static struct error *inspect(struct output *output, const struct perf_record *record,
                             uint8_t *bytes)
{
    struct record_result *result = output->result;
    struct cursor body = perf_record_body(record);
    switch (record->type) {
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
    case PERF_RECORD_FORK:
    case PERF_RECORD_EXIT:
        return output->request->output.build_ids ? binaries_note(output->binaries, record, bytes)
                                                 : NULL;
    case PERF_RECORD_LOST:
        cursor_u64(&body); /* the event's id */
        result->lost_records += cursor_u64(&body);
        break;
    case PERF_RECORD_LOST_SAMPLES:
        result->lost_samples += cursor_u64(&body);
        break;
    case PERF_RECORD_AUX: {
        cursor_array(&body, 2, sizeof(uint64_t)); /* offset and size */
        uint64_t flags = cursor_u64(&body);
        result->trace_losses += !!(flags & PERF_AUX_FLAG_TRUNCATED);
        result->trace_gaps += !!(flags & PERF_AUX_FLAG_PARTIAL);
        break;
    }
    default:
        break;
    }
    return NULL;
}

static struct error *watch(struct output *output, size_t ring, uint8_t *data, size_t size,
                           bool is_foreseen)
{
    struct perf_event_header header;
    for (size_t at = 0; size - at >= sizeof(header); at += header.size) {
        memcpy(&header, data + at, sizeof(header));
        if (header.size < sizeof(header) || header.size > size - at)
            return error_create("a buffer holds a record of the impossible size %u", header.size);
        if (header.type == PERF_RECORD_SAMPLE) {
            output->result->samples++;
            continue;
        }
        struct perf_record record = {
            .data = data + at, .type = header.type, .misc = header.misc, .size = header.size};
        if (!is_foreseen)
            TRY(inspect(output, &record, data + at));
        if (output->history)
            TRY(history_note(output->history, ring, &record));
    }
    return NULL;
}

struct error *output_add_build_ids(struct output *output)
{
    TRY(output_publish(output));
    return binaries_write_ids(output->binaries, output->writer);
}

struct error *output_add_command_end(struct output *output, int pid, int status)
{
    return perf_writer_add_command_end(output->writer, (struct perf_command_end){pid, status});
}

struct error *output_add_dump(struct output *output, const char *path)
{
    return dumps_add(&output->dumps, path);
}

struct error *output_add(struct output *output, struct text *records)
{
    if (!records->failed)
        TRY(watch(output, 0, (uint8_t *)records->data, records->size, false));
    return perf_writer_add(output->writer, records);
}

struct error *output_foresee(struct output *output, void *record)
{
    struct perf_event_header header;
    memcpy(&header, record, sizeof(header));
    struct perf_record map = {
        .data = record, .type = header.type, .misc = header.misc, .size = header.size};
    return inspect(output, &map, record);
}

struct error *output_add_foreseen(struct output *output, void *records, size_t size)
{
    TRY(watch(output, 0, records, size, true));
    return perf_writer_add_raw(output->writer, records, size);
}

struct error *output_add_ring(struct output *output, size_t ring, void *records, size_t size)
{
    TRY(watch(output, ring, records, size, false));
    return perf_writer_add_raw(output->writer, records, size);
}

struct error *output_add_trace(struct output *output, const struct perf_auxtrace *auxtrace,
                               const struct iovec *pieces, size_t piece_count)
{
    TRY(output_publish(output));
    return perf_writer_add_auxtrace(output->writer, auxtrace, pieces, piece_count);
}

bool output_is_full(const struct output *output)
{
    uint64_t limit = output->request->output.switch_bytes;
    return limit && perf_writer_size(output->writer) - output->opening_bytes >= limit;
}

/* Renames the file to PATH.YYYYMMDDhhmmsscc, as perf does, or to a later time if that is taken. */
static struct error *rename_with_time(const struct output *output)
{
    const char *path = output->request->output.path;
    struct timespec now;
    struct path name;
    clock_gettime(CLOCK_REALTIME, &now);
    long hundredths = now.tv_sec * 100 + now.tv_nsec / 10000000;
    do {
        struct tm local;
        char date[32];
        strftime(date, sizeof(date), "%Y%m%d%H%M%S",
                 localtime_r(&(time_t){hundredths / 100}, &local));
        path_format(&name, "%s.%s%02ld", path, date, hundredths++ % 100);
    } while (access(name.text, F_OK) == 0);

    if (rename(path, name.text) != 0)
        return error_from_errno(errno, "cannot move %s to %s", path, name.text);
    notes_add(output->request->notes, "wrote %s", name.text);
    return NULL;
}

static struct error *finish_file(struct output *output)
{
    const struct record_request *request = output->request;
    binaries_wait(output->binaries);
    TRY(output_add_build_ids(output));
    TRY(binaries_embed_perf_maps(output->binaries, output->writer));
    TRY(dumps_embed(&output->dumps, output->writer));
    output->is_finished = true;
    TRY(perf_writer_finish(output->writer));
    output->result->bytes = output->earlier_bytes + perf_writer_size(output->writer);
    return output->history || request->output.timestamp_name ? rename_with_time(output) : NULL;
}

struct error *output_finish(struct output *output)
{
    TRY(finish_file(output));
    /* The stamp comes second, since that of a pipe would make its folder an orphan at once. */
    dumps_remove_orphans(output->request->output.path);
    dumps_stamp(&output->dumps, output->file.fd);
    return NULL;
}

struct error *output_switch(struct output *output)
{
    TRY(finish_file(output));
    output->earlier_bytes = output->result->bytes;
    close_file(output);
    TRY(open_file(output));
    TRY(output_publish(output));
    output->is_finished = false;
    binaries_rewind(output->binaries);

    struct text records = {0};
    history_repeat(output->history, &records);
    struct error *error = perf_writer_add(output->writer, &records);
    text_deinit(&records);
    output->opening_bytes = perf_writer_size(output->writer);
    return error;
}

void output_salvage(struct output *output)
{
    if (!output->is_finished)
        error_destroy(output_finish(output));
}

void output_destroy(struct output *output)
{
    if (!output)
        return;
    close_file(output);
    history_destroy(output->history);
    binaries_destroy(output->binaries);
    dumps_deinit(&output->dumps);
    text_deinit(&output->tracing_data);
    arena_deinit(&output->arena);
    free(output);
}

void output_discard(struct output *output)
{
    output_destroy(output);
}

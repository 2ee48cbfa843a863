/*
 * Follows each stream from step to step, and counts the bytes in between as decoded or as a gap. A
 * stretch, as in the command's output, is a run of buffers that continue each other.
 */
#include "analysis/check/audit.h"
#include "decode/read/reader.h"
#include "perfdata/software.h"

struct stream_progress {
    const struct stream *stream;
    size_t next_buffer; /* The first buffer of the next stretch. */
    uint64_t stretch_end;
    uint64_t counted; /* The bytes up to this offset have been counted. */
    bool is_selected; /* The last step was selected. */
    bool has_step;    /* This stretch has had a step. */
    bool has_run;     /* An instruction has run since the last step. */

    bool is_lost;
    enum gap_cause cause;
    struct dso *missing;
    struct gap gap;
};

struct auditor {
    struct audit *audit;
    const struct selection *selection;
    struct pass_totals *totals;
    struct stream_progress *streams; /* Indexed by stream. */
    bool has_frequency;
};

/* Counts the bytes up to an offset, where the clock shows `time`, or 0 if that is unknown. */
static struct error *count_up_to(struct audit *audit, struct stream_progress *progress,
                                 uint64_t offset, uint64_t time)
{
    uint64_t bytes = offset - MIN(progress->counted, offset);
    bool is_lost = progress->is_lost;
    progress->counted += bytes;
    progress->is_lost = false;
    if (!progress->is_selected)
        return NULL;
    if (!is_lost) {
        audit->decoded_bytes += bytes;
        return NULL;
    }
    audit->undecoded_bytes += bytes;
    progress->gap.bytes = bytes;
    progress->gap.duration = time - MIN(progress->gap.time, time);
    return gaps_add(&audit->gaps, progress->cause, progress->missing, &progress->gap);
}

static struct error *count_unsynchronised(struct audit *audit, struct stream_progress *progress,
                                          uint64_t end)
{
    const struct stream *stream = progress->stream;
    progress->is_lost = true;
    progress->cause = GAP_NO_SYNC;
    progress->missing = NULL;
    progress->gap =
        (struct gap){.offset = progress->counted, .cpu = stream->cpu, .tid = stream->tid};
    return count_up_to(audit, progress, end, 0);
}

static bool is_padding(const struct stream_buffer *buffer, uint64_t end)
{
    for (uint64_t offset = buffer->offset; offset < end; offset++) {
        buffer += offset == buffer->offset + buffer->size;
        if (buffer->data[offset - buffer->offset])
            return false;
    }
    return true;
}

/* Begins a stretch. The bytes before its first PSB are no loss in a ring that has wrapped. */
static struct error *begin_stretch(struct auditor *auditor, struct stream_progress *progress)
{
    const struct stream *stream = progress->stream;
    const struct stream_buffer *first = &stream->buffers[progress->next_buffer];
    const uint8_t *psb = NULL;
    do {
        const struct stream_buffer *buffer = &stream->buffers[progress->next_buffer++];
        progress->stretch_end = buffer->offset + buffer->size;
        if (!psb) {
            psb = packet_find_psb(buffer->data, buffer->size);
            progress->counted =
                buffer->offset + (psb ? (size_t)(psb - buffer->data) : buffer->size);
        }
    } while (progress->next_buffer < stream->buffer_count &&
             stream->buffers[progress->next_buffer].consecutive);

    const struct recording *recording = auditor->audit->recording;
    struct thread_view thread = machine_thread(recording->machine, -1, stream->tid, 0);
    progress->is_selected =
        stream->cpu != -1 || selection_holds_thread(auditor->selection, &thread);
    progress->has_step = false;
    auditor->audit->stretches += progress->is_selected;
    bool is_ring = recording->pt.snapshot || recording->aux_samples;
    if ((is_ring && (psb || stream->buffer_count > 1)) || is_padding(first, progress->counted))
        return NULL;
    uint64_t start = progress->counted;
    /* The damage is a gap already, and these bytes are a part of it. */
    if (first->follows_damage) {
        auditor->audit->undecoded_bytes += progress->is_selected ? start - first->offset : 0;
        return NULL;
    }
    progress->counted = first->offset;
    return count_unsynchronised(auditor->audit, progress, start);
}

/* Closes the stretches that end before an offset. One without a step never had a whole PSB+. */
static struct error *reach(struct auditor *auditor, struct stream_progress *progress,
                           uint64_t offset)
{
    while (offset > progress->stretch_end) {
        if (!progress->has_step && progress->counted < progress->stretch_end)
            TRY(count_unsynchronised(auditor->audit, progress, progress->stretch_end));
        TRY(count_up_to(auditor->audit, progress, progress->stretch_end, 0));
        if (progress->next_buffer == progress->stream->buffer_count)
            break;
        TRY(begin_stretch(auditor, progress));
    }
    return NULL;
}

static enum gap_cause cause_of(const struct step *step, struct dso *missing)
{
    if (missing)
        return dso_absence(missing).kind == DSO_CHANGED ? GAP_CHANGED_BINARY : GAP_MISSING_BINARY;
    switch (step->error) {
    case TRACE_ERROR_OVERFLOW:
        return GAP_OVERFLOW;
    case TRACE_ERROR_NO_INSTRUCTION:
        return GAP_UNKNOWN_CODE;
    case TRACE_ERROR_MISMATCH:
    case TRACE_ERROR_EMULATED_PTWRITE:
        return GAP_MISMATCH;
    case TRACE_ERROR_ENDLESS_LOOP:
        return GAP_ENDLESS_LOOP;
    default:
        return GAP_BAD_PACKET;
    }
}

static void open_gap(struct stream_progress *progress, const struct batch_view *view,
                     const struct mark *mark)
{
    const struct step *step = mark->step;
    progress->is_lost = true;
    progress->missing = (struct dso *)step->missing;
    progress->cause = cause_of(step, progress->missing);
    progress->gap = (struct gap){
        .time = mark_time(view, mark),
        .address = step->from,
        .offset = progress->counted,
        .cpu = view->stream->cpu,
        .tid = mark->context->thread.tid,
    };
}

static struct error *take_step(struct auditor *auditor, const struct batch_view *view,
                               const struct mark *mark, bool is_selected)
{
    struct audit *audit = auditor->audit;
    struct stream_progress *progress = &auditor->streams[batch_stream_index(view)];
    const struct step *step = mark->step;
    uint64_t time = mark_time(view, mark);
    TRY(reach(auditor, progress, step->offset));
    if (step_is_break(step))
        return NULL;
    if (step->kinds & STEP_ERROR && step->error == TRACE_ERROR_UNTRACED) {
        struct gap gap = {time, .offset = step->offset, .cpu = view->stream->cpu,
                          .tid = mark->context->thread.tid,
                          .obstacle = software_mark_value(step->maintenance)};
        return is_selected ? gaps_add(&audit->gaps, GAP_UNTRACED, NULL, &gap) : NULL;
    }

    /* The packet that sends the decoder to absent code is read before the code is missed. */
    bool is_error = step->kinds & STEP_ERROR;
    bool was_in_vain = is_error && step->error == TRACE_ERROR_NO_INSTRUCTION && !progress->has_run;
    if (!progress->is_lost)
        progress->is_selected = is_selected;
    if (progress->is_lost || !was_in_vain)
        TRY(count_up_to(audit, progress, step->offset - is_error, time));
    progress->is_selected = is_selected;
    progress->has_step = true;
    progress->has_run = step->kinds & STEP_INSTRUCTION;
    if (!is_error)
        return NULL;
    open_gap(progress, view, mark);
    /* Without branches the decoder follows no code, so it cannot get lost. */
    return audit->has_branches ? NULL : count_up_to(audit, progress, step->offset, time);
}

static uint64_t count_selected(const struct batch_view *view)
{
    uint64_t count = 0;
    const struct mark *marks = view->batch->marks.items;
    for (const struct mark *mark = marks; mark < vec_last(&view->batch->marks); mark++) {
        if (!stream_pass_selects(view, mark))
            continue;
        count += mark->step && mark->step->kinds & STEP_INSTRUCTION;
        struct flow_cursor flow = flow_of_span(view->setup->blocks, view->batch, mark);
        for (struct flow_run run; flow_next(&flow, &run);)
            count += run.count;
    }
    return count;
}

static struct error *take_batch(void *context, const struct batch_view *view)
{
    struct auditor *auditor = context;
    struct stream_progress *progress = &auditor->streams[batch_stream_index(view)];
    const struct mark *end = vec_last(&view->batch->marks);
    bool counts_all = !view->batch->has_dropped;
    for (const struct mark *mark = view->batch->marks.items; mark < end; mark++) {
        bool is_selected = stream_pass_selects(view, mark);
        counts_all &= is_selected;
        auditor->has_frequency |= mark->ratio != 0;
        if (mark->step)
            TRY(take_step(auditor, view, mark, is_selected));
        if (mark->position == mark[1].position)
            continue;
        progress->has_run = true;
        /* After some errors the decoder goes straight on. */
        if (progress->is_lost)
            TRY(count_up_to(auditor->audit, progress, progress->counted + 1, 0));
    }
    if (auditor->audit->has_branches)
        auditor->totals->instructions += counts_all ? end->instructions : count_selected(view);
    return NULL;
}

struct error *audit_streams(struct audit *audit, const struct decode_setup *setup,
                            const struct pass_options *options, struct pass_totals *totals,
                            bool *has_frequency)
{
    const struct recording *recording = audit->recording;
    struct auditor auditor = {.audit = audit, .selection = options->selection, .totals = totals};
    auditor.streams = calloc(recording->stream_count + 1, sizeof(*auditor.streams));
    TRY_ALLOC(auditor.streams);
    for (size_t i = 0; i < recording->stream_count; i++)
        auditor.streams[i].stream = &recording->streams[i];

    struct error *error =
        pass_run_streams(setup, options, &(struct stream_visitor){&auditor, take_batch}, totals);
    for (size_t i = 0; !error && i < recording->stream_count; i++) {
        if (selection_holds_cpu(options->selection, recording->streams[i].cpu))
            error = reach(&auditor, &auditor.streams[i], UINT64_MAX);
    }
    *has_frequency = auditor.has_frequency;
    free(auditor.streams);
    return error;
}

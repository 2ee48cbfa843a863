/* Follows each stream from step to step, and books the bytes in between. */
#include "analysis/check/audit.h"
#include "analysis/stream_pass.h"
#include "decode/reader.h"

struct ledger {
    const struct stream *stream;
    size_t next_buffer; /* the first of the next stretch */
    uint64_t stretch_end;
    uint64_t booked;  /* the offset of the last step */
    bool is_selected; /* the last step was */
    bool has_step;    /* in this stretch */
    bool has_run;     /* an instruction since the last step */

    bool is_lost;
    enum gap_cause cause;
    struct dso *missing;
    struct gap gap;
};

struct auditor {
    struct audit *audit;
    const struct selection *selection;
    struct survey_totals *totals;
    struct ledger *ledgers; /* by stream */
    bool has_frequency;
};

/* `time` may be 0. */
static struct error *book_up_to(struct audit *audit, struct ledger *ledger, uint64_t offset,
                                uint64_t time)
{
    uint64_t bytes = offset - MIN(ledger->booked, offset);
    bool is_lost = ledger->is_lost;
    ledger->booked += bytes;
    ledger->is_lost = false;
    if (!ledger->is_selected)
        return NULL;
    if (!is_lost) {
        audit->decoded_bytes += bytes;
        return NULL;
    }
    audit->undecoded_bytes += bytes;
    ledger->gap.bytes = bytes;
    ledger->gap.duration = time - MIN(ledger->gap.time, time);
    return gaps_add(&audit->gaps, ledger->cause, ledger->missing, &ledger->gap);
}

static struct error *book_unsynchronised(struct audit *audit, struct ledger *ledger, uint64_t end)
{
    const struct stream *stream = ledger->stream;
    ledger->is_lost = true;
    ledger->cause = GAP_NO_SYNC;
    ledger->missing = NULL;
    ledger->gap = (struct gap){.offset = ledger->booked, .cpu = stream->cpu, .tid = stream->tid};
    return book_up_to(audit, ledger, end, 0);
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

/* Nothing can be decoded before a PSB. That is no loss in a ring that has overwritten itself. */
static struct error *begin_stretch(struct auditor *auditor, struct ledger *ledger)
{
    const struct stream *stream = ledger->stream;
    const struct stream_buffer *first = &stream->buffers[ledger->next_buffer];
    const uint8_t *psb = NULL;
    do {
        const struct stream_buffer *buffer = &stream->buffers[ledger->next_buffer++];
        ledger->stretch_end = buffer->offset + buffer->size;
        if (!psb) {
            psb = packet_find_psb(buffer->data, buffer->size);
            ledger->booked = buffer->offset + (psb ? (size_t)(psb - buffer->data) : buffer->size);
        }
    } while (ledger->next_buffer < stream->buffer_count &&
             stream->buffers[ledger->next_buffer].consecutive);

    const struct recording *recording = auditor->audit->recording;
    struct thread_view thread = machine_thread(recording->machine, -1, stream->tid, 0);
    ledger->is_selected = stream->cpu != -1 || selection_holds_thread(auditor->selection, &thread);
    ledger->has_step = false;
    auditor->audit->stretches += ledger->is_selected;
    bool is_ring = recording->pt.snapshot || recording->aux_samples;
    if ((is_ring && (psb || stream->buffer_count > 1)) || is_padding(first, ledger->booked))
        return NULL;
    uint64_t start = ledger->booked;
    ledger->booked = first->offset;
    return book_unsynchronised(auditor->audit, ledger, start);
}

/* Closes the stretches that end before an offset. One without a step never had a whole PSB+. */
static struct error *reach(struct auditor *auditor, struct ledger *ledger, uint64_t offset)
{
    while (offset > ledger->stretch_end) {
        if (!ledger->has_step && ledger->booked < ledger->stretch_end)
            TRY(book_unsynchronised(auditor->audit, ledger, ledger->stretch_end));
        TRY(book_up_to(auditor->audit, ledger, ledger->stretch_end, 0));
        if (ledger->next_buffer == ledger->stream->buffer_count)
            break;
        TRY(begin_stretch(auditor, ledger));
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

static void open_gap(struct ledger *ledger, const struct piece *piece, const struct mark *mark)
{
    const struct step *step = mark->step;
    ledger->is_lost = true;
    ledger->missing = (struct dso *)step->missing;
    ledger->cause = cause_of(step, ledger->missing);
    ledger->gap = (struct gap){
        .time = piece_time(piece, mark),
        .address = step->from,
        .offset = ledger->booked,
        .cpu = piece->stream->cpu,
        .tid = mark->context->thread.tid,
    };
}

static struct error *take_step(struct auditor *auditor, const struct piece *piece,
                               const struct mark *mark, bool is_selected)
{
    struct audit *audit = auditor->audit;
    struct ledger *ledger = &auditor->ledgers[piece_stream_index(piece)];
    const struct step *step = mark->step;
    uint64_t time = piece_time(piece, mark);
    TRY(reach(auditor, ledger, step->offset));

    /* The packet that sends the decoder to absent code is read before the code is missed. */
    bool is_error = step->kinds & STEP_ERROR;
    bool was_in_vain = is_error && step->error == TRACE_ERROR_NO_INSTRUCTION && !ledger->has_run;
    if (!ledger->is_lost)
        ledger->is_selected = is_selected;
    if (ledger->is_lost || !was_in_vain)
        TRY(book_up_to(audit, ledger, step->offset - is_error, time));
    ledger->is_selected = is_selected;
    ledger->has_step = true;
    ledger->has_run = step->kinds & STEP_INSTRUCTION;
    if (!is_error)
        return NULL;
    open_gap(ledger, piece, mark);
    /* Without code to follow, there is no way to lose. */
    return audit->has_branches ? NULL : book_up_to(audit, ledger, step->offset, time);
}

static uint64_t count_selected(const struct piece *piece)
{
    uint64_t count = 0;
    const struct mark *marks = piece->batch->marks.items;
    for (const struct mark *mark = marks; mark < vec_last(&piece->batch->marks); mark++) {
        if (!stream_pass_selects(piece, mark))
            continue;
        count += mark->step && mark->step->kinds & STEP_INSTRUCTION;
        struct flow_cursor flow = flow_of_span(piece->setup->blocks, piece->batch, mark);
        for (struct flow_run run; flow_next(&flow, &run);)
            count += run.count;
    }
    return count;
}

static struct error *take_piece(void *context, const struct piece *piece)
{
    struct auditor *auditor = context;
    struct ledger *ledger = &auditor->ledgers[piece_stream_index(piece)];
    const struct mark *end = vec_last(&piece->batch->marks);
    /* The batch's own count also has the instructions that did not fit their packets. */
    bool counts_all = true;
    for (const struct mark *mark = piece->batch->marks.items; mark < end; mark++) {
        bool is_selected = stream_pass_selects(piece, mark);
        counts_all &= is_selected && !(mark->step && mark->step->kinds & STEP_ERROR);
        auditor->has_frequency |= mark->ratio != 0;
        if (mark->step)
            TRY(take_step(auditor, piece, mark, is_selected));
        if (mark->position == mark[1].position)
            continue;
        ledger->has_run = true;
        /* Some errors do not lose the way. */
        if (ledger->is_lost)
            TRY(book_up_to(auditor->audit, ledger, ledger->booked + 1, 0));
    }
    if (auditor->audit->has_branches)
        auditor->totals->instructions += counts_all ? end->instructions : count_selected(piece);
    return NULL;
}

struct error *audit_streams(struct audit *audit, const struct decode_setup *setup,
                            const struct survey_options *options, struct survey_totals *totals,
                            bool *has_frequency)
{
    const struct recording *recording = audit->recording;
    struct auditor auditor = {.audit = audit, .selection = options->selection, .totals = totals};
    auditor.ledgers = calloc(recording->stream_count + 1, sizeof(*auditor.ledgers));
    if (!auditor.ledgers)
        return error_no_memory();
    for (size_t i = 0; i < recording->stream_count; i++)
        auditor.ledgers[i].stream = &recording->streams[i];

    struct error *error =
        stream_pass(setup, options, &(struct stream_visitor){&auditor, take_piece}, totals);
    for (size_t i = 0; !error && i < recording->stream_count; i++) {
        if (selection_holds_cpu(options->selection, recording->streams[i].cpu))
            error = reach(&auditor, &auditor.ledgers[i], UINT64_MAX);
    }
    *has_frequency = auditor.has_frequency;
    free(auditor.ledgers);
    return error;
}

/*
 * Divides the trace at its holes, and marks where some of it is missing.
 *
 * To a decoder zeros are PAD packets, so it would step over a hole and take what follows for the
 * outcomes of other branches. The same goes for the buffer after one that was lost whole.
 *
 * The search touches every page, and many commands read only a little of a long trace. So unless
 * asked, it covers only the file's end, and each decoder searches the rest just ahead of itself.
 */
#include "packet/packet.h"
#include "perfdata/pt_info.h"
#include "perfdata/reader.h"
#include "perfdata/software.h"
#include "perfdata/zeros.h"

enum {
    SEARCHED_END_SIZE = 8 << 20
};

struct ring_end {
    uint64_t offset;    /* in the ring, after its latest buffer */
    uint64_t place;     /* in the file, of that buffer's record */
    size_t piece_count; /* of all rings, up to its latest */
    bool is_torn;
};

struct divider {
    struct perf_reader *reader;
    uint16_t least_hole; /* 0 unless the trace is Intel PT */
    bool is_snapshot;
    uint64_t searched_from; /* a place in the file */
    struct map rings;       /* to struct ring_end */
    struct arena arena;
    VEC(uint64_t) skips;     /* where the scan skipped bytes, in order */
    uint64_t last_ownerless; /* the place of the latest buffer that was dropped here */
};

static void choose_rules(struct divider *divider)
{
    const struct perf_file *file = &divider->reader->file;
    const struct perf_record *record = perf_file_find_record(file, PERF_RECORD_AUXTRACE_INFO);
    if (!record || !pt_info_matches(record))
        return;
    struct pt_info info = {0};
    error_destroy(pt_info_parse(record, &info));
    divider->is_snapshot = info.snapshot;
    /* The kernel pads up to a sector at the end of a page. The software source never pads. */
    divider->least_hole = recording_is_from_software(file) ? LOST_SECTOR_SIZE : LOST_PAGE_SIZE;
}

static int compare_offsets(const void *first, const void *second)
{
    return COMPARE(*(const uint64_t *)first, *(const uint64_t *)second);
}

static bool has_skip_between(const struct divider *divider, uint64_t start, uint64_t end)
{
    const uint64_t *skips = divider->skips.items;
    size_t next = PARTITION_POINT(i, divider->skips.count, skips[i] <= start);
    return (next < divider->skips.count && skips[next] < end) || divider->last_ownerless > start;
}

/* Offsets count only across damage, since not every writer keeps them. Sizes include padding. */
static bool follows_gap(const struct divider *divider, const struct ring_end *before,
                        const struct perf_trace_piece *piece)
{
    bool joins = before->offset - piece->fields.offset < PERF_RECORD_ALIGNMENT;
    return before->is_torn ||
           (!joins && has_skip_between(divider, before->place, piece->record->offset));
}

static void advance(struct perf_trace_piece *piece, size_t count)
{
    piece->data += count;
    piece->fields.offset += count;
    piece->fields.size -= count;
}

static size_t size_of_whole_packets(const uint8_t *data, size_t size)
{
    const uint8_t *start = NULL;
    for (size_t window = LOST_PAGE_SIZE; !start && window < size; window *= 2)
        start = packet_find_psb(data + size - window, window);

    struct packet packet;
    struct packet_iterator packets = {start ? start : data, data + size, 0};
    size_t whole = (size_t)(packets.next - data);
    while (packet_next(&packets, &packet))
        whole = (size_t)(packets.next - data);
    return whole;
}

static struct error *add_piece(struct divider *divider, struct perf_trace_piece piece, bool is_torn)
{
    piece.is_torn = is_torn;
    if (is_torn && divider->least_hole)
        piece.fields.size = size_of_whole_packets(piece.data, piece.fields.size);
    if (piece.fields.size && !vec_push(&divider->reader->pieces, piece))
        return error_no_memory();
    return NULL;
}

/* Zeros at the start may be a ring that was not yet full. */
static struct error *add_pieces(struct divider *divider, struct perf_trace_piece rest,
                                bool may_start_empty, bool is_torn)
{
    uint64_t place = rest.record->offset + rest.record->size;
    size_t from =
        MIN(divider->searched_from - MIN(place, divider->searched_from), rest.fields.size);
    rest.least_hole = from ? divider->least_hole : 0;
    /* The search must not start inside a hole. */
    if (may_start_empty || from)
        from += count_leading_zeros(rest.data + from, rest.fields.size - from);
    while (divider->least_hole) {
        size_t size = rest.fields.size - from;
        struct zero_run hole = find_hole(rest.data + from, size, size, divider->least_hole);
        if (hole.start == size)
            break;
        struct perf_trace_piece before = rest;
        before.fields.size = from + hole.start;
        TRY(add_piece(divider, before, true));
        perf_reader_skip_bytes(divider->reader, DAMAGED_TRACE, rest.data + before.fields.size,
                               hole.end - hole.start);
        advance(&rest, from + hole.end);
        rest.follows_gap = true;
        from = 0;
    }
    return add_piece(divider, rest, is_torn);
}

/* Only a ring's last buffer can end in so much padding. Returns whether this one does. */
static bool cut_off_final_hole(struct divider *divider, const struct ring_end *end)
{
    struct perf_reader *reader = divider->reader;
    if (!divider->least_hole || divider->is_snapshot || !end->piece_count)
        return false;
    struct perf_trace_piece *piece = &reader->pieces.items[end->piece_count - 1];
    size_t zeros = count_trailing_zeros(piece->data, piece->fields.size);
    if (piece->record->offset != end->place || zeros < divider->least_hole)
        return false;
    size_t rest = piece->fields.size - zeros;
    perf_reader_skip_bytes(reader, DAMAGED_TRACE, piece->data + rest, zeros);
    /* A piece is never empty, and one PAD does no harm. */
    piece->fields.size = MAX(size_of_whole_packets(piece->data, rest), 1);
    return true;
}

/*
 * Returns whether a hole has taken the fields that say whose trace it is. No buffer is of thread 0.
 */
static bool is_ownerless(const struct divider *divider, const struct perf_trace_piece *piece)
{
    size_t least = divider->least_hole;
    return least && piece->fields.tid == 0 && piece->fields.cpu == 0 &&
           count_leading_zeros(piece->data, MIN(piece->fields.size, least)) >= least / 2;
}

static struct error *divide(struct divider *divider, const struct perf_record *record)
{
    struct perf_trace_piece piece = {.record = record, .data = record->payload};
    memcpy(&piece.fields, record->data + sizeof(struct perf_event_header), sizeof(piece.fields));
    bool is_torn = record->payload_size < piece.fields.size;
    piece.fields.size = record->payload_size;
    if (is_ownerless(divider, &piece)) {
        perf_reader_skip(divider->reader, DAMAGED, record->offset,
                         record->size + piece.fields.size);
        divider->last_ownerless = record->offset;
        return NULL;
    }

    struct ring_end *end =
        map_get_or_add(&divider->rings, (uint32_t)piece.fields.ring, &divider->arena, sizeof(*end));
    TRY_ALLOC(end);
    bool is_first = !end->place;
    piece.follows_gap =
        !is_first && (cut_off_final_hole(divider, end) || follows_gap(divider, end, &piece));
    TRY(add_pieces(divider, piece, is_first || divider->is_snapshot, is_torn));
    *end = (struct ring_end){piece.fields.offset + piece.fields.size, record->offset,
                             divider->reader->pieces.count, is_torn};
    if (divider->reader->options.is_thorough)
        perf_file_release(&divider->reader->file, record->payload, record->payload_size);
    return NULL;
}

struct error *perf_reader_divide_trace(struct perf_reader *reader)
{
    struct divider divider = {.reader = reader};
    choose_rules(&divider);
    size_t size = reader->file.parts[0].bytes.size;
    divider.searched_from =
        reader->options.is_thorough ? 0 : size - MIN(size, (size_t)SEARCHED_END_SIZE);
    struct error *error = NULL;
    vec_for_each (damage, &reader->damage) {
        if (!damage->is_inherited && !vec_push(&divider.skips, damage->offset))
            error = error_no_memory();
    }
    vec_sort(&divider.skips, compare_offsets);

    const struct perf_record *record = perf_file_find_record(&reader->file, PERF_RECORD_AUXTRACE);
    for (; record && !error; record = perf_file_next_record(&reader->file, record))
        error = divide(&divider, record);
    reader->file.pieces = reader->pieces.items;
    reader->file.piece_count = reader->pieces.count;
    vec_deinit(&divider.skips);
    map_deinit(&divider.rings);
    arena_deinit(&divider.arena);
    return error;
}

#include "decode/read/reader.h"

#include "base/macros.h"
#include "packet/opcodes.h"
#include "perfdata/zeros.h"

enum {
    MAX_TIMING_RUN = 8, /* how many packets reader_sees_next() reads */
    HOLE_SEARCH_STEP = 64 << 10,
};

void reader_enter(struct reader *reader, const struct stream_buffer *buffer, size_t position)
{
    reader->buffer = buffer;
    reader->next = buffer->data + position;
    reader->end = buffer->data + (buffer->least_hole ? position : buffer->size);
}

void reader_seek(struct reader *reader, const struct stream *stream, uint64_t offset)
{
    const struct stream_buffer *buffer = stream_buffer_at(stream, offset);
    reader_enter(reader, buffer, MIN(offset - buffer->offset, buffer->size));
}

/* Searches for a hole, and advances `end`. Fixed stops make two decoders agree on it at a seam. */
static NEVER_INLINE void search_ahead(struct reader *reader)
{
    const struct stream_buffer *buffer = reader->buffer;
    size_t position = (size_t)(reader->next - buffer->data);
    size_t left = buffer->size - position;
    size_t step = MIN(ROUND_UP(position + PACKET_MAX_SIZE, HOLE_SEARCH_STEP) - position, left);
    struct zero_run hole = find_hole(reader->next, left, step, buffer->least_hole);
    if (hole.start < step)
        step = hole.start;
    else if (count_leading_zeros(reader->next + step, left - step) == left - step)
        step = left; /* Otherwise each step through the padding would count all the rest. */
    reader->end = reader->next + step;
}

/* Leaves `end` at least a packet away, unless a hole or the buffer's end is nearer. */
static ALWAYS_INLINE void keep_ahead(struct reader *reader)
{
    if (unlikely(reader->end - reader->next < PACKET_MAX_SIZE) && reader->buffer->least_hole)
        search_ahead(reader);
}

/* The answer is valid only if keep_ahead() has left `end` less than a packet away. */
static bool ends_at_hole(const struct reader *reader)
{
    return reader->end != reader->buffer->data + reader->buffer->size;
}

/* The search ends at the next hole, so that it is not repeated for each hole before the PSB. */
enum read_result reader_find_psb(struct reader *reader)
{
    const struct stream_buffer *buffer = reader->buffer;
    /* Zeros at the start may be a ring that was not yet full. */
    if (reader->next == buffer->data)
        reader_enter(reader, buffer, count_leading_zeros(buffer->data, buffer->size));

    for (;; reader->next = reader->end - (PACKET_PSB_SIZE - 1)) {
        keep_ahead(reader);
        size_t left = (size_t)(reader->end - reader->next);
        if (left < PACKET_PSB_SIZE) {
            reader->next = reader->end;
            return ends_at_hole(reader) ? READ_HOLE : READ_BUFFER_END;
        }
        const uint8_t *psb = packet_find_psb(reader->next, left);
        if (psb) {
            /* The PSB is the last 16 bytes of the repeated pattern, which may pass `end`. */
            reader->next = packet_find_psb(psb, buffer->size - (size_t)(psb - buffer->data));
            reader->end = MAX(reader->end, reader->next);
            return READ_PACKET;
        }
    }
}

/* Erratum SKD007 leaves the first byte of a longer CYC, directly followed by an OVF. */
static bool is_overwritten_cyc(const struct reader *reader)
{
    const uint8_t *bytes = reader->next;
    return reader->end - bytes >= 3 && (bytes[0] & 7) == (OPCODE_CYC | OPCODE_CYC_MORE) &&
           bytes[1] == OPCODE_EXTENDED && bytes[2] == EXTENDED_OVF;
}

/* A TMA that erratum SKZ84 has spoilt can be told only by its reserved bits. */
static bool is_corrupt_tma(const struct reader *reader)
{
    const uint8_t *bytes = reader->next;
    return reader->end - bytes >= 8 && bytes[0] == OPCODE_EXTENDED && bytes[1] == EXTENDED_TMA &&
           (bytes[4] || bytes[6] > 1);
}

static size_t ignorable_bytes(const struct reader *reader)
{
    if (*reader->next == OPCODE_PAD)
        return count_leading_zeros(reader->next, (size_t)(reader->end - reader->next));
    if (reader->errata & ERRATUM_SKD007 && is_overwritten_cyc(reader))
        return 1;
    if (reader->errata & ERRATUM_SKZ84 && is_corrupt_tma(reader))
        return 8;
    return 0;
}

enum read_result reader_read(struct reader *reader, struct packet *packet)
{
    for (size_t skip = 1; skip; reader->next += skip) {
        keep_ahead(reader);
        if (reader->next == reader->end)
            return ends_at_hole(reader) ? READ_HOLE : READ_BUFFER_END;
        skip = ignorable_bytes(reader);
    }

    size_t left = (size_t)(reader->end - reader->next);
    enum packet_status status = packet_decode(reader->next, left, reader->item_size, packet);
    if (unlikely(status == PACKET_TRUNCATED) && ends_at_hole(reader))
        return READ_HOLE;
    bool valid = status == PACKET_OK;
    reader->follows_cyc = reader->last_was_cyc;
    reader->last_was_cyc = valid && packet->type == PACKET_CYC;
    if (!valid) {
        reader->next++;
        return READ_BAD_BYTE;
    }
    reader->next += packet->size;
    reader->last_was_start = packet->type == PACKET_BBP && !reader->item_size;
    reader->item_size = packet_next_item_size(packet, reader->item_size);
    return READ_PACKET;
}

static bool read_up_to(struct reader *ahead, uint32_t types, unsigned limit, struct packet *packet)
{
    for (; limit > 0 && reader_read(ahead, packet) == READ_PACKET; limit--) {
        if (packet_is_in(packet, types))
            return true;
    }
    return false;
}

bool reader_sees(struct reader ahead, uint32_t wanted, uint32_t stops, unsigned limit)
{
    struct packet packet;
    return read_up_to(&ahead, wanted | stops, limit, &packet) && packet_is_in(&packet, wanted);
}

bool reader_sees_next(struct reader ahead, enum packet_type type, struct packet *packet)
{
    return read_up_to(&ahead, ~PACKETS_TIMING, MAX_TIMING_RUN, packet) && packet->type == type;
}

uint64_t stream_find_psb(const struct stream *stream, uint64_t offset)
{
    if (offset >= stream->size)
        return NO_OFFSET;
    const struct stream_buffer *end = stream->buffers + stream->buffer_count;
    for (const struct stream_buffer *buffer = stream_buffer_at(stream, offset); buffer < end;
         buffer++) {
        size_t skip = offset > buffer->offset ? offset - buffer->offset : 0;
        const uint8_t *psb = packet_find_psb(buffer->data + skip, buffer->size - skip);
        if (psb)
            return buffer->offset + (uint64_t)(psb - buffer->data);
    }
    return NO_OFFSET;
}

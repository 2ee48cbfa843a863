#include "decode/reader.h"

#include "base/macros.h"
#include "decode/errata.h"
#include "packet/opcodes.h"
#include "perfdata/zeros.h"

enum {
    MAX_TIMING_RUN = 8
};

static const struct stream_buffer *buffer_at(const struct stream *stream, uint64_t offset)
{
    size_t low = 0;
    for (size_t high = stream->buffer_count; high - low > 1;) {
        size_t middle = low + (high - low) / 2;
        if (stream->buffers[middle].offset <= offset)
            low = middle;
        else
            high = middle;
    }
    return &stream->buffers[low];
}

void reader_seek(struct reader *reader, const struct stream *stream, uint64_t offset)
{
    const struct stream_buffer *buffer = buffer_at(stream, offset);
    reader->buffer = buffer;
    reader->next = buffer->data + MIN(offset - buffer->offset, buffer->size);
    reader->end = buffer->data + buffer->size;
}

/* A CYC that announces a second byte, and then an OVF. */
static bool is_overwritten_cyc(const struct reader *reader)
{
    const uint8_t *bytes = reader->next;
    return reader->end - bytes >= 3 && (bytes[0] & 7) == (OPCODE_CYC | OPCODE_CYC_MORE) &&
           bytes[1] == OPCODE_EXTENDED && bytes[2] == EXTENDED_OVF;
}

/* Only set reserved bits give it away. */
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
        if (reader->next == reader->end)
            return READ_BUFFER_END;
        skip = ignorable_bytes(reader);
        /* A hole that was not found when the file was opened. No tracer pads so much. */
        if (unlikely(skip >= LOST_PAGE_SIZE) && reader->next + skip < reader->end) {
            reader->next += skip;
            return READ_BAD_BYTE;
        }
    }

    size_t left = (size_t)(reader->end - reader->next);
    bool valid = packet_decode(reader->next, left, reader->item_size, packet) == PACKET_OK;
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

bool reader_read_untimed(struct reader *reader, struct packet *packet)
{
    for (int i = 0; i < MAX_TIMING_RUN && reader_read(reader, packet) == READ_PACKET; i++) {
        if (!packet_is_timing(packet))
            return true;
    }
    return false;
}

uint64_t stream_find_psb(const struct stream *stream, uint64_t offset)
{
    if (offset >= stream->size)
        return NO_OFFSET;
    const struct stream_buffer *end = stream->buffers + stream->buffer_count;
    for (const struct stream_buffer *buffer = buffer_at(stream, offset); buffer < end; buffer++) {
        size_t skip = offset > buffer->offset ? offset - buffer->offset : 0;
        const uint8_t *psb = packet_find_psb(buffer->data + skip, buffer->size - skip);
        if (psb)
            return buffer->offset + (uint64_t)(psb - buffer->data);
    }
    return NO_OFFSET;
}

/*
 * A place in a stream, and the packets from there on. A copy is a look-ahead.
 *
 * A hole of zeros may begin inside a packet, so it must be known before that is read. The reader
 * searches a little ahead of itself, and what reads bytes directly need only stay below `end`.
 */
#ifndef PTSCOPE_DECODE_READER_H
#define PTSCOPE_DECODE_READER_H

#include "machine/stream.h"
#include "packet/packet.h"

#define NO_OFFSET UINT64_MAX

struct reader {
    const struct stream_buffer *buffer;
    const uint8_t *next;
    const uint8_t *end; /* of what is known to be whole, within the buffer */
    uint32_t errata;
    uint8_t item_size;
    bool last_was_cyc;   /* the packet just read */
    bool follows_cyc;    /* the packet before that one */
    bool last_was_start; /* the packet just read opened a PEBS record */
};

enum read_result {
    READ_PACKET,
    READ_BAD_BYTE,
    READ_HOLE, /* it starts at `end` */
    READ_BUFFER_END,
};

void reader_seek(struct reader *reader, const struct stream *stream, uint64_t offset);

void reader_enter(struct reader *reader, const struct stream_buffer *buffer, size_t position);

/* Goes to the buffer's next PSB, which is READ_PACKET, or else to a hole or the end. */
enum read_result reader_find_psb(struct reader *reader);

/* Skips PADs, and stays within the buffer. */
enum read_result reader_read(struct reader *reader, struct packet *packet);

static inline uint64_t reader_offset(const struct reader *reader)
{
    return reader->buffer->offset + (uint64_t)(reader->next - reader->buffer->data);
}

/* Packets that say nothing of the flow, and may come between any two others. */
static inline bool packet_is_timing(const struct packet *packet)
{
    return packet->type == PACKET_CYC || packet->type == PACKET_MTC || packet->type == PACKET_TSC ||
           packet->type == PACKET_TMA || packet->type == PACKET_CBR || packet->type == PACKET_MNT;
}

/* Reads the next packet but for a few timing packets. False if there is none. */
bool reader_read_untimed(struct reader *reader, struct packet *packet);

static inline bool reader_sees_fup(struct reader ahead)
{
    struct packet packet;
    return reader_read_untimed(&ahead, &packet) && packet.type == PACKET_FUP;
}

/* The offset of the first PSB that starts at or after `offset`, or NO_OFFSET. */
uint64_t stream_find_psb(const struct stream *stream, uint64_t offset);

#endif

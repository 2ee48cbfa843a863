/*
 * A reader is a place in a stream, and gives the packets from there on. To look ahead, copy it.
 *
 * Damage can leave a hole of zeros in a trace. A hole may begin inside a packet, so it must be
 * known before that packet is read. The reader therefore searches a little ahead of itself, and
 * code that reads the bytes directly need only stay below `end`.
 */
#ifndef PTSCOPE_DECODE_READ_READER_H
#define PTSCOPE_DECODE_READ_READER_H

#include "machine/stream.h"
#include "packet/packet.h"

#define NO_OFFSET UINT64_MAX

/*
 * Processor errata that change how a trace must be read, by their names in Intel's specification
 * updates. Three more need no flag:
 *
 *   BDM70   PSB+ has a FUP although tracing is about to be enabled. Recognised on any CPU.
 *   SKL014  TIP.PGD lacks its address at a direct branch. The recorded filters tell which.
 *   SKL168  A CYC is dropped before a PSB. Calibration never looks past the TSC in a PSB+.
 */
enum erratum {
    ERRATUM_BDM64 = 1 << 0,  /* the branch just before a transaction aborts may be misreported */
    ERRATUM_SKD007 = 1 << 1, /* OVF may overwrite all but the first byte of a CYC */
    ERRATUM_SKD010 = 1 << 2, /* the FUP after an OVF may be missing */
    ERRATUM_SKD022 = 1 << 3, /* a VM entry that ends tracing has a FUP, as if interrupted */
    ERRATUM_SKZ84 = 1 << 4,  /* in a guest, TMA may be garbage and one byte too long */
    ERRATUM_APL11 = 1 << 5,  /* OVF may be followed by a stray TIP.PGD */
    ERRATUM_APL12 = 1 << 6,  /* OVF may be followed by a FUP although tracing is off */
    ERRATUM_NEXT_IP_IN_FUP = 1 << 7, /* a FUP may name the address after an indirect branch */
};

#define INTEL_CPU(family, model) ((family) << 8 | (model))

/* Parses perf's "vendor,family,model,stepping". Returns 0 for NULL or for another vendor. */
unsigned intel_cpu_of(const char *cpuid);

unsigned errata_of_cpu(unsigned cpu);

struct reader {
    const struct stream_buffer *buffer; /* the AUX buffer that is being read */
    const uint8_t *next;                /* the first byte that has not been read */
    const uint8_t *end;                 /* how far the buffer is known to have no hole */
    uint16_t errata;                    /* those of the CPU that made the trace */
    bool may_peek;                      /* false turns reader_skip_flow() off */
    uint8_t item_size;                  /* that of the open PEBS block, or 0 */
    bool last_was_cyc;                  /* the packet just read was a CYC */
    bool follows_cyc;                   /* the packet before that one was a CYC */
    bool last_was_start;                /* the packet just read opened a PEBS record */
};

enum read_result {
    READ_PACKET,
    READ_BAD_BYTE,
    READ_HOLE, /* the hole starts at `end` */
    READ_BUFFER_END,
};

/* These move to an offset in the whole stream, and to a position in one buffer. */
void reader_seek(struct reader *reader, const struct stream *stream, uint64_t offset);
void reader_enter(struct reader *reader, const struct stream_buffer *buffer, size_t position);

/* Moves to the buffer's next PSB and returns READ_PACKET, or else stops at a hole or the end. */
enum read_result reader_find_psb(struct reader *reader);

/* Reads the next packet that is not a PAD. It never leaves the buffer. */
enum read_result reader_read(struct reader *reader, struct packet *packet);

/* Quickly skips some or all of the TNT, TIP and CYC packets at hand, and returns their cycles. */
uint64_t reader_skip_flow(struct reader *reader);

/* Whether one of the `wanted` types is among the next `limit` packets, before any of `stops`. */
bool reader_sees(struct reader ahead, uint32_t wanted, uint32_t stops, unsigned limit);

/* Whether the next packet, but for a few timing packets, has this type. If so, it is `packet`. */
bool reader_sees_next(struct reader ahead, enum packet_type type, struct packet *packet);

static inline uint64_t reader_offset(const struct reader *reader)
{
    return reader->buffer->offset + (uint64_t)(reader->next - reader->buffer->data);
}

/* Returns the offset of the first PSB that starts at or after `offset`, or NO_OFFSET. */
uint64_t stream_find_psb(const struct stream *stream, uint64_t offset);

#endif

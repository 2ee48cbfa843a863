/*
 * Adds up the CYC packets among TNT and TIP packets, for the calibration that reads ahead.
 *
 * Read packet by packet, each step would wait for two loads to learn where the next begins. So this
 * is an automaton over bytes. A byte's transitions are the 6-bit fields of one word, and a state is
 * the position of its own field, so each step waits only for a shift.
 */
#include "decode/read/reader.h"
#include "packet/peek.h"

enum {
    STATE_BITS = 6,
    STATE_MASK = (1 << STATE_BITS) - 1,
    LONGEST_PAYLOAD = 6,
    /* The sums of first and second bytes share a word, and so few bytes overflow neither half. */
    MOST_BYTES = 1 << 16,
};

enum state {
    AT_PACKET = 0,
    IN_PAYLOAD = STATE_BITS, /* times the bytes of a TIP that are left */
    AFTER_CYC = (LONGEST_PAYLOAD + 1) * STATE_BITS,
    IN_CYC = AFTER_CYC + STATE_BITS,
    STOPPED = IN_CYC + STATE_BITS,
};

#define IS_CYC(byte) (((byte)&OPCODE_CYC) == OPCODE_CYC)
#define FIRST_CYCLES(byte) (IS_CYC(byte) ? (byte) >> 3 : 0)
#define SECOND_CYCLES(byte) ((byte) >> 1 << 5)

#define GOES(from, to) ((uint64_t)(to) << (from))
#define AFTER_FLOW_BYTE(byte)                                                                      \
    (FLOW_PACKET_SIZE(byte) && TIP_PAYLOAD_SIZE(byte) <= LONGEST_PAYLOAD                           \
         ? TIP_PAYLOAD_SIZE(byte) * IN_PAYLOAD                                                     \
         : STOPPED)
#define AFTER_FIRST_BYTE(byte)                                                                     \
    (!IS_CYC(byte) ? AFTER_FLOW_BYTE(byte) : (byte)&OPCODE_CYC_MORE ? IN_CYC : AFTER_CYC)
#define COUNTS_DOWN(left) GOES((left)*IN_PAYLOAD, ((left)-1) * IN_PAYLOAD)
#define TRANSITIONS(byte)                                                                          \
    (GOES(AT_PACKET, AFTER_FIRST_BYTE(byte)) | GOES(AFTER_CYC, AFTER_FLOW_BYTE(byte)) |            \
     GOES(IN_CYC, (byte)&1 ? STOPPED : AFTER_CYC) | COUNTS_DOWN(1) | COUNTS_DOWN(2) |              \
     COUNTS_DOWN(3) | COUNTS_DOWN(4) | COUNTS_DOWN(5) | COUNTS_DOWN(6))
#define CYCLES(byte) ((uint64_t)SECOND_CYCLES(byte) << 32 | FIRST_CYCLES(byte))

static const uint64_t transitions[] = {EACH_BYTE(TRANSITIONS)};
static const uint64_t cycles_of_byte[] = {EACH_BYTE(CYCLES)};
static const uint64_t counted_half[STOPPED] = {
    [AT_PACKET] = UINT32_MAX,
    [IN_CYC] = ~(uint64_t)UINT32_MAX,
};

/* Returns how many bytes before `next` are of a CYC that reader_read() must look at itself. */
static unsigned doubtful_bytes(const uint8_t *next, unsigned state)
{
    /* Under erratum SKD007, an OVF may have overwritten the second byte. */
    if (state == AFTER_CYC && next[-1] == OPCODE_EXTENDED && next[0] == EXTENDED_OVF)
        return 2;
    return state == IN_CYC;
}

uint64_t reader_skip_flow(struct reader *reader)
{
    if (!reader->may_peek || reader->item_size || reader->end - reader->next < PEEK_MARGIN)
        return 0;
    const uint8_t *next = reader->next;
    const uint8_t *limit = next + MIN(reader->end - next - PEEK_MARGIN, MOST_BYTES);
    uint64_t sums = 0;
    unsigned state = AT_PACKET;
    for (; likely(next < limit) || state != AT_PACKET; next++) {
        unsigned following = transitions[*next] >> state & STATE_MASK;
        if (unlikely(following == STOPPED))
            break;
        sums += cycles_of_byte[*next] & counted_half[state];
        state = following;
    }

    unsigned doubtful = doubtful_bytes(next, state);
    next -= doubtful;
    uint64_t total = (sums >> 32) + (sums & UINT32_MAX);
    total -= doubtful ? FIRST_CYCLES(next[0]) : 0U;
    total -= doubtful == 2 ? (unsigned)SECOND_CYCLES(next[1]) : 0;
    if (next != reader->next)
        reader->last_was_cyc = state == AFTER_CYC && !doubtful;
    reader->next = next;
    return total;
}

/*
 * Intel PT packets, as in the Intel SDM, volume 3, "Trace Packets and Data Types".
 *
 * One decoder and one encoder, each the other's inverse. They hold no state, never allocate and
 * need no C library beyond memcpy, so the tracer links them too.
 */
#ifndef PTSCOPE_PACKET_PACKET_H
#define PTSCOPE_PACKET_PACKET_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum {
    PACKET_MAX_SIZE = 16,
    PACKET_PSB_SIZE = 16,
    PACKET_SHORT_TNT_BITS = 6,
};

/* Each comment names the members of `struct packet` that the type uses. */
enum packet_type {
    PACKET_PAD,
    PACKET_PSB,
    PACKET_PSBEND,
    PACKET_OVF,
    PACKET_TRACESTOP,
    PACKET_TNT,       /* tnt */
    PACKET_TIP,       /* ip */
    PACKET_TIP_PGE,   /* ip */
    PACKET_TIP_PGD,   /* ip */
    PACKET_FUP,       /* ip */
    PACKET_MODE_EXEC, /* exec */
    PACKET_MODE_TSX,  /* tsx */
    PACKET_PIP,       /* pip */
    PACKET_VMCS,      /* value: bits 51:12 of the VMCS address */
    PACKET_TSC,       /* value: 56 bits */
    PACKET_TMA,       /* tma */
    PACKET_MTC,       /* value: 8 bits of the crystal clock */
    PACKET_CYC,       /* value */
    PACKET_CBR,       /* value: the ratio in bits 7:0, and 8 reserved bits */
    PACKET_MNT,       /* value */
    PACKET_PTWRITE,   /* ptwrite, has_fup */
    PACKET_MWAIT,     /* value: hints in bits 7:0, extensions in 33:32 */
    PACKET_PWRE,      /* value: by hardware in bit 7, sub C-state in 11:8, C-state in 15:12 */
    PACKET_EXSTOP,    /* has_fup */
    PACKET_PWRX,      /* value: deepest C-state in bits 3:0, last in 7:4, wake reason in 11:8 */
    PACKET_BBP,       /* bbp */
    PACKET_BIP,       /* bip */
    PACKET_BEP,       /* has_fup */
    PACKET_CFE,       /* cfe, has_fup */
    PACKET_EVD,       /* evd */
    PACKET_TRIG,      /* trig, has_fup */
};

/* A set of packet types is the OR of their bits, such as PACKET_BIT(TNT) | PACKET_BIT(TIP). */
#define PACKET_BIT(name) (1U << PACKET_##name)
#define PACKETS_TIP (PACKET_BIT(TIP) | PACKET_BIT(TIP_PGE) | PACKET_BIT(TIP_PGD))
#define PACKETS_MODE                                                                               \
    (PACKET_BIT(MODE_EXEC) | PACKET_BIT(MODE_TSX) | PACKET_BIT(PIP) | PACKET_BIT(VMCS))
/* These say nothing of the flow, and may come between any two others. */
#define PACKETS_TIMING                                                                             \
    (PACKET_BIT(TSC) | PACKET_BIT(TMA) | PACKET_BIT(MTC) | PACKET_BIT(CYC) | PACKET_BIT(CBR) |     \
     PACKET_BIT(MNT))

/* How many bytes of an address a packet holds, and where the rest come from. */
enum ip_form {
    IP_SUPPRESSED = 0,
    IP_UPDATE_16 = 1,
    IP_UPDATE_32 = 2,
    IP_SIGN_EXTEND_48 = 3,
    IP_UPDATE_48 = 4,
    IP_FULL = 6,
};

/* The values are the CS.L and CS.D bits. */
enum exec_mode {
    EXEC_MODE_16 = 0,
    EXEC_MODE_64 = 1,
    EXEC_MODE_32 = 2,
};

struct packet_ip {
    enum ip_form form;
    uint64_t payload;
};

struct packet {
    enum packet_type type;
    uint8_t size; /* set by the decoder, ignored by the encoder */
    bool has_fup; /* a FUP with this event's address follows */
    union {
        uint64_t value;
        struct packet_ip ip;
        struct {
            uint64_t bits; /* the oldest branch is bit `count - 1`; 1 is taken */
            uint8_t count;
            bool is_long; /* the encoder also takes the long form when it must */
        } tnt;
        struct {
            enum exec_mode mode;
            bool interrupts_enabled;
        } exec;
        struct {
            bool in_transaction;
            bool aborted;
        } tsx;
        struct {
            uint64_t cr3;
            bool non_root;
        } pip;
        struct {
            uint16_t ctc;
            uint16_t fast_counter;
        } tma;
        struct {
            uint64_t payload;
            uint8_t size; /* 4 or 8 */
        } ptwrite;
        struct {
            uint8_t type;
            uint8_t item_size; /* 4 or 8 */
        } bbp;
        struct {
            uint64_t value;
            uint8_t id;
            uint8_t size; /* the block's item size */
        } bip;
        struct {
            uint8_t type;
            uint8_t vector;
        } cfe;
        struct {
            uint64_t payload;
            uint8_t type;
        } evd;
        struct {
            uint16_t instructions;
            uint8_t triggers;
            bool has_instructions;
            bool multiple;
        } trig;
    };
};

static inline bool packet_is_in(const struct packet *packet, uint32_t types)
{
    return types >> packet->type & 1;
}

enum packet_status {
    PACKET_OK,
    PACKET_TRUNCATED,
    PACKET_INVALID,
};

/*
 * Decodes the packet at `data`. Inside a block a BIP's first byte looks like a TNT, so the caller
 * carries `item_size` from one packet to the next: see packet_next_item_size().
 */
enum packet_status packet_decode(const uint8_t *data, size_t size, uint8_t item_size,
                                 struct packet *packet);

/* Returns the item size of the block that is open after `packet`; 0 outside a block. */
uint8_t packet_next_item_size(const struct packet *packet, uint8_t item_size);

/* Writes at most PACKET_MAX_SIZE bytes and returns how many. Fields are cut to their widths. */
size_t packet_encode(const struct packet *packet, uint8_t *out);

/* The number of payload bytes; 0 for a suppressed or reserved form. */
#define IP_FORM_SIZE(form) (0x08066420U >> (form)*4 & 0xf)

static inline unsigned ip_form_size(unsigned form)
{
    return IP_FORM_SIZE(form);
}

/* Returns the address that a payload, which is not suppressed, stands for after `last_ip`. */
static inline uint64_t packet_ip_expand(struct packet_ip ip, uint64_t last_ip)
{
    if (ip.form == IP_SIGN_EXTEND_48)
        return (uint64_t)((int64_t)(ip.payload << 16) >> 16);
    if (ip.form == IP_FULL)
        return ip.payload;
    return (last_ip & (UINT64_MAX << (8 * ip_form_size(ip.form)))) | ip.payload;
}

/* Returns the shortest payload for `ip` after `last_ip`. */
struct packet_ip packet_ip_compress(uint64_t ip, uint64_t last_ip);

/* Returns the first PSB that lies wholly in the range, or NULL. */
const uint8_t *packet_find_psb(const uint8_t *data, size_t size);

/* Visits the packets of a buffer. Damage is skipped up to the next PSB. */
struct packet_iterator {
    const uint8_t *next; /* the next packet, or NULL if no PSB is left to go on from */
    const uint8_t *end;
    uint8_t item_size; /* as for packet_decode() */
};

/* Returns an iterator that starts at the buffer's first PSB. */
struct packet_iterator packet_iterate(const uint8_t *data, size_t size);

/* Returns false when there are no more packets. */
bool packet_next(struct packet_iterator *iterator, struct packet *packet);

#endif

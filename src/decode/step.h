/*
 * A step is one moment of a trace at which something happens. Several things can happen in one
 * step, such as a branch that also ends the trace and is the Nth instruction.
 */
#ifndef PTSCOPE_DECODE_STEP_H
#define PTSCOPE_DECODE_STEP_H

#include "image/insn.h"

enum step_kind {
    STEP_BRANCH = 1 << 0,
    STEP_INSTRUCTION = 1 << 1, /* one that the period selects */
    STEP_TRANSACTION = 1 << 2,
    STEP_PTWRITE = 1 << 3,
    STEP_PSB = 1 << 4,
    STEP_CBR = 1 << 5,
    STEP_MWAIT = 1 << 6,
    STEP_PWRE = 1 << 7,
    STEP_EXSTOP = 1 << 8,
    STEP_PWRX = 1 << 9,
    STEP_PEBS = 1 << 10,
    STEP_EVENT = 1 << 11, /* Event Trace */
    STEP_IFLAG = 1 << 12,
    STEP_ERROR = 1 << 13,
    /*
     * An MNT packet, which perf ignores. It is a step of its own, and is written only if it is
     * wanted, even under `steps_only`. `from` is the address that the decoder has reached, and the
     * mark's time is what the packets before it add up to, so later flow may have an earlier time.
     * Its thread, and its place among other streams, are those of the step or branch before it.
     */
    STEP_MAINTENANCE = 1 << 14,

    STEP_POWER = STEP_PSB | STEP_CBR | STEP_MWAIT | STEP_PWRE | STEP_EXSTOP | STEP_PWRX,
};

/* The values are those of perf's sample flags. */
enum flow_flag {
    FLOW_BRANCH = 1 << 0,
    FLOW_CALL = 1 << 1,
    FLOW_RETURN = 1 << 2,
    FLOW_CONDITIONAL = 1 << 3,
    FLOW_SYSTEM = 1 << 4,
    FLOW_ASYNC = 1 << 5,
    FLOW_INTERRUPT = 1 << 6,
    FLOW_ABORT = 1 << 7,
    FLOW_TRACE_BEGIN = 1 << 8,
    FLOW_TRACE_END = 1 << 9,
    FLOW_IN_TRANSACTION = 1 << 10,
    FLOW_VM_ENTRY = 1 << 11,
    FLOW_VM_EXIT = 1 << 12,
    FLOW_INTERRUPTS_OFF = 1 << 13,
    FLOW_INTERRUPTS_TOGGLED = 1 << 14,
};

static inline uint32_t flow_flags_of(enum insn_kind kind)
{
    static const uint16_t flags[] = {
        [INSN_CONDITIONAL] = FLOW_BRANCH | FLOW_CONDITIONAL,
        [INSN_JUMP] = FLOW_BRANCH,
        [INSN_INDIRECT_JUMP] = FLOW_BRANCH,
        [INSN_FAR_JUMP] = FLOW_BRANCH,
        [INSN_CALL] = FLOW_BRANCH | FLOW_CALL,
        [INSN_CALL_NEXT] = FLOW_BRANCH | FLOW_CALL,
        [INSN_INDIRECT_CALL] = FLOW_BRANCH | FLOW_CALL,
        [INSN_FAR_CALL] = FLOW_BRANCH | FLOW_CALL,
        [INSN_RETURN] = FLOW_BRANCH | FLOW_RETURN,
        [INSN_FAR_RETURN] = FLOW_BRANCH | FLOW_RETURN,
        [INSN_INTERRUPT] = FLOW_BRANCH | FLOW_CALL | FLOW_INTERRUPT,
        [INSN_INTERRUPT_RETURN] = FLOW_BRANCH | FLOW_RETURN | FLOW_INTERRUPT,
        [INSN_SYSCALL] = FLOW_BRANCH | FLOW_CALL | FLOW_SYSTEM,
        [INSN_SYSRET] = FLOW_BRANCH | FLOW_RETURN | FLOW_SYSTEM,
        [INSN_VM_ENTRY] = FLOW_BRANCH | FLOW_CALL | FLOW_VM_ENTRY,
    };
    return flags[kind];
}

static inline bool is_kernel_address(uint64_t address)
{
    return address >> 63;
}

/* The values are perf's error codes. */
enum trace_error {
    TRACE_ERROR_INTERNAL = 2,
    TRACE_ERROR_BAD_PACKET = 3,
    TRACE_ERROR_NO_INSTRUCTION = 5,
    TRACE_ERROR_MISMATCH = 6,
    TRACE_ERROR_OVERFLOW = 7,
    TRACE_ERROR_LOST = 8,
    TRACE_ERROR_ENDLESS_LOOP = 10,
    TRACE_ERROR_EMULATED_PTWRITE = 11,

    /* perf has no codes for these, so they are written only under `reports_all_gaps`. */
    TRACE_ERROR_HOLE = 16,     /* zeros that were not found when the file was opened */
    TRACE_ERROR_DAMAGE = 17,   /* damage that the file lists, and which is counted there */
    TRACE_ERROR_UNTRACED = 18, /* the software source stopped tracing; `maintenance` says why */
    TRACE_ERROR_PAUSE = 19, /* tracing was off, for a full buffer or while a snapshot was taken */
};

/* One BIP packet, or with `is_start` the BBP before it. */
struct pebs_item {
    uint64_t value; /* for a BBP, the item size */
    uint8_t block_type;
    uint8_t id;
    bool is_start;
};

struct event_datum {
    uint64_t payload;
    uint64_t type;
};

struct step {
    uint32_t kinds;      /* what happens, as enum step_kind */
    uint32_t flags;      /* what sort of branch it is, as enum flow_flag */
    uint64_t from;       /* where it happens; 0 where tracing begins */
    uint64_t to;         /* a branch's target, or 0 */
    uint64_t offset;     /* how far the stream has been read */
    const uint8_t *code; /* the last instruction that ran, even if the step is no instruction */
    uint8_t code_size;   /* its bytes */

    bool from_guest;         /* a virtual machine ran before the step */
    bool to_guest;           /* one runs after it */
    bool has_exact_ip;       /* a FUP gave the event's address */
    bool interrupts_enabled; /* the interrupt flag after the step */
    bool has_exact_cycles;   /* `cycles` is good enough for IPC */
    uint16_t cbr;            /* the payload of the last CBR packet */

    uint64_t period;       /* the instructions since the last STEP_INSTRUCTION */
    uint64_t instructions; /* the stream's total, under `count_cycles` */
    uint64_t cycles;       /* likewise */
    uint64_t psb_offset;   /* the offset of the last PSB, as perf shows it */

    /* Each of these is the payload of the packet that it is named after, for a step of its kind. */
    uint64_t ptwrite;
    uint64_t mwait;
    uint64_t pwre;
    uint64_t pwrx;
    uint64_t maintenance;

    const struct pebs_item *items;  /* the record of a STEP_PEBS */
    const struct event_datum *data; /* the EVD packets of a STEP_EVENT */
    uint16_t item_count;
    uint8_t datum_count;
    uint8_t event_type;   /* from the CFE packet of a STEP_EVENT */
    uint8_t event_vector; /* likewise */

    enum trace_error error;    /* that of a STEP_ERROR */
    const struct dso *missing; /* the binary that was not found, if that is the error's cause */
};

/* Whether it is a break between two pieces of a stream, and no fault in the packets or the code. */
static inline bool step_is_break(const struct step *step)
{
    return step->kinds & STEP_ERROR &&
           (step->error == TRACE_ERROR_HOLE || step->error == TRACE_ERROR_DAMAGE ||
            step->error == TRACE_ERROR_PAUSE);
}

/* A pause ends the timing of calls. It is not shown, since it was asked for or has a record. */
static inline bool step_is_pause(const struct step *step)
{
    return step->kinds & STEP_ERROR && step->error == TRACE_ERROR_PAUSE;
}

/* Damage that the file lists is counted from that list, and a full buffer from its record. */
static inline bool step_counts_as_gap(const struct step *step)
{
    return step->kinds & STEP_ERROR && step->error != TRACE_ERROR_DAMAGE &&
           step->error != TRACE_ERROR_PAUSE;
}

#endif

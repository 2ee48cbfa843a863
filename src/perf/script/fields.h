/* perf's -F option: which fields each type of event shows. */
#ifndef PTSCOPE_PERF_SCRIPT_FIELDS_H
#define PTSCOPE_PERF_SCRIPT_FIELDS_H

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stdint.h>

#include "base/error.h"

enum field {
    FIELD_COMM,
    FIELD_PID,
    FIELD_TID,
    FIELD_CPU,
    FIELD_MISC,
    FIELD_TOD,
    FIELD_TIME,
    FIELD_PERIOD,
    FIELD_EVENT,
    FIELD_TRACE,
    FIELD_SYNTH,
    FIELD_CALLINDENT,
    FIELD_IP,
    FIELD_ADDR,
    FIELD_SYM,
    FIELD_SYMOFF,
    FIELD_DSO,
    FIELD_SRCLINE,
    FIELD_DATA_SRC,
    FIELD_WEIGHT,
    FIELD_INS_LAT,
    FIELD_IREGS,
    FIELD_UREGS,
    FIELD_BRSTACK,
    FIELD_BRSTACKSYM,
    FIELD_BRSTACKOFF,
    FIELD_BPF_OUTPUT,
    FIELD_INSNLEN,
    FIELD_INSN,
    FIELD_DISASM,
    FIELD_BRSTACKINSN,
    FIELD_BRSTACKINSNLEN,
    FIELD_PHYS_ADDR,
    FIELD_DATA_PAGE_SIZE,
    FIELD_CODE_PAGE_SIZE,
    FIELD_IPC,
    FIELD_SRCCODE,
    FIELD_MACHINE_PID, /* These two are for guests, whose samples are not shown. */
    FIELD_VCPU,
    FIELD_METRIC, /* Unsupported. */
    FIELD_COUNT,
};

typedef uint64_t field_set;

#define FIELD(name) ((field_set)1 << FIELD_##name)

#define HEAD_FIELDS                                                                                \
    (FIELD(COMM) | FIELD(PID) | FIELD(TID) | FIELD(CPU) | FIELD(MISC) | FIELD(TOD) | FIELD(TIME) | \
     FIELD(PERIOD) | FIELD(EVENT))
#define BRANCH_STACK_FIELDS (FIELD(BRSTACK) | FIELD(BRSTACKSYM) | FIELD(BRSTACKOFF))
#define LISTING_FIELDS (FIELD(BRSTACKINSN) | FIELD(BRSTACKINSNLEN))
#define INSTRUCTION_FIELDS (FIELD(INSNLEN) | FIELD(INSN) | FIELD(DISASM) | LISTING_FIELDS)

/* The kernel's fixed event types come first. */
enum {
    EVENT_CLASS_SYNTH = PERF_TYPE_MAX,
    EVENT_CLASS_OTHER,
    EVENT_CLASS_COUNT,
};

struct class_fields {
    field_set shown;
    field_set demanded; /* The user named these, so it is an error if an event lacks one. */
    field_set removed;
    bool is_user_set;
};

struct field_choice {
    struct class_fields classes[EVENT_CLASS_COUNT];
    bool flags; /* One switch for all classes, as in perf. */
};

/* Starts with perf's defaults. */
void field_choice_init(struct field_choice *choice);

/* "[TYPE:]FIELD,..." replaces the fields; with + and - before the names it changes them. */
MUST_USE struct error *field_choice_parse(struct field_choice *choice, const char *text);

const char *field_name(enum field field);

#endif

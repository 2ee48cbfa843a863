/*
 * Reads the jit-PID.dump files of JIT compilers, as perf's jitdump-specification.txt defines them.
 * Only the records that put code somewhere are reported.
 */
#ifndef PTSCOPE_IMAGE_JITDUMP_H
#define PTSCOPE_IMAGE_JITDUMP_H

#include "base/cursor.h"
#include "base/error.h"
#include "image/dso.h"

enum {
    JITDUMP_MAGIC = 0x4a695444,
    JITDUMP_VERSION = 1,
    JITDUMP_FLAG_ARCH_TIMESTAMP = 1,
    JITDUMP_HEADER_SIZE = 40,
    JITDUMP_RECORD_HEADER_SIZE = 16,
    JITDUMP_CODE_LOAD = 0,
    JITDUMP_CODE_MOVE = 1,
};

struct jitdump {
    struct cursor records;
    bool has_tsc_times; /* else they are in the recording's clock */
    uint16_t machine;   /* ELF's number for it */
};

struct jitdump_code {
    uint64_t time;
    uint32_t pid;
    uint64_t index; /* names the function across moves */
    uint64_t address;
    uint64_t size;
    const char *name;     /* NULL for a move */
    const uint8_t *bytes; /* NULL for a move */
};

/* Returns whether the path is that of a jitdump, which a process makes known by mapping it. */
bool jitdump_is_named(const char *path);

/*
 * The software source puts this after the path of a program's own dump, which is dated by another
 * clock than the recording. perf then passes it over, and we take only names from it.
 */
#define JITDUMP_NAMES_SUFFIX " (names)"

MUST_USE struct error *jitdump_init(struct code_bytes file, struct jitdump *dump);

/* Reads the next record, or returns false. `records.overrun` then says if the file is damaged. */
bool jitdump_next(struct jitdump *dump, struct jitdump_code *code);

#endif

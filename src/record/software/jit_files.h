/*
 * Keeps the generated code of each traced process in a jitdump, as perf's
 * jitdump-specification.txt defines it. The dumps go in a new folder beside the recording, made
 * when the first is needed, so that no later recording can overwrite them. record/dumps.h says
 * what becomes of them.
 */
#ifndef PTSCOPE_RECORD_SOFTWARE_JIT_FILES_H
#define PTSCOPE_RECORD_SOFTWARE_JIT_FILES_H

#include "base/error.h"
#include "base/text.h"

/* The owner sets `recording`, the path of the output; `path` is NULL until there is a folder. */
struct jit_folder {
    const char *recording;
    char *path;
};

/* All zeros is a dump that has not been created. */
struct jit_file {
    char *path;
    struct text unwritten;
    uint64_t count;
};

/* Bytes that are in no file, and that a thread is about to run. */
struct generated_code {
    int32_t pid;
    int32_t tid;
    uint64_t time; /* in ticks */
    uint64_t address;
    const uint8_t *bytes;
    size_t size;
};

MUST_USE struct error *jit_file_create(struct jit_folder *folder,
                                       const struct generated_code *first, struct jit_file *file);

void jit_file_add(struct jit_file *file, const struct generated_code *code);

MUST_USE struct error *jit_file_flush(struct jit_file *file);

/* Leaves all zeros. */
void jit_file_deinit(struct jit_file *file);

void jit_folder_deinit(struct jit_folder *folder);

#endif

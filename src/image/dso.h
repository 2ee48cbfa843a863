/*
 * A binary that a recording refers to: its code and its symbols.
 *
 * Both are found and loaded on first use, from any thread, and never change afterwards. A dso has
 * one coordinate, the offset: a file offset for a file, the address itself for the kernel and for
 * anonymous memory, and the distance from the start for a module or a generated function.
 */
#ifndef PTSCOPE_IMAGE_DSO_H
#define PTSCOPE_IMAGE_DSO_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "image/names.h"

struct build_id;
struct dso;
struct unit;

struct symbol {
    uint64_t start;
    uint64_t end;
    const char *name; /* demangled, and safe to print */
};

/* addr2line gives this name for a function whose file it does not know. */
#define UNKNOWN_SOURCE_FILE "??"

struct source_line {
    const char *file; /* untrusted; NULL if nothing at all is known */
    unsigned line;    /* 0 if unknown */
};

struct code_bytes {
    const uint8_t *data;
    size_t size;
};

/* Returns what is left after the first `count` bytes, which may be nothing. */
static inline struct code_bytes code_bytes_skip(struct code_bytes bytes, uint64_t count)
{
    return count < bytes.size ? (struct code_bytes){bytes.data + count, bytes.size - count}
                              : (struct code_bytes){0};
}

/* Returns the name that perf prints. Its control characters are escaped. */
const char *dso_name(const struct dso *dso);

/* Returns the path as recorded. */
const char *dso_path(const struct dso *dso);

/* Returns the name without its folder. */
const char *dso_short_name(const struct dso *dso);

/* Returns the escaped path, or for the kernel that of the vmlinux or kcore that was found. */
const char *dso_long_name(const struct dso *dso);

/*
 * Returns the recorded build id, or else that of the file that was found, which may be empty. Where
 * that would not tell the file from an earlier one of the recording, a hash of the file stands in.
 */
struct build_id dso_build_id(struct dso *dso);

/* Returns what ptscope's recorder noted of the file's contents, or all zeros. */
struct fingerprint dso_fingerprint(const struct dso *dso);

/* Notes that the dso was mapped as code. Only the thread that makes the dsos may call it. */
void dso_allow_running(struct dso *dso);

bool dso_is_kernel(const struct dso *dso);

/* Returns whether it stands for memory that is no file, as a JIT compiler's does. */
bool dso_is_anonymous(const struct dso *dso);

/* Returns false if no source of code was found at all. The first time, a note says why. */
bool dso_has_code(struct dso *dso);

/* Answers as dso_has_code() does, but with no note, for a caller that can do without the code. */
bool dso_holds_code(struct dso *dso);

/* Writes the note of a dso that holds no code, unless that has been done. */
void dso_report_missing(struct dso *dso);

struct dso_absence {
    enum {
        DSO_PRESENT,
        DSO_MISSING,
        DSO_CHANGED, /* a file is at its path, but not the one that was recorded */
    } kind;
    const char *reason; /* untrusted: each place that was tried, and what was wrong there */
};

/* Returns why the dso has no code. It writes no note. */
struct dso_absence dso_absence(struct dso *dso);

/* Returns all the contiguous bytes from `offset` on, which are none if there is no code there. */
struct code_bytes dso_code(struct dso *dso, uint64_t offset);

/* Returns true for a 32-bit ELF file. */
bool dso_is_32_bit(struct dso *dso);

/* Returns the symbol that perf would name, or NULL. */
const struct symbol *dso_find_symbol(struct dso *dso, uint64_t offset);

/* Returns the symbol of that name, a global one if possible, or NULL. It takes linear time. */
const struct symbol *dso_find_symbol_named(struct dso *dso, const char *name);

/* Returns whether it has the symbols of a linked file or of the kernel, and not a JIT's or none. */
bool dso_has_linked_symbols(struct dso *dso);

/* Returns the address that the ELF file gives to an offset, or the offset if there is no file. */
uint64_t dso_linked_address(struct dso *dso, uint64_t offset);

/* This is the inverse of dso_linked_address(). */
uint64_t dso_offset_of_linked(struct dso *dso, uint64_t address);

/* Returns the linked address of the file's first segment, or 0 if it has none. */
uint64_t dso_load_base(struct dso *dso);

struct source_line dso_find_source_line(struct dso *dso, uint64_t offset);

/*
 * Returns whether a source file is newer than the binary, and so must not be quoted. A note says so
 * once.
 */
bool dso_predates_source(struct dso *dso, const char *path);

/* A function that was inlined somewhere. See image/names.h for its strings. */
struct source_function {
    const char *name;
    const char *signature;
};

/* One place at which a function was inlined. It lives as long as the dso. */
struct inlined_call {
    const struct source_function *function;
    const struct inlined_call *outer; /* the call that this one is in, or NULL */

    /* dso_find_call_line() makes a line of these, which takes reading the unit's line table. */
    struct unit *unit;
    unsigned file;
    unsigned line;
};

/* Returns the innermost inlined call at an offset, or NULL. The answer holds up to `until`. */
const struct inlined_call *dso_find_inlined(struct dso *dso, uint64_t offset, uint64_t *until);

/* Returns the line that made one of the dso's inlined calls, or zeros. */
struct source_line dso_find_call_line(struct dso *dso, const struct inlined_call *call);

/* A visitor gets the line of the linked addresses from `start` to `end`. False stops it. */
typedef bool line_visitor(void *context, uint64_t start, uint64_t end, struct source_line line);

/* Visits all the code that has a line. Returns false if the visit was stopped. */
bool dso_visit_source_lines(struct dso *dso, line_visitor *visit, void *context);

/*
 * The functions of a binary as a programmer thinks of them, for everything but perf's own views.
 *
 * Symbols say less: a function's cold part has a symbol of its own, most PLT stubs have none, and
 * neither has anything in a stripped file. docs/users/binaries.md has the rules. Any thread may
 * ask.
 */

/* Where nothing is known of the code, every member but `until` is zero. */
struct routine {
    const char *name; /* safe to print, and lives as long as the dso */
    uint64_t entry;   /* the offset at which it is called, also for its cold parts */
    uint64_t until;   /* the answer is the same from the offset that was asked for up to here */
    bool is_stub;     /* in a PLT */
    bool is_outlined; /* see symbol_is_outlined_part() */
    const char *signature; /* see image/names.h */
};

struct routine dso_find_routine(struct dso *dso, uint64_t offset);

/*
 * Returns whether the routine at `entry` goes by that name, or has it as an alias, mangled or not.
 */
bool dso_routine_is_called(struct dso *dso, uint64_t entry, const char *name);

/* This range runs from the first call to the end of the last. It is all zeros if there are none. */
struct call_sites {
    uint64_t start;
    uint64_t end;
};

/* Returns the calls whose exceptions land at an offset. */
struct call_sites dso_find_call_sites(struct dso *dso, uint64_t landing_pad);

/* Returns the best fit among the aliases of the routine at `entry`, and the IFUNCs it serves. */
enum name_fit dso_routine_fit(struct dso *dso, uint64_t entry, const char *typed);

/* A visitor gets a routine, and the size of its part that starts at the entry. False stops it. */
typedef bool routine_visitor(void *context, const struct routine *routine, uint64_t size);

/* Visits each routine once, except for the stubs. Returns false if the visit was stopped. */
bool dso_visit_routines(struct dso *dso, routine_visitor *visit, void *context);

#endif

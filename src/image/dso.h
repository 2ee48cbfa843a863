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

struct build_id;
struct dso;

struct symbol {
    uint64_t start;
    uint64_t end;
    const char *name; /* demangled, and safe to print */
};

/* What addr2line says of a function whose file it does not know. */
#define UNKNOWN_SOURCE_FILE "??"

struct source_line {
    const char *file; /* untrusted; NULL if nothing at all is known */
    unsigned line;    /* 0 if unknown */
};

struct code_bytes {
    const uint8_t *data;
    size_t size;
};

/* What is left after the first `count` bytes, which may be nothing. */
static inline struct code_bytes code_bytes_skip(struct code_bytes bytes, uint64_t count)
{
    return count < bytes.size ? (struct code_bytes){bytes.data + count, bytes.size - count}
                              : (struct code_bytes){0};
}

/* The name that perf prints, safe to print. */
const char *dso_name(const struct dso *dso);

/* The path as recorded. */
const char *dso_path(const struct dso *dso);

/* The name without its folder. */
const char *dso_short_name(const struct dso *dso);

/* The path, but for the kernel that of the vmlinux or kcore that was found. Safe to print. */
const char *dso_long_name(const struct dso *dso);

/*
 * Returns the recorded build id, or else that of the file that was found, which may be empty. Where
 * that would not tell the file from an earlier one of the recording, a hash of the file stands in.
 */
struct build_id dso_build_id(struct dso *dso);

/* Notes that it was mapped as code. For the thread that makes the dsos. */
void dso_allow_running(struct dso *dso);

bool dso_is_kernel(const struct dso *dso);

/* Whether it stands for memory that is no file, as a JIT compiler's does. */
bool dso_is_anonymous(const struct dso *dso);

/* False if no source of code was found at all. The first time, a note says why. */
bool dso_has_code(struct dso *dso);

/* The same with no note, for a caller that can do without the code. */
bool dso_holds_code(struct dso *dso);

struct dso_absence {
    enum {
        DSO_PRESENT,
        DSO_MISSING,
        DSO_CHANGED, /* a file is at its path, but not the one that was recorded */
    } kind;
    const char *reason; /* untrusted: each place that was tried, and what was wrong there */
};

/* Why it has no code. Writes no note. */
struct dso_absence dso_absence(struct dso *dso);

/* All the contiguous bytes from `offset` on; none if there is no code there. */
struct code_bytes dso_code(struct dso *dso, uint64_t offset);

/* True for a 32-bit ELF file. */
bool dso_is_32_bit(struct dso *dso);

/* The symbol that perf would name, or NULL. */
const struct symbol *dso_find_symbol(struct dso *dso, uint64_t offset);

/* Takes linear time. A global symbol wins. NULL if there is none of that name. */
const struct symbol *dso_find_symbol_named(struct dso *dso, const char *name);

/* Whether it has the symbols of a linked file or of the kernel, and not a JIT's or none. */
bool dso_has_linked_symbols(struct dso *dso);

/* The address that the ELF file gives to an offset; without such a file, the offset. */
uint64_t dso_linked_address(struct dso *dso, uint64_t offset);

/* The linked address of the file's first segment; 0 without one. */
uint64_t dso_load_base(struct dso *dso);

struct source_line dso_find_source_line(struct dso *dso, uint64_t offset);

/* Whether a source file is newer than the binary, and so must not be quoted. A note says so once.
 */
bool dso_predates_source(struct dso *dso, const char *path);

typedef bool line_test(struct source_line line);

/* The innermost wanted line among the calls that code was inlined through, or zeros. It is slow. */
struct source_line dso_find_inlined_call(struct dso *dso, uint64_t offset, line_test *is_wanted);

/* Takes the linked addresses from `start` and before `end`. False stops the visit. */
typedef bool line_visitor(void *context, uint64_t start, uint64_t end, struct source_line line);

/* Visits all the code that has a line. False if the visit was stopped. */
bool dso_visit_source_lines(struct dso *dso, line_visitor *visit, void *context);

#endif

/* The text of source files, each read when it is first needed. All zeros is an empty set. */
#ifndef PTSCOPE_RENDER_SOURCE_FILES_H
#define PTSCOPE_RENDER_SOURCE_FILES_H

#include "base/map.h"
#include "base/text.h"
#include "machine/recording.h"

struct source_files {
    struct map by_path; /* Keyed by the hash of the path. */
    struct arena arena;
    bool failed; /* Memory ran out. */
};

void source_files_deinit(struct source_files *files);

/*
 * Returns the text of a line of the binary `dso`. It is untrusted, and ends at a line feed or a
 * terminator. Returns NULL if there is no such line, or if the file is newer than the binary.
 */
const char *source_files_find(struct source_files *files, const struct recording *recording,
                              struct dso *dso, struct source_line line);

/* Appends such a line for a terminal, without its indentation and its tabs. */
void source_text_add(struct text *out, const char *line);

#endif

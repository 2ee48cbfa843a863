/* An export on its way to its file: a text that is passed on whenever it has grown large. */
#ifndef PTSCOPE_EXPORT_WRITER_H
#define PTSCOPE_EXPORT_WRITER_H

#include "base/output_file.h"
#include "base/text.h"

enum {
    FLUSH_SIZE = 256 << 10
};

/* Start with `file` set and the rest zero. */
struct export_writer {
    struct output_file *file;
    struct text text;
    struct z_stream_s *gzip;
};

/* Before anything is passed on. */
MUST_USE struct error *export_writer_compress(struct export_writer *output);

MUST_USE struct error *export_writer_flush(struct export_writer *output);

/* Between two records. */
static inline MUST_USE struct error *export_writer_pass(struct export_writer *output)
{
    return output->text.size < FLUSH_SIZE && !output->text.failed ? NULL
                                                                  : export_writer_flush(output);
}

/* Writes what is left if `error` is NULL, and deinitialises. Returns that error, or its own. */
MUST_USE struct error *export_writer_finish(struct export_writer *output, struct error *error);

/*
 * A name as one line of valid UTF-8. Control characters, malformed bytes and the characters that a
 * format has `reserved` become \xNN.
 */
void text_add_name(struct text *text, const char *name, const char *reserved);

/* The same with nothing reserved, in place of what `scratch` held. */
const char *clean_name(struct text *scratch, const char *name);

#endif

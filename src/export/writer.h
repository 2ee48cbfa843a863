/* An export writer buffers an export's text, and passes it to the file whenever it is large. */
#ifndef PTSCOPE_EXPORT_WRITER_H
#define PTSCOPE_EXPORT_WRITER_H

#include "base/output_file.h"
#include "base/text.h"

enum {
    FLUSH_SIZE = 256 << 10
};

/* Start with `file` set and the rest as zeros. */
struct export_writer {
    struct output_file *file;
    struct text text;
    struct z_stream_s *gzip;
};

/* Turns gzip on. It must be called before anything is flushed. */
MUST_USE struct error *export_writer_compress(struct export_writer *output);

MUST_USE struct error *export_writer_flush(struct export_writer *output);

/* Flushes the text if it is large. Call this between two records. */
static inline MUST_USE struct error *export_writer_pass(struct export_writer *output)
{
    return output->text.size < FLUSH_SIZE && !output->text.failed ? NULL
                                                                  : export_writer_flush(output);
}

/* Writes what is left if `error` is NULL, and deinitialises. Returns that error, or its own. */
MUST_USE struct error *export_writer_finish(struct export_writer *output, struct error *error);

/* Appends a name as one line of valid UTF-8. Control characters, malformed bytes and the characters
 * that a format has `reserved` become \xNN. */
void text_add_name(struct text *text, const char *name, const char *reserved);

/* Does the same with nothing reserved, into `scratch`, and returns the result. */
const char *clean_name(struct text *scratch, const char *name);

#endif

#include "export/writer.h"

#include <stdlib.h>
#include <zlib.h>

enum {
    GZIP_WINDOW = 16 + MAX_WBITS, /* Zlib's way to ask for gzip's framing. */
    GZIP_MEMORY_LEVEL = 8,
    GZIP_LEVEL = 3,
};

struct error *export_writer_compress(struct export_writer *output)
{
    output->gzip = calloc(1, sizeof(*output->gzip));
    if (!output->gzip || deflateInit2(output->gzip, GZIP_LEVEL, Z_DEFLATED, GZIP_WINDOW,
                                      GZIP_MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
        return error_no_memory();
    return NULL;
}

static struct error *write_compressed(struct export_writer *output, size_t size, int flush)
{
    z_stream *gzip = output->gzip;
    gzip->next_in = (Bytef *)output->text.data;
    gzip->avail_in = (uInt)size;
    do {
        Bytef packed[1 << 15];
        gzip->next_out = packed;
        gzip->avail_out = sizeof(packed);
        deflate(gzip, flush);
        TRY(output_file_write(output->file, packed, sizeof(packed) - gzip->avail_out));
    } while (gzip->avail_out == 0);
    return NULL;
}

struct error *export_writer_flush(struct export_writer *output)
{
    if (output->text.failed)
        return error_no_memory();
    size_t size = output->text.size;
    output->text.size = 0;
    return output->gzip ? write_compressed(output, size, Z_NO_FLUSH)
                        : output_file_write(output->file, output->text.data, size);
}

struct error *export_writer_finish(struct export_writer *output, struct error *error)
{
    if (!error)
        error = export_writer_flush(output);
    if (!error && output->gzip)
        error = write_compressed(output, 0, Z_FINISH);
    if (output->gzip)
        deflateEnd(output->gzip);
    free(output->gzip);
    text_deinit(&output->text);
    return error;
}

static bool is_plain(uint32_t character, const char *reserved)
{
    if (character >= 0x7f)
        return character >= 0xa0 && character != UTF8_REPLACEMENT;
    return character >= ' ' && !strchr(reserved, (int)character);
}

void text_add_name(struct text *text, const char *name, const char *reserved)
{
    while (*name) {
        const char *start = name;
        if (is_plain(utf8_next(&name), reserved)) {
            text_add(text, start, (size_t)(name - start));
            continue;
        }
        for (; start < name; start++)
            text_printf(text, "\\x%02x", (unsigned char)*start);
    }
}

const char *clean_name(struct text *scratch, const char *name)
{
    scratch->size = 0;
    text_add_name(scratch, name, "");
    return text_string(scratch);
}

#include "export/protobuf.h"

#if HAVE_NANOPB
#include <pb_encode.h>

enum {
    MAX_VARINT_SIZE = 10
};

/* Returns a stream that appends to the text. If memory ran out, it accepts no bytes. */
static pb_ostream_t stream_at_end(struct text *text, size_t room)
{
    char *end = text_reserve(text, room);
    return pb_ostream_from_buffer((pb_byte_t *)end, end ? room : 0);
}

void proto_number(struct text *text, uint32_t field, uint64_t value)
{
    pb_ostream_t stream = stream_at_end(text, 2 * (size_t)MAX_VARINT_SIZE);
    if (pb_encode_tag(&stream, PB_WT_VARINT, field) && pb_encode_varint(&stream, value))
        text->size += stream.bytes_written;
}

void proto_string(struct text *text, uint32_t field, const char *string)
{
    size_t size = strlen(string);
    pb_ostream_t stream = stream_at_end(text, 2 * (size_t)MAX_VARINT_SIZE + size);
    if (pb_encode_tag(&stream, PB_WT_STRING, field) &&
        pb_encode_string(&stream, (const pb_byte_t *)string, size))
        text->size += stream.bytes_written;
}

void proto_item(struct text *text, uint64_t value)
{
    pb_ostream_t stream = stream_at_end(text, MAX_VARINT_SIZE);
    if (pb_encode_varint(&stream, value))
        text->size += stream.bytes_written;
}

/* Leaves one byte for the message's size. proto_end() moves a message that needs more. */
size_t proto_begin(struct text *text, uint32_t field)
{
    pb_ostream_t stream = stream_at_end(text, MAX_VARINT_SIZE);
    if (pb_encode_tag(&stream, PB_WT_STRING, field))
        text->size += stream.bytes_written + 1;
    return text->size;
}

void proto_end(struct text *text, size_t start)
{
    size_t size = text->size - start;
    pb_byte_t prefix[MAX_VARINT_SIZE];
    pb_ostream_t stream = pb_ostream_from_buffer(prefix, sizeof(prefix));
    if (!pb_encode_varint(&stream, size) || !text_reserve(text, sizeof(prefix)) || text->failed)
        return;
    size_t extra = stream.bytes_written - 1;
    if (extra)
        memmove(text->data + start + extra, text->data + start, size);
    memcpy(text->data + start - 1, prefix, stream.bytes_written);
    text->size += extra;
}

#endif

/* Protocol Buffers, appended to a text field by field with nanopb's encoder. */
#ifndef PTSCOPE_EXPORT_PROTOBUF_H
#define PTSCOPE_EXPORT_PROTOBUF_H

#include "base/optional.h"
#include "base/text.h"

#if HAVE_NANOPB

/*
 * Appends a field of any varint type but the zigzag ones. A negative number is given sign-extended.
 */
void proto_number(struct text *text, uint32_t field, uint64_t value);

/* The string must be valid UTF-8. */
void proto_string(struct text *text, uint32_t field, const char *string);

/* Opens a message or a packed list. The result is for proto_end(), which closes it. */
size_t proto_begin(struct text *text, uint32_t field);
void proto_end(struct text *text, size_t start);

/* Appends an item of a packed list. */
void proto_item(struct text *text, uint64_t value);

#endif
#endif

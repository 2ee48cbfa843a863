#include "perfdata/reader.h"

static uint64_t take_u64(const struct perf_reader *reader, struct cursor *cursor)
{
    return perf_reader_value(reader, cursor, sizeof(uint64_t));
}

/* The bitmap is made of longs, so a 32-bit big-endian machine has each word's halves swapped. */
static void take_feature_bits(const struct perf_reader *reader, struct cursor *cursor,
                              struct perf_file_header *header)
{
    for (size_t i = 0; i < ARRAY_SIZE(header->features); i++)
        header->features[i] = take_u64(reader, cursor);
    if (!reader->file.is_swapped || (uint32_t)header->features[0] != 0)
        return;
    for (size_t i = 0; i < ARRAY_SIZE(header->features); i++)
        header->features[i] = header->features[i] << 32 | header->features[i] >> 32;
}

/* Returns the size of the attrs. If the header's is impossible, counts those that agree in size. */
static uint64_t size_of_sound_attrs(const struct mapped_file *input,
                                    const struct perf_file_header *header)
{
    struct perf_section room = header->attrs;
    uint64_t end = room.offset < header->data.offset ? header->data.offset : UINT64_MAX;
    if (room.size % header->attr_size == 0 && room.size <= end - room.offset)
        return room.size;

    room.size = MIN(room.size, MIN(end, input->size) - room.offset);
    struct cursor attrs = section_bytes(input, room);
    const size_t size_field = offsetof(struct perf_event_attr, size);
    uint64_t size = 0;
    for (const uint8_t *attr;
         (attr = cursor_bytes(&attrs, header->attr_size)) &&
         memcmp(attr + size_field, attrs.data + size_field, sizeof(uint32_t)) == 0;)
        size = attrs.position;
    return size;
}

static struct error *read_events(struct perf_reader *reader, const struct mapped_file *input,
                                 const struct perf_file_header *header)
{
    struct cursor attrs = {.overrun = true};
    if (header->attr_size >= PERF_ATTR_SIZE_VER0 + sizeof(struct perf_section)) {
        attrs = section_bytes(
            input, (struct perf_section){header->attrs.offset, size_of_sound_attrs(input, header)});
    }
    if (attrs.overrun || !attrs.size)
        return error_create("%s is damaged or cut short: its events are missing", reader->name);
    if (attrs.size != header->attrs.size)
        perf_reader_skip(reader, DAMAGED, offsetof(struct perf_file_header, attrs.size),
                         sizeof(uint64_t));

    size_t attr_size = header->attr_size - sizeof(struct perf_section);
    size_t id_room = input->size; /* sections that overlap could otherwise take any memory */
    while (cursor_left(&attrs) >= header->attr_size) {
        struct cursor attr = cursor_over(cursor_bytes(&attrs, attr_size), attr_size);
        struct cursor ids = section_bytes(input, perf_reader_section(reader, &attrs));
        if (ids.overrun || ids.size > id_room) {
            perf_reader_skip_bytes(reader, DAMAGED_EVENTS, attr.data + attr_size,
                                   sizeof(struct perf_section));
            ids.size = 0;
        }
        id_room -= ids.size;
        TRY(perf_reader_add_event(reader, attr, ids));
    }
    return NULL;
}

struct error *perf_reader_parse_header(struct perf_reader *reader, const struct mapped_file *input,
                                       struct cursor *records)
{
    struct cursor cursor = cursor_over(input->data, input->size);
    struct perf_file_header header = {.magic = cursor_u64(&cursor)};
    reader->file.is_swapped = header.magic == __builtin_bswap64(PERF_MAGIC);
    header.size = take_u64(reader, &cursor);
    if (header.size == PERF_PIPE_HEADER_SIZE) {
        reader->file.is_pipe = true;
        reader->ending.what = CUT_SHORT;
        *records = cursor;
        return NULL;
    }

    header.attr_size = take_u64(reader, &cursor);
    header.attrs = perf_reader_section(reader, &cursor);
    header.data = perf_reader_section(reader, &cursor);
    header.event_types = perf_reader_section(reader, &cursor);
    if (header.size != offsetof(struct perf_file_header, features))
        take_feature_bits(reader, &cursor, &header);
    if (cursor.overrun)
        return error_create("%s is cut short inside its header", reader->name);
    if (header.size < cursor.position || header.data.offset < cursor.position)
        return error_create("%s has a damaged header", reader->name);

    reader->file.data = header.data;
    TRY(read_events(reader, input, &header));
    perf_reader_find_features(reader, input, &header, records);
    return NULL;
}

#include "perfdata/sample.h"

#include <inttypes.h>

#include "perfdata/reader.h"

#define ORIGIN_FIELDS                                                                              \
    (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID |                 \
     PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER)

/*
 * The same code parses a sample and, if it is given bytes to write, swaps it as it goes. It is all
 * inlined, so that the copy which only parses keeps its cursor in registers.
 */
struct fields {
    struct cursor cursor;
    uint8_t *to_swap;
};

static ALWAYS_INLINE struct perf_array take_array(struct fields *fields, uint64_t count,
                                                  size_t item_size)
{
    size_t position = fields->cursor.position;
    const uint8_t *data = cursor_array(&fields->cursor, count, item_size);
    if (!data)
        return (struct perf_array){0};
    if (unlikely(fields->to_swap)) {
        size_t unit = MIN(item_size, sizeof(uint64_t));
        for (; position < fields->cursor.position; position += unit)
            swap_bytes(fields->to_swap + position, unit);
    }
    return (struct perf_array){data, count};
}

static ALWAYS_INLINE uint64_t take_value(struct fields *fields, size_t size)
{
    if (unlikely(fields->to_swap) && cursor_left(&fields->cursor) >= size)
        swap_bytes(fields->to_swap + fields->cursor.position, size);
    return cursor_value(&fields->cursor, size);
}

static ALWAYS_INLINE uint64_t take_word(struct fields *fields)
{
    return take_value(fields, sizeof(uint64_t));
}

static ALWAYS_INLINE int32_t take_half(struct fields *fields)
{
    return (int32_t)take_value(fields, sizeof(uint32_t));
}

static size_t count_bits(uint64_t bits)
{
    return (size_t)__builtin_popcountll(bits);
}

/* Takes the fields that samples and other records share, which come in the same order in both. */
static ALWAYS_INLINE void take_common_fields(struct fields *fields, uint64_t type,
                                             struct perf_sample *sample)
{
    if (type & PERF_SAMPLE_TID) {
        sample->pid = take_half(fields);
        sample->tid = take_half(fields);
    }
    if (type & PERF_SAMPLE_TIME)
        sample->time = take_word(fields);
    if (type & PERF_SAMPLE_ADDR)
        sample->addr = take_word(fields);
    if (type & PERF_SAMPLE_ID)
        sample->id = take_word(fields);
    if (type & PERF_SAMPLE_STREAM_ID)
        sample->stream_id = take_word(fields);
    if (type & PERF_SAMPLE_CPU) {
        sample->cpu = take_half(fields);
        take_half(fields);
    }
}

static ALWAYS_INLINE struct perf_array take_read_values(struct fields *fields, uint64_t format)
{
    size_t start = fields->cursor.position;
    uint64_t count = format & PERF_FORMAT_GROUP ? take_word(fields) : 1;
    size_t times =
        count_bits(format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING));
    size_t words_each = 1 + count_bits(format & (PERF_FORMAT_ID | PERF_FORMAT_LOST));
    take_array(fields, times, sizeof(uint64_t));
    take_array(fields, count, words_each * sizeof(uint64_t));
    return (struct perf_array){fields->cursor.data + start, fields->cursor.position - start};
}

static ALWAYS_INLINE void take_branches(struct fields *fields, uint64_t branch_type,
                                        struct perf_sample *sample)
{
    uint64_t count = take_word(fields);
    if (branch_type & PERF_SAMPLE_BRANCH_HW_INDEX)
        sample->branch_hw_index = take_word(fields);
    size_t start = fields->cursor.position;
    sample->branches = take_array(fields, count, sizeof(struct perf_branch_entry));

    for (size_t i = 0; fields->to_swap && i < sample->branches.count; i++) {
        uint8_t *end = fields->to_swap + start + (i + 1) * sizeof(struct perf_branch_entry);
        uint64_t flags = swap_branch_flags(load_le(end - sizeof(flags), sizeof(flags)));
        memcpy(end - sizeof(flags), &flags, sizeof(flags));
    }
    if (branch_type & BRANCH_SAMPLE_COUNTERS)
        sample->branch_counters = take_array(fields, count, sizeof(uint64_t));
}

static ALWAYS_INLINE struct perf_registers take_registers(struct fields *fields, uint64_t mask)
{
    uint64_t abi = take_word(fields);
    if (abi == PERF_SAMPLE_REGS_ABI_NONE)
        return (struct perf_registers){0};
    return (struct perf_registers){abi, mask,
                                   take_array(fields, count_bits(mask), sizeof(uint64_t))};
}

/* A stack is the room that was asked for, followed by how much of it is filled. */
static ALWAYS_INLINE struct perf_array take_stack(struct fields *fields)
{
    uint64_t room = take_word(fields);
    if (room == 0)
        return (struct perf_array){0};
    struct perf_array stack = take_array(fields, room, 1);
    stack.count = take_word(fields);
    fields->cursor.overrun |= stack.count > room;
    return stack;
}

static ALWAYS_INLINE void take_arrays(struct fields *fields, const struct perf_event_attr *attr,
                                      struct perf_sample *sample)
{
    uint64_t type = attr->sample_type;
    if (type & PERF_SAMPLE_READ)
        sample->read = take_read_values(fields, attr->read_format);
    if (type & PERF_SAMPLE_CALLCHAIN)
        sample->callchain = take_array(fields, take_word(fields), sizeof(uint64_t));
    if (type & PERF_SAMPLE_RAW)
        sample->raw = take_array(fields, (uint32_t)take_half(fields), 1);
    if (type & PERF_SAMPLE_BRANCH_STACK)
        take_branches(fields, attr->branch_sample_type, sample);
    if (type & PERF_SAMPLE_REGS_USER)
        sample->user_registers = take_registers(fields, attr->sample_regs_user);
    if (type & PERF_SAMPLE_STACK_USER)
        sample->user_stack = take_stack(fields);
}

static ALWAYS_INLINE void take_trailing_fields(struct fields *fields,
                                               const struct perf_event_attr *attr,
                                               struct perf_sample *sample)
{
    uint64_t type = attr->sample_type;
    if (type & PERF_SAMPLE_WEIGHT) {
        sample->weight = take_word(fields);
    } else if (type & PERF_SAMPLE_WEIGHT_STRUCT) {
        uint64_t weights = take_word(fields);
        sample->weight = (uint32_t)weights;
        sample->instruction_latency = (uint16_t)(weights >> 32);
    }
    if (type & PERF_SAMPLE_DATA_SRC)
        sample->data_source = take_word(fields);
    if (type & PERF_SAMPLE_TRANSACTION)
        sample->transaction = take_word(fields);
    if (type & PERF_SAMPLE_REGS_INTR)
        sample->interrupt_registers = take_registers(fields, attr->sample_regs_intr);
    if (type & PERF_SAMPLE_PHYS_ADDR)
        sample->physical_address = take_word(fields);
    if (type & PERF_SAMPLE_CGROUP)
        sample->cgroup = take_word(fields);
    if (type & PERF_SAMPLE_DATA_PAGE_SIZE)
        sample->data_page_size = take_word(fields);
    if (type & PERF_SAMPLE_CODE_PAGE_SIZE)
        sample->code_page_size = take_word(fields);
    if (type & PERF_SAMPLE_AUX)
        sample->aux = take_array(fields, take_word(fields), 1);
}

static ALWAYS_INLINE void take_sample(struct fields *fields, const struct perf_event_attr *attr,
                                      struct perf_sample *sample)
{
    uint64_t type = attr->sample_type;
    if (type & PERF_SAMPLE_IDENTIFIER)
        sample->id = take_word(fields);
    if (type & PERF_SAMPLE_IP)
        sample->ip = take_word(fields);
    take_common_fields(fields, type, sample);
    if (type & PERF_SAMPLE_PERIOD)
        sample->period = take_word(fields);
    take_arrays(fields, attr, sample);
    take_trailing_fields(fields, attr, sample);
}

static uint64_t origin_fields(const struct perf_event *event)
{
    return event->attr.sample_id_all ? event->attr.sample_type & ORIGIN_FIELDS : 0;
}

size_t perf_origin_size(const struct perf_event *event)
{
    return count_bits(origin_fields(event)) * sizeof(uint64_t);
}

static ALWAYS_INLINE void take_origin(struct fields *fields, uint64_t type,
                                      struct perf_sample *sample)
{
    cursor_bytes(&fields->cursor,
                 cursor_left(&fields->cursor) - count_bits(type) * sizeof(uint64_t));
    take_common_fields(fields, type, sample);
    if (type & PERF_SAMPLE_IDENTIFIER)
        sample->id = take_word(fields);
}

/* Returns a record's id, or 0. All events keep it in the same place, so the first says where. */
static uint64_t find_id(const struct perf_event *first, const struct perf_record *record)
{
    bool is_sample = record->type == PERF_RECORD_SAMPLE;
    uint64_t type = is_sample ? first->attr.sample_type : origin_fields(first);
    if (!(type & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_ID)))
        return 0;

    uint64_t before = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR;
    uint64_t after = PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU;
    if (type & PERF_SAMPLE_IDENTIFIER)
        before = after = 0;

    struct cursor body = perf_record_body(record);
    size_t words = cursor_left(&body) / sizeof(uint64_t);
    cursor_array(&body,
                 is_sample ? count_bits(type & before) : words - 1 - count_bits(type & after),
                 sizeof(uint64_t));
    return cursor_u64(&body);
}

static ALWAYS_INLINE struct error *parse(const struct perf_file *file,
                                         const struct perf_record *record, uint8_t *to_swap,
                                         struct perf_sample *sample)
{
    const struct perf_event *event = &file->events[0];
    uint64_t id = file->event_count > 1 ? find_id(event, record) : 0;
    id = to_swap ? __builtin_bswap64(id) : id;
    const struct perf_id *known = id ? perf_file_find_id(file, id) : NULL;
    event = known ? known->event : event;
    *sample = (struct perf_sample){
        .event = event, .pid = -1, .tid = -1, .cpu = -1, .period = event->attr.sample_period};
    if (id && !known) {
        return error_create("the record at offset %#" PRIx64 " has id %" PRIu64
                            ", which no event has",
                            record->offset, id);
    }

    struct fields fields = {perf_record_body(record), to_swap};
    if (record->type == PERF_RECORD_SAMPLE)
        take_sample(&fields, &event->attr, sample);
    else
        take_origin(&fields, origin_fields(event), sample);
    if (fields.cursor.overrun)
        return error_create("the record at offset %#" PRIx64 " is too short", record->offset);
    return NULL;
}

struct error *perf_sample_parse(const struct perf_file *file, const struct perf_record *record,
                                struct perf_sample *sample)
{
    return parse(file, record, NULL, sample);
}

/* A record that does not parse is left as it is. Its reader will fail too, and report that. */
void swap_sample(const struct perf_file *file, const struct perf_record *record, uint8_t *data)
{
    struct perf_sample sample;
    error_destroy(parse(file, record, data, &sample));
    if (record->type != PERF_RECORD_READ && record->type != PERF_RECORD_NAMESPACES)
        return;

    /* These two hold any number of words, between the thread and the origin. */
    struct fields fields = {perf_record_body(record), data};
    cursor_u64(&fields.cursor);
    size_t words = cursor_left(&fields.cursor) / sizeof(uint64_t);
    take_array(&fields, words - count_bits(origin_fields(sample.event)), sizeof(uint64_t));
}

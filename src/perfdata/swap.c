#include "perfdata/reader.h"

#include "perfdata/format.h"

/*
 * A layout has a digit for the size of each field, and those after a '*' repeat to the end. Any
 * bytes after the last field are strings or raw data.
 */
static const char *const record_layouts[] = {
    [PERF_RECORD_MMAP] = "44888",
    [PERF_RECORD_LOST] = "88",
    [PERF_RECORD_COMM] = "44",
    [PERF_RECORD_EXIT] = "44448",
    [PERF_RECORD_THROTTLE] = "888",
    [PERF_RECORD_UNTHROTTLE] = "888",
    [PERF_RECORD_FORK] = "44448",
    [PERF_RECORD_READ] = "44",
    [PERF_RECORD_MMAP2] = "44888448844",
    [PERF_RECORD_AUX] = "888",
    [PERF_RECORD_ITRACE_START] = "44",
    [PERF_RECORD_LOST_SAMPLES] = "8",
    [PERF_RECORD_SWITCH_CPU_WIDE] = "44",
    [PERF_RECORD_NAMESPACES] = "44",
    [PERF_RECORD_KSYMBOL] = "8422",
    [PERF_RECORD_BPF_EVENT] = "224",
    [PERF_RECORD_CGROUP] = "8",
    [PERF_RECORD_TEXT_POKE] = "822",
    [PERF_RECORD_AUX_OUTPUT_HW_ID] = "8",
    [PERF_RECORD_HEADER_TRACING_DATA] = "4",
    [PERF_RECORD_HEADER_BUILD_ID] = "4",
    [PERF_RECORD_ID_INDEX] = "*8",
    [PERF_RECORD_AUXTRACE_INFO] = "44*8",
    [PERF_RECORD_AUXTRACE] = "888444",
    [PERF_RECORD_AUXTRACE_ERROR] = "44444488",
    [PERF_RECORD_THREAD_MAP] = "8*81111111111111111",
    [PERF_RECORD_EVENT_UPDATE] = "88",
    [PERF_RECORD_TIME_CONV] = "88888",
    [PERF_RECORD_HEADER_FEATURE] = "8",
};

static const char header_layout[] = "422";
static const char mmap2_build_id_layout[] = "44888"
                                            "111111111111111111111111"
                                            "44";
/* The flags, after the sixth field, are bytes here. */
static const char attr_layout[] = "448888"
                                  "11111111"
                                  "4488884484224488";

static void swap_fields(uint8_t *data, size_t size, const char *layout)
{
    const char *repeated = strchr(layout, '*');
    while (*layout || repeated) {
        if (!*layout || layout == repeated)
            layout = repeated + 1;
        size_t field = (size_t)(*layout++ - '0');
        if (field > size)
            return;
        swap_bytes(data, field);
        data += field;
        size -= field;
    }
}

/* A big-endian compiler fills a word with bit fields from the top. Other bits stay single. */
static uint64_t reorder_bit_fields(uint64_t word, const uint8_t *widths, size_t count)
{
    uint64_t result = 0;
    for (unsigned bit = 0, field = 0; bit < 64; field++) {
        unsigned width = field < count ? widths[field] : 1;
        result |= (word >> (64 - bit - width) & ((1ULL << width) - 1)) << bit;
        bit += width;
    }
    return result;
}

void swap_attr(struct perf_event_attr *attr)
{
    static const uint8_t flag_widths[] = {1, 1, 1, 1, 1, 1, 1, 1,
                                          1, 1, 1, 1, 1, 1, 1, 2 /* precise_ip */};
    uint8_t *bytes = (uint8_t *)attr;
    swap_fields(bytes, sizeof(*attr), attr_layout);

    uint8_t *place = bytes + offsetof(struct perf_event_attr, read_format) + sizeof(uint64_t);
    uint64_t flags = reorder_bit_fields(__builtin_bswap64(load_le(place, sizeof(flags))),
                                        flag_widths, ARRAY_SIZE(flag_widths));
    memcpy(place, &flags, sizeof(flags));
}

uint64_t swap_branch_flags(uint64_t flags)
{
    /* Four flags, then cycles, type, spec, new_type and priv. */
    static const uint8_t widths[] = {1, 1, 1, 1, 16, 4, 2, 4, 3};
    return reorder_bit_fields(flags, widths, ARRAY_SIZE(widths));
}

static const char *cpu_map_layout(struct cursor body)
{
    uint16_t type = __builtin_bswap16(cursor_u16(&body));
    if (type != PERF_CPU_MAP_MASK)
        return type == PERF_CPU_MAP_RANGE ? "21122" : "*2";
    cursor_u16(&body);
    return __builtin_bswap16(cursor_u16(&body)) == sizeof(uint64_t) ? "2224*8" : "222*4";
}

static const char *layout_of(const struct perf_record *record)
{
    if (record->type == PERF_RECORD_MMAP2 && (record->misc & PERF_RECORD_MISC_MMAP_BUILD_ID))
        return mmap2_build_id_layout;
    if (record->type == PERF_RECORD_CPU_MAP)
        return cpu_map_layout(perf_record_body(record));
    return record->type < ARRAY_SIZE(record_layouts) ? record_layouts[record->type] : NULL;
}

void swap_record(const struct perf_record *record, uint8_t *data)
{
    const char *layout = layout_of(record);
    size_t header_size = sizeof(struct perf_event_header);
    swap_fields(data, header_size, header_layout);
    if (layout)
        swap_fields(data + header_size, record->size - header_size, layout);
}

/*
 * Finds the features. Their table follows the records, so it also shows where those end when the
 * header does not: a recorder fills in their size, and writes the features, only when it ends.
 */
#include "perfdata/reader.h"

#define UNFINISHED "unfinished (its recorder was stopped, or is still running)"

enum {
    ENTRY_SIZE = sizeof(struct perf_section),
    /* A table is looked for this far from the file's end. */
    SEARCHED_SIZE = 16 << 20,
    /* perf makes room in the table also for features that it then fails to write. */
    MOST_SPARE_ENTRIES = 32,
};

struct table {
    const struct mapped_file *input;
    const uint64_t *bits;
    size_t count;
};

static struct table table_of(const struct mapped_file *input, const struct perf_file_header *header)
{
    struct table table = {input, header->features, 0};
    for (size_t i = 0; i < ARRAY_SIZE(header->features); i++)
        table.count += (size_t)__builtin_popcountll(header->features[i]);
    return table;
}

static struct cursor entries_at(const struct table *table, size_t position)
{
    return (struct cursor){table->input->data, table->input->size, position, false};
}

/* Returns whether the sections there follow the table, and each other, within the file. */
static bool table_is_at(const struct perf_reader *reader, const struct table *table,
                        size_t position)
{
    struct cursor entries = entries_at(table, position);
    uint64_t end = position + table->count * ENTRY_SIZE;
    for (size_t i = 0; i < table->count; i++) {
        struct perf_section section = perf_reader_section(reader, &entries);
        if (section.offset < end || section_bytes(table->input, section).overrun ||
            (i == 0 && section.offset - end > (uint64_t)MOST_SPARE_ENTRIES * ENTRY_SIZE))
            return false;
        end = section.offset + section.size;
    }
    return true;
}

/* Returns the position of a whole table after `start`, or 0. One entry could be an accident. */
static size_t search_table(const struct perf_reader *reader, const struct table *table,
                           size_t start)
{
    size_t size = table->input->size;
    size_t position = MAX(start, size - MIN(size, (size_t)SEARCHED_SIZE));
    for (; table->count > 1 && position < size; position++) {
        if (table_is_at(reader, table, position))
            return position;
    }
    return 0;
}

static void lose_features(struct perf_reader *reader, struct perf_damage damage)
{
    if (!reader->file.features.are_damaged)
        perf_reader_add_damage(reader, damage);
    reader->file.features.are_damaged = true;
}

static void read_table(struct perf_reader *reader, const struct table *table, size_t position)
{
    const struct mapped_file *input = table->input;
    struct cursor entries = entries_at(table, position);
    for (unsigned id = 0; id < PERF_FEATURE_BITS; id++) {
        if (!(table->bits[id / 64] >> (id % 64) & 1))
            continue;
        size_t place = entries.position;
        struct perf_section section = perf_reader_section(reader, &entries);
        struct cursor body = section_bytes(input, section);
        if (entries.overrun || (body.overrun && section.offset <= input->size)) {
            size_t offset = entries.overrun ? place : section.offset;
            lose_features(reader,
                          (struct perf_damage){"damaged or cut short after its records",
                                               .offset = offset, .size = input->size - offset});
        } else if (body.overrun || section.offset == 0) {
            lose_features(reader, (struct perf_damage){DAMAGED_FEATURES, .offset = place,
                                                       .size = ENTRY_SIZE});
        } else {
            perf_reader_add_feature(reader, id, body);
        }
    }
}

/* Returns false if the file has no spare copy. */
static bool read_spare_features(struct perf_reader *reader, const struct mapped_file *input,
                                const struct perf_file_header *header)
{
    struct cursor gap = cursor_over(input->data, MIN(header->data.offset, input->size));
    cursor_bytes(&gap, header->attrs.offset + header->attrs.size);
    if (cursor_u64(&gap) != PERF_SPARE_MAGIC)
        return false;
    struct perf_file_header spare = {.features = {cursor_u64(&gap)}};
    struct table table = table_of(input, &spare);
    if (gap.overrun || !table_is_at(reader, &table, gap.position))
        return false;
    read_table(reader, &table, gap.position);
    return true;
}

static void end_early(struct perf_reader *reader, const char *what, uint64_t missing)
{
    reader->ending = (struct perf_damage){.what = what, .missing = missing};
    reader->is_cut = true;
}

void perf_reader_find_features(struct perf_reader *reader, const struct mapped_file *input,
                               const struct perf_file_header *header, struct cursor *records)
{
    *records = cursor_over(input->data, input->size);
    records->position = MIN(header->data.offset, input->size);
    bool has_spare = read_spare_features(reader, input, header);

    struct table table = table_of(input, header);
    /* After a failed write, the start of a trace may lie past the end that the header gives. */
    if (has_spare && !table.count) {
        end_early(reader, UNFINISHED, 0);
        return;
    }

    uint64_t size = header->data.size;
    bool has_end = size > 0 && size <= cursor_left(records);
    size_t end = has_end ? records->position + size : 0;
    size_t found = has_end && table_is_at(reader, &table, end)
                       ? end
                       : search_table(reader, &table, records->position);
    /* perf writes a size of 0 also for a finished recording that holds no record. */
    if (found && found != end && (size || found != records->position))
        perf_reader_skip(reader, DAMAGED, offsetof(struct perf_file_header, data.size),
                         sizeof(size));
    end = found ? found : end;

    if (end) {
        records->size = end;
        reader->file.features.table_end = end + table.count * ENTRY_SIZE;
        read_table(reader, &table, end);
    } else {
        end_early(reader, size ? CUT_SHORT : UNFINISHED, size ? size - cursor_left(records) : 0);
    }
}

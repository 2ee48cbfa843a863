#include "perfdata/damage.h"

#include <inttypes.h>

#include "perfdata/reader.h"

void perf_damage_describe(const struct perf_damage *damage, struct text *out)
{
    text_add_string(out, damage->is_inherited ? "a copy of a file that was " : "");
    text_add_escaped(out, damage->what);
    if (!damage->offset && !damage->size)
        return;
    text_printf(out, " at offset %#" PRIx64 " (%" PRIu64 " byte%s skipped", damage->offset,
                damage->size, damage->size == 1 ? "" : "s");
    if (damage->missing)
        text_printf(out, ", at least %" PRIu64 " missing", damage->missing);
    text_add_char(out, ')');
}

static bool adjoins(const struct perf_damage *first, const struct perf_damage *second)
{
    return !first->is_inherited && !second->is_inherited && first->file == second->file &&
           strcmp(first->what, second->what) == 0 && first->offset + first->size == second->offset;
}

void perf_reader_add_damage(struct perf_reader *reader, struct perf_damage damage)
{
    damage.file = damage.file ? damage.file : reader->name;
    reader->file.lacks_end |= damage.took_end;
    reader->file.inherits_damage |= damage.is_inherited;
    if (reader->damage.count && adjoins(vec_last(&reader->damage), &damage)) {
        struct perf_damage *last = vec_last(&reader->damage);
        last->size += damage.size;
        last->missing += damage.missing;
        last->took_end |= damage.took_end;
    } else if (!vec_push(&reader->damage, damage)) {
        reader->lacks_memory = true;
    }
}

void perf_reader_skip(struct perf_reader *reader, const char *what, uint64_t offset, uint64_t size)
{
    perf_reader_add_damage(reader,
                           (struct perf_damage){.what = what, .offset = offset, .size = size});
}

struct perf_damage perf_file_damage_at(const struct perf_file *file, const char *what,
                                       const uint8_t *data, size_t size)
{
    const struct perf_part *part = perf_file_part_at(file, data);
    if (!part)
        return (struct perf_damage){what, file->parts[0].path, .size = size};
    return (struct perf_damage){what, part->path, (uint64_t)(data - part->bytes.data),
                                .size = size};
}

void perf_reader_skip_bytes(struct perf_reader *reader, const char *what, const uint8_t *data,
                            size_t size)
{
    perf_reader_add_damage(reader, perf_file_damage_at(&reader->file, what, data, size));
}

static int compare_places(const void *first, const void *second)
{
    const struct perf_damage *a = first, *b = second;
    return a->file != b->file ? strverscmp(a->file, b->file) : COMPARE(a->offset, b->offset);
}

void perf_damage_report(struct perf_damage *places, size_t count, const struct notes *notes)
{
    if (count == 0)
        return;
    qsort(places, count, sizeof(*places), compare_places);
    uint64_t skipped = 0;
    for (size_t i = 0; i < count; i++)
        skipped += places[i].size;

    struct text line = {0};
    perf_damage_describe(&places[0], &line);
    if (count == 2 && places[1].file == places[0].file) {
        text_add_string(&line, ", and ");
        perf_damage_describe(&places[1], &line);
    } else if (count > 1) {
        text_printf(&line, ", and damaged in %zu more place%s (%" PRIu64 " bytes skipped in all)",
                    count - 1, count == 2 ? "" : "s", skipped);
    }
    notes_add(notes, "%s is %s; using what is intact", places[0].file, text_string(&line));
    text_deinit(&line);
}

struct error *perf_reader_report_damage(struct perf_reader *reader, const struct notes *notes)
{
    if (reader->lacks_memory)
        return error_no_memory();
    perf_damage_report(reader->damage.items, reader->damage.count, notes);
    reader->file.damage = reader->damage.items;
    reader->file.damage_count = reader->damage.count;
    return NULL;
}

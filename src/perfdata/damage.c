#include "perfdata/damage.h"

#include <inttypes.h>

#include "perfdata/reader.h"

void perf_damage_describe(const struct perf_damage *damage, struct text *out)
{
    text_add_string(out, damage->what);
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
    return first->file == second->file && strcmp(first->what, second->what) == 0 &&
           first->offset + first->size == second->offset;
}

void reader_add_damage(struct reader *reader, struct perf_damage damage)
{
    damage.file = damage.file ? damage.file : reader->name;
    if (reader->damage.count && adjoins(vec_last(&reader->damage), &damage)) {
        struct perf_damage *last = vec_last(&reader->damage);
        last->size += damage.size;
        last->missing += damage.missing;
    } else if (!vec_push(&reader->damage, damage)) {
        reader->lacks_memory = true;
    }
}

void reader_skip(struct reader *reader, const char *what, uint64_t offset, uint64_t size)
{
    reader_add_damage(reader, (struct perf_damage){.what = what, .offset = offset, .size = size});
}

void reader_skip_bytes(struct reader *reader, const char *what, const uint8_t *data, size_t size)
{
    struct perf_damage damage = {.what = what, .size = size};
    vec_for_each (source, &reader->sources) {
        size_t offset = (uintptr_t)data - (uintptr_t)source->bytes.data;
        if (offset < source->bytes.size) {
            damage.file = source->name;
            damage.offset = offset;
        }
    }
    reader_add_damage(reader, damage);
}

static int compare_places(const void *first, const void *second)
{
    const struct perf_damage *a = first, *b = second;
    return a->file != b->file ? strverscmp(a->file, b->file) : COMPARE(a->offset, b->offset);
}

struct error *reader_report_damage(struct reader *reader, const struct notes *notes)
{
    if (reader->lacks_memory)
        return error_no_memory();
    vec_sort(&reader->damage, compare_places);
    reader->file.damage = reader->damage.items;
    reader->file.damage_count = reader->damage.count;
    if (reader->damage.count == 0)
        return NULL;

    struct text line = {0};
    perf_damage_describe(&reader->damage.items[0], &line);
    size_t others = reader->damage.count - 1;
    uint64_t skipped = 0;
    vec_for_each (damage, &reader->damage)
        skipped += damage->size;
    if (others == 1 && vec_last(&reader->damage)->file == reader->damage.items[0].file) {
        text_add_string(&line, ", and ");
        perf_damage_describe(vec_last(&reader->damage), &line);
    } else if (others) {
        text_printf(&line, ", and damaged in %zu more place%s (%" PRIu64 " bytes skipped in all)",
                    others, others == 1 ? "" : "s", skipped);
    }
    notes_add(notes, "%s is %s; using what is intact", reader->damage.items[0].file,
              text_string(&line));
    text_deinit(&line);
    return NULL;
}

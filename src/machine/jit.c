#include "machine/jit.h"

#include <inttypes.h>
#include <unistd.h>

#include "base/order.h"
#include "image/jitdump.h"

struct dump_reader {
    struct jit *jit;
    struct catalog *catalog;
    const char *recording_path;
    const struct time_conversion *clock;
    bool has_times; /* else all of a dump's code follows its announcement */
    struct map seen;

    /* These members describe the dump that is being read. */
    struct mmap_record map;
    const struct jit_dump *dump;
    bool only_lends_names;
    size_t marker;
    uint64_t marker_time;
    struct map loads; /* copies of its loads, by their index */
    struct arena copies;
};

const char *jitted_path(const char *dump, const struct jitdump_code *load, struct path *path)
{
    return path_format(path, "%.*sjitted-%" PRIu32 "-%" PRIu64 ".so", (int)(basename(dump) - dump),
                       dump, load->pid, load->index);
}

static struct dso *name_function(struct dump_reader *reader, const struct jitdump_code *load)
{
    struct path path;
    jitted_path(reader->map.path, load, &path);
    struct generated_function function = {load->name, load->size, {load->bytes, load->size}, false};
    return catalog_generated(reader->catalog, path.text, &function);
}

static struct error *add_code(struct dump_reader *reader, const struct jitdump_code *entry)
{
    struct jit_code code = {
        .record.type = RECORD_JIT_CODE,
        .time = MAX(entry->time, reader->marker_time),
        .marker = reader->marker,
        .sequence = reader->jit->codes.count,
        .pid = reader->map.pid,
        .address = entry->address,
        .bytes = {entry->bytes, entry->size},
        .dump = reader->dump,
        .load = *entry,
        .is_move = !entry->bytes,
        .only_lends_name = reader->only_lends_names,
    };
    if (code.is_move) {
        const struct jit_code *load = map_get(&reader->loads, entry->index);
        if (!load)
            return NULL;
        code.bytes = load->bytes;
        code.dso = load->dso;
        code.load = load->load;
    } else {
        if (entry->name[0] && !(code.dso = name_function(reader, entry)))
            return error_no_memory();
        void *copy = arena_copy(&reader->copies, &code, sizeof(code));
        TRY_ALLOC(copy && map_put(&reader->loads, entry->index, copy));
    }
    return vec_push(&reader->jit->codes, code) ? NULL : error_no_memory();
}

/* A dump that was moved with the recording lies beside it, alone or in its folder. */
static const char *locate_dump(const struct dump_reader *reader, struct path *path)
{
    const char *recorded = reader->map.path;
    if (reader->catalog->bundle)
        return path_format(path, "%s", recorded);
    if (access(search_path(&reader->catalog->search, path, "%s", recorded), F_OK) == 0)
        return path->text;

    const char *name = strrchr(recorded, '/');
    const char *folder = memrchr(recorded, '/', (size_t)(name - recorded));
    const char *tails[] = {folder ? folder : name, name};
    int length = (int)(basename(reader->recording_path) - reader->recording_path);
    for (size_t i = 0; i < ARRAY_SIZE(tails); i++) {
        path_format(path, "%.*s%s", length, reader->recording_path, tails[i] + 1);
        if (access(path->text, F_OK) == 0)
            return path->text;
    }
    return search_path(&reader->catalog->search, path, "%s", recorded);
}

/* Files that are made from a copy of a dump go beside the bundle or the recording that holds it. */
static void place_beside_recording(const struct dump_reader *reader, struct path *path)
{
    struct path folder, absolute;
    const char *holder = reader->recording_path;
    path_format(&folder, "%.*s.", (int)(basename(holder) - holder), holder);
    path_format(path, "%s/%s", realpath(folder.text, absolute.text) ?: folder.text,
                basename(reader->map.path));
}

static struct error *describe_dump(struct dump_reader *reader, const char *found, uint16_t machine)
{
    struct arena *arena = &reader->catalog->arena;
    struct path usual, absolute;
    search_path(&reader->catalog->search, &usual, "%s", reader->map.path);
    bool is_only_copy = reader->catalog->bundle ||
                        (perf_features_find_file(reader->catalog->features, reader->map.path) &&
                         access(found, F_OK) != 0);
    if (is_only_copy)
        place_beside_recording(reader, &absolute);
    bool has_moved =
        is_only_copy || (strcmp(found, usual.text) != 0 && realpath(found, absolute.text));
    struct jit_dump dump = {
        has_moved ? arena_strndup(arena, absolute.text, SIZE_MAX) : reader->map.path,
        arena_strndup(arena, has_moved ? absolute.text : found, SIZE_MAX), machine};
    reader->dump = arena_copy(arena, &dump, sizeof(dump));
    return reader->dump && dump.path && dump.found_path ? NULL : error_no_memory();
}

static struct error *read_dump(struct dump_reader *reader)
{
    struct path path;
    struct binary file;
    TRY_ALLOC(vec_reserve(&reader->jit->files, 1));
    locate_dump(reader, &path);
    const struct perf_embedded_file *copy =
        perf_features_find_file(reader->catalog->features, reader->map.path);
    if (copy)
        binary_init((struct code_bytes){copy->data, copy->size}, &file);
    else
        TRY(bundled_open(reader->catalog->bundle, BUNDLE_JITDUMP, path.text, &(struct build_id){0},
                         &file));
    reader->jit->files.items[reader->jit->files.count++] =
        (struct jit_file){reader->map.path, file};

    struct jitdump dump;
    TRY(jitdump_init(file.bytes, &dump));
    TRY(describe_dump(reader, path.text, dump.machine));
    if (dump.has_tsc_times && reader->has_times && !reader->clock)
        return error_create("its times are in TSC ticks, which the recording cannot convert");
    for (struct jitdump_code entry; jitdump_next(&dump, &entry);) {
        if (!reader->has_times)
            entry.time = 0;
        else if (dump.has_tsc_times)
            entry.time = ticks_to_time(reader->clock, entry.time);
        TRY(add_code(reader, &entry));
    }
    if (dump.records.overrun)
        return error_create("it is cut short or damaged near offset %#zx", dump.records.position);
    return NULL;
}

/* A dump that cannot be read is no error. Only its own code is missing. */
static struct error *read_announced_dump(struct dump_reader *reader)
{
    /* A process may map its dump more than once. */
    const char *path = reader->map.path;
    uint64_t key = hash_bytes(path, strlen(path)) ^ hash_u64((uint32_t)reader->map.pid);
    if (map_get(&reader->seen, key))
        return NULL;
    const char *name = catalog_escape(reader->catalog, path);
    TRY_ALLOC(name && map_put(&reader->seen, key, reader));

    struct error *error = read_dump(reader);
    map_deinit(&reader->loads);
    arena_deinit(&reader->copies);
    const char *cause = error ? catalog_escape(reader->catalog, error_message(error)) : NULL;
    if (cause)
        notes_add(reader->catalog->notes, "generated code from %s is missing: %s", name, cause);
    error_destroy(error);
    return NULL;
}

/* Returns NULL if the recording does not say how ticks become times. */
static const struct time_conversion *find_clock(const struct recording *recording,
                                                struct time_conversion *clock)
{
    if (recording->pt.has_time_zero)
        return &recording->pt.clock;
    const struct perf_record *record =
        perf_file_find_record(recording->file, PERF_RECORD_TIME_CONV);
    if (!record)
        return NULL;
    struct cursor body = perf_record_body(record);
    uint64_t shift = cursor_u64(&body);
    clock->shift = (uint16_t)shift;
    clock->multiplier = (uint32_t)cursor_u64(&body);
    clock->zero = cursor_u64(&body);
    return !body.overrun && shift < 64 && clock->multiplier ? clock : NULL;
}

static int compare_codes(const void *first, const void *second)
{
    const struct jit_code *a = first, *b = second;
    return a->time != b->time ? COMPARE(a->time, b->time) : COMPARE(a->sequence, b->sequence);
}

/* Code goes before the records of its own time, but never before the MMAP record of its dump. */
static struct error *merge(struct jit *jit, record_list *records)
{
    TRY_ALLOC(vec_reserve(records, jit->codes.count));
    vec_sort(&jit->codes, compare_codes);

    struct timed_record *items = records->items;
    size_t old = records->count;
    records->count += jit->codes.count;
    for (size_t left = jit->codes.count; left > 0; left--) {
        const struct jit_code *code = &jit->codes.items[left - 1];
        for (; old > code->marker + 1 && items[old - 1].time >= code->time; old--)
            items[old - 1 + left] = items[old - 1];
        items[old + left - 1] = (struct timed_record){code->time, &code->record};
    }
    return NULL;
}

/* Returns whether the current MMAP record is of a jitdump, and takes any suffix off its path. */
static bool announces_dump(struct dump_reader *reader)
{
    const char *suffix = strrchr(reader->map.path, ' ');
    reader->only_lends_names = suffix && strcmp(suffix, JITDUMP_NAMES_SUFFIX) == 0;
    if (reader->only_lends_names) {
        reader->map.path = arena_strndup(&reader->catalog->arena, reader->map.path,
                                         (size_t)(suffix - reader->map.path));
    }
    return reader->map.path && jitdump_is_named(reader->map.path);
}

struct error *jit_init(const struct recording *recording, const record_indexes *sideband,
                       struct catalog *catalog, record_list *records, struct jit *jit)
{
    *jit = (struct jit){0};
    struct time_conversion clock;
    struct dump_reader reader = {
        .jit = jit,
        .catalog = catalog,
        .recording_path = recording->file->directory ?: recording->file->path,
        .clock = find_clock(recording, &clock),
        .has_times = records->count && vec_last(records)->time,
    };

    struct error *error = NULL;
    for (size_t next = 0; !error && next < sideband->count; next++) {
        size_t i = sideband->items[next];
        if (mmap_record_parse(records->items[i].record, &reader.map) && announces_dump(&reader)) {
            reader.marker = i;
            reader.marker_time = records->items[i].time;
            error = read_announced_dump(&reader);
        }
    }
    map_deinit(&reader.seen);
    if (!error)
        error = jit_lend_names(jit);
    return error ? error : merge(jit, records);
}

void jit_deinit(struct jit *jit)
{
    vec_for_each (file, &jit->files)
        binary_close(&file->contents);
    vec_deinit(&jit->files);
    vec_deinit(&jit->codes);
}

struct error *jit_pack(const struct jit *jit, struct packer *packer)
{
    vec_for_each (file, &jit->files) {
        TRY(packer_add(packer, (struct bundle_key){BUNDLE_JITDUMP, file->path, ""},
                       file->contents.bytes.data, file->contents.bytes.size));
    }
    return NULL;
}

struct error *jit_apply(struct tasks *tasks, const struct perf_record *record, uint32_t epoch)
{
    const struct jit_code *code = jit_code_of(record);
    struct process *process = tasks_process(tasks, code->pid, code->pid, epoch);
    TRY_ALLOC(process);

    uint64_t start = code->address;
    struct mapping mapping = {start, range_end(start, code->bytes.size), 0, code->dso, {0}};
    if (code->named_by) {
        mapping =
            (struct mapping){start, mapping.end, code->named_offset, code->named_by, code->bytes};
    } else if (!code->dso) {
        const struct mapping *under = space_find(process->mapped, start);
        mapping.dso = under ? under->dso : catalog_anonymous(tasks->catalog, code->pid);
        mapping.offset = under ? mapping_offset(under, start) : start;
        mapping.patch = code->bytes;
        TRY_ALLOC(mapping.dso);
    }
    process->jit_start = process->jit_end ? MIN(process->jit_start, start) : start;
    process->jit_end = MAX(process->jit_end, mapping.end);
    return space_history_overlay(&process->history, epoch, &tasks->arena, mapping);
}

#include <inttypes.h>

#include "perfdata/reader.h"

void perf_reader_add_feature(struct perf_reader *reader, uint64_t id, struct cursor body)
{
    if (id < PERF_FEATURE_END)
        reader->features[id] = body;
    else if (body.size > 0) /* an empty one marks the last of a pipe's */
        reader->unknown_features++;
}

static uint32_t take_u32(const struct perf_reader *reader, struct cursor *cursor)
{
    return (uint32_t)perf_reader_value(reader, cursor, sizeof(uint32_t));
}

const char *perf_feature_string(struct cursor *body, bool is_swapped)
{
    uint64_t size = cursor_ordered_value(body, sizeof(uint32_t), is_swapped);
    const uint8_t *string = cursor_bytes(body, size);
    if (string && memchr(string, '\0', size))
        return (const char *)string;
    body->overrun = true;
    return NULL;
}

static const char *take_string(const struct perf_reader *reader, struct cursor *cursor)
{
    return perf_feature_string(cursor, reader->file.is_swapped);
}

static const char *string_feature(struct perf_reader *reader, enum perf_feature_id id)
{
    return reader->features[id].size ? take_string(reader, &reader->features[id]) : NULL;
}

static struct error *add_version(struct perf_reader *reader, const struct perf_build_id *entry,
                                 struct cursor rest)
{
    struct perf_file_version version = {.path = entry->path, .build_id = entry->id};
    version.number = cursor_u16(&rest);
    version.contents.size = cursor_u8(&rest);
    const uint8_t *contents = cursor_bytes(&rest, BUILD_ID_MAX_SIZE);
    version.fingerprint.code = cursor_u64(&rest);
    version.fingerprint.names = cursor_u64(&rest);
    version.time_ns = (int64_t)cursor_u64(&rest);
    version.valid_from = cursor_u64(&rest);
    if (rest.overrun || version.contents.size > BUILD_ID_MAX_SIZE)
        return NULL;
    memcpy(version.contents.bytes, contents, version.contents.size);
    return vec_push(&reader->versions, version) ? NULL : error_no_memory();
}

static void add_inherited_damage(struct perf_reader *reader, const char *what, struct cursor rest)
{
    struct perf_damage damage = {what, .offset = cursor_u64(&rest), .is_inherited = true};
    damage.size = cursor_u64(&rest);
    damage.missing = cursor_u64(&rest);
    damage.took_end = cursor_u8(&rest);
    if (!rest.overrun)
        perf_reader_add_damage(reader, damage);
}

static void take_command_end(struct perf_reader *reader, struct cursor rest)
{
    struct perf_command_end end = {.pid = (int32_t)cursor_u32(&rest)};
    end.status = (int32_t)cursor_u32(&rest);
    if (!rest.overrun)
        reader->file.features.command_end = end;
}

/* The first piece has the path, and each says where it belongs. A file that lacks one is dropped.
 */
static struct error *add_file_piece(struct perf_reader *reader, const char *path,
                                    struct cursor rest)
{
    uint64_t size = cursor_u64(&rest);
    uint64_t offset = cursor_u64(&rest);
    uint16_t count = cursor_u16(&rest);
    const uint8_t *bytes = cursor_bytes(&rest, count);
    struct text *pieces = &reader->file_pieces;
    if (offset == 0) {
        reader->file_path = path;
        pieces->size = 0;
    }
    if (rest.overrun || offset != pieces->size)
        reader->file_path = NULL;
    if (!reader->file_path)
        return NULL;
    text_add(pieces, bytes, count);
    TRY_ALLOC(!pieces->failed);
    if (pieces->size != size || !size)
        return NULL;
    struct perf_embedded_file file = {reader->file_path,
                                      arena_copy(&reader->arena, pieces->data, size), size};
    text_deinit(pieces);
    TRY_ALLOC(file.data && vec_push(&reader->files, file));
    return NULL;
}

static int compare_files(const void *first, const void *second)
{
    const struct perf_embedded_file *a = first, *b = second;
    return strcmp(a->path, b->path);
}

/* Takes an entry of ptscope's own, in which `rest` follows the path. An unknown kind is skipped. */
static struct error *add_own_entry(struct perf_reader *reader, const struct perf_build_id *entry,
                                   struct cursor rest)
{
    uint64_t magic = cursor_u64(&rest);
    if (magic == PERF_VERSION_MAGIC)
        return add_version(reader, entry, rest);
    if (magic == PERF_PART_MAGIC)
        return add_file_piece(reader, entry->path, rest);
    if (magic == PERF_DAMAGE_MAGIC)
        add_inherited_damage(reader, entry->path, rest);
    else if (magic == PERF_EXIT_MAGIC)
        take_command_end(reader, rest);
    return NULL;
}

struct error *perf_reader_add_build_id(struct perf_reader *reader, uint16_t misc,
                                       struct cursor body)
{
    cursor_u32(&body); /* the machine, which the CPU mode also tells */
    const uint8_t *bytes = cursor_bytes(&body, BUILD_ID_MAX_SIZE);
    uint8_t size = (uint8_t)cursor_u32(&body);
    const char *path = cursor_string(&body);
    if (!(misc & PERF_MISC_BUILD_ID_SIZE))
        size = BUILD_ID_MAX_SIZE;
    if (body.overrun || size > BUILD_ID_MAX_SIZE) {
        perf_reader_skip_bytes(reader, DAMAGED_FEATURES, body.data, body.size);
        return NULL;
    }

    unsigned mode = misc & PERF_RECORD_MISC_CPUMODE_MASK;
    struct perf_build_id entry = {path, {.size = size}, mode == PERF_RECORD_MISC_KERNEL};
    memcpy(entry.id.bytes, bytes, size);
    if (mode == PERF_RECORD_MISC_CPUMODE_UNKNOWN)
        return add_own_entry(reader, &entry, body);
    if (mode != PERF_RECORD_MISC_KERNEL && mode != PERF_RECORD_MISC_USER)
        return NULL;
    return vec_push(&reader->build_ids, entry) ? NULL : error_no_memory();
}

static struct error *parse_build_ids(struct perf_reader *reader, struct cursor *cursor)
{
    while (cursor_left(cursor) > 0) {
        cursor_u32(cursor);
        uint16_t misc = (uint16_t)perf_reader_value(reader, cursor, sizeof(uint16_t));
        size_t size =
            perf_reader_value(reader, cursor, sizeof(uint16_t)) - sizeof(struct perf_event_header);
        const uint8_t *body = cursor_bytes(cursor, size);
        if (!body)
            break;
        TRY(perf_reader_add_build_id(reader, misc, cursor_over(body, size)));
    }
    return NULL;
}

/* The feature lists the events again, in the same order, with their names. */
static struct error *parse_event_names(struct perf_reader *reader, struct cursor *cursor)
{
    if (cursor->size == 0)
        return NULL;
    uint32_t count = take_u32(reader, cursor);
    uint32_t attr_size = take_u32(reader, cursor);
    for (size_t i = 0; i < MIN(count, reader->events.count); i++) {
        cursor_bytes(cursor, attr_size);
        size_t ids_size = take_u32(reader, cursor) * sizeof(uint64_t);
        const char *name = take_string(reader, cursor);
        const uint8_t *ids = cursor_bytes(cursor, ids_size);
        if (cursor->overrun)
            break;
        struct perf_event *event = &reader->events.items[i];
        event->name = name;
        if (event->id_count == 0)
            TRY(perf_reader_set_ids(reader, event, cursor_over(ids, ids_size)));
    }
    return NULL;
}

static struct error *parse_groups(struct perf_reader *reader, struct cursor *cursor)
{
    struct perf_group *groups = arena_alloc(&reader->arena, reader->events.count * sizeof(*groups));
    TRY_ALLOC(groups);
    reader->file.features.groups = groups;

    uint64_t first_free = 0;
    for (uint32_t left = cursor->size ? take_u32(reader, cursor) : 0; left > 0; left--) {
        struct perf_group group = {.name = take_string(reader, cursor)};
        group.leader = take_u32(reader, cursor);
        group.count = take_u32(reader, cursor);
        cursor->overrun |= group.leader < first_free || group.count == 0;
        first_free = (uint64_t)group.leader + group.count;
        cursor->overrun |= first_free > reader->events.count;
        if (cursor->overrun)
            break;
        if (strcmp(group.name, PERF_ANONYMOUS_GROUP) == 0)
            group.name = NULL;
        groups[reader->file.features.group_count++] = group;
    }
    return NULL;
}

/* Refuses a layout or a compression that is unknown. Each has had only one value so far. */
static struct error *check_versions(const struct perf_reader *reader)
{
    struct cursor layout = reader->features[PERF_FEATURE_DIR_FORMAT];
    uint64_t version = perf_reader_value(reader, &layout, sizeof(version));
    if (version > PERF_DIRECTORY_VERSION && reader->file.directory) {
        return error_create("%s is a directory of version %" PRIu64 ", and the latest known is %d",
                            reader->file.path, version, PERF_DIRECTORY_VERSION);
    }
    struct cursor compression = reader->features[PERF_FEATURE_COMPRESSED];
    take_u32(reader, &compression); /* the version */
    uint32_t method = take_u32(reader, &compression);
    if (method > PERF_COMPRESSION_ZSTD && reader->compressed_size && !reader->expanded_size) {
        return error_create("%s is compressed by method %" PRIu32 ", and only zstd is known",
                            reader->name, method);
    }
    return NULL;
}

struct error *perf_reader_parse_features(struct perf_reader *reader)
{
    struct cursor *bodies = reader->features;
    memcpy(reader->file.features.bodies, bodies, sizeof(reader->features));
    TRY(check_versions(reader));
    TRY(parse_groups(reader, &bodies[PERF_FEATURE_GROUP_DESC]));
    TRY(parse_build_ids(reader, &bodies[PERF_FEATURE_BUILD_ID]));
    TRY(parse_event_names(reader, &bodies[PERF_FEATURE_EVENT_DESC]));

    struct perf_features *features = &reader->file.features;
    features->arch = string_feature(reader, PERF_FEATURE_ARCH);
    features->cpuid = string_feature(reader, PERF_FEATURE_CPUID);
    features->cpu_description = string_feature(reader, PERF_FEATURE_CPU_DESCRIPTION);
    features->os_release = string_feature(reader, PERF_FEATURE_OS_RELEASE);
    features->build_ids = reader->build_ids.items;
    features->build_id_count = reader->build_ids.count;
    features->versions = reader->versions.items;
    features->version_count = reader->versions.count;
    vec_sort(&reader->files, compare_files);
    features->files = reader->files.items;
    features->file_count = reader->files.count;
    features->has_auxtrace |= bodies[PERF_FEATURE_AUXTRACE].data != NULL;
    features->tracing_data = bodies[PERF_FEATURE_TRACING_DATA].data;
    features->tracing_data_size = bodies[PERF_FEATURE_TRACING_DATA].size;

    for (unsigned id = 0; id < PERF_FEATURE_END; id++) {
        if (bodies[id].overrun) {
            perf_reader_skip_bytes(reader, DAMAGED_FEATURES, bodies[id].data + bodies[id].position,
                                   cursor_left(&bodies[id]));
            features->are_damaged = true;
        }
    }
    return NULL;
}

#include <assert.h>
#include <inttypes.h>

#include "analysis/shard/partial.h"
#include "base/order.h"

static struct error *open_wire(struct partial_file *file, const char *path, struct wire *wire)
{
    const struct mapped_file *mapped = &file->mapped;
    if (mapped->size < PARTIAL_MAGIC_SIZE ||
        memcmp(mapped->data, PARTIAL_MAGIC, PARTIAL_MAGIC_SIZE) != 0)
        return error_create("%s: not a partial result; write one with --partial", path);

    size_t size = mapped->size - sizeof(uint64_t);
    *wire = (struct wire){cursor_over(mapped->data, size), &file->names, path};
    cursor_bytes(&wire->cursor, PARTIAL_MAGIC_SIZE);
    uint64_t version = wire_get(wire);
    if (version > PARTIAL_VERSION) {
        return error_create("%s: the partial result has version %" PRIu64
                            ", and needs a newer ptscope",
                            path, version);
    }
    if (version == 0 ||
        load_le(mapped->data + size, sizeof(uint64_t)) != partial_hash(mapped->data, size))
        return error_create("%s: the partial result is cut short or damaged", path);
    file->names.version = (unsigned)version;
    return NULL;
}

static struct error *read_question(struct partial_set *set, struct wire *wire)
{
    const char *name = wire_get_name(wire);
    struct wire options = wire_get_block(wire);
    TRY(wire_check(wire));
    if (!set->name) {
        set->name = name;
        set->options = options;
    }
    const struct cursor *first = &set->options.cursor;
    if (strcmp(name, set->name) != 0)
        return error_create("%s is from '%s', but %s from '%s'", wire->path, name,
                            set->options.path, set->name);
    if (options.cursor.size != first->size ||
        memcmp(options.cursor.data, first->data, first->size) != 0)
        return error_create("%s and %s were made with different options", set->options.path,
                            wire->path);
    return NULL;
}

static void read_totals(struct pass_totals *totals, struct wire *wire)
{
    struct pass_totals more = {.instructions = wire_get(wire)};
    more.gaps = wire_get(wire);
    more.first_time = wire_get(wire);
    more.last_time = wire_get(wire);
    more.time_is_modelled = wire_get(wire);
    more.is_from_tracer = wire_get_since(wire, 2);
    more.paused = wire_get_since(wire, 2);
    pass_totals_add(totals, &more);
}

static struct error *read_module(struct function_table *table, struct wire *wire,
                                 struct wire_names *names)
{
    struct module like = {.path = wire_get_name(wire)};
    like.build_id.size = (uint8_t)wire_get_below(wire, BUILD_ID_MAX_SIZE + 1);
    const uint8_t *id = cursor_bytes(&wire->cursor, like.build_id.size);
    like.fingerprint.code = wire_get_since(wire, 2);
    like.fingerprint.names = wire_get_since(wire, 2);
    TRY(wire_check(wire));
    memcpy(like.build_id.bytes, id, like.build_id.size);
    const struct module *module = function_table_add_module(table, &like);
    return module && vec_push(&names->modules, module) ? NULL : error_no_memory();
}

static void read_source_facts(struct wire *wire, struct function *like)
{
    like->is_outlined = wire_get(wire);
    like->is_inlined = wire_get(wire);
    const struct function *outer = like->outer = wire_get_function(wire);
    const struct function *source = like->source = wire_get_function(wire);
    const char *signature = wire_get_name(wire);
    like->signature = signature[0] ? signature : NULL;
    bool is_scope = outer && source && like->is_inlined && source->is_inlined && !source->source &&
                    outer->depth < MAX_INLINED_DEPTH;
    if (wire_expect(wire, is_scope || (!outer && !source)) && is_scope) {
        like->host = function_host(outer);
        like->depth = outer->depth + 1;
    }
}

static struct error *read_function(struct function_table *table, struct wire *wire,
                                   struct wire_names *names)
{
    struct function like = {.name = wire_get_name(wire)};
    like.module = wire_get_module(wire);
    like.entry = wire_get(wire) - 1;
    like.role = (enum function_role)wire_get_below(wire, ROLE_ENTERS_INTERPRETER + 1);
    like.is_watched = wire_get(wire);
    if (names->version >= 2)
        read_source_facts(wire, &like);
    wire_expect(wire, like.module);
    TRY(wire_check(wire));
    const struct function *function = function_table_add(table, like);
    return function && vec_push(&names->functions, function) ? NULL : error_no_memory();
}

static struct error *read_parts(struct partial_set *set, struct wire wire)
{
    while (!wire_is_bad(&wire) && cursor_left(&wire.cursor)) {
        struct partial_part part = {wire_get(&wire), .order = set->parts.count};
        part.shard.index = (unsigned)wire_get_below(&wire, UINT32_MAX);
        part.shard.count = (unsigned)wire_get_below(&wire, UINT32_MAX);
        part.wire = wire_get_block(&wire);
        if (wire_expect(&wire, part.shard.index < part.shard.count) && !vec_push(&set->parts, part))
            return error_no_memory();
    }
    return wire_check(&wire);
}

struct error *partial_set_add(struct partial_set *set, const char *path)
{
    struct partial_file *file = arena_alloc(&set->arena, sizeof(*file));
    TRY_ALLOC(file && vec_push(&set->files, file));
    struct wire wire;
    TRY(mapped_file_init(path, &file->mapped));
    TRY(open_wire(file, path, &wire));
    TRY(read_question(set, &wire));
    read_totals(&set->totals, &wire);
    for (size_t count = wire_get_count(&wire); count--;)
        TRY(read_module(set->functions, &wire, &file->names));
    for (size_t count = wire_get_count(&wire); count--;)
        TRY(read_function(set->functions, &wire, &file->names));
    return read_parts(set, wire_get_block(&wire));
}

static int compare_parts(const void *left, const void *right)
{
    const struct partial_part *a = left;
    const struct partial_part *b = right;
    if (a->recording != b->recording)
        return COMPARE(a->recording, b->recording);
    if (a->shard.count != b->shard.count)
        return COMPARE(a->shard.count, b->shard.count);
    return a->shard.index != b->shard.index ? COMPARE(a->shard.index, b->shard.index)
                                            : COMPARE(a->order, b->order);
}

static struct error *expect_every_shard(const struct partial_part *parts, size_t left)
{
    unsigned count = parts->shard.count;
    for (unsigned i = 0; count > 1 && i <= count; i++) {
        bool is_kin =
            i < left && parts[i].recording == parts->recording && parts[i].shard.count == count;
        if (is_kin && parts[i].shard.index < i) {
            return error_create("shard %u/%u is there twice, in %s and in %s", i, count,
                                parts[i - 1].wire.path, parts[i].wire.path);
        }
        if (i < count && (!is_kin || parts[i].shard.index != i)) {
            return error_create("shard %u/%u of the run that made %s is missing", i + 1, count,
                                parts->wire.path);
        }
    }
    return NULL;
}

struct error *partial_set_complete(struct partial_set *set)
{
    function_table_settle(set->functions);
    vec_sort(&set->parts, compare_parts);
    for (size_t i = 0; i < set->parts.count; i += set->parts.items[i].shard.count)
        TRY(expect_every_shard(&set->parts.items[i], set->parts.count - i));
    return NULL;
}

struct error *partial_set_merge(struct partial_set *set, const struct question_ops *ops,
                                void *state, bool *wants_json)
{
    TRY(ops->load(state, &set->options));
    *wants_json |= ops->has_json && wire_get(&set->options);
    TRY(wire_check(&set->options));
    if (ops->create)
        TRY(ops->create(state));

    for (size_t first = 0, count; first < set->parts.count; first += count) {
        count = set->parts.items[first].shard.count;
        assert(first + count <= set->parts.count);
        struct wire *shards = arena_alloc(&set->arena, count * sizeof(*shards));
        TRY_ALLOC(shards);
        for (size_t i = 0; i < count; i++)
            shards[i] = set->parts.items[first + i].wire;
        TRY(ops->merge(state, shards, count, set->functions));
    }
    return NULL;
}

void partial_set_deinit(struct partial_set *set)
{
    vec_for_each (file, &set->files) {
        mapped_file_deinit(&(*file)->mapped);
        vec_deinit(&(*file)->names.modules);
        vec_deinit(&(*file)->names.functions);
    }
    vec_deinit(&set->files);
    vec_deinit(&set->parts);
    arena_deinit(&set->arena);
}

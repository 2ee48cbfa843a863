#include <assert.h>

#include "analysis/shard/partial.h"

/* So many bytes at a stream's start are enough to hold its first times and addresses. */
enum {
    TELLING_BYTES = 4096
};

static void put_ids(struct text *out, const struct id_list *list)
{
    wire_put(out, list->ranges.count);
    vec_for_each (range, &list->ranges) {
        wire_put_signed(out, range->first);
        wire_put_signed(out, range->last);
    }
}

/* Returns a hash that all shards of one run share, wherever the recording lies. */
static uint64_t identify(const struct recording *recording, const struct selection *selection,
                         bool *failed)
{
    struct text traits = {0};
    wire_put(&traits, recording->record_count);
    for (size_t i = 0; i < recording->stream_count; i++) {
        const struct stream *stream = &recording->streams[i];
        wire_put(&traits, stream->size);
        wire_put_signed(&traits, stream->tid);
        wire_put(&traits,
                 partial_hash(stream->buffers->data, MIN(stream->buffers->size, TELLING_BYTES)));
    }
    vec_for_each (range, &selection->times) {
        wire_put(&traits, range->start);
        wire_put(&traits, range->end);
    }
    put_ids(&traits, &selection->cpus);
    put_ids(&traits, &selection->pids);
    put_ids(&traits, &selection->tids);
    uint64_t identity = partial_hash(traits.data, traits.size);
    *failed |= traits.failed;
    text_deinit(&traits);
    return identity;
}

struct error *partial_add_recording(struct partial_writer *writer,
                                    const struct recording *recording,
                                    const struct pass_options *options, struct pass_totals *totals)
{
    struct text part = {0};
    struct text *parts = &writer->parts;
    struct error *error = writer->ops->save(writer->state, recording, options, totals, &part);
    if (!error) {
        wire_put(parts, identify(recording, options->selection, &parts->failed));
        wire_put(parts, options->shard.index);
        wire_put(parts, MAX(options->shard.count, 1U));
        wire_put_block(parts, &part);
    }
    text_deinit(&part);
    return error;
}

static void put_options(struct text *out, const struct partial_writer *writer)
{
    struct text options = {0};
    writer->ops->save_options(writer->state, &options);
    if (writer->ops->has_json)
        wire_put(&options, writer->wants_json);
    wire_put_block(out, &options);
    text_deinit(&options);
}

static void put_names(struct text *out, struct function_table *table)
{
    wire_put(out, function_table_module_count(table));
    for (size_t i = 0; i < function_table_module_count(table); i++) {
        const struct module *module = function_table_module_at(table, i);
        wire_put_string(out, module->path);
        wire_put(out, module->build_id.size);
        text_add(out, module->build_id.bytes, module->build_id.size);
        wire_put(out, module->fingerprint.code);
        wire_put(out, module->fingerprint.names);
    }
    wire_put(out, function_table_count(table));
    for (size_t i = 0; i < function_table_count(table); i++) {
        const struct function *function = function_table_at(table, i);
        wire_put_string(out, function->source ? "" : function->plain_name);
        wire_put_module(out, function->module);
        wire_put(out, function->entry + 1);
        wire_put(out, function->role);
        wire_put(out, function->is_watched);
        wire_put(out, function->is_outlined);
        wire_put(out, function->is_inlined);
        wire_put_function(out, function->outer);
        wire_put_function(out, function->source);
        bool has_more = !function->source && strcmp(function->signature, function->plain_name) != 0;
        wire_put_string(out, has_more ? function->signature : "");
    }
}

void partial_write(const struct partial_writer *writer, struct function_table *functions,
                   const struct pass_totals *totals, struct text *out)
{
    assert(out->size == 0);
    text_add_string(out, PARTIAL_MAGIC);
    wire_put(out, PARTIAL_VERSION);
    wire_put_string(out, writer->ops->name);
    put_options(out, writer);
    wire_put(out, totals->instructions);
    wire_put(out, totals->gaps);
    wire_put(out, totals->first_time);
    wire_put(out, totals->last_time);
    wire_put(out, totals->time_is_modelled);
    wire_put(out, totals->is_from_tracer);
    wire_put(out, totals->paused);
    put_names(out, functions);
    wire_put_block(out, &writer->parts);
    uint64_t checksum = partial_hash(out->data, out->size);
    text_add(out, &checksum, sizeof(checksum));
}

/*
 * A profile for pprof: one sample for each call stack of each thread, and one location for each
 * function. The numbers of the fields are those of pprof's profile.proto.
 */
#include "export/formats.h"
#include "export/protobuf.h"

#if HAVE_NANOPB
#include "image/binary.h"
#include "perfdata/software.h"
#include "render/answers.h"

enum {
    PROFILE_SAMPLE_TYPE = 1,
    PROFILE_SAMPLE = 2,
    PROFILE_MAPPING = 3,
    PROFILE_LOCATION = 4,
    PROFILE_FUNCTION = 5,
    PROFILE_STRING_TABLE = 6,
    PROFILE_COMMENT = 13,
    PROFILE_DEFAULT_SAMPLE_TYPE = 14,

    VALUE_TYPE_TYPE = 1,
    VALUE_TYPE_UNIT = 2,

    SAMPLE_LOCATION_ID = 1,
    SAMPLE_VALUE = 2,
    SAMPLE_LABEL = 3,

    LABEL_KEY = 1,
    LABEL_STR = 2,
    LABEL_NUM = 3,

    MAPPING_ID = 1,
    MAPPING_MEMORY_START = 2,
    MAPPING_MEMORY_LIMIT = 3,
    MAPPING_FILE_OFFSET = 4,
    MAPPING_FILENAME = 5,
    MAPPING_BUILD_ID = 6,
    MAPPING_HAS_FUNCTIONS = 7,
    MAPPING_HAS_FILENAMES = 8,
    MAPPING_HAS_LINE_NUMBERS = 9,

    LOCATION_ID = 1,
    LOCATION_MAPPING_ID = 2,
    LOCATION_ADDRESS = 3,
    LOCATION_LINE = 4,

    LINE_FUNCTION_ID = 1,
    LINE_LINE = 2,

    FUNCTION_ID = 1,
    FUNCTION_NAME = 2,
    FUNCTION_FILENAME = 4,
    FUNCTION_START_LINE = 5,
};

struct pprof {
    const struct counted *counted;
    struct text *out;
    struct numbering strings;
    const struct instruction_count **heads; /* by a function's index */
    uint32_t *ids;                          /* likewise, of it and its location; or 0 */
    uint32_t id_count;
    struct map mappings; /* a counted module, by the module's address */
};

/* A new string joins the table here, so this must not be called inside a message. */
static uint64_t string_index(struct pprof *pprof, const char *string)
{
    if (!string || !*string)
        return 0;
    struct numbered numbered = numbering_add(&pprof->strings, string);
    if (numbered.new_text)
        proto_string(pprof->out, PROFILE_STRING_TABLE, numbered.new_text);
    return numbered.number;
}

static uint64_t write_sample_type(struct pprof *pprof, const char *type, const char *unit)
{
    uint64_t type_index = string_index(pprof, type), unit_index = string_index(pprof, unit);
    size_t message = proto_begin(pprof->out, PROFILE_SAMPLE_TYPE);
    proto_number(pprof->out, VALUE_TYPE_TYPE, type_index);
    proto_number(pprof->out, VALUE_TYPE_UNIT, unit_index);
    proto_end(pprof->out, message);
    return type_index;
}

static void write_head(struct pprof *pprof)
{
    const struct pass_totals *totals = pprof->counted->totals;
    proto_string(pprof->out, PROFILE_STRING_TABLE, "");
    write_sample_type(pprof, "calls", "count");
    uint64_t shown = write_sample_type(pprof, "instructions", "count");
    proto_number(pprof->out, PROFILE_DEFAULT_SAMPLE_TYPE, shown);
    if (!totals_have_time(totals))
        return;
    write_sample_type(pprof, totals->time_is_modelled ? "modelled_time" : "time", "nanoseconds");
    if (totals->time_is_modelled)
        proto_number(pprof->out, PROFILE_COMMENT, string_index(pprof, MODELLED_TIME_NOTE));
}

static uint64_t mapping_id(const struct pprof *pprof, const struct counted_module *binary)
{
    return binary ? (uint64_t)(binary - pprof->counted->tally->counts.modules.items) + 1 : 0;
}

/* Writes a binary's mapping, which covers the code that ran, at its linked addresses. */
static bool write_mapping(struct pprof *pprof, const struct counted_module *binary)
{
    const struct counts *counts = &pprof->counted->tally->counts;
    const struct module *module = binary->module;
    size_t first = counts_find(counts, module, 0), end = counts_find(counts, module, UINT64_MAX);
    if (first == end)
        return true;
    const struct instruction_count *rows = counts->instructions.items;
    uint64_t path = string_index(pprof, module->path);
    uint64_t build_id = string_index(pprof, build_id_to_text(&module->build_id).hex);

    struct text *out = pprof->out;
    size_t message = proto_begin(out, PROFILE_MAPPING);
    proto_number(out, MAPPING_ID, mapping_id(pprof, binary));
    proto_number(out, MAPPING_MEMORY_START, rows[first].address);
    proto_number(out, MAPPING_MEMORY_LIMIT, rows[end - 1].address + rows[end - 1].size);
    proto_number(out, MAPPING_FILE_OFFSET, rows[first].offset);
    proto_number(out, MAPPING_FILENAME, path);
    proto_number(out, MAPPING_BUILD_ID, build_id);
    /* These flags say that the profile has its symbols, so pprof need not look for the binary. */
    proto_number(out, MAPPING_HAS_FUNCTIONS, true);
    proto_number(out, MAPPING_HAS_FILENAMES, true);
    proto_number(out, MAPPING_HAS_LINE_NUMBERS, true);
    proto_end(out, message);
    return map_put(&pprof->mappings, (uintptr_t)module, (void *)binary);
}

/* pprof takes the first mapping for the main program. */
static bool write_mappings(struct pprof *pprof)
{
    const struct counts *counts = &pprof->counted->tally->counts;
    const struct counted_module *program = find_main_program(counts);
    bool is_written = !program || write_mapping(pprof, program);
    vec_for_each (binary, &counts->modules)
        is_written &= binary == program || write_mapping(pprof, binary);
    return is_written;
}

static void write_function(struct pprof *pprof, const struct function *function, uint32_t id)
{
    static const struct instruction_count nowhere;
    const struct instruction_count *head = pprof->heads[function->index] ?: &nowhere;
    uint64_t name = string_index(pprof, function->name), file = string_index(pprof, head->file);

    struct text *out = pprof->out;
    size_t message = proto_begin(out, PROFILE_FUNCTION);
    proto_number(out, FUNCTION_ID, id);
    proto_number(out, FUNCTION_NAME, name);
    proto_number(out, FUNCTION_FILENAME, file);
    proto_number(out, FUNCTION_START_LINE, head->line);
    proto_end(out, message);

    message = proto_begin(out, PROFILE_LOCATION);
    proto_number(out, LOCATION_ID, id);
    proto_number(out, LOCATION_MAPPING_ID,
                 mapping_id(pprof, map_get(&pprof->mappings, (uintptr_t)function->module)));
    proto_number(out, LOCATION_ADDRESS, head->address);
    size_t line = proto_begin(out, LOCATION_LINE);
    proto_number(out, LINE_FUNCTION_ID, id);
    proto_number(out, LINE_LINE, head->line);
    proto_end(out, line);
    proto_end(out, message);
}

/* Encodes the labels that all of a thread's samples share. */
static void encode_labels(struct pprof *pprof, const struct traced_thread *thread,
                          struct text *labels)
{
    const struct {
        const char *key;
        uint32_t field;
        uint64_t value;
    } list[] = {
        {"thread", LABEL_STR, string_index(pprof, thread->name)},
        {"pid", LABEL_NUM, (uint64_t)thread->pid},
        {"tid", LABEL_NUM, (uint64_t)thread->tid},
    };
    labels->size = 0;
    for (size_t i = 0; i < ARRAY_SIZE(list); i++) {
        size_t label = proto_begin(labels, SAMPLE_LABEL);
        proto_number(labels, LABEL_KEY, string_index(pprof, list[i].key));
        proto_number(labels, list[i].field, list[i].value);
        proto_end(labels, label);
    }
    pprof->out->failed |= labels->failed;
}

static void write_sample(struct pprof *pprof, const struct call_node *node,
                         const struct text *labels)
{
    const struct call_node *nodes = pprof->counted->tally->tree.nodes.items;
    struct text *out = pprof->out;
    size_t message = proto_begin(out, PROFILE_SAMPLE);
    size_t list = proto_begin(out, SAMPLE_LOCATION_ID);
    for (const struct call_node *frame = node; frame->function; frame = &nodes[frame->parent])
        proto_item(out, pprof->ids[frame->function->index]);
    proto_end(out, list);

    list = proto_begin(out, SAMPLE_VALUE);
    proto_item(out, node->calls);
    proto_item(out, node->self.instructions);
    if (totals_have_time(pprof->counted->totals))
        proto_item(out, node->self.busy);
    proto_end(out, list);
    text_add(out, labels->data, labels->size);
    proto_end(out, message);
}

static struct error *write_profile(struct pprof *pprof, struct text *labels,
                                   struct export_writer *output)
{
    TRY(export_writer_compress(output));
    write_head(pprof);
    TRY_ALLOC(pprof->heads && pprof->ids && write_mappings(pprof));

    vec_for_each (node, &pprof->counted->tally->tree.nodes) {
        if (!node->function) {
            encode_labels(pprof, node->thread, labels);
            continue;
        }
        uint32_t *id = &pprof->ids[node->function->index];
        if (!*id)
            write_function(pprof, node->function, *id = ++pprof->id_count);
        if (node->calls || node->self.instructions || node->self.busy)
            write_sample(pprof, node, labels);
        TRY(export_writer_pass(output));
    }
    return pprof->strings.failed ? error_no_memory() : NULL;
}

static struct error *write_pprof(const struct counted *counted, struct export_writer *output)
{
    struct pprof pprof = {
        .counted = counted,
        .out = &output->text,
        .heads = find_function_heads(counted),
        .ids = calloc(function_table_count(counted->functions) + 1, sizeof(uint32_t)),
    };
    struct text labels = {0};
    struct error *error = write_profile(&pprof, &labels, output);
    text_deinit(&labels);
    numbering_deinit(&pprof.strings);
    map_deinit(&pprof.mappings);
    free(pprof.heads);
    free(pprof.ids);
    return error;
}

const struct export_format pprof_format = {
    .name = "pprof",
    .options = EXPORT_INLINE,
    .holds_time = true,
    .is_binary = true,
    .calls = CALLS_BY_STACK,
    .needs_counts = true,
    .counts = {.lines = true},
    .write = write_pprof,
};
#else
const struct export_format pprof_format = {.name = "pprof", .lacks = "nanopb"};
#endif

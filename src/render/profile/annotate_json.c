#include "analysis/annotate/annotation.h"
#include "render/answers.h"

enum {
    SCHEMA_VERSION = 1
};

static void add_samples(struct json *json, const struct listed_instruction *instruction)
{
    json_begin_array(json, "samples");
    for (struct sample_group group = {0}; sample_group_next(instruction, &group);) {
        json_begin_object(json, NULL);
        json_string(json, "event", group.addresses->event->name);
        json_unsigned(json, "count", group.count);
        document_add_known(json, "total_weight", group.weight);
        json_begin_array(json, "addresses");
        for (size_t i = 0; i < group.address_count; i++) {
            if (!group.addresses[i].address)
                continue;
            json_begin_object(json, NULL);
            json_address(json, "address", group.addresses[i].address);
            json_unsigned(json, "count", group.addresses[i].count);
            json_end_object(json);
        }
        json_end_array(json);
        json_end_object(json);
    }
    json_end_array(json);
}

static void add_instruction(struct json *json, bool has_counts, const struct listing *listing,
                            const struct listed_instruction *instruction)
{
    struct text code = {0};
    if (instruction->code.size)
        insn_disassemble(instruction->code, listing->mode, instruction->address, &code);
    json_begin_object(json, NULL);
    json_address(json, "address", instruction->address);
    document_add_text(json, "instruction", &code);
    json_string(json, "target", instruction->target);
    json_bool(json, "cold", instruction->is_cold);
    json_string(json, "file", instruction->line.file);
    document_add_known(json, "line", instruction->line.line);
    document_add_if(json, "count", has_counts, instruction->count);
    document_add_if(json, "taken", has_counts && instruction->kind == INSN_CONDITIONAL,
                    instruction->taken);
    add_samples(json, instruction);
    json_end_object(json);
}

struct error *annotation_write_json(const void *state, const struct answer_context *context,
                                    struct text *out)
{
    const struct annotation *annotation = state;
    struct json json = document_begin(out, "annotate", SCHEMA_VERSION, context->totals);
    json.line_depth = 4;
    json_begin_array(&json, "functions");
    vec_for_each (listing, &annotation->listings) {
        json_begin_object(&json, NULL);
        document_add_function(&json, listing->function);
        if (listing->inlined)
            json_string(&json, "inlined_function", listing->inlined->plain_name);
        document_add_if(&json, "executed", annotation->has_counts, listing->executed);
        json_begin_array(&json, "instructions");
        vec_for_each (instruction, &listing->instructions)
            add_instruction(&json, annotation->has_counts, listing, instruction);
        json_end_array(&json);
        json_end_object(&json);
    }
    json_end_array(&json);
    document_end(&json);
    return NULL;
}

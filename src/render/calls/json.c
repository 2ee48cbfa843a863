#include "render/calls/selection.h"

enum {
    SCHEMA_VERSION = 1
};

static void add_row(struct json *json, const struct pass_totals *totals, const struct call_row *row)
{
    const struct folded_call *node = row->node;
    json_begin_object(json, NULL);
    json_unsigned(json, "depth", row->depth);
    document_add_function(json, node->function);
    json_unsigned(json, "calls", node->calls);
    json_unsigned(json, "instructions", node->total.instructions);
    json_unsigned(json, "self_instructions", row->self.instructions);
    document_add_time(json, "time_ns", totals, node->total.time);
    document_add_time(json, "self_time_ns", totals, row->self.time);
    document_add_time(json, "traced_ns", totals, node->total.busy);
    document_add_time(json, "longest_ns", totals, node->longest);
    json_bool(json, "is_tail_call", node->is_tail_call);
    json_bool(json, "start_seen", !(node->flags & FRAME_FOUND));
    json_bool(json, "end_seen", !(node->flags & FRAME_UNFINISHED));
    json_bool(json, "spans_gap", node->flags & FRAME_SPANS_GAP);
    json_bool(json, "unwound", node->flags & FRAME_UNWOUND);
    json_end_object(json);
}

static struct error *add_tree(struct json *json, const struct calls_question *question,
                              const struct pass_totals *totals, const struct folded_tree *tree)
{
    struct call_rows rows;
    struct error *error = call_rows_init(question, tree, 0, &rows);
    if (!error && rows.list.count) {
        json_begin_object(json, NULL);
        json_signed(json, "pid", tree->thread.pid);
        json_signed(json, "tid", tree->thread.tid);
        json_string(json, "thread", tree->thread.name);
        document_add_time(json, "start_ns", totals, cost_clock(tree->begin));
        json_begin_array(json, "nodes");
        vec_for_each (row, &rows.list)
            add_row(json, totals, row);
        json_end_array(json);
        json_end_object(json);
    }
    vec_deinit(&rows.list);
    return error;
}

struct error *calls_write_json(const void *state, const struct answer_context *context,
                               struct text *out)
{
    const struct calls_question *question = state;
    TRY(calls_expect_any(question, context->functions));
    struct json json = document_begin(out, "calls", SCHEMA_VERSION, context->totals);
    document_add_if(&json, "calls", question->options.name, question->call_count);
    json.line_depth += 2;
    json_begin_array(&json, "trees");
    vec_for_each (tree, &question->trees)
        TRY(add_tree(&json, question, context->totals, tree));
    json_end_array(&json);
    document_end(&json);
    return NULL;
}

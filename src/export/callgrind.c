/*
 * A profile in Callgrind's format: each instruction's own cost, and the cost of each function's
 * calls to each other. Valgrind's manual describes the format.
 */
#include <inttypes.h>

#include "analysis/profile/aggregates.h"
#include "base/order.h"
#include "export/formats.h"
#include "perfdata/software.h"
#include "render/answers.h"

/* What Callgrind writes for a file that it does not know. */
static const char unknown_file[] = "???";

static const struct instruction_count nowhere;

struct writer {
    const struct counted *counted;
    struct text *out;
    struct call_graph graph;
    const struct instruction_count **heads;     /* Indexed by a function's index. */
    VEC(const struct instruction_count *) rows; /* Sorted by function. */
    size_t next_row;
    VEC(const struct function *) listed; /* The functions, in the same order. */
    struct numbering objects;
    struct numbering files;
    struct numbering functions;
    const char *own_file; /* The file of the function being written. */
    const char *file;     /* The file that was named last. */
};

static const char *file_of(const struct instruction_count *row)
{
    return row->file ?: unknown_file;
}

static const struct function *function_of(const struct instruction_count *row)
{
    return row->inlined ?: row->function;
}

static void write_name(struct writer *writer, const char *key, struct numbering *numbering,
                       const char *name)
{
    struct numbered numbered = numbering_add(numbering, name);
    text_printf(writer->out, "%s=(%" PRIu64 ")%s%s\n", key, numbered.number,
                numbered.new_text ? " " : "", numbered.new_text ?: "");
    writer->out->failed |= numbering->failed;
}

static void write_position(struct writer *writer, const struct instruction_count *row)
{
    text_add_string(writer->out, "0x");
    text_add_hex(writer->out, row->address, 0);
    text_add_char(writer->out, ' ');
    text_add_unsigned(writer->out, row->line, 0);
}

static void write_cost(struct writer *writer, uint64_t instructions, uint64_t busy)
{
    text_add_char(writer->out, ' ');
    text_add_unsigned(writer->out, instructions, 0);
    if (totals_have_time(writer->counted->totals)) {
        text_add_char(writer->out, ' ');
        text_add_unsigned(writer->out, busy, 0);
    }
    text_add_char(writer->out, '\n');
}

static void write_head(struct writer *writer)
{
    const struct counts *counts = &writer->counted->tally->counts;
    const struct pass_totals *totals = writer->counted->totals;
    struct text *out = writer->out;
    text_add_string(out, "# callgrind format\nversion: 1\ncreator: ptscope\n");
    const struct counted_module *program = find_main_program(counts);
    if (program) {
        text_add_string(out, "cmd: ");
        text_add_name(out, program->module->path, "");
        text_add_char(out, '\n');
    }
    const char *time = "";
    if (totals_have_time(totals))
        time = totals->time_is_modelled ? " modelled_ns" : " ns";
    if (*time && totals->time_is_modelled)
        text_add_string(out, "desc: Note: " MODELLED_TIME_NOTE "\n");
    text_printf(out, "positions: instr line\nevents: Ir%s\nsummary:", time);

    uint64_t instructions = 0, busy = 0;
    vec_for_each (row, &counts->instructions) {
        instructions += row->count;
        busy += row->busy;
    }
    write_cost(writer, instructions, busy);
}

static const struct instruction_count *head_of(const struct writer *writer,
                                               const struct function *function)
{
    return writer->heads[function->index] ?: &nowhere;
}

static void move_to_file(struct writer *writer, const char *file)
{
    if (file != writer->file)
        write_name(writer, file == writer->own_file ? "fe" : "fi", &writer->files, file);
    writer->file = file;
}

static void write_call(struct writer *writer, const struct call_edge *edge)
{
    const struct instruction_count *target = head_of(writer, edge->callee);
    write_name(writer, "cob", &writer->objects, edge->callee->module->path);
    write_name(writer, "cfi", &writer->files, file_of(target));
    write_name(writer, "cfn", &writer->functions, edge->callee->name);
    /* A call from before the trace was still made, and readers take 0 for no call. */
    text_printf(writer->out, "calls=%" PRIu64 " ", MAX(edge->calls, 1U));
    write_position(writer, target);
    text_add_char(writer->out, '\n');

    /* callgrind_annotate would take a call from another file for another function's. */
    struct instruction_count site = edge->site ? *edge->site : nowhere;
    site.line = file_of(&site) == writer->own_file ? site.line : 0;
    write_position(writer, &site);
    write_cost(writer, edge->cost.instructions, edge->cost.busy);
}

/* Writes a function's own cost. What exceeds its instructions' cost is that of PLT stubs. */
static void write_own_cost(struct writer *writer, const struct function *function)
{
    struct cost rest = writer->graph.selves[function->index];
    for (; writer->next_row < writer->rows.count; writer->next_row++) {
        const struct instruction_count *row = writer->rows.items[writer->next_row];
        if (function_of(row) != function)
            break;
        move_to_file(writer, file_of(row));
        write_position(writer, row);
        write_cost(writer, row->count, row->busy);
        rest.instructions -= MIN(rest.instructions, row->count);
        rest.busy -= MIN(rest.busy, row->busy);
    }
    move_to_file(writer, writer->own_file);
    if (rest.instructions || rest.busy) {
        write_position(writer, &nowhere);
        write_cost(writer, rest.instructions, rest.busy);
    }
}

static void write_function(struct writer *writer, const struct function *function)
{
    writer->file = writer->own_file = file_of(head_of(writer, function));
    text_add_char(writer->out, '\n');
    write_name(writer, "ob", &writer->objects, function->module->path);
    write_name(writer, "fl", &writer->files, writer->file);
    write_name(writer, "fn", &writer->functions, function->name);
    write_own_cost(writer, function);

    size_t count;
    const struct call_edge *edges = call_graph_callees(&writer->graph, function, &count);
    for (size_t i = 0; i < count; i++)
        write_call(writer, &edges[i]);
}

static int compare_functions(const void *first, const void *second)
{
    return function_compare(*(void *const *)first, *(void *const *)second);
}

static int compare_rows(const void *first, const void *second)
{
    const struct instruction_count *a = *(void *const *)first, *b = *(void *const *)second;
    return function_compare(function_of(a), function_of(b)) ?: COMPARE(a, b);
}

static bool list_functions(struct writer *writer)
{
    const struct counted *counted = writer->counted;
    vec_for_each (row, &counted->tally->counts.instructions) {
        if (row->function->role != ROLE_STUB && !vec_push(&writer->rows, row))
            return false;
        if (row->inlined && !writer->heads[row->inlined->index])
            writer->heads[row->inlined->index] = row;
    }
    for (size_t i = 0, count = function_table_count(counted->functions); i < count; i++) {
        const struct function *function = function_table_at(counted->functions, i);
        struct cost self = writer->graph.selves[i];
        bool has_rows = writer->heads[i] && function->role != ROLE_STUB;
        size_t callees;
        call_graph_callees(&writer->graph, function, &callees);
        if ((has_rows || self.instructions || self.busy || (function->is_inlined && callees)) &&
            !vec_push(&writer->listed, function))
            return false;
    }
    vec_sort(&writer->rows, compare_rows);
    vec_sort(&writer->listed, compare_functions);
    return true;
}

static struct error *write_profile(struct writer *writer, struct export_writer *output)
{
    TRY(call_graph_init(writer->counted->tally, writer->counted->functions, &writer->graph));
    TRY_ALLOC(writer->heads && list_functions(writer));
    write_head(writer);
    vec_for_each (function, &writer->listed) {
        write_function(writer, *function);
        TRY(export_writer_pass(output));
    }
    return NULL;
}

static struct error *write_callgrind(const struct counted *counted, struct export_writer *output)
{
    struct writer writer = {counted, &output->text, .heads = find_function_heads(counted)};
    struct error *error = write_profile(&writer, output);
    call_graph_deinit(&writer.graph);
    free(writer.heads);
    vec_deinit(&writer.rows);
    vec_deinit(&writer.listed);
    numbering_deinit(&writer.objects);
    numbering_deinit(&writer.files);
    numbering_deinit(&writer.functions);
    return error;
}

const struct export_format callgrind_format = {
    .name = "callgrind",
    .options = EXPORT_INLINE,
    .holds_time = true,
    .calls = CALLS_BY_CALLER,
    .needs_counts = true,
    .counts = {.lines = true, .time = true, .transfers = true},
    .write = write_callgrind,
};

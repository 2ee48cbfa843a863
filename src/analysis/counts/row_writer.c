#include "analysis/counts/fold.h"

static bool find_function(struct row_writer *writer, struct dso *dso, uint64_t offset)
{
    bool is_same_dso = writer->function && dso == writer->dso;
    if (is_same_dso && offset >= writer->from && offset < writer->until)
        return true;
    writer->dso = dso;
    writer->from = offset;
    writer->function = function_table_find(writer->functions, dso, offset, &writer->until);
    if (!writer->function)
        return false;
    struct counted_module module = {writer->function->module, dso ? dso_load_base(dso) : 0, 0};
    return is_same_dso || vec_push(&writer->counts->modules, module);
}

static bool find_line(struct row_writer *writer, struct dso *dso, struct instruction_count *row)
{
    struct source_line line = dso_find_source_line(dso, row->offset);
    if (!line.file || !line.line)
        return true;
    if (line.file != writer->found_file) {
        writer->found_file = line.file;
        writer->kept_file = counts_keep_file(writer->counts, line.file);
    }
    row->file = writer->kept_file;
    row->line = line.line;
    return row->file != NULL;
}

struct error *row_writer_add(struct row_writer *writer, struct dso *dso,
                             struct instruction_count row)
{
    if (!find_function(writer, dso, row.offset) ||
        (dso && writer->wants_lines && !find_line(writer, dso, &row)))
        return error_no_memory();
    row.function = writer->function;
    const struct function *scope = NULL;
    uint64_t until;
    if (function_table_follows_inlined(writer->functions))
        TRY_ALLOC(function_table_find_scope(writer->functions, dso, row.offset, &scope, &until));
    row.inlined = scope ? scope->source : NULL;
    row.address = dso ? dso_linked_address(dso, row.offset) : row.offset;
    vec_last(&writer->counts->modules)->instructions += row.count;
    return vec_push(&writer->counts->instructions, row) ? NULL : error_no_memory();
}

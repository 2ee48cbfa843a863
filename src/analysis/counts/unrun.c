/* Lists the code that coverage must name although it never ran. */
#include "analysis/counts/fold.h"

struct listing {
    struct row_writer writer;
    struct dso *dso;
    struct error *error;
};

static bool list_line(void *context, uint64_t start, uint64_t end, struct source_line line)
{
    (void)line;
    struct listing *listing = context;
    struct dso *dso = listing->dso;
    enum exec_mode mode = dso_is_32_bit(dso) ? EXEC_MODE_32 : EXEC_MODE_64;
    uint64_t first = dso_offset_of_linked(dso, start);
    struct code_bytes code = dso_code(dso, first);
    struct insn insn;
    for (uint64_t done = 0; !listing->error && done < end - start &&
                            insn_decode(code_bytes_skip(code, done), mode, &insn);
         done += insn.size) {
        struct instruction_count row = {
            .offset = first + done, .size = insn.size, .kind = (uint8_t)insn.kind};
        if (done == 0 || insn.kind == INSN_CONDITIONAL)
            listing->error = row_writer_add(&listing->writer, dso, row);
    }
    return !listing->error;
}

struct error *counts_add_unrun(struct counts *counts, struct function_table *functions,
                               struct dso *dso)
{
    struct listing listing = {{counts, functions, .wants_lines = true}, .dso = dso};
    dso_visit_source_lines(dso, list_line, &listing);
    return listing.error;
}

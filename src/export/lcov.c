/*
 * Coverage, as a tracefile of lcov. See geninfo(1).
 *
 * In one function, a line ran as often as the most frequent of its instructions. Its copies in
 * other functions and binaries add to that.
 */
#include <inttypes.h>

#include "base/order.h"
#include "base/path.h"
#include "export/formats.h"

struct line_row {
    const char *file; /* A plain path. Equal names share a pointer. */
    const struct instruction_count *code;
};

struct entry {
    const struct instruction_count *head;
    uint64_t calls;
};

struct coverage {
    const struct counted *counted;
    VEC(struct line_row) rows; /* Sorted by file, line and function. */
    struct map plain_files;    /* Keyed by the address of a row's name. */
    struct interner names;
    const struct instruction_count **heads; /* Indexed by a function's index. */
    uint64_t *calls;                        /* Indexed like `heads`. */
    VEC(struct entry) entries;              /* Those of the file being written. */
};

/* The rows of one source file. */
struct source_file {
    const struct line_row *first;
    const struct line_row *end;
};

struct score {
    size_t found;
    size_t hit;
};

static void score_add(struct score *score, uint64_t count)
{
    score->found++;
    score->hit += count > 0;
}

static void write_score(struct text *text, const char *kind, struct score score)
{
    text_printf(text, "%sF:%zu\n%sH:%zu\n", kind, score.found, kind, score.hit);
}

static int compare_rows(const void *first, const void *second)
{
    const struct line_row *left = first, *right = second;
    const struct instruction_count *a = left->code, *b = right->code;
    if (left->file != right->file)
        return strcmp(left->file, right->file);
    return COMPARE(a->line, b->line) ?: function_compare(a->function, b->function) ?: COMPARE(a, b);
}

/* Returns a path without "..", so that a header has only one name. NULL if memory ran out. */
static const char *plain_file(struct coverage *coverage, const char *file)
{
    char *name = map_get(&coverage->plain_files, (uintptr_t)file);
    if (name)
        return name;
    struct text plain = {0};
    text_add_plain_path(&plain, file);
    text_add_char(&plain, '\0');
    name = plain.failed ? NULL : intern(&coverage->names, plain.data, 0, plain.size);
    text_deinit(&plain);
    return name && map_put(&coverage->plain_files, (uintptr_t)file, name) ? name : NULL;
}

static bool gather_rows(struct coverage *coverage)
{
    const struct counted *counted = coverage->counted;
    const struct counts *counts = &counted->tally->counts;
    vec_for_each (binary, &counts->modules) {
        if (!is_covered(binary->module, counted->options))
            continue;
        size_t end = counts_find(counts, binary->module, UINT64_MAX);
        for (size_t i = counts_find(counts, binary->module, 0); i < end; i++) {
            const struct instruction_count *row = &counts->instructions.items[i];
            if (!row->file)
                continue;
            const char *file = plain_file(coverage, row->file);
            if (!file || !vec_push(&coverage->rows, (struct line_row){file, row}))
                return false;
        }
    }
    vec_sort(&coverage->rows, compare_rows);
    return true;
}

/* A function that ran was entered at least once, even if the trace does not show it. */
static void count_calls(struct coverage *coverage)
{
    const struct aggregates *tally = coverage->counted->tally;
    vec_for_each (edge, &tally->profile.table.edges)
        coverage->calls[(*edge)->callee->index] += (*edge)->sum.calls;
    vec_for_each (row, &tally->counts.instructions) {
        if (row->count && !coverage->calls[row->function->index])
            coverage->calls[row->function->index] = 1;
    }
}

static int compare_entries(const void *first, const void *second)
{
    const struct entry *a = first, *b = second;
    return strcmp(a->head->function->name, b->head->function->name)
               ?: COMPARE(a->head->line, b->head->line);
}

/*
 * Lists a file's functions. Functions with the same name and line count as one, even if they are in
 * several binaries or are instances of a template.
 */
static bool gather_entries(struct coverage *coverage, struct source_file file)
{
    coverage->entries.count = 0;
    for (; file.first < file.end; file.first++) {
        const struct function *function = file.first->code->function;
        struct entry entry = {file.first->code, coverage->calls[function->index]};
        if (function->entry != NO_ENTRY && entry.head == coverage->heads[function->index] &&
            !vec_push(&coverage->entries, entry))
            return false;
    }
    vec_sort(&coverage->entries, compare_entries);

    struct entry *entries = coverage->entries.items;
    size_t kept = 0;
    for (size_t i = 0; i < coverage->entries.count; i++) {
        if (kept && compare_entries(&entries[kept - 1], &entries[i]) == 0)
            entries[kept - 1].calls += entries[i].calls;
        else
            entries[kept++] = entries[i];
    }
    coverage->entries.count = kept;
    return true;
}

/* lcov knows a function by its name alone, so an overload's gets its line. */
static void write_entry_name(const struct coverage *coverage, const struct entry *entry,
                             struct text *text)
{
    const char *name = entry->head->function->name;
    text_add_name(text, name, ",");
    if (entry > coverage->entries.items && strcmp(entry[-1].head->function->name, name) == 0)
        text_printf(text, "@%u", entry->head->line);
    text_add_char(text, '\n');
}

static void write_functions(const struct coverage *coverage, struct text *text)
{
    struct score score = {0};
    vec_for_each (entry, &coverage->entries) {
        text_printf(text, "FN:%u,", entry->head->line);
        write_entry_name(coverage, entry, text);
    }
    vec_for_each (entry, &coverage->entries) {
        text_printf(text, "FNDA:%" PRIu64 ",", entry->calls);
        write_entry_name(coverage, entry, text);
        score_add(&score, entry->calls);
    }
    write_score(text, "FN", score);
}

/*
 * Each conditional branch is a block of its line. Way 0 falls through, and way 1 is taken. Those of
 * a branch that was never reached have no count.
 */
static void write_branches(struct source_file file, struct text *text)
{
    struct score score = {0};
    for (uint32_t line = 0, block = 0; file.first < file.end; file.first++) {
        const struct instruction_count *row = file.first->code;
        if (row->kind != INSN_CONDITIONAL)
            continue;
        block = row->line == line ? block + 1 : 0;
        line = row->line;
        const uint64_t ways[] = {row->count - row->taken, row->taken};
        for (unsigned way = 0; way < ARRAY_SIZE(ways); way++) {
            text_printf(text, "BRDA:%u,%u,%u,", line, block, way);
            if (row->count)
                text_printf(text, "%" PRIu64 "\n", ways[way]);
            else
                text_add_string(text, "-\n");
            score_add(&score, ways[way]);
        }
    }
    write_score(text, "BR", score);
}

static void write_lines(struct source_file file, struct text *text)
{
    struct score score = {0};
    for (uint64_t sum = 0, most = 0; file.first < file.end;) {
        const struct instruction_count *row = (file.first++)->code;
        bool ends_line = file.first == file.end || file.first->code->line != row->line;
        most = MAX(most, row->count);
        if (ends_line || file.first->code->function != row->function) {
            sum += most;
            most = 0;
        }
        if (ends_line) {
            text_printf(text, "DA:%u,%" PRIu64 "\n", row->line, sum);
            score_add(&score, sum);
            sum = 0;
        }
    }
    write_score(text, "L", score);
}

static struct error *write_file(struct coverage *coverage, struct source_file file,
                                struct export_writer *output)
{
    struct text *text = &output->text;
    TRY_ALLOC(gather_entries(coverage, file));
    /* genhtml opens the file, so bytes that are not UTF-8 must stay as they are. */
    text_add_string(text, "TN:\nSF:");
    text_add_escaped(text, file.first->file);
    text_add_char(text, '\n');
    write_functions(coverage, text);
    write_branches(file, text);
    write_lines(file, text);
    text_add_string(text, "end_of_record\n");
    return export_writer_pass(output);
}

static struct error *write_files(struct coverage *coverage, struct export_writer *output)
{
    TRY_ALLOC(coverage->heads && coverage->calls && gather_rows(coverage));
    if (coverage->rows.count == 0) {
        return error_create("%s has source lines; build with -g, or name others with --binary",
                            coverage->counted->options->binaries.names.count
                                ? "none of those binaries"
                                : "no binary that ran, outside the system's folders,");
    }
    count_calls(coverage);

    const struct line_row *end = coverage->rows.items + coverage->rows.count;
    for (struct source_file file = {.end = coverage->rows.items}; file.end < end;) {
        for (file.first = file.end; file.end < end && file.end->file == file.first->file;)
            file.end++;
        TRY(write_file(coverage, file, output));
    }
    return NULL;
}

static struct error *write_lcov(const struct counted *counted, struct export_writer *output)
{
    TRY(check_binaries(counted));
    struct coverage coverage = {
        .counted = counted,
        .heads = find_function_heads(counted),
        .calls = calloc(function_table_count(counted->functions) + 1, sizeof(uint64_t)),
    };
    struct error *error = write_files(&coverage, output);
    vec_deinit(&coverage.rows);
    map_deinit(&coverage.plain_files);
    interner_deinit(&coverage.names);
    vec_deinit(&coverage.entries);
    free(coverage.heads);
    free(coverage.calls);
    return error;
}

const struct export_format lcov_format = {
    .name = "lcov",
    .options = EXPORT_BINARY,
    .calls = CALLS_BY_CALLER,
    .needs_counts = true,
    .needs_unrun = true,
    .counts = {.lines = true},
    .write = write_lcov,
};

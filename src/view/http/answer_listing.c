/* A function's instructions, and the text of its lines. Only debug information names the files. */
#include "render/answers.h"
#include "view/http/answers.h"

enum {
    CONTEXT_LINES = 3,
    LONGEST_SHOWN_GAP = 40, /* More lines than this without code are another function's. */
    LONGEST_LINE = 400,     /* This is in bytes. */
};

struct listing_writer {
    struct json *json;
    const struct overview *overview;
    const call_sites *sites;
    struct source_files *sources;
    struct dso *dso;
    VEC(struct source_line) lines; /* Those of the rows, sorted by file. */
    VEC(const char *) files;       /* Sorted likewise. */
    struct text text;
};

static int compare_lines(const void *first, const void *second)
{
    const struct source_line *a = first, *b = second;
    return strcmp(a->file, b->file) ?: COMPARE(a->line, b->line);
}

static bool has_line(struct source_line line)
{
    return line.file && line.line;
}

static void write_source_line(struct listing_writer *writer, struct source_line line, bool has_code)
{
    const struct recording *recording = writer->overview->job.recording;
    const char *source = source_files_find(writer->sources, recording, writer->dso, line);
    if (!source && !has_code)
        return;
    writer->text.size = 0;
    if (source) {
        size_t size = strcspn(source, "\r\n");
        text_add_lines(&writer->text, source, MIN(size, (size_t)LONGEST_LINE));
        text_add_string(&writer->text, size > LONGEST_LINE ? "..." : "");
    }
    json_begin_array(writer->json, NULL);
    json_unsigned(writer->json, NULL, line.line);
    json_string(writer->json, NULL, source ? text_string(&writer->text) : NULL);
    json_end_array(writer->json);
}

static void write_context(struct listing_writer *writer, const char *file, uint64_t first,
                          uint64_t end)
{
    for (uint64_t number = first; number < MIN(end, (uint64_t)UINT32_MAX); number++)
        write_source_line(writer, (struct source_line){file, (unsigned)number}, false);
}

/* Writes one file's sorted lines, and those around them. */
static void write_file(struct listing_writer *writer, const struct source_line *lines, size_t count)
{
    writer->text.size = 0;
    text_add_escaped(&writer->text, lines->file);
    json_begin_object(writer->json, NULL);
    json_name(writer->json, "path", text_string(&writer->text), SHORT_NAME_SIZE);
    json_begin_array(writer->json, "lines");
    uint64_t next = 1;
    for (size_t i = 0; i < count; i++) {
        uint64_t number = lines[i].line;
        if (number < next)
            continue;
        if (i == 0 || number - next > LONGEST_SHOWN_GAP) {
            write_context(writer, lines->file, next, i ? next + CONTEXT_LINES : next);
            next = number - MIN(number - 1, (uint64_t)CONTEXT_LINES);
        }
        write_context(writer, lines->file, next, number);
        write_source_line(writer, lines[i], true);
        next = number + 1;
    }
    write_context(writer, lines->file, next, next + CONTEXT_LINES);
    json_end_array(writer->json);
    json_end_object(writer->json);
}

static struct error *write_files(struct listing_writer *writer, const struct code_listing *listing)
{
    vec_for_each (row, &listing->rows)
        TRY_ALLOC(!has_line(row->line) || vec_push(&writer->lines, row->line));
    vec_sort(&writer->lines, compare_lines);

    const struct source_line *lines = writer->lines.items;
    json_begin_array(writer->json, "files");
    for (size_t first = 0, end = 1; first < writer->lines.count; first = end++) {
        while (end < writer->lines.count && strcmp(lines[end].file, lines[first].file) == 0)
            end++;
        TRY_ALLOC(vec_push(&writer->files, lines[first].file));
        write_file(writer, &lines[first], end - first);
    }
    json_end_array(writer->json);
    return NULL;
}

static void write_disassembly(struct listing_writer *writer, const struct code_row *row)
{
    const struct listed_instruction *instruction = row->instruction;
    writer->text.size = 0;
    if (instruction->code.size)
        insn_disassemble(instruction->code, row->host->mode, instruction->address, &writer->text);
    else
        text_add_string(&writer->text, "(its bytes are unknown)");
    if (instruction->target)
        text_printf(&writer->text, " <%s>", short_name(instruction->target).text);
    json_string(writer->json, NULL, text_string(&writer->text));
}

/* Says where an instruction of an inlined callee comes from. */
static void write_origin(struct listing_writer *writer, const struct code_row *row)
{
    struct source_line line = row->instruction->line;
    writer->text.size = 0;
    if (row->callee)
        text_add_string(&writer->text, short_name(row->callee->plain_name).text);
    if (row->callee && has_line(line)) {
        const char *slash = strrchr(line.file, '/');
        text_add_string(&writer->text, ", ");
        text_add_escaped(&writer->text, slash ? slash + 1 : line.file);
        text_printf(&writer->text, ":%u", line.line);
    }
    json_name(writer->json, NULL, text_string(&writer->text), SHORT_NAME_SIZE);
}

static void write_row(struct listing_writer *writer, const struct code_row *row)
{
    struct json *json = writer->json;
    const struct listed_instruction *instruction = row->instruction;
    const char **files = writer->files.items;
    json_begin_array(json, NULL);
    json_address(json, NULL, instruction->address);
    write_disassembly(writer, row);
    json_unsigned(json, NULL, instruction->count);
    json_unsigned(json, NULL, instruction->busy);
    json_signed(json, NULL,
                has_line(row->line) ? (int64_t)PARTITION_POINT(i, writer->files.count,
                                                               strcmp(files[i], row->line.file) < 0)
                                    : -1);
    json_unsigned(json, NULL, row->line.line);
    write_origin(writer, row);

    struct insn insn;
    if (instruction->kind == INSN_CONDITIONAL &&
        insn_decode(instruction->code, row->host->mode, &insn)) {
        json_unsigned(json, NULL, instruction->taken);
        uint64_t next = instruction->address + insn.size;
        json_address(json, NULL, next + (uint64_t)(int64_t)insn.displacement);
        json_address(json, NULL, next);
    }
    json_end_array(json);
}

/* Writes what the row's calls cost, if it made any. */
static void write_call_site(struct listing_writer *writer, const struct code_row *row)
{
    const struct listed_instruction *instruction = row->instruction;
    struct insn insn;
    if (!instruction->count || !insn_decode(instruction->code, row->host->mode, &insn))
        return;
    const struct call_site *site = call_sites_find(writer->sites, row->host->function->module,
                                                   instruction->offset + insn.size);
    if (!site)
        return;
    json_begin_array(writer->json, NULL);
    json_address(writer->json, NULL, instruction->address);
    json_unsigned(writer->json, NULL, site->instructions);
    json_unsigned(writer->json, NULL, site->time);
    json_unsigned(writer->json, NULL, overview_rank(writer->overview, site->callee));
    json_unsigned(writer->json, NULL, site->has_other_callees);
    json_end_array(writer->json);
}

static void write_hosts(struct listing_writer *writer, const struct code_listing *listing)
{
    size_t next = 0;
    json_begin_array(writer->json, "hosts");
    vec_for_each (host, &listing->hosts) {
        json_begin_object(writer->json, NULL);
        json_name(writer->json, "name", host->function->name, SHORT_NAME_SIZE);
        json_begin_array(writer->json, "instructions");
        for (; next < listing->rows.count && listing->rows.items[next].host == host; next++)
            write_row(writer, &listing->rows.items[next]);
        json_end_array(writer->json);
        json_end_object(writer->json);
    }
    json_end_array(writer->json);
    json_unsigned(writer->json, "hostsLeftOut", listing->hosts_left_out);
    json_begin_array(writer->json, "calls");
    vec_for_each (row, &listing->rows)
        write_call_site(writer, row);
    json_end_array(writer->json);
}

struct error *answer_listing(struct json *json, const struct overview *overview,
                             const struct code_counts *counts, const struct function *function,
                             struct source_files *sources)
{
    struct listing_writer writer = {.json = json,
                                    .overview = overview,
                                    .sites = &counts->sites,
                                    .sources = sources,
                                    .dso = function->module->dso};
    struct code_listing listing;
    struct error *error =
        code_listing_init(overview, counts, function, &listing) ?: write_files(&writer, &listing);
    if (!error)
        write_hosts(&writer, &listing);
    json->text->failed |= writer.text.failed || sources->failed;
    code_listing_deinit(&listing);
    vec_deinit(&writer.lines);
    vec_deinit(&writer.files);
    text_deinit(&writer.text);
    return error;
}

#include <inttypes.h>

#include "analysis/annotate/annotation.h"
#include "render/answers.h"
#include "render/grid.h"
#include "render/source_files.h"
#include "render/terminal.h"

enum {
    MOST_SHOWN_ADDRESSES = 3
};

static const struct grid_column columns[] = {
    {"count", GRID_NUMBER, 0},   {"taken", GRID_NUMBER, 0}, {"samples", GRID_NUMBER, 0},
    {"address", GRID_NUMBER, 0}, {"", GRID_TEXT, 0},
};

struct printer {
    const struct recording *recording;
    struct source_files sources;
    struct grid grid;
    struct text line;
    bool has_counts;
};

/* Adds the printer's line as a row of its own, and empties the line. */
static void add_remark(struct printer *printer, enum style style)
{
    for (size_t i = 1; i < ARRAY_SIZE(columns); i++)
        grid_add(&printer->grid, "");
    printer->grid.style = style;
    grid_add(&printer->grid, text_string(&printer->line));
    printer->grid.style = STYLE_PLAIN;
    printer->line.size = 0;
}

static void add_source(struct printer *printer, struct dso *dso, struct source_line line)
{
    const char *slash = strrchr(line.file, '/');
    text_printf(&printer->line, "%s:%u", slash ? slash + 1 : line.file, line.line);
    const char *source = source_files_find(&printer->sources, printer->recording, dso, line);
    if (source) {
        text_add_string(&printer->line, "  ");
        source_text_add(&printer->line, source);
    }
    add_remark(printer, STYLE_GOOD);
}

static void add_addresses(struct printer *printer, const struct sample_group *group)
{
    uint64_t lowest = UINT64_MAX, highest = 0;
    for (size_t i = 0; i < group->address_count; i++) {
        lowest = MIN(lowest, group->addresses[i].address);
        highest = MAX(highest, group->addresses[i].address);
    }
    for (size_t i = 0; highest && i < MIN(group->address_count, (size_t)MOST_SHOWN_ADDRESSES);
         i++) {
        text_printf(&printer->line, "        %s at %#" PRIx64,
                    human_count(group->addresses[i].count).text, group->addresses[i].address);
        add_remark(printer, STYLE_WARNING);
    }
    if (group->address_count > MOST_SHOWN_ADDRESSES) {
        text_printf(&printer->line, "        %s addresses in all, %#" PRIx64 " to %#" PRIx64,
                    human_count(group->address_count).text, lowest, highest);
        add_remark(printer, STYLE_WARNING);
    }
}

static void add_samples(struct printer *printer, const struct listed_instruction *instruction)
{
    for (struct sample_group group = {0}; sample_group_next(instruction, &group);) {
        text_printf(&printer->line, "      %s of %s", human_count(group.count).text,
                    group.addresses->event->name);
        if (group.weight)
            text_printf(&printer->line, ", mean weight %" PRIu64, group.weight / group.count);
        add_remark(printer, STYLE_WARNING);
        add_addresses(printer, &group);
    }
}

static void add_instruction(struct printer *printer, const struct listing *listing,
                            const struct listed_instruction *instruction)
{
    struct grid *grid = &printer->grid;
    uint64_t samples = 0;
    for (size_t i = 0; i < instruction->sample_count; i++)
        samples += instruction->samples[i].count;
    bool has_rate = instruction->kind == INSN_CONDITIONAL && instruction->count;

    grid->style = instruction->count || !printer->has_counts ? STYLE_PLAIN : STYLE_FAINT;
    grid_add(grid, printer->has_counts ? human_count(instruction->count).text : "");
    grid_add(grid, has_rate ? human_share(instruction->taken, instruction->count).text : "");
    grid_add(grid, samples ? human_count(samples).text : "");
    grid_printf(grid, "%" PRIx64, instruction->address);
    text_add_string(&printer->line,
                    instruction->code.size ? "    " : "    (its bytes are unknown)");
    if (instruction->code.size)
        insn_disassemble(instruction->code, listing->mode, instruction->address, &printer->line);
    if (instruction->target)
        text_printf(&printer->line, " <%s>", instruction->target);
    grid_add(grid, text_string(&printer->line));
    printer->line.size = 0;
    grid->style = STYLE_PLAIN;
    add_samples(printer, instruction);
}

static bool is_same_line(struct source_line a, struct source_line b)
{
    return a.line == b.line && (!a.line || strcmp(a.file, b.file) == 0);
}

static void add_listing(struct printer *printer, const struct listing *listing)
{
    struct source_line shown = {0};
    vec_for_each (instruction, &listing->instructions) {
        if (instruction->is_cold &&
            (instruction == listing->instructions.items || !instruction[-1].is_cold)) {
            text_add_string(&printer->line, "cold part");
            add_remark(printer, STYLE_HEADING);
            shown = (struct source_line){0};
        }
        if (instruction->line.line && !is_same_line(instruction->line, shown))
            add_source(printer, listing->function->module->dso, instruction->line);
        shown = instruction->line;
        add_instruction(printer, listing, instruction);
    }
}

struct error *annotation_write_text(const void *state, const struct answer_context *context,
                                    struct text *out)
{
    const struct annotation *annotation = state;
    struct printer printer = {context->recording, .grid = {.columns = columns, ARRAY_SIZE(columns)},
                              .has_counts = annotation->has_counts};
    vec_for_each (listing, &annotation->listings) {
        if (listing != annotation->listings.items)
            text_add_char(out, '\n');
        if (annotation->has_counts)
            text_printf(&printer.line, "%s instruction%s executed",
                        human_count(listing->executed).text, plural(listing->executed));
        else
            text_add_string(&printer.line, "samples only, as the trace lacks branches");
        terminal_say(context->terminal, STYLE_HEADING, out, "%s%s%s (%s): %s",
                     listing->inlined ? listing->inlined->name : "", listing->inlined ? " in " : "",
                     listing->function->name, listing->function->module->name,
                     text_string(&printer.line));
        printer.line.size = 0;
        text_add_char(out, '\n');
        add_listing(&printer, listing);
        grid_print(&printer.grid, context->terminal, out);
    }
    out->failed |= printer.line.failed || printer.sources.failed;
    text_deinit(&printer.line);
    source_files_deinit(&printer.sources);
    return NULL;
}

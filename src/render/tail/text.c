#include <inttypes.h>

#include "render/grid.h"
#include "render/source_files.h"
#include "render/tail/words.h"
#include "render/terminal.h"

enum {
    DEEPEST_INDENT = 16,
    STACK_ENDS = 32, /* Of a deeper stack, only so many frames are shown at each end. */
};

struct printer {
    const struct terminal *terminal;
    struct text *out;
    const struct recording *recording;
    struct source_files sources;
    struct text scratch;
    bool shows_inlined;
};

static const char *format_line(struct printer *printer, const struct location *location)
{
    printer->scratch.size = 0;
    if (location->line.line) {
        text_add_escaped(&printer->scratch, location->line.file);
        text_printf(&printer->scratch, ":%u", location->line.line);
    }
    return text_string(&printer->scratch);
}

/* Formats a source line without its folder, which the stack shows. */
static const char *format_short_line(struct printer *printer, const struct location *location)
{
    const char *line = format_line(printer, location);
    const char *slash = strrchr(line, '/');
    return slash ? slash + 1 : line;
}

static const char *format_code(struct printer *printer, const struct tail_instruction *instruction)
{
    printer->scratch.size = 0;
    if (instruction->code.size) {
        insn_disassemble(instruction->code, instruction->mode, instruction->location.address,
                         &printer->scratch);
    }
    return text_string(&printer->scratch);
}

static void write_location(struct printer *printer, enum style style, const char *lead,
                           const struct location *location)
{
    const struct function *function = location->function;
    const char *line = format_line(printer, location);
    terminal_say(printer->terminal, style, printer->out, "  %s %s%s%s (%s)", lead, function->name,
                 *line ? " at " : "", line, function->module->name);
    const char *source = source_files_find(&printer->sources, printer->recording,
                                           function->module->dso, location->line);
    if (!source)
        return;
    printer->scratch.size = 0;
    source_text_add(&printer->scratch, source);
    terminal_say(printer->terminal, STYLE_PLAIN, printer->out, "    %u | %s", location->line.line,
                 text_string(&printer->scratch));
}

static void write_returner(struct printer *printer, enum style style,
                           const struct location *returner)
{
    if (returner->function)
        write_location(printer, style, "whose frame went by tail call to", returner);
}

static void write_ending(struct printer *printer, const struct thread_tail *thread)
{
    const struct ending *ending = &thread->ending;
    bool has_crashed = ending->verdict == VERDICT_CRASH;
    enum style style = has_crashed                          ? STYLE_BAD
                       : ending->verdict == VERDICT_UNKNOWN ? STYLE_WARNING
                                                            : STYLE_HEADING;
    struct text *line = &printer->scratch;
    line->size = 0;
    text_printf(line, "%s %" PRId32 " (%s", has_crashed ? "CRASH: thread" : "Thread",
                thread->thread.tid, thread->thread.name);
    if (thread->thread.pid != thread->thread.tid)
        text_printf(line, ", process %" PRId32, thread->thread.pid);
    if (thread->cpu != -1)
        text_printf(line, ", CPU %" PRId32, thread->cpu);
    text_add_string(line, ") ");
    ending_describe(ending, line);
    terminal_say(printer->terminal, style, printer->out, "%s", text_string(line));
    if (ending->verdict == VERDICT_NO_CRASH || ending->kind == ENDING_KILLED)
        return;

    write_location(printer, style, "in", &ending->location);
    write_returner(printer, style, &ending->returner);
    if (ending->instruction.code.size) {
        terminal_say(printer->terminal, STYLE_PLAIN, printer->out, "    %#" PRIx64 ": %s",
                     ending->instruction.location.address,
                     format_code(printer, &ending->instruction));
    }
    if (ending->caller.function)
        write_location(printer, style, "called from", &ending->caller);
    if (ending->stray_return.function)
        write_location(printer, style, "after a return that did not go to its caller, in",
                       &ending->stray_return);
    write_returner(printer, style, &ending->stray_returner);
}

/* Adds a cell that shows the time only if it has changed. */
static void add_time(struct grid *grid, uint64_t time, uint64_t *shown)
{
    grid_add(grid, time != *shown ? human_timestamp(time).text : "");
    *shown = time;
}

static void add_gap(struct grid *grid, size_t columns_before, size_t columns_after)
{
    for (size_t i = 0; i < columns_before + 1 + columns_after; i++) {
        grid->style = i == columns_before ? STYLE_WARNING : STYLE_PLAIN;
        grid_add(grid, i == columns_before ? "(gap)" : "");
    }
}

static void write_list(struct printer *printer, const char *heading, struct grid *grid)
{
    if (!grid->cells.count)
        return;
    text_add_char(printer->out, '\n');
    terminal_say(printer->terminal, STYLE_HEADING, printer->out, "  %s", heading);
    grid_print(grid, printer->terminal, printer->out);
}

static void write_calls(struct printer *printer, const struct thread_tail *thread)
{
    static const struct grid_column columns[] = {
        {"time", GRID_NUMBER, 2}, {"function", GRID_NAME, 0}, {"called from", GRID_NAME, 1},
        {"at", GRID_PATH, 0},     {"", GRID_WHOLE, 3},
    };
    int32_t outermost = INT32_MAX;
    vec_for_each (call, &thread->calls)
        outermost = call->callee ? MIN(outermost, call->level) : outermost;

    struct grid grid = {columns, ARRAY_SIZE(columns), .indent = 4};
    uint64_t time = 0;
    vec_for_each (call, &thread->calls) {
        add_time(&grid, call->time, &time);
        if (!call->callee) {
            add_gap(&grid, 0, 3);
            continue;
        }
        grid_printf(&grid, "%*s%s", MIN(call->level - outermost, DEEPEST_INDENT), "",
                    call->callee->name);
        grid_add(&grid, call->site.function ? call->site.function->name : "");
        grid_add(&grid, format_short_line(printer, &call->site));
        grid_add(&grid, call->flags & FRAME_TAIL_CALLED  ? "tail call"
                        : call->flags & FRAME_INTERRUPTS ? "interrupts"
                                                         : "");
    }
    write_list(printer, "Last calls, the oldest first", &grid);
}

static void write_instructions(struct printer *printer, const struct thread_tail *thread)
{
    static const struct grid_column columns[] = {
        {"time", GRID_NUMBER, 2}, {"address", GRID_NUMBER, 1},   {"function", GRID_NAME, 0},
        {"at", GRID_PATH, 0},     {"instruction", GRID_TEXT, 0},
    };
    struct grid grid = {columns, ARRAY_SIZE(columns), .indent = 4};
    uint64_t time = 0;
    vec_for_each (instruction, &thread->instructions) {
        add_time(&grid, instruction->time, &time);
        if (!instruction->location.function) {
            add_gap(&grid, 1, 2);
            continue;
        }
        grid_printf(&grid, "%" PRIx64, instruction->location.address);
        grid_add(&grid, instruction->location.function->name);
        grid_add(&grid, format_short_line(printer, &instruction->location));
        grid_add(&grid, format_code(printer, instruction));
    }
    write_list(printer, "Last instructions, the oldest first", &grid);
}

static const char *remark_on(const struct tail_frame *frame)
{
    if (frame->flags & FRAME_SPANS_GAP)
        return "from before a gap";
    if (frame->flags & FRAME_INTERRUPTS)
        return "handler";
    return frame->flags & FRAME_TAIL_CALLED ? "tail call" : "";
}

/* Adds a row for each inlined call at a location. Returns it with the line of the outermost. */
static struct location add_inlined_frames(struct printer *printer, struct grid *grid,
                                          struct location location)
{
    struct dso *dso = location.function->module->dso;
    if (!dso || !printer->shows_inlined)
        return location;
    uint64_t until;
    const struct inlined_call *call = dso_find_inlined(dso, location.offset, &until);
    /* The location's own line may have been moved out of a system header. */
    if (call)
        location.line = dso_find_source_line(dso, location.offset);
    for (; call; call = call->outer) {
        grid_add(grid, "");
        grid_printf(grid, "%s" INLINED_MARK, call->function->name);
        grid_add(grid, format_line(printer, &location));
        grid_add(grid, location.function->module->name);
        grid_add(grid, "");
        location.line = dso_find_call_line(dso, call);
    }
    return location;
}

static void write_stack(struct printer *printer, const struct thread_tail *thread)
{
    static const struct grid_column columns[] = {
        {"", GRID_NUMBER, 0}, {"", GRID_NAME, 0},  {"", GRID_PATH, 0},
        {"", GRID_TEXT, 1},   {"", GRID_WHOLE, 0},
    };
    struct grid grid = {columns, ARRAY_SIZE(columns), .indent = 4};
    size_t depth = thread->stack.count;
    for (size_t i = 0; i < depth; i++) {
        if (i == STACK_ENDS && depth > 2 * STACK_ENDS + 1) {
            grid_add(&grid, "");
            grid_printf(&grid, "(%s more frames)", human_count(depth - 2 * STACK_ENDS).text);
            for (size_t column = 2; column < ARRAY_SIZE(columns); column++)
                grid_add(&grid, "");
            i = depth - STACK_ENDS;
        }
        const struct tail_frame *frame = &thread->stack.items[depth - 1 - i];
        struct location location = add_inlined_frames(printer, &grid, frame->location);
        grid_printf(&grid, "#%zu", i);
        grid_add(&grid, frame->location.function->name);
        grid_add(&grid, format_line(printer, &location));
        grid_add(&grid, frame->location.function->module->name);
        grid_add(&grid, remark_on(frame));
    }
    write_list(printer, stack_is_partial(thread) ? "Final stack (partial)" : "Final stack", &grid);
    if (!thread->has_bottom && !thread->ending.stray_return.function) {
        terminal_say(printer->terminal, STYLE_FAINT, printer->out, "    ... %s",
                     thread->is_wholly_decoded
                         ? "the callers are from before the thread's trace begins"
                         : "the callers are from before this stretch; see --full-stack");
    }
}

struct error *tail_write_text(const void *state, const struct answer_context *context,
                              struct text *out)
{
    const struct tail *tail = state;
    struct printer printer = {context->terminal, out, .recording = context->recording,
                              .shows_inlined = !tail->wanted.hides_inlined};
    if (!tail->threads.count)
        terminal_say(context->terminal, STYLE_PLAIN, out, "No instruction was decoded.");
    vec_for_each (thread, &tail->threads) {
        if (thread != tail->threads.items)
            text_add_char(out, '\n');
        write_ending(&printer, thread);
        write_calls(&printer, thread);
        write_instructions(&printer, thread);
        write_stack(&printer, thread);
    }

    /* Repeat a crash, since the other threads have pushed it off the screen. */
    vec_for_each (thread, &tail->threads) {
        if (tail->threads.count > 1 && thread->ending.verdict != VERDICT_NO_CRASH) {
            text_add_char(out, '\n');
            write_ending(&printer, thread);
        }
    }
    out->failed |= printer.scratch.failed || printer.sources.failed;
    text_deinit(&printer.scratch);
    source_files_deinit(&printer.sources);
    return NULL;
}

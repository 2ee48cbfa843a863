#include "render/tail/words.h"

enum {
    SCHEMA_VERSION = 1
};

/* Adds the members that describe a location to the object that is open. */
static void add_location_members(struct json *json, const struct location *location)
{
    document_add_function(json, location->function);
    if (location->address)
        json_address(json, "address", location->address);
    else
        json_null(json, "address");
    json_string(json, "file", location->line.file);
    document_add_known(json, "line", location->line.line);
}

static void add_location(struct json *json, const char *key, const struct location *location)
{
    if (!location->function) {
        json_null(json, key);
        return;
    }
    json_begin_object(json, key);
    add_location_members(json, location);
    json_end_object(json);
}

static void add_code(struct json *json, const struct tail_instruction *instruction)
{
    struct text code = {0};
    if (instruction->code.size)
        insn_disassemble(instruction->code, instruction->mode, instruction->location.address,
                         &code);
    document_add_text(json, "instruction", &code);
}

static void add_ending(struct json *json, const struct ending *ending,
                       const struct pass_totals *totals)
{
    json_begin_object(json, "ending");
    json_string(json, "kind", ending_key(ending->kind));
    json_bool(json, "crashed", ending->verdict == VERDICT_CRASH);
    json_string(json, "verdict", verdict_key(ending->verdict));
    document_add_if(json, "exit_status", ending->process.has_exited, ending->process.status);
    struct text signal = {0};
    if (ending->process.signal)
        signal_describe(ending->process.signal, &signal);
    document_add_text(json, "signal", &signal);
    struct text description = {0};
    ending_describe(ending, &description);
    document_add_text(json, "description", &description);
    document_add_time(json, "time_ns", totals, ending->time);
    add_location_members(json, &ending->location);
    add_code(json, &ending->instruction);
    if (ending->has_target)
        json_address(json, "target", ending->target);
    else
        json_null(json, "target");
    add_location(json, "caller", &ending->caller);
    add_location(json, "returned_in", &ending->returner);
    add_location(json, "stray_return", &ending->stray_return);
    add_location(json, "stray_returned_in", &ending->stray_returner);
    json_end_object(json);
}

static const char *kind_of_entry(uint32_t flags)
{
    if (flags & FRAME_FOUND)
        return "unseen";
    if (flags & FRAME_TAIL_CALLED)
        return "tail_call";
    return flags & FRAME_INTERRUPTS ? "interrupt" : "call";
}

static void add_calls(struct json *json, const struct thread_tail *thread,
                      const struct pass_totals *totals)
{
    json_begin_array(json, "calls");
    vec_for_each (call, &thread->calls) {
        json_begin_object(json, NULL);
        json_string(json, "kind", call->callee ? kind_of_entry(call->flags) : "gap");
        document_add_time(json, "time_ns", totals, call->time);
        if (call->callee) {
            document_add_function(json, call->callee);
            json_signed(json, "level", call->level);
            add_location(json, "from", &call->site);
        }
        json_end_object(json);
    }
    json_end_array(json);
}

static void add_instructions(struct json *json, const struct thread_tail *thread,
                             const struct pass_totals *totals)
{
    json_begin_array(json, "instructions");
    vec_for_each (instruction, &thread->instructions) {
        json_begin_object(json, NULL);
        json_string(json, "kind", instruction->location.function ? "instruction" : "gap");
        document_add_time(json, "time_ns", totals, instruction->time);
        if (instruction->location.function) {
            add_location_members(json, &instruction->location);
            add_code(json, instruction);
        }
        json_end_object(json);
    }
    json_end_array(json);
}

static void add_stack(struct json *json, const struct thread_tail *thread)
{
    json_bool(json, "stack_is_partial", stack_is_partial(thread));
    json_begin_array(json, "stack");
    for (size_t i = thread->stack.count; i-- > 0;) {
        const struct tail_frame *frame = &thread->stack.items[i];
        json_begin_object(json, NULL);
        add_location_members(json, &frame->location);
        json_string(json, "entered_by", kind_of_entry(frame->flags));
        json_bool(json, "spans_gap", frame->flags & FRAME_SPANS_GAP);
        json_end_object(json);
    }
    json_end_array(json);
}

struct error *tail_write_json(const void *state, const struct answer_context *context,
                              struct text *out)
{
    const struct tail *tail = state;
    struct json json = document_begin(out, "tail", SCHEMA_VERSION, context->totals);
    json.line_depth = 4;
    json_unsigned(&json, "decoded_bytes", tail->decoded_bytes);
    json_unsigned(&json, "total_bytes", tail->total_bytes);
    json_begin_array(&json, "threads");
    vec_for_each (thread, &tail->threads) {
        json_begin_object(&json, NULL);
        document_add_id(&json, "pid", thread->thread.pid);
        document_add_id(&json, "tid", thread->thread.tid);
        json_string(&json, "name", thread->thread.name);
        document_add_id(&json, "cpu", thread->cpu);
        document_add_time(&json, "end_ns", context->totals, thread->last_time);
        add_ending(&json, &thread->ending, context->totals);
        add_calls(&json, thread, context->totals);
        add_instructions(&json, thread, context->totals);
        add_stack(&json, thread);
        json_end_object(&json);
    }
    json_end_array(&json);
    document_end(&json);
    return NULL;
}

/* The start of a line: who, when and what. */
#include <inttypes.h>

#include "output/script/printer.h"

enum {
    COMM_WIDTH = 16,
    ID_WIDTH = 5,
    MISC_WIDTH = 6,
    PERIOD_WIDTH = 10,
};

static void write_comm(struct text *out, const struct thread_view *thread, int width)
{
    size_t start = out->size;
    if (thread->comm) {
        text_add_string(out, thread->comm);
    } else {
        text_add_char(out, ':');
        text_add_signed(out, thread->tid, 0);
    }
    text_pad(out, start, width);
    text_add_char(out, ' ');
}

static void write_ids(struct text *out, const struct thread_view *thread, field_set fields)
{
    text_add_signed(out, fields & FIELD(PID) ? thread->pid : thread->tid, ID_WIDTH);
    if (fields & FIELD(PID) && fields & FIELD(TID)) {
        text_add_char(out, '/');
        text_add_signed(out, thread->tid, -ID_WIDTH);
    }
    text_add_char(out, ' ');
}

static void write_cpu(struct text *out, int32_t cpu)
{
    text_add_string(out, cpu < 0 ? "[-" : "[");
    text_add_zero_padded(out, (uint64_t)llabs(cpu), cpu < 0 ? 2 : 3);
    text_add_string(out, "] ");
}

/* perf fills in `misc` only for the samples that it reads from the file. */
static void write_misc(struct text *out, const struct sample *sample)
{
    static const char *const letters[] = {"", "K", "U", "KUH", "G", "KGg", "UG", "KUHGg"};
    bool is_read = sample->kind == SAMPLE_RECORDED && !sample->detail->step;
    text_add_padded(out, letters[is_read ? sample_mode(sample) : 0], -MISC_WIDTH);
}

static void write_time(struct text *out, uint64_t time, bool nanoseconds)
{
    uint64_t fraction = time % NANOSECONDS_PER_SECOND;
    text_add_unsigned(out, time / NANOSECONDS_PER_SECOND, 5);
    text_add_char(out, '.');
    text_add_zero_padded(out, nanoseconds ? fraction : fraction / 1000, nanoseconds ? 9 : 6);
    text_add_string(out, ": ");
}

void write_head(struct text *out, const struct script_layout *layout, const struct sample *sample)
{
    const struct event_layout *event = layout_of(layout, sample);
    const struct origin *origin = sample->origin;
    field_set fields = event->fields;

    if (fields & FIELD(COMM))
        write_comm(out, &origin->thread, event->shows_call_chain ? 0 : COMM_WIDTH);
    if (fields & (FIELD(PID) | FIELD(TID)))
        write_ids(out, &origin->thread, fields);
    if (fields & FIELD(CPU))
        write_cpu(out, origin->cpu);
    if (fields & FIELD(MISC))
        write_misc(out, sample);
    if (fields & FIELD(TIME))
        write_time(out, origin->time, layout->options->nanoseconds);
    if (fields & FIELD(PERIOD)) {
        text_add_unsigned(out, sample->detail ? sample->detail->fields.period : 1, PERIOD_WIDTH);
        text_add_char(out, ' ');
    }
    if (fields & FIELD(EVENT)) {
        text_add_padded(out, event->name, layout->name_width);
        text_add_string(out, ": ");
    }
}

static const char *branch_name(uint32_t flags)
{
    if (!(flags & FLOW_BRANCH))
        return NULL;
    switch (flags & ~(uint32_t)FLOW_BRANCH) {
    case 0:
        return "jmp";
    case FLOW_CONDITIONAL:
        return "jcc";
    case FLOW_CALL:
        return "call";
    case FLOW_RETURN:
        return "return";
    case FLOW_CALL | FLOW_INTERRUPT:
        return "int";
    case FLOW_RETURN | FLOW_INTERRUPT:
        return "iret";
    case FLOW_CALL | FLOW_SYSTEM:
        return "syscall";
    case FLOW_RETURN | FLOW_SYSTEM:
        return "sysret";
    case FLOW_CALL | FLOW_VM_ENTRY:
        return "vmentry";
    case FLOW_CALL | FLOW_VM_EXIT:
        return "vmexit";
    case FLOW_ASYNC:
        return "async";
    case FLOW_CALL | FLOW_ASYNC | FLOW_INTERRUPT:
        return "hw int";
    case FLOW_ABORT:
        return "tx abrt";
    case FLOW_TRACE_BEGIN:
        return "tr strt";
    case FLOW_TRACE_END:
        return "tr end";
    default:
        return NULL;
    }
}

static void write_letters(struct text *out, uint32_t flags)
{
    static const char letters[] = "bcrosyiABExghDt";
    for (unsigned bit = 0; letters[bit]; bit++) {
        if (flags >> bit & 1)
            text_add_char(out, letters[bit]);
    }
}

/* A name and the state in brackets where there is a name, else a letter for each flag. */
static void write_flags(struct text *out, uint32_t flags)
{
    enum {
        NAME_WIDTH = 15,
        STATE_WIDTH = 6
    };
    uint32_t state = flags & (FLOW_IN_TRANSACTION | FLOW_INTERRUPTS_OFF | FLOW_INTERRUPTS_TOGGLED);
    uint32_t kind = flags & ~state;
    const char *edge = "";
    const char *name = branch_name(kind);
    if (!name && (name = branch_name(kind & ~(uint32_t)FLOW_TRACE_BEGIN)))
        edge = "tr strt ";
    else if (!name && (name = branch_name(kind & ~(uint32_t)FLOW_TRACE_END)))
        edge = "tr end  ";

    size_t start = out->size;
    if (!name) {
        write_letters(out, flags);
        return;
    }
    text_add_string(out, edge);
    text_add_string(out, name);
    if (state) {
        text_pad(out, start, -NAME_WIDTH);
        start = out->size;
        text_add_char(out, '(');
        write_letters(out, state);
        text_add_char(out, ')');
        text_pad(out, start, STATE_WIDTH);
    }
}

void print_flags(struct printer *printer, uint16_t flags)
{
    struct text *out = printer->out;
    struct flags_text *cached = &printer->flags[(flags ^ flags >> 6) % FLAGS_CACHE_SIZE];
    if (likely(cached->flags == flags && cached->text[0])) {
        text_add(out, cached->text, FLAGS_TEXT_SIZE);
        return;
    }

    size_t start = out->size;
    text_add_string(out, "  ");
    write_flags(out, flags);
    text_pad(out, start, -FLAGS_TEXT_SIZE);
    if (!out->failed) {
        cached->flags = flags;
        memcpy(cached->text, out->data + start, FLAGS_TEXT_SIZE);
    }
}

void write_error(struct text *out, const struct sample *sample)
{
    static const char *const messages[] = {
        [TRACE_ERROR_INTERNAL] = "Internal error",
        [TRACE_ERROR_BAD_PACKET] = "Bad packet",
        [TRACE_ERROR_NO_INSTRUCTION] = "Failed to get instruction",
        [TRACE_ERROR_MISMATCH] = "Trace doesn't match instruction",
        [TRACE_ERROR_OVERFLOW] = "Overflow packet",
        [TRACE_ERROR_LOST] = "Lost trace data",
        [TRACE_ERROR_ENDLESS_LOOP] = "Never-ending loop (refer perf config intel-pt.max-loops)",
        [TRACE_ERROR_EMULATED_PTWRITE] = "Broken emulated ptwrite",
    };
    const struct origin *origin = sample->origin;
    enum trace_error error = sample->detail->step->error;

    text_printf(out, " instruction trace error type 1 time %" PRIu64,
                origin->time / NANOSECONDS_PER_SECOND);
    if (origin->time)
        text_printf(out, ".%09" PRIu64, origin->time % NANOSECONDS_PER_SECOND);
    text_printf(out, " cpu %d pid %d tid %d ip %#" PRIx64 " code %d: %s\n", origin->cpu,
                origin->thread.pid, origin->thread.tid, sample->ip, (int)error, messages[error]);
}

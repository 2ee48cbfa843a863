/* The start of a line: who, when and what. */
#include "perf/header/header.h"
#include "perf/script/printer.h"

#define TIME_SUFFIX ": "

enum {
    COMM_WIDTH = 16,
    LATENCY_COMM_WIDTH = 8,
    ID_WIDTH = 5,
    CPU_WIDTH = 3,
    MISC_WIDTH = 6,
    PERIOD_WIDTH = 10,
};

static void write_comm(struct text *out, const struct line_start *line, bool is_latency_format)
{
    struct thread_name buffer;
    const char *name = thread_name(line->named, &buffer);
    if (is_latency_format)
        text_printf(out, "%*.*s", LATENCY_COMM_WIDTH, LATENCY_COMM_WIDTH, name);
    else
        text_add_padded(out, name, line->event->shows_call_chain ? 0 : COMM_WIDTH);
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

static void write_cpu(struct text *out, int32_t cpu, bool is_latency_format)
{
    if (is_latency_format) {
        text_add_signed(out, cpu, CPU_WIDTH);
        text_add_char(out, ' ');
        return;
    }
    text_add_string(out, cpu < 0 ? "[-" : "[");
    text_add_zero_padded(out, (uint64_t)llabs(cpu), CPU_WIDTH - (cpu < 0));
    text_add_string(out, "] ");
}

/* One bit of `misc` has a meaning for each type of record. */
static const char *own_misc_letters(const struct perf_record *record)
{
    if (!(record->misc & PERF_RECORD_MISC_MMAP_DATA))
        return "";
    switch (record->type) {
    case PERF_RECORD_MMAP:
    case PERF_RECORD_MMAP2:
        return "M";
    case PERF_RECORD_COMM:
        return "E";
    case PERF_RECORD_SWITCH:
    case PERF_RECORD_SWITCH_CPU_WIDE:
        return record->misc & PERF_RECORD_MISC_SWITCH_OUT_PREEMPT ? "Sp" : "S";
    default:
        return "";
    }
}

/* perf fills in `misc` only for what it reads from the file. */
static void write_misc(struct text *out, const struct perf_record *record)
{
    static const char *const modes[] = {"", "K", "U", "KUH", "G", "KGg", "UG", "KUHGg"};
    size_t start = out->size;
    if (record) {
        text_add_string(out, modes[record->misc & PERF_RECORD_MISC_CPUMODE_MASK]);
        text_add_string(out, own_misc_letters(record));
    }
    text_add_char(out, ' ');
    text_pad(out, start, -MISC_WIDTH);
}

static void write_fraction(struct text *out, uint64_t time, bool nanoseconds)
{
    uint64_t fraction = time % NANOSECONDS_PER_SECOND;
    text_add_char(out, '.');
    text_add_zero_padded(out, nanoseconds ? fraction : fraction / 1000, nanoseconds ? 9 : 6);
}

static void write_time_of_day(struct text *out, uint64_t time, bool nanoseconds)
{
    write_date(out, time);
    write_fraction(out, time, nanoseconds);
    text_add_char(out, ' ');
}

void deinit_heads(struct printer *printer)
{
    for (size_t set = 0; set < HEAD_SETS; set++) {
        for (size_t kind = 0; kind < ARRAY_SIZE(printer->heads[set]); kind++)
            text_deinit(&printer->heads[set][kind].text);
    }
}

/* Moves the history on, and returns the time to show. */
static uint64_t take_time(struct printer *printer, uint64_t time)
{
    enum time_style style = printer->layout->options->time_style;
    uint64_t *base = &printer->history.time_base;
    if (likely(style == TIME_ABSOLUTE))
        return time;
    uint64_t shown = *base ? time - *base : 0;
    if (*base != time && (!*base || style == TIME_SINCE_PREVIOUS)) {
        *base = time;
        printer->era++;
    }
    return shown;
}

void write_who_and_when(struct printer *printer, const struct line_start *line, struct text *out)
{
    const struct script_options *options = printer->layout->options;
    const struct origin *origin = line->origin;
    field_set fields = line->event->fields;

    if (fields & FIELD(COMM))
        write_comm(out, line, options->is_latency_format);
    if (fields & (FIELD(PID) | FIELD(TID)))
        write_ids(out, &origin->thread, fields);
    if (fields & FIELD(CPU))
        write_cpu(out, origin->cpu, options->is_latency_format);
    if (fields & FIELD(MISC))
        write_misc(out, line->record);
    if (fields & FIELD(TOD))
        write_time_of_day(out, origin->time + printer->layout->to_time_of_day,
                          options->nanoseconds);
    if (fields & FIELD(TIME)) {
        uint64_t time = take_time(printer, origin->time);
        text_add_unsigned(out, time / NANOSECONDS_PER_SECOND, 5);
        write_fraction(out, time, options->nanoseconds);
        text_add_string(out, TIME_SUFFIX);
    }
}

/* Writes a head, and returns where its thread and time end. */
static size_t write_whole_head(struct printer *printer, const struct sample *sample,
                               struct text *out)
{
    const struct script_layout *layout = printer->layout;
    const struct event_layout *event = layout_of(layout, sample);
    field_set fields = event->fields;
    struct line_start line = {event, sample->origin, &sample->origin->thread,
                              sample->detail ? sample->detail->record : NULL};
    write_who_and_when(printer, &line, out);
    size_t time_end = out->size;
    if (fields & FIELD(PERIOD)) {
        text_add_unsigned(out, sample_period(sample), PERIOD_WIDTH);
        text_add_char(out, ' ');
    }
    if (fields & FIELD(EVENT)) {
        text_add_padded(out, event->name, layout->name_width);
        text_add_string(out, ": ");
    }
    return time_end;
}

void write_head(struct printer *printer, const struct sample *sample, struct text *out)
{
    write_whole_head(printer, sample, out);
}

static bool differs_only_in_fraction(const struct origin *a, const struct origin *b)
{
    return heads_differ_only_in_time(a, b) &&
           a->time / NANOSECONDS_PER_SECOND == b->time / NANOSECONDS_PER_SECOND;
}

/* Writes over the digits that end at `end`, as far back as they differ. */
static void change_fraction(char *end, uint64_t old_time, uint64_t time, bool nanoseconds)
{
    uint32_t old = (uint32_t)(old_time % NANOSECONDS_PER_SECOND);
    uint32_t fraction = (uint32_t)(time % NANOSECONDS_PER_SECOND);
    if (!nanoseconds) {
        old /= 1000;
        fraction /= 1000;
    }
    for (; fraction != old; fraction /= 10, old /= 10)
        *--end = (char)('0' + fraction % 10);
}

static void renew_head(struct printer *printer, const struct sample *sample, struct line_head *head)
{
    const struct script_options *options = printer->layout->options;
    field_set fields = layout_of(printer->layout, sample)->fields;
    head->text.size = 0;
    size_t time_end = write_whole_head(printer, sample, &head->text);
    bool is_whole = text_reserve(&head->text, TAIL_SLACK) && !head->text.failed;
    bool is_plain = (fields & (FIELD(TIME) | FIELD(TOD))) == FIELD(TIME) &&
                    options->time_style == TIME_ABSOLUTE;
    head->time_end = is_whole && is_plain ? time_end - strlen(TIME_SUFFIX) : 0;
    printer->out->failed |= !is_whole;
}

const struct line_head *cached_head(struct printer *printer, const struct sample *sample)
{
    const struct origin *origin = sample->origin;
    uint32_t set = (uint32_t)(origin->cpu < 0 ? origin->thread.tid : origin->cpu) % HEAD_SETS;
    struct line_head *head = &printer->heads[set][sample->kind];
    uint64_t period = sample_period(sample);
    if (head->origin == origin && head->era == printer->era && head->period == period)
        return head;

    head->origin = origin;
    head->era = printer->era;
    if (head->time_end && head->period == period && differs_only_in_fraction(&head->shown, origin))
        change_fraction(head->text.data + head->time_end, head->shown.time, origin->time,
                        printer->layout->options->nanoseconds);
    else
        renew_head(printer, sample, head);
    head->period = period;
    head->shown = *origin;
    return head;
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

/* Writes a branch's flags: its name and the state in brackets or, without a name, their letters. */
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

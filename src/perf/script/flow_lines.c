/*
 * Prints the lines of the flow, which are nearly all lines. A line's head says who and when, and
 * its tail says what ran. line.c formats each head and tail once, and here they are only copied.
 */
#include "base/cursor.h"
#include "perf/script/printer.h"

enum {
    COPY_STEP = TAIL_SLACK,
    /* The loop prefetches a tail's slot, and later its text, this many samples ahead. */
    SLOT_LEAD = 16,
    TEXT_LEAD = 8,
    CACHED_TEXT = 256 << 10, /* Less text than this stays in the CPU's cache. */
};

/* The copying loop is compiled once for each of these shapes of line. */
enum shape {
    SHAPE_BRANCH,
    SHAPE_CALL, /* A branch under callindent. */
    SHAPE_RUN,
    SHAPE_BARE_RUN, /* Instructions whose lines have no heads. */
};

/* A tail starts with this. In a run's tail each line follows its 32-bit size, if there are
 * heads. */
struct tail_sizes {
    uint32_t whole;
    uint32_t before_label; /* These two are for SHAPE_CALL. */
    uint32_t label;
};

/* Copies text. It may read and write up to COPY_STEP bytes too many. */
static ALWAYS_INLINE char *copy(char *to, const char *from, size_t size)
{
    size_t done = 0;
    do
        memcpy(to + done, from + done, COPY_STEP);
    while ((done += COPY_STEP) < size);
    return to + size;
}

/* Writes spaces. It may write up to COPY_STEP bytes too many. */
static ALWAYS_INLINE char *pad(char *to, size_t size)
{
    size_t done = 0;
    do
        memset(to + done, ' ', COPY_STEP);
    while ((done += COPY_STEP) < size);
    return to + size;
}

static void write_branch_tail(struct printer *printer, const struct event_layout *event,
                              const struct sample *sample, struct tail_sizes *sizes)
{
    struct text *out = printer->out;
    size_t start = out->size;
    if (printer->layout->options->fields.flags)
        print_flags(printer, sample->flags);
    if (event->fields & FIELD(CALLINDENT)) {
        print_call_dso(printer, sample, event->fields);
        sizes->before_label = (uint32_t)(out->size - start);
        print_call_label(printer, sample);
        sizes->label = (uint32_t)(out->size - start) - sizes->before_label;
    }
    print_branch_ends(printer, event, sample);
    text_add_char(out, '\n');
}

static void write_run_tail(struct printer *printer, const struct event_layout *event,
                           const struct sample *run)
{
    struct text *out = printer->out;
    const uint8_t *sizes = block_source(printer->layout->setup->blocks, run->block)->sizes;
    size_t size_size = event->fields & HEAD_FIELDS ? sizeof(uint32_t) : 0;
    for (struct sample rest = *run; rest.count && !out->failed;) {
        struct sample sample = sample_run_take(&rest, sizes);
        size_t start = out->size;
        text_fill(out, 0, size_size);
        print_event(printer, event, &sample);
        text_add_char(out, '\n');
        uint32_t size = (uint32_t)(out->size - start - size_size);
        if (!out->failed)
            memcpy(out->data + start, &size, size_size);
    }
}

/* Formats a tail at the end of the output, and caches it. Returns NULL if memory ran out. */
static NEVER_INLINE const char *make_tail(struct printer *printer, const struct sample *sample,
                                          struct tail_key key)
{
    const struct event_layout *event = layout_of(printer->layout, sample);
    struct text *out = printer->out;
    size_t start = out->size;
    struct tail_sizes sizes = {0};
    text_fill(out, 0, sizeof(sizes));
    if (sample->count)
        write_run_tail(printer, event, sample);
    else
        write_branch_tail(printer, event, sample, &sizes);
    if (out->failed)
        return NULL;

    size_t size = out->size - start;
    sizes.whole = (uint32_t)(size - sizeof(sizes));
    memcpy(out->data + start, &sizes, sizeof(sizes));
    out->size = start;
    const char *tail = tails_put(&printer->tails, key, out->data + start, size);
    out->failed |= !tail;
    return tail;
}

/* Returns a sample's first slot. Where a run goes next shows in none of its lines, so is left
 * out. */
static ALWAYS_INLINE size_t home_of(const struct tails *tails, const struct sample *sample,
                                    enum sample_kind kind, const struct space *space)
{
    return tails_home(tails, sample->ip, kind == SAMPLE_BRANCH ? sample->addr : 0, space);
}

static ALWAYS_INLINE struct tail_key key_of(const struct sample *sample, enum sample_kind kind)
{
    return (struct tail_key){sample->ip, kind == SAMPLE_BRANCH ? sample->addr : 0,
                             origin_space(sample->origin, is_kernel_address(sample->ip)),
                             kind == SAMPLE_BRANCH ? (uint32_t)sample->flags << 8 : sample->count};
}

/* Returns a sample's cached tail, or NULL if it has not been made yet. */
static ALWAYS_INLINE const char *find_tail(const struct tails *tails, const struct sample *sample,
                                           const struct sample *end, enum sample_kind kind)
{
    struct tail_key key = key_of(sample, kind);
    if (tails->texts.size > CACHED_TEXT && likely(end - sample > SLOT_LEAD)) {
        __builtin_prefetch(&tails->slots[home_of(tails, sample + SLOT_LEAD, kind, key.space)]);
        const char *text = tails->texts.data +
                           tails->slots[home_of(tails, sample + TEXT_LEAD, kind, key.space)].start;
        __builtin_prefetch(text);
        __builtin_prefetch(text + COPY_STEP);
    }
    return tails_get(tails, key);
}

/* Whether a tail can serve: the same bytes may run in another mode, or a branch leave its space. */
static ALWAYS_INLINE bool has_tail(const struct sample *sample, enum sample_kind kind)
{
    return sample->kind == kind && !sample->detail && sample->ip &&
           sample->block->mode == EXEC_MODE_64 &&
           (kind != SAMPLE_BRANCH || !is_kernel_address(sample->ip ^ sample->addr));
}

static ALWAYS_INLINE char *copy_call(char *next, const char *tail, struct tail_sizes sizes,
                                     size_t indent, size_t width)
{
    size_t label_end = sizes.before_label + sizes.label;
    next = copy(next, tail, sizes.before_label);
    next = copy(pad(next, indent), tail + sizes.before_label, sizes.label);
    return copy(pad(next, width - indent - sizes.label), tail + label_end, sizes.whole - label_end);
}

static ALWAYS_INLINE char *copy_run(char *next, struct text head, const char *tail, size_t size)
{
    for (const char *end = tail + size; tail < end; tail += sizeof(uint32_t) + size) {
        size = load_le(tail, sizeof(uint32_t));
        next = copy(copy(next, head.data, head.size), tail + sizeof(uint32_t), size);
    }
    return next;
}

/* With CYC packets nearly every line has its own time, so the last digits are written apart. */
struct last_digits {
    size_t start;       /* Where they are in the head, or 0 if they cannot be changed. */
    uint64_t zero_time; /* The first time that has zeros there and the rest of the head. */
    bool nanoseconds;
    uint32_t text;
};

enum {
    LAST_DIGITS = sizeof(uint32_t),
    LAST_DIGITS_RANGE = 10000,
};

static ALWAYS_INLINE struct last_digits last_digits_of(const struct printer *printer,
                                                       const struct line_head *head)
{
    if (!head->time_end)
        return (struct last_digits){0};
    bool nanoseconds = printer->layout->options->nanoseconds;
    uint64_t time = head->shown.time;
    struct last_digits digits = {
        .start = head->time_end - LAST_DIGITS,
        .zero_time =
            time - (nanoseconds ? time % LAST_DIGITS_RANGE : time % (1000 * LAST_DIGITS_RANGE)),
        .nanoseconds = nanoseconds,
    };
    memcpy(&digits.text, head->text.data + digits.start, LAST_DIGITS);
    return digits;
}

/* Changes the digits to those of a time. Returns false if more of the head would have to change. */
static ALWAYS_INLINE bool last_digits_change(struct last_digits *digits, uint64_t time)
{
    uint64_t value =
        digits->nanoseconds ? time - digits->zero_time : (time - digits->zero_time) / 1000;
    if (!digits->start || value >= LAST_DIGITS_RANGE)
        return false;
    /* Each half of the word gets two digits. Times 103, over 1024, is over 10 for such numbers. */
    uint32_t pairs = (uint32_t)value / 100 | (uint32_t)value % 100 << 16;
    uint32_t tens = pairs * 103 >> 10 & 0x000f000f;
    digits->text = tens | (pairs - 10 * tens) << 8 | 0x01010101 * '0';
    return true;
}

/*
 * Takes samples of one head for as long as their tails have been made, and returns the first
 * that is left. Text may alias anything, so what the loop needs is in variables of its own.
 */
static ALWAYS_INLINE const struct sample *copy_lines(struct printer *printer,
                                                     const struct sample *sample,
                                                     const struct sample *end, enum shape shape)
{
    enum sample_kind kind = shape <= SHAPE_CALL ? SAMPLE_BRANCH : SAMPLE_INSTRUCTION;
    const struct origin *origin = sample->origin;
    const struct line_head *cached = cached_head(printer, sample);
    const struct text head = cached->text;
    const struct tails tails = printer->tails;
    bool is_branch = kind == SAMPLE_BRANCH;
    struct line_history history = printer->history;
    struct text *out = printer->out;
    if (out->failed)
        return end;

    struct last_digits digits = last_digits_of(printer, cached);
    for (const char *tail; (tail = find_tail(&tails, sample, end, kind));) {
        struct tail_sizes sizes;
        memcpy(&sizes, tail, sizeof(sizes));
        tail += sizeof(sizes);
        size_t indent = shape == SHAPE_CALL ? fit_call_column(&history, sample, sizes.label) : 0;
        size_t heads = shape == SHAPE_RUN ? sample->count : 1;
        char *next =
            text_reserve(out, heads * head.size + sizes.whole + history.call_width + COPY_STEP);
        if (unlikely(!next))
            return end;

        if (is_branch) {
            copy(next, head.data, head.size);
            if (digits.start)
                memcpy(next + digits.start, &digits.text, LAST_DIGITS);
            next += head.size;
        }
        if (shape == SHAPE_CALL)
            next = copy_call(next, tail, sizes, indent, history.call_width);
        else if (shape == SHAPE_RUN)
            next = copy_run(next, head, tail, sizes.whole);
        else
            next = copy(next, tail, sizes.whole);
        out->size = (size_t)(next - out->data);

        /* Under --deltatime, a head may hold for one line only. */
        if (++sample == end || !has_tail(sample, kind) ||
            (shape != SHAPE_BARE_RUN && cached->era != printer->era))
            break;
        if (shape != SHAPE_BARE_RUN && sample->origin != origin &&
            !(is_branch && heads_differ_only_in_time(sample->origin, origin) &&
              last_digits_change(&digits, sample->origin->time)))
            break;
        origin = sample->origin;
    }
    printer->history = history;
    return sample;
}

/* Prints at least one sample, and returns the first that is left. */
static NEVER_INLINE const struct sample *
print_with_tails(struct printer *printer, const struct sample *sample, const struct sample *end)
{
    field_set fields = printer->layout->synthesized[sample->kind].fields;
    struct tail_key key = key_of(sample, sample->kind);
    if (!tails_get(&printer->tails, key) && !make_tail(printer, sample, key))
        return end;
    if (sample->kind == SAMPLE_BRANCH)
        return fields & FIELD(CALLINDENT) ? copy_lines(printer, sample, end, SHAPE_CALL)
                                          : copy_lines(printer, sample, end, SHAPE_BRANCH);
    return fields & HEAD_FIELDS ? copy_lines(printer, sample, end, SHAPE_RUN)
                                : copy_lines(printer, sample, end, SHAPE_BARE_RUN);
}

static bool can_copy(struct printer *printer, enum sample_kind kind)
{
    const struct event_layout *event = &printer->layout->synthesized[kind];
    return event->is_shown && event->has_tails && tails_prepare(&printer->tails);
}

void print_samples(struct printer *printer, const struct sample *sample, size_t count)
{
    bool copies_branches = can_copy(printer, SAMPLE_BRANCH);
    bool copies_runs = can_copy(printer, SAMPLE_INSTRUCTION);
    for (const struct sample *end = count ? sample + count : sample; sample < end;) {
        if ((copies_branches && has_tail(sample, SAMPLE_BRANCH)) ||
            (copies_runs && has_tail(sample, SAMPLE_INSTRUCTION)))
            sample = print_with_tails(printer, sample, end);
        else
            print_sample(printer, sample++);
    }
}

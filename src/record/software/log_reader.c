#include "record/software/log_reader.h"

enum {
    WINDOW_WORDS = TRACER_WINDOW_SIZE / sizeof(uint32_t),
    MOST_UNTIMED_WORDS = 4 * WINDOW_WORDS,
    MOST_VALUES = sizeof(struct tracer_context) / sizeof(uint64_t),
    WHOLE_BLOCK = TRACER_MAX_INSTRUCTIONS,
    SLOW_INSTRUCTION_TICKS = 512,
    NO_EDGE = TRACER_MAX_INSTRUCTIONS,
};

/* An item of the log, copied out of it. */
struct item {
    enum {
        ITEM_NONSENSE,
        ITEM_EDGE, /* or padding */
        ITEM_TIME,
        ITEM_EVENT,
    } kind;
    size_t size; /* in words */
    uint32_t edge;
    enum tracer_event_type type;
    unsigned argument;
    uint64_t values[MOST_VALUES]; /* a time is the first */
};

static const uint8_t value_counts[] = {
    [TRACER_EVENT_RESUME] = 2,
    [TRACER_EVENT_STOP] = 2,
    [TRACER_EVENT_STOP_INSIDE] = 2,
    [TRACER_EVENT_STOP_AT_BRANCH] = 1,
    [TRACER_EVENT_PAUSE] = 2,
    [TRACER_EVENT_PTWRITE] = 2,
    [TRACER_EVENT_SAMPLE] = 4,
    [TRACER_EVENT_REGISTERS] = MOST_VALUES,
    [TRACER_EVENT_VECTORS] = PEBS_VECTOR_WORDS / 2,
    [TRACER_EVENT_MARK] = 1,
    [TRACER_EVENT_UNTRACED_EXEC] = 1,
};

/* The log has the low 56 bits of a time. `near` gives the rest. */
static uint64_t whole_time(uint64_t word, uint64_t near)
{
    int64_t distance =
        (int64_t)((word & -(1ULL << TRACER_TIME_SHIFT)) - (near << TRACER_TIME_SHIFT));
    return near + (uint64_t)(distance >> TRACER_TIME_SHIFT);
}

/* A snapshot may begin to read a log anywhere, with no whole time before. */
static uint64_t recent_time(const struct log_reader *reader)
{
    return MAX(reader->flow.encoder.now, reader->start_time);
}

static ALWAYS_INLINE void parse(const uint32_t *words, const uint32_t *end, uint64_t now,
                                struct item *item)
{
    uint32_t word = *(const volatile uint32_t *)words;
    struct tracer_event event;
    memcpy(&event, &word, sizeof(event));
    item->kind = ITEM_NONSENSE;
    if (!(word & 1)) {
        item->kind = ITEM_EDGE;
        item->size = 1;
        item->edge = word >> 1;
    } else if (event.tag == TRACER_TAG_TIME && end - words >= 2) {
        item->kind = ITEM_TIME;
        item->size = 2;
        item->values[0] = whole_time((uint64_t)words[1] << 32 | word, now);
    } else if ((event.tag & TRACER_TAG_EVENT) == TRACER_TAG_EVENT) {
        item->size = 1 + 2 * (size_t)event.count;
        item->type = event.tag >> TRACER_TAG_BITS;
        item->argument = event.argument;
        if (item->type < ARRAY_SIZE(value_counts) && event.count == value_counts[item->type] &&
            item->size <= (size_t)(end - words)) {
            item->kind = ITEM_EVENT;
            memcpy(item->values, words + 1, event.count * sizeof(uint64_t));
        }
    }
}

static bool has_time(const struct item *item)
{
    return item->kind == ITEM_TIME ||
           (item->kind == ITEM_EVENT &&
            (item->type <= TRACER_EVENT_PAUSE || item->type == TRACER_EVENT_SAMPLE));
}

/* 0 if there is none before the end. */
static uint64_t find_next_time(const uint32_t *words, const uint32_t *end, uint64_t now)
{
    for (struct item item; words < end; words += item.size) {
        parse(words, end, now, &item);
        if (has_time(&item))
            return item.values[0];
        if (item.kind == ITEM_NONSENSE)
            break;
    }
    return 0;
}

/*
 * The kernel says when a fault began, and not when it ended. It takes far longer than the few edges
 * until the next known time, so all of that time is given to the instruction that took it.
 */
static void place_faults(struct log_reader *reader, uint64_t ip, uint64_t code, size_t code_size)
{
    struct event_queue *faults = &reader->faults;
    for (size_t i = 0; i < event_queue_count(faults); i++) {
        struct kernel_event *fault = event_queue_at(faults, i);
        if (fault->time > reader->next_time)
            break;
        if (fault->address - code >= code_size)
            continue;
        fault->address = 0;
        if (!reader->flow.is_active)
            continue;
        uint64_t end = reader->next_time;
        if (i + 1 < event_queue_count(faults))
            end = MIN(end, event_queue_at(faults, i + 1)->time);
        flow_advance(&reader->flow, fault->time, true);
        flow_add_mark(&reader->flow, SOFTWARE_MARK_PAGE_FAULT, ip);
        flow_advance(&reader->flow, end, false);
    }
}

static bool takes_branch(const struct tracer_instruction *instruction, bool leaves_block)
{
    return (instruction->kind == TRACER_TAKEN) != leaves_block;
}

/* Where an edge leads, or the address of its branch if that is indirect. */
static uint64_t find_target(const struct blocks *blocks, uint32_t edge)
{
    const struct known_block *block = blocks_find(blocks, edge);
    const struct tracer_instruction *instruction = blocks_instructions(blocks, block);
    uint32_t edges_before = edge - block->described.first_edge;
    uint64_t ip = block->described.address;
    for (size_t i = 0; i < block->described.count; i++, instruction++) {
        if (tracer_has_edge(instruction) && edges_before-- == 0)
            return tracer_edge_target(instruction, ip);
        if (tracer_ends_block(instruction) && instruction->kind != TRACER_PTWRITE)
            break;
        ip = tracer_next(instruction, ip);
    }
    return ip;
}

/* Follows a block up to one of its edges, or for so many instructions. Returns the next address. */
static uint64_t run_block(struct log_reader *reader, const struct known_block *block,
                          uint32_t edges_before, size_t most)
{
    struct flow *flow = &reader->flow;
    const struct tracer_instruction *instruction = blocks_instructions(flow->blocks, block);
    uint64_t ip = block->described.address, code = block->described.code;
    flow_arrive(flow, ip);
    if (most)
        flow_enter_block(flow, block);

    for (size_t i = 0; i < MIN(most, block->described.count); i++, instruction++) {
        bool leaves = tracer_has_edge(instruction) && edges_before-- == 0;
        if (leaves && tracer_is_checked(instruction))
            break;
        if (reader->next_time)
            place_faults(reader, ip, code, instruction->code_size);
        if (reader->options->lists_instructions && !vec_push(&reader->listed, ip))
            reader->lacks_memory = true;
        if (instruction->kind != TRACER_PLAIN)
            flow_retire(flow, instruction, ip, takes_branch(instruction, leaves));
        if (leaves)
            break;
        ip = tracer_next(instruction, ip);
        code += instruction->code_size;
    }
    return ip;
}

/* The trace ends at a system call only once the call's time is known, and that it was made. */
static void settle_system_call(struct log_reader *reader)
{
    if (reader->flow.pending == ENDING_KERNEL) {
        reader->flow.pending = ENDING_DIRECT;
        flow_leave(&reader->flow);
    }
}

/* False for an edge that is not known. */
static bool take_edge(struct log_reader *reader, uint32_t edge)
{
    struct flow *flow = &reader->flow;
    const struct known_block *block = blocks_find(flow->blocks, edge);
    if (!edge || (block && !reader->has_time))
        return true;
    if (!block)
        return false;
    settle_system_call(reader);
    run_block(reader, block, edge - block->described.first_edge, WHOLE_BLOCK);
    reader->last_edge = edge;
    reader->edges_since_time++;
    reader->may_date_last_branch = true;
    if (flow->blocks->edges.items[edge].last_leg.ending == ENDING_KERNEL)
        flow->pending = ENDING_KERNEL;
    return true;
}

/* The last outcome is nearer to a time than the next branch is, unless that is due already. */
static bool dates_last_branch(struct log_reader *reader)
{
    const struct flow *flow = &reader->flow;
    bool may = reader->may_date_last_branch;
    reader->may_date_last_branch = false;
    return may && flow->pending == ENDING_DIRECT &&
           flow->blocks->edges.items[reader->last_edge].last_leg.outcome_count;
}

static void finish_time(struct log_reader *reader)
{
    struct flow *flow = &reader->flow;
    reader->next_time = reader->edges_since_time = 0;
    while (event_queue_count(&reader->faults) &&
           event_queue_at(&reader->faults, 0)->time <= flow->encoder.now)
        event_queue_drop(&reader->faults, 1);
    while (reader->passed_switches < event_queue_count(&reader->switches) &&
           event_queue_at(&reader->switches, reader->passed_switches)->time <= flow->encoder.now)
        event_queue_at(&reader->switches, reader->passed_switches++)->is_left_out |=
            !reader->has_time;
    reader->has_time = true;
}

/* A string instruction lies between two times. Both may date one branch, so it needs a mark. */
static void mark_slow_instruction(struct log_reader *reader, uint64_t time)
{
    struct flow *flow = &reader->flow;
    if (reader->edges_since_time != 1 || time < flow->encoder.now + SLOW_INSTRUCTION_TICKS ||
        !flow->is_active)
        return;
    const struct known_block *block = blocks_find(flow->blocks, reader->last_edge);
    if (block && block->described.count == 1 &&
        blocks_instructions(flow->blocks, block)->kind == TRACER_PLAIN)
        flow_add_mark(flow, SOFTWARE_MARK_SLOW_INSTRUCTION, block->described.address);
}

static void take_time(struct log_reader *reader, uint64_t time)
{
    mark_slow_instruction(reader, time);
    flow_advance(&reader->flow, time, dates_last_branch(reader));
    finish_time(reader);
}

static void take_pause(struct log_reader *reader, uint64_t start, uint64_t end)
{
    struct event_queue *switches = &reader->switches;
    for (size_t i = reader->passed_switches; i < event_queue_count(switches); i++) {
        struct kernel_event *event = event_queue_at(switches, i);
        if (event->time > end)
            break;
        event->is_left_out = event->time >= start;
    }
    flow_pause(&reader->flow, start, end, dates_last_branch(reader));
    finish_time(reader);
}

static void arrive(struct log_reader *reader, uint64_t ip)
{
    flow_arrive(&reader->flow, ip);
    reader->last_edge = 0;
    reader->ip = ip;
}

static void take_sample(struct log_reader *reader, const struct item *item)
{
    const struct log_options *options = reader->options;
    struct pebs_sample sample = {item->values[0], item->values[1], item->values[2],
                                 item->values[3]};
    take_time(reader, sample.time);
    arrive(reader, sample.next_ip);
    if (item->argument < options->tracer->counter_count &&
        !options->counter_is_disabled[item->argument]) {
        pebs_add_record(&reader->flow, &options->tracer->counters[item->argument], item->argument,
                        &sample,
                        reader->registers ? reader->registers : &(struct pebs_registers){0});
    }
}

static void take_registers(struct log_reader *reader, const struct item *item)
{
    if (!reader->registers)
        reader->registers = calloc(1, sizeof(*reader->registers));
    if (!reader->registers)
        reader->lacks_memory = true;
    else if (item->type == TRACER_EVENT_REGISTERS)
        memcpy(&reader->registers->general, item->values, sizeof(reader->registers->general));
    else
        memcpy(reader->registers->vectors + (item->argument ? PEBS_VECTOR_WORDS / 2 : 0),
               item->values, sizeof(reader->registers->vectors) / 2);
}

static void take_ptwrite(struct log_reader *reader, const struct item *item)
{
    struct flow *flow = &reader->flow;
    struct packet packet = {
        .type = PACKET_PTWRITE,
        .ptwrite = {.payload = item->values[1], .size = item->argument == 4 ? 4 : 8}};
    if (flow->encoder.terms->ptw && flow->is_active)
        flow_add_packets(flow, &packet, 1, flow->encoder.terms->fup_on_ptw ? item->values : NULL);
}

static bool take_stop_inside(struct log_reader *reader, const struct item *item)
{
    const struct known_block *block = blocks_find(reader->flow.blocks, item->values[1]);
    if (!block)
        return false;
    if (reader->has_time) {
        size_t retired = MIN(item->argument, block->described.count - 1U);
        reader->ip = run_block(reader, block, NO_EDGE, retired);
    }
    reader->may_date_last_branch = false;
    take_time(reader, item->values[0]);
    flow_interrupt(&reader->flow, reader->ip);
    return true;
}

static void take_stop_at_branch(struct log_reader *reader, uint64_t time)
{
    take_time(reader, time);
    if (reader->flow.pending == ENDING_DIRECT)
        return;
    flow_interrupt(&reader->flow, find_target(reader->flow.blocks, reader->last_edge));
    reader->listed.count -= reader->listed.count != 0;
}

static bool take_event(struct log_reader *reader, const struct item *item)
{
    const uint64_t *values = item->values;
    if (item->type != TRACER_EVENT_STOP_AT_BRANCH && item->type != TRACER_EVENT_UNTRACED_EXEC)
        settle_system_call(reader);
    /* If the log goes on after an exec, then that has failed or was not made. */
    reader->exec_obstacle = OBSTACLE_NONE;
    switch (item->type) {
    case TRACER_EVENT_UNTRACED_EXEC:
        reader->exec_obstacle = values[0];
        break;
    case TRACER_EVENT_RESUME:
        take_time(reader, values[0]);
        arrive(reader, values[1]);
        break;
    case TRACER_EVENT_STOP:
        take_time(reader, values[0]);
        arrive(reader, values[1]);
        flow_interrupt(&reader->flow, values[1]);
        break;
    case TRACER_EVENT_STOP_INSIDE:
        return take_stop_inside(reader, item);
    case TRACER_EVENT_STOP_AT_BRANCH:
        take_stop_at_branch(reader, values[0]);
        break;
    case TRACER_EVENT_PAUSE:
        take_pause(reader, values[0], values[1]);
        break;
    case TRACER_EVENT_PTWRITE:
        take_ptwrite(reader, item);
        break;
    case TRACER_EVENT_SAMPLE:
        take_sample(reader, item);
        break;
    case TRACER_EVENT_REGISTERS:
    case TRACER_EVENT_VECTORS:
        take_registers(reader, item);
        break;
    case TRACER_EVENT_MARK:
        reader->has_marked_end |=
            item->argument != SOFTWARE_MARK_TRIGGER && item->argument != SOFTWARE_MARK_CAUGHT_FAULT;
        flow_add_mark(&reader->flow, (enum software_mark_type)item->argument, values[0]);
        break;
    }
    return true;
}

/* Sets `next_time` if a page fault comes before it. False if the log does not show it yet. */
static bool look_for_faults(struct log_reader *reader, const uint32_t *words, const uint32_t *end)
{
    if (!event_queue_count(&reader->faults) || reader->next_time)
        return true;
    /* Most often the next time is the one that begins the next window. */
    uint64_t now = recent_time(reader), fault = event_queue_at(&reader->faults, 0)->time;
    const uint32_t *next_window = words + WINDOW_WORDS - (uintptr_t)words / 4 % WINDOW_WORDS;
    uint64_t later = next_window < end ? find_next_time(next_window, end, now) : 0;
    if (later && later < fault)
        return true;
    uint64_t time = find_next_time(words, end, now);
    reader->next_time = time >= fault ? time : 0;
    return time;
}

size_t log_reader_read(struct log_reader *reader, const void *log, size_t size, bool more_follows,
                       bool *is_stuck)
{
    const uint32_t *const start = log, *const end = start + size / sizeof(*start);
    const uint32_t *words = start;
    *is_stuck = false;
    while (words < end && !*is_stuck) {
        /* A log that goes on for long with no time in it is damaged, and not worth waiting for. */
        if (!look_for_faults(reader, words, end) && more_follows &&
            end - words < MOST_UNTIMED_WORDS)
            break;
        if (!reader->next_time && !reader->options->lists_instructions) {
            const uint32_t *rest = flow_take_edges(
                &reader->flow, words, words + MIN(end - words, WINDOW_WORDS), &reader->last_edge);
            reader->may_date_last_branch |= rest != words;
            reader->edges_since_time += (size_t)(rest - words);
            words = rest;
            if (words == end)
                break;
        }

        struct item item;
        parse(words, end, recent_time(reader), &item);
        if (item.kind == ITEM_TIME)
            take_time(reader, item.values[0]);
        else if (item.kind == ITEM_EDGE)
            *is_stuck = !take_edge(reader, item.edge);
        else
            *is_stuck = item.kind == ITEM_NONSENSE || !take_event(reader, &item);
        words += *is_stuck ? 0 : item.size;
    }
    /* The thread may wait in the call for a long time. */
    if (!reader->may_date_last_branch)
        settle_system_call(reader);
    return (size_t)(words - start) * sizeof(*words);
}

void log_reader_cut(struct log_reader *reader)
{
    struct flow *flow = &reader->flow;
    if (flow->is_in_user_mode && flow->pending == ENDING_DIRECT)
        flow_interrupt(flow, reader->last_edge ? find_target(flow->blocks, reader->last_edge)
                                               : reader->ip);
    else
        flow_leave(flow);
    if (reader->exec_obstacle) {
        flow_add_mark(flow, SOFTWARE_MARK_UNTRACED, reader->exec_obstacle);
        reader->has_marked_end = true;
        reader->exec_obstacle = OBSTACLE_NONE;
    }
    flow->returns.depth = 0;
    reader->has_time = reader->may_date_last_branch = false;
    reader->last_edge = 0;
    reader->next_time = 0;
}

void log_reader_deinit(struct log_reader *reader)
{
    backlog_deinit(&reader->flow.encoder.backlog);
    event_queue_deinit(&reader->faults);
    event_queue_deinit(&reader->switches);
    vec_deinit(&reader->listed);
    free(reader->registers);
}

#include "record/software/flow.h"

#include <assert.h>

/* Decoders differ in what they keep across surprises. Compressing nothing suits them all. */
static void forget_returns(struct flow *flow)
{
    flow->returns.depth = 0;
}

static void push_return(struct return_stack *returns, uint64_t address)
{
    returns->entries[returns->top++ % RETURN_RING_SIZE] = address;
    returns->depth = MIN(returns->depth + 1, MOST_COMPRESSED_RETURNS);
}

/* Returns whether the return can be compressed. */
static bool pop_return(struct return_stack *returns, uint64_t to)
{
    bool is_expected = returns->depth && returns->entries[--returns->top % RETURN_RING_SIZE] == to;
    returns->depth = is_expected ? returns->depth - 1 : 0;
    return is_expected;
}

void flow_set_space(struct flow *flow, const struct blocks *blocks,
                    const struct placed_filters *filters)
{
    assert(!flow->is_in_user_mode);
    flow->blocks = blocks;
    flow->filters = filters;
    flow->epoch = 0;
    forget_returns(flow);
}

void flow_advance(struct flow *flow, uint64_t time, bool dates_last_branch)
{
    if (flow->is_active)
        encoder_advance(&flow->encoder, time, dates_last_branch);
    else
        flow->encoder.now = MAX(flow->encoder.now, time);
    /* Without branches, nothing else brings a PSB. */
    if (flow->is_active && !flow->encoder.terms->branch && encoder_psb_is_due(&flow->encoder))
        encoder_add_psb(&flow->encoder, NULL);
}

void flow_pause(struct flow *flow, uint64_t start, uint64_t end, bool dates_last_branch)
{
    flow_advance(flow, start, dates_last_branch);
    if (end > flow->encoder.now)
        flow->encoder.owed_pause += end - flow->encoder.now;
    flow_advance(flow, end, dates_last_branch);
}

/* Prepares for packets after a gap. */
static void restart(struct flow *flow)
{
    if (encoder_restart(&flow->encoder))
        forget_returns(flow);
}

static void activate(struct flow *flow, uint64_t ip)
{
    const struct blocks *blocks = flow->blocks;
    flow->is_active = true;
    restart(flow);
    if (flow->encoder.terms->branch)
        encoder_add_ip(&flow->encoder, PACKET_TIP_PGE, ip);
    while (flow->epoch < blocks->epoch_times.count &&
           blocks->epoch_times.items[flow->epoch] < flow->encoder.now)
        flow->epoch++;
}

/* Applies the filters to the address that the thread has gone to. */
static void apply_filters(struct flow *flow, uint64_t ip)
{
    enum filter_verdict verdict = placed_filters_judge(flow->filters, ip);
    flow->is_in_range = verdict == FILTER_ADMITS;
    if (flow->is_active && !flow->is_in_range) {
        if (flow->encoder.terms->branch)
            encoder_add_ip(&flow->encoder, PACKET_TIP_PGD, ip);
        flow->is_active = false;
    }
    if (verdict == FILTER_STOPS && !flow->has_stopped) {
        restart(flow);
        encoder_add(&flow->encoder, &(struct packet){.type = PACKET_TRACESTOP});
        flow->has_stopped = true;
    }
    if (!flow->is_active && flow->is_in_range && !flow->has_stopped)
        activate(flow, ip);
    else if (!flow->is_active)
        forget_returns(flow);
}

/* As in the processor, only a taken branch can cross the edge of a filter. */
static bool crosses_filter(struct flow *flow, uint64_t to)
{
    if (placed_filters_judge(flow->filters, to) ==
        (flow->is_in_range ? FILTER_ADMITS : FILTER_REJECTS))
        return false;
    apply_filters(flow, to);
    return true;
}

void flow_arrive(struct flow *flow, uint64_t ip)
{
    enum edge_ending pending = flow->pending;
    flow->pending = ENDING_DIRECT;
    if (!flow->is_in_user_mode) {
        flow->is_in_user_mode = true;
        apply_filters(flow, ip);
    } else if (pending != ENDING_DIRECT && !crosses_filter(flow, ip) &&
               flow_traces_branches(flow)) {
        if (pending == ENDING_RETURN && pop_return(&flow->returns, ip))
            encoder_add_outcome(&flow->encoder, true);
        else
            encoder_add_ip(&flow->encoder, PACKET_TIP, ip);
    }
}

void flow_leave(struct flow *flow)
{
    if (flow_traces_branches(flow))
        encoder_add(&flow->encoder, &(struct packet){.type = PACKET_TIP_PGD});
    if (flow->pending != ENDING_DIRECT)
        forget_returns(flow);
    flow->pending = ENDING_DIRECT;
    flow->is_active = flow->is_in_user_mode = false;
}

void flow_interrupt(struct flow *flow, uint64_t ip)
{
    if (flow_traces_branches(flow))
        encoder_add_ip(&flow->encoder, PACKET_FUP, ip);
    flow_leave(flow);
}

void flow_enter_block(struct flow *flow, const struct known_block *block)
{
    const struct blocks *blocks = flow->blocks;
    uint64_t ip = block->described.address;
    if (!flow_traces_branches(flow))
        return;
    if (block->epoch > flow->epoch && block->epoch <= blocks->epoch_times.count) {
        /* A decoder compares times in nanoseconds, of which a tick is less than one. */
        const uint64_t margin = 16;
        flow_interrupt(flow, ip);
        flow_advance(flow, blocks->epoch_times.items[block->epoch - 1] + margin, false);
        flow->is_in_user_mode = true;
        activate(flow, ip);
    }
    if (encoder_psb_is_due(&flow->encoder)) {
        encoder_add_psb(&flow->encoder, &ip);
        forget_returns(flow);
    }
}

static void push_call(struct flow *flow, uint64_t return_address)
{
    if (flow_traces_branches(flow) && !flow->encoder.terms->noretcomp)
        push_return(&flow->returns, return_address);
}

void flow_retire(struct flow *flow, const struct tracer_instruction *instruction, uint64_t ip,
                 bool is_taken)
{
    uint64_t target = tracer_target(instruction, ip), next = ip + instruction->size;
    switch (instruction->kind) {
    case TRACER_UNTAKEN:
    case TRACER_TAKEN:
        if (!(is_taken && crosses_filter(flow, target)) && flow_traces_branches(flow))
            encoder_add_outcome(&flow->encoder, is_taken);
        break;
    case TRACER_JUMP:
        crosses_filter(flow, target);
        break;
    case TRACER_CALL:
        if (!crosses_filter(flow, target) && target != next)
            push_call(flow, next);
        break;
    case TRACER_CHECKED_CALL:
    case TRACER_INDIRECT_CALL:
        push_call(flow, next);
        flow->pending = ENDING_INDIRECT;
        break;
    case TRACER_CHECKED_JUMP:
    case TRACER_INDIRECT_JUMP:
        flow->pending = ENDING_INDIRECT;
        break;
    case TRACER_CHECKED_RETURN:
    case TRACER_RETURN:
        flow->pending = ENDING_RETURN;
        break;
    default:
        break;
    }
    if (tracer_is_checked(instruction))
        flow_arrive(flow, target);
}

void flow_add_packets(struct flow *flow, struct packet *packets, size_t count, const uint64_t *ip)
{
    if (flow->has_stopped)
        return;
    if (!flow->is_active)
        restart(flow);
    bool has_fup = ip && flow_traces_branches(flow);
    packets[count - 1].has_fup = has_fup;
    for (size_t i = 0; i < count; i++)
        encoder_add(&flow->encoder, &packets[i]);
    if (has_fup)
        encoder_add_ip(&flow->encoder, PACKET_FUP, *ip);
}

/* A trace that has yet to begin gets no mark, since there is nothing for it to be about. */
void flow_add_mark(struct flow *flow, enum software_mark_type type, uint64_t value)
{
    if (flow->encoder.shown && !flow->has_stopped)
        encoder_add_mark(&flow->encoder, type, value);
}

/* The part of a flow that the fast path changes, which it keeps in registers. */
struct fast_flow {
    uint8_t *out;
    struct outcomes outcomes;
    uint64_t last_ip;
    uint32_t top;
    uint32_t depth;
    unsigned pending;
};

static ALWAYS_INLINE void take_leg(struct fast_flow *fast, uint64_t *returns, const struct leg *leg)
{
    if (fast->pending == ENDING_RETURN && fast->depth &&
        returns[(fast->top - 1) % RETURN_RING_SIZE] == leg->start) {
        fast->top--;
        fast->depth--;
        fast->outcomes.bits = fast->outcomes.bits << 1 | 1;
        fast->outcomes.count++;
    } else if (fast->pending != ENDING_DIRECT) {
        fast->depth = fast->pending == ENDING_RETURN ? 0 : fast->depth;
        fast->out = put_last_outcomes(fast->out, &fast->outcomes);
        fast->out = put_tip(fast->out, &fast->last_ip, leg->start);
    }
    fast->out = put_outcomes(fast->out, &fast->outcomes, leg->outcomes, leg->outcome_count);
    for (uint32_t i = 0; i < leg->call_count; i++) {
        returns[fast->top++ % RETURN_RING_SIZE] = leg->start + (uint64_t)leg->return_offsets[i];
        fast->depth += fast->depth < MOST_COMPRESSED_RETURNS;
    }
    fast->pending = leg->ending;
}

const uint32_t *flow_take_edges(struct flow *flow, const uint32_t *words, const uint32_t *end,
                                uint32_t *last)
{
    /* Each indirect branch may bring the waiting outcomes, a TIP, and the outcomes after it. */
    const size_t most_bytes_per_edge = (size_t)(TRACER_MAX_CHECKS + 1) * 19;
    struct encoder *encoder = &flow->encoder;
    if (!flow_traces_branches(flow) || flow->filters->count || encoder_psb_is_due(encoder))
        return words;
    uint8_t *const start = (uint8_t *)text_reserve(
        &encoder->backlog.bytes, (size_t)(end - words) * most_bytes_per_edge + ENCODER_SPARE_BYTES);
    if (!start)
        return words;

    const struct edge_summary *const edges = flow->blocks->edges.items;
    const struct leg *const legs = flow->blocks->legs.items;
    const size_t edge_count = flow->blocks->edges.count;
    const uint32_t epoch = flow->epoch;
    const uint32_t *const first = words;
    uint32_t taken = 0;
    struct fast_flow fast = {
        start,        encoder->outcomes, encoder->last_ip, flow->returns.top, flow->returns.depth,
        flow->pending};
    for (; words < end; words++) {
        /* The low bit, which marks a time or an event, goes to the top, and so fails the test. */
        uint32_t word = *(const volatile uint32_t *)words;
        uint32_t number = word >> 1 | word << 31;
        if (unlikely(number >= edge_count || edges[number].epoch > epoch))
            break;
        const struct edge_summary *edge = &edges[number];
        for (uint32_t i = 0; i < edge->last_leg.legs_before; i++)
            take_leg(&fast, flow->returns.entries, &legs[edge->first_leg + i]);
        take_leg(&fast, flow->returns.entries, &edge->last_leg);
        taken = number;
    }

    encoder->backlog.bytes.size += (size_t)(fast.out - start);
    encoder->outcomes = fast.outcomes;
    encoder->last_ip = fast.last_ip;
    flow->returns.top = fast.top;
    flow->returns.depth = fast.depth;
    flow->pending = fast.pending;
    *last = words == first ? *last : taken;
    return words;
}

#include "guard.h"

#include "assembler.h"

enum {
    CONDITION_NOT_EQUAL = 0x5,
    CONDITION_LESS_OR_EQUAL = 0xe,
};

static void put_guard_end(uint8_t **at)
{
    PUT(at, "\x04\x7f\x9e"); /* add $0x7f, %al, which sets the overflow flag as it was; sahf */
    put_on_thread(at, OPCODE_LOAD, TRACER_RAX, AT(saved_rax));
    put_on_thread(at, OPCODE_LOAD, TRACER_RCX, AT(saved_rcx));
}

static void put_code_check(uint8_t **at, const struct draft *draft, const uint8_t *failure)
{
    const uint32_t size = draft->generated_size;
    const uint32_t step = size < sizeof(uint32_t) || draft->checks_alignment ? 1 : sizeof(uint32_t);
    put_move(at, TRACER_RCX, draft->plan.address);
    for (uint32_t end = step; end < size + step; end += step) {
        uint32_t offset = MIN(end, size) - step;
        put_8(at, step == 1 ? 0x80 : 0x81); /* cmp $bytes, offset(%rcx) */
        put_8(at, 0x79);
        put_8(at, offset);
        put_bytes(at, draft->generated + offset, step);
        put_branch(at, CONDITION_NOT_EQUAL, failure);
    }
}

static uint32_t count_events(const struct draft *draft, enum tracer_counted event)
{
    uint32_t count = 0;
    for (uint32_t i = 0; i < draft->count; i++)
        count += draft->instructions[i].counted >> event & 1;
    return count;
}

/* Takes the block's events from each counter, unless one of them would overflow. */
static void put_countdown(uint8_t **at, const struct draft *draft, const uint8_t *failure)
{
    const unsigned compare = 7, subtract = 5;
    if (draft->always_steps) {
        put_8(at, OPCODE_JUMP);
        put_distance(at, failure);
        return;
    }
    for (int pass = 0; pass < 2; pass++) {
        for (uint32_t i = 0; i < process.settings.counter_count; i++) {
            uint32_t count = count_events(draft, process.settings.counters[i].event);
            if (!count)
                continue;
            put_on_thread(at, 0x83, pass ? subtract : compare,
                          AT(counts_left) + i * (uint32_t)sizeof(int64_t));
            put_8(at, count);
            if (!pass)
                put_branch(at, CONDITION_LESS_OR_EQUAL, failure);
        }
    }
}

void put_guard(struct emitter *out, const struct draft *draft, uint32_t first_edge)
{
    bool counts = process.settings.counter_count && !draft->is_alone;
    if (!draft->generated_size && !counts)
        return;
    const uint8_t *failure = out->cold;
    put_guard_end(&out->cold);
    put_enter(&out->cold, REASON_GUARD | first_edge);

    put_on_thread(&out->hot, OPCODE_STORE, TRACER_RAX, AT(saved_rax));
    put_on_thread(&out->hot, OPCODE_STORE, TRACER_RCX, AT(saved_rcx));
    PUT(&out->hot, "\x9f\x0f\x90\xc0"); /* lahf; seto %al */
    if (draft->generated_size)
        put_code_check(&out->hot, draft, failure);
    if (counts)
        put_countdown(&out->hot, draft, failure);
    put_guard_end(&out->hot);
}

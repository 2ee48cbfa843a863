#include "emit.h"

#include "assembler.h"
#include "guard.h"
#include "operands.h"

enum {
    FAR_JUMP_SIZE = 6,
    PAD_TEST_SIZE = 22, /* a pad, up to the end of its jump to the next */
    /* A store within so many aligned bytes is atomic for a core that is fetching them. */
    FETCH_SIZE = 32,
    INSTRUCTIONS_PER_BRANCH = 8,
    WORK_OF_A_SHORT_EDGE = 2,
    MOST_SCALE = 3,
};

bool emit_can_reach(const uint8_t *from, uint64_t target)
{
    const uint64_t reach = INT32_MAX - EMIT_MOST_BYTES;
    return target - (uint64_t)from + reach <= 2 * reach;
}

void emit_jump(struct emitter *out, const void *target)
{
    if (emit_can_reach(out->hot, (uint64_t)target)) {
        put_8(&out->hot, OPCODE_JUMP);
        put_distance(&out->hot, target);
    } else {
        uint32_t padding = -((uintptr_t)out->hot + FAR_JUMP_SIZE) % sizeof(uint64_t);
        PUT(&out->hot, "\xff\x25"); /* jmp *padding(%rip) */
        put_32(&out->hot, padding);
        out->hot += padding;
        put_64(&out->hot, (uint64_t)target);
    }
}

void emit_redirect(uint8_t *displacement, const uint8_t *target)
{
    uint32_t distance = (uint32_t)(target - (displacement + sizeof(distance)));
    __asm__ volatile("movl %1, (%0)" : : "r"(displacement), "r"(distance) : "memory");
}

/* The jump of an edge, after an opcode of `size` bytes, with the stub that it first goes to. */
static void put_edge_jump(struct emitter *out, const char *opcode, size_t size, struct edge *edge)
{
    static const char *const nops[] = {"", "\x90", "\x66\x90", "\x0f\x1f\x00"};
    size_t padding = -((uintptr_t)out->hot + size) % FETCH_SIZE;
    if (padding < ARRAY_SIZE(nops))
        put_bytes(&out->hot, (const uint8_t *)nops[padding], padding);
    put_bytes(&out->hot, (const uint8_t *)opcode, size);
    edge->jump = out->hot;
    edge->stub = out->cold;
    put_distance(&out->hot, edge->stub);
    put_enter(&out->cold, edge->id);
}

/* Saves RCX, and leaves the new cursor in it. */
static void put_log(uint8_t **at, uint32_t edge)
{
    put_on_thread(at, OPCODE_STORE, TRACER_RCX, AT(saved_rcx));
    put_on_thread(at, OPCODE_LOAD, TRACER_RCX, AT(slot.cursor));
    PUT(at, "\xc7\x01"); /* movl $word, (%rcx) */
    put_32(at, edge << 1);
    PUT(at, "\x48\x8d\x49\x04"); /* lea 4(%rcx), %rcx */
    put_on_thread(at, OPCODE_STORE, TRACER_RCX, AT(slot.cursor));
}

/* The stub comes back to `back`, or to the next instruction if that is NULL. RCX is saved. */
static void put_stub_call(uint8_t **at, uint32_t stub, const uint8_t *back)
{
    const uint32_t jump_size = 8;
    PUT(at, "\x48\x8d\x0d"); /* lea back(%rip), %rcx */
    if (back)
        put_distance(at, back);
    else
        put_32(at, jump_size);
    put_jump_through(at, stub);
}

/*
 * Tests for the end of a window, or reads the time anyway. NULL in the second case. An edge with a
 * long way to it tests for the end of a half, a quarter or an eighth, so that the time is read
 * about as often for the work that is done.
 */
static uint8_t *put_window_test(uint8_t **at, const struct edge *edge)
{
    if (edge->is_timed) {
        put_stub_call(at, AT(tick_stub), NULL);
        return NULL;
    }
    unsigned scale = 0;
    while (scale < MOST_SCALE && edge->work > WORK_OF_A_SHORT_EDGE << scale)
        scale++;
    if (scale) {
        PUT(at, "\x8d\x0c"); /* lea (,%rcx,1 << scale), %ecx */
        put_8(at, scale << 6 | 0x0d);
        put_32(at, 0);
    }
    PUT(at, "\x0f\xb6\xc9"); /* movzbl %cl, %ecx */
    return put_jrcxz(at);
}

/* Where a window's test leads. It must be within 127 bytes of the test. */
static void put_window_end(struct emitter *out, uint8_t *test)
{
    if (!test)
        return;
    land(test, out->hot);
    put_8(&out->hot, OPCODE_JUMP);
    put_distance(&out->hot, out->cold);
    put_stub_call(&out->cold, AT(tick_stub), test + 1);
}

uint8_t *emit_edge(struct emitter *out, const struct edge *edge)
{
    const size_t jump_size = 5;
    struct emitter before = *out;
    uint8_t *entry = out->hot += jump_size;
    put_log(&out->hot, edge->id);
    put_window_end(&before, put_window_test(&out->hot, edge));
    put_on_thread(&out->hot, OPCODE_LOAD, TRACER_RCX, AT(saved_rcx));
    out->cold = before.cold;
    return entry;
}

uint8_t *emit_pad(struct emitter *out, uint64_t address)
{
    uint8_t *entry = out->hot;
    uint8_t *link = pointer_to(ROUND_UP((uint64_t)out->cold, sizeof(uint8_t *)));
    out->cold = link + sizeof(uint8_t *);

    put_move(&out->hot, TRACER_RCX, -address);
    PUT(&out->hot, "\x48\x8d\x0c\x01"); /* lea (%rcx,%rax), %rcx */
    uint8_t *matches = put_jrcxz(&out->hot);
    PUT(&out->hot, "\xff\x25"); /* jmp *next(%rip) */
    put_distance(&out->hot, link);
    land(matches, out->hot);
    put_on_thread(&out->hot, OPCODE_LOAD, TRACER_RAX, AT(saved_rax));
    put_on_thread(&out->hot, OPCODE_LOAD, TRACER_RCX, AT(saved_rcx));
    return entry;
}

const uint8_t **emit_pad_link(const uint8_t *pad)
{
    const uint8_t *jump_end = pad + PAD_TEST_SIZE;
    int32_t distance;
    __builtin_memcpy(&distance, jump_end - sizeof(distance), sizeof(distance));
    return (const uint8_t **)(jump_end + distance);
}

/* The stack holds the program's own address, for unwinders and garbage collectors. */
static void put_return_address(struct emitter *out, uint64_t address)
{
    if (address <= INT32_MAX) {
        PUT(&out->hot, "\x68"); /* push $address */
        put_32(&out->hot, (uint32_t)address);
        return;
    }
    out->cold = pointer_to(ROUND_UP((uint64_t)out->cold, sizeof(address)));
    PUT(&out->hot, "\xff\x35"); /* push constant(%rip) */
    put_distance(&out->hot, out->cold);
    put_64(&out->cold, address);
}

static void put_conditional(struct emitter *out, struct source source, struct edge *edge)
{
    const struct encoding *encoding = source.encoding;
    bool is_inverted = source.instruction->kind == TRACER_TAKEN;
    edge->kind = EDGE_DIRECT;
    edge->target = tracer_edge_target(source.instruction, source.ip);
    if ((encoding->opcode & 0xf0) != 0xe0) {
        const char opcode[] = {0x0f, (char)(0x80 | ((encoding->opcode & 0xf) ^ is_inverted))};
        put_edge_jump(out, opcode, sizeof(opcode), edge);
        return;
    }

    /* LOOP and JRCXZ have only a short form. */
    if (encoding->has_short_address)
        PUT(&out->hot, "\x67");
    put_8(&out->hot, encoding->opcode);
    PUT(&out->hot, "\x02\xeb"); /* over a short jump */
    uint8_t *not_taken = out->hot++;
    put_edge_jump(out, "\xe9", 1, edge);
    land(not_taken, out->hot);
}

/* What an indirect branch does to the stack. */
static void put_stack_change(struct emitter *out, struct source source)
{
    if (tracer_is_call(source.instruction)) {
        put_return_address(out, address_after(source));
    } else if (source.encoding->popped) {
        PUT(&out->hot, "\x48\x8d\xa4\x24"); /* lea size(%rsp), %rsp */
        put_32(&out->hot, source.encoding->popped + (uint32_t)sizeof(uint64_t));
    } else if (tracer_is_return(source.instruction)) {
        PUT(&out->hot, "\x48\x8d\x64\x24\x08"); /* lea 8(%rsp), %rsp */
    }
}

static void put_rcx_addition(uint8_t **at, int32_t addend)
{
    PUT(at, "\x48\x8d\x89"); /* lea addend(%rcx), %rcx */
    put_32(at, (uint32_t)addend);
}

/* Makes RCX zero just if it held the address, without the flags or another register. */
static void put_rcx_comparison(uint8_t **at, uint64_t address)
{
    int32_t low = (int32_t)-address;
    uint32_t swapped_high = __builtin_bswap32((uint32_t)((address + (uint64_t)(int64_t)low) >> 32));
    put_rcx_addition(at, low);
    if (swapped_high)
        PUT(at, "\x48\x0f\xc9"); /* bswap %rcx */
    while (swapped_high) {
        uint32_t part = MIN(swapped_high, 1U << 31);
        put_rcx_addition(at, (int32_t) - (int64_t)part);
        swapped_high -= part;
    }
}

static void put_check(struct emitter *out, struct source source, struct edge *edge)
{
    edge->kind = EDGE_DIRECT;
    edge->target = source.ip;
    source.instruction->borrowed = TRACER_RCX;
    put_on_thread(&out->hot, OPCODE_STORE, TRACER_RCX, AT(saved_rax));
    put_target_load(&out->hot, source, TRACER_RCX);
    put_rcx_comparison(&out->hot, tracer_target(source.instruction, source.ip));
    uint8_t *matches = put_jrcxz(&out->hot);
    put_on_thread(&out->hot, OPCODE_LOAD, TRACER_RCX, AT(saved_rax));
    put_edge_jump(out, "\xe9", 1, edge);
    land(matches, out->hot);
    put_on_thread(&out->hot, OPCODE_LOAD, TRACER_RCX, AT(saved_rax));
    put_stack_change(out, source);
}

/* Leaves the block if the store was near its bytes, as far as the low half of its address says. */
static void put_store_check(struct emitter *out, const struct draft *draft, struct source source,
                            struct edge *edge)
{
    _Static_assert(LONGEST_KNOWN_STORE + TRACER_MAX_GENERATED_SIZE <= 256, "one byte is ignored");
    const struct store_address *store = &source.encoding->store;
    uint8_t **at = &out->hot;
    uint64_t offset = source.encoding->is_ip_relative ? ip_relative_address(source)
                                                      : (uint64_t)(int64_t)store->displacement;
    unsigned base = store->base < 0 ? TRACER_RBP : (unsigned)store->base;
    unsigned index = store->index < 0 ? TRACER_RSP : (unsigned)store->index;
    unsigned scale = store->index < 0 ? 0 : (unsigned)__builtin_ctz(store->scale);
    edge->kind = EDGE_DIRECT;
    edge->target = address_after(source);

    put_on_thread(at, OPCODE_STORE, TRACER_RCX, AT(saved_rcx));
    put_8(at, 0x40 | (index >> 3) << 1 | base >> 3); /* lea distance(base,index,scale), %ecx */
    put_8(at, OPCODE_LEA);
    put_8(at, (store->base < 0 ? 0 : MODRM_DISPLACED) | TRACER_RCX << 3 | MODRM_SIB);
    put_8(at, scale << 6 | (index & 7) << 3 | (base & 7));
    put_32(at, (uint32_t)(offset - (draft->plan.address - LONGEST_KNOWN_STORE)));
    PUT(at, "\xb1\x00"); /* mov $0, %cl */
    uint8_t *is_near = put_jrcxz(at);
    put_8(at, OPCODE_SHORT_JUMP);
    uint8_t *is_far = (*at)++;
    land(is_near, *at);
    put_on_thread(at, OPCODE_LOAD, TRACER_RCX, AT(saved_rcx));
    put_edge_jump(out, "\xe9", 1, edge);
    land(is_far, *at);
    put_on_thread(at, OPCODE_LOAD, TRACER_RCX, AT(saved_rcx));
}

/* Tests whether RSP has risen above the newest open call of the trigger's function. */
static uint8_t *put_return_watch(uint8_t **at)
{
    put_on_thread(at, OPCODE_LOAD, TRACER_RCX, AT(return_watch));
    PUT(at, "\x48\x8d\x0c\x0c"); /* lea (%rsp,%rcx), %rcx */
    PUT(at, "\x48\x0f\xc9");     /* bswap %rcx */
    PUT(at, "\x0f\xb6\xc9");     /* movzbl %cl, %ecx */
    return put_jrcxz(at);
}

/* Whatever can fault comes before the edge is logged, and changes no register but RAX. */
static void put_indirect(struct emitter *out, const struct draft *draft, struct source source,
                         struct edge *edge, const uint8_t *const *table)
{
    uint8_t **at = &out->hot;
    edge->kind = EDGE_INDIRECT;
    edge->is_timed = draft->is_timed;
    source.instruction->borrowed = TRACER_RAX;
    put_on_thread(at, OPCODE_STORE, TRACER_RAX, AT(saved_rax));
    put_target_load(at, source, TRACER_RAX);
    put_stack_change(out, source);

    put_log(at, edge->id);
    uint8_t *window_test = put_window_test(at, edge);
    bool may_end_call = process.settings.longer_than && !tracer_is_call(source.instruction);
    uint8_t *watch_test = may_end_call ? put_return_watch(at) : NULL;
    if (draft->is_alone) {
        put_enter(at, REASON_LOOKUP);
    } else {
        put_move(at, TRACER_RCX, (uint64_t)table / sizeof(*table));
        PUT(at, "\x66\x89\xc1");         /* mov %ax, %cx */
        PUT(at, "\xff\x24\xcd\0\0\0\0"); /* jmp *(,%rcx,8) */
    }
    if (watch_test) {
        land(watch_test, *at);
        put_reason(at, REASON_LOOKUP);
        put_stub_call(at, AT(call_ends_stub), watch_test + 1);
    }
    put_window_end(out, window_test);
}

static void put_direct_end(struct emitter *out, const struct draft *draft, uint64_t target,
                           struct edge *edge)
{
    uint8_t *window_test = NULL;
    edge->target = target;
    edge->is_timed = draft->is_timed;
    edge->kind = draft->is_alone ? EDGE_DIRECT : EDGE_LOGGED;
    if (edge->kind == EDGE_LOGGED) {
        put_log(&out->hot, edge->id);
        window_test = put_window_test(&out->hot, edge);
        put_on_thread(&out->hot, OPCODE_LOAD, TRACER_RCX, AT(saved_rcx));
    }
    put_edge_jump(out, "\xe9", 1, edge);
    put_window_end(out, window_test);
}

void emit_call_timer(struct emitter *out, uint32_t first_edge)
{
    put_on_thread(&out->hot, OPCODE_STORE, TRACER_RCX, AT(saved_rcx));
    put_reason(&out->hot, REASON_CALL | first_edge);
    put_stub_call(&out->hot, AT(call_begins_stub), NULL);
    put_on_thread(&out->hot, OPCODE_LOAD, TRACER_RCX, AT(saved_rcx));
}

uint32_t emit_count_edges(const struct draft *draft)
{
    uint32_t count = 1;
    for (uint32_t i = 0; i < draft->count; i++)
        count += tracer_has_edge(&draft->instructions[i]);
    return count;
}

uint8_t *emit_block(struct emitter *out, struct draft *draft, struct edge *edges,
                    const uint8_t *const *table)
{
    const uint32_t first_edge = edges->id;
    put_guard(out, draft, first_edge);
    uint8_t *code = out->hot;
    struct source source = {draft->instructions, draft->encodings, draft->plan.address};
    for (uint32_t i = 0; i < draft->count; i++, source.instruction++, source.encoding++) {
        uint8_t *start = out->hot;
        edges->work = (uint8_t)MAX(edges->id - first_edge + 1, i / INSTRUCTIONS_PER_BRANCH);
        switch (source.instruction->kind) {
        case TRACER_PLAIN:
        case TRACER_STORE:
            if (source.encoding->is_nop)
                break;
            if (source.encoding->is_ip_relative)
                put_ip_relative(&out->hot, source);
            else
                put_bytes(&out->hot, source.encoding->bytes, source.instruction->size);
            if (source.instruction->kind == TRACER_STORE)
                put_store_check(out, draft, source, edges++);
            break;
        case TRACER_UNTAKEN:
        case TRACER_TAKEN:
            put_conditional(out, source, edges++);
            break;
        case TRACER_JUMP:
            break;
        case TRACER_CALL:
            put_return_address(out, address_after(source));
            break;
        case TRACER_CHECKED_JUMP:
        case TRACER_CHECKED_CALL:
        case TRACER_CHECKED_RETURN:
            put_check(out, source, edges++);
            break;
        case TRACER_INDIRECT_JUMP:
        case TRACER_INDIRECT_CALL:
        case TRACER_RETURN:
            put_indirect(out, draft, source, edges, table);
            break;
        default:
            edges->kind = EDGE_EMULATED;
            edges->target = source.ip;
            put_enter(&out->hot, edges->id);
        }
        source.instruction->code_size = (uint8_t)(out->hot - start);
        source.ip = tracer_next(source.instruction, source.ip);
    }
    if (tracer_has_edge(&source.instruction[-1]))
        edges->work = edges[-1].work;
    if (!tracer_ends_block(&source.instruction[-1]))
        put_direct_end(out, draft, source.ip, edges);
    return code;
}

#include "analysis/core/wire.h"

enum {
    DIGIT_BITS = 7,
    MORE_DIGITS = 1 << DIGIT_BITS,
};

void wire_put(struct text *out, uint64_t number)
{
    for (; number >= MORE_DIGITS; number >>= DIGIT_BITS)
        text_add_char(out, (char)(number | MORE_DIGITS));
    text_add_char(out, (char)number);
}

void wire_put_signed(struct text *out, int64_t number)
{
    wire_put(out, (uint64_t)number << 1 ^ -(uint64_t)(number < 0));
}

void wire_put_string(struct text *out, const char *string)
{
    text_add(out, string, strlen(string) + 1);
}

void wire_put_cost(struct text *out, struct cost cost)
{
    wire_put(out, cost.instructions);
    wire_put(out, cost.busy);
    wire_put(out, cost.millicycles);
    wire_put(out, cost.time - cost.busy);
    wire_put(out, cost.paused);
    wire_put_signed(out, (int64_t)(cost_clock(cost) - cost.stamped));
}

void wire_put_thread(struct text *out, const struct traced_thread *thread)
{
    wire_put_signed(out, thread->pid);
    wire_put_signed(out, thread->tid);
    wire_put(out, thread->key);
    wire_put_string(out, thread->name);
}

void wire_put_block(struct text *out, const struct text *block)
{
    wire_put(out, block->size);
    text_add(out, block->data, block->size);
    out->failed |= block->failed;
}

void wire_put_function(struct text *out, const struct function *function)
{
    wire_put(out, function ? function->index + 1ULL : 0);
}

void wire_put_module(struct text *out, const struct module *module)
{
    wire_put(out, module ? module->index + 1ULL : 0);
}

struct error *wire_check(const struct wire *wire)
{
    return wire_is_bad(wire) ? error_create("%s: the partial result is damaged", wire->path) : NULL;
}

uint64_t wire_get(struct wire *wire)
{
    uint64_t number = cursor_leb128(&wire->cursor);
    return wire_is_bad(wire) ? 0 : number;
}

uint64_t wire_get_below(struct wire *wire, uint64_t limit)
{
    uint64_t number = wire_get(wire);
    return wire_expect(wire, number < limit) ? number : 0;
}

int64_t wire_get_signed(struct wire *wire)
{
    uint64_t number = wire_get(wire);
    return (int64_t)(number >> 1 ^ -(number & 1));
}

uint64_t wire_get_since(struct wire *wire, unsigned version)
{
    return wire->names->version >= version ? wire_get(wire) : 0;
}

struct cost wire_get_cost(struct wire *wire)
{
    struct cost cost;
    cost.instructions = wire_get(wire);
    cost.busy = wire_get(wire);
    cost.millicycles = wire_get(wire);
    cost.time = cost.busy + wire_get(wire);
    cost.paused = wire_get_since(wire, 2);
    cost.stamped =
        cost_clock(cost) - (uint64_t)(wire->names->version >= 2 ? wire_get_signed(wire) : 0);
    return cost;
}

size_t wire_get_count(struct wire *wire)
{
    uint64_t count = wire_get(wire);
    return wire_expect(wire, count <= cursor_left(&wire->cursor)) ? count : 0;
}

struct wire wire_get_block(struct wire *wire)
{
    size_t size = wire_get_count(wire);
    struct wire block = *wire;
    block.cursor = cursor_over(cursor_bytes(&wire->cursor, size), size);
    block.cursor.overrun = wire_is_bad(wire);
    return block;
}

const char *wire_get_string(struct wire *wire)
{
    const char *string = cursor_string(&wire->cursor);
    return string ? string : "";
}

const char *wire_get_name(struct wire *wire)
{
    const char *name = wire_get_string(wire);
    struct text escaped = {0};
    text_add_escaped(&escaped, name);
    bool is_safe = escaped.size == strlen(name);
    text_deinit(&escaped);
    return wire_expect(wire, is_safe) ? name : "";
}

struct traced_thread wire_get_thread(struct wire *wire)
{
    struct traced_thread thread = {0};
    thread.pid = (int32_t)wire_get_signed(wire);
    thread.tid = (int32_t)wire_get_signed(wire);
    thread.key = wire_get(wire);
    thread.name = wire_get_name(wire);
    return thread;
}

const struct function *wire_get_function(struct wire *wire)
{
    uint64_t number = wire_get_below(wire, wire->names->functions.count + 1);
    return number ? wire->names->functions.items[number - 1] : NULL;
}

const struct module *wire_get_module(struct wire *wire)
{
    uint64_t number = wire_get_below(wire, wire->names->modules.count + 1);
    return number ? wire->names->modules.items[number - 1] : NULL;
}

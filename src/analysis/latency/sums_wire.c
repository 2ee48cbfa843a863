#include "analysis/latency/sums.h"

void parts_write(const struct part_table *table, struct text *out)
{
    wire_put(out, part_table_count(table));
    for (size_t i = 0; i < part_table_count(table); i++) {
        const struct part *part = part_table_at(table, i);
        wire_put(out, part->kind);
        wire_put_function(out, part->function);
        if (part_is_branch(part)) {
            wire_put(out, part->from);
            wire_put(out, part->to);
            wire_put(out, part->source.address);
            wire_put_string(out, part->source.file ? part->source.file : "");
            wire_put(out, part->source.line);
            wire_put(out, part->source.target_line);
        } else if (part->caller) {
            wire_put(out, part->caller->index);
        }
        if (part->kind == PART_ASPECT)
            wire_put(out, part->aspect);
    }
}

static struct part read_part(struct wire *wire, const struct part_names *names)
{
    struct part part = {.kind = (uint32_t)wire_get_below(wire, PART_ASPECT + 1)};
    part.function = wire_get_function(wire);
    if (part_is_branch(&part)) {
        part.from = wire_get(wire);
        part.to = wire_get(wire);
        part.source.address = wire_get(wire);
        const char *file = wire_get_string(wire);
        part.source.file = file[0] ? file : NULL;
        part.source.line = (uint32_t)wire_get(wire);
        part.source.target_line = (uint32_t)wire_get(wire);
        part.source.is_known = wire_expect(wire, part.function);
    } else if (part.kind == PART_ASPECT) {
        size_t path = wire_get_below(wire, names->parts.count);
        part.aspect = (uint32_t)wire_get_below(wire, ASPECT_COUNT);
        part.caller = wire_is_bad(wire) ? NULL : names->parts.items[path];
        wire_expect(wire, !part.function && part.caller && part.caller->kind <= PART_OPEN_PATH);
    } else if (part.function) {
        size_t caller = wire_get_below(wire, names->parts.count);
        part.caller = wire_is_bad(wire) ? NULL : names->parts.items[caller];
        wire_expect(wire, part.caller && part.caller->kind == part.kind);
    }
    return part;
}

struct error *parts_read(struct wire *wire, struct part_table *table, struct part_names *names)
{
    for (size_t count = wire_get_count(wire); count--;) {
        struct part like = read_part(wire, names);
        TRY(wire_check(wire));
        const struct part *part = part_table_add(table, &like);
        if (!part || !vec_push(&names->parts, part))
            return error_no_memory();
    }
    return wire_check(wire);
}

void tally_write(uint32_t part, const struct tally *tally, struct text *out)
{
    bool has_cost = tally->instructions || tally->busy || tally->time;
    wire_put(out, (uint64_t)part << 1 | has_cost);
    wire_put(out, tally->count);
    if (has_cost)
        wire_put_cost(out, (struct cost){tally->instructions, tally->busy, .time = tally->time,
                                         .stamped = tally->time});
}

const struct part *tally_read(struct wire *wire, const struct part_names *names,
                              struct tally *tally)
{
    uint64_t head = wire_get_below(wire, 2 * (uint64_t)names->parts.count);
    uint64_t count = wire_get(wire);
    struct cost cost = head & 1 ? wire_get_cost(wire) : (struct cost){0};
    *tally = (struct tally){count, cost.instructions, cost.busy, cost.time};
    return wire_is_bad(wire) ? NULL : names->parts.items[head >> 1];
}

static void write_spending(const struct spending *spent, struct text *out)
{
    wire_put_cost(out, spent->cost);
    wire_put(out, spent->parked);
    wire_put(out, spent->switched_out.switches);
    wire_put(out, spent->switched_out.time);
    wire_put(out, spent->switched_out.preempted);
}

static struct spending read_spending(struct wire *wire)
{
    struct spending spent = {.cost = wire_get_cost(wire)};
    spent.parked = wire_get(wire);
    spent.switched_out.switches = wire_get(wire);
    spent.switched_out.time = wire_get(wire);
    spent.switched_out.preempted = wire_get_since(wire, 2);
    return spent;
}

static void write_call(const struct timed_call *call, struct text *out)
{
    wire_put(out, call->length);
    wire_put(out, call->start);
    wire_put(out, call->start - call->stamp);
    wire_put_signed(out, call->pid);
    wire_put_signed(out, call->tid);
    write_spending(&call->spent, out);
}

static struct timed_call read_call(struct wire *wire)
{
    struct timed_call call = {.length = wire_get(wire)};
    call.start = wire_get(wire);
    call.stamp = call.start - wire_get_since(wire, 2);
    call.pid = (int32_t)wire_get_signed(wire);
    call.tid = (int32_t)wire_get_signed(wire);
    call.spent = read_spending(wire);
    return call;
}

static void write_traits(const struct traits *traits, struct text *out)
{
    wire_put(out, traits->nature);
    wire_put(out, traits->is_unfinished);
    wire_put(out, traits->place ? traits->place->index + 1ULL : 0);
}

static struct traits read_traits(struct wire *wire, const struct part_names *names)
{
    struct traits traits = {.nature = (enum nature)wire_get_below(wire, NATURE_COUNT)};
    traits.is_unfinished = wire_get(wire);
    size_t place = wire_get_below(wire, names->parts.count + 1);
    traits.place = place ? names->parts.items[place - 1] : NULL;
    wire_expect(wire, !traits.place || part_is_path(traits.place));
    return traits;
}

static void write_group(const struct call_group *group, struct text *out)
{
    wire_put(out, group->calls);
    write_spending(&group->spent, out);
    for (size_t axis = 0; axis < AXIS_COUNT; axis++) {
        wire_put(out, group->least[axis]);
        wire_put(out, group->most[axis]);
    }
    write_traits(&group->traits, out);
    write_call(&group->longest, out);
    wire_put(out, group->parts.entries.count);
    vec_for_each (entry, &group->parts.entries) {
        wire_put(out, entry->sum.calls);
        wire_put(out, entry->sum.ranks);
        tally_write(entry->part, &entry->sum.tally, out);
    }
}

/* Reads a number of calls. The limit is beyond any trace, and keeps their sum from wrapping. */
static uint64_t read_calls(struct wire *wire)
{
    uint64_t calls = wire_get_below(wire, 1ULL << 40);
    wire_expect(wire, calls > 0);
    return calls;
}

static struct error *read_group(struct wire *wire, const struct part_names *names,
                                const struct latency_options *options, struct latency_sums *sums)
{
    struct call_group head = {.calls = read_calls(wire)};
    head.spent = read_spending(wire);
    for (size_t axis = 0; axis < AXIS_COUNT; axis++) {
        head.least[axis] = wire_get(wire);
        head.most[axis] = wire_get(wire);
    }
    if (wire->names->version >= 2) {
        head.traits = read_traits(wire, names);
        head.longest = read_call(wire);
    }
    TRY(wire_check(wire));
    struct call_group *group = sums_add_group(sums, options, &head);
    TRY_ALLOC(group);

    for (size_t count = wire_get_count(wire); count--;) {
        struct part_sum sum = {.calls = wire_get(wire)};
        sum.ranks = wire_get_since(wire, 2);
        const struct part *part = tally_read(wire, names, &sum.tally);
        if (part && !part_sums_add(&group->parts, part, &sum))
            return error_no_memory();
    }
    return wire_check(wire);
}

static void write_counts(const struct latency_sums *sums, struct text *out)
{
    wire_put(out, sums->subjects.count);
    for (size_t i = 0; i < sums->subjects.capacity; i++) {
        const struct subject *subject = sums->subjects.slots[i].value;
        if (subject) {
            wire_put_function(out, subject->function);
            wire_put(out, subject->calls);
        }
    }
    wire_put(out, sums->lengths.count);
    for (size_t i = 0; i < sums->lengths.capacity; i++) {
        const uint64_t *calls = sums->lengths.slots[i].value;
        if (calls) {
            wire_put(out, sums->lengths.slots[i].key);
            wire_put(out, *calls);
        }
    }
    for (size_t i = 0; i < REMARK_COUNT; i++)
        wire_put(out, sums->remarks[i]);
}

static struct error *read_counts(struct wire *wire, struct latency_sums *sums)
{
    for (size_t count = wire_get_count(wire); count--;) {
        const struct function *function = wire_get_function(wire);
        if (!wire_expect(wire, function))
            break;
        struct subject *subject = sums_subject(sums, function);
        if (!subject)
            return error_no_memory();
        subject->calls += wire_get(wire);
    }
    for (size_t count = wire_get_count(wire); count--;) {
        uint64_t length = wire_get(wire);
        if (!sums_add_length(sums, length, read_calls(wire)))
            return error_no_memory();
    }
    for (size_t i = 0; i < REMARK_COUNT; i++)
        sums->remarks[i] += wire_get(wire);
    return wire_check(wire);
}

void sums_write(const struct latency_sums *sums, struct text *out)
{
    write_counts(sums, out);
    wire_put(out, sums->groups.count);
    for (size_t i = 0; i < sums->groups.capacity; i++) {
        if (sums->groups.slots[i].value)
            write_group(sums->groups.slots[i].value, out);
    }
    wire_put(out, sums->slowest.count);
    vec_for_each (call, &sums->slowest)
        write_call(call, out);
    wire_put(out, sums->first_start);
    wire_put(out, sums->left_out.count);
    vec_for_each (left_out, &sums->left_out) {
        write_call(&left_out->call, out);
        wire_put(out, left_out->reason);
    }
}

struct error *sums_read(struct wire *wire, const struct part_names *names,
                        const struct latency_options *options, struct latency_sums *sums)
{
    TRY(read_counts(wire, sums));
    for (size_t count = wire_get_count(wire); count--;)
        TRY(read_group(wire, names, options, sums));
    for (size_t count = wire_get_count(wire); count--;) {
        struct timed_call call = read_call(wire);
        TRY_ALLOC(sums_offer_slowest(sums, options, &call));
    }
    sums_note_start(sums, wire_get_since(wire, 2));
    for (size_t count = wire->names->version >= 2 ? wire_get_count(wire) : 0; count--;) {
        struct left_out_call left_out = {.call = read_call(wire)};
        left_out.reason = (enum remark)wire_get_below(wire, REMARK_COUNT);
        TRY_ALLOC(sums_offer_left_out(sums, &left_out));
    }
    return wire_check(wire);
}

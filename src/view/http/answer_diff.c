/* What `diff` has found, as the rows of a table and the nodes of a flame graph. */
#include "render/diff/common.h"
#include "view/http/answers.h"

/* What is worked out for each stack. */
struct diff_node {
    size_t row; /* Its position among the stacks that are written. */
    /* How its cost changed, with its callees', in the functions whose change is beyond noise. */
    int64_t instructions;
    int64_t time;
};

struct diff_writer {
    struct json *json;
    const struct diff *diff;
    const struct summary_limits *limits;
    uint32_t *ranks; /* For each function's index, its position in the table. */
    struct map nodes;
    struct arena arena;
};

static void write_sides(struct json *json, const char *key, uint64_t before, uint64_t after)
{
    json_begin_array(json, key);
    json_unsigned(json, NULL, before);
    json_unsigned(json, NULL, after);
    json_end_array(json);
}

static bool time_has_changed(struct change change)
{
    return change.running || change.waiting;
}

static void write_function(const struct diff_writer *writer, const struct diff_function *function)
{
    struct json *json = writer->json;
    const struct diff_sum *before = &function->sums[BEFORE], *after = &function->sums[AFTER];
    json_begin_object(json, NULL);
    json_name(json, "name", function->name, writer->limits->name_size);
    json_name(json, "binary", function->module->name, writer->limits->name_size);
    json_string(json, "fate", !before->is_present ? "new" : !after->is_present ? "vanished" : "");
    json_bool(json, "instructionsChanged", function->change.instructions);
    json_bool(json, "timeChanged", time_has_changed(function->change));
    write_sides(json, "calls", before->calls, after->calls);
    write_sides(json, "selfInstructions", before->self.instructions, after->self.instructions);
    write_sides(json, "totalInstructions", before->total.instructions, after->total.instructions);
    write_sides(json, "selfTime", before->self.time, after->self.time);
    write_sides(json, "totalTime", before->total.time, after->total.time);
    json_end_object(json);
}

static void write_functions(const struct diff_writer *writer)
{
    const struct diff *diff = writer->diff;
    json_begin_array(writer->json, "functions");
    for (uint32_t rank = 0; rank < diff->functions.count; rank++) {
        writer->ranks[diff->functions.items[rank]->index] = rank;
        if (rank < writer->limits->functions)
            write_function(writer, diff->functions.items[rank]);
    }
    json_end_array(writer->json);
    json_unsigned(writer->json, "functionCount", diff->functions.count);
}

static struct diff_node *node_of(struct diff_writer *writer, const struct diff_stack *stack)
{
    return map_get_or_add(&writer->nodes, (uintptr_t)stack, &writer->arena,
                          sizeof(struct diff_node));
}

/* A stack is listed after its caller, so going backwards has each sum whole when it is passed on.
 */
static struct error *sum_changes(struct diff_writer *writer)
{
    for (size_t i = writer->diff->stacks.objects.count; i--;) {
        const struct diff_stack *stack = writer->diff->stacks.objects.items[i];
        struct cost change = cost_minus(stack->sums[AFTER].self, stack->sums[BEFORE].self);
        struct diff_node *node = node_of(writer, stack);
        struct diff_node *caller = node_of(writer, stack->caller);
        TRY_ALLOC(node && caller);
        node->instructions +=
            stack->function->change.instructions ? (int64_t)change.instructions : 0;
        node->time += time_has_changed(stack->function->change) ? (int64_t)change.time : 0;
        caller->instructions += node->instructions;
        caller->time += node->time;
    }
    return NULL;
}

/* No stack weighs more than its caller. */
static uint64_t weight_of(const struct diff_stack *stack)
{
    struct cost before = stack->sums[BEFORE].total, after = stack->sums[AFTER].total;
    return MAX(MAX(before.instructions, after.instructions), MAX(before.time, after.time));
}

static size_t count_reaching(const struct diff *diff, uint64_t weight)
{
    size_t count = 0;
    vec_for_each (stack, &diff->stacks.objects)
        count += weight_of(*stack) >= weight;
    return count;
}

static void write_stack(struct diff_writer *writer, const struct diff_stack *stack)
{
    struct json *json = writer->json;
    const struct diff_sum *before = &stack->sums[BEFORE], *after = &stack->sums[AFTER];
    const struct diff_node *node = node_of(writer, stack);
    json_begin_array(json, NULL);
    json_unsigned(json, NULL, node_of(writer, stack->caller)->row);
    json_unsigned(json, NULL, writer->ranks[stack->function->index]);
    write_sides(json, NULL, before->calls, after->calls);
    write_sides(json, NULL, before->total.instructions, after->total.instructions);
    write_sides(json, NULL, before->total.time, after->total.time);
    json_signed(json, NULL, node->instructions);
    json_signed(json, NULL, node->time);
    json_end_array(json);
}

static struct error *write_stacks(struct diff_writer *writer)
{
    const struct diff *diff = writer->diff;
    TRY(sum_changes(writer));
    size_t limit = MIN(writer->limits->flame_nodes, (size_t)MAX_FLAME_NODES);
    size_t power = PARTITION_POINT(i, 63, count_reaching(diff, 1ULL << i) > limit);
    size_t rows = 0;
    json_begin_array(writer->json, "stacks");
    vec_for_each (stack, &diff->stacks.objects) {
        if (weight_of(*stack) < 1ULL << power)
            continue;
        node_of(writer, *stack)->row = ++rows;
        write_stack(writer, *stack);
    }
    json_end_array(writer->json);
    json_unsigned(writer->json, "flameThreshold", power ? 1ULL << power : 0);
    return NULL;
}

static void write_whole(const struct diff_writer *writer, const char *const paths[DIFF_SIDES])
{
    struct json *json = writer->json;
    const struct diff_recording *sides = writer->diff->recordings;
    json_begin_array(json, "titles");
    for (enum diff_side side = 0; side < DIFF_SIDES; side++)
        json_name(json, NULL, title_of(paths[side]), writer->limits->name_size);
    json_end_array(json);
    write_sides(json, "gaps", sides[BEFORE].totals.gaps, sides[AFTER].totals.gaps);
    json_bool(json, "hasTime", writer->diff->has_time);
    json_bool(json, "isModelled", sides[AFTER].totals.time_is_modelled);

    struct text verdict = {0};
    diff_write_verdict(writer->diff, &verdict);
    json->text->failed |= verdict.failed;
    document_add_text(json, "verdict", &verdict);
}

struct error *answer_diff(struct json *json, const struct named_diff *named,
                          const struct summary_limits *limits)
{
    const struct diff *diff = &named->diff;
    struct diff_writer writer = {json, diff, limits,
                                 .ranks = calloc(diff->functions.count + 1, sizeof(uint32_t))};
    TRY_ALLOC(writer.ranks);
    write_whole(&writer, named->paths);
    write_functions(&writer);
    struct error *error = write_stacks(&writer);
    free(writer.ranks);
    map_deinit(&writer.nodes);
    arena_deinit(&writer.arena);
    return error;
}

#include "draft.h"

#include "ranges.h"
#include "trigger.h"

enum {
    /* Code that lies beyond so many instructions is often never run, and would only fill caches. */
    USUAL_LENGTH = 40,
    /* These limit a block whose path is a guess. */
    MOST_GUESSED_INSTRUCTIONS = 96,
    MOST_GUESSED_CONDITIONALS = 6,
    MOST_GUESSED_CALLS = 2,
    /* The guard of generated code compares all of a block's bytes, however soon it is left. */
    MOST_GENERATED_CONDITIONALS = 3,
};

/* The state of the choice of a block's instructions. */
struct former {
    struct draft *draft;
    struct tracer_range code;
    uint64_t ip; /* of the next instruction */
    bool is_generated;
    unsigned conditionals;
    unsigned checks;
    unsigned calls;
    unsigned loop_length; /* the instructions in one turn, once the block has come round */
    unsigned loop_conditionals;
};

static bool counts_accesses(void)
{
    for (uint32_t i = 0; i < process.settings.counter_count; i++) {
        if (process.settings.counters[i].event >= TRACER_COUNT_LOADS)
            return true;
    }
    return false;
}

/* A small loop is repeated within the block, so that it logs only once for several turns. */
static bool has_room_for_turn(struct former *former)
{
    if (!former->loop_length) {
        former->loop_length = former->draft->count;
        former->loop_conditionals = former->conditionals;
    }
    return !former->calls && former->conditionals &&
           former->draft->count + former->loop_length <= MOST_GUESSED_INSTRUCTIONS &&
           former->conditionals + former->loop_conditionals <= MOST_GUESSED_CONDITIONALS;
}

/* A planned path may go on in the stable code of another mapping. */
static bool may_go_on_at(struct former *former, uint64_t address)
{
    if (address >= former->code.start && address < former->code.end)
        return !former->is_generated;
    if (!former->draft->plan.count)
        return false;
    former->code = ranges_code_at(address);
    return former->code.flags & TRACER_RANGE_STABLE;
}

/* Whether the block goes on after a branch, which has taken it from `from` to `ip`. */
static bool follows_branch(struct former *former, enum tracer_kind kind, uint64_t from)
{
    const struct block_plan *plan = &former->draft->plan;
    if (process.settings.counter_count || former->draft->is_timed)
        return false;
    if (kind == TRACER_UNTAKEN)
        return !former->is_generated || former->conditionals < MOST_GENERATED_CONDITIONALS;
    if (!may_go_on_at(former, former->ip))
        return false;
    if (kind == TRACER_CALL || plan->count)
        return true;
    return former->ip == plan->address ? has_room_for_turn(former) : former->ip > from;
}

static bool has_room(const struct former *former, const struct tracer_instruction *next)
{
    const struct draft *draft = former->draft;
    if (draft->plan.count) {
        return draft->count < draft->plan.count &&
               !(next->kind == TRACER_UNTAKEN && former->conditionals == TRACER_MAX_CONDITIONALS);
    }
    bool may_be_long = !former->conditionals || former->loop_length;
    return draft->count < (may_be_long ? MOST_GUESSED_INSTRUCTIONS : USUAL_LENGTH) &&
           !(next->kind == TRACER_UNTAKEN && former->conditionals == MOST_GUESSED_CONDITIONALS) &&
           !(tracer_is_call(next) && former->calls == MOST_GUESSED_CALLS);
}

/* Without a plan, a branch backwards is taken for a loop's. */
static void choose_direction(struct former *former, struct instruction *branch)
{
    const struct block_plan *plan = &former->draft->plan;
    bool is_taken =
        plan->count ? plan->taken >> former->conditionals & 1 : branch->described.displacement < 0;
    if (is_taken && branch->has_inverse)
        branch->described.kind = TRACER_TAKEN;
    former->conditionals++;
}

/* A check that fails leads to a block that begins with the branch, so the first is never one. */
static void choose_target(struct former *former, struct tracer_instruction *branch)
{
    const struct draft *draft = former->draft;
    if (!draft->count || draft->is_timed || former->checks >= draft->plan.target_count)
        return;
    uint64_t target = draft->plan.targets[former->checks++];
    if (trigger_is_at(target) || !(ranges_code_at(target).flags & TRACER_RANGE_STABLE))
        return;
    branch->displacement = (int64_t)(target - (former->ip + branch->size));
    branch->kind = branch->kind == TRACER_RETURN          ? TRACER_CHECKED_RETURN
                   : branch->kind == TRACER_INDIRECT_CALL ? TRACER_CHECKED_CALL
                                                          : TRACER_CHECKED_JUMP;
}

/*
 * The guard has compared the block's bytes before any of them ran. So a store that could change
 * them is checked, or else ends the block. Counters need a block to run to its end.
 */
static bool goes_on_after_store(struct former *former, struct instruction *store)
{
    if (!store->encoding.store.is_known || process.settings.counter_count ||
        former->checks == TRACER_MAX_CHECKS)
        return false;
    store->described.kind = TRACER_STORE;
    former->checks++;
    return true;
}

/* Returns whether the block may go on after the instruction. */
static bool append(struct former *former, struct instruction *instruction)
{
    struct draft *draft = former->draft;
    struct tracer_instruction *described = &instruction->described;
    bool is_call = tracer_is_call(described);
    draft->is_timed = instruction->is_repeated || (process.settings.times_calls &&
                                                   (is_call || described->kind == TRACER_RETURN));
    draft->always_steps = instruction->is_repeated && counts_accesses();
    bool is_branch = described->kind != TRACER_PLAIN;
    bool is_last_store = !is_branch && former->is_generated && instruction->may_write_code &&
                         !goes_on_after_store(former, instruction);
    if (described->kind == TRACER_UNTAKEN)
        choose_direction(former, instruction);
    if (tracer_is_indirect(described))
        choose_target(former, described);
    former->calls += is_call;

    draft->instructions[draft->count] = *described;
    draft->encodings[draft->count++] = instruction->encoding;
    draft->generated_size += former->is_generated ? described->size : 0;
    uint64_t from = former->ip;
    former->ip = tracer_next(described, from);

    if (is_branch)
        return !tracer_ends_block(described) && follows_branch(former, described->kind, from);
    return !instruction->is_repeated && !instruction->always_faults && !is_last_store;
}

static enum draft_result form_block(struct former *former)
{
    struct draft *draft = former->draft;
    bool with_operands = former->is_generated || process.settings.counter_count;
    for (bool goes_on = true; goes_on;) {
        const uint8_t *bytes = former->is_generated ? draft->generated + draft->generated_size
                                                    : pointer_to(former->ip);
        struct instruction next;
        if (!decode_instruction(bytes, former->code.end - former->ip, with_operands, &next))
            return DRAFT_UNKNOWN;
        if (next.uses_gs)
            return DRAFT_USES_GS;
        /* A string instruction can take any time, so it stands alone between two times. */
        if (draft->count && next.is_repeated) {
            draft->is_timed = true;
            break;
        }
        goes_on = has_room(former, &next.described) && append(former, &next) && !draft->is_alone &&
                  !trigger_is_at(former->ip);
    }
    return DRAFT_DONE;
}

/* Another thread may be writing the code, so everything is made from one copy of it. */
static void copy_generated(struct former *former)
{
    uint64_t start = former->ip;
    uint64_t page_end = ROUND_UP(start + 1, TRACER_PAGE_SIZE);
    uint64_t end = MIN(former->code.end, start + TRACER_MAX_GENERATED_SIZE);
    if (end > page_end && !memory_is_readable(page_end, 1))
        end = page_end;
    former->code.end = memory_is_readable(start, 1) ? end : start;
    memcpy(former->draft->generated, pointer_to(start), former->code.end - start);
}

enum draft_result draft_fill(struct draft *draft, struct tracer_range code)
{
    struct former former = {.draft = draft,
                            .code = code,
                            .ip = draft->plan.address,
                            .is_generated = !(code.flags & TRACER_RANGE_STABLE)};
    draft->count = draft->generated_size = 0;
    draft->is_timed = draft->always_steps = false;
    if (former.is_generated)
        copy_generated(&former);

    decode_begin();
    enum draft_result result = form_block(&former);
    decode_end();
    /* What is wrong with a later instruction matters only if the thread gets there. */
    return draft->count ? DRAFT_DONE : result;
}

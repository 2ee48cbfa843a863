#include "pebs.h"

#include "log.h"

enum {
    FXSAVE_SIZE = 512,
    FXSAVE_XMM_OFFSET = 160,
    XMM_COUNT = 16,
    XMM_IN_EVENT = 8,
};

static bool counts(const struct tracer_instruction *instruction, uint32_t counter)
{
    return instruction->counted >> process.settings.counters[counter].event & 1;
}

static bool counts_accesses(uint32_t counter)
{
    return process.settings.counters[counter].event >= TRACER_COUNT_LOADS;
}

/* A string instruction runs only until the first counter of accesses overflows. */
static void limit_iterations(struct thread *thread, const struct accesses *accesses)
{
    struct counted_step *step = &thread->counted_step;
    step->is_string = true;
    step->repeats_while_equal = accesses->repeats_while_equal;
    step->repeats_while_unequal = accesses->repeats_while_unequal;
    step->iterations = REGISTER(thread, RCX);
    for (uint32_t i = 0; i < process.settings.counter_count; i++) {
        if (counts_accesses(i) && counts(step->block->instructions, i))
            step->iterations = MIN(step->iterations, (uint64_t)thread->counts_left[i]);
    }
    step->withheld_iterations = REGISTER(thread, RCX) - step->iterations;
    REGISTER(thread, RCX) = step->iterations;

    uint64_t distance = (step->iterations - 1) * accesses->size;
    distance = thread->context.flags & FLAG_DIRECTION ? -distance : distance;
    step->load += distance;
    step->store += distance;
}

void pebs_begin_step(struct thread *thread, const struct block *block)
{
    const struct tracer_instruction *instruction = block->instructions;
    struct accesses accesses = {0};
    if (instruction->counted >> TRACER_COUNT_LOADS) {
        lock_acquire(&process.lock);
        accesses = decode_accesses(&thread->context, instruction->size);
        lock_release(&process.lock);
    }
    thread->counted_step =
        (struct counted_step){.block = block, .load = accesses.load, .store = accesses.store};
    if (accesses.is_repeated)
        limit_iterations(thread, &accesses);
}

static void log_vectors(struct thread *thread)
{
    _Alignas(16) uint64_t state[FXSAVE_SIZE / sizeof(uint64_t)];
    __asm__ volatile("fxsave64 %0" : "=m"(state));
    for (size_t first = 0; first < XMM_COUNT; first += XMM_IN_EVENT) {
        log_event(thread, TRACER_EVENT_VECTORS, (unsigned)first,
                  state + FXSAVE_XMM_OFFSET / sizeof(*state) + 2 * first, 2 * (size_t)XMM_IN_EVENT);
    }
}

/* As in the processor, the registers are those after the instruction. */
static void log_sample(struct thread *thread, uint32_t index)
{
    const struct tracer_counter *counter = &process.settings.counters[index];
    const struct counted_step *step = &thread->counted_step;
    log_begin_pause(thread);
    if (counter->saves_registers) {
        log_event(thread, TRACER_EVENT_REGISTERS, 0, thread->context.registers,
                  sizeof(thread->context) / sizeof(uint64_t));
    }
    if (counter->saves_xmm)
        log_vectors(thread);
    uint64_t data = counter->event == TRACER_COUNT_LOADS    ? step->load
                    : counter->event == TRACER_COUNT_STORES ? step->store
                                                            : 0;
    uint64_t values[] = {log_now(thread), step->block->described.address, thread->context.ip, data};
    log_event(thread, TRACER_EVENT_SAMPLE, index, values, ARRAY_SIZE(values));
}

static void count_step(struct thread *thread, bool has_retired)
{
    struct counted_step *step = &thread->counted_step;
    uint64_t accesses = step->is_string ? step->iterations - REGISTER(thread, RCX) : 1;
    REGISTER(thread, RCX) += step->withheld_iterations;
    for (uint32_t i = 0; i < process.settings.counter_count; i++) {
        if (!counts(step->block->instructions, i))
            continue;
        thread->counts_left[i] -= counts_accesses(i) ? (int64_t)accesses : has_retired;
        if (thread->counts_left[i] > 0)
            continue;
        thread->counts_left[i] = (int64_t)process.settings.counters[i].period;
        log_sample(thread, i);
    }
    *step = (struct counted_step){0};
}

bool pebs_repeats_step(struct thread *thread)
{
    const struct counted_step *step = &thread->counted_step;
    bool is_equal = thread->context.flags & FLAG_ZERO;
    if (!step->withheld_iterations ||
        (is_equal ? step->repeats_while_unequal : step->repeats_while_equal))
        return false;
    thread->context.ip = step->block->described.address;
    count_step(thread, false);
    return true;
}

void pebs_finish_step(struct thread *thread)
{
    if (thread->counted_step.block)
        count_step(thread, true);
}

void pebs_cancel_step(struct thread *thread)
{
    REGISTER(thread, RCX) += thread->counted_step.withheld_iterations;
    thread->counted_step = (struct counted_step){0};
}

void pebs_undo(struct thread *thread, const struct block *block, uint32_t retired)
{
    pebs_cancel_step(thread);
    for (uint32_t i = 0; i < process.settings.counter_count && !block->is_alone; i++) {
        for (uint32_t undone = retired; undone < block->described.count; undone++)
            thread->counts_left[i] += counts(&block->instructions[undone], i);
    }
}

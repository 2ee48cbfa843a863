/* Programs with more than one stack. */
#include <pthread.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>

#include "counted.h"
#include "modes.h"

enum {
    COROUTINES = 3,
    STACK_WORDS = 1 << 14
};

static _Alignas(16) void *stacks[COROUTINES][STACK_WORDS];
static ucontext_t scheduler, contexts[COROUTINES];
static void *scheduler_top, *tops[COROUTINES];
static int current;
static int is_by_hand;

/* Its name tells a decoder nothing. It saves the registers, and returns on the other stack. */
void change_places(void **save, void *resume);
__asm__(".pushsection .text\n"
        ".type change_places, @function\n"
        "change_places:\n"
        ".irp r, rbx, rbp, r12, r13, r14, r15; push %\\r; .endr\n"
        "mov %rsp, (%rdi)\n"
        "mov %rsi, %rsp\n"
        ".irp r, r15, r14, r13, r12, rbp, rbx; pop %\\r; .endr\n"
        "ret\n"
        ".size change_places, . - change_places\n"
        ".popsection");

/* Every coroutine is parked with the same return address, which lies in here. */
COUNTED void yield(void)
{
    COUNT();
    if (is_by_hand)
        change_places(&tops[current], scheduler_top);
    else
        swapcontext(&contexts[current], &scheduler);
    STAY();
}

COUNTED void resume(int coroutine)
{
    COUNT();
    current = coroutine;
    if (is_by_hand)
        change_places(&scheduler_top, tops[coroutine]);
    else
        swapcontext(&scheduler, &contexts[coroutine]);
    STAY();
}

COUNTED void produce(void)
{
    COUNT();
    yield();
    probe();
    STAY();
}

COUNTED void producer(void)
{
    COUNT();
    for (int i = 0; i < ROUNDS; i++)
        produce();
    STAY();
}

COUNTED void consumer(void)
{
    COUNT();
    for (int i = 0; i < ROUNDS; i++) {
        yield();
        probe();
    }
    STAY();
}

static void (*const bodies[COROUTINES])(void) = {producer, consumer, producer};

static ALWAYS_INLINE void take_turns(int rounds, int is_shuffled)
{
    for (int round = 0; round < rounds; round++) {
        for (int i = 0; i < COROUTINES; i++)
            resume(is_shuffled ? (round * round / 3 + COROUTINES * 2 - i) % COROUTINES : i);
        probe();
    }
    STAY();
}

static void make_contexts(void)
{
    for (volatile int i = 0; i < COROUTINES; i++) {
        CHECK(getcontext(&contexts[i]) == 0);
        contexts[i].uc_stack = (stack_t){.ss_sp = stacks[i], .ss_size = sizeof(stacks[i])};
        contexts[i].uc_link = &scheduler;
        makecontext(&contexts[i], bodies[i], 0);
    }
}

/* In the last round the coroutines end. */
COUNTED void round_robin(void)
{
    COUNT();
    make_contexts();
    take_turns(ROUNDS + 1, 0);
}

COUNTED void shuffled(void)
{
    COUNT();
    make_contexts();
    take_turns(ROUNDS + 1, 1);
}

COUNTED void by_hand(void)
{
    COUNT();
    is_by_hand = 1;
    for (int i = 0; i < COROUTINES; i++) {
        memcpy(&stacks[i][STACK_WORDS - 2], &bodies[i], sizeof(void *));
        tops[i] = &stacks[i][STACK_WORDS - 8];
    }
    take_turns(ROUNDS, 0);
}

COUNTED void *worker(void *unused)
{
    COUNT();
    for (int i = 0; i < ROUNDS; i++) {
        probe();
        sched_yield();
    }
    return unused;
}

COUNTED void threads(void)
{
    pthread_t workers[2];
    COUNT();
    for (size_t i = 0; i < ARRAY_SIZE(workers); i++)
        CHECK(pthread_create(&workers[i], NULL, worker, NULL) == 0);
    for (size_t i = 0; i < ARRAY_SIZE(workers); i++)
        CHECK(pthread_join(workers[i], NULL) == 0);
    probe();
    STAY();
}

COUNTED void in_child(void)
{
    COUNT();
    probe();
    STAY();
}

/* Each process, and each program in it, prints the calls that it made itself. */
COUNTED pid_t split(void)
{
    COUNT();
    pid_t child = fork();
    if (child == 0) {
        for (struct counter *counter = first_counter; counter < end_of_counters; counter++)
            counter->calls = 0;
        in_child();
    }
    return child;
}

static const char *program;

COUNTED void forks(void)
{
    COUNT();
    if (split() == 0) {
        print_counts();
        execl(program, program, "in_child", NULL);
    }
    CHECK(wait(NULL) > 0);
    probe();
    STAY();
}

int main(int argc, char **argv)
{
    const struct mode modes[] = {MODE(round_robin), MODE(shuffled), MODE(by_hand),
                                 MODE(threads),     MODE(forks),    MODE(in_child)};
    COUNT();
    program = argv[0];
    int status = run_mode(argc, argv, modes, ARRAY_SIZE(modes));
    print_counts();
    return status;
}

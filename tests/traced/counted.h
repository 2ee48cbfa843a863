/* Functions that count their own calls, so that a profile can be held against the truth. */
#ifndef PTSCOPE_TESTS_TRACED_COUNTED_H
#define PTSCOPE_TESTS_TRACED_COUNTED_H

#include <stdio.h>

/* Stays one function, under its own name, at any level of optimisation. */
#ifdef __clang__
#define COUNTED static __attribute__((noinline, used))
#else
#define COUNTED static __attribute__((noipa, used))
#endif

struct counter {
    const char *name;
    unsigned long calls;
};

/* The linker gathers them, and defines the two ends. */
extern struct counter first_counter[] __asm__("__start_counters");
extern struct counter end_of_counters[] __asm__("__stop_counters");

#define COUNT()                                                                                    \
    do {                                                                                           \
        static struct counter own __attribute__((section("counters"), used)) = {__func__, 0};      \
        __atomic_fetch_add(&own.calls, 1, __ATOMIC_RELAXED);                                       \
    } while (0)

/* After a call, keeps it from being a tail call. */
#define STAY() __asm__ volatile("" ::: "memory")

/* Each kind of flow is repeated so often that the decoder's seams fall all over it. */
enum {
    ROUNDS = 200
};

/* A leaf. Where it is found shows what the stack is taken to be. */
COUNTED void probe(void)
{
    static unsigned turn;
    COUNT();
    for (volatile unsigned left = __atomic_fetch_add(&turn, 37, __ATOMIC_RELAXED) % 499; left;)
        left = left - 1;
}

COUNTED void print_counts(void)
{
    for (const struct counter *counter = first_counter; counter < end_of_counters; counter++)
        printf("%s %lu\n", counter->name, counter->calls);
    fflush(stdout);
}

#endif

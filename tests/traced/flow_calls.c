/* The ways in which compilers and linkers get from one function to another. Build it with -O2. */
#include <unistd.h>

#include "counted.h"
#include "modes.h"

static volatile int sink;

COUNTED void last_of_chain(void)
{
    COUNT();
    probe();
    STAY();
}

static void (*volatile chain_end)(void) = last_of_chain;

COUNTED void middle_of_chain(void)
{
    COUNT();
    probe();
    chain_end();
}

COUNTED void first_of_chain(void)
{
    COUNT();
    probe();
    middle_of_chain();
}

/* NOLINTBEGIN(misc-no-recursion): that is what is tested */
COUNTED int is_odd(unsigned number);

COUNTED int is_even(unsigned number)
{
    COUNT();
    return number ? is_odd(number - 1) : 1;
}

COUNTED int is_odd(unsigned number)
{
    COUNT();
    return number ? is_even(number - 1) : 0;
}

COUNTED void tail_calls(void)
{
    COUNT();
    for (unsigned i = 0; i < ROUNDS; i++) {
        first_of_chain();
        sink = is_even(i);
    }
    sink = is_even(100000); /* deeper than any stack may be, if these were calls */
    probe();
    STAY();
}

COUNTED void ping(int depth);

COUNTED void pong(int depth)
{
    COUNT();
    depth ? ping(depth - 1) : probe();
    STAY();
}

COUNTED void ping(int depth)
{
    COUNT();
    pong(depth);
    STAY();
}

COUNTED void fan_out(int depth)
{
    COUNT();
    for (int i = 0; i < 2; i++)
        depth ? fan_out(depth - 1) : probe();
    STAY();
}
/* NOLINTEND(misc-no-recursion) */

COUNTED void recursion(void)
{
    COUNT();
    for (int i = 0; i < ROUNDS; i++) {
        fan_out(2);
        ping(1);
    }
    STAY();
}

COUNTED __attribute__((cold)) void complain(void)
{
    COUNT();
    probe();
    STAY();
}

COUNTED void has_cold_part(int number)
{
    COUNT();
    if (number % 7 == 0) {
        complain();
        sink = sink * 3 + number;
        complain();
    }
    probe();
    STAY();
}

COUNTED void cold_parts(void)
{
    COUNT();
    for (int i = 0; i < ROUNDS; i++)
        has_cold_part(i);
    STAY();
}

/* An indirect jump that stays inside its function. */
COUNTED void dispatch(int number)
{
    static const void *const labels[] = {&&add, &&call, &&done};
    COUNT();
    goto *labels[number % 3];
add:
    sink = sink + 1;
    goto *labels[1 + number % 2];
call:
    probe();
done:
    STAY();
}

COUNTED void indirect(void)
{
    COUNT();
    for (int i = 0; i < ROUNDS; i++) {
        chain_end();
        middle_of_chain();
        dispatch(i);
    }
    STAY();
}

COUNTED int compare_numbers(const void *a, const void *b)
{
    COUNT();
    return *(const int *)a - *(const int *)b;
}

COUNTED pid_t ends_in_library(void)
{
    COUNT();
    return getpgrp();
}

/* Nothing else calls these three functions of the library, so their counts are known too. */
COUNTED void library(void)
{
    COUNT();
    for (int i = 0; i < ROUNDS; i++) {
        int numbers[] = {3, i, 1, 2};
        sink = getppid();
        sink = ends_in_library();
        qsort(numbers, ARRAY_SIZE(numbers), sizeof(numbers[0]), compare_numbers);
        probe();
    }
    STAY();
}

COUNTED void innermost(void)
{
    COUNT();
    for (int i = 0; i < ROUNDS * 50; i++)
        probe();
    STAY();
}

COUNTED void outermost(void)
{
    COUNT();
    innermost();
    probe();
    STAY();
}

/* Long enough that a small ring loses how it was entered. */
COUNTED void deep(void)
{
    COUNT();
    outermost();
    last_of_chain();
    STAY();
}

int main(int argc, char **argv)
{
    const struct mode modes[] = {MODE(tail_calls), MODE(recursion), MODE(cold_parts),
                                 MODE(indirect),   MODE(library),   MODE(deep)};
    COUNT();
    int status = run_mode(argc, argv, modes, ARRAY_SIZE(modes));
    print_counts();
    return status;
}

/* Return addresses that are overwritten in a frame which tail calls hand on. It needs -O2. */
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#define SEPARATE __attribute__((noinline, no_stack_protector))

static volatile size_t overrun = 8, cursor;
static volatile uint64_t filling, total;

SEPARATE static void count(void)
{
    total++;
}

/* A compiler makes no tail call if a buffer's address has been passed on. */
static inline __attribute__((always_inline)) void overflow_buffer(void)
{
    volatile uint64_t words[2];
    for (cursor = 0; cursor < overrun; cursor++)
        words[cursor] = filling;
    total += words[0];
}

SEPARATE static void overflow_and_go_on(void)
{
    overflow_buffer();
    count();
}

SEPARATE static void overflow(void)
{
    overflow_buffer();
}

SEPARATE static void wrap_both_ends(void)
{
    total++;
    overflow_and_go_on();
}

SEPARATE static void wrap(void)
{
    total++;
    overflow();
}

/* Takes where the culprit is in the chain of tail calls, and the address to return to. */
int main(int argc, char **argv)
{
    if (argc != 3)
        return 2;
    filling = strtoull(argv[2], NULL, 0);
    if (strcmp(argv[1], "first") == 0)
        overflow_and_go_on();
    else if (strcmp(argv[1], "middle") == 0)
        wrap_both_ends();
    else
        wrap();
    return total == 0;
}

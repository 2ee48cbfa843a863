// Exceptions that pass through destructors, are thrown again, and are caught in a recursion.
#include "counted.h"

enum {
    THROWS = 12 // each takes the unwinder some 100,000 instructions
};

COUNTED void clean_up()
{
    COUNT();
    probe();
    STAY();
}

struct guard {
    __attribute__((always_inline)) ~guard()
    {
        clean_up();
    }
};

COUNTED void thrower(int number)
{
    COUNT();
    if (number % 4)
        throw number;
    probe();
    STAY();
}

COUNTED void passes_on(int number)
{
    COUNT();
    thrower(number);
    STAY();
}

COUNTED void guarded(int number)
{
    COUNT();
    {
        guard guard;
        passes_on(number);
    }
    STAY();
}

COUNTED void throws_again(int number)
{
    COUNT();
    try {
        guarded(number);
    } catch (int) {
        probe();
        if (number % 2)
            throw;
    }
}

// Only the outer of two frames of this function is in a try block.
COUNTED void catches(int number, int depth)
{
    COUNT();
    if (depth == 0) {
        throws_again(number);
        STAY();
        return;
    }
    try {
        catches(number, depth - 1);
    } catch (int) {
        probe();
    }
}

int main()
{
    COUNT();
    for (int i = 0; i < THROWS; i++) {
        catches(i, 1);
        probe();
    }
    print_counts();
}

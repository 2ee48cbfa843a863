/* One hot function with a branch worth laying out, for profile-guided optimisers. */
#include <stdio.h>

__attribute__((noinline)) static unsigned hot_steps(unsigned long number)
{
    unsigned steps = 0;
    for (; number != 1; steps++) {
        if (number % 2 == 0)
            number /= 2;
        else
            number = 3 * number + 1;
    }
    return steps;
}

int main(void)
{
    unsigned long total = 0;
    for (unsigned long number = 1; number < 10000; number++)
        total += hot_steps(number);
    printf("%lu\n", total);
    return 0;
}

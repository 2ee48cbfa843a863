/* Lines, branches and functions that run often, once and never, to compare with gcov. */
#include <stdio.h>

static int never_called(int value)
{
    if (value > 3)
        return value - 3;
    return value;
}

static int classify(int value)
{
    int score = 0;
    if (value % 3 == 0)
        score += 1;
    else if (value % 3 == 1)
        score += 2;
    if (value > 1000 && value % 2 == 0)
        score += never_called(value);
    return score;
}

static int depth_of(int value) /* NOLINT(misc-no-recursion): it is what is being counted */
{
    int depth = 0;
    if (value > 1)
        depth = depth_of(value / 2) + 1;
    return depth;
}

int main(int argc, char **argv)
{
    int total = 0;
    for (int i = 0; i < 100; i++) {
        total += classify(i);
        for (int j = 0; j < i % 4; j++)
            total += depth_of(i + j);
    }
    if (argc > 1)
        puts(argv[1]);
    printf("%d\n", total);
    return 0;
}

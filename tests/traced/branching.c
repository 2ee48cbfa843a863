/* Has a call stack of its own for nearly every call: 2^14 of them. */
enum {
    DEPTH = 13
};

static int left(int depth);
static int right(int depth);

/* NOLINTBEGIN(misc-no-recursion): that is what it is for */
static int left(int depth)
{
    return depth ? left(depth - 1) + right(depth - 1) : 0;
}

static int right(int depth)
{
    return depth ? right(depth - 1) - left(depth - 1) : 0;
}
/* NOLINTEND(misc-no-recursion) */

int main(void)
{
    return left(DEPTH);
}

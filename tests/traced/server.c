/*
 * A server whose requests are sometimes slow: `server HOW ONE_IN REQUESTS [noisy]`. HOW is the
 * name of a trouble below.
 */
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "base/macros.h"
#include "counted.h"

enum trouble {
    NONE,
    LOOP,
    DEEP,
    SLEEP,
    TAIL,
};

struct request {
    enum trouble trouble;
    unsigned size;
};

static volatile unsigned sink;

COUNTED void checksum(unsigned size)
{
    COUNT();
    while (size--)
        sink = sink * 31 + size;
}

COUNTED void parse(const struct request *request)
{
    COUNT();
    checksum(request->size);
    STAY();
}

COUNTED void rehash(void)
{
    COUNT();
    checksum(20000);
    STAY();
}

COUNTED void lookup(const struct request *request)
{
    COUNT();
    if (request->trouble == DEEP) /* decides: deep */
        rehash();
    checksum(8);
    STAY();
}

COUNTED void wait_for_disk(void)
{
    COUNT();
    nanosleep(&(struct timespec){.tv_nsec = 2000000}, NULL);
    STAY();
}

/* With -O2, this and its caller both end in a jump. */
COUNTED void report_error(void)
{
    COUNT();
    checksum(20000);
}

COUNTED void handle(const struct request *request)
{
    COUNT();
    parse(request);
    lookup(request);
    if (request->trouble == LOOP) {          /* decides: loop */
        for (unsigned i = 0; i < 20000; i++) /* repeats: loop */
            sink = sink + i;
    }
    if (request->trouble == SLEEP) /* decides: sleep */
        wait_for_disk();
    if (request->trouble == TAIL)
        report_error();
}

/* A tenth are several times as large as the rest, and within each kind sizes vary widely. */
static unsigned noisy_size(void)
{
    static unsigned long long state = 1;
    state = state * 6364136223846793005 + 1442695040888963407;
    unsigned bits = (unsigned)(state >> 33);
    return (2 + bits % 16 * (bits / 16 % 8) / 4) * (bits / 128 % 10 ? 1 : 8);
}

int main(int argc, char **argv)
{
    static const char *const names[] = {"none", "loop", "deep", "sleep", "tail"};
    if (argc < 4)
        return 2;
    enum trouble trouble = NONE;
    while (trouble < TAIL && strcmp(argv[1], names[trouble]) != 0)
        trouble++;
    unsigned long one_in = strtoul(argv[2], NULL, 10);
    unsigned long requests = strtoul(argv[3], NULL, 10);

    for (unsigned long i = 0; i < requests; i++)
        handle(&(struct request){i % one_in == one_in / 2 ? trouble : NONE,
                                 argc > 4 ? noisy_size() : 20});
    print_counts();
    return 0;
}

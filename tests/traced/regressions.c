/* Serves requests. Each macro that a build defines makes it slower in one known way. */
#include <string.h>
#include <time.h>

#define SEPARATE __attribute__((noinline))

#ifndef COPIED
#define COPIED 2048
#endif
#ifndef TURNS
#define TURNS 300
#endif
#ifndef SLEEP
#define SLEEP 0
#endif

enum {
    REQUESTS = 400
};

static char source[900 * 1024];
static char target[sizeof(source)];
static volatile size_t copied = COPIED;
static volatile unsigned sum;

static SEPARATE void parse(void)
{
    for (unsigned i = 0; i < TURNS; i++)
        sum = sum * 31 + i;
}

static SEPARATE void validate(void)
{
    for (unsigned i = 0; i < 1000; i++)
        sum = sum * 7 + i;
}

static SEPARATE void reply(void)
{
    memcpy(target, source, copied);
    sum += (unsigned)target[sum % 64];
}

void handle(unsigned request);

SEPARATE void handle(unsigned request)
{
    parse();
#ifdef VALIDATES
    validate();
#endif
    if (SLEEP && request % 20 == 0)
        nanosleep(&(struct timespec){0, SLEEP}, NULL);
    reply();
    sum++;
}

int main(void)
{
    validate();
    for (unsigned request = 0; request < REQUESTS; request++)
        handle(request);
    return 0;
}

/*
 * Serves 10,000 requests, of which a few are slow. Some take a path of their own, to purge a cache.
 * Others run just the instructions that the rest do, but are the first to touch their memory.
 */
#include <stdio.h>

enum {
    REQUESTS = 10000,
    SLOTS = 16384,
    ENTRIES_PER_PURGE = 1000,
    REQUESTS_PER_PERIOD = 1100,
    PERIODS = REQUESTS / REQUESTS_PER_PERIOD + 1,
    COUNTERS = 32,
    COUNTER_SPACING = 1040, /* in words: a little more than a page */
};

#define SEPARATE __attribute__((noinline))

static unsigned cache[SLOTS];
static unsigned entries;
static unsigned statistics[PERIODS][COUNTERS][COUNTER_SPACING];

static SEPARATE unsigned parse(unsigned request)
{
    unsigned key = request;
    for (unsigned i = 0; i < 200 + request % 4; i++)
        key = key * 31 + i;
    return key;
}

static SEPARATE void purge_cache(void)
{
    for (unsigned i = 1; i < SLOTS; i++)
        cache[i] = cache[i] % 7 == cache[i - 1] % 7;
    entries = 0;
}

static SEPARATE void remember(unsigned key)
{
    if (++entries == ENTRIES_PER_PURGE)
        purge_cache();
    cache[key % SLOTS] = key;
}

static SEPARATE void count(unsigned request, unsigned key)
{
    for (unsigned bit = 0; bit < COUNTERS; bit++)
        statistics[request / REQUESTS_PER_PERIOD][bit][0] += key >> bit & 1;
}

static SEPARATE unsigned handle(unsigned request)
{
    unsigned key = parse(request);
    remember(key);
    count(request, key);
    return key;
}

int main(void)
{
    unsigned sum = 0;
    for (unsigned request = 0; request < REQUESTS; request++)
        sum += handle(request);
    printf("served %d requests, checksum %u\n", REQUESTS, sum + statistics[0][0][0]);
    return 0;
}

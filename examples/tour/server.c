/* Serves 10,000 requests, of which a few are slow. */
#include <stdio.h>

enum {
    REQUESTS = 10000,
    SLOTS = 2048,
    ENTRIES_PER_PURGE = 1000,
};

static unsigned cache[SLOTS];
static unsigned entries;

static unsigned parse(unsigned request)
{
    unsigned key = request;
    for (unsigned i = 0; i < 20 + request % 4; i++)
        key = key * 31 + i;
    return key;
}

static void purge_cache(void)
{
    for (unsigned i = 0; i < SLOTS; i++)
        cache[i] = 0;
    entries = 0;
}

static void remember(unsigned key)
{
    if (++entries == ENTRIES_PER_PURGE)
        purge_cache();
    cache[key % SLOTS] = key;
}

static unsigned handle(unsigned request)
{
    unsigned key = parse(request);
    remember(key);
    return key;
}

int main(void)
{
    unsigned sum = 0;
    for (unsigned request = 0; request < REQUESTS; request++)
        sum += handle(request);
    printf("served %d requests, checksum %u\n", REQUESTS, sum);
    return 0;
}

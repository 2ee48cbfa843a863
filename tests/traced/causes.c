/*
 * A server in which one request in 200 is slow for one known reason, or for none: `causes REASON`.
 * It prints the median length of those requests in nanoseconds, as it measured them itself.
 */
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#ifdef __clang__
#define OWN __attribute__((noinline))
#else
#define OWN __attribute__((noipa))
#endif
#define STAY() __asm__ volatile("")

enum {
    REQUESTS = 4000,
    ONE_IN = 200,
    PAGE = 4096,
    PAGES = 32,
    COLD_SLOTS = 1 << 22,
    LARGE_COPY = 900000,
    SLEEP_NS = 300000,
    LONG_WAIT_NS = 5000000,
};

struct request {
    unsigned size;
    unsigned items;
    const uint32_t *table;
    uint32_t slot;
    char *pages;
    size_t copied;
    long sleep;
    int is_stale;
    int is_logged;
    int awaits_reply;
    int awaits_signal;
    int joins;
    int enters_builtin;
};

static volatile size_t sink;
static const char *reason;
static char from[LARGE_COPY], to[LARGE_COPY], warm_pages[PAGES * PAGE];
static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_mutex_t other_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t never_signalled = PTHREAD_COND_INITIALIZER;
static atomic_int is_wanted, is_held, is_awaited;
static int replies[2];

static int is(const char *name)
{
    return strcmp(reason, name) == 0;
}

static void sleep_for(long nanoseconds)
{
    nanosleep(&(struct timespec){.tv_nsec = nanoseconds}, NULL);
}

static OWN void parse(unsigned size)
{
    size_t hash = sink;
    while (size--) /* repeats: loop */
        hash = hash * 31 + (hash >> 3);
    sink = hash;
}

static OWN void rehash(void)
{
    parse(30000);
    STAY();
}

/* It is named as V8 names the code through which all JavaScript runs. */
static OWN void Builtins_Enter(void)
{
    rehash();
    STAY();
}

static OWN void emit(void)
{
    sink++;
}

static OWN void emit_all(unsigned items)
{
    while (items--) /* repeats: calls */
        emit();
    STAY();
}

static OWN void walk(const uint32_t *table, uint32_t slot)
{
    for (int i = 0; i < 400; i++)
        slot = table[slot];
    sink = slot;
}

static OWN void touch(char *pages)
{
    for (size_t i = 0; i < PAGES; i++)
        pages[i * PAGE] = 1;
}

static OWN void copy(size_t size)
{
    char *target = to;
    const char *source = from;
    __asm__ volatile("rep movsb" : "+D"(target), "+S"(source), "+c"(size) : : "memory");
}

static OWN void update(void)
{
    pthread_mutex_lock(&mutex);
    sink++;
    pthread_mutex_unlock(&mutex);
    STAY();
}

static OWN void wait_for_disk(long nanoseconds)
{
    sleep_for(nanoseconds);
    STAY();
}

static OWN void await_reply(void)
{
    char byte;
    sink = (size_t)read(replies[0], &byte, 1);
}

static OWN void await_signal(void)
{
    struct timespec end;
    clock_gettime(CLOCK_REALTIME, &end);
    end.tv_sec += (end.tv_nsec + LONG_WAIT_NS) / 1000000000;
    end.tv_nsec = (end.tv_nsec + LONG_WAIT_NS) % 1000000000;
    pthread_mutex_lock(&mutex);
    pthread_cond_timedwait(&never_signalled, &mutex, &end);
    pthread_mutex_unlock(&mutex);
    STAY();
}

static OWN void *compute(void *unused)
{
    parse(2000000);
    return unused;
}

static OWN void compute_in_thread(void)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, compute, NULL) == 0)
        pthread_join(thread, NULL);
    STAY();
}

static OWN int check_cache(const struct request *request)
{
    if (request->is_stale) { /* decides: path */
        emit();
        return 1;
    }
    return 0;
}

static OWN void handle(const struct request *request)
{
    parse(request->size);
    int is_stale = check_cache(request);
    emit_all(request->items);
    walk(request->table, request->slot);
    if (is_stale) /* follows: path */
        rehash();
    touch(request->pages);
    copy(request->copied);
    is_awaited = 1;
    update();
    if (request->sleep) /* decides: sleep */
        wait_for_disk(request->sleep);
    if (request->is_logged)
        sink = (size_t)getppid();
    if (request->awaits_reply)
        await_reply();
    if (request->awaits_signal)
        await_signal();
    if (request->joins)
        compute_in_thread();
    if (request->enters_builtin)
        Builtins_Enter();
    STAY();
}

/* NOLINTNEXTLINE(misc-no-recursion): its time must lie at many depths, as that of a sort does */
static OWN void merge_runs(unsigned length)
{
    if (length < 2000) {
        parse(length);
    } else {
        merge_runs(length - length / 4);
        merge_runs(length / 4);
    }
    STAY();
}

/* It is twice on the helper's stack, without a recursion. */
static OWN void run_job(void (*job)(void))
{
    job();
    STAY();
}

static OWN void merge_all(void)
{
    merge_runs(400000);
    STAY();
}

static OWN void compact(void)
{
    while (!is_awaited)
        sleep_for(10000);
    run_job(merge_all);
    STAY();
}

static void *help(void *unused)
{
    for (;; sleep_for(100000)) {
        if (!is_wanted)
            continue;
        is_wanted = 0;
        if (is("lock"))
            pthread_mutex_lock(&mutex);
        is_held = 1;
        run_job(compact);
        if (is("lock"))
            pthread_mutex_unlock(&mutex);
        else
            sink = (size_t)write(replies[1], "", 1);
    }
    return unused;
}

/* Two of these keep waking each other, which has nothing to do with the server. */
static void *contend(void *unused)
{
    for (;; sleep_for(10000)) {
        pthread_mutex_lock(&other_mutex);
        sleep_for(100000);
        pthread_mutex_unlock(&other_mutex);
    }
    return unused;
}

/* Runs for as long as the server has a request of the slow kind. */
static void *compete(void *unused)
{
    for (;; sleep_for(100000)) {
        while (is_wanted)
            parse(1000);
    }
    return unused;
}

/* Takes the CPU from the server now and then, whatever that is doing. */
static void *disturb(void *unused)
{
    for (;; sleep_for(200000))
        parse(100000);
    return unused;
}

static unsigned next_random(void)
{
    static uint64_t state = 1;
    state = state * 6364136223846793005 + 1442695040888963407;
    return (unsigned)(state >> 33);
}

static uint32_t *make_cold_table(void)
{
    uint32_t *table = malloc(COLD_SLOTS * sizeof(*table));
    for (uint32_t i = 0; table && i < COLD_SLOTS; i++)
        table[i] = (i * 1664525 + 1013904223) % COLD_SLOTS;
    return table;
}

static void make_slow(struct request *request, const uint32_t *cold, int number)
{
    request->is_stale = is("path") || (is("two") && number % 2);
    request->sleep = is("sleep") || (is("two") && !request->is_stale) ? SLEEP_NS : 0;
    request->size = is("loop") ? 40000 : request->size;
    request->items = is("calls") ? 10000 : request->items;
    request->copied = is("rep") ? LARGE_COPY : request->copied;
    request->awaits_reply = is("pipe");
    request->awaits_signal = is("timeout");
    request->joins = is("join");
    request->enters_builtin = is("builtin");
    if (is("crowded")) {
        request->size = 6000000;
        is_wanted = 1;
    }
    if (cold) {
        request->table = cold;
        request->slot = next_random() % COLD_SLOTS;
        for (uint32_t slot = request->slot, i = 0; i < 400; i++) {
            uint32_t next = cold[slot];
            __builtin_ia32_clflush(&cold[slot]);
            slot = next;
        }
        __builtin_ia32_mfence();
    }
    if (is("faults"))
        request->pages =
            mmap(NULL, sizeof(warm_pages), PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (is("lock") || is("pipe")) {
        is_held = is_awaited = 0;
        for (is_wanted = 1; !is_held;)
            sleep_for(10000);
    }
}

static void start_helpers(void)
{
    pthread_t thread;
    if (is("lock") || (is("pipe") && pipe(replies) == 0))
        pthread_create(&thread, NULL, help, NULL);
    for (int i = 0; i < 2 && is("timeout"); i++)
        pthread_create(&thread, NULL, contend, NULL);
    if (is("preempted") || is("crowded")) {
        cpu_set_t one = {0};
        CPU_SET((size_t)sched_getcpu(), &one);
        sched_setaffinity(0, sizeof(one), &one);
    }
    if (is("preempted"))
        pthread_create(&thread, NULL, disturb, NULL);
    for (int i = 0; i < 3 && is("crowded"); i++)
        pthread_create(&thread, NULL, compete, NULL);
}

static long now(void)
{
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec * 1000000000 + time.tv_nsec;
}

static int compare(const void *a, const void *b)
{
    return (*(const long *)a > *(const long *)b) - (*(const long *)a < *(const long *)b);
}

int main(int argc, char **argv)
{
    static const uint32_t warm_table[1];
    reason = argc > 1 ? argv[1] : "";
    memset(from, 1, sizeof(from));
    memset(to, 1, sizeof(to));
    memset(warm_pages, 1, sizeof(warm_pages));
    const uint32_t *cold = is("cache") ? make_cold_table() : NULL;
    start_helpers();

    long lengths[REQUESTS / ONE_IN];
    for (int i = 0; i < REQUESTS; i++) {
        struct request request = {200, 4, warm_table, .pages = warm_pages, .copied = 64};
        request.size = is("preempted") ? 6000 : request.size;
        /* These sizes are spread evenly over the logarithm, from 100 to 12,800. */
        if (is("varied"))
            request.size = (100 + next_random() % 100) << next_random() % 7;
        request.is_logged = is("logged");
        if (i % ONE_IN != ONE_IN / 2) {
            handle(&request);
            continue;
        }
        make_slow(&request, cold, i / ONE_IN);
        long start = now();
        handle(&request);
        lengths[i / ONE_IN] = now() - start;
        is_wanted = 0;
    }
    qsort(lengths, REQUESTS / ONE_IN, sizeof(*lengths), compare);
    printf("%ld\n", lengths[REQUESTS / ONE_IN / 2]);
    return 0;
}

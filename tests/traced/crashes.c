/* Ways to crash. A comment names the line that `tail` must blame for each. */
#undef NDEBUG
#include <assert.h>
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <unistd.h>

#include "modes.h"

enum {
    BUSY_THREADS = 3,
    WARM_UP_CALLS = 400000, /* enough trace that the start of main() is not in the tail */
};

/* The compiler cannot see through these. */
static int *volatile nowhere;
static void (*volatile no_function)(void);
static volatile size_t overrun = 8;
static volatile int busy_threads;

static unsigned step(unsigned value)
{
    return value & 1 ? 3 * value + 1 : value / 2;
}

static void work(unsigned count)
{
    for (unsigned i = 0, value = 27; i < count; i++)
        value = step(value);
}

static void fill(uint64_t *words, uint64_t value)
{
    for (size_t i = 0; i < overrun; i++)
        words[i] = value;
}

__attribute__((no_stack_protector)) static void overflow(uint64_t value)
{
    uint64_t words[2];
    fill(words, value);
} /* smashes_stack smashes_stack_with_text returns_into_code */

static void overflow_protected(void)
{
    uint64_t words[2];
    fill(words, 0x4141414141414141);
} /* trips_protector */

static void smashes_stack(void)
{
    overflow(0x1000);
}

static void smashes_stack_with_text(void)
{
    overflow(0x4141414141414141);
}

static void trips_protector(void)
{
    overflow_protected();
}

static void calls_null(void)
{
    no_function(); /* calls_null calls_null_with_handler */
}

static void writes_null(void)
{
    *nowhere = 1; /* writes_null_with_handler faults_again crashes_in_thread crashes_late */
}

static void overflows_in_library(void)
{
    char small[4];
    memset(small, 'x', overrun); /* overflows_in_library */
    __asm__ volatile("" : : "r"(small) : "memory");
}

static void passes_null(void)
{
    puts((const char *)nowhere); /* passes_null */
}

static void aborts(void)
{
    abort(); /* aborts */
}

static void returns_into_code(void)
{
    overflow((uintptr_t)aborts);
}

static void fails_assertion(void)
{
    assert(nowhere); /* fails_assertion */
}

static void raises(void)
{
    raise(SIGSEGV); /* raises */
}

static void give_up(int number)
{
    _exit(number);
}

static void calls_null_with_handler(void)
{
    signal(SIGSEGV, give_up);
    calls_null();
}

static void writes_null_with_handler(void)
{
    signal(SIGSEGV, give_up);
    writes_null();
}

static void stops_on_request(void)
{
    signal(SIGTERM, give_up);
    raise(SIGTERM);
}

static void stand_aside(int number)
{
    signal(number, SIG_DFL);
}

static void faults_again(void)
{
    signal(SIGSEGV, stand_aside);
    writes_null();
}

static void *spin(void *unused)
{
    __sync_add_and_fetch(&busy_threads, 1);
    while (!nowhere)
        work(100);
    return unused;
}

static void start_busy_threads(void)
{
    pthread_t thread;
    for (int i = 0; i < BUSY_THREADS; i++)
        CHECK(pthread_create(&thread, NULL, spin, NULL) == 0);
    while (busy_threads < BUSY_THREADS)
        sched_yield();
}

static void *crash(void *unused)
{
    work(100);
    writes_null();
    return unused;
}

static void crashes_in_thread(void)
{
    pthread_t thread;
    start_busy_threads();
    CHECK(pthread_create(&thread, NULL, crash, NULL) == 0);
    pthread_join(thread, NULL);
}

static void exits_with_busy_threads(void)
{
    start_busy_threads();
}

static void crashes_late(void)
{
    work(WARM_UP_CALLS);
    writes_null();
}

int main(int argc, char **argv)
{
    const struct mode modes[] = {
        MODE(smashes_stack),
        MODE(smashes_stack_with_text),
        MODE(trips_protector),
        MODE(calls_null),
        MODE(writes_null),
        MODE(passes_null),
        MODE(aborts),
        MODE(fails_assertion),
        MODE(raises),
        MODE(calls_null_with_handler),
        MODE(writes_null_with_handler),
        MODE(stops_on_request),
        MODE(faults_again),
        MODE(returns_into_code),
        MODE(overflows_in_library),
        MODE(crashes_in_thread),
        MODE(exits_with_busy_threads),
        MODE(crashes_late),
    };
    return run_mode(argc, argv, modes, ARRAY_SIZE(modes));
}

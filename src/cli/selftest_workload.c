/* The program that `selftest` records. What it does is known to the call, and it reports its time.
 */
#include <inttypes.h>
#include <link.h>
#include <pthread.h>
#include <stdio.h>
#include <time.h>

#include "base/monotonic.h"
#include "cli/selftest.h"

/* The two functions lie together in a section, whose bounds the linker names, for a filter. */
#define FILTERED __attribute__((noinline, section("ptscope_selftest")))
extern const char filtered_start[] __asm__("__start_ptscope_selftest");
extern const char filtered_end[] __asm__("__stop_ptscope_selftest");

enum {
    PAUSE_NS = 100000000
};

static _Thread_local volatile unsigned calls;

FILTERED static void count_call(void)
{
    calls++;
}

FILTERED static void make_calls(unsigned until)
{
    /* A call through a pointer always makes a packet, and no compiler replaces it. */
    void (*volatile function)(void) = count_call;
    while (calls < until)
        function();
}

static void *run_thread(void *unused)
{
    make_calls(SELFTEST_CALLS);
    return unused;
}

int selftest_run_workload(unsigned threads)
{
    pthread_t second;
    if (threads > 1 && pthread_create(&second, NULL, run_thread, NULL) != 0)
        return EXIT_FAILED;
    uint64_t start = monotonic_ns();
    make_calls(SELFTEST_CALLS / 2);
    uint64_t pause = monotonic_ns();
    nanosleep(&(struct timespec){.tv_nsec = PAUSE_NS}, NULL);
    pause = monotonic_ns() - pause;
    make_calls(SELFTEST_CALLS);
    uint64_t whole = monotonic_ns() - start;
    if (threads > 1)
        pthread_join(second, NULL);
    printf("%" PRIuPTR " %" PRIu64 " %" PRIu64 "\n", (uintptr_t)count_call, pause, whole);
    return EXIT_OK;
}

/* The program itself is the first object that the loader lists. */
static int find_offset(struct dl_phdr_info *program, size_t size, void *offset)
{
    (void)size;
    uint64_t address = (uintptr_t)filtered_start - program->dlpi_addr;
    for (const ElfW(Phdr) *segment = program->dlpi_phdr;
         segment < program->dlpi_phdr + program->dlpi_phnum; segment++) {
        if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_memsz)
            *(uint64_t *)offset = address - segment->p_vaddr + segment->p_offset;
    }
    return 1;
}

void selftest_write_filter(const char *program, struct text *filter)
{
    uint64_t offset = 0;
    dl_iterate_phdr(find_offset, &offset);
    text_printf(filter, "--filter=filter %#" PRIx64 "/%#" PRIxPTR " @ %s", offset,
                (uintptr_t)filtered_end - (uintptr_t)filtered_start, program);
}

/*
 * handle() only calls small functions, some of whose calls are slow in the middle of a run of
 * calls: by page faults or a loop in inlined code, or by a system call.
 */
#include <stddef.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    CALLS = 600,
    PAGE_SIZE = 4096,
    PAGES_PER_TOUCH = 8,
};

static volatile unsigned sink;

__attribute__((noinline)) static void count(void)
{
    sink++;
}

__attribute__((always_inline)) static inline void write_to(volatile char *pages, size_t page_count)
{
    for (size_t i = 0; i < page_count; i++)
        pages[i * PAGE_SIZE] = 1;
}

__attribute__((noinline)) static void touch(volatile char *pages, size_t page_count)
{
    write_to(pages, page_count);
    sink++;
}

__attribute__((always_inline)) static inline void mix(unsigned turns)
{
    for (unsigned i = 0; i < turns; i++)
        sink = sink * 31 + i;
}

__attribute__((noinline)) static void hash(unsigned turns)
{
    count();
    mix(turns);
    count();
    sink++;
}

__attribute__((noinline)) static void handle(size_t call, char *pages)
{
    count();
    count();
    touch(pages + call * PAGES_PER_TOUCH * PAGE_SIZE, call % 30 == 10 ? PAGES_PER_TOUCH : 0);
    count();
    hash(call % 30 == 20 ? 1000 : 3);
    count();
    if (call % 30 == 29)
        usleep(1);
    count();
    sink++;
}

int main(void)
{
    char *pages = mmap(NULL, (size_t)CALLS * PAGES_PER_TOUCH * PAGE_SIZE, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (pages == MAP_FAILED)
        return 1;
    madvise(pages, (size_t)CALLS * PAGES_PER_TOUCH * PAGE_SIZE, MADV_NOHUGEPAGE);
    for (size_t call = 0; call < CALLS; call++)
        handle(call, pages);
    return 0;
}

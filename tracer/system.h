/* What a C library would give: system calls, a lock, and memory. */
#ifndef PTSCOPE_TRACER_SYSTEM_H
#define PTSCOPE_TRACER_SYSTEM_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>
#include <sys/syscall.h>

#include "base/macros.h"

/* Returns the kernel's result, which is a negated errno for a failure. */
static inline long system_call_6(long number, long a, long b, long c, long d, long e, long f)
{
    register long r10 __asm__("r10") = d;
    register long r8 __asm__("r8") = e;
    register long r9 __asm__("r9") = f;
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(a), "S"(b), "d"(c), "r"(r10), "r"(r8), "r"(r9)
                     : "rcx", "r11", "memory");
    return number;
}

#define SYSTEM_CALL_6(number, a, b, c, d, e, f, ...)                                               \
    system_call_6(number, (long)(a), (long)(b), (long)(c), (long)(d), (long)(e), (long)(f))

/* Takes a number and up to six integers or pointers. */
#define system_call(...) SYSTEM_CALL_6(__VA_ARGS__, 0, 0, 0, 0, 0, 0, 0)

static inline bool is_error(long result)
{
    return result < 0 && result >= -4095;
}

static inline uint64_t read_tsc(void)
{
    return __builtin_ia32_rdtsc();
}

static inline void *pointer_to(uint64_t address)
{
    return (void *)address; /* NOLINT(performance-no-int-to-ptr) */
}

/* All zeros is unlocked. */
struct lock {
    _Atomic uint32_t state;
};

void lock_acquire(struct lock *lock);
void lock_release(struct lock *lock);

/* Whether reading so many bytes, of at most a page, would not fault. */
bool memory_is_readable(uint64_t address, size_t size);

/* Private memory that is committed as it is touched. NULL on failure, or if `place` is taken. */
void *memory_map(uint64_t place, size_t size, int protection);
void memory_unmap(void *memory, size_t size);

/*
 * The arena holds what lives until the last thread leaves. The caller holds the process's lock.
 * After arena_reserve() has succeeded, allocations of so many bytes in all cannot fail.
 */
MUST_USE bool arena_reserve(size_t size);
void *arena_take(size_t size) __attribute__((returns_nonnull));
void arena_release(void);

#endif

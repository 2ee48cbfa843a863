#include "system.h"

#include <errno.h>
#include <linux/futex.h>
#include <sys/mman.h>

#define EXPORTED __attribute__((visibility("default"), used))

enum {
    UNLOCKED,
    LOCKED,
    CONTENDED,
};

enum {
    SPINS = 100,
    PAGE_SIZE = 4096,
    SMALLEST_ARENA_CHUNK = 2 << 20,
    LARGEST_ARENA_CHUNK = 64 << 20,
};

/* Zydis and the compiler call these. Plain loops would compile to calls of themselves. */
/* NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): string.h has reserved names */

EXPORTED void *memcpy(void *restrict to, const void *restrict from, size_t size)
{
    void *at = to;
    __asm__ volatile("rep movsb" : "+D"(at), "+S"(from), "+c"(size) : : "memory");
    return to;
}

EXPORTED void *memmove(void *to, const void *from, size_t size)
{
    volatile uint8_t *target = to;
    const uint8_t *source = from;
    if ((uintptr_t)to - (uintptr_t)from >= size)
        return memcpy(to, from, size);
    for (; size >= sizeof(uint64_t); size -= sizeof(uint64_t))
        ((volatile uint64_t *)(target + size))[-1] = ((const uint64_t *)(source + size))[-1];
    while (size--)
        target[size] = source[size];
    return to;
}

/* Zydis clears a few hundred bytes for each instruction, for which `rep stosb` is slow to start. */
EXPORTED void *memset(void *to, int value, size_t size)
{
    volatile uint8_t *at = to;
    uint64_t word = (uint8_t)value * 0x0101010101010101ULL;
    for (; size >= 2 * sizeof(word); size -= 2 * sizeof(word), at += 2 * sizeof(word))
        ((volatile uint64_t *)at)[0] = ((volatile uint64_t *)at)[1] = word;
    while (size--)
        at[size] = (uint8_t)value;
    return to;
}

EXPORTED int memcmp(const void *first, const void *second, size_t size)
{
    const volatile uint8_t *a = first, *b = second;
    for (size_t i = 0; i < size; i++) {
        if (a[i] != b[i])
            return a[i] - b[i];
    }
    return 0;
}
/* NOLINTEND(readability-inconsistent-declaration-parameter-name) */

void lock_acquire(struct lock *lock)
{
    for (int spin = 0; spin < SPINS; spin++) {
        uint32_t expected = UNLOCKED;
        if (lock->state == UNLOCKED &&
            atomic_compare_exchange_weak(&lock->state, &expected, LOCKED))
            return;
        __builtin_ia32_pause();
    }
    while (atomic_exchange(&lock->state, CONTENDED) != UNLOCKED)
        system_call(SYS_futex, &lock->state, FUTEX_WAIT_PRIVATE, CONTENDED);
}

void lock_release(struct lock *lock)
{
    if (atomic_exchange(&lock->state, UNLOCKED) == CONTENDED)
        system_call(SYS_futex, &lock->state, FUTEX_WAKE_PRIVATE, 1);
}

/* The kernel reads a new signal mask before it looks at what to do with it, and then refuses. */
static bool page_is_readable(uint64_t address)
{
    const int no_such_operation = -1;
    return address >= PAGE_SIZE && system_call(SYS_rt_sigprocmask, no_such_operation,
                                               address & -(uint64_t)PAGE_SIZE, NULL, 8) == -EINVAL;
}

bool memory_is_readable(uint64_t address, size_t size)
{
    uint64_t last = address + size - 1;
    return page_is_readable(address) &&
           (last / PAGE_SIZE == address / PAGE_SIZE || page_is_readable(last));
}

void *memory_map(uint64_t place, size_t size, int protection)
{
    long address = system_call(SYS_mmap, place, size, protection,
                               MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (is_error(address))
        return NULL;
    if (place && (uint64_t)address != place) {
        memory_unmap(pointer_to((uint64_t)address), size);
        return NULL;
    }
    return pointer_to((uint64_t)address);
}

void memory_unmap(void *memory, size_t size)
{
    system_call(SYS_munmap, memory, size);
}

struct arena_chunk {
    struct arena_chunk *previous;
    size_t size;
    size_t used;
};

static struct arena_chunk *arena;

bool arena_reserve(size_t size)
{
    if (arena && arena->size - arena->used >= size)
        return true;
    size_t usual = arena ? MIN(2 * arena->size, LARGEST_ARENA_CHUNK) : SMALLEST_ARENA_CHUNK;
    size_t chunk_size = MAX(usual, ROUND_UP(size + sizeof(*arena), PAGE_SIZE));
    struct arena_chunk *chunk = memory_map(0, chunk_size, PROT_READ | PROT_WRITE);
    if (!chunk)
        return false;
    *chunk = (struct arena_chunk){arena, chunk_size, sizeof(*chunk)};
    arena = chunk;
    return true;
}

void *arena_take(size_t size)
{
    void *memory = (uint8_t *)arena + arena->used;
    arena->used += ROUND_UP(size, sizeof(uint64_t));
    if (arena->used > arena->size)
        __builtin_trap();
    return memory;
}

void arena_release(void)
{
    while (arena) {
        struct arena_chunk *chunk = arena;
        arena = chunk->previous;
        memory_unmap(chunk, chunk->size);
    }
}

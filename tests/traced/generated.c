/* Code that is in no file, or that differs from its file. */
#include <stdint.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "modes.h"

enum {
    PAGE = 4096,
    ALL_ACCESS = PROT_READ | PROT_WRITE | PROT_EXEC,
};

/* Two functions of one size, with different instructions. */
static const uint8_t returns_1[] = {0x90, 0xb8, 1, 0, 0, 0, 0x90, 0xc3};
static const uint8_t returns_2[] = {0x90, 0x31, 0xc0, 0xff, 0xc0, 0xff, 0xc0, 0xc3};

static void call(const uint8_t *code)
{
    printf("%d\n", ((int (*)(void))code)());
}

static uint8_t *map_page(int protection, int flags, int fd)
{
    uint8_t *page = mmap(NULL, PAGE, protection, flags, fd, 0);
    CHECK(page != MAP_FAILED);
    return page;
}

static void rewrites(void)
{
    uint8_t *code = map_page(ALL_ACCESS, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    memcpy(code, returns_1, sizeof(returns_1));
    call(code);
    memcpy(code, returns_2, sizeof(returns_2));
    call(code);
    /* The block at `code` runs as it was, after other bytes have run from the middle of it. */
    memcpy(code, returns_1, sizeof(returns_1));
    call(code + 1);
    memcpy(code, returns_2, sizeof(returns_2));
    call(code);
}

/* It reads a line between the two parts. */
static void rewrites_for_long(void)
{
    uint8_t *code = map_page(ALL_ACCESS, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    memcpy(code, returns_1, sizeof(returns_1));
    for (int number = 0; number < 270000; number++) {
        memcpy(code + 2, &number, sizeof(number));
        CHECK(((int (*)(void))code)() == number);
    }
    printf("%d\n", getpid());
    CHECK(getchar() == EOF);
    rewrites();
}

/* Its loop has each kind of direct branch, and calls a function on every other turn. */
static void loops(void)
{
    static const uint8_t counts_odd_turns[] = {
        0x31, 0xc0,                   /*     xor %eax, %eax */
        0xb9, 0xe8, 0x03, 0x00, 0x00, /*     mov $1000, %ecx */
        0xf6, 0xc1, 0x01,             /* 1:  test $1, %cl */
        0x74, 0x05,                   /*     jz 2f */
        0xe8, 0x08, 0x00, 0x00, 0x00, /*     call 4f */
        0xeb, 0x01, 0xcc,             /* 2:  jmp 3f; int3 */
        0xff, 0xc9, 0x75, 0xef, 0xc3, /* 3:  dec %ecx; jnz 1b; ret */
        0xff, 0xc0, 0xc3,             /* 4:  inc %eax; ret */
    };
    uint8_t *code = map_page(ALL_ACCESS, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    memcpy(code, counts_odd_turns, sizeof(counts_odd_turns));
    call(code);
    /* The call now leads to other code, while the block that makes it is as it was. */
    static const uint8_t adds_2[] = {0x83, 0xc0, 0x02, 0xc3};
    memcpy(code + sizeof(counts_odd_turns) - 3, adds_2, sizeof(adds_2));
    call(code);
}

static void flips_protection(void)
{
    uint8_t *code = map_page(PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    for (int round = 0; round < 3; round++) {
        mprotect(code, PAGE, PROT_READ | PROT_WRITE);
        memcpy(code, round == 1 ? returns_2 : returns_1, sizeof(returns_1));
        mprotect(code, PAGE, PROT_READ | PROT_EXEC);
        call(code);
    }
}

static void maps_twice(void)
{
    int fd = memfd_create("code", 0);
    CHECK(ftruncate(fd, PAGE) == 0);
    uint8_t *writable = map_page(PROT_READ | PROT_WRITE, MAP_SHARED, fd);
    uint8_t *code = map_page(PROT_READ | PROT_EXEC, MAP_SHARED, fd);
    memcpy(writable, returns_1, sizeof(returns_1));
    call(code);
    memcpy(writable, returns_2, sizeof(returns_2));
    call(code);
}

static int patched(void)
{
    return 7;
}

static void patches_itself(void)
{
    uint8_t *code = (uint8_t *)patched;
    call(code);
    CHECK(mprotect(code - (uintptr_t)code % PAGE, 2 * PAGE, ALL_ACCESS) == 0);
    call(code);
    memcpy(code, returns_2, sizeof(returns_2));
    call(code);
}

static __attribute__((noinline, aligned(16))) int hooked(void)
{
    __asm__ volatile(".skip 8, 0x90");
    return 0;
}

static void is_patched_and_waits(void)
{
    static const uint8_t with_a_branch[] = {0x31, 0xc0, 0x74, 0x00, 0xc3};
    uint8_t *code = (uint8_t *)hooked, *page = code - (uintptr_t)code % PAGE;
    CHECK(mprotect(page, PAGE, ALL_ACCESS) == 0);
    memcpy(code, with_a_branch, sizeof(with_a_branch));
    CHECK(mprotect(page, PAGE, PROT_READ | PROT_EXEC) == 0);
    printf("%d\n", getpid());
    CHECK(getchar() == EOF);
    for (int i = 0; i < 10; i++)
        call(code);
}

static void forks(void)
{
    uint8_t *code = map_page(ALL_ACCESS, MAP_PRIVATE | MAP_ANONYMOUS, -1);
    memcpy(code, returns_1, sizeof(returns_1));
    call(code);
    pid_t child = fork();
    if (child)
        waitpid(child, NULL, 0);
    call(code);
}

int main(int argc, char **argv)
{
    const struct mode modes[] = {MODE(rewrites),
                                 MODE(loops),
                                 MODE(is_patched_and_waits),
                                 MODE(rewrites_for_long),
                                 MODE(flips_protection),
                                 MODE(maps_twice),
                                 MODE(patches_itself),
                                 MODE(forks)};
    return run_mode(argc, argv, modes, ARRAY_SIZE(modes));
}

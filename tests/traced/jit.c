/* Generates a function of several blocks, names it as JIT compilers do, and calls it. */
#include <stdint.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/monotonic.h"
#include "image/jitdump.h"
#include "modes.h"

enum {
    PAGE = 4096,
    CALLS = 5,
    X86_64 = 62,
};

static const char name[] = "count_down";

/* mov $3, %ecx; 1: jmp 2f; 2: dec %ecx; jnz 1b; ret */
static const uint8_t function[] = {0xb9, 3, 0, 0, 0, 0xeb, 0, 0xff, 0xc9, 0x75, 0xfa, 0xc3};

static uint8_t *generate(void)
{
    uint8_t *code =
        mmap(NULL, PAGE, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    CHECK(code != MAP_FAILED);
    return memcpy(code, function, sizeof(function));
}

static void call(const uint8_t *code)
{
    for (int i = 0; i < CALLS; i++)
        ((void (*)(void))code)();
}

/* In the current folder. */
static FILE *create(const char *prefix, const char *suffix)
{
    char path[64];
    snprintf(path, sizeof(path), "%s-%d.%s", prefix, getpid(), suffix);
    FILE *file = fopen(path, "w+");
    CHECK(file);
    return file;
}

static void with_perf_map(void)
{
    const uint8_t *code = generate();
    FILE *map = create("perf", "map");
    fprintf(map, "%lx %zx %s\n", (uintptr_t)code, sizeof(function), name);
    fclose(map);
    call(code);
}

static void with_jitdump(void)
{
    const uint8_t *code = generate();
    uint32_t pid = (uint32_t)getpid();
    const struct {
        uint32_t magic, version, header_size, machine, padding, pid;
        uint64_t start, flags;
        uint32_t kind, size;
        uint64_t time;
        uint32_t ids[2];
        uint64_t addresses[2], code_size, index;
    } head = {
        JITDUMP_MAGIC,
        JITDUMP_VERSION,
        JITDUMP_HEADER_SIZE,
        X86_64,
        .pid = pid,
        .kind = JITDUMP_CODE_LOAD,
        .size = sizeof(head) - JITDUMP_HEADER_SIZE + sizeof(name) + sizeof(function),
        .time = monotonic_ns(),
        .ids = {pid, pid},
        .addresses = {(uintptr_t)code, (uintptr_t)code},
        .code_size = sizeof(function),
    };
    FILE *dump = create("jit", "dump");
    fwrite(&head, sizeof(head), 1, dump);
    fwrite(name, sizeof(name), 1, dump);
    fwrite(function, sizeof(function), 1, dump);
    fflush(dump);
    CHECK(mmap(NULL, PAGE, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0) != MAP_FAILED);
    fclose(dump);
    call(code);
}

int main(int argc, char **argv)
{
    const struct mode modes[] = {MODE(with_perf_map), MODE(with_jitdump)};
    return run_mode(argc, argv, modes, ARRAY_SIZE(modes));
}

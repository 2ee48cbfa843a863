#include "record/software/remote_call.h"

#include <assert.h>
#include <errno.h>
#include <signal.h>
#include <string.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>

#include "record/software/protocol.h"

#define SYSTEM_CALL "\x0f\x05"
#define JUMP_THROUGH_NEXT_WORD "\xff\x25\0\0\0\0"

enum {
    WORDS = REMOTE_CALL_SIZE / sizeof(uint64_t)
};

struct code {
    uint64_t words[WORDS];
    size_t size;
};

static void put(struct code *code, const void *bytes, size_t size)
{
    assert(code->size + size <= sizeof(code->words));
    memcpy((char *)code->words + code->size, bytes, size);
    code->size += size;
}

static void put_move(struct code *code, enum tracer_register name, uint64_t value)
{
    put(code, (uint8_t[]){(uint8_t)(0x48 | name >> 3), (uint8_t)(0xb8 | (name & 7))}, 2);
    put(code, &value, sizeof(value));
}

/* The code starts after its first word, which is the signal mask to restore. */
static struct code write_code(struct user_regs_struct own, uint64_t mask, uint64_t place)
{
    if ((int64_t)own.orig_rax >= 0 && tracer_is_restart((int64_t)own.rax)) {
        own.rip -= strlen(SYSTEM_CALL);
        own.rax = (int64_t)own.rax == -TRACER_RESTART_BY_BLOCK ? SYS_restart_syscall : own.orig_rax;
    }
    struct code code = {0};
    put(&code, &mask, sizeof(mask));
    put(&code, SYSTEM_CALL, strlen(SYSTEM_CALL));

    put_move(&code, TRACER_RAX, SYS_rt_sigprocmask);
    put_move(&code, TRACER_RDI, SIG_SETMASK);
    put_move(&code, TRACER_RSI, place);
    put_move(&code, TRACER_RDX, 0);
    put_move(&code, TRACER_R10, sizeof(mask));
    put(&code, SYSTEM_CALL, strlen(SYSTEM_CALL));

    put_move(&code, TRACER_RAX, own.rax);
    put_move(&code, TRACER_RCX, own.rcx);
    put_move(&code, TRACER_RDX, own.rdx);
    put_move(&code, TRACER_RSI, own.rsi);
    put_move(&code, TRACER_RDI, own.rdi);
    put_move(&code, TRACER_R8, own.r8);
    put_move(&code, TRACER_R9, own.r9);
    put_move(&code, TRACER_R10, own.r10);
    put_move(&code, TRACER_R11, own.r11);
    put(&code, JUMP_THROUGH_NEXT_WORD, sizeof(JUMP_THROUGH_NEXT_WORD) - 1);
    put(&code, &own.rip, sizeof(own.rip));
    return code;
}

static bool read_code(int tid, uint64_t place, struct code *code)
{
    errno = 0;
    for (size_t i = 0; i < WORDS; i++)
        code->words[i] = (uint64_t)ptrace(PTRACE_PEEKTEXT, tid, place + i * sizeof(uint64_t), 0L);
    return !errno;
}

/* Unlike a write to /proc/PID/mem, this may change read-only code on every kernel. */
static bool place_code(int tid, uint64_t place, const struct code *code)
{
    bool is_written = true;
    for (size_t i = 0; i < WORDS; i++)
        is_written &= !ptrace(PTRACE_POKETEXT, tid, place + i * sizeof(uint64_t), code->words[i]);
    return is_written;
}

bool remote_call(const struct tracee *tracee, uint64_t place, long number,
                 const uint64_t arguments[6], long *result)
{
    struct code borrowed;
    uint64_t mask;
    if (!tracee_get_mask(tracee, &mask) || !read_code(tracee->tid, place, &borrowed))
        return false;
    struct code code = write_code(tracee->registers, mask, place);

    struct user_regs_struct registers = tracee->registers;
    registers.rip = place + sizeof(mask);
    registers.rax = (uint64_t)number;
    registers.orig_rax = UINT64_MAX; /* so that the kernel restarts nothing now */
    registers.rdi = arguments[0];
    registers.rsi = arguments[1];
    registers.rdx = arguments[2];
    registers.r10 = arguments[3];
    registers.r8 = arguments[4];
    registers.r9 = arguments[5];

    /* No handler may run meanwhile. After each of these steps, the thread could go on alone. */
    bool has_returned =
        place_code(tracee->tid, place, &code) && tracee_set_registers(tracee->tid, &registers) &&
        tracee_set_mask(tracee, UINT64_MAX) && tracee_run_system_call(tracee->tid, result);
    tracee_set_mask(tracee, mask);
    tracee_set_registers(tracee->tid, &tracee->registers);
    place_code(tracee->tid, place, &borrowed);
    return has_returned;
}

#include "record/software/sandbox.h"

#include <asm/prctl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/futex.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "record/software/procfs.h"

#define PRIVATE_MEMORY (MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE)

/* Every system call of the tracer's own, with any arguments that a filter is likely to test. */
static const struct seccomp_data needed[] = {
    {.nr = SYS_arch_prctl, .args = {ARCH_SET_GS}},
    {.nr = SYS_arch_prctl, .args = {ARCH_GET_GS}},
    {.nr = SYS_futex, .args = {0, FUTEX_WAIT}},
    {.nr = SYS_futex, .args = {0, FUTEX_WAKE}},
    {.nr = SYS_futex, .args = {0, FUTEX_WAIT_PRIVATE}},
    {.nr = SYS_futex, .args = {0, FUTEX_WAKE_PRIVATE}},
    {.nr = SYS_getpid},
    {.nr = SYS_getppid},
    {.nr = SYS_gettid},
    {.nr = SYS_madvise, .args = {0, 0, MADV_DONTFORK}},
    {.nr = SYS_mmap,
     .args = {0, 0, PROT_READ | PROT_WRITE | PROT_EXEC, PRIVATE_MEMORY, UINT64_MAX}},
    {.nr = SYS_munmap},
    {.nr = SYS_prctl, .args = {PR_GET_TSC}},
    {.nr = SYS_restart_syscall},
    {.nr = SYS_rt_sigaction},
    {.nr = SYS_rt_sigprocmask},
    {.nr = SYS_rt_sigreturn},
    {.nr = SYS_rt_sigtimedwait},
    {.nr = SYS_rt_tgsigqueueinfo},
    {.nr = SYS_shmat},
    {.nr = SYS_shmdt},
    {.nr = SYS_sigaltstack},
};

/* Whether a conditional jump is taken. */
static bool compare(uint16_t code, uint32_t left, uint32_t right)
{
    switch (BPF_OP(code)) {
    case BPF_JEQ:
        return left == right;
    case BPF_JGT:
        return left > right;
    case BPF_JGE:
        return left >= right;
    default:
        return left & right;
    }
}

/* It knows the instructions that filters are generated with. Any other counts as a refusal. */
static bool allows(const struct sock_filter *program, size_t size, const struct seccomp_data *call)
{
    uint32_t accumulator = 0;
    for (size_t at = 0; at < size; at++) {
        const struct sock_filter *step = &program[at];
        uint32_t action = step->k & SECCOMP_RET_ACTION_FULL;
        if (step->code == (BPF_LD | BPF_W | BPF_ABS) && step->k <= sizeof(*call) - sizeof(uint32_t))
            memcpy(&accumulator, (const char *)call + step->k, sizeof(accumulator));
        else if (step->code == (BPF_ALU | BPF_AND))
            accumulator &= step->k;
        else if (step->code == (BPF_JMP | BPF_JA))
            at += step->k;
        else if (BPF_CLASS(step->code) == BPF_JMP && BPF_SRC(step->code) == BPF_K)
            at += compare(step->code, accumulator, step->k) ? step->jt : step->jf;
        else
            return step->code == BPF_RET &&
                   (action == SECCOMP_RET_ALLOW || action == SECCOMP_RET_LOG);
    }
    return false;
}

static bool allows_tracer(const struct sock_filter *program, size_t size)
{
    for (size_t i = 0; i < ARRAY_SIZE(needed); i++) {
        struct seccomp_data call = needed[i];
        call.arch = AUDIT_ARCH_X86_64;
        if (!allows(program, size, &call))
            return false;
    }
    return true;
}

/*
 * Only an administrator without a filter of their own may read one. A thread with as many filters
 * as the recorder is taken to share them, as in one container, and the recorder works under those.
 */
static bool filters_allow_tracer(int tid)
{
    struct sock_filter program[BPF_MAXINSNS];
    long index = 0;
    for (long size; (size = ptrace(PTRACE_SECCOMP_GET_FILTER, tid, index, program)) > 0; index++) {
        if (!allows_tracer(program, (size_t)size))
            return false;
    }
    return index || (procfs_number(getpid(), "Seccomp", 0, 0) == SECCOMP_MODE_FILTER &&
                     procfs_number(tid, "Seccomp_filters", 0, 0) ==
                         procfs_number(getpid(), "Seccomp_filters", 0, 0));
}

enum software_obstacle sandbox_find_obstacle(int tid)
{
    struct text status = {0};
    bool has_shadow_stack = strstr(procfs_status(tid, "x86_Thread_features", &status), "shstk");
    text_deinit(&status);
    if (has_shadow_stack)
        return OBSTACLE_SHADOW_STACK;
    long mode = procfs_number(tid, "Seccomp", 0, SECCOMP_MODE_DISABLED);
    bool is_allowed =
        mode == SECCOMP_MODE_DISABLED || (mode == SECCOMP_MODE_FILTER && filters_allow_tracer(tid));
    return is_allowed ? OBSTACLE_NONE : OBSTACLE_SECCOMP;
}

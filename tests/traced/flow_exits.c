/* Functions that are left without a return, or entered without a call. */
#include <setjmp.h>
#include <signal.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <ucontext.h>
#include <unistd.h>

#include "counted.h"
#include "modes.h"

static sigjmp_buf near_landing, far_landing;

COUNTED void leap(int number)
{
    COUNT();
    probe();
    longjmp(number % 3 ? near_landing : far_landing, 1);
}

COUNTED void run_up(int number)
{
    COUNT();
    leap(number);
    STAY();
}

/* Only the outer of two frames of this function has called setjmp(). */
COUNTED void catch_near(int number, int depth) /* NOLINT(misc-no-recursion): as above */
{
    COUNT();
    if (depth == 0)
        run_up(number);
    else if (!setjmp(near_landing))
        catch_near(number, depth - 1);
    else
        probe();
    STAY();
}

COUNTED void long_jumps(void)
{
    COUNT();
    for (volatile int i = 0; i < ROUNDS; i++) {
        if (!setjmp(far_landing))
            catch_near(i, 1);
        probe();
    }
    STAY();
}

static void handle(int number, void (*handler)(int, siginfo_t *, void *), int flags)
{
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags};
    CHECK(sigaction(number, &action, NULL) == 0);
}

#define HANDLER(name)                                                                              \
    COUNTED void name(__attribute__((unused)) int number, __attribute__((unused)) siginfo_t *info, \
                      __attribute__((unused)) void *context)

HANDLER(on_inner)
{
    COUNT();
    probe();
    STAY();
}

HANDLER(on_outer)
{
    COUNT();
    raise(SIGUSR2);
    probe();
    STAY();
}

COUNTED void nested_signals(void)
{
    static char other_stack[1 << 17];
    COUNT();
    CHECK(sigaltstack(&(stack_t){.ss_sp = other_stack, .ss_size = sizeof(other_stack)}, NULL) == 0);
    handle(SIGUSR1, on_outer, 0);
    handle(SIGUSR2, on_inner, SA_ONSTACK);
    for (int i = 0; i < ROUNDS; i++) {
        raise(SIGUSR1);
        probe();
    }
    STAY();
}

HANDLER(on_fault)
{
    COUNT();
    probe();
    siglongjmp(far_landing, 1);
}

HANDLER(on_bad_opcode)
{
    COUNT();
    ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP] += 2;
}

COUNTED void fault(void)
{
    static int *volatile nowhere;
    COUNT();
    __asm__ volatile("ud2");
    probe();
    *nowhere = 1; /* NOLINT(clang-analyzer-core.NullDereference): it is meant to fault */
}

/* One handler resumes elsewhere than it interrupted, and the other never returns. */
COUNTED void faults(void)
{
    COUNT();
    handle(SIGSEGV, on_fault, 0);
    handle(SIGILL, on_bad_opcode, 0);
    for (volatile int i = 0; i < ROUNDS; i++) {
        if (!sigsetjmp(far_landing, 1))
            fault();
        probe();
    }
    STAY();
}

/* In line, so that a timer can interrupt no function but the one that set it. */
static ALWAYS_INLINE long system_call(long number, long first, const void *second, long third)
{
    __asm__ volatile("syscall"
                     : "+a"(number)
                     : "D"(first), "S"(second), "d"(third)
                     : "rcx", "r11", "memory");
    return number;
}

/* Each tick asks for the next, so that none is left pending after the last, however slow we are. */
static const struct itimerval one_tick = {.it_value.tv_usec = 2000};
static volatile sig_atomic_t ticks_left;
static int channel[2];

HANDLER(on_tick)
{
    COUNT();
    probe();
    if (--ticks_left > 0)
        system_call(SYS_setitimer, ITIMER_REAL, &one_tick, 0);
    else
        system_call(SYS_write, channel[1], "x", 1);
}

COUNTED void spin(void)
{
    COUNT();
    ticks_left = 3;
    system_call(SYS_setitimer, ITIMER_REAL, &one_tick, 0);
    while (ticks_left > 0)
        continue;
}

/* After each tick the kernel steps back to the instruction that made the call. */
COUNTED void read_restarted(void)
{
    char byte;
    COUNT();
    ticks_left = 5;
    system_call(SYS_setitimer, ITIMER_REAL, &one_tick, 0);
    CHECK(system_call(SYS_read, channel[0], &byte, 1) == 1);
    probe();
    STAY();
}

COUNTED void timers(void)
{
    COUNT();
    CHECK(pipe(channel) == 0);
    handle(SIGALRM, on_tick, SA_RESTART);
    read_restarted();
    spin();
    probe();
    STAY();
}

int main(int argc, char **argv)
{
    const struct mode modes[] = {MODE(long_jumps), MODE(nested_signals), MODE(faults),
                                 MODE(timers)};
    COUNT();
    int status = run_mode(argc, argv, modes, ARRAY_SIZE(modes));
    print_counts();
    return status;
}

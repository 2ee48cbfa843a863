/* Signals, faults and non-local jumps. */
#include <setjmp.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <ucontext.h>
#include <unistd.h>

#include "modes.h"

static sigjmp_buf recovery;
static volatile sig_atomic_t signals;
static char *page;
static volatile uintptr_t fault_ip;

static void handle(int number, void (*handler)(int, siginfo_t *, void *), int flags)
{
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags};
    CHECK(sigaction(number, &action, NULL) == 0);
}

static void count_signal(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info, (void)context;
    signals++;
}

static void escape(int number, siginfo_t *info, void *context)
{
    (void)info;
    fault_ip = (uintptr_t)((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP];
    siglongjmp(recovery, number);
}

static void unprotect(int number, siginfo_t *info, void *context)
{
    (void)number, (void)info, (void)context;
    mprotect(page, 4096, PROT_READ | PROT_WRITE);
}

/* Runs `code` in the middle of a block, and says which signal came, and how far into it. */
#define PROVOKE(code)                                                                              \
    do {                                                                                           \
        static uintptr_t start;                                                                    \
        int number = sigsetjmp(recovery, 1);                                                       \
        if (!number) {                                                                             \
            __asm__ volatile("lea 1f(%%rip), %%rax; mov %%rax, %0; xor %%ecx, %%ecx; nop\n"        \
                             "1: " code "; xor %%eax, %%eax; xor %%edx, %%edx"                     \
                             : "=m"(start)                                                         \
                             :                                                                     \
                             : "rax", "rcx", "rdx", "memory");                                     \
        }                                                                                          \
        printf("%s: signal %d at %ld\n", code, number, (long)(fault_ip - start));                  \
    } while (0)

static void recovers(void)
{
    static const int numbers[] = {SIGSEGV, SIGFPE, SIGILL, SIGTRAP};
    for (size_t i = 0; i < ARRAY_SIZE(numbers); i++)
        handle(numbers[i], escape, 0);
    PROVOKE("mov (%%rcx), %%eax"); /* its value is never used */
    PROVOKE("test %%al, (%%rcx)");
    PROVOKE("mov %%eax, (%%rcx)");
    PROVOKE("call *(%%rcx)");
    PROVOKE("movaps 1(%%rsp), %%xmm0");
    PROVOKE("div %%ecx");
    PROVOKE("ud2");
    PROVOKE("int3");
}

/* The registers and flags must be exact at a fault, for the code to go on from it. */
static void resumes(void)
{
    page = mmap(NULL, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    handle(SIGSEGV, unprotect, 0);
    long sum;
    __asm__ volatile("mov $40, %0; cmp $41, %0; mov %0, (%1); adc $1, %0; cmp %0, %0"
                     : "=&r"(sum)
                     : "r"(page)
                     : "memory");
    mprotect(page, 4096, PROT_NONE);
    void *cursor = page;
    size_t size = 100;
    __asm__ volatile("rep stosb" : "+D"(cursor), "+c"(size) : "a"(7) : "memory");
    printf("%ld %d\n", sum, page[99]);
}

static void is_interrupted(void)
{
    static char stack[1 << 16];
    CHECK(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof(stack)}, NULL) == 0);
    handle(SIGUSR1, count_signal, SA_ONSTACK);
    raise(SIGUSR1);

    handle(SIGALRM, count_signal, SA_RESTART);
    setitimer(ITIMER_REAL, &(struct itimerval){.it_value.tv_usec = 2000}, NULL);
    while (signals < 2)
        __builtin_ia32_pause(); /* which keeps the trace short */
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 20000}, {0, 20000}}, NULL);
    pause();
    alarm(0);
    puts("interrupted");
}

static void crash_here(void)
{
    __asm__ volatile("xor %%eax, %%eax; nop; mov %%eax, (%%rax)" ::: "rax");
}

static void crashes(void)
{
    crash_here();
}

static void calls_null(void)
{
    __asm__ volatile("xor %%eax, %%eax; call *%%rax" ::: "rax");
}

static void aborts(void)
{
    abort();
}

int main(int argc, char **argv)
{
    const struct mode modes[] = {MODE(recovers), MODE(resumes),    MODE(is_interrupted),
                                 MODE(crashes),  MODE(calls_null), MODE(aborts)};
    return run_mode(argc, argv, modes, ARRAY_SIZE(modes));
}

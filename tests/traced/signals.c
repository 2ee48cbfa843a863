/* Uses signals in the ways that programs depend on, and prints what it observes. */
#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdint.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/select.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <time.h>
#include <ucontext.h>
#include <unistd.h>

#include "modes.h"

static void handle(int signal, void (*handler)(int, siginfo_t *, void *), int flags)
{
    struct sigaction action = {.sa_sigaction = handler, .sa_flags = SA_SIGINFO | flags};
    sigaddset(&action.sa_mask, SIGWINCH);
    CHECK(sigaction(signal, &action, NULL) == 0);
}

static void start_timer(long period_us)
{
    struct timeval period = {.tv_usec = period_us};
    CHECK(setitimer(ITIMER_REAL, &(struct itimerval){period, period}, NULL) == 0);
}

static void change_mask(int how, int signal)
{
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, signal);
    pthread_sigmask(how, &set, NULL);
}

static unsigned long bits_of(const sigset_t *set)
{
    unsigned long bits;
    memcpy(&bits, set, sizeof(bits));
    return bits;
}

static void print_masks(int signal, siginfo_t *info, void *context)
{
    sigset_t now;
    pthread_sigmask(SIG_BLOCK, NULL, &now);
    printf("signal %d, code %d, mask %lx, saved %lx\n", signal, info->si_code, bits_of(&now),
           bits_of(&((ucontext_t *)context)->uc_sigmask));
}

static void masks(void)
{
    sigset_t waiting;
    sigemptyset(&waiting);
    sigaddset(&waiting, SIGHUP);
    int epoll = epoll_create1(0);
    for (int way = 0; way < 5; way++) {
        handle(SIGUSR1, print_masks, way % 2 ? SA_NODEFER : 0);
        change_mask(SIG_BLOCK, SIGUSR1);
        change_mask(SIG_BLOCK, SIGUSR2);
        raise(SIGUSR1);
        errno = 0;
        if (way == 0)
            sigsuspend(&waiting);
        else if (way == 1)
            ppoll(NULL, 0, NULL, &waiting);
        else if (way == 2)
            pselect(0, NULL, NULL, NULL, NULL, &waiting);
        else if (way == 3)
            epoll_pwait(epoll, &(struct epoll_event){0}, 1, -1, &waiting);
        else
            change_mask(SIG_UNBLOCK, SIGUSR1);
        printf("errno %d\n", errno);
    }
}

static void print_action(int signal)
{
    struct sigaction action;
    CHECK(sigaction(signal, NULL, &action) == 0);
    printf("signal %d: %s, flags %x, mask %lx\n", signal,
           action.sa_sigaction == print_masks ? "ours"
           : action.sa_handler == SIG_DFL     ? "default"
                                              : "other",
           (unsigned)action.sa_flags, bits_of(&action.sa_mask));
}

static void actions(void)
{
    print_action(SIGSEGV);
    handle(SIGURG, print_masks, (int)SA_RESETHAND | SA_RESTART);
    print_action(SIGURG);
    raise(SIGURG);
    print_action(SIGURG);
    raise(SIGURG);
    printf("%d\n", sigaction(SIGKILL, &(struct sigaction){.sa_handler = SIG_IGN}, NULL));
    signal(SIGFPE, SIG_IGN);
    raise(SIGFPE);
    signal(SIGSEGV, SIG_DFL);
    raise(SIGSEGV);
}

static int pipe_ends[2];

static void write_byte(int signal, siginfo_t *info, void *context)
{
    (void)signal, (void)info, (void)context;
    start_timer(0);
    CHECK(write(pipe_ends[1], "x", 1) == 1);
}

static void restarts(void)
{
    for (int flags = 0; flags <= SA_RESTART; flags += SA_RESTART) {
        char byte;
        CHECK(pipe(pipe_ends) == 0);
        handle(SIGALRM, write_byte, flags);
        start_timer(200000);
        errno = 0;
        ssize_t size = read(pipe_ends[0], &byte, 1);
        printf("%zd, errno %d\n", size, errno);
    }
}

enum {
    QUEUED_COUNT = 3000
};

static atomic_int next_value;

static void check_order(int signal, siginfo_t *info, void *context)
{
    (void)signal, (void)context;
    CHECK(info->si_value.sival_int == next_value++);
}

static void *spin_until_all_came(void *unused)
{
    while (next_value < QUEUED_COUNT)
        continue;
    return unused;
}

/* They come while the thread runs, and so at any instruction. */
static void queued_in_order(void)
{
    pthread_t thread;
    handle(SIGRTMIN, check_order, 0);
    CHECK(pthread_create(&thread, NULL, spin_until_all_came, NULL) == 0);
    for (int value = 0; value < QUEUED_COUNT; value++) {
        while (value > next_value + 50)
            sched_yield();
        CHECK(pthread_sigqueue(thread, SIGRTMIN, (union sigval){.sival_int = value}) == 0);
    }
    pthread_join(thread, NULL);
    printf("%d\n", next_value);
}

static atomic_int ticks;

static void count_tick(int signal, siginfo_t *info, void *context)
{
    volatile char scribble[512];
    (void)signal, (void)info, (void)context;
    for (size_t i = 0; i < sizeof(scribble); i++)
        scribble[i] = 0;
    ticks++;
}

/* Ticks come on the same stack, while this handler makes system calls and runs new code. */
static void work_in_handler(int signal, siginfo_t *info, void *context)
{
    volatile char kept[4096];
    char text[64];
    (void)signal, (void)info, (void)context;
    for (size_t i = 0; i < sizeof(kept); i++)
        kept[i] = (char)i;
    for (int goal = ticks + 300; ticks < goal;)
        snprintf(text, sizeof(text), "%d %g", getppid(), strtod("1e-3", NULL));
    for (size_t i = 0; i < sizeof(kept); i++)
        CHECK(kept[i] == (char)i);
}

static void use_alternate_stack(void)
{
    static char stack[256 * 1024];
    CHECK(sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof(stack)}, NULL) == 0);
}

static void nests_on_the_alternate_stack(void)
{
    use_alternate_stack();
    handle(SIGALRM, count_tick, SA_ONSTACK | SA_RESTART);
    handle(SIGUSR1, work_in_handler, SA_ONSTACK);
    start_timer(100);
    raise(SIGUSR1);
    start_timer(0);
    puts("intact");
}

static sigjmp_buf way_out;
static volatile int never = -1;

static void jump_out(int signal, siginfo_t *info, void *context)
{
    (void)info, (void)context;
    siglongjmp(way_out, signal);
}

/* NOLINTNEXTLINE(misc-no-recursion): it overflows the stack */
static int recurse(int depth)
{
    return depth == never ? 0 : 1 + recurse(depth + 1);
}

static void survives_overflow(void)
{
    use_alternate_stack();
    handle(SIGSEGV, jump_out, SA_ONSTACK);
    for (volatile int round = 0; round < 2; round++) {
        if (!sigsetjmp(way_out, 1))
            recurse(0);
        puts("overflowed");
    }
}

extern const char faulting_branch[];

static void print_branch_fault(int signal, siginfo_t *info, void *context)
{
    const greg_t *registers = ((ucontext_t *)context)->uc_mcontext.gregs;
    printf("signal %d, code %d, at the branch %d, stack moved by %lld, rax %llx\n", signal,
           info->si_code, registers[REG_RIP] == (greg_t)faulting_branch,
           registers[REG_RSP] - registers[REG_RDX], registers[REG_RAX]);
    siglongjmp(way_out, signal);
}

static void returns_to_no_address(void)
{
    handle(SIGSEGV, print_branch_fault, 0);
    handle(SIGBUS, print_branch_fault, 0);
    if (!sigsetjmp(way_out, 1)) {
        __asm__ volatile("movabs $0x4141414141414141, %%rax; push %%rax; mov %%rsp, %%rdx;"
                         "mov $7, %%eax; faulting_branch: ret" ::
                             : "rax", "rdx");
    }
}

static void *sleep_until_cancelled(void *unused)
{
    pthread_cleanup_push((void (*)(void *))(void (*)(void))puts, "cleaned up");
    pause();
    pthread_cleanup_pop(0);
    return unused;
}

static void cancels(void)
{
    pthread_t thread;
    void *result;
    CHECK(pthread_create(&thread, NULL, sleep_until_cancelled, NULL) == 0);
    usleep(50000);
    pthread_cancel(thread);
    pthread_join(thread, &result);
    printf("%d\n", result == PTHREAD_CANCELED);
}

static void stops_and_continues(void)
{
    int status;
    pid_t child = fork();
    if (!child) {
        raise(SIGSTOP);
        _exit(3);
    }
    CHECK(waitpid(child, &status, WUNTRACED) == child);
    printf("stopped by %d\n", WSTOPSIG(status));
    kill(child, SIGCONT);
    CHECK(waitpid(child, &status, 0) == child);
    printf("exited with %d\n", WEXITSTATUS(status));
}

static volatile int arrivals;

static void count_arrival(int signal, siginfo_t *info, void *context)
{
    (void)signal, (void)context;
    arrivals += info->si_value.sival_int;
}

/* A timer's signal has its room in the queue from the start. */
static void has_a_full_queue(void)
{
    timer_t timer;
    struct sigevent event = {.sigev_signo = SIGRTMIN, .sigev_value.sival_int = 1};
    handle(SIGRTMIN, count_arrival, 0);
    CHECK(timer_create(CLOCK_MONOTONIC, &event, &timer) == 0);
    CHECK(setrlimit(RLIMIT_SIGPENDING, &(struct rlimit){0, 0}) == 0);
    alarm(20);
    for (int expected = 1; expected <= 10; expected++) {
        timer_settime(timer, 0, &(struct itimerspec){.it_value.tv_nsec = 200000}, NULL);
        while (arrivals < expected)
            continue;
    }
    printf("%d\n", arrivals);
}

static void skip_fault(int signal, siginfo_t *info, void *context)
{
    (void)signal;
    if (info->si_code > 0)
        ((ucontext_t *)context)->uc_mcontext.gregs[REG_RIP] += 2;
    else
        arrivals++;
}

static void is_sent_the_signal_of_a_fault(void)
{
    timer_t timer;
    struct timespec period = {.tv_nsec = 300000};
    handle(SIGILL, skip_fault, SA_NODEFER);
    CHECK(timer_create(CLOCK_MONOTONIC, &(struct sigevent){.sigev_signo = SIGILL}, &timer) == 0);
    timer_settime(timer, 0, &(struct itimerspec){period, period}, NULL);
    while (arrivals < 100)
        __asm__ volatile("mov $300, %%ecx; 1: imul %%eax, %%eax; dec %%ecx; jnz 1b; ud2" ::
                             : "rax", "rcx");
    timer_delete(timer);
    puts("done");
}

int main(int argc, char **argv)
{
    const struct mode modes[] = {MODE(masks),
                                 MODE(actions),
                                 MODE(restarts),
                                 MODE(queued_in_order),
                                 MODE(nests_on_the_alternate_stack),
                                 MODE(survives_overflow),
                                 MODE(returns_to_no_address),
                                 MODE(cancels),
                                 MODE(has_a_full_queue),
                                 MODE(is_sent_the_signal_of_a_fault),
                                 MODE(stops_and_continues)};
    return run_mode(argc, argv, modes, ARRAY_SIZE(modes));
}

/*
 * A process to attach to, with a thread in each kind of place. It prints its pid, and answers each
 * line of its input once every thread has been woken and has checked its own state.
 */
#include <poll.h>
#include <pthread.h>
#include <semaphore.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <sys/epoll.h>
#include <time.h>
#include <unistd.h>
#include <xmmintrin.h>

#include "modes.h"

static sem_t answered, asked;
static atomic_bool is_asked;
static bool expects_interruptions;
static int epoll_pipe[2], ppoll_pipe[2], handler_pipe[2];

static void take_byte(const int ends[2])
{
    char byte;
    CHECK(read(ends[0], &byte, 1) == 1);
    sem_post(&answered);
}

static void *computes(void *unused)
{
    _MM_SET_ROUNDING_MODE(_MM_ROUND_UP);
    for (volatile double one = 1;;) {
        long double sum = 0;
        for (int i = 0; i < 1000; i++)
            sum += i;
        CHECK(sum == 499500 && one / 3 == 0x1.5555555555556p-2);
        if (atomic_exchange(&is_asked, false))
            sem_post(&answered);
    }
    return unused;
}

static void *waits_for_a_futex(void *unused)
{
    for (;;) {
        CHECK(sem_wait(&asked) == 0);
        sem_post(&answered);
    }
    return unused;
}

/* Linux makes this call fail when a debugger stops the thread. */
static void *waits_in_epoll(void *unused)
{
    struct epoll_event event = {.events = EPOLLIN};
    int epoll = epoll_create1(0);
    CHECK(epoll_ctl(epoll, EPOLL_CTL_ADD, epoll_pipe[0], &event) == 0);
    for (;;) {
        while (epoll_wait(epoll, &event, 1, -1) != 1)
            CHECK(expects_interruptions);
        take_byte(epoll_pipe);
    }
    return unused;
}

static void *waits_with_another_mask(void *unused)
{
    sigset_t waiting, now;
    sigfillset(&waiting);
    for (;;) {
        CHECK(ppoll(&(struct pollfd){.fd = ppoll_pipe[0], .events = POLLIN}, 1, NULL, &waiting) ==
              1);
        pthread_sigmask(SIG_BLOCK, NULL, &now);
        CHECK(!sigismember(&now, SIGUSR2));
        take_byte(ppoll_pipe);
    }
    return unused;
}

static void *sleeps(void *unused)
{
    for (struct timespec before, after;;) {
        clock_gettime(CLOCK_MONOTONIC, &before);
        CHECK(nanosleep(&(struct timespec){.tv_nsec = 20000000}, NULL) == 0);
        clock_gettime(CLOCK_MONOTONIC, &after);
        CHECK((after.tv_sec - before.tv_sec) * 1000000000 + after.tv_nsec - before.tv_nsec >=
              20000000);
    }
    return unused;
}

static void on_signal(int signal)
{
    (void)signal;
    take_byte(handler_pipe);
}

static void *waits_in_a_handler(void *unused)
{
    static char stack[1 << 16];
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof(stack)}, NULL);
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = on_signal, .sa_flags = SA_ONSTACK}, NULL);
    for (;;)
        raise(SIGUSR1);
    return unused;
}

int main(int argc, char **argv)
{
    expects_interruptions = argc > 1 && strcmp(argv[1], "interruptible") == 0;
    void *(*const threads[])(void *) = {computes,           waits_for_a_futex,       waits_in_epoll,
                                        waits_in_a_handler, waits_with_another_mask, sleeps};
    CHECK(!sem_init(&answered, 0, 0) && !sem_init(&asked, 0, 0));
    CHECK(!pipe(epoll_pipe) && !pipe(ppoll_pipe) && !pipe(handler_pipe));
    for (size_t i = 0; i < ARRAY_SIZE(threads); i++)
        CHECK(pthread_create(&(pthread_t){0}, NULL, threads[i], NULL) == 0);
    setvbuf(stdout, NULL, _IONBF, 0);
    printf("%d\n", getpid());

    while (getchar() != EOF) {
        is_asked = true;
        sem_post(&asked);
        CHECK(write(epoll_pipe[1], "", 1) + write(ppoll_pipe[1], "", 1) +
                  write(handler_pipe[1], "", 1) ==
              3);
        for (size_t i = 0; i + 1 < ARRAY_SIZE(threads); i++)
            CHECK(sem_wait(&answered) == 0);
        puts("well");
    }
    CHECK(!ferror(stdin));
    return 0;
}

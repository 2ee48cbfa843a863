/*
 * The program that is recorded in the guest. It runs numbered rounds, and tells the module what a
 * processor would have traced of each. It prints "TID NUMBER" for each that got into a trace.
 *
 * Its arguments are a list of steps, each a word and a value. See take_step().
 */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include "module/feed.h"

enum {
    NUMBER_BITS = 16
};

/* A round spells out its number in branches, from the lowest bit on, and then makes the ioctl. */
#define DEFINE_ROUND(name)                                                                         \
    long name(int fd, unsigned long command, const struct feed_round *round, unsigned number);     \
    __asm__(".text; .globl " #name ", " #name "_one, " #name "_next, " #name "_end\n"              \
            ".type " #name ", @function\n" #name ": mov $16, %r8d\n"                               \
            "1: shr %ecx; jnc " #name "_next\n" #name "_one: nop\n" #name "_next: dec %r8d\n"      \
            "jnz 1b; mov $16, %eax\n" #name "_end: syscall; ret\n"                                 \
            ".size " #name ", . - " #name)

DEFINE_ROUND(work);
DEFINE_ROUND(other);

static int feed;
static unsigned ratio = 20;
static _Thread_local unsigned next_number;

static void run(typeof(work) *function, long count)
{
    for (; count > 0; count--) {
        unsigned number = next_number++;
        struct feed_round round = {.start = (__u64)function, .ratio = ratio};
        for (unsigned bit = 0; bit < NUMBER_BITS; bit++)
            round.outcomes = round.outcomes << 2 | (number >> bit & 1 ? 1 : 3);
        round.outcomes--; /* The loop's last branch falls through. */
        if (function(feed, FEED_ROUND, &round, number) == 1)
            printf("%d %u\n", gettid(), number);
    }
    fflush(stdout);
}

__attribute__((noinline)) static void serve(long milliseconds)
{
    run(work, 1);
    usleep((useconds_t)milliseconds * 1000);
    run(work, 1);
}

/* It ends in a tail call, and first calls itself if it is to take a negative time. */
void handle(long milliseconds);
/* NOLINTNEXTLINE(misc-no-recursion) */
__attribute__((noinline)) void handle(long milliseconds)
{
    if (milliseconds < 0) {
        handle(0);
        milliseconds = -milliseconds;
    }
    serve(milliseconds);
}

static void move_to(long cpu)
{
    cpu_set_t set;
    CPU_ZERO(&set);
    CPU_SET((size_t)cpu, &set);
    if (sched_setaffinity(0, sizeof(set), &set) != 0)
        abort();
}

/* Takes a page fault, which a software event can sample. */
static void touch_new_page(void)
{
    *(volatile char *)mmap(NULL, 1, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) = 0;
}

static void await_file(const char *path, bool stays_on_cpu)
{
    while (access(path, F_OK) != 0) {
        if (!stays_on_cpu)
            usleep(5000);
    }
}

static void take_step(const char *word, const char *value)
{
    long number = strtol(value, NULL, 10);
    if (strcmp(word, "work") == 0 || strcmp(word, "other") == 0)
        run(word[0] == 'w' ? work : other, number);
    else if (strcmp(word, "handle") == 0)
        handle(number);
    else if (strcmp(word, "cpu") == 0)
        move_to(number);
    else if (strcmp(word, "priority") == 0)
        sched_setscheduler(0, SCHED_FIFO, &(struct sched_param){(int)number});
    else if (strcmp(word, "ratio") == 0)
        ratio = (unsigned)number;
    else if (strcmp(word, "sleep") == 0)
        usleep((useconds_t)number * 1000);
    else if (strcmp(word, "fault") == 0)
        touch_new_page();
    else if (strcmp(word, "raise") == 0)
        raise((int)number);
    else if (strcmp(word, "create") == 0)
        close(creat(value, 0666));
    else if (strcmp(word, "await") == 0 || strcmp(word, "spin") == 0)
        await_file(value, word[0] == 's');
    else
        abort();
}

/* After "new thread" or "new process", both take the steps that are left. */
/* NOLINTNEXTLINE(misc-no-recursion) */
__attribute__((noinline)) static void *take_steps(void *list)
{
    char **words = list;
    for (; words[0] && words[1] && strcmp(words[0], "new") != 0; words += 2)
        take_step(words[0], words[1]);
    if (!words[0] || !words[1])
        return NULL;

    pthread_t thread;
    bool is_thread = strcmp(words[1], "thread") == 0;
    if (is_thread ? pthread_create(&thread, NULL, take_steps, words + 2) != 0 : fork() < 0)
        abort();
    take_steps(words + 2);
    if (is_thread)
        pthread_join(thread, NULL);
    else
        wait(NULL);
    return NULL;
}

int main(int argc, char **argv)
{
    static char buffer[1 << 20]; /* Each step's lines go out in one write. */
    setvbuf(stdout, buffer, _IOFBF, sizeof(buffer));
    feed = open("/dev/" FEED_NAME, O_RDONLY);
    if (feed < 0 || argc % 2 == 0)
        abort();
    take_steps(argv + 1);
    return 0;
}

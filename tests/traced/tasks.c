/* Threads, processes and libraries. */
#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <spawn.h>
#include <stdatomic.h>
#include <sys/wait.h>
#include <unistd.h>

#include "modes.h"

enum {
    THREAD_COUNT = 3
};

static atomic_int turn;

/* Spins for its turn, so that it is preempted in the middle of its code. */
static void *take_turn(void *argument)
{
    pthread_setname_np(pthread_self(), "worker");
    int own = *(int *)argument;
    while (turn != own)
        __builtin_ia32_pause();
    printf("turn %d\n", own);
    turn++;
    return NULL;
}

static void threads(void)
{
    static int turns[THREAD_COUNT] = {2, 1, 0};
    pthread_t workers[THREAD_COUNT];
    for (size_t i = 0; i < THREAD_COUNT; i++)
        CHECK(pthread_create(&workers[i], NULL, take_turn, &turns[i]) == 0);
    for (size_t i = 0; i < THREAD_COUNT; i++)
        pthread_join(workers[i], NULL);
}

static void report_child(pid_t child)
{
    int status;
    CHECK(waitpid(child, &status, 0) == child);
    printf("child %#x\n", status);
}

static void children(void)
{
    pid_t child = fork();
    if (child == 0)
        _exit(3);
    report_child(child);

    CHECK(execl("/no/such/file", "nothing", NULL) == -1);
    char *arguments[] = {"a name of its own", "says_name", NULL};
    CHECK(posix_spawn(&child, "/proc/self/exe", NULL, NULL, arguments, environ) == 0);
    report_child(child);
}

static void says_name(void)
{
    puts(program_invocation_name);
}

static void *exec_echo(void *unused)
{
    execl("/bin/echo", "echo", "from a thread", NULL);
    return unused;
}

static void execs_in_a_thread(void)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, exec_echo, NULL) == 0);
    pause();
}

static void *wait_for_ever(void *unused)
{
    pause();
    return unused;
}

static void exits_before_its_thread(void)
{
    pthread_t thread;
    CHECK(pthread_create(&thread, NULL, wait_for_ever, NULL) == 0);
    usleep(50000);
    exit(5);
}

/* Two copies of a library, which answer differently, take turns at one address. */
static void libraries(void)
{
    static const char *const names[] = {"./first.so", "./second.so", "./first.so"};
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        void *library = dlopen(names[i], RTLD_NOW);
        CHECK(library);
        int (*answer)(void) = (int (*)(void))dlsym(library, "answer");
        printf("%d\n", answer());
        dlclose(library);
    }
}

int main(int argc, char **argv)
{
    const struct mode modes[] = {MODE(threads),
                                 MODE(children),
                                 MODE(says_name),
                                 MODE(execs_in_a_thread),
                                 MODE(exits_before_its_thread),
                                 MODE(libraries)};
    return run_mode(argc, argv, modes, ARRAY_SIZE(modes));
}

#include "record/software/sweeper.h"

#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#include "record/kernel/census.h"
#include "record/software/procfs.h"
#include "record/software/tracee.h"

enum {
    /* A thread may be on its way into a wait, so the sweep is repeated after these pauses. */
    FIRST_PAUSE_NS = 2000000,
    LAST_PAUSE_NS = 500000000,
};

struct tracer_place {
    uint64_t pid;
    uint64_t start;
    uint64_t size;
};

static void sweep(const struct tracer_place *place)
{
    int_list threads = {0};
    error_destroy(census_threads((int)place->pid, &threads));
    vec_for_each (tid, &threads) {
        uint64_t address = procfs_wait_of(*tid).address;
        if (address - place->start < place->size)
            thread_end_wait(*tid, address);
    }
    vec_deinit(&threads);
}

/* It leaves the recorder's process group, and holds none of its pipes open. */
static _Noreturn void stand_by(int socket)
{
    setsid();
    dup2(socket, STDIN_FILENO);
    closefrom(STDIN_FILENO + 1);

    VEC(struct tracer_place) places = {0};
    for (struct tracer_place place; read(STDIN_FILENO, &place, sizeof(place)) == sizeof(place);) {
        if (!vec_push(&places, place))
            _exit(1);
    }
    for (long pause = FIRST_PAUSE_NS; pause < LAST_PAUSE_NS; pause *= 8) {
        nanosleep(&(struct timespec){.tv_nsec = pause}, NULL);
        vec_for_each (place, &places)
            sweep(place);
    }
    _exit(0);
}

void sweeper_start(struct sweeper *sweeper)
{
    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return;
    int pid = fork();
    if (pid == 0)
        stand_by(ends[1]);
    close(ends[1]);
    if (pid < 0)
        close(ends[0]);
    else
        *sweeper = (struct sweeper){pid, ends[0]};
}

void sweeper_add(const struct sweeper *sweeper, int pid, uint64_t start, uint64_t size)
{
    struct tracer_place place = {(uint64_t)pid, start, size};
    if (sweeper->pid)
        send(sweeper->socket, &place, sizeof(place), MSG_NOSIGNAL | MSG_DONTWAIT);
}

void sweeper_stop(struct sweeper *sweeper)
{
    if (!sweeper->pid)
        return;
    if (waitpid(sweeper->pid, NULL, WNOHANG) == 0) {
        kill(sweeper->pid, SIGKILL);
        waitpid(sweeper->pid, NULL, 0);
    }
    close(sweeper->socket);
    *sweeper = (struct sweeper){0};
}

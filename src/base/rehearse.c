#include "base/rehearse.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    MAX_CPU_SECONDS = 10
};

/* The child answers through a pipe, because there is no exit status where SIGCHLD is ignored. */
bool survives_rehearsal(void (*call)(void *context), void *context)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) != 0)
        return true;
    char answer = 0;
    pid_t child = fork();
    if (child == 0) {
        prctl(PR_SET_DUMPABLE, 0);
        setrlimit(RLIMIT_CPU, &(struct rlimit){MAX_CPU_SECONDS, MAX_CPU_SECONDS});
        close(STDERR_FILENO);
        call(context);
        _exit(write(ends[1], &answer, 1) != 1);
    }
    close(ends[1]);
    bool has_answered = TEMP_FAILURE_RETRY(read(ends[0], &answer, 1)) == 1;
    close(ends[0]);
    if (child > 0)
        TEMP_FAILURE_RETRY(waitpid(child, NULL, 0));
    return has_answered || child < 0;
}

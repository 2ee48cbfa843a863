#include "record/workload.h"

#include <errno.h>
#include <signal.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "record/command.h"

/* If the recorder dies first, the socket closes and the command never runs. */
static _Noreturn void wait_and_run(char *const *command, const struct control *control, int socket)
{
    char go;
    if (TEMP_FAILURE_RETRY(read(socket, &go, 1)) == 1) {
        control_prepare_child(control);
        execvp(command[0], command);
        send(socket, &errno, sizeof(errno), MSG_NOSIGNAL);
    }
    _exit(127);
}

struct error *workload_init(char *const *command, const struct control *control,
                            struct workload *workload)
{
    struct path program;
    int ends[2];
    TRY(command_find(command[0], &program));
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) != 0)
        return error_from_errno(errno, "cannot start %s", command[0]);

    pid_t pid = fork();
    if (pid == 0) {
        close(ends[0]);
        wait_and_run(command, control, ends[1]);
    }
    struct error *error = pid < 0 ? error_from_errno(errno, "cannot start %s", command[0]) : NULL;
    close(ends[1]);
    if (error)
        close(ends[0]);
    else
        *workload = (struct workload){command[0], pid, true, ends[0]};
    return error;
}

struct error *workload_release(struct workload *workload)
{
    int cause;
    send(workload->socket, "", 1, MSG_NOSIGNAL);
    if (TEMP_FAILURE_RETRY(read(workload->socket, &cause, sizeof(cause))) == sizeof(cause))
        return error_from_errno(cause, "cannot run %s", workload->name);
    close(workload->socket);
    workload->is_held = false;
    return NULL;
}

void workload_deinit(struct workload *workload)
{
    if (!workload->is_held)
        return;
    close(workload->socket);
    kill(workload->pid, SIGKILL);
    waitpid(workload->pid, NULL, 0);
}

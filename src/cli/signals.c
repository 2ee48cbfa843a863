/* Everything that the handlers call is safe in a signal handler. */
#include "cli/cli.h"

#include <signal.h>
#include <string.h>
#include <unistd.h>

#include "base/mapping_guard.h"

static volatile sig_atomic_t exit_status;

static void say(const char *text)
{
    if (write(STDERR_FILENO, text, strlen(text)) < 0)
        _exit(exit_status);
}

/*
 * The handler ends the process, so that no command has to check for a lost file before it prints.
 */
static void end_with_message(const char *message)
{
    say("ptscope: ");
    say(message);
    say("\n");
    _exit(exit_status);
}

static void do_nothing(int number)
{
    (void)number;
}

void signals_become_errors(int status)
{
    exit_status = status;
    mapping_guard_install(end_with_message);
    /* A recorded command must get the action that we were given, and exec() resets a handler. */
    struct sigaction given;
    if (sigaction(SIGXFSZ, NULL, &given) == 0 && given.sa_handler != SIG_IGN)
        sigaction(SIGXFSZ, &(struct sigaction){.sa_handler = do_nothing, .sa_flags = SA_RESTART},
                  NULL);
}

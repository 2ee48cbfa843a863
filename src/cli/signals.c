/* Everything that the handlers call is safe in a signal handler. */
#include "cli/signals.h"

#include <fcntl.h>
#include <limits.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>
#include <unistd.h>

static volatile sig_atomic_t exit_status;
static atomic_flag is_ending = ATOMIC_FLAG_INIT;

struct line {
    char text[PATH_MAX + 256];
    size_t size;
};

/* All but printable ASCII becomes '?'. */
static bool read_line(int fd, struct line *line)
{
    char byte;
    for (line->size = 0; read(fd, &byte, 1) == 1;) {
        line->text[line->size] = '\0';
        if (byte == '\n')
            return true;
        if (line->size < sizeof(line->text) - 1)
            line->text[line->size++] = (char)(byte >= ' ' && byte <= '~' ? byte : '?');
    }
    return false;
}

/* Also steps over the separator. */
static uintptr_t take_hex(const char **text)
{
    uintptr_t value = 0;
    for (; **text && **text != '-' && **text != ' '; ++*text)
        value = value << 4 | (uintptr_t)(**text <= '9' ? **text - '0' : **text - 'a' + 10);
    *text += **text != '\0';
    return value;
}

/* The kernel's list saves keeping one of our own, which every thread would have to lock. */
static const char *find_mapped_file(uintptr_t address, struct line *line)
{
    int fd = open("/proc/self/maps", O_RDONLY | O_CLOEXEC);
    while (read_line(fd, line)) {
        const char *rest = line->text;
        uintptr_t start = take_hex(&rest);
        if (start <= address && address < take_hex(&rest) && strchr(rest, '/'))
            return strchr(rest, '/');
    }
    return "a file";
}

static void say(const char *text)
{
    if (write(STDERR_FILENO, text, strlen(text)) < 0)
        _exit(exit_status);
}

static void on_bus_error(int number, siginfo_t *info, void *context)
{
    (void)context;
    if (info->si_code != BUS_ADRERR) {
        signal(number, SIG_DFL);
        raise(number);
        return;
    }
    /* Several workers may reach the lost pages at once. */
    while (atomic_flag_test_and_set(&is_ending))
        pause();

    struct line line;
    const char *path = find_mapped_file((uintptr_t)info->si_addr, &line);
    say("ptscope: cannot read ");
    say(path);
    say(": it shrank while it was being read, or its disk failed\n");
    _exit(exit_status);
}

static void do_nothing(int number)
{
    (void)number;
}

void signals_become_errors(int status)
{
    exit_status = status;
    sigaction(SIGBUS, &(struct sigaction){.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO},
              NULL);
    /* A recorded command must get the action that we were given, and exec() resets a handler. */
    struct sigaction given;
    if (sigaction(SIGXFSZ, NULL, &given) == 0 && given.sa_handler != SIG_IGN)
        sigaction(SIGXFSZ, &(struct sigaction){.sa_handler = do_nothing, .sa_flags = SA_RESTART},
                  NULL);
}

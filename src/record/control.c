#include "record/control.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/signalfd.h>
#include <sys/timerfd.h>
#include <unistd.h>

#include "base/file.h"

enum control_file {
    FILE_POLL,
    FILE_SIGNALS,
    FILE_DELAY,
    FILE_SWITCH_TIMER,
    FILE_COMMANDS,
    FILE_REPLIES,
    FILE_COUNT,
};

struct control {
    const struct record_request *request;
    int fds[FILE_COUNT]; /* -1 where there is none */
    sigset_t signals;
    sigset_t old_mask;
    struct sigaction old_child_action;
    bool owes_reply;
    bool owes_switch;
    char line[256];
    size_t line_size;
};

/* Takes over a descriptor that was just made, or reports why it was not. */
static struct error *watch(struct control *control, enum control_file file, int fd)
{
    control->fds[file] = fd;
    struct epoll_event event = {.events = EPOLLIN};
    if (fd < 0 || epoll_ctl(control->fds[FILE_POLL], EPOLL_CTL_ADD, fd, &event) != 0) {
        return error_from_errno(errno, file == FILE_COMMANDS ? "--control needs a pipe or a socket"
                                                             : "cannot wait for signals");
    }
    return NULL;
}

static void block_signals(struct control *control)
{
    static const int always[] = {SIGINT, SIGTERM, SIGUSR2, SIGCHLD, SIGPIPE, SIGXFSZ};
    sigemptyset(&control->signals);
    for (size_t i = 0; i < ARRAY_SIZE(always); i++)
        sigaddset(&control->signals, always[i]);
    struct sigaction hangup;
    if (sigaction(SIGHUP, NULL, &hangup) == 0 && hangup.sa_handler != SIG_IGN) /* not in nohup */
        sigaddset(&control->signals, SIGHUP);

    /* Were SIGCHLD ignored, the command's status would be lost. */
    sigaction(SIGCHLD, &(struct sigaction){.sa_handler = SIG_DFL}, &control->old_child_action);
    sigprocmask(SIG_BLOCK, &control->signals, &control->old_mask);
}

static struct error *start_timer(struct control *control, enum control_file file,
                                 uint64_t milliseconds, bool repeats)
{
    if (!milliseconds)
        return NULL;
    TRY(watch(control, file, timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC)));
    struct itimerspec timer = {
        .it_value = {(time_t)(milliseconds / 1000), (long)(milliseconds % 1000) * 1000000}};
    if (repeats)
        timer.it_interval = timer.it_value;
    timerfd_settime(control->fds[file], 0, &timer, NULL);
    return NULL;
}

static struct error *open_end(const char *name, size_t length, bool is_fifo, int *fd)
{
    char word[PATH_MAX];
    uint64_t number;
    snprintf(word, sizeof(word), "%.*s", (int)length, name);
    if (is_fifo) {
        /* Opened both ways, a FIFO neither waits for the other side nor ends when that leaves. */
        *fd = open(word, O_RDWR | O_NONBLOCK | O_CLOEXEC);
    } else if (parse_u64(word, &number) && number <= INT_MAX) {
        /* It becomes ours, unless it is a standard stream, which the command needs too. */
        *fd = (int)number;
        if (*fd <= STDERR_FILENO)
            *fd = fcntl(*fd, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
        else if (fcntl(*fd, F_SETFD, FD_CLOEXEC) != 0)
            *fd = -1;
    } else {
        return error_create("--control: '%s' is not a descriptor's number", word);
    }
    return *fd < 0 ? error_from_errno(errno, "--control: cannot open '%s'", word) : NULL;
}

static struct error *open_channel(struct control *control, const char *channel)
{
    bool is_fifo = strncmp(channel, "fifo:", 5) == 0;
    if (!is_fifo && strncmp(channel, "fd:", 3) != 0)
        return error_create("--control takes fd:CTL[,ACK] or fifo:CTL[,ACK], not '%s'", channel);
    const char *names = strchr(channel, ':') + 1;
    size_t length = strcspn(names, ",");
    TRY(open_end(names, length, is_fifo, &control->fds[FILE_COMMANDS]));
    if (!names[length])
        return NULL;
    const char *replies = names + length + 1;
    return open_end(replies, strlen(replies), is_fifo, &control->fds[FILE_REPLIES]);
}

static struct error *open_files(struct control *control)
{
    const struct record_request *request = control->request;
    /* First, so that none of our own descriptors can be taken for one of the user's. */
    if (request->control.channel)
        TRY(open_channel(control, request->control.channel));
    control->fds[FILE_POLL] = epoll_create1(EPOLL_CLOEXEC);
    if (request->control.channel)
        TRY(watch(control, FILE_COMMANDS, control->fds[FILE_COMMANDS]));
    TRY(watch(control, FILE_SIGNALS, signalfd(-1, &control->signals, SFD_NONBLOCK | SFD_CLOEXEC)));
    TRY(start_timer(control, FILE_DELAY, request->control.delay_ms, false));
    return start_timer(control, FILE_SWITCH_TIMER, request->output.switch_seconds * 1000, true);
}

struct error *control_create(const struct record_request *request, struct control **control)
{
    *control = calloc(1, sizeof(**control));
    if (!*control)
        return error_no_memory();
    (*control)->request = request;
    memset((*control)->fds, -1, sizeof((*control)->fds));
    block_signals(*control);

    struct error *error = open_files(*control);
    if (error) {
        control_destroy(*control);
        *control = NULL;
    }
    return error;
}

static void restore_signals(const struct control *control)
{
    sigaction(SIGCHLD, &control->old_child_action, NULL);
    sigprocmask(SIG_SETMASK, &control->old_mask, NULL);
}

static void reply(struct control *control)
{
    static const char ack[] = "ack\n"; /* perf sends the terminator, and its clients count on it */
    if (control->owes_reply && control->fds[FILE_REPLIES] >= 0)
        error_destroy(write_all(control->fds[FILE_REPLIES], ack, sizeof(ack), "--control"));
    control->owes_reply = false;
}

void control_destroy(struct control *control)
{
    if (!control)
        return;
    reply(control);
    if (control->fds[FILE_REPLIES] == control->fds[FILE_COMMANDS])
        control->fds[FILE_REPLIES] = -1;
    for (size_t file = 0; file < FILE_COUNT; file++) {
        if (control->fds[file] >= 0)
            close(control->fds[file]);
    }
    /* What is still pending was meant for the recording, and must not kill the process. */
    while (sigtimedwait(&control->signals, NULL, &(struct timespec){0}) > 0)
        continue;
    restore_signals(control);
    free(control);
}

int control_fd(const struct control *control)
{
    return control->fds[FILE_POLL];
}

void control_prepare_child(const struct control *control)
{
    restore_signals(control);
    if (strcmp(control->request->output.path, "-") == 0)
        dup2(STDERR_FILENO, STDOUT_FILENO);
}

static struct control_order order_of(enum control_action action)
{
    return (struct control_order){.action = action};
}

static struct control_order ask_for_snapshot(struct control *control)
{
    const struct record_request *request = control->request;
    if (request->snapshot.enabled)
        return order_of(CONTROL_SNAPSHOT);
    if (!control->owes_switch)
        notes_add(request->notes, "a snapshot was asked for, but that needs --snapshot");
    return order_of(CONTROL_NONE);
}

static struct control_order obey_signal(struct control *control, int signal)
{
    switch (signal) {
    case SIGCHLD:
        return order_of(CONTROL_CHILD);
    case SIGUSR2:
        control->owes_switch = control->request->output.switch_on_signal;
        return ask_for_snapshot(control);
    case SIGPIPE:
    case SIGXFSZ:
        return order_of(CONTROL_NONE); /* the write has failed too, and says more */
    default:
        return (struct control_order){.action = CONTROL_STOP, .signal = signal};
    }
}

static struct control_order order_for_event(const struct control *control,
                                            enum control_action action, const char *name)
{
    if (!*name)
        return order_of(action);
    vec_for_each (event, &control->request->list.events) {
        if (strcmp(event->name, name) == 0)
            return (struct control_order){.action = action, .event = event};
    }
    notes_add(control->request->notes, "--control: there is no event '%s'", name);
    return order_of(CONTROL_NONE);
}

static struct control_order obey_command(struct control *control, char *command)
{
    const struct record_request *request = control->request;
    char *argument = command + strcspn(command, " ");
    if (*argument)
        *argument++ = '\0';

    control->owes_reply = true;
    if (strcmp(command, "enable") == 0)
        return order_for_event(control, CONTROL_ENABLE, argument);
    if (strcmp(command, "disable") == 0)
        return order_for_event(control, CONTROL_DISABLE, argument);
    if (strcmp(command, "snapshot") == 0)
        return ask_for_snapshot(control);
    if (strcmp(command, "stop") == 0)
        return order_of(CONTROL_STOP);
    if (strcmp(command, "evlist") == 0) {
        vec_for_each (event, &request->list.events)
            notes_add(request->notes, "%s", event->name);
    } else if (strcmp(command, "ping") != 0) {
        control->owes_reply = false;
        notes_add(request->notes, "--control: unknown command '%s'", command);
    }
    return order_of(CONTROL_NONE);
}

/* True when a whole line is in. A byte at a time, so that the next one still wakes the poll. */
static bool read_command(struct control *control)
{
    struct pollfd commands = {.fd = control->fds[FILE_COMMANDS], .events = POLLIN};
    while (poll(&commands, 1, 0) == 1) {
        char byte = '\n';
        ssize_t size = read(commands.fd, &byte, 1);
        if (size <= 0)
            epoll_ctl(control->fds[FILE_POLL], EPOLL_CTL_DEL, commands.fd, NULL);
        bool ends = byte == '\n' || byte == '\r' || byte == '\0';
        if (ends && control->line_size) {
            control->line[control->line_size] = '\0';
            control->line_size = 0;
            return true;
        }
        if (size <= 0)
            break;
        if (!ends && control->line_size < sizeof(control->line) - 1)
            control->line[control->line_size++] = byte;
    }
    return false;
}

static bool has_expired(int timer)
{
    uint64_t count;
    return timer >= 0 && read(timer, &count, sizeof(count)) > 0;
}

struct control_order control_next(struct control *control)
{
    struct control_order order = {0};
    while (order.action == CONTROL_NONE) {
        struct signalfd_siginfo signal;
        reply(control);
        if (control->owes_switch || has_expired(control->fds[FILE_SWITCH_TIMER])) {
            control->owes_switch = false;
            order.action = CONTROL_SWITCH;
        } else if (has_expired(control->fds[FILE_DELAY])) {
            order.action = CONTROL_ENABLE;
        } else if (read_command(control)) {
            order = obey_command(control, control->line);
        } else if (read(control->fds[FILE_SIGNALS], &signal, sizeof(signal)) > 0) {
            order = obey_signal(control, (int)signal.ssi_signo);
        } else {
            break;
        }
    }
    return order;
}

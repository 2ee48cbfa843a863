#include "record/software/tracer.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/monotonic.h"
#include "base/optional.h"
#include "base/text.h"
#include "base/vec.h"
#include "record/kernel/features.h"

#define TRACER_NAME "ptscope-tracer"

enum {
    SOCKET_BUFFER_SIZE = 4 << 20,
    SMALLEST_STACK = 1 << 20,
    LARGEST_STACK = 1 << 30,
};

static const char *const valgrind_options[] = {
    "--tool=ptscope",
    "--command-line-only=yes", /* no .valgrindrc, no VALGRIND_OPTS */
    "--log-fd=-1",
    "--vgdb=no",
    "--trace-children=yes",
    "--fair-sched=try", /* or a thread that spins could starve the one that it waits for */
    "--max-threads=2048",
};

static struct error *find_tracer(struct path *path)
{
    static const char *const places[] = {"", "../libexec/ptscope/"};
    if (!HAVE_VALGRIND)
        return optional_missing("valgrind");
    char folder[PATH_MAX];
    if (!realpath("/proc/self/exe", folder))
        return error_from_errno(errno, "the software source needs /proc");
    *strrchr(folder, '/') = '\0';
    for (size_t i = 0; i < ARRAY_SIZE(places); i++) {
        if (access(path_format(path, "%s/%s" TRACER_NAME, folder, places[i]), X_OK) == 0)
            return NULL;
    }
    return error_create("the software source needs " TRACER_NAME ", which is neither in %s nor in "
                        "%s/%s",
                        folder, folder, places[1]);
}

static struct error *create_session(struct tracer *tracer)
{
    tracer->far_session = memfd_create("ptscope", MFD_CLOEXEC);
    if (tracer->far_session < 0 || ftruncate(tracer->far_session, sizeof(*tracer->session)) != 0)
        return error_from_errno(errno, "cannot create memory to share with the tracer");
    void *memory = mmap(NULL, sizeof(*tracer->session), PROT_READ | PROT_WRITE, MAP_SHARED,
                        tracer->far_session, 0);
    if (memory == MAP_FAILED)
        return error_from_errno(errno, "cannot map the memory shared with the tracer");
    tracer->session = memory;

    /* The modelled clock starts where the real one is. */
    tracer->session->time = monotonic_ns();
    return NULL;
}

struct error *tracer_init(struct tracer *tracer)
{
    *tracer = TRACER_NOT_STARTED;
    TRY(find_tracer(&tracer->path));
    TRY(create_session(tracer));

    int ends[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) != 0)
        return error_from_errno(errno, "cannot create a socket for the tracer");
    tracer->socket = ends[0];
    tracer->far_socket = ends[1];
    /* The kernel grants what it may, and any size works. */
    setsockopt(ends[1], SOL_SOCKET, SO_SNDBUF, &(int){SOCKET_BUFFER_SIZE}, sizeof(int));

    /* Before that, a pipe signals its readers whenever any of them closes it. */
    if (kernel_is_at_least(5, 6)) {
        if (pipe2(ends, O_CLOEXEC) != 0)
            return error_from_errno(errno, "cannot create a pipe for the tracer");
        tracer->far_lifeline = ends[0];
        tracer->lifeline = ends[1];
        /* A process that has changed its user must still be able to open it again. */
        fchmod(ends[0], S_IRUSR | S_IRGRP | S_IROTH);
    }
    return NULL;
}

static void close_descriptor(int *fd)
{
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
}

static void close_far_ends(struct tracer *tracer)
{
    close_descriptor(&tracer->far_socket);
    close_descriptor(&tracer->far_session);
    close_descriptor(&tracer->far_lifeline);
}

/* Valgrind's own choice stops at 16 MiB, whatever the limit. */
static unsigned long stack_size(void)
{
    struct rlimit limit = {0};
    getrlimit(RLIMIT_STACK, &limit);
    return MAX(MIN(limit.rlim_cur, LARGEST_STACK), SMALLEST_STACK);
}

/* Appends the tracer's arguments, each with its terminator. */
static void add_arguments(const struct tracer *tracer, const char *program, char *const *command,
                          struct text *words)
{
    text_printf(words, "%s%c", tracer->path.text, 0);
    for (size_t i = 0; i < ARRAY_SIZE(valgrind_options); i++)
        text_printf(words, "%s%c", valgrind_options[i], 0);
    text_printf(words, "--main-stacksize=%lu%c", stack_size(), 0);
    text_printf(words, TRACER_OPTION_DESCRIPTORS "%d,%d,%d%c", tracer->far_socket,
                tracer->far_session, tracer->far_lifeline, 0);
    text_printf(words, TRACER_OPTION_PROGRAM "%s%c", program, 0);
    text_printf(words, TRACER_OPTION_ARGV0 "%s%c", command[0], 0);
    text_printf(words, "--%c%s%c", 0, program, 0);
    for (char *const *word = command + 1; *word; word++)
        text_printf(words, "%s%c", *word, 0);
}

struct error *tracer_hold_command(struct tracer *tracer, const char *program, char *const *command,
                                  const struct control *control, struct workload *workload)
{
    struct text words = {0};
    VEC(char *) arguments = {0};
    add_arguments(tracer, program, command, &words);
    bool is_built = !words.failed;
    for (size_t at = 0; is_built && at < words.size; at += strlen(words.data + at) + 1)
        is_built = vec_push(&arguments, words.data + at);

    const int inherited[] = {tracer->far_socket, tracer->far_session, tracer->far_lifeline};
    for (size_t i = 0; i < ARRAY_SIZE(inherited); i++)
        fcntl(inherited[i], F_SETFD, 0);
    struct error *error = is_built && vec_push(&arguments, NULL)
                              ? workload_init(arguments.items, control, workload)
                              : error_no_memory();
    workload->name = tracer->path.text;
    vec_deinit(&arguments);
    text_deinit(&words);
    close_far_ends(tracer);
    return error;
}

enum tracer_news tracer_receive(struct tracer *tracer, struct tracer_datagram *datagram)
{
    struct iovec parts[] = {{&datagram->message, sizeof(datagram->message)},
                            {datagram->payload, TRACER_MAX_PAYLOAD}};
    struct msghdr header = {.msg_iov = parts, .msg_iovlen = ARRAY_SIZE(parts)};
    ssize_t size = recvmsg(tracer->socket, &header, MSG_DONTWAIT);
    if (size < 0 && (errno == EAGAIN || errno == EINTR))
        return TRACER_IS_QUIET;
    if (size < (ssize_t)sizeof(datagram->message))
        return TRACER_HAS_GONE;
    datagram->size = (size_t)size - sizeof(datagram->message);
    datagram->payload[datagram->size] = '\0';
    return TRACER_HAS_MESSAGE;
}

/* The lifeline's end goes into the socket, unread, and so stays open while any tracer lives. */
void tracer_release(struct tracer *tracer)
{
    tracer->session->enabled = false;
    tracer->session->finished = true;
    if (tracer->lifeline < 0)
        return;

    union {
        struct cmsghdr header;
        char bytes[CMSG_SPACE(sizeof(int))];
    } control = {.bytes = {0}};
    control.header = (struct cmsghdr){
        .cmsg_len = CMSG_LEN(sizeof(int)), .cmsg_level = SOL_SOCKET, .cmsg_type = SCM_RIGHTS};
    memcpy(control.bytes + CMSG_LEN(0), &tracer->lifeline, sizeof(int));
    struct msghdr message = {.msg_iov = &(struct iovec){"", 1},
                             .msg_iovlen = 1,
                             .msg_control = &control,
                             .msg_controllen = sizeof(control)};
    sendmsg(tracer->socket, &message, MSG_NOSIGNAL | MSG_DONTWAIT);
}

void tracer_deinit(struct tracer *tracer)
{
    close_far_ends(tracer);
    close_descriptor(&tracer->lifeline);
    close_descriptor(&tracer->socket);
    if (tracer->session)
        munmap(tracer->session, sizeof(*tracer->session));
    tracer->session = NULL;
}

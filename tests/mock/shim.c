/*
 * An LD_PRELOAD library that hands a program's perf_event calls to tests/system/mock_kernel.
 *
 * It decides nothing. An event's descriptor is one that never gets ready, and its rings are a
 * memory file that both sides map. The environment says:
 *
 *     MOCK_SOCKET   the descriptor on which the mock listens
 *     MOCK_ROOT     a folder whose files stand in for those of /proc and /sys
 *     MOCK_RELEASE  the kernel's version
 */
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/perf_event.h>
#include <poll.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/utsname.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(name) *)dlsym(RTLD_NEXT, #name))

/* Exports `function` as `name`, without repeating libc's names for the parameters. */
#define INTERPOSE(name, function) extern __typeof__(name)(name) __attribute__((alias(#function)))

enum operation {
    OPEN,
    CLOSE,
    IOCTL,
    MMAP,
    READ,
    POLL,
};

enum {
    MOST_FDS = 4096,
};

struct request {
    int64_t operation;
    int64_t event;
    int64_t arguments[3];
};

struct reply {
    int64_t result; /* or a negative errno */
    uint64_t words[16];
};

static int mock_socket = -1;
static char mock_root[PATH_MAX];
static char mock_release[64];
static int64_t event_of_fd[MOST_FDS]; /* 0 for any other descriptor */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

/* The command that is recorded gets neither the library nor the socket. */
__attribute__((constructor)) static void set_up(void)
{
    const char *number = getenv("MOCK_SOCKET");
    const char *root = getenv("MOCK_ROOT");
    const char *release = getenv("MOCK_RELEASE");
    if (!number || !root || !release)
        abort();
    mock_socket = (int)strtol(number, NULL, 10);
    fcntl(mock_socket, F_SETFD, FD_CLOEXEC);
    snprintf(mock_root, sizeof(mock_root), "%s", root);
    snprintf(mock_release, sizeof(mock_release), "%s", release);
    unsetenv("LD_PRELOAD");
}

static int64_t event_of(long fd)
{
    return fd >= 0 && fd < MOST_FDS ? event_of_fd[fd] : 0;
}

/* `fd` gets the descriptor that comes with the reply, if one does. */
static struct reply ask(struct request request, const void *data, size_t size, int *fd)
{
    struct reply reply = {0};
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))] = {0};
    struct iovec question[] = {{&request, sizeof(request)}, {(void *)data, size}};
    struct msghdr answer = {.msg_iov = &(struct iovec){&reply, sizeof(reply)},
                            .msg_iovlen = 1,
                            .msg_control = control,
                            .msg_controllen = sizeof(control)};
    pthread_mutex_lock(&lock);
    if (sendmsg(mock_socket, &(struct msghdr){.msg_iov = question, .msg_iovlen = 2}, 0) < 0 ||
        TEMP_FAILURE_RETRY(recvmsg(mock_socket, &answer, MSG_CMSG_CLOEXEC)) <= 0)
        abort();
    pthread_mutex_unlock(&lock);
    if (fd && answer.msg_controllen)
        memcpy(fd, CMSG_DATA((struct cmsghdr *)control), sizeof(*fd));
    if (reply.result < 0)
        errno = (int)-reply.result;
    return reply;
}

static long mock_syscall(long number, ...)
{
    va_list list;
    va_start(list, number);
    void *first = va_arg(list, void *);
    long rest[5];
    for (size_t i = 0; i < 5; i++)
        rest[i] = va_arg(list, long);
    va_end(list);

    if (number != SYS_perf_event_open)
        return REAL(syscall)(number, first, rest[0], rest[1], rest[2], rest[3], rest[4]);
    int fd = -1;
    struct request request = {OPEN, event_of((int)rest[2]), {(int)rest[0], (int)rest[1]}};
    int64_t event = ask(request, first, PERF_ATTR_SIZE_VER7, &fd).result;
    if (fd >= MOST_FDS)
        abort();
    if (fd >= 0)
        event_of_fd[fd] = event;
    return fd;
}
INTERPOSE(syscall, mock_syscall);

static int mock_close(int fd)
{
    if (event_of(fd)) {
        ask((struct request){CLOSE, event_of(fd), {0}}, NULL, 0, NULL);
        event_of_fd[fd] = 0;
    }
    return REAL(close)(fd);
}
INTERPOSE(close, mock_close);

static int mock_ioctl(int fd, unsigned long command, ...)
{
    va_list list;
    va_start(list, command);
    void *argument = va_arg(list, void *);
    va_end(list);
    if (!event_of(fd))
        return REAL(ioctl)(fd, command, argument);

    int number = (int)(intptr_t)argument;
    int64_t value = command == PERF_EVENT_IOC_SET_OUTPUT ? event_of(number) : number;
    struct request request = {IOCTL, event_of(fd), {(int64_t)command, value}};
    struct reply reply = ask(request, NULL, 0, NULL);
    if (reply.result == 0 && command == PERF_EVENT_IOC_ID)
        memcpy(argument, reply.words, sizeof(uint64_t));
    return reply.result < 0 ? -1 : 0;
}
INTERPOSE(ioctl, mock_ioctl);

static void *mock_mmap(void *address, size_t size, int protection, int flags, int fd, off_t offset)
{
    if (!event_of(fd))
        return REAL(mmap)(address, size, protection, flags, fd, offset);
    int memory = -1;
    struct request request = {MMAP, event_of(fd), {(int64_t)size, offset}};
    if (ask(request, NULL, 0, &memory).result < 0)
        return MAP_FAILED;
    address = REAL(mmap)(address, size, protection, flags, memory, offset);
    REAL(close)(memory);
    return address;
}
INTERPOSE(mmap, mock_mmap);
INTERPOSE(mmap64, mock_mmap);

static ssize_t mock_read(int fd, void *data, size_t size)
{
    if (!event_of(fd))
        return REAL(read)(fd, data, size);
    struct reply reply = ask((struct request){READ, event_of(fd), {(int64_t)size}}, NULL, 0, NULL);
    if (reply.result < 0)
        return -1;
    memcpy(data, reply.words, (size_t)reply.result);
    return reply.result;
}
INTERPOSE(read, mock_read);

/* Tells the mock that the program has begun to wait for data. */
static int mock_poll(struct pollfd *fds, nfds_t count, int timeout)
{
    bool has_events = false;
    for (nfds_t i = 0; i < count; i++)
        has_events |= event_of(fds[i].fd) != 0;
    if (has_events)
        ask((struct request){.operation = POLL}, NULL, 0, NULL);
    return REAL(poll)(fds, count, timeout);
}
INTERPOSE(poll, mock_poll);

static int mock_uname(struct utsname *system)
{
    int result = REAL(uname)(system);
    snprintf(system->release, sizeof(system->release), "%s", mock_release);
    return result;
}
INTERPOSE(uname, mock_uname);

static const char *redirect(const char *path, char copy[PATH_MAX])
{
    bool is_kernels = strncmp(path, "/proc/", strlen("/proc/")) == 0 ||
                      strncmp(path, "/sys/", strlen("/sys/")) == 0;
    bool is_replaced = is_kernels && snprintf(copy, PATH_MAX, "%s%s", mock_root, path) < PATH_MAX &&
                       access(copy, F_OK) == 0;
    return is_replaced ? copy : path;
}

static int mock_open(const char *path, int flags, ...)
{
    char copy[PATH_MAX];
    va_list list;
    va_start(list, flags);
    mode_t mode = va_arg(list, mode_t);
    va_end(list);
    return REAL(open)(redirect(path, copy), flags, mode);
}
INTERPOSE(open, mock_open);
INTERPOSE(open64, mock_open);

static FILE *mock_fopen(const char *path, const char *mode)
{
    char copy[PATH_MAX];
    return REAL(fopen)(redirect(path, copy), mode);
}
INTERPOSE(fopen, mock_fopen);
INTERPOSE(fopen64, mock_fopen);

/* Stock perf sets up Intel PT only if the CPU's description, which it formats so, says Intel. */
int __vsnprintf_chk(char *text, size_t size, int flag, size_t room, const char *format,
                    va_list arguments);

int __vsnprintf_chk(char *text, size_t size, int flag, size_t room, const char *format,
                    va_list arguments)
{
    static const char intel[12] = "GenuineIntel";
    int length = REAL(__vsnprintf_chk)(text, size, flag, room, format, arguments);
    if (strcmp(format, "%s,%u,%u,%u$") == 0 && size > sizeof(intel))
        memcpy(text, intel, sizeof(intel));
    return length;
}

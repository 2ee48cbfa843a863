/* SPDX-License-Identifier: GPL-2.0-or-later */
#include "channel.h"

/* Valgrind's copy of the kernel's headers lacks this. */
enum {
    O_ASYNC = 020000
};

struct tracer_session *session;
const struct tracer_settings *settings;

static struct {
    int socket;
    int session;
    int lifeline; /* -1 for none */
    int32_t pid;
} channel;

static void close_lifeline(void)
{
    if (channel.lifeline >= 0)
        VG_(close)(channel.lifeline);
    channel.lifeline = -1;
}

/*
 * Has the kernel kill this process when the pipe hangs up, even if the process is asleep. An open
 * file signals only one owner, so each process opens the pipe anew.
 */
static void arm_lifeline(void)
{
    if (channel.lifeline < 0)
        return;
    char path[32];
    VG_(sprintf)(path, "/proc/self/fd/%d", channel.lifeline);
    int fd = VG_(fd_open)(path, VKI_O_RDONLY | VKI_O_NONBLOCK, 0);
    close_lifeline();
    if (fd < 0)
        return;
    channel.lifeline = VG_(safe_fd)(fd);
    system_call(__NR_fcntl, channel.lifeline, VKI_F_SETOWN, channel.pid, 0);
    system_call(__NR_fcntl, channel.lifeline, VKI_F_SETSIG, VKI_SIGKILL, 0);
    system_call(__NR_fcntl, channel.lifeline, VKI_F_SETFL, O_ASYNC, 0);
}

static int adopt_descriptor(const char **list)
{
    char *end;
    int fd = (int)VG_(strtoll10)(*list, &end);
    *list = end + (*end == ',');
    return fd < 0 ? fd : VG_(safe_fd)(fd);
}

void channel_init(const char *descriptors)
{
    channel.socket = adopt_descriptor(&descriptors);
    channel.session = adopt_descriptor(&descriptors);
    channel.lifeline = adopt_descriptor(&descriptors);
    channel.pid = VG_(getpid)();
    arm_lifeline();

    SysRes mapped = VG_(am_shared_mmap_file_float_valgrind)(
        sizeof(*session), VKI_PROT_READ | VKI_PROT_WRITE, channel.session, 0);
    tl_assert(!sr_isError(mapped));
    session = (struct tracer_session *)program_memory(sr_Res(mapped));
    settings = &session->settings;
}

void channel_enter_child(void)
{
    channel.pid = VG_(getpid)();
    arm_lifeline();
}

static void set_descriptor_flags(int flags)
{
    const int descriptors[] = {channel.socket, channel.session, channel.lifeline};
    for (size_t i = 0; i < ARRAY_SIZE(descriptors); i++)
        system_call(__NR_fcntl, descriptors[i], VKI_F_SETFD, flags, 0);
}

const char *channel_pass_on(void)
{
    static char option[64];
    set_descriptor_flags(0);
    VG_(sprintf)
    (option, TRACER_OPTION_DESCRIPTORS "%d,%d,%d", channel.socket, channel.session,
     channel.lifeline);
    return option;
}

void channel_withhold(void)
{
    /* A recorder that has finished leaves the pipe's other end in the socket, about to close. */
    close_lifeline();
    set_descriptor_flags(VKI_FD_CLOEXEC);
}

void channel_send(struct tracer_message message, const void *payload, size_t size)
{
    message.pid = channel.pid;
    if (!message.tid)
        message.tid = VG_(gettid)();
    struct vki_iovec parts[] = {{&message, sizeof(message)}, {(void *)payload, size}};
    struct vki_msghdr datagram = {.msg_iov = parts, .msg_iovlen = ARRAY_SIZE(parts)};

    long result;
    do
        result = system_call(__NR_sendmsg, channel.socket, (long)&datagram, VKI_MSG_NOSIGNAL, 0);
    while (result == -VKI_EINTR);
    if (result < 0 && !session->finished)
        system_call(__NR_kill, channel.pid, VKI_SIGKILL, 0, 0);
}

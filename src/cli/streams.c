/* The standard streams, which the parent process may have left closed or non-blocking. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "base/file.h"
#include "cli/cli.h"

/*
 * Takes the number of a closed stream, or the next file that is opened would get it, and our
 * messages with it. The stream still acts as a closed one: it is open in the wrong direction, so
 * using it fails with EBADF, and a recorded command does not inherit it.
 */
static void reserve_if_closed(int fd)
{
    if (fcntl(fd, F_GETFD) < 0)
        open("/dev/null", (fd == STDIN_FILENO ? O_WRONLY : O_RDONLY) | O_CLOEXEC);
}

static ssize_t write_waiting(void *original, const char *data, size_t size)
{
    struct error *error = write_all(fileno(original), data, size, "a standard stream");
    if (!error)
        return (ssize_t)size;
    int number = error_errno(error);
    error_destroy(error);
    errno = number;
    return 0;
}

/*
 * stdio drops what a non-blocking descriptor refuses, so such a stream is replaced by one that
 * waits. The flag itself must stay, since other processes share it.
 */
static FILE *make_waiting(FILE *stream, int buffering)
{
    if (!(fcntl(fileno(stream), F_GETFL) & O_NONBLOCK))
        return stream;
    FILE *waiting = fopencookie(stream, "w", (cookie_io_functions_t){.write = write_waiting});
    if (!waiting)
        return stream;
    setvbuf(waiting, NULL, buffering, 0);
    return waiting;
}

void cli_prepare_streams(void)
{
    for (int fd = STDIN_FILENO; fd <= STDERR_FILENO; fd++)
        reserve_if_closed(fd);
    stdout = make_waiting(stdout, isatty(STDOUT_FILENO) ? _IOLBF : _IOFBF);
    stderr = make_waiting(stderr, _IONBF);
}

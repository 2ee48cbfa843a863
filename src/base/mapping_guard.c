#include "base/mapping_guard.h"

#include <errno.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/text.h"
#include "base/vec.h"

struct guarded {
    const char *start;
    size_t size;
    struct text message;
    bool is_lost;
};

/*
 * A signal handler can reach only global state. It may take the lock, since a fault is synchronous,
 * and no thread reads a mapped file while it holds the lock.
 */
static struct {
    pthread_mutex_t lock;
    VEC(struct guarded) files;
    atomic_size_t lost_count;
    bool is_installed;
    struct sigaction previous;
    loss_listener *listener;
    size_t page_size;
} guard = {.lock = PTHREAD_MUTEX_INITIALIZER};

/* Returns the file that holds an address, or NULL. The caller must hold the lock. */
static struct guarded *find(const void *address)
{
    vec_for_each (file, &guard.files) {
        if ((uintptr_t)address - (uintptr_t)file->start < file->size)
            return file;
    }
    return NULL;
}

/* The file is marked first, so no thread can see the zeros and then find it whole. */
static bool replace_with_zeros(struct guarded *file, const char *address)
{
    guard.lost_count += !file->is_lost;
    file->is_lost = true;
    if (guard.listener)
        guard.listener(file->message.data);
    size_t kept = (size_t)(address - file->start) / guard.page_size * guard.page_size;
    return mmap((void *)(file->start + kept), file->size - kept, PROT_READ,
                MAP_FIXED | MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) != MAP_FAILED;
}

static void pass_on(int number, siginfo_t *info, void *context)
{
    const struct sigaction *previous = &guard.previous;
    bool was_sent = info->si_code <= SI_USER;
    if (previous->sa_handler == SIG_IGN && was_sent)
        return;
    if (previous->sa_handler == SIG_DFL || previous->sa_handler == SIG_IGN) {
        signal(number, SIG_DFL);
        raise(number);
    } else if (previous->sa_flags & SA_SIGINFO) {
        previous->sa_sigaction(number, info, context);
    } else {
        previous->sa_handler(number);
    }
}

static void on_bus_error(int number, siginfo_t *info, void *context)
{
    int saved_errno = errno;
    bool is_mended = false;
    if (info->si_code == BUS_ADRERR) {
        pthread_mutex_lock(&guard.lock);
        struct guarded *file = find(info->si_addr);
        is_mended = file && replace_with_zeros(file, info->si_addr);
        pthread_mutex_unlock(&guard.lock);
    }
    errno = saved_errno;
    if (!is_mended)
        pass_on(number, info, context);
}

void mapping_guard_install(loss_listener *listener)
{
    /* The runtimes of Go and others demand the alternate stack of every handler. */
    struct sigaction action = {.sa_sigaction = on_bus_error, .sa_flags = SA_SIGINFO | SA_ONSTACK};
    pthread_mutex_lock(&guard.lock);
    if (!guard.is_installed) {
        guard.listener = listener;
        guard.page_size = (size_t)sysconf(_SC_PAGESIZE);
        guard.is_installed = sigaction(SIGBUS, &action, &guard.previous) == 0;
    }
    pthread_mutex_unlock(&guard.lock);
}

bool mapping_guard_add(const void *start, size_t size, const char *name)
{
    struct guarded file = {.start = start, .size = size};
    text_add_string(&file.message, "cannot read ");
    text_add_escaped(&file.message, name);
    text_add_string(&file.message, ": it shrank while it was being read, or its disk failed");
    text_string(&file.message);

    pthread_mutex_lock(&guard.lock);
    bool is_added = !file.message.failed && vec_push(&guard.files, file);
    pthread_mutex_unlock(&guard.lock);
    if (!is_added)
        text_deinit(&file.message);
    return is_added;
}

void mapping_guard_remove(const void *start)
{
    pthread_mutex_lock(&guard.lock);
    struct guarded *file = find(start);
    if (file) {
        guard.lost_count -= file->is_lost;
        text_deinit(&file->message);
        *file = guard.files.items[--guard.files.count];
    }
    if (!guard.files.count)
        vec_deinit(&guard.files);
    pthread_mutex_unlock(&guard.lock);
}

bool mapping_guard_has_losses(void)
{
    return guard.lost_count > 0;
}

struct error *mapping_guard_check(const void *address)
{
    if (likely(!mapping_guard_has_losses()))
        return NULL;
    pthread_mutex_lock(&guard.lock);
    const struct guarded *file = find(address);
    struct error *error =
        file && file->is_lost ? error_numbered(EIO, "%s", file->message.data) : NULL;
    pthread_mutex_unlock(&guard.lock);
    return error;
}

struct error *mapping_guard_blame(const void *address, struct error *error)
{
    struct error *loss = mapping_guard_check(address);
    if (!loss)
        return error;
    error_destroy(error);
    return loss;
}

#include "analysis/latency/wait_names.h"

enum {
    NAME_IS_KNOWN = 1 << 7
};

static bool has_any(const char *name, const char *const *words)
{
    for (; *words; words++) {
        if (strcasestr(name, *words))
            return true;
    }
    return false;
}

static bool is_any(const char *name, const char *const *names)
{
    static const char *const prefixes[] = {"__GI_", "__libc_", "__", "_"};
    for (size_t i = 0; i < ARRAY_SIZE(prefixes); i++)
        name += has_prefix(name, prefixes[i]) ? strlen(prefixes[i]) : 0;
    for (; *names; names++) {
        if (has_prefix(name, *names))
            return true;
    }
    return false;
}

/* Since 2.41, glibc makes every system call that can be cancelled through the same functions. */
static bool is_shared_by_system_calls(const struct function *function)
{
    return strstr(function->name, "syscall_cancel") != NULL;
}

static bool releases(const struct function *function)
{
    static const char *const words[] = {"unlock",       "wake",         "cond_signal",  "broadcast",
                                        "sem_post",     "notify",       "release",      "unpark",
                                        "barrier_wait", "start_thread", "pthread_exit", NULL};
    return has_any(function->name, words);
}

static bool writes(const struct function *function)
{
    static const char *const names[] = {"write", "send", "eventfd_write", NULL};
    return is_any(function->name, names);
}

static enum wait_kind wait_kind_of(const struct function *function)
{
    static const char *const sure[] = {"pthread_mutex_lock",
                                       "pthread_mutex_timedlock",
                                       "pthread_mutex_clocklock",
                                       "lll_lock_wait",
                                       "rwlock_rdlock",
                                       "rwlock_wrlock",
                                       "pthread_spin_lock",
                                       "cond_wait",
                                       "cond_timedwait",
                                       "cond_clockwait",
                                       "sem_wait",
                                       "barrier_wait",
                                       "pthread_join",
                                       "pthread_clockjoin",
                                       "lock_contended",
                                       "futex_wait",
                                       "futexsleep",
                                       NULL};
    static const char *const likely[] = {"_lock", "::lock",  ".lock", "lock_",   "wait",
                                         "spin",  "acquire", "futex", "syscall", NULL};
    static const char *const reading[] = {"read",   "recv",    "poll",         "ppoll", "epoll_",
                                          "select", "pselect", "eventfd_read", NULL};
    if (has_any(function->name, sure))
        return WAIT_FOR_THREAD;
    if (is_any(function->name, reading))
        return WAIT_FOR_INPUT;
    bool is_likely = has_any(function->name, likely) || has_prefix(function->name, "lock");
    return is_likely && !releases(function) ? WAIT_MAYBE_LOCK : WAIT_NONE;
}

enum wait_kind path_wait_kind(const struct part *path)
{
    enum wait_kind kind = WAIT_NONE;
    while (path->function && is_shared_by_system_calls(path->function))
        path = path->caller;
    for (unsigned depth = 0; path->function && depth < RELEASE_DEPTH;
         path = path->caller, depth++) {
        enum wait_kind own = wait_kind_of(path->function);
        /* A read that the function itself makes says more than the names of its callers. */
        kind = kind == WAIT_FOR_INPUT ? kind : MAX(kind, own);
    }
    return kind;
}

static uint8_t find_meanings(const struct function *function)
{
    return (uint8_t)(NAME_IS_KNOWN | (releases(function) ? NAME_RELEASES : 0) |
                     (writes(function) ? NAME_WRITES : 0) |
                     (wait_kind_of(function) == WAIT_FOR_THREAD ? NAME_WAITS_FOR_THREAD : 0) |
                     (is_shared_by_system_calls(function) ? NAME_SHARED_BY_SYSTEM_CALLS : 0));
}

bool wait_names_say(struct wait_names *names, const struct function *function,
                    enum name_meaning meaning)
{
    if (!vec_extend(&names->known, function->index + 1UL))
        return find_meanings(function) & meaning;
    uint8_t *known = &names->known.items[function->index];
    *known = *known ?: find_meanings(function);
    return *known & meaning;
}

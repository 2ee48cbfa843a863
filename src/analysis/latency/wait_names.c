#include "analysis/latency/wait_names.h"

enum {
    OBJECT_SHIFT = 4, /* The meanings have the bits below. */
    NAME_IS_KNOWN = 1 << 7,
    /* A C library sleeps within so many steps of its entry, inlined ones too. */
    LIBRARY_DEPTH = 8,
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
    static const char *const words[] = {"unlock",       "wake",   "cond_signal", "broadcast",
                                        "sem_post",     "notify", "release",     "unpark",
                                        "barrier_wait", NULL};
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

/* Only the C library's names count, since a program's own lock may be built on any of these. */
static enum sync_object object_of(const struct function *function)
{
    static const struct {
        const char *word;
        enum sync_object object;
    } words[] = {
        {"pthread_mutex_", SYNC_MUTEX},     {"lll_lock_", SYNC_MUTEX},
        {"pthread_rwlock_", SYNC_RWLOCK},   {"pthread_cond_", SYNC_CONDITION},
        {"sem_post", SYNC_SEMAPHORE},       {"sem_wait", SYNC_SEMAPHORE},
        {"sem_timedwait", SYNC_SEMAPHORE},  {"sem_clockwait", SYNC_SEMAPHORE},
        {"pthread_barrier_", SYNC_BARRIER}, {"pthread_join", SYNC_THREAD},
        {"pthread_clockjoin", SYNC_THREAD}, {"pthread_timedjoin", SYNC_THREAD},
    };
    for (size_t i = 0; i < ARRAY_SIZE(words); i++) {
        if (strstr(function->name, words[i].word))
            return words[i].object;
    }
    return SYNC_UNKNOWN;
}

enum sync_object path_sync_object(const struct part *path)
{
    enum sync_object object = SYNC_UNKNOWN;
    for (unsigned depth = 0; path->function && !object && depth < LIBRARY_DEPTH;
         path = path->caller, depth++)
        object = object_of(path->function);
    return object;
}

bool path_may_time_out(const struct part *path)
{
    static const char *const words[] = {"timedwait", "clockwait",    "timedlock", "clocklock",
                                        "timedjoin", "wait_timeout", NULL};
    for (unsigned depth = 0; path->function && depth < LIBRARY_DEPTH;
         path = path->caller, depth++) {
        if (has_any(path->function->name, words))
            return true;
    }
    return false;
}

static uint8_t find_meanings(const struct function *function)
{
    return (uint8_t)(NAME_IS_KNOWN | object_of(function) << OBJECT_SHIFT |
                     (releases(function) ? NAME_RELEASES : 0) |
                     (writes(function) ? NAME_WRITES : 0) |
                     (wait_kind_of(function) == WAIT_FOR_THREAD ? NAME_WAITS_FOR_THREAD : 0) |
                     (is_shared_by_system_calls(function) ? NAME_SHARED_BY_SYSTEM_CALLS : 0));
}

static unsigned meanings_of(struct wait_names *names, const struct function *function)
{
    if (!vec_extend(&names->known, function->index + 1UL))
        return find_meanings(function);
    uint8_t *known = &names->known.items[function->index];
    *known = *known ?: find_meanings(function);
    return *known;
}

bool wait_names_say(struct wait_names *names, const struct function *function,
                    enum name_meaning meaning)
{
    return meanings_of(names, function) & meaning;
}

enum sync_object wait_names_object(struct wait_names *names, const struct function *function)
{
    return (meanings_of(names, function) & ~(unsigned)NAME_IS_KNOWN) >> OBJECT_SHIFT;
}

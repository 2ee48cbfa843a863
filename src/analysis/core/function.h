/*
 * The binaries and functions that results are about.
 *
 * They are interned: a binary by its build id and its functions by their entries, or without a
 * build id, by path and by name too. So results from several recordings add up, and outlive them.
 * Threads race to intern, so an index or an address of these must never reach or order any output.
 */
#ifndef PTSCOPE_ANALYSIS_CORE_FUNCTION_H
#define PTSCOPE_ANALYSIS_CORE_FUNCTION_H

#include <stdatomic.h>
#include <string.h>

#include "image/dso.h"
#include "machine/space.h"
#include "perfdata/file.h"

#define UNKNOWN_NAME "[unknown]"

/* The strings are safe to print. */
struct module {
    const char *name; /* Without its folder. */
    const char *path;
    struct build_id build_id;
    struct fingerprint fingerprint; /* Tells apart builds that have one build id, or none. */
    struct dso *dso;                /* NULL unless a recording that has it is open. */
    uint32_t index;                 /* Modules are numbered from 0. */
};

/* What the rules for call stacks must know of a function. Partial results store these values. */
enum function_role {
    ROLE_PLAIN,
    ROLE_STUB,      /* A PLT stub or a thunk, which only passes control on. */
    ROLE_SETS_JUMP, /* A later jump may land where it returns to. */
    ROLE_UNWINDS,   /* It never returns, but jumps to a frame further down. */
    ROLE_SWITCHES,  /* It leaves on another stack than it was entered on. */
    ROLE_SCHEDULES, /* It switches for a scheduler that has a stack of its own. */
    ROLE_YIELDS,    /* It calls that scheduler. */
    ROLE_REBUILDS,  /* It rewrites its caller's frame, and goes on in what it has made of that. */
    ROLE_ENTERS_INTERPRETER, /* It takes up an interpreted function in the middle. */
};

/*
 * All the code of a module that no function is known for is one function, UNKNOWN_NAME.
 *
 * A function that was inlined is one more, apart from any copy that has code of its own. So is each
 * *scope*, which is an inlined function together with all that it was inlined into.
 */
struct function {
    /* The strings are safe to print. image/names.h says what the last two are. */
    const char *name; /* For people. It tells overloads apart, and ends in any INLINED_MARK. */
    const char *plain_name;
    const char *signature;
    const struct module *module;
    uint64_t entry; /* An offset in the module. NO_ENTRY for unknown or inlined code. */
    uint32_t index; /* Functions are numbered from 0. */
    enum function_role role;
    bool is_watched;  /* See function_table_watch(). */
    bool is_outlined; /* It is the rest of a function whose start is elsewhere, such as f.part.0. */
    bool is_inlined;
    atomic_bool has_scopes; /* It is a scope, or one has been added with it as the host. */
    atomic_bool has_run;    /* See function_mark_run(). */

    /* Only a scope has these. It has its host's entry. */
    uint16_t depth;
    const struct function *source; /* The inlined function. */
    const struct function *outer;  /* The scope around it, or else the host. */
    const struct function *host;   /* The function that has the code. */
};

#define INLINED_MARK " (inlined)"

enum {
    MAX_INLINED_DEPTH = 256
};

static inline const struct function *function_host(const struct function *function)
{
    return function->host ?: function;
}

/* Returns false if the scans so far have met no inlined code in a function, which may be NULL. */
static inline bool function_has_run_inlined(const struct function *function)
{
    return function && atomic_load_explicit(&function->has_scopes, memory_order_relaxed);
}

/*
 * Says that a function ran in the selected part of the trace, so that a user's name may mean it.
 * Being in the table does not show that, since code is also looked up that turns out not to run.
 * It accepts NULL.
 */
void function_mark_run(const struct function *function);

static inline bool function_has_run(const struct function *function)
{
    return atomic_load_explicit(&function->has_run, memory_order_relaxed);
}

/* Returns the length of a function's name without its INLINED_MARK. */
static inline size_t function_unmarked_length(const struct function *function)
{
    return strlen(function->name) - (function->is_inlined ? strlen(INLINED_MARK) : 0);
}

#define NO_ENTRY UINT64_MAX

/* Whether a jump between them ends lazy binding. A stripped loader does not name its resolver. */
static inline bool function_binds(const struct function *from, const struct function *to)
{
    return from->module != to->module && strncmp(from->module->name, "ld-", 3) == 0;
}

/* Whether going from one to the other only goes on with a watched call, in its outlined part. */
static inline bool function_continues(const struct function *from, const struct function *to)
{
    return unlikely(to->is_outlined) && to->is_watched && from->is_watched && !from->is_outlined;
}

/* Any thread may call any of these but function_table_destroy(). */
struct function_table;

MUST_USE struct error *function_table_create(struct function_table **table);

void function_table_destroy(struct function_table *table);

/* These intern, and return NULL if memory ran out. A NULL dso stands for unmapped addresses. */
const struct module *function_table_module_of(struct function_table *table, struct dso *dso);
const struct module *function_table_add_module(struct function_table *table,
                                               const struct module *like);
const struct function *function_table_add(struct function_table *table, struct function like);

/* Returns the function at an offset, and sets `until` to where the next one may start. */
const struct function *function_table_find(struct function_table *table, struct dso *dso,
                                           uint64_t offset, uint64_t *until);

/* The end of a function's range in a dso says which function that is. */
struct cached_function {
    const struct dso *dso;
    uint64_t until;
    const struct function *function;
};

/* With one of these, a thread seldom needs the table's lock. All zeros is empty. */
struct function_cache {
    struct cached_function slots[512];
};

/* Does what function_table_find() does. */
const struct function *function_cache_find(struct function_cache *cache,
                                           struct function_table *table, struct dso *dso,
                                           uint64_t offset, uint64_t *until);

/* Interns an inlined function, wherever it was inlined. Returns NULL if memory ran out. */
const struct function *function_table_add_inlined(struct function_table *table,
                                                  const struct module *module,
                                                  const struct source_function *source);

/* Interns `source` as inlined into `outer`. Either may be NULL, and then so is the result. */
const struct function *function_table_add_scope(struct function_table *table,
                                                const struct function *outer,
                                                const struct function *source);

/* Gives the scope at an offset, or NULL, and where it ends. Returns false if memory ran out. */
MUST_USE bool function_table_find_scope(struct function_table *table, struct dso *dso,
                                        uint64_t offset, const struct function **scope,
                                        uint64_t *until);

/* This serves code that is in no block, and so is looked up each time. All zeros is empty. */
struct scope_cache {
    struct cached_scope {
        const struct dso *dso;
        uint64_t offset;
        const struct function *scope;
    } slots[256];
};

/* Gives the scope at an offset, as function_table_find_scope() does. `dso` must not be NULL. */
MUST_USE bool scope_cache_find(struct scope_cache *cache, struct function_table *table,
                               struct dso *dso, uint64_t offset, const struct function **scope);

/*
 * Where a watched function was inlined, its code is treated as a function of its own, so that each
 * stay in it has a frame. Returns that scope or else the host, and may lower `until`.
 */
const struct function *function_table_find_stay(struct function_table *table,
                                                const struct function *host, struct dso *dso,
                                                uint64_t offset, uint64_t *until);

/* Sets whether passes look for inlined functions. No other thread may be at work. */
void function_table_follow_inlined(struct function_table *table, bool follows);
bool function_table_follows_inlined(const struct function_table *table);

/* Whether function_table_watch() has been given a test. */
bool function_table_watches(const struct function_table *table);

/* Whether passes look for inlined functions, and some functions are watched. */
bool function_table_watches_inlined(const struct function_table *table);

/* Returns the function at an address. */
const struct function *function_table_find_in(struct function_table *table,
                                              const struct space *space, uint64_t address);

/*
 * Gives whatever has had several names the least of them, and shows the signatures of functions
 * that only those tell apart. No other thread may use the table.
 */
void function_table_settle(struct function_table *table);

typedef bool function_test(const void *context, const struct function *function);

/*
 * Marks the functions that pass a test, also those that are added later; NULL marks none. Their
 * calls can then be followed through tail calls. No other thread may be at work.
 */
void function_table_watch(struct function_table *table, function_test *test, const void *context);

/* This must be called before a recording is closed. */
void function_table_forget_dsos(struct function_table *table);

size_t function_table_count(struct function_table *table);
const struct function *function_table_at(struct function_table *table, size_t index);

size_t function_table_module_count(struct function_table *table);
const struct module *function_table_module_at(struct function_table *table, size_t index);

/* These are total orders, and the same in every run. */
int module_compare(const struct module *a, const struct module *b);
int function_compare(const struct function *a, const struct function *b);

/*
 * Finds the functions that a user means by a name, which may come after "DSO:". The user means
 * those that fit best, by the rules of image/names.h. The offset of a function's entry fits too, as
 * 0x1234, and while its recording is open, so does any alias, and the IFUNC that it is a body of.
 */
enum name_fit function_fit(const struct function *function, const char *typed);

/*
 * Keeps the name of a function that is inlined into one that ran, so that an error may suggest it.
 * No other thread may be at work. Returns false if memory ran out.
 */
MUST_USE bool function_table_add_suggestion(struct function_table *table,
                                            const struct module *module,
                                            const struct source_function *source);

/* Returns those suggestions, which are not among the table's functions. */
const struct function *function_table_suggestions(const struct function_table *table,
                                                  size_t *count);

/* Finds the best fit among the functions that have run. If none fits, the error suggests names. */
MUST_USE struct error *function_best_fit(struct function_table *table, const char *typed,
                                         enum name_fit *fit);

/* Returns the role of the few functions of common runtimes that are known by name. */

enum function_role role_of_name(const char *name);

#endif

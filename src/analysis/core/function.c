#include "analysis/core/function.h"

#include <pthread.h>

#include "base/map.h"
#include "base/order.h"
#include "base/text.h"
#include "base/vec.h"

struct module_entry {
    struct module module;
    struct module_entry *same_hash;
    const char *least_path;
};

struct function_entry {
    struct function function;
    struct function_entry *same_hash;
    const char *least_name;
    const char *least_signature;
    const char *marked_name; /* These are what `name` may be. */
    const char *marked_signature;
};

struct function_table {
    pthread_mutex_t lock;
    struct map modules_by_hash;
    struct map modules_by_dso;
    struct map functions_by_hash;
    VEC(struct module_entry *) modules;
    VEC(struct function_entry *) functions;
    VEC(struct function) suggestions;
    struct arena arena;
    function_test *watches;
    const void *watch_context;
    bool follows_inlined;
};

struct error *function_table_create(struct function_table **table)
{
    *table = calloc(1, sizeof(**table));
    TRY_ALLOC(*table);
    pthread_mutex_init(&(*table)->lock, NULL);
    return NULL;
}

void function_table_destroy(struct function_table *table)
{
    if (!table)
        return;
    map_deinit(&table->modules_by_hash);
    map_deinit(&table->modules_by_dso);
    map_deinit(&table->functions_by_hash);
    vec_deinit(&table->modules);
    vec_deinit(&table->functions);
    vec_deinit(&table->suggestions);
    arena_deinit(&table->arena);
    pthread_mutex_destroy(&table->lock);
    free(table);
}

/* Keeps a copy of the name if it sorts before `least`. Returns false if memory ran out. */
static bool keep_least(struct function_table *table, const char **least, const char *name)
{
    if (*least && strcmp(*least, name) <= 0)
        return true;
    const char *copy = arena_strndup(&table->arena, name, SIZE_MAX);
    if (copy)
        *least = copy;
    return copy;
}

static int build_id_compare(const struct build_id *a, const struct build_id *b)
{
    return a->size != b->size ? COMPARE(a->size, b->size) : memcmp(a->bytes, b->bytes, a->size);
}

static void name_module(struct module_entry *entry)
{
    const char *slash = strrchr(entry->least_path, '/');
    entry->module.path = entry->least_path;
    entry->module.name = slash ? slash + 1 : entry->least_path;
}

static struct module_entry *intern_module(struct function_table *table, const char *path,
                                          const struct build_id *id, struct fingerprint fingerprint)
{
    uint64_t hash = id->size ? hash_bytes(id->bytes, id->size) : hash_bytes(path, strlen(path));
    struct module_entry *first = map_get(&table->modules_by_hash, hash);
    for (struct module_entry *entry = first; entry; entry = entry->same_hash) {
        if (build_id_compare(&entry->module.build_id, id) == 0 &&
            (id->size || strcmp(entry->module.path, path) == 0) &&
            !fingerprints_conflict(entry->module.fingerprint, fingerprint))
            return keep_least(table, &entry->least_path, path) ? entry : NULL;
    }

    struct module_entry *entry = arena_alloc(&table->arena, sizeof(*entry));
    if (!entry || !keep_least(table, &entry->least_path, path))
        return NULL;
    entry->module.build_id = *id;
    entry->module.fingerprint = fingerprint;
    entry->module.index = (uint32_t)table->modules.count;
    entry->same_hash = first;
    name_module(entry);
    return vec_push(&table->modules, entry) && map_put(&table->modules_by_hash, hash, entry) ? entry
                                                                                             : NULL;
}

const struct module *function_table_add_module(struct function_table *table,
                                               const struct module *like)
{
    pthread_mutex_lock(&table->lock);
    struct module_entry *entry =
        intern_module(table, like->path, &like->build_id, like->fingerprint);
    pthread_mutex_unlock(&table->lock);
    return entry ? &entry->module : NULL;
}

const struct module *function_table_module_of(struct function_table *table, struct dso *dso)
{
    pthread_mutex_lock(&table->lock);
    struct module_entry *entry = map_get(&table->modules_by_dso, (uintptr_t)dso);
    pthread_mutex_unlock(&table->lock);
    if (entry)
        return &entry->module;

    /* This may open a file, so it is done outside the lock. */
    struct build_id id = dso ? dso_build_id(dso) : (struct build_id){0};
    pthread_mutex_lock(&table->lock);
    entry = intern_module(table, dso ? dso_name(dso) : UNKNOWN_NAME, &id,
                          dso ? dso_fingerprint(dso) : (struct fingerprint){0});
    if (entry && !map_put(&table->modules_by_dso, (uintptr_t)dso, entry))
        entry = NULL;
    if (entry && dso && !entry->module.dso)
        entry->module.dso = dso;
    pthread_mutex_unlock(&table->lock);
    return entry ? &entry->module : NULL;
}

static void set_watched(const struct function_table *table, struct function *function)
{
    function->is_watched = table->watches && table->watches(table->watch_context, function);
}

static const char *mark_name(struct function_table *table, const char *name, bool is_inlined)
{
    char *marked =
        is_inlined ? arena_alloc(&table->arena, strlen(name) + sizeof(INLINED_MARK)) : NULL;
    if (marked)
        stpcpy(stpcpy(marked, name), INLINED_MARK);
    return is_inlined ? marked : name;
}

static bool keep_names(struct function_table *table, struct function_entry *entry,
                       const struct function *like)
{
    if (like->source) {
        const struct function_entry *source = table->functions.items[like->source->index];
        entry->least_name = source->least_name;
        entry->least_signature = source->least_signature;
        entry->marked_name = source->marked_name;
        entry->marked_signature = source->marked_signature;
        return true;
    }
    const char *old_name = entry->least_name, *old_signature = entry->least_signature;
    if (!keep_least(table, &entry->least_name, like->plain_name) ||
        !keep_least(table, &entry->least_signature, like->signature))
        return false;
    if (entry->least_name != old_name || entry->least_signature != old_signature) {
        entry->marked_name = mark_name(table, entry->least_name, like->is_inlined);
        entry->marked_signature = mark_name(table, entry->least_signature, like->is_inlined);
    }
    return entry->marked_name && entry->marked_signature;
}

static void name_function(struct function_entry *entry, bool shows_signature)
{
    entry->function.name = shows_signature ? entry->marked_signature : entry->marked_name;
    entry->function.plain_name = entry->least_name;
    entry->function.signature = entry->least_signature;
}

/* Returns the string that identifies a function along with its place, which may be empty. */
static const char *identifying_name(const struct function *function)
{
    if (function->source)
        return "";
    return function->is_inlined              ? function->signature
           : function->module->build_id.size ? ""
                                             : function->plain_name;
}

static struct function_entry *intern_function(struct function_table *table, struct function like)
{
    const char *name = identifying_name(&like);
    uint64_t hash = hash_u64(hash_u64((uintptr_t)like.module + (uintptr_t)like.outer) +
                             (uintptr_t)like.source) ^
                    like.entry ^ hash_bytes(name, strlen(name));
    struct function_entry *first = map_get(&table->functions_by_hash, hash);
    for (struct function_entry *entry = first; entry; entry = entry->same_hash) {
        const struct function *known = &entry->function;
        if (known->module == like.module && known->entry == like.entry &&
            known->is_inlined == like.is_inlined && known->outer == like.outer &&
            known->source == like.source && strcmp(identifying_name(known), name) == 0)
            return keep_names(table, entry, &like) ? entry : NULL;
    }

    struct function_entry *entry = arena_alloc(&table->arena, sizeof(*entry));
    if (!entry || !keep_names(table, entry, &like))
        return NULL;
    entry->function = like;
    name_function(entry, false);
    entry->function.index = (uint32_t)table->functions.count;
    if (like.role == ROLE_PLAIN && !like.is_inlined)
        entry->function.role = role_of_name(like.plain_name);
    if (!like.is_watched)
        set_watched(table, &entry->function);
    entry->same_hash = first;
    return vec_push(&table->functions, entry) && map_put(&table->functions_by_hash, hash, entry)
               ? entry
               : NULL;
}

const struct function *function_table_add(struct function_table *table, struct function like)
{
    if (!like.module)
        return NULL;
    like.plain_name = like.plain_name ?: like.name;
    like.signature = like.signature ?: like.plain_name;
    pthread_mutex_lock(&table->lock);
    struct function_entry *entry = intern_function(table, like);
    pthread_mutex_unlock(&table->lock);
    return entry ? &entry->function : NULL;
}

static struct routine routine_at(struct dso *dso, uint64_t offset)
{
    return dso ? dso_find_routine(dso, offset) : (struct routine){.until = offset};
}

static const struct function *add_routine(struct function_table *table, struct dso *dso,
                                          const struct routine *routine)
{
    return function_table_add(table, (struct function){
                                         .plain_name = routine->name ? routine->name : UNKNOWN_NAME,
                                         .signature = routine->signature,
                                         .is_outlined = routine->is_outlined,
                                         .module = function_table_module_of(table, dso),
                                         .entry = routine->name ? routine->entry : NO_ENTRY,
                                         .role = routine->is_stub ? ROLE_STUB : ROLE_PLAIN,
                                     });
}

const struct function *function_table_find(struct function_table *table, struct dso *dso,
                                           uint64_t offset, uint64_t *until)
{
    struct routine routine = routine_at(dso, offset);
    *until = routine.until;
    return add_routine(table, dso, &routine);
}

const struct function *function_cache_find(struct function_cache *cache,
                                           struct function_table *table, struct dso *dso,
                                           uint64_t offset, uint64_t *until)
{
    struct routine routine = routine_at(dso, offset);
    *until = routine.until;
    struct cached_function *slot = &cache->slots[hash_u64(*until) % ARRAY_SIZE(cache->slots)];
    if (!slot->function || slot->dso != dso || slot->until != *until)
        *slot = (struct cached_function){dso, *until, add_routine(table, dso, &routine)};
    return slot->function;
}

const struct function *function_table_find_in(struct function_table *table,
                                              const struct space *space, uint64_t address)
{
    const struct mapping *mapping = space_find(space, address);
    uint64_t until;
    return function_table_find(table, mapping ? mapping->dso : NULL,
                               mapping ? mapping_offset(mapping, address) : 0, &until);
}

/* What is known of the functions that have one name in one module. */
struct namesakes {
    const char *signature;
    bool are_overloads;
};

static struct namesakes *find_namesakes(struct map *all, struct arena *arena,
                                        const struct function_entry *entry)
{
    uint64_t key = hash_u64((uintptr_t)entry->function.module) ^
                   hash_bytes(entry->least_name, strlen(entry->least_name));
    return map_get_or_add(all, key, arena, sizeof(struct namesakes));
}

void function_table_settle(struct function_table *table)
{
    vec_for_each (entry, &table->modules)
        name_module(*entry);
    /* If memory runs out here, some overloads only look alike. */
    struct map all = {0};
    struct arena arena = {0};
    vec_for_each (entry, &table->functions) {
        struct namesakes *namesakes =
            (*entry)->function.source ? NULL : find_namesakes(&all, &arena, *entry);
        if (!namesakes)
            continue;
        namesakes->signature = namesakes->signature ?: (*entry)->least_signature;
        namesakes->are_overloads |= strcmp(namesakes->signature, (*entry)->least_signature) != 0;
    }
    vec_for_each (entry, &table->functions) {
        const struct function *source = (*entry)->function.source;
        const struct namesakes *namesakes = source ? NULL : find_namesakes(&all, &arena, *entry);
        name_function(*entry, namesakes && namesakes->are_overloads);
        if (source)
            (*entry)->function.name = source->name;
    }
    map_deinit(&all);
    arena_deinit(&arena);
}

void function_table_follow_inlined(struct function_table *table, bool follows)
{
    table->follows_inlined = follows;
}

bool function_table_follows_inlined(const struct function_table *table)
{
    return table->follows_inlined;
}

bool function_table_watches(const struct function_table *table)
{
    return table->watches;
}

bool function_table_watches_inlined(const struct function_table *table)
{
    return table->follows_inlined && table->watches;
}

void function_table_watch(struct function_table *table, function_test *test, const void *context)
{
    table->watches = test;
    table->watch_context = context;
    vec_for_each (entry, &table->functions)
        set_watched(table, &(*entry)->function);
}

bool function_table_add_suggestion(struct function_table *table, const struct module *module,
                                   const struct source_function *source)
{
    struct function like = {.module = module, .entry = NO_ENTRY, .is_inlined = true};
    return keep_least(table, &like.plain_name, source->name) &&
           keep_least(table, &like.signature, source->signature ?: source->name) &&
           vec_push(&table->suggestions, like);
}

const struct function *function_table_suggestions(const struct function_table *table, size_t *count)
{
    *count = table->suggestions.count;
    return table->suggestions.items;
}

void function_table_forget_dsos(struct function_table *table)
{
    map_deinit(&table->modules_by_dso);
    vec_for_each (entry, &table->modules)
        (*entry)->module.dso = NULL;
}

size_t function_table_count(struct function_table *table)
{
    pthread_mutex_lock(&table->lock);
    size_t count = table->functions.count;
    pthread_mutex_unlock(&table->lock);
    return count;
}

const struct function *function_table_at(struct function_table *table, size_t index)
{
    pthread_mutex_lock(&table->lock);
    const struct function *function = &table->functions.items[index]->function;
    pthread_mutex_unlock(&table->lock);
    return function;
}

size_t function_table_module_count(struct function_table *table)
{
    pthread_mutex_lock(&table->lock);
    size_t count = table->modules.count;
    pthread_mutex_unlock(&table->lock);
    return count;
}

const struct module *function_table_module_at(struct function_table *table, size_t index)
{
    pthread_mutex_lock(&table->lock);
    const struct module *module = &table->modules.items[index]->module;
    pthread_mutex_unlock(&table->lock);
    return module;
}

int module_compare(const struct module *a, const struct module *b)
{
    if (a == b)
        return 0;
    int order = strcmp(a->path, b->path) ?: build_id_compare(&a->build_id, &b->build_id);
    order = order ?: COMPARE(a->fingerprint.code, b->fingerprint.code);
    return order ?: COMPARE(a->fingerprint.names, b->fingerprint.names);
}

/* NOLINTNEXTLINE(misc-no-recursion): MAX_INLINED_DEPTH bounds it */
int function_compare(const struct function *a, const struct function *b)
{
    if (a == b)
        return 0;
    int order = strcmp(a->plain_name, b->plain_name) ?: module_compare(a->module, b->module);
    order = order ?: COMPARE(a->entry, b->entry) ?: COMPARE(a->is_inlined, b->is_inlined);
    order = order ?: strcmp(a->signature, b->signature) ?: COMPARE(a->depth, b->depth);
    return order || !a->outer ? order : function_compare(a->outer, b->outer);
}

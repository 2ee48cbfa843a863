#include "image/symbol_table.h"

enum {
    PLT_NAME_MAX_LENGTH = 1023 /* perf cuts a longer one, "@plt" and all */
};

void symbol_table_init(struct symbol_table *table, bool demangle)
{
    *table = (struct symbol_table){.demangle = demangle, .names_lock = PTHREAD_MUTEX_INITIALIZER};
}

void symbol_table_clear(struct symbol_table *table)
{
    rbtree_deinit(&table->tree);
    vec_deinit(&table->entries);
    arena_deinit(&table->names);
}

bool symbol_table_add(struct symbol_table *table, struct symbol symbol, enum symbol_binding binding)
{
    bool is_label = symbol.end == symbol.start;
    return vec_reserve(&table->entries, 1) && rbtree_insert(&table->tree, symbol.start) &&
           vec_push(
               &table->entries,
               (struct symbol_entry){.symbol = symbol, .binding = binding, .is_label = is_label});
}

bool symbol_table_add_plt(struct symbol_table *table, struct symbol symbol)
{
    if (!symbol_table_add(table, symbol, BINDING_GLOBAL))
        return false;
    vec_last(&table->entries)->is_plt = true;
    return true;
}

static struct symbol_entry *entry_of(const struct symbol_table *table, uint32_t node)
{
    return node ? &table->entries.items[node - 1] : NULL;
}

static uint32_t node_of(const struct symbol_table *table, const struct symbol_entry *entry)
{
    return (uint32_t)(entry - table->entries.items) + 1;
}

struct symbol_entry *symbol_table_next(const struct symbol_table *table,
                                       const struct symbol_entry *entry)
{
    const struct rbtree *tree = &table->tree;
    return entry_of(table, entry ? rbtree_next(tree, node_of(table, entry)) : rbtree_first(tree));
}

/* Returns the name that perf has for the symbol. It lasts until `buffer` changes. */
static const char *spell(const struct symbol_table *table, const struct symbol_entry *entry,
                         struct text *buffer)
{
    buffer->size = 0;
    if (table->demangle)
        demangle(entry->symbol.name, buffer);
    else
        text_add_string(buffer, entry->symbol.name);
    if (entry->is_plt) {
        text_add_string(buffer, "@plt");
        buffer->size = MIN(buffer->size, (size_t)PLT_NAME_MAX_LENGTH);
    }
    return text_string(buffer);
}

static bool is_empty(const struct symbol_entry *entry)
{
    return entry->symbol.end == entry->symbol.start;
}

/* Old kernels gave each system call such an alias. */
static bool is_syscall_alias(const char *name)
{
    return strncmp(name, "SyS", 3) == 0 || strncmp(name, "compat_SyS", 10) == 0;
}

/* Fewer leading underscores win, then the longer name, then the earlier one. */
static bool name_beats(const char *earlier, const char *later)
{
    if (strspn(earlier, "_") != strspn(later, "_"))
        return strspn(earlier, "_") < strspn(later, "_");
    if (strlen(earlier) != strlen(later))
        return strlen(earlier) > strlen(later);
    return !is_syscall_alias(earlier);
}

static bool beats(const struct symbol_table *table, const struct symbol_entry *earlier,
                  const struct symbol_entry *later, struct text buffers[2])
{
    if (is_empty(earlier) != is_empty(later))
        return is_empty(later);
    if (earlier->binding != later->binding)
        return earlier->binding > later->binding;
    /* Most ties are one symbol in both tables, and need no demangling. */
    if (strcmp(earlier->symbol.name, later->symbol.name) == 0)
        return !is_syscall_alias(earlier->symbol.name);
    return name_beats(spell(table, earlier, &buffers[0]), spell(table, later, &buffers[1]));
}

void symbol_table_settle(struct symbol_table *table)
{
    struct symbol_entry *entry, *next;
    for (entry = symbol_table_next(table, NULL); entry; entry = next) {
        next = symbol_table_next(table, entry);
        if (is_empty(entry))
            entry->symbol.end = next ? next->symbol.start : symbol_guess_end(entry->symbol.start);
    }

    struct text buffers[2] = {0};
    for (entry = symbol_table_next(table, NULL); entry;) {
        next = symbol_table_next(table, entry);
        if (!next || next->symbol.start != entry->symbol.start) {
            entry = next;
        } else if (beats(table, entry, next, buffers)) {
            rbtree_remove(&table->tree, node_of(table, next));
        } else {
            rbtree_remove(&table->tree, node_of(table, entry));
            entry = next;
        }
    }
    text_deinit(&buffers[0]);
    text_deinit(&buffers[1]);
}

static void prepare_name(struct symbol_table *table, struct symbol_entry *entry)
{
    struct text spelled = {0};
    struct text escaped = {0};
    text_add_escaped(&escaped, spell(table, entry, &spelled));
    const char *name = text_string(&escaped);
    if (strcmp(name, entry->symbol.name) != 0) {
        name = arena_strndup(&table->names, name, escaped.size);
        entry->symbol.name = name ? name : "[out of memory]";
    }
    text_deinit(&spelled);
    text_deinit(&escaped);
}

static const struct symbol *publish(struct symbol_table *table, struct symbol_entry *entry)
{
    if (unlikely(!atomic_load_explicit(&entry->name_ready, memory_order_acquire))) {
        pthread_mutex_lock(&table->names_lock);
        if (!entry->name_ready)
            prepare_name(table, entry);
        entry->name_ready = true;
        pthread_mutex_unlock(&table->names_lock);
    }
    return &entry->symbol;
}

const struct symbol *symbol_table_find(struct symbol_table *table, uint64_t offset)
{
    for (uint32_t node = table->tree.root; node;) {
        const struct rbtree_node *links = &table->tree.nodes.items[node];
        bool after_start = offset >= links->key;
        struct symbol_entry *entry = &table->entries.items[node - 1];
        /* A symbol with no size still holds its own address. */
        if (after_start && (offset < entry->symbol.end || offset == links->key))
            return publish(table, entry);
        node = links->child[after_start];
    }
    return NULL;
}

const struct symbol *symbol_table_find_name(struct symbol_table *table, const char *name)
{
    struct symbol_entry *best = NULL;
    pthread_mutex_lock(&table->names_lock);
    for (struct symbol_entry *entry = NULL; (entry = symbol_table_next(table, entry));) {
        bool better =
            !best || (entry->binding == BINDING_GLOBAL && best->binding != BINDING_GLOBAL);
        if (better && strcmp(entry->symbol.name, name) == 0)
            best = entry;
    }
    pthread_mutex_unlock(&table->names_lock);
    return best ? publish(table, best) : NULL;
}

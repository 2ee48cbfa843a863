#include "analysis/tree/node_store.h"

enum {
    FEWEST_SLOT_BITS = 8,
    SLOTS_PER_NODE = 3, /* With at least so many, the first slot tried is nearly always right. */
};

static uint32_t add_node(struct node_store *store, uint32_t parent, const struct function *function)
{
    if (store->nodes.count == NO_NODE ||
        !vec_push(&store->nodes, (struct stored_node){function, .parent = parent}))
        return NO_NODE;
    return (uint32_t)store->nodes.count - 1;
}

static size_t slot_count(const struct node_store *store)
{
    return store->slots ? (size_t)1 << store->slot_bits : 0;
}

static struct node_slot *find_slot(const struct node_store *store, uint64_t key)
{
    for (size_t i = node_store_first_slot(store, key);; i++) {
        struct node_slot *slot = &store->slots[i & (((size_t)1 << store->slot_bits) - 1)];
        if (!slot->key || slot->key == key)
            return slot;
    }
}

static bool make_room(struct node_store *store)
{
    if (likely(SLOTS_PER_NODE * store->nodes.count < slot_count(store)))
        return true;
    struct node_store old = *store;
    unsigned bits = MAX(store->slot_bits + 1, (unsigned)FEWEST_SLOT_BITS);
    struct node_slot *slots = huge_calloc((size_t)1 << bits, sizeof(*slots));
    if (!slots)
        return false;
    store->slots = slots;
    store->slot_bits = bits;
    for (size_t i = 0; i < slot_count(&old); i++) {
        if (old.slots[i].key)
            *find_slot(store, old.slots[i].key) = old.slots[i];
    }
    free(old.slots);
    return true;
}

uint32_t node_store_add_top(struct node_store *store)
{
    return make_room(store) ? add_node(store, NO_NODE, NULL) : NO_NODE;
}

uint32_t node_store_find_child(struct node_store *store, uint32_t parent,
                               const struct function *function)
{
    if (!make_room(store))
        return NO_NODE;
    uint64_t key = node_key(parent, function);
    struct node_slot *slot = find_slot(store, key);
    if (slot->key)
        return slot->child;
    uint32_t child = add_node(store, parent, function);
    if (child != NO_NODE)
        *slot = (struct node_slot){key, child};
    return child;
}

struct node_links *node_store_link(const struct node_store *store)
{
    struct node_links *links = calloc(store->nodes.count + 1, sizeof(*links));
    for (uint32_t i = 0; links && i < store->nodes.count; i++) {
        uint32_t parent = store->nodes.items[i].parent;
        links[i] = (struct node_links){NO_NODE, NO_NODE};
        if (parent != NO_NODE) {
            links[i].next_sibling = links[parent].first_child;
            links[parent].first_child = i;
        }
    }
    return links;
}

struct child {
    const struct function *function;
    uint32_t index;
};

/* A node's children, and the size of its subtree. */
struct family {
    uint32_t first;
    uint32_t count;
    uint32_t size;
    uint32_t place; /* Its index in the tree. */
};

static int compare_children(const void *a, const void *b)
{
    return function_compare(((const struct child *)a)->function,
                            ((const struct child *)b)->function);
}

static void group_children(const struct node_store *store, struct family *families,
                           struct child *children)
{
    const struct stored_node *nodes = store->nodes.items;
    for (size_t i = store->nodes.count; i--;) {
        families[i].size++;
        if (nodes[i].function) {
            families[nodes[i].parent].count++;
            families[nodes[i].parent].size += families[i].size;
        }
    }
    uint32_t first = 0;
    for (uint32_t i = 0; i < store->nodes.count; i++) {
        families[i].first = first;
        first += families[i].count;
        families[i].count = 0;
        if (nodes[i].function) {
            struct family *parent = &families[nodes[i].parent];
            children[parent->first + parent->count++] = (struct child){nodes[i].function, i};
        }
    }
}

/* Copies the nodes to the tree. The tops have their places, and a parent places its children. */
static void place_nodes(const struct node_store *store, struct family *families,
                        struct child *children, bool sorts, struct call_node *out)
{
    for (uint32_t i = 0; i < store->nodes.count; i++) {
        const struct stored_node *node = &store->nodes.items[i];
        const struct family *family = &families[i];
        out[family->place] = (struct call_node){
            .function = node->function,
            .parent = node->function ? families[node->parent].place : family->place,
            .end = family->place + family->size,
            .calls = node->calls,
            .self = node->self,
            .total = node->self,
        };
        if (sorts && family->count > 1)
            qsort(children + family->first, family->count, sizeof(*children), compare_children);
        uint32_t place = family->place + 1;
        for (uint32_t c = family->first; c < family->first + family->count; c++) {
            families[children[c].index].place = place;
            place += families[children[c].index].size;
        }
    }
}

bool node_store_lay_out(const struct node_store *store, const uint32_t *tops, size_t count,
                        bool sorts, struct call_tree *tree)
{
    size_t size = store->nodes.count;
    struct family *families = huge_calloc(size + 1, sizeof(*families));
    struct child *children = calloc(size + 1, sizeof(*children));
    tree->nodes.count = 0;
    bool has_room = families && children && vec_reserve(&tree->nodes, size);
    if (has_room) {
        group_children(store, families, children);
        for (size_t i = 0; i < count; i++) {
            families[tops[i]].place = (uint32_t)tree->nodes.count;
            tree->nodes.count += families[tops[i]].size;
        }
        place_nodes(store, families, children, sorts, tree->nodes.items);
        for (struct call_node *nodes = tree->nodes.items; size--;) {
            struct call_node *parent = &nodes[nodes[size].parent];
            if (nodes[size].function)
                parent->total = cost_plus(parent->total, nodes[size].total);
        }
    }
    free(families);
    free(children);
    return has_room;
}

void node_store_clear(struct node_store *store)
{
    store->nodes.count = 0;
    if (store->slots)
        memset(store->slots, 0, slot_count(store) * sizeof(*store->slots));
}

void node_store_deinit(struct node_store *store)
{
    vec_deinit(&store->nodes);
    free(store->slots);
}

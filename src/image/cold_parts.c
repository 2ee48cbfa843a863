/*
 * A compiler moves the unlikely code of a function away from the rest. GCC and BOLT call that part
 * NAME.cold or NAME.cold.N, and GCC puts its unwind entry straight after the function's. BOLT also
 * makes NAME.warm, and clang's basic block sections are NAME.__part.N and NAME.eh.
 */
#include "image/dso_source.h"
#include "image/insn.h"
#include "image/routine_table.h"

enum {
    MOST_NAMESAKES_TRIED = 256
};

/* This is a node in the list of the parts that have one name, which some cold part refers to. */
struct namesake {
    struct part *part;
    const char *name;
    struct namesake *next;
};

/* A later kind is better evidence that the target is no function of its own. */
enum jump_kind {
    NO_JUMP,
    JUMP_LIKE_TAIL_CALL,
    JUMP_WITHIN_FUNCTION,
};

static enum jump_kind find_jump(struct dso *dso, struct routine_table *table,
                                const struct part *from, const struct part *to)
{
    if (!table->memo)
        table->memo = arena_alloc(&table->arena, sizeof(*table->memo));
    if (!table->memo || !dso_holds_code(dso))
        return NO_JUMP;
    enum exec_mode mode = dso_is_32_bit(dso) ? EXEC_MODE_32 : EXEC_MODE_64;
    enum jump_kind best = NO_JUMP;
    struct code_bytes code = dso_code(dso, from->start);
    for (uint64_t offset = from->start; offset < from->end && code.size;) {
        struct insn insn;
        if (!insn_memo_decode(table->memo, code, mode, &insn))
            insn = (struct insn){.size = 1};
        offset += insn.size;
        code = code_bytes_skip(code, insn.size);
        uint64_t target = offset + (uint64_t)(int64_t)insn.displacement;
        if ((insn.kind != INSN_JUMP && insn.kind != INSN_CONDITIONAL) || target < to->start ||
            target >= to->end)
            continue;
        if (insn.kind == INSN_CONDITIONAL || target != to->start)
            return JUMP_WITHIN_FUNCTION;
        best = JUMP_LIKE_TAIL_CALL;
    }
    return best;
}

/* Returns the length of NAME in a name such as NAME.cold or NAME.cold.N, and 0 for any other. */
static size_t owner_name_length(const struct claim *claim)
{
    static const char *const suffixes[] = {".cold", ".warm", ".__part", ".eh"};
    const char *name = claim->kind == CLAIM_STUB ? NULL : claim->name;
    for (const char *at = name; at && (at = strchr(at, '.')); at++) {
        for (size_t i = 0; i < ARRAY_SIZE(suffixes); i++) {
            const char *rest = has_prefix(at, suffixes[i]) ? at + strlen(suffixes[i]) : "x";
            if (!*rest || (strchr("./", *rest) && !rest[strspn(rest, "./0123456789")]))
                return (size_t)(at - name);
        }
    }
    return 0;
}

/* Each list starts with an empty node. If memory runs out, some parts stay on their own. */
static void index_namesakes(struct routine_table *table)
{
    table->has_namesakes = true;
    vec_for_each (part, &table->parts) {
        size_t length = owner_name_length(part->claims);
        if (length && !map_get_or_add(&table->namesakes, hash_bytes(part->claims->name, length),
                                      &table->arena, sizeof(struct namesake)))
            return;
    }
    vec_for_each (part, &table->parts) {
        if (part->claims->kind == CLAIM_STUB || owner_name_length(part->claims))
            continue;
        for (size_t i = 0; i < part->claim_count && part->claims[i].name; i++) {
            const char *name = part->claims[i].name;
            struct namesake *head = map_get(&table->namesakes, hash_bytes(name, strlen(name)));
            if (!head || (head->next && head->next->part == part))
                continue;
            struct namesake node = {part, name, head->next};
            head->next = arena_copy(&table->arena, &node, sizeof(node)) ?: head->next;
        }
    }
}

/* Returns the part whose unwind entry comes before this one's, or NULL. */
static struct part *unwind_predecessor(const struct routine_table *table, const struct part *part)
{
    const struct claim *last = &part->claims[part->claim_count - 1];
    uint64_t until;
    struct part *before = last->kind == CLAIM_UNWIND && last->related
                              ? routine_table_find(table, last->related, &until)
                              : NULL;
    return before && before != part && before->claims->kind != CLAIM_STUB ? before : NULL;
}

/* Finds the owner by its name. Among static functions of one name, a jump or the layout decides. */
static struct part *find_by_name(struct dso *dso, struct routine_table *table,
                                 const struct part *cold, size_t length)
{
    if (!table->has_namesakes)
        index_namesakes(table);
    const char *name = cold->claims->name;
    const struct namesake *head = map_get(&table->namesakes, hash_bytes(name, length));
    const struct part *predecessor = unwind_predecessor(table, cold);
    struct part *owner = NULL;
    size_t tried = 0;
    for (const struct namesake *other = head ? head->next : NULL;
         other && tried++ < MOST_NAMESAKES_TRIED; other = other->next) {
        if (strncmp(other->name, name, length) != 0 || other->name[length])
            continue;
        if (!head->next->next || find_jump(dso, table, other->part, cold) != NO_JUMP ||
            find_jump(dso, table, cold, other->part) == JUMP_WITHIN_FUNCTION)
            return other->part;
        if (!owner || other->part == predecessor)
            owner = other->part;
    }
    return owner;
}

/*
 * Without a name, a part is cold if its unwind entry follows that of a function that lies
 * elsewhere and jumps to it. GNU ld puts cold code first, so there even a plain jump will do.
 */
static struct part *find_by_layout(struct dso *dso, struct routine_table *table,
                                   const struct part *part)
{
    struct part *before = unwind_predecessor(table, part);
    if (!before || before + 1 == part)
        return NULL;
    enum jump_kind needed =
        part->start < before->start ? JUMP_LIKE_TAIL_CALL : JUMP_WITHIN_FUNCTION;
    if (find_jump(dso, table, before, part) >= needed ||
        find_jump(dso, table, part, before) == JUMP_WITHIN_FUNCTION)
        return before;
    return NULL;
}

static struct part *find_owner(struct dso *dso, struct routine_table *table,
                               const struct part *part)
{
    size_t length = owner_name_length(part->claims);
    if (length)
        return find_by_name(dso, table, part, length);
    return part->claims->kind == CLAIM_UNWIND ? find_by_layout(dso, table, part) : NULL;
}

struct part *cold_part_owner(struct dso *dso, struct routine_table *table, const struct part *part)
{
    /* A cold part cannot itself be the owner of another. */
    struct part *owner = find_owner(dso, table, part);
    return owner && !find_owner(dso, table, owner) ? owner : NULL;
}

#include "image/jitdump.h"

#include "base/text.h"

bool jitdump_is_named(const char *path)
{
    const char *name = strrchr(path, '/');
    if (!name || !has_prefix(name, "/jit-"))
        return false;
    const char *pid = name + strlen("/jit-");
    size_t digits = strspn(pid, "0123456789");
    return digits && strcmp(pid + digits, ".dump") == 0;
}

struct error *jitdump_init(struct code_bytes file, struct jitdump *dump)
{
    struct cursor cursor = cursor_over(file.data, file.size);
    uint32_t magic = cursor_u32(&cursor);
    uint32_t version = cursor_u32(&cursor);
    uint32_t size = cursor_u32(&cursor);
    uint16_t machine = (uint16_t)cursor_u32(&cursor);
    cursor_bytes(&cursor, 2 * sizeof(uint32_t) + sizeof(uint64_t)); /* pad, pid, time */
    uint64_t flags = cursor_u64(&cursor);
    cursor_bytes(&cursor, (uint64_t)size - JITDUMP_HEADER_SIZE);

    if (magic != JITDUMP_MAGIC || cursor.overrun)
        return error_create("it has no jitdump header");
    if (version > JITDUMP_VERSION)
        return error_create("its version is %u, and the newest known is %d", version,
                            JITDUMP_VERSION);
    if (flags & ~(uint64_t)JITDUMP_FLAG_ARCH_TIMESTAMP)
        return error_create("its header has unknown flags");
    *dump = (struct jitdump){cursor, flags & JITDUMP_FLAG_ARCH_TIMESTAMP, machine};
    return NULL;
}

static void parse_code(struct cursor *body, bool is_move, struct jitdump_code *code)
{
    code->pid = cursor_u32(body);
    cursor_u32(body); /* tid */
    cursor_u64(body); /* vma */
    if (is_move)
        cursor_u64(body); /* the old address */
    code->address = cursor_u64(body);
    code->size = cursor_u64(body);
    code->index = cursor_u64(body);
    if (is_move)
        return;

    code->name = cursor_string(body);
    /* The code ends the record, so any padding lies before it. */
    if (cursor_left(body) > code->size)
        cursor_bytes(body, cursor_left(body) - code->size);
    code->bytes = cursor_bytes(body, code->size);
}

bool jitdump_next(struct jitdump *dump, struct jitdump_code *code)
{
    struct cursor *records = &dump->records;
    while (cursor_left(records) && !records->overrun) {
        uint32_t type = cursor_u32(records);
        uint64_t size = (uint64_t)cursor_u32(records) - JITDUMP_RECORD_HEADER_SIZE;
        *code = (struct jitdump_code){.time = cursor_u64(records)};
        const uint8_t *data = cursor_bytes(records, size);
        if (!data || (type != JITDUMP_CODE_LOAD && type != JITDUMP_CODE_MOVE))
            continue;

        struct cursor body = cursor_over(data, size);
        parse_code(&body, type == JITDUMP_CODE_MOVE, code);
        records->overrun = body.overrun;
        return !body.overrun;
    }
    return false;
}

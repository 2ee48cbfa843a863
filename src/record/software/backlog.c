#include "record/software/backlog.h"

#include "packet/packet.h"

static void drop(struct backlog *backlog, size_t count)
{
    struct text *bytes = &backlog->bytes;
    backlog->offset += count;
    bytes->size -= count;
    if (bytes->size)
        memmove(bytes->data, bytes->data + count, bytes->size);
    else if (!bytes->failed)
        text_deinit(bytes);
}

/* The size of the bytes if there is none. */
static size_t find_psb(const struct text *bytes, size_t from)
{
    if (from >= bytes->size)
        return bytes->size;
    const uint8_t *data = (const uint8_t *)bytes->data;
    const uint8_t *psb = packet_find_psb(data + from, bytes->size - from);
    return psb ? (size_t)(psb - data) : bytes->size;
}

void backlog_cut_to_snapshot(struct backlog *backlog, uint64_t size)
{
    size_t held = backlog->bytes.size;
    drop(backlog, find_psb(&backlog->bytes, held - MIN(held, size)));
}

void backlog_mark_saved(struct backlog *backlog, bool keeps_overlap)
{
    const struct text *bytes = &backlog->bytes;
    backlog->saved = backlog_end(backlog);
    size_t kept_from = bytes->size;
    if (keeps_overlap) {
        for (size_t at = find_psb(bytes, 0); at < bytes->size;
             at = find_psb(bytes, at + PACKET_PSB_SIZE))
            kept_from = at;
    }
    drop(backlog, kept_from);
}

void backlog_deinit(struct backlog *backlog)
{
    text_deinit(&backlog->bytes);
}

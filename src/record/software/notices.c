#include "record/software/notices.h"

#include "base/map.h"
#include "base/text.h"

static bool is_new(struct notices *notices, uint64_t hash)
{
    for (size_t i = 0; i < notices->count; i++) {
        if (notices->hashes[i] == hash)
            return false;
    }
    if (notices->count == ARRAY_SIZE(notices->hashes))
        return false;
    notices->hashes[notices->count++] = hash;
    return true;
}

void notices_add_obstacle(struct notices *notices, int32_t pid, const char *name,
                          enum software_obstacle obstacle)
{
    name = name && *name ? name : "it";
    if (is_new(notices, hash_bytes(name, strlen(name)) + obstacle)) {
        notes_add(notices->notes, "process %d goes on untraced: %s %s", pid, name,
                  software_obstacle_text(obstacle));
    }
}

void notices_add_failure(struct notices *notices, int32_t pid, const char *name,
                         const struct error *failure)
{
    if (is_new(notices, hash_bytes(name, strlen(name))))
        notes_add(notices->notes, "process %d goes on untraced: %s", pid, error_message(failure));
}

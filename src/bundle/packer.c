#include "bundle/packer.h"

#include <ctype.h>
#include <stdio.h>

#include "base/text.h"

#define ROOT "ptscope-bundle/"

enum {
    NAME_SIZE = 100, /* what the oldest form of tar holds */
    HASHED_SIZE = 64 * 1024,
};

struct error *packer_init(struct packer *packer)
{
    *packer = (struct packer){0};
    struct tar_member manifest = {.name = ROOT MANIFEST_NAME};
    return vec_push(&packer->members, manifest) ? NULL : error_no_memory();
}

void packer_deinit(struct packer *packer)
{
    manifest_deinit(&packer->manifest);
    vec_deinit(&packer->members);
    map_deinit(&packer->by_contents);
    arena_deinit(&packer->arena);
    text_deinit(&packer->manifest_text);
}

/* Returns the member that has these contents, or else NULL and the free key that it would take. */
static const struct tar_member *find_contents(const struct packer *packer, const void *data,
                                              size_t size, uint64_t *key)
{
    *key = hash_u64(size) ^ hash_bytes(data, MIN(size, HASHED_SIZE));
    const struct tar_member *member;
    while (
        (member = map_get(&packer->by_contents, *key)) &&
        (member->size != size || (member->data != data && memcmp(member->data, data, size) != 0)))
        ++*key;
    return member;
}

static struct error *add_member(struct packer *packer, struct bundle_key key, const char *name,
                                const void *data, size_t size)
{
    struct tar_member member = {
        .name = arena_strndup(&packer->arena, name, NAME_SIZE), .data = data, .size = size};
    TRY_ALLOC(member.name && vec_push(&packer->members, member));

    uint64_t contents_key;
    if (!find_contents(packer, data, size, &contents_key)) {
        void *copy = arena_copy(&packer->arena, &member, sizeof(member));
        TRY_ALLOC(copy && map_put(&packer->by_contents, contents_key, copy));
    }
    return manifest_add(&packer->manifest, key, member.name + strlen(ROOT));
}

struct error *packer_add(struct packer *packer, struct bundle_key key, const void *data,
                         size_t size)
{
    uint64_t unused;
    data = size ? data : "";
    const struct tar_member *same = find_contents(packer, data, size, &unused);
    if (same)
        return manifest_add(&packer->manifest, key, same->name + strlen(ROOT));

    char name[NAME_SIZE];
    snprintf(name, sizeof(name), ROOT "files/%zu-%s", packer->members.count, basename(key.name));
    for (char *next = name; *next; next++) {
        if (!isascii(*next) || !(isalnum((unsigned char)*next) || strchr("/.+-", *next)))
            *next = '_';
    }
    return add_member(packer, key, name, data, size);
}

struct error *packer_add_text(struct packer *packer, struct bundle_key key, const struct text *text)
{
    const void *copy = text->size ? arena_copy(&packer->arena, text->data, text->size) : "";
    return copy && !text->failed ? packer_add(packer, key, copy, text->size) : error_no_memory();
}

struct error *packer_add_recording(struct packer *packer, const char *part, bool is_alone,
                                   const void *data, size_t size)
{
    char name[NAME_SIZE];
    snprintf(name, sizeof(name), ROOT "perf.data%s%s", is_alone ? "" : "/", is_alone ? "" : part);
    return add_member(packer, (struct bundle_key){BUNDLE_RECORDING, part, ""}, name,
                      size ? data : "", size);
}

struct error *packer_add_fact(struct packer *packer, const char *name, const char *format, ...)
{
    char *value = FORMAT_OWN_ARGUMENTS(format);
    struct error *error =
        value ? manifest_add(&packer->manifest, (struct bundle_key){BUNDLE_FACT, name, ""}, value)
              : error_no_memory();
    free(value);
    return error;
}

struct error *packer_finish(struct packer *packer)
{
    TRY(manifest_format(&packer->manifest, &packer->manifest_text));
    packer->members.items[0].data = (const uint8_t *)packer->manifest_text.data;
    packer->members.items[0].size = packer->manifest_text.size;
    return NULL;
}

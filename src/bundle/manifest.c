#include "bundle/manifest.h"

#include <ctype.h>

#include "base/order.h"
#include "base/text.h"

#define HEADING "ptscope bundle "

enum {
    VERSION = 1,
    FIELD_COUNT = 4,
    MOST_ENTRIES = 1 << 22,
    LARGEST_MANIFEST = 512 << 20,
};

static const char *const kind_names[] = {
    [BUNDLE_FACT] = "fact",
    [BUNDLE_MISSING] = "missing",
    [BUNDLE_CHANGED] = "changed",
    [BUNDLE_RECORDING] = "recording",
    [BUNDLE_CODE] = "code",
    [BUNDLE_SYMBOLS] = "symbols",
    [BUNDLE_DYNAMIC_SYMBOLS] = "dynamic-symbols",
    [BUNDLE_DWARF] = "dwarf",
    [BUNDLE_DWARF_SUPPLEMENT] = "dwarf-supplement",
    [BUNDLE_SOURCE] = "source",
    [BUNDLE_JITDUMP] = "jitdump",
    [BUNDLE_PERF_MAP] = "perf-map",
    [BUNDLE_VMLINUX] = "vmlinux",
    [BUNDLE_KALLSYMS] = "kallsyms",
    [BUNDLE_KCORE] = "kcore",
    [BUNDLE_MODULES] = "modules",
};

static int compare_keys(const struct bundle_key *a, const struct bundle_key *b)
{
    if (a->kind != b->kind || !b->name)
        return COMPARE(a->kind, b->kind);
    return strcmp(a->name, b->name) ?: strcmp(a->id, b->id);
}

static int compare_entries(const void *first, const void *second)
{
    const struct manifest_entry *a = first, *b = second;
    return compare_keys(&a->key, &b->key) ?: strcmp(a->value, b->value);
}

static bool repeats_key(const struct manifest *manifest, const struct manifest_entry *entry)
{
    return entry > manifest->entries.items && compare_keys(&entry[-1].key, &entry->key) == 0;
}

static struct error *push(struct manifest *manifest, struct manifest_entry entry)
{
    if (manifest->entries.count == MOST_ENTRIES)
        return error_create("a bundle can have at most %d entries", MOST_ENTRIES);
    return vec_push(&manifest->entries, entry) ? NULL : error_no_memory();
}

static struct error *check_size(size_t size)
{
    return size <= LARGEST_MANIFEST ? NULL
                                    : error_create("a bundle's manifest can have at most %d MiB",
                                                   LARGEST_MANIFEST >> 20);
}

struct error *manifest_add(struct manifest *manifest, struct bundle_key key, const char *value)
{
    key.name = arena_strndup(&manifest->strings, key.name, SIZE_MAX);
    key.id = arena_strndup(&manifest->strings, key.id, SIZE_MAX);
    value = arena_strndup(&manifest->strings, value, SIZE_MAX);
    TRY_ALLOC(key.name && key.id && value);
    return push(manifest, (struct manifest_entry){key, value});
}

static void add_field(struct text *out, const char *field, char terminator)
{
    for (const unsigned char *next = (const unsigned char *)field; *next; next++) {
        if (*next < ' ' || *next > '~' || *next == '\\')
            text_printf(out, "\\x%02x", *next);
        else
            text_add_char(out, (char)*next);
    }
    text_add_char(out, terminator);
}

struct error *manifest_format(struct manifest *manifest, struct text *out)
{
    vec_sort(&manifest->entries, compare_entries);
    text_printf(out, HEADING "%d\n", VERSION);
    vec_for_each (entry, &manifest->entries) {
        if (repeats_key(manifest, entry))
            continue;
        add_field(out, kind_names[entry->key.kind], '\t');
        add_field(out, entry->key.name, '\t');
        add_field(out, entry->key.id, '\t');
        add_field(out, entry->value, '\n');
    }
    return out->failed ? error_no_memory() : check_size(out->size);
}

static bool unescape(char *field)
{
    char *out = field;
    for (const char *next = field; *next; out++) {
        if (*next != '\\') {
            *out = *next++;
            continue;
        }
        if (next[1] != 'x' || !isxdigit((unsigned char)next[2]) ||
            !isxdigit((unsigned char)next[3]))
            return false;
        *out = (char)strtoul((char[]){next[2], next[3], '\0'}, NULL, 16);
        next += strlen("\\xNN");
    }
    *out = '\0';
    return true;
}

/* Parses a line in place. The new entry points into the line. */
static struct error *parse_entry(char *line, struct manifest *manifest)
{
    char *fields[FIELD_COUNT];
    for (size_t i = 0; i < FIELD_COUNT; i++) {
        fields[i] = strsep(&line, "\t");
        if (!fields[i] || !unescape(fields[i]))
            return error_create("its manifest has a malformed line that starts with '%.40s'",
                                fields[0]);
    }
    for (size_t kind = 0; kind < ARRAY_SIZE(kind_names); kind++) {
        struct bundle_key key = {(enum bundle_kind)kind, fields[1], fields[2]};
        if (strcmp(fields[0], kind_names[kind]) == 0)
            return push(manifest, (struct manifest_entry){key, fields[3]});
    }
    return NULL;
}

static struct error *check_heading(const char *line)
{
    bool is_ours = line && has_prefix(line, HEADING);
    unsigned long version = is_ours ? strtoul(line + strlen(HEADING), NULL, 10) : 0;
    if (!version)
        return error_create("its " MANIFEST_NAME " is not a bundle's");
    if (version > VERSION)
        return error_create("its version is %lu, and this ptscope reads up to %d", version,
                            VERSION);
    return NULL;
}

struct error *manifest_parse(const uint8_t *data, size_t size, struct manifest *manifest)
{
    TRY(check_size(size));
    char *rest = arena_strndup(&manifest->strings, (const char *)data, size);
    TRY_ALLOC(rest);
    TRY(check_heading(strtok_r(rest, "\r\n", &rest)));
    for (char *line; (line = strtok_r(NULL, "\r\n", &rest));)
        TRY(parse_entry(line, manifest));

    vec_sort(&manifest->entries, compare_entries);
    vec_for_each (entry, &manifest->entries) {
        if (repeats_key(manifest, entry))
            return error_create("its manifest lists the %s of %s twice",
                                kind_names[entry->key.kind], entry->key.name);
    }
    return NULL;
}

const struct manifest_entry *manifest_find(const struct manifest *manifest, struct bundle_key key)
{
    const struct manifest_entry *entries = manifest->entries.items;
    size_t count = manifest->entries.count;
    size_t found = PARTITION_POINT(i, count, compare_keys(&entries[i].key, &key) < 0);
    return found < count && compare_keys(&entries[found].key, &key) == 0 ? &entries[found] : NULL;
}

void manifest_deinit(struct manifest *manifest)
{
    vec_deinit(&manifest->entries);
    arena_deinit(&manifest->strings);
}

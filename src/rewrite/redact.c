/*
 * Takes the traced command's arguments, which may be passwords, out of a recording's header.
 *
 * Nothing moves, so a damaged file stays damaged in the same way: the count of the command line's
 * words is lowered, and the words after it become zeros.
 */
#include "base/order.h"
#include "rewrite/bundle.h"

enum {
    /* Features lie before or after the records, so only this much of each end is searched. */
    SEARCHED_SIZE = 16 << 20
};

/*
 * Returns true if `word` is an option of `record`, in ptscope or perf, whose value is the next
 * word. An option that is missing here only ends the part that is kept too early.
 */
static bool takes_next_word(const char *word)
{
    static const char *const names[] = {
        "branch-filter", "call-graph", "clockid",     "control", "count",  "cpu",
        "delay",         "event",      "filter",      "freq",    "output", "pid",
        "source",        "mmap-pages", "snapshot-at", "tid",
    };
    if (word[1] != '-') {
        /* The rest of a word is the value of the first option in it that can have one. */
        const char *option = strpbrk(word, "cCDeFjkmoptISz");
        return option && !option[1] && !strchr("ISz", *option);
    }
    for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
        if (strcmp(word + 2, names[i]) == 0)
            return true;
    }
    return false;
}

/* Steps over the recorder, its options and the command's name. Returns how many words that is. */
static uint32_t skip_harmless_words(struct cursor *body, bool is_swapped, uint32_t count)
{
    bool is_value = false, options_have_ended = false;
    for (uint32_t kept = 0; kept < count; kept++) {
        struct cursor rest = *body;
        const char *word = perf_feature_string(&rest, is_swapped);
        if (!word)
            return kept;
        *body = rest;
        bool is_option = !is_value && !options_have_ended && word[0] == '-';
        bool is_recorder = kept == 0 || (kept == 1 && strcmp(word, "record") == 0);
        if (!is_recorder && !is_value && !is_option)
            return kept + 1;
        options_have_ended |= is_option && strcmp(word, "--") == 0;
        is_value = is_option && takes_next_word(word);
    }
    return count;
}

static bool add_patch(struct redaction *redaction, size_t start, size_t end, const void *data)
{
    struct tar_patch patch = {.offset = start, .size = end - start, .data = data};
    return start >= end || vec_push(&redaction->patches, patch);
}

/*
 * Patches each copy of the command line: ptscope's recorder writes two. A copy is recognised by its
 * harmless words, which end at the cursor's position, since the file may be cut within the others.
 */
static bool patch_copies(struct mapped_file bytes, struct cursor body, struct redaction *redaction)
{
    size_t own = (uintptr_t)body.data - (uintptr_t)bytes.data;
    size_t edge = MIN(bytes.size, (size_t)SEARCHED_SIZE);
    struct perf_section ranges[] = {{0, edge}, {own, body.size}, {bytes.size - edge, edge}};
    for (size_t i = 0; i < ARRAY_SIZE(ranges); i++) {
        if (ranges[i].offset >= bytes.size)
            continue;
        const uint8_t *next = bytes.data + ranges[i].offset, *end = next + ranges[i].size;
        for (; (next = memmem(next, (size_t)(end - next), body.data, body.position));
             next += body.position) {
            size_t start = (size_t)(next - bytes.data);
            bool is_copy = start == own || body.position > sizeof(uint32_t);
            if (is_copy &&
                (!add_patch(redaction, start, start + sizeof(uint32_t), &redaction->word_count) ||
                 !add_patch(redaction, start + body.position, MIN(start + body.size, bytes.size),
                            NULL)))
                return false;
        }
    }
    return true;
}

/* Where features are damaged, any byte after their table that no feature claims may be a secret. */
static bool erase_lost_features(const struct perf_file *file, struct redaction *redaction)
{
    struct mapped_file bytes = file->parts[0].bytes;
    if (!file->features.are_damaged || !file->features.table_end)
        return true;
    for (size_t start = file->features.table_end; start < bytes.size;) {
        size_t end = bytes.size, resumption = bytes.size;
        for (size_t id = 0; id < PERF_FEATURE_END; id++) {
            const struct cursor *body = &file->features.bodies[id];
            size_t offset = (uintptr_t)body->data - (uintptr_t)bytes.data;
            if (body->size && offset < end && offset + body->size > start) {
                end = offset;
                resumption = offset + body->size;
            }
        }
        if (!add_patch(redaction, start, end, NULL))
            return false;
        start = resumption;
    }
    return true;
}

static int compare_patches(const void *first, const void *second)
{
    const struct tar_patch *a = first, *b = second;
    return COMPARE(a->offset, b->offset) ?: COMPARE(b->size, a->size);
}

/* Sorts the patches, and cuts from each what an earlier one covers. */
static void remove_overlaps(tar_patch_list *patches)
{
    vec_sort(patches, compare_patches);
    size_t count = 0, covered = 0;
    vec_for_each (patch, patches) {
        size_t end = patch->offset + patch->size;
        if (end <= covered)
            continue;
        patches->items[count++] =
            patch->offset >= covered ? *patch
                                     : (struct tar_patch){.offset = covered, .size = end - covered};
        covered = end;
    }
    patches->count = count;
}

struct error *redact_arguments(const struct perf_file *file, struct redaction *redaction)
{
    struct cursor body = file->features.bodies[PERF_FEATURE_COMMAND_LINE];
    uint32_t count = (uint32_t)cursor_ordered_value(&body, sizeof(count), file->is_swapped);
    uint32_t kept = skip_harmless_words(&body, file->is_swapped, count);
    *redaction = (struct redaction){
        .has_arguments = kept < count,
        .word_count = file->is_swapped ? __builtin_bswap32(kept) : kept,
    };
    if ((kept < count && !patch_copies(file->parts[0].bytes, body, redaction)) ||
        !erase_lost_features(file, redaction))
        return error_no_memory();
    remove_overlaps(&redaction->patches);
    return NULL;
}

/* The input is partial results without their checksums, and then a byte that picks the format. */
#include "analysis/shard/partial.h"
#include "base/text.h"
#include "fuzz.h"

enum {
    MOST_FILES = 4
};

static void put_partial(const char *name, const uint8_t *data, size_t size)
{
    struct text file = {0};
    uint64_t checksum = partial_hash(data, size);
    text_add(&file, data, size);
    text_add(&file, &checksum, sizeof(checksum));
    put_file(name, file.data, file.size);
    text_deinit(&file);
}

void fuzz_partial(struct cursor input)
{
    bool wants_json = take_choice(&input) % 2;
    struct text names = {0};
    for (int count = 0; count < MOST_FILES && cursor_left(&input); count++) {
        const uint8_t *start = input.data + input.position;
        size_t left = cursor_left(&input);
        const uint8_t *next = memmem(start + 1, left - 1, PARTIAL_MAGIC, PARTIAL_MAGIC_SIZE);
        size_t size = next ? (size_t)(next - start) : left;

        char name[] = {(char)('a' + count), '\0'};
        put_partial(name, cursor_bytes(&input, size), size);
        text_printf(&names, " %s", name);
    }
    if (names.size)
        run_ptscope("merge%s%s", wants_json ? " --json" : "", text_string(&names));
    text_deinit(&names);
}

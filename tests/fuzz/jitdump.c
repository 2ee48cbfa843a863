/*
 * The input is a jitdump, and then one byte that picks a command. The recording that announces it
 * is in the folder that PTSCOPE_FUZZ_FIXTURES names.
 */
#include <stdlib.h>

#include "base/file.h"
#include "fuzz.h"
#include "image/jitdump.h"
#include "image/search.h"

/* From the heap, where ASan sees a read before the start too. */
static void check_records(struct cursor file)
{
    struct jitdump dump;
    if (!succeeds(jitdump_init((struct code_bytes){file.data, file.size}, &dump)))
        return;
    for (struct jitdump_code code; jitdump_next(&dump, &code);) {
        if (!code.bytes)
            continue;
        REQUIRE(code.name + strlen(code.name) < (const char *)code.bytes);
        REQUIRE(code.size <= (uint64_t)(file.data + file.size - code.bytes));
    }
}

/* The recorded dump is gone, so it is looked for beside the recording. */
static void copy_recording(void)
{
    struct path path;
    struct mapped_file file;
    path_format(&path, "%s/jit/perf.data", getenv("PTSCOPE_FUZZ_FIXTURES") ?: ".");
    REQUIRE(succeeds(mapped_file_init(path.text, &file)));
    put_file("perf.data", file.data, file.size);
    mapped_file_deinit(&file);
}

void fuzz_jitdump(struct cursor input)
{
    uint8_t choice = take_choice(&input);
    check_records(input);
    copy_recording();
    put_file("jit-100.dump", input.data, input.size);
    read_recording("perf.data", choice);
}

/*
 * The input is three bytes that pick options, the size of the code in two more, the code, and a
 * trace of it. A seam at every PSB must change nothing in what is printed.
 */
#include "fuzz.h"

#define PICK(choice, options) (options)[(choice) % ARRAY_SIZE(options)]

/* Each model has errata of its own. */
static const char *const machines[] = {
    "--cpu 6/85/4 --tsc-art-ratio 100:1 --max-nonturbo-ratio 10 --mtc-period 3",
    "--cpu 6/61/4",
    "--cpu 6/78/3 --tsc-art-ratio 301:3 --mtc-period 9",
    "--cpu 6/92/9 --time-conv 31/1000000000/77",
    "--cpu 6/143/8 --max-nonturbo-ratio 24",
};

static const char *const settings[] = {
    "",
    "--noretcomp",
    "--filter 0x401004/0x20",
    "--stop 0x401010/0x10",
};

static const char *const views[] = {
    "script --itrace=e",
    "script --itrace=bxwpoIe -F +flags,+addr",
    "script --itrace=i1ie -F ip,insn,time --ns",
    "script --itrace=i7ig4l4e -F +brstack",
    "script --itrace=i10nsbye -F +ipc",
    "script --itrace=i3tcre -F +callindent",
    "script --itrace=iqe",
    "script --itrace=iqqe",
    "script --itrace=beZ",
    "script --itrace=beA --time 20%-70%",
    "profile --json",
    "check --json",
    "tail --instructions",
};

void fuzz_flow(struct cursor input)
{
    static const char config[] = "[intel-pt]\nmax-loops = 50\n";
    const char *machine = PICK(cursor_u8(&input), machines);
    const char *setting = PICK(cursor_u8(&input), settings);
    const char *view = PICK(cursor_u8(&input), views);
    uint16_t code_size = cursor_u16(&input);
    const uint8_t *code = cursor_bytes(&input, code_size);
    if (!code)
        return;

    put_file(".perfconfig", config, strlen(config));
    put_file("code", code, code_size);
    put_file("trace", code + code_size, cursor_left(&input));
    put_file("perf.data", "", 0);
    if (run_ptscope("import trace --image code:0x401000 %s %s", machine, setting).status != 0)
        return;

    struct outcome whole = run_ptscope("%s -i perf.data --jobs=1", view);
    struct outcome cut = run_ptscope("%s -i perf.data --jobs=1 --chunk-size=1", view);
    REQUIRE(cut.status == whole.status && cut.output_hash == whole.output_hash);
}

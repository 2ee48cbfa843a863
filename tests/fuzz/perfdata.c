/* The input is a perf.data, and then one byte that picks a command. */
#include "fuzz.h"

void read_recording(const char *name, uint8_t choice)
{
    static const char *const commands[] = {
        "script --jobs=1",
        "script --jobs=1 --itrace=i3ibxwpoIeg8l8 -F +flags,+addr,+insn,+ipc,+brstacksym,+srcline",
        "script --jobs=1 --insn-trace=disasm -F +srccode,+symoff",
        "script --jobs=1 --call-ret-trace --chunk-size=1 --ns",
        "script --jobs=1 --itrace=i1usGLe --show-mmap-events --show-task-events --show-lost-events",
        "script --jobs=1 --show-switch-events --show-text-poke-events --show-bpf-events",
        "script --jobs=1 --show-namespace-events --show-cgroup-events --show-round-events",
        "script --jobs=1 --itrace=bed+o+a --time 10%-60%",
        "script --header -I -D",
        "report --jobs=1 --itrace=i5igl",
        "report --stats",
        "inject --jobs=1 --itrace=i7ibl -o -",
        "profile --jobs=1 --json --chunk-size=1",
        "profile --jobs=1 --by line",
        "latency --jobs=1 main",
        "tail --jobs=1",
        "tail --jobs=1 --instructions --json",
        "power --jobs=1",
        "check --jobs=1",
        "export --jobs=1 --format chrome",
        "export --jobs=1 --format callgrind",
        "repair -o -",
        "evlist -v",
        "buildid-list --with-hits",
        "calls --jobs=1",
        "diff --jobs=1 --function main -i perf.data",
    };
    run_ptscope("%s -i %s", commands[choice % ARRAY_SIZE(commands)], name);
}

void fuzz_perfdata(struct cursor input)
{
    uint8_t choice = take_choice(&input);
    put_file("perf.data", input.data, input.size);
    read_recording("perf.data", choice);
}

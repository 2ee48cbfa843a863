/*
 * The fuzzer: one libFuzzer program that holds a target for each of our parsers. `--target=NAME`
 * picks one. Most targets put the input in a file and run commands on it in this process, so they
 * reach what a user reaches. Besides the sanitizers' findings, a broken property aborts.
 */
#ifndef PTSCOPE_TESTS_FUZZ_H
#define PTSCOPE_TESTS_FUZZ_H

#include "base/cursor.h"
#include "base/error.h"

void fuzz_bundle(struct cursor input);
void fuzz_config(struct cursor input);
void fuzz_events(struct cursor input);
void fuzz_flow(struct cursor input);
void fuzz_jitdump(struct cursor input);
void fuzz_packets(struct cursor input);
void fuzz_partial(struct cursor input);
void fuzz_perfdata(struct cursor input);

/* Stops with a finding unless the condition holds. */
#define REQUIRE(condition) ((condition) ? (void)0 : fail(#condition))
_Noreturn void fail(const char *property);

/* Destroys the error. */
bool succeeds(struct error *error);

/* Writes a file into the current folder, which is the fuzzer's own. */
void put_file(const char *name, const void *data, size_t size);

/* The program's main(). */
int ptscope_main(int argc, char **argv);

/* Standard output takes only so much, which also bounds the time of a trace that loops. */
struct outcome {
    int status;
    uint64_t output_hash;
};

/* The words of the command line are separated by spaces. */
struct outcome run_ptscope(const char *format, ...) PRINTF_LIKE(1, 2);

/* Runs one of many commands on the recording in a file. */
void read_recording(const char *name, uint8_t choice);

/* Takes the last byte off the input, so that the rest is a file as it stands. */
uint8_t take_choice(struct cursor *input);

#endif

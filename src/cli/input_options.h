/*
 * The options of every command that reads samples: which recording, where its binaries are, and
 * which samples to make of it. A command lists the groups that it takes among its own options,
 * and hands to input_options_take() whatever it does not know.
 */
#ifndef PTSCOPE_CLI_INPUT_OPTIONS_H
#define PTSCOPE_CLI_INPUT_OPTIONS_H

#include "cli/cli.h"
#include "samples/replay.h"

enum {
    OPTION_CHUNK_SIZE = 256,
    OPTION_DEMANGLE,
    OPTION_DSOS,
    OPTION_ITRACE,
    OPTION_JOBS,
    OPTION_KALLSYMS,
    OPTION_NO_DEMANGLE,
    OPTION_NO_ITRACE,
    OPTION_PID,
    OPTION_SYMFS,
    OPTION_TID,
    OPTION_TIME,
    FIRST_COMMAND_OPTION,
};

/* clang-format off */
#define INPUT_SHORT_OPTIONS "fi:k:v"
#define RECORDING_LONG_OPTIONS                                                                     \
    {"chunk-size", required_argument, NULL, OPTION_CHUNK_SIZE},                                    \
    {"demangle", no_argument, NULL, OPTION_DEMANGLE},                                              \
    {"force", no_argument, NULL, 'f'},                                                             \
    {"input", required_argument, NULL, 'i'},                                                       \
    {"jobs", required_argument, NULL, OPTION_JOBS},                                                \
    {"kallsyms", required_argument, NULL, OPTION_KALLSYMS},                                        \
    {"no-demangle", no_argument, NULL, OPTION_NO_DEMANGLE},                                        \
    {"symfs", required_argument, NULL, OPTION_SYMFS},                                              \
    {"verbose", no_argument, NULL, 'v'},                                                           \
    {"vmlinux", required_argument, NULL, 'k'}
#define INPUT_LONG_OPTIONS                                                                         \
    RECORDING_LONG_OPTIONS,                                                                        \
    {"itrace", optional_argument, NULL, OPTION_ITRACE},                                            \
    {"no-itrace", no_argument, NULL, OPTION_NO_ITRACE}

#define SELECTION_SHORT_OPTIONS "C:c:S:"
#define SELECTION_LONG_OPTIONS                                                                     \
    {"comms", required_argument, NULL, 'c'},                                                       \
    {"cpu", required_argument, NULL, 'C'},                                                         \
    {"dsos", required_argument, NULL, OPTION_DSOS},                                                \
    {"pid", required_argument, NULL, OPTION_PID},                                                  \
    {"symbols", required_argument, NULL, 'S'},                                                     \
    {"tid", required_argument, NULL, OPTION_TID},                                                  \
    {"time", required_argument, NULL, OPTION_TIME}
/* clang-format on */

struct input_options {
    const char *path;
    bool path_is_implied; /* There was no -i. */
    const char *times;
    const struct notes *notes;
    struct recording_options recording;
    struct sample_options samples; /* The command supplies its own default for `itrace`. */
    struct pipeline_options pipeline;
    struct pt_settings settings; /* They are read from the configuration on opening. */
    char *configured_cache;
    bool wants_notes_at_once; /* Otherwise those on binaries come at the end, in a fixed order. */
    bool defers_sigpipe;      /* It has blocked that signal. */
    bool is_configured;
    bool is_verbose;
};

void input_options_init(struct input_options *input);
void input_options_deinit(struct input_options *input);

/* Takes one of the options above, as getopt_long() returned it. */
MUST_USE struct error *input_options_take(struct input_options *input, int option);

/* Reads the configuration, opens the recording, and sets the selection's times against it. */
MUST_USE struct error *input_options_open(struct input_options *input,
                                          struct recording **recording);

/* For perf's commands, which count no gaps: notes those that no record and no packet tells of. */
MUST_USE struct error *input_options_note_missing(const struct input_options *input,
                                                  const struct recording *recording);

/* With --verbose, says how many chunks started from a guessed state, and how many were redone. */
void input_options_report(const struct input_options *input, const struct seam_counts *counts);

#endif

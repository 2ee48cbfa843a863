/*
 * What the commands that pass recordings share: their options, the loop over their inputs, and
 * what they must say of the trace. A command lists the groups of options that it takes among its
 * own, hands to question_take() whatever it does not know, and then calls question_ask().
 */
#ifndef PTSCOPE_CLI_QUESTION_H
#define PTSCOPE_CLI_QUESTION_H

#include "cli/input_options.h"
#include "cli/progress_line.h"
#include "render/terminal.h"

enum {
    OPTION_JSON = FIRST_COMMAND_OPTION,
    OPTION_PARTIAL,
    OPTION_SHARD,
    FIRST_QUESTION_OPTION, /* for the command's own */
};

/* clang-format off */
#define QUESTION_SHORT_OPTIONS INPUT_SHORT_OPTIONS "C:"
#define QUESTION_LONG_OPTIONS                                                                      \
    RECORDING_LONG_OPTIONS,                                                                        \
    {"cpu", required_argument, NULL, 'C'},                                                         \
    {"pid", required_argument, NULL, OPTION_PID},                                                  \
    {"tid", required_argument, NULL, OPTION_TID},                                                  \
    {"time", required_argument, NULL, OPTION_TIME}
#define JSON_LONG_OPTION {"json", no_argument, NULL, OPTION_JSON}
#define SHARD_LONG_OPTIONS                                                                         \
    {"partial", required_argument, NULL, OPTION_PARTIAL},                                          \
    {"shard", required_argument, NULL, OPTION_SHARD}

/* Lines for a command's help. Its own start their text in the same column. */
#define QUESTION_HELP                                                                              \
    "      --time RANGES      only this time; likewise --tid LIST, --pid LIST, -C, --cpu LIST\n"   \
    "      --symfs DIR        look for binaries under DIR; also --vmlinux and --kallsyms\n"        \
    "      --jobs N           threads to use (one for each CPU)\n"
#define ONE_INPUT_HELP                                                                             \
    "  -i, --input FILE       the recording (perf.data; - is standard input)\n"
#define SEVERAL_INPUTS_HELP                                                                        \
    "  -i, --input FILE       a recording (perf.data; - is standard input); repeat to add up\n"
#define JSON_HELP                                                                                  \
    "      --json             print JSON instead\n"
#define SHARD_HELP                                                                                 \
    "      --shard K/N        only the Kth of N parts of the recording, from 1\n"                  \
    "      --partial FILE     write a partial result, for 'ptscope merge'\n"
/* clang-format on */

enum question_inputs {
    ONE_INPUT,
    SEVERAL_INPUTS,
};

/* It must not move. */
struct question {
    struct input_options input;
    enum question_inputs inputs;
    VEC(const char *) paths;
    bool wants_json;
    struct shard shard;
    const char *partial; /* a path, or NULL */
    struct text part;    /* with that, the work writes here what it has made of each recording */

    struct text parts;

    struct terminal terminal; /* of standard output */
    struct progress_line progress;
    struct function_table *functions; /* made by question_ask() */
    struct pass_totals totals;        /* of all the recordings */
};

void question_init(enum question_inputs inputs, struct question *question);
void question_deinit(struct question *question);

/* Takes one of the options above, as getopt_long() returned it. */
MUST_USE struct error *question_take(struct question *question, int option);

/* Takes the words that are left after the options, each as -i would. */
MUST_USE struct error *question_take_arguments(struct question *question, int argc,
                                               char *const *argv);

/* Decodes one recording, and takes from it all that needs a dso: it is closed afterwards. */
typedef struct error *question_work(void *context, const struct recording *recording,
                                    const struct pass_options *options, struct pass_totals *totals);

/* Does the work on each recording in turn. */
MUST_USE struct error *question_ask(struct question *question, question_work *work, void *context);

/* With --partial, in place of question_ask(). `settings` are what a merge must know of it. */
MUST_USE struct error *question_ask_in_part(struct question *question, question_work *work,
                                            void *context, const char *command,
                                            const struct text *settings);

/* After the answer: a line on standard error if there were gaps, and one if time is modelled. */
void question_warn(const struct pass_totals *totals, bool shows_times);

#endif

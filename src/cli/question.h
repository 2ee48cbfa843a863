/*
 * What the commands that ask a question share: their options, the loop over their inputs, partial
 * results, and what they must say about the trace. A command lists the groups of options that it
 * takes among its own, hands those to question_take(), and then calls question_answer().
 */
#ifndef PTSCOPE_CLI_QUESTION_H
#define PTSCOPE_CLI_QUESTION_H

#include <pthread.h>

#include "analysis/pass/pass.h"
#include "analysis/pass/question.h"
#include "cli/input_options.h"
#include "render/answers.h"

/* A line on a terminal's standard error that shows how far a long job has come. It must not move. A
 * job may be several equal parts, each of which reports from 0 to its total. */
struct progress_line {
    struct progress progress; /* A pass reports to this. */
    struct notes notes;       /* These are like cli_notes, but erase the line first. */
    size_t part;
    size_t part_count;
    pthread_mutex_t lock;
    uint64_t next_drawing;
    bool is_shown;
};

/* Nothing shows in the first second. */
void progress_line_init(struct progress_line *line);

void progress_line_erase(struct progress_line *line);

enum {
    OPTION_JSON = FIRST_COMMAND_OPTION,
    OPTION_PARTIAL,
    OPTION_SHARD,
    FIRST_QUESTION_OPTION, /* A command numbers its own options from here. */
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

/* These are lines for a command's help. Its own must start their text in the same column. */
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

/* Joins a question's operations to the ways in which its answer is shown. */
struct question_type {
    const struct question_ops *ops;
    answer_writer *write_text;
    answer_writer *write_json;
    /* In place of those two, for an answer that is not text: writes it to a path, and warns. */
    struct error *(*write_file)(void *state, const struct answer_context *context,
                                const char *path);
    bool shows_times;    /* The user must be told if the software source kept the time. */
    bool shows_gaps;     /* The answer itself tells of gaps, so no warning does. */
    bool warns_if_empty; /* The answer does not make it plain that nothing ran. */
};

/* One asking of a question. It must not move. */
struct question {
    const struct question_type *type; /* NULL for a command that only uses question_ask(). */
    void *state;

    struct input_options input;
    VEC(const char *) paths;
    bool wants_json;
    struct shard shard;
    const char *partial; /* The path that --partial gave, or NULL. */

    struct terminal terminal; /* Describes standard output. */
    struct progress_line progress;
    bool has_opened;                  /* A recording has been opened. */
    struct function_table *functions; /* Made by question_ask(). */
    struct pass_totals totals;        /* Summed over all the recordings. */
    struct text answer;
};

/* `state` is the type's, all zeros but for defaults. question_deinit() destroys it too. */
void question_init(const struct question_type *type, void *state, struct question *question);
void question_deinit(struct question *question);

/* Takes one of the options above, as getopt_long() returned it. */
MUST_USE struct error *question_take(struct question *question, int option);

/* Takes a recording, as -i does. */
MUST_USE struct error *question_take_path(struct question *question, const char *path);

/* Takes the two recordings of a diff. Those that are not given have perf's usual names. */
MUST_USE struct error *question_take_two(struct question *question, const char *const *paths,
                                         size_t count);

/* Takes the words that are left after the options, each as -i would. */
MUST_USE struct error *question_take_arguments(struct question *question, int argc,
                                               char *const *argv);

/* Decodes one recording, and takes from it all that needs a dso: it is closed afterwards. */
typedef struct error *question_work(void *context, const struct recording *recording,
                                    const struct pass_options *options, struct pass_totals *totals);

/* Does the work on each recording in turn. */
MUST_USE struct error *question_ask(struct question *question, question_work *work, void *context);

/* Asks the question of each recording, and prints the answer or writes the partial result. */
MUST_USE struct error *question_answer(struct question *question);

/* Writes the answer that a question's state holds to `path`, where "-" is standard output. */
MUST_USE struct error *question_write_merged(struct question *question, const char *path);

/* Warns on standard error of gaps, and of the software source's time. Call it after the answer. */
void question_warn(const struct pass_totals *totals, bool shows_times);

#endif

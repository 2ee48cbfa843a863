/* Records a known workload in several ways, as a user would, and checks what comes back. */
#include "cli/selftest.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/file.h"
#include "base/output_file.h"
#include "base/path.h"
#include "event/sysfs.h"
#include "perfdata/description.h"
#include "record/kernel/features.h"

enum {
    OPTION_WORKLOAD = 256
};

enum {
    MOST_WORDS = 16,
    TIME_TOLERANCE_PERCENT = 2,
};

static const struct option long_options[] = {
    {"workload", required_argument, NULL, OPTION_WORKLOAD},
    {0},
};

static const char help[] =
    "usage: ptscope selftest\n"
    "\n"
    "Record a small known program in several ways, and check each trace. The report can be pasted\n"
    "into a bug. The status is 1 if a check fails.\n"
    "\n"
    "      --workload THREADS   only run that program, with 1 or 2 threads\n"
    "\n"
    "example: ptscope selftest\n";

enum expectation {
    EVERY_CALL,
    EVERY_CALL_OR_A_GAP,
    SOME_CALLS,
};

static const struct trial {
    const char *name;
    const char *options[4]; /* for `record` */
    enum expectation expectation;
    bool has_two_threads;
    bool has_filter;
    bool has_pebs;
    bool is_optional; /* A machine or a user may well lack it. */
} trials[] = {
    {"two threads", .has_two_threads = true},
    {"per thread", .options = {"--per-thread"}},
    {"small buffer", {"-m", ",4"}, .expectation = EVERY_CALL_OR_A_GAP},
    {"snapshot", {"--snapshot=e", "-m", ",32"}, .expectation = SOME_CALLS},
    {"cycle counts", {"-e", "intel_pt/cyc/u"}, EVERY_CALL_OR_A_GAP, .is_optional = true},
    {"address filter", .has_filter = true, .is_optional = true},
    {"all CPUs", {"-a"}, .is_optional = true},
    {"AUX samples",
     {"-e", "{intel_pt//u,branches/period=20000/u}", "--aux-sample=8192"},
     SOME_CALLS,
     .is_optional = true},
    {"PEBS via PT",
     {"-e", "{intel_pt//u,branches/aux-output,period=10007/uppp}"},
     .has_pebs = true,
     .is_optional = true},
};

struct tester {
    struct path program;
    struct path folder;
    struct path recording;
    struct path output_path; /* where the last command's standard output went */
    struct path errors_path;
    struct text output;
    struct text errors;
    int status;
};

/* What the workload says of itself, and then what the trace says of it. */
struct findings {
    uint64_t function;
    uint64_t least_ns;
    uint64_t most_ns;

    uint64_t calls;
    uint64_t span_ns;
    bool has_gaps;
    bool has_samples;
};

/* Runs ptscope with these words, and keeps its status and what it printed. */
static struct error *run_self(struct tester *tester, const char *const *words)
{
    const int flags = O_WRONLY | O_CREAT | O_TRUNC;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, tester->output_path.text, flags,
                                     0600);
    posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, tester->errors_path.text, flags,
                                     0600);
    pid_t child;
    int cause =
        posix_spawn(&child, tester->program.text, &actions, NULL, (char *const *)words, environ);
    posix_spawn_file_actions_destroy(&actions);
    if (cause || TEMP_FAILURE_RETRY(waitpid(child, &tester->status, 0)) < 0)
        return error_from_errno(cause ?: errno, "cannot run %s", tester->program.text);
    TRY(lines_read(tester->output_path.text, &tester->output));
    return lines_read(tester->errors_path.text, &tester->errors);
}

static struct error *record(struct tester *tester, const struct trial *trial)
{
    const char *words[MOST_WORDS] = {"ptscope", "record", "-qN", "-o", tester->recording.text};
    size_t count = 5;
    for (size_t i = 0; i < ARRAY_SIZE(trial->options) && trial->options[i]; i++)
        words[count++] = trial->options[i];
    struct text filter = {0};
    if (trial->has_filter) {
        selftest_write_filter(tester->program.text, &filter);
        words[count++] = text_string(&filter);
    }
    words[count++] = "--";
    words[count++] = tester->program.text;
    words[count++] = "selftest";
    words[count] = trial->has_two_threads ? "--workload=2" : "--workload=1";
    struct error *error = run_self(tester, words);
    text_deinit(&filter);
    return error;
}

static void count_calls(struct text *lines, struct findings *findings)
{
    uint64_t first = 0;
    size_t position = 0;
    for (char *line; (line = lines_next(lines, &position));) {
        uint64_t time = strtoull(line, &line, 10) * 1000000000;
        time += *line == '.' ? strtoull(line + 1, &line, 10) : 0;
        if (strtoull(line + strcspn(line, "0123456789abcdef"), NULL, 16) != findings->function)
            continue;
        first = findings->calls++ ? first : time;
        findings->span_ns = time - first;
    }
}

static struct error *read_trace(struct tester *tester, const struct trial *trial,
                                struct findings *findings)
{
    const char *file = tester->recording.text;
    char *next = (char *)text_string(&tester->output);
    findings->function = strtoull(next, &next, 10);
    findings->least_ns = strtoull(next, &next, 10);
    findings->most_ns = strtoull(next, &next, 10);

    TRY(run_self(tester, (const char *[]){"ptscope", "script", "-i", file, "--itrace=b", "--ns",
                                          "-Ftime,addr", NULL}));
    count_calls(&tester->output, findings);
    if (trial->has_pebs) {
        TRY(run_self(
            tester, (const char *[]){"ptscope", "script", "-i", file, "--itrace=o", "-Fip", NULL}));
        findings->has_samples = tester->output.size;
    }
    TRY(run_self(tester, (const char *[]){"ptscope", "check", file, NULL}));
    findings->has_gaps = tester->status;
    return NULL;
}

/* Returns what is wrong, or NULL. */
static const char *judge(const struct trial *trial, const struct findings *findings)
{
    uint64_t expected = (uint64_t)SELFTEST_CALLS << trial->has_two_threads;
    bool may_lack_calls = trial->expectation == SOME_CALLS ||
                          (trial->expectation == EVERY_CALL_OR_A_GAP && findings->has_gaps);
    if (!findings->calls || findings->calls > expected ||
        (findings->calls < expected && !may_lack_calls))
        return "the number of calls is wrong";
    if (trial->has_pebs && !findings->has_samples)
        return "the trace has no PEBS records";
    if (may_lack_calls || trial->has_two_threads)
        return NULL;
    bool is_timely =
        findings->span_ns * 100 >= findings->least_ns * (100 - TIME_TOLERANCE_PERCENT) &&
        findings->span_ns * 100 <= findings->most_ns * (100 + TIME_TOLERANCE_PERCENT);
    return is_timely ? NULL : "the trace's time is not the program's";
}

static void print_indented(struct text *text)
{
    size_t position = 0;
    for (const char *line; (line = lines_next(text, &position));)
        printf("    %s\n", line);
}

static struct error *run_trial(struct tester *tester, const struct trial *trial, bool *has_failed)
{
    remove_output(tester->recording.text);
    TRY(record(tester, trial));
    if (tester->status) {
        bool is_refusal = WIFEXITED(tester->status) && trial->is_optional;
        printf("%-16s%s\n", trial->name, is_refusal ? "not available" : "FAILED: no recording");
        print_indented(&tester->errors);
        *has_failed |= !is_refusal;
        return NULL;
    }
    struct findings findings = {0};
    TRY(read_trace(tester, trial, &findings));
    const char *fault = judge(trial, &findings);
    printf("%-16s%s%s: %" PRIu64 " calls in %" PRIu64 " us%s\n", trial->name,
           fault ? "FAILED, " : "ok", fault ?: "", findings.calls, findings.span_ns / 1000,
           findings.has_gaps ? ", with gaps" : "");
    if (fault)
        print_indented(&tester->output);
    *has_failed |= fault != NULL;
    return NULL;
}

static struct error *describe_machine(struct tester *tester)
{
    struct perf_host host = {0};
    struct path pmu;
    perf_host_describe(&host);
    printf("ptscope " PTSCOPE_VERSION " on Linux %s, %" PRIu32 " CPUs: %s (%s)\n", host.os_release,
           host.cpus_online, host.cpu_description, host.cpuid);
    printf("%s, with perf_event_paranoid %" PRId64 "\n", geteuid() ? "An ordinary user" : "Root",
           sysfs_number(PARANOID_PATH, 2));
    if (access(path_format(&pmu, "%s/bus/event_source/devices/intel_pt", sysfs_root()), F_OK) !=
        0) {
        puts("This machine has no Intel PT, so only the software source is tested.\n");
        return NULL;
    }
    TRY(run_self(tester, (const char *[]){"ptscope", "list", "intel_pt", NULL}));
    print_indented(&tester->output);
    putchar('\n');
    return NULL;
}

static struct error *run_trials(struct tester *tester, bool *has_failed)
{
    TRY(describe_machine(tester));
    for (size_t i = 0; i < ARRAY_SIZE(trials); i++) {
        TRY(run_trial(tester, &trials[i], has_failed));
        fflush(stdout);
    }
    return NULL;
}

static struct error *test_recorder(bool *has_failed)
{
    struct tester tester = {0};
    if (!realpath("/proc/self/exe", tester.program.text))
        return error_from_errno(errno, "cannot find ptscope's own file");
    path_format(&tester.folder, "%s/ptscope-selftest-XXXXXX", getenv("TMPDIR") ?: "/tmp");
    if (!mkdtemp(tester.folder.text))
        return error_from_errno(errno, "cannot create %s", tester.folder.text);
    path_format(&tester.recording, "%s/perf.data", tester.folder.text);
    path_format(&tester.output_path, "%s/output", tester.folder.text);
    path_format(&tester.errors_path, "%s/errors", tester.folder.text);

    struct error *error = run_trials(&tester, has_failed);
    remove_output(tester.recording.text);
    unlink(tester.output_path.text);
    unlink(tester.errors_path.text);
    rmdir(tester.folder.text);
    text_deinit(&tester.output);
    text_deinit(&tester.errors);
    return error;
}

static struct error *parse_arguments(int argc, char **argv, uint64_t *threads)
{
    while (getopt_long(argc, argv, "", long_options, NULL) != -1)
        TRY(cli_parse_number("--workload", optarg, 1, 2, threads));
    return cli_expect_no_arguments(argc, argv);
}

static int run(int argc, char **argv)
{
    uint64_t threads = 0;
    int status = cli_usage_error(parse_arguments(argc, argv, &threads));
    if (status != EXIT_OK)
        return status;
    if (threads)
        return selftest_run_workload((unsigned)threads);
    bool has_failed = false;
    /* An ignored SIGCHLD would leave the commands without a status. */
    signal(SIGCHLD, SIG_DFL);
    status = cli_finish(test_recorder(&has_failed));
    return status == EXIT_OK && has_failed ? EXIT_FAILED : status;
}

const struct command selftest_command = {
    .name = "selftest",
    .summary = "check the recorder on this machine",
    .help = help,
    .short_options = "",
    .long_options = long_options,
    .run = run,
};

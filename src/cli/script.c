#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/cli.h"
#include "output/dump.h"
#include "output/script/script.h"

/* perf's width for a binary's name under --call-trace. */
enum {
    CALL_TRACE_DSO_WIDTH = 50
};

enum {
    OPTION_CALL_RET_TRACE = 256,
    OPTION_CALL_TRACE,
    OPTION_CHUNK_SIZE,
    OPTION_DEMANGLE,
    OPTION_INSN_TRACE,
    OPTION_ITRACE,
    OPTION_JOBS,
    OPTION_KALLSYMS,
    OPTION_MAX_STACK,
    OPTION_NO_DEMANGLE,
    OPTION_NO_ITRACE,
    OPTION_NS,
    OPTION_PID,
    OPTION_SYMFS,
    OPTION_TID,
    OPTION_TIME,
};

static const char short_options[] = ":C:DF:Gfhi:k:v";

static const struct option long_options[] = {
    {"call-ret-trace", no_argument, NULL, OPTION_CALL_RET_TRACE},
    {"call-trace", no_argument, NULL, OPTION_CALL_TRACE},
    {"chunk-size", required_argument, NULL, OPTION_CHUNK_SIZE},
    {"cpu", required_argument, NULL, 'C'},
    {"demangle", no_argument, NULL, OPTION_DEMANGLE},
    {"dump-raw-trace", no_argument, NULL, 'D'},
    {"fields", required_argument, NULL, 'F'},
    {"force", no_argument, NULL, 'f'},
    {"help", no_argument, NULL, 'h'},
    {"hide-call-graph", no_argument, NULL, 'G'},
    {"input", required_argument, NULL, 'i'},
    {"insn-trace", no_argument, NULL, OPTION_INSN_TRACE},
    {"itrace", optional_argument, NULL, OPTION_ITRACE},
    {"jobs", required_argument, NULL, OPTION_JOBS},
    {"kallsyms", required_argument, NULL, OPTION_KALLSYMS},
    {"max-stack", required_argument, NULL, OPTION_MAX_STACK},
    {"no-demangle", no_argument, NULL, OPTION_NO_DEMANGLE},
    {"no-itrace", no_argument, NULL, OPTION_NO_ITRACE},
    {"ns", no_argument, NULL, OPTION_NS},
    {"pid", required_argument, NULL, OPTION_PID},
    {"symfs", required_argument, NULL, OPTION_SYMFS},
    {"tid", required_argument, NULL, OPTION_TID},
    {"time", required_argument, NULL, OPTION_TIME},
    {"verbose", no_argument, NULL, 'v'},
    {"vmlinux", required_argument, NULL, 'k'},
    {0},
};

static const char help[] =
    "usage: ptscope script [OPTION]...\n"
    "\n"
    "Decode a recording and print its samples, as perf script does.\n"
    "\n"
    "  -i, --input FILE       the recording (perf.data; - is standard input)\n"
    "      --itrace[=WHAT]    what to make of the trace: i instructions (i1i each, i100us),\n"
    "                         b branches, c calls, r returns, p power, w ptwrite, o PEBS,\n"
    "                         e errors, g call chains, l last branches, and more\n"
    "      --no-itrace        leave the trace undecoded\n"
    "      --call-trace       calls, indented by depth\n"
    "      --call-ret-trace   calls and returns\n"
    "      --insn-trace       every instruction, with its bytes\n"
    "  -F, --fields LIST      the fields to show, or changes such as +flags,-dso\n"
    "      --ns               times to the nanosecond\n"
    "  -G, --hide-call-graph  no recorded call chains\n"
    "      --max-stack N      at most N frames of a call chain\n"
    "      --time RANGES      only START,STOP in seconds, or a part such as 10%/2\n"
    "  -C, --cpu LIST         only these CPUs; likewise --pid LIST and --tid LIST\n"
    "      --symfs DIR        look for binaries under DIR\n"
    "  -k, --vmlinux FILE     the kernel's code and symbols\n"
    "      --kallsyms FILE    the kernel's symbols\n"
    "      --no-demangle      C++ names as they are in the binary\n"
    "  -D, --dump-raw-trace   the records and packets, undecoded\n"
    "      --jobs N           threads to use (one for each CPU)\n"
    "      --chunk-size BYTES trace for each thread to take; 1 puts a seam at every PSB\n"
    "  -v, --verbose          say how many chunks had to be redone\n"
    "\n"
    "example: ptscope script --itrace=be -F +flags --ns\n";

struct request {
    const char *input;
    const char *times;
    struct recording_options recording;
    struct script_options script;
    bool dumps;
    bool is_verbose;
    bool wants_help;
};

static struct error *apply_preset(struct script_options *script, const char *fields,
                                  const char *letters)
{
    script->nanoseconds = true;
    TRY(field_choice_parse(&script->fields, fields));
    return itrace_parse(letters, &script->samples.itrace);
}

static struct error *parse_count(const char *option, uint64_t most, unsigned *count)
{
    uint64_t value;
    TRY(cli_parse_number(option, optarg, 1, most, &value));
    *count = (unsigned)value;
    return NULL;
}

/* Returns false if the option is of another kind. */
static bool take_plain_option(struct request *request, int option)
{
    switch (option) {
    case 'i':
        request->input = optarg;
        return true;
    case 'k':
        request->recording.vmlinux = optarg;
        return true;
    case OPTION_KALLSYMS:
        request->recording.kallsyms = optarg;
        return true;
    case OPTION_SYMFS:
        request->recording.symfs = optarg;
        return true;
    case OPTION_DEMANGLE:
    case OPTION_NO_DEMANGLE:
        request->recording.keep_mangled_names = option == OPTION_NO_DEMANGLE;
        return true;
    case OPTION_TIME:
        request->times = optarg;
        return true;
    case OPTION_NO_ITRACE:
        request->script.samples.itrace = (struct itrace){.is_set = true, .is_off = true};
        return true;
    case OPTION_NS:
        request->script.nanoseconds = true;
        return true;
    case 'G':
        request->script.hides_call_chains = true;
        return true;
    case 'D':
        request->dumps = true;
        return true;
    case 'v':
        request->is_verbose = true;
        return true;
    case 'h':
        request->wants_help = true;
        return true;
    default:
        /* perf needs -f to read another user's file; we never ask who owns it. */
        return option == 'f';
    }
}

static struct error *take_option(struct request *request, int option, char **argv)
{
    struct script_options *script = &request->script;
    struct selection *selection = &script->samples.selection;
    switch (option) {
    case 'F':
        return field_choice_parse(&script->fields, optarg);
    case OPTION_ITRACE:
        return itrace_parse(optarg, &script->samples.itrace);
    case OPTION_CALL_TRACE:
        script->dso_width = CALL_TRACE_DSO_WIDTH;
        return apply_preset(script, "-ip,-addr,-event,-period,+callindent", "cewp");
    case OPTION_CALL_RET_TRACE:
        return apply_preset(script, "-ip,-addr,-event,-period,+callindent,+flags", "crewp");
    case OPTION_INSN_TRACE:
        return apply_preset(script, "+insn,-event,-period", "i0nse");
    case 'C':
        return id_list_parse(optarg, &selection->cpus);
    case OPTION_PID:
        return id_list_parse(optarg, &selection->pids);
    case OPTION_TID:
        return id_list_parse(optarg, &selection->tids);
    case OPTION_MAX_STACK:
        return parse_count("--max-stack", INT32_MAX, &script->max_stack);
    case OPTION_JOBS:
        return parse_count("--jobs", MAX_WORKERS, &script->replay.workers);
    case OPTION_CHUNK_SIZE:
        return cli_parse_number("--chunk-size", optarg, 1, UINT32_MAX, &script->replay.chunk_size);
    default:
        return take_plain_option(request, option) ? NULL : cli_option_error(option, argv);
    }
}

static struct error *parse_arguments(int argc, char **argv, struct request *request)
{
    field_choice_init(&request->script.fields);
    request->script.replay.workers = MIN(available_cpus(), (unsigned)MAX_WORKERS);
    for (int option; (option = getopt_long(argc, argv, short_options, long_options, NULL)) != -1;)
        TRY(take_option(request, option, argv));
    if (optind < argc)
        return error_create("unexpected argument '%s'; a recording is given with -i", argv[optind]);

    struct itrace *itrace = &request->script.samples.itrace;
    return itrace->is_set ? NULL : itrace_parse(NULL, itrace);
}

static struct error *dump(const struct request *request)
{
    struct perf_file *file;
    TRY(perf_file_open(request->input, &cli_notes, &file));
    struct error *error = dump_file(file, STDOUT_FILENO);
    perf_file_destroy(file);
    return error;
}

static struct error *print_samples(struct request *request, const struct recording *recording)
{
    if (request->times)
        TRY(selection_parse_times(request->times, recording, &request->script.samples.selection));
    struct feed_counts counts;
    TRY(script_write(recording, &request->script, &cli_notes, STDOUT_FILENO, &counts));
    if (request->is_verbose) {
        notes_add(&cli_notes, "%" PRIu64 " chunks began from a guess, and %" PRIu64 " were redone",
                  counts.guesses, counts.redone);
    }
    return NULL;
}

static struct error *decode(struct request *request)
{
    struct recording *recording;
    TRY(pt_settings_load(&cli_notes, &request->script.settings));
    TRY(recording_open(request->input, &request->recording, &cli_notes, &recording));
    struct error *error = print_samples(request, recording);
    recording_destroy(recording);
    return error;
}

int command_script(int argc, char **argv)
{
    struct request request = {.input = "perf.data"};
    int status = cli_usage_error(parse_arguments(argc, argv, &request));
    if (status == EXIT_OK && request.wants_help)
        fputs(help, stdout);
    else if (status == EXIT_OK)
        status = cli_finish(request.dumps ? dump(&request) : decode(&request));
    selection_deinit(&request.script.samples.selection);
    return status;
}

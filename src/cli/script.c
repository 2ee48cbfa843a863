#include <getopt.h>
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "cli/cli.h"
#include "cli/input_options.h"
#include "output/dump.h"
#include "output/script/script.h"

/* perf's width for a binary's name under --call-trace. */
enum {
    CALL_TRACE_DSO_WIDTH = 50
};

enum {
    OPTION_CALL_RET_TRACE = FIRST_COMMAND_OPTION,
    OPTION_CALL_TRACE,
    OPTION_INSN_TRACE,
    OPTION_MAX_STACK,
    OPTION_NS,
};

static const char short_options[] = ":DF:Gh" INPUT_SHORT_OPTIONS SELECTION_SHORT_OPTIONS;

static const struct option long_options[] = {
    INPUT_LONG_OPTIONS,
    SELECTION_LONG_OPTIONS,
    {"call-ret-trace", no_argument, NULL, OPTION_CALL_RET_TRACE},
    {"call-trace", no_argument, NULL, OPTION_CALL_TRACE},
    {"dump-raw-trace", no_argument, NULL, 'D'},
    {"fields", required_argument, NULL, 'F'},
    {"help", no_argument, NULL, 'h'},
    {"hide-call-graph", no_argument, NULL, 'G'},
    {"insn-trace", no_argument, NULL, OPTION_INSN_TRACE},
    {"max-stack", required_argument, NULL, OPTION_MAX_STACK},
    {"ns", no_argument, NULL, OPTION_NS},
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
    struct input_options input;
    struct script_options script;
    bool dumps;
    bool wants_help;
};

static struct error *apply_preset(struct request *request, const char *fields, const char *letters)
{
    request->script.nanoseconds = true;
    TRY(field_choice_parse(&request->script.fields, fields));
    return itrace_parse(letters, &request->input.samples.itrace);
}

static struct error *take_option(struct request *request, int option, char **argv)
{
    struct script_options *script = &request->script;
    uint64_t value;
    switch (option) {
    case 'F':
        return field_choice_parse(&script->fields, optarg);
    case OPTION_CALL_TRACE:
        script->dso_width = CALL_TRACE_DSO_WIDTH;
        return apply_preset(request, "-ip,-addr,-event,-period,+callindent", "cewp");
    case OPTION_CALL_RET_TRACE:
        return apply_preset(request, "-ip,-addr,-event,-period,+callindent,+flags", "crewp");
    case OPTION_INSN_TRACE:
        return apply_preset(request, "+insn,-event,-period", "i0nse");
    case OPTION_MAX_STACK:
        TRY(cli_parse_number("--max-stack", optarg, 1, INT32_MAX, &value));
        script->max_stack = (unsigned)value;
        return NULL;
    case OPTION_NS:
        script->nanoseconds = true;
        return NULL;
    case 'G':
        script->hides_call_chains = true;
        return NULL;
    case 'D':
        request->dumps = true;
        return NULL;
    case 'h':
        request->wants_help = true;
        return NULL;
    default:
        return input_options_take(&request->input, option, argv);
    }
}

static struct error *parse_arguments(int argc, char **argv, struct request *request)
{
    field_choice_init(&request->script.fields);
    for (int option; (option = getopt_long(argc, argv, short_options, long_options, NULL)) != -1;)
        TRY(take_option(request, option, argv));
    if (optind < argc)
        return error_create("unexpected argument '%s'; a recording is given with -i", argv[optind]);

    struct itrace *itrace = &request->input.samples.itrace;
    return itrace->is_set ? NULL : itrace_parse(NULL, itrace);
}

static struct error *dump(const struct request *request)
{
    struct perf_file *file;
    TRY(perf_file_open(request->input.path, &cli_notes, &file));
    struct error *error = dump_file(file, STDOUT_FILENO);
    perf_file_destroy(file);
    return error;
}

static struct error *decode(struct request *request)
{
    struct recording *recording;
    TRY(input_options_open(&request->input, &recording));
    request->script.samples = request->input.samples;
    request->script.replay = request->input.replay;
    request->script.settings = request->input.settings;
    struct feed_counts counts;
    struct error *error =
        script_write(recording, &request->script, &cli_notes, STDOUT_FILENO, &counts);
    if (!error)
        input_options_report(&request->input, &counts);
    recording_destroy(recording);
    return error;
}

int command_script(int argc, char **argv)
{
    struct request request = {0};
    input_options_init(&request.input);
    int status = cli_usage_error(parse_arguments(argc, argv, &request));
    if (status == EXIT_OK && request.wants_help)
        fputs(help, stdout);
    else if (status == EXIT_OK)
        status = cli_finish(request.dumps ? dump(&request) : decode(&request));
    input_options_deinit(&request.input);
    return status;
}

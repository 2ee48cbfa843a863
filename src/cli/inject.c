#include "rewrite/inject/inject.h"
#include "cli/input_options.h"

enum {
    OPTION_STRIP = FIRST_COMMAND_OPTION
};

static const char short_options[] = "jo:" INPUT_SHORT_OPTIONS;

static const struct option long_options[] = {
    INPUT_LONG_OPTIONS,
    {"jit", no_argument, NULL, 'j'},
    {"output", required_argument, NULL, 'o'},
    {"strip", no_argument, NULL, OPTION_STRIP},
    {0},
};

static const char help[] =
    "usage: ptscope inject [OPTION]...\n"
    "\n"
    "Rewrite a recording for tools that cannot decode a trace or read a jitdump.\n"
    "\n"
    "  -i, --input FILE     the recording (standard input)\n"
    "  -o, --output FILE    the new one (standard output)\n"
    "      --itrace[=WHAT]  replace the trace with these samples; see 'ptscope script --help'\n"
    "      --strip          keep no events but those of --itrace\n"
    "  -j, --jit            write an ELF file for each function of a jitdump, and map it\n"
    "      --symfs DIR      look for binaries under DIR\n"
    "  -k, --vmlinux FILE   the kernel's code and symbols\n"
    "      --kallsyms FILE  the kernel's symbols\n"
    "      --jobs N         threads to use (one for each CPU)\n"
    "\n"
    "example: ptscope inject -i perf.data -o samples.data --itrace=i100usle --strip\n";

struct request {
    struct input_options input;
    struct inject_options inject;
};

static struct error *take_option(struct request *request, int option)
{
    switch (option) {
    case 'o':
        request->inject.path = optarg;
        return NULL;
    case 'j':
        request->inject.converts_jit = true;
        return NULL;
    case OPTION_STRIP:
        request->inject.strips = true;
        return NULL;
    case OPTION_ITRACE:
        return itrace_parse(optarg ? optarg : "ibxwpoIe", &request->input.samples.itrace);
    default:
        return input_options_take(&request->input, option);
    }
}

static struct error *parse_arguments(int argc, char **argv, struct request *request)
{
    request->input.path = request->inject.path = "-";
    request->input.path_is_implied = false;
    for (int option; (option = getopt_long(argc, argv, short_options, long_options, NULL)) != -1;)
        TRY(take_option(request, option));

    const struct itrace *itrace = &request->input.samples.itrace;
    if (request->inject.strips && (!itrace->is_set || itrace->is_off))
        return error_create("--strip needs --itrace");
    if (itrace->log)
        return error_create("--itrace=d is for 'ptscope script'");
    TRY(cli_spare_terminal(request->inject.path, "-o"));
    return cli_expect_no_arguments(argc, argv);
}

static struct error *inject(struct request *request)
{
    struct recording *recording;
    request->input.recording.file.is_thorough =
        true; /* The new file lists them before its records. */
    TRY(input_options_open(&request->input, &recording));
    request->inject.itrace = request->input.samples.itrace;
    request->inject.pipeline = request->input.pipeline;
    request->inject.settings = request->input.settings;

    struct seam_counts counts = {0};
    struct error *error = inject_write(recording, &request->inject, &cli_notes, &counts);
    if (!error)
        input_options_report(&request->input, &counts);
    recording_destroy(recording);
    return error;
}

static int run(int argc, char **argv)
{
    struct request request = {0};
    input_options_init(&request.input);
    int status = cli_usage_error(parse_arguments(argc, argv, &request));
    if (status == EXIT_OK)
        status = cli_finish(inject(&request));
    input_options_deinit(&request.input);
    return status;
}

const struct command inject_command = {
    .name = "inject",
    .summary = "rewrite a recording with samples in place of its trace",
    .help = help,
    .short_options = short_options,
    .long_options = long_options,
    .run = run,
};

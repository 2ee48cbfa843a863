#include "rewrite/bundle.h"

#include "cli/input_options.h"

enum {
    OPTION_NO_SOURCE = FIRST_COMMAND_OPTION,
    OPTION_WITH_ARGUMENTS,
};

static const char short_options[] = "fi:k:o:q";

static const struct option long_options[] = {
    {"force", no_argument, NULL, 'f'},
    {"input", required_argument, NULL, 'i'},
    {"kallsyms", required_argument, NULL, OPTION_KALLSYMS},
    {"no-source", no_argument, NULL, OPTION_NO_SOURCE},
    {"output", required_argument, NULL, 'o'},
    {"quiet", no_argument, NULL, 'q'},
    {"symfs", required_argument, NULL, OPTION_SYMFS},
    {"vmlinux", required_argument, NULL, 'k'},
    {"with-arguments", no_argument, NULL, OPTION_WITH_ARGUMENTS},
    {0},
};

static const char help[] =
    "usage: ptscope bundle -o FILE [OPTION]... [RECORDING]\n"
    "\n"
    "Pack a recording with its binaries, debug info and source files into a tar archive.\n"
    "Every command takes that through -i, on any machine.\n"
    "\n"
    "  -i, --input FILE     the recording (perf.data; - is standard input)\n"
    "  -o, --output FILE    the bundle; compressed if it ends in .gz, .zst, .xz or .bz2\n"
    "      --no-source      leave out the source files\n"
    "      --with-arguments keep the traced command's arguments, which may be secret\n"
    "  -q, --quiet          do not say what was packed\n"
    "      --symfs DIR      look for binaries under DIR\n"
    "  -k, --vmlinux FILE   the kernel's code and symbols\n"
    "      --kallsyms FILE  the kernel's symbols\n"
    "\n"
    "example: ptscope bundle -o crash.tar.zst\n";

struct request {
    struct input_options input;
    struct bundle_options bundle;
    const char *output;
    bool is_quiet;
};

static struct error *parse_arguments(int argc, char **argv, struct request *request)
{
    const char *path = NULL;
    for (int option; (option = getopt_long(argc, argv, short_options, long_options, NULL)) != -1;) {
        if (option == 'o')
            request->output = optarg;
        else if (option == 'i')
            path = optarg;
        else if (option == 'q')
            request->is_quiet = true;
        else if (option == OPTION_NO_SOURCE)
            request->bundle.omits_sources = true;
        else if (option == OPTION_WITH_ARGUMENTS)
            request->bundle.keeps_arguments = true;
        else
            TRY(input_options_take(&request->input, option));
    }
    TRY(cli_take_recording(argc, argv, &path));
    if (path) {
        request->input.path = path;
        request->input.path_is_implied = false;
    }
    if (!request->output)
        return error_create("name the bundle with -o FILE");
    return cli_spare_terminal(request->output, "-o");
}

static struct error *open_and_write(struct request *request, struct output_file *file,
                                    struct bundle_totals *totals)
{
    struct recording *recording;
    TRY(input_options_open(&request->input, &recording));
    request->bundle.settings = request->input.settings;
    struct error *error = bundle_write(recording, &request->bundle, file, totals);
    recording_destroy(recording);
    return error;
}

/* Says what was packed, since the user may send the bundle on and it can hold private files. */
static void describe(const struct bundle_options *options, const struct bundle_totals *totals)
{
    struct text line = {0};
    text_printf(&line, "packed %zu files, %.1f MB: the recording; binaries: %zu", totals->files,
                (double)totals->bytes / 1e6, totals->binaries);
    if (totals->has_generated_code)
        text_add_string(&line, "; generated code");
    if (totals->has_kernel_addresses)
        text_add_string(&line, "; the kernel's addresses");
    if (totals->has_sampled_memory)
        text_add_string(&line, "; the program's data in samples, which may be secret");
    if (totals->source_files)
        text_printf(&line, "; source files: %zu, which --no-source leaves out",
                    totals->source_files);
    if (totals->had_arguments) {
        text_add_string(&line, options->keeps_arguments
                                   ? "; the command's arguments"
                                   : "; not the command's arguments, which --with-arguments keeps");
    }
    notes_add(&cli_notes, "%s", text_string(&line));
    text_deinit(&line);
}

static struct error *bundle(struct request *request)
{
    struct output_file file;
    struct bundle_totals totals = {0};
    struct error *error =
        output_file_init_as(request->output, (struct output_policy){.type = FILE_BUNDLE}, &file);
    TRY(output_file_finish(&file, error ?: open_and_write(request, &file, &totals)));
    if (!request->is_quiet)
        describe(&request->bundle, &totals);
    return NULL;
}

static int run(int argc, char **argv)
{
    struct request request = {0};
    input_options_init(&request.input);
    int status = cli_usage_error(parse_arguments(argc, argv, &request));
    if (status == EXIT_OK)
        status = cli_finish(bundle(&request));
    input_options_deinit(&request.input);
    return status;
}

const struct command bundle_command = {
    .name = "bundle",
    .summary = "pack a recording with its binaries, to read it anywhere",
    .help = help,
    .short_options = short_options,
    .long_options = long_options,
    .run = run,
};

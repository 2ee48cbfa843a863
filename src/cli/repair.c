#include <stdlib.h>

#include "cli/cli.h"
#include "rewrite/repair.h"

static const char short_options[] = "fi:o:";

static const struct option long_options[] = {
    {"force", no_argument, NULL, 'f'},
    {"input", required_argument, NULL, 'i'},
    {"output", required_argument, NULL, 'o'},
    {0},
};

static const char help[] =
    "usage: ptscope repair [OPTION]... [RECORDING]\n"
    "\n"
    "Copy what is intact of a cut, killed or damaged recording to a file that stock perf reads.\n"
    "\n"
    "  -i, --input FILE    the recording (perf.data; - is standard input), which is not changed\n"
    "  -o, --output FILE   the copy (the recording's name with .repaired; - is standard output)\n"
    "\n"
    "example: ptscope repair -i perf.data -o fixed.data\n";

struct request {
    const char *input;
    const char *output;
};

static struct error *parse_arguments(int argc, char **argv, struct request *request)
{
    for (int option; (option = getopt_long(argc, argv, short_options, long_options, NULL)) != -1;) {
        request->input = option == 'i' ? optarg : request->input;
        request->output = option == 'o' ? optarg : request->output;
    }
    TRY(cli_take_recording(argc, argv, &request->input));
    request->input = request->input ?: cli_default_input();
    return request->output ? cli_spare_terminal(request->output, "-o") : NULL;
}

static struct error *repair(const char *input, const char *output)
{
    struct perf_file *file;
    TRY(perf_file_open_with(input, (struct perf_file_options){.is_thorough = true}, &cli_notes,
                            &file));
    struct error *error = repair_write(file, output, &cli_notes);
    if (!error) {
        notes_add(&cli_notes, "wrote %s%s", strcmp(output, "-") ? output : "standard output",
                  file->damage_count ? "" : "; no damage was found");
    }
    perf_file_destroy(file);
    return error;
}

static char *default_output(const char *input)
{
    if (strcmp(input, "-") == 0)
        input = "perf.data";
    int length = (int)strlen(input);
    while (length > 1 && input[length - 1] == '/')
        length--;
    return format_string("%.*s.repaired", length, input);
}

static int run(int argc, char **argv)
{
    struct request request = {0};
    int status = cli_usage_error(parse_arguments(argc, argv, &request));
    if (status != EXIT_OK)
        return status;
    char *output = request.output ? strdup(request.output) : default_output(request.input);
    status = cli_finish(output ? repair(request.input, output) : error_no_memory());
    free(output);
    return status;
}

const struct command repair_command = {
    .name = "repair",
    .summary = "copy what is intact of a damaged recording, for stock perf",
    .help = help,
    .short_options = short_options,
    .long_options = long_options,
    .run = run,
};

#include <stdio.h>

#include "cli/cli.h"
#include "image/binary.h"
#include "image/kernel_image.h"
#include "perf/header/header.h"

static const char short_options[] = "Hfi:kv";

static const struct option long_options[] = {
    {"force", no_argument, NULL, 'f'},     {"input", required_argument, NULL, 'i'},
    {"kernel", no_argument, NULL, 'k'},    {"verbose", no_argument, NULL, 'v'},
    {"with-hits", no_argument, NULL, 'H'}, {0},
};

static const char help[] =
    "usage: ptscope buildid-list [OPTION]...\n"
    "\n"
    "List the build ids of a recording's binaries.\n"
    "\n"
    "  -i, --input FILE   the recording (perf.data; - is standard input), or an ELF file\n"
    "  -H, --with-hits    only the binaries that have samples\n"
    "  -k, --kernel       the running kernel's build id instead\n"
    "\n"
    "example: ptscope buildid-list -i perf.data --with-hits\n";

struct request {
    const char *input;
    bool only_hits;
    bool wants_kernel;
};

static struct error *parse_arguments(int argc, char **argv, struct request *request)
{
    for (int option; (option = getopt_long(argc, argv, short_options, long_options, NULL)) != -1;) {
        request->input = option == 'i' ? optarg : request->input;
        request->only_hits |= option == 'H';
        request->wants_kernel |= option == 'k';
    }
    return cli_expect_no_arguments(argc, argv);
}

static struct error *print_id(struct build_id id, const char *owner)
{
    if (!id.size)
        return error_create("%s has no build id that can be read", owner);
    puts(build_id_to_text(&id).hex);
    return NULL;
}

static struct error *list_recorded(const struct request *request)
{
    struct recording *recording;
    TRY(recording_open(request->input, NULL, &cli_notes, &recording));
    struct text out = {0};
    build_ids_write(&out, recording, request->only_hits);
    recording_destroy(recording);
    return cli_print(&out);
}

static struct error *list(const struct request *request)
{
    if (request->wants_kernel)
        return print_id(host_kernel_id(), "the running kernel");

    /* If this is no binary, it is tried as a recording, which gives the better error. */
    struct binary binary;
    error_destroy(binary_open(request->input, &(struct build_id){0}, &binary));
    bool is_elf = binary.elf;
    struct build_id id = binary_build_id(&binary);
    binary_close(&binary);
    return is_elf ? print_id(id, request->input) : list_recorded(request);
}

static int run(int argc, char **argv)
{
    struct request request = {.input = cli_default_input()};
    int status = cli_usage_error(parse_arguments(argc, argv, &request));
    if (status == EXIT_OK)
        status = cli_finish(list(&request));
    return status;
}

const struct command buildid_list_command = {
    .name = "buildid-list",
    .summary = "list the build ids of a recording's binaries",
    .help = help,
    .short_options = short_options,
    .long_options = long_options,
    .run = run,
};

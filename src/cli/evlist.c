#include "cli/cli.h"
#include "perf/header/header.h"
#include "perfdata/file.h"

static const char short_options[] = "Ffgi:v";

static const struct option long_options[] = {
    {"force", no_argument, NULL, 'f'},   {"freq", no_argument, NULL, 'F'},
    {"group", no_argument, NULL, 'g'},   {"input", required_argument, NULL, 'i'},
    {"verbose", no_argument, NULL, 'v'}, {0},
};

static const char help[] = "usage: ptscope evlist [OPTION]...\n"
                           "\n"
                           "List a recording's events.\n"
                           "\n"
                           "  -i, --input FILE   the recording (perf.data; - is standard input)\n"
                           "  -v, --verbose      with every field of their attrs that is set\n"
                           "  -F, --freq         with their sampling frequency or period\n"
                           "  -g, --group        a line for each group\n"
                           "\n"
                           "example: ptscope evlist -i perf.data -v\n";

struct request {
    const char *input;
    bool shows_attrs;
    bool shows_rates;
    bool shows_groups;
};

static struct error *parse_arguments(int argc, char **argv, struct request *request)
{
    for (int option; (option = getopt_long(argc, argv, short_options, long_options, NULL)) != -1;) {
        request->input = option == 'i' ? optarg : request->input;
        request->shows_attrs |= option == 'v';
        request->shows_rates |= option == 'F';
        request->shows_groups |= option == 'g';
    }
    if (request->shows_groups && (request->shows_attrs || request->shows_rates))
        return error_create("--group goes with neither --verbose nor --freq");
    return cli_expect_no_arguments(argc, argv);
}

static void write_event(struct text *out, const struct request *request,
                        const struct perf_event *event)
{
    text_add_escaped(out, event->name);
    if (request->shows_attrs) {
        attr_text_write(out, &event->attr, ": ", ": ");
    } else if (request->shows_rates) {
        text_add_string(out, event->attr.freq ? ": sample_freq=" : ": sample_period=");
        text_add_unsigned(out, event->attr.sample_period, 0);
    }
}

static void write_group(struct text *out, const struct perf_file *file,
                        const struct perf_group *group)
{
    text_add_escaped(out, group->name ? group->name : "");
    for (size_t i = 0; i < group->count; i++) {
        text_add_char(out, i ? ',' : '{');
        text_add_escaped(out, file->events[group->leader + i].name);
    }
    text_add_char(out, '}');
}

static struct error *list_events(const struct request *request)
{
    struct perf_file *file;
    TRY(perf_file_open(request->input, &cli_notes, &file));
    struct text out = {0};
    for (size_t i = 0; i < file->event_count;) {
        struct perf_group group = perf_file_group_at(file, i);
        if (request->shows_groups && group.count > 1) {
            write_group(&out, file, &group);
            i += group.count;
        } else {
            write_event(&out, request, &file->events[i++]);
        }
        text_add_char(&out, '\n');
    }
    perf_file_destroy(file);
    return cli_print(&out);
}

static int run(int argc, char **argv)
{
    struct request request = {.input = cli_default_input()};
    int status = cli_usage_error(parse_arguments(argc, argv, &request));
    if (status == EXIT_OK)
        status = cli_finish(list_events(&request));
    return status;
}

const struct command evlist_command = {
    .name = "evlist",
    .summary = "list a recording's events",
    .help = help,
    .short_options = short_options,
    .long_options = long_options,
    .run = run,
};

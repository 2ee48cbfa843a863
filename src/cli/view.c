#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/optional.h"
#include "base/output_file.h"
#include "cli/cli.h"
#include "cli/question.h"
#include "view/http/server.h"

enum {
    OPTION_COMPARE = FIRST_QUESTION_OPTION,
    OPTION_DIFF,
    OPTION_MAX_CALLS,
    OPTION_NO_INLINE,
    OPTION_PORT,
    OPTION_SOURCE,
};

enum {
    FEWEST_CALLS = 100,
    DEFAULT_CALLS = 1000000,
    MOST_CALLS = 1000000000,
};

static const char short_options[] = "o:" QUESTION_SHORT_OPTIONS;

static const struct option long_options[] = {
    QUESTION_LONG_OPTIONS,
    {"compare", required_argument, NULL, OPTION_COMPARE},
    {"diff", no_argument, NULL, OPTION_DIFF},
    {"max-calls", required_argument, NULL, OPTION_MAX_CALLS},
    {"no-inline", no_argument, NULL, OPTION_NO_INLINE},
    {"output", required_argument, NULL, 'o'},
    {"port", required_argument, NULL, OPTION_PORT},
    {"source", no_argument, NULL, OPTION_SOURCE},
    {0},
};

/* clang-format off */
static const char help[] =
    "usage: ptscope view [OPTION]... [RECORDING]\n"
    "       ptscope view --diff [OPTION]... [[BEFORE] AFTER]\n"
    "\n"
    "Serve a timeline, a flame graph, latencies and source on 127.0.0.1, and print the address.\n"
    "\n"
    ONE_INPUT_HELP
    "      --port N           listen on this port (a free one)\n"
    "  -o, --output FILE      write one self-contained page of at most 8 MiB instead\n"
    "      --source           put source and disassembly in that page\n"
    "      --compare NAME     put the verdict on this function's slow calls in it; repeatable\n"
    "      --diff             show what changed from one recording (perf.data.old) to another\n"
    "      --no-inline        count inlined code as part of the function that it is in\n"
    "      --max-calls N      calls to keep in memory; the rest are decoded on demand (1000000)\n"
    QUESTION_HELP
    "\n"
    "example: ptscope view -i perf.data\n";
/* clang-format on */

struct request {
    struct question question;
    const char *output;
    struct page_extras extras;
    uint64_t port;
    uint64_t max_calls;
    bool follows_inlined;
    bool is_diff;
    bool selects;
    VEC(const char *) paths;

    struct named_diff diff;
    struct output_file file;
    struct site site;
    int signals; /* Becomes readable when it is time to end. */
};

static struct error *take_option(struct request *request, int option)
{
    switch (option) {
    case 'i':
        return vec_push(&request->paths, optarg) ? NULL : error_no_memory();
    case 'o':
        request->output = optarg;
        return NULL;
    case OPTION_COMPARE:
        return vec_push(&request->extras.compared, optarg) ? NULL : error_no_memory();
    case OPTION_DIFF:
        request->is_diff = true;
        return NULL;
    case OPTION_NO_INLINE:
        request->follows_inlined = false;
        return NULL;
    case OPTION_SOURCE:
        request->extras.has_source = true;
        return NULL;
    case OPTION_PORT:
        return cli_parse_number("--port", optarg, 0, UINT16_MAX, &request->port);
    case OPTION_MAX_CALLS:
        return cli_parse_number("--max-calls", optarg, FEWEST_CALLS, MOST_CALLS,
                                &request->max_calls);
    default:
        request->selects |=
            option == OPTION_TIME || option == OPTION_TID || option == OPTION_PID || option == 'C';
        return question_take(&request->question, option);
    }
}

static struct error *check_options(const struct request *request)
{
    bool has_extras = request->extras.has_source || request->extras.compared.count;
    if (request->output && request->port)
        return error_create("-o writes a page that needs no server, so --port has no use");
    if (request->is_diff && (has_extras || request->selects)) {
        return error_create("--diff compares two whole recordings, so it goes with none of "
                            "--source, --compare, --time, --tid, --pid and --cpu");
    }
    if (has_extras && !request->output)
        return error_create("--source and --compare are for -o; the server always has both");
    return NULL;
}

static struct error *take_paths(struct request *request)
{
    const char **paths = request->paths.items;
    size_t count = request->paths.count;
    if (request->is_diff)
        return question_take_two(&request->question, paths, count);
    if (count > 1)
        return cli_second_recording(paths[1]);
    return count ? question_take_path(&request->question, paths[0]) : NULL;
}

static struct error *parse_arguments(int argc, char **argv, struct request *request)
{
    for (int option; (option = getopt_long(argc, argv, short_options, long_options, NULL)) != -1;)
        TRY(take_option(request, option));
    for (int i = optind; i < argc; i++)
        TRY_ALLOC(vec_push(&request->paths, argv[i]));
    TRY(check_options(request));
    return take_paths(request);
}

static struct error *make_overview(const struct request *request, const struct recording *recording,
                                   const struct pass_options *options, struct overview **overview)
{
    function_table_follow_inlined(options->functions, request->follows_inlined);
    return overview_create(recording, options, request->max_calls, overview);
}

static struct error *write_page(void *context, const struct recording *recording,
                                const struct pass_options *options, struct pass_totals *totals)
{
    struct request *request = context;
    struct overview *overview;
    TRY(make_overview(request, recording, options, &overview));
    *totals = overview->totals;
    struct error *error =
        page_write_snapshot(overview, &request->extras, options->notes, &request->question.answer);
    overview_destroy(overview);
    return error;
}

static struct error *make_diff(struct request *request)
{
    struct named_diff *diff = &request->diff;
    memcpy(diff->paths, request->question.paths.items, sizeof(diff->paths));
    TRY(diff_question_ops.create(&diff->diff));
    return question_ask(&request->question, diff_question_ops.visit, &diff->diff);
}

static struct error *make_page(struct request *request)
{
    if (!request->is_diff)
        return question_ask(&request->question, write_page, request);
    TRY(make_diff(request));
    return page_write_diff(&request->diff, &cli_notes, &request->question.answer);
}

static struct error *save(struct request *request)
{
    const struct text *page = &request->question.answer;
    struct error *error = output_file_init(request->output, &request->file) ?: make_page(request);
    if (!error)
        error = output_file_write(&request->file, page->data, page->size);
    return output_file_finish(&request->file, error);
}

static bool wait_for_signal(const struct request *request, int milliseconds)
{
    return poll(&(struct pollfd){request->signals, POLLIN, 0}, 1, milliseconds) > 0;
}

static bool has_signal(void *request)
{
    return wait_for_signal(request, 0);
}

/* The threads that start after this inherit the mask. */
static struct error *catch_signals(struct request *request)
{
    sigset_t signals;
    sigemptyset(&signals);
    sigaddset(&signals, SIGINT);
    sigaddset(&signals, SIGTERM);
    pthread_sigmask(SIG_BLOCK, &signals, NULL);
    request->signals = signalfd(-1, &signals, SFD_CLOEXEC);
    return request->signals < 0 ? error_from_errno(errno, "cannot wait for signals") : NULL;
}

static void report_progress(void *site, uint64_t done, uint64_t total)
{
    ((struct site *)site)->progress = total ? (unsigned)(1000 * done / total) : 0;
}

static struct error *print_address(const struct site *site, const struct notes *notes)
{
    struct text line = {0};
    text_printf(&line, "http://127.0.0.1:%u/%s/\n", site->port, site->token);
    TRY(cli_print(&line));
    notes_add(notes, "open that address in a browser; Ctrl-C ends the server");
    return NULL;
}

static struct error *start_server(struct request *request, const struct notes *notes,
                                  struct server **server)
{
    request->site.port = (uint16_t)request->port;
    TRY(catch_signals(request));
    TRY(server_create(&request->site, server));
    return print_address(&request->site, notes);
}

/* Serves until a signal comes, unless there is an error. A signal that has caused one is none. */
static struct error *finish_serving(struct request *request, struct server *server,
                                    struct error *error)
{
    while (!error && !wait_for_signal(request, -1))
        continue;
    if (has_signal(request)) {
        error_destroy(error);
        error = NULL;
    }
    server_destroy(server);
    return error;
}

/* The server starts first, so that the page can show how far the overview has come. */
static struct error *serve(void *context, const struct recording *recording,
                           const struct pass_options *options, struct pass_totals *totals)
{
    struct request *request = context;
    struct pass_options reporting = *options;
    reporting.progress = (struct progress){report_progress, &request->site};
    reporting.interruption = (struct interruption){has_signal, request};
    TRY(pass_expect_trace(recording));

    struct server *server = NULL;
    struct overview *overview = NULL;
    struct error *error = start_server(request, options->notes, &server)
                              ?: make_overview(request, recording, &reporting, &overview);
    machine_release_notes(recording->machine);
    if (overview) {
        *totals = overview->totals;
        request->site.overview = overview;
    }
    error = finish_serving(request, server, error);
    overview_destroy(overview);
    return error;
}

static struct error *serve_diff(struct request *request)
{
    TRY(make_diff(request));
    request->site.diff = &request->diff;
    struct server *server = NULL;
    struct error *error = start_server(request, &cli_notes, &server);
    return finish_serving(request, server, error);
}

static struct error *view(struct request *request)
{
    if (request->output)
        return save(request);
    if (!HAVE_LIBMICROHTTPD)
        return optional_missing("libmicrohttpd");
    return request->is_diff ? serve_diff(request)
                            : question_ask(&request->question, serve, request);
}

static void request_deinit(struct request *request)
{
    if (request->signals >= 0)
        close(request->signals);
    code_counts_deinit(&request->site.counts);
    diff_question_ops.destroy(&request->diff.diff);
    vec_deinit(&request->extras.compared);
    vec_deinit(&request->paths);
    question_deinit(&request->question);
}

static int run(int argc, char **argv)
{
    struct request request = {.max_calls = DEFAULT_CALLS,
                              .follows_inlined = true,
                              .diff.diff.options.metric = METRIC_BOTH,
                              .signals = -1};
    question_init(NULL, NULL, &request.question);
    int status = cli_usage_error(parse_arguments(argc, argv, &request));
    if (status == EXIT_OK)
        status = cli_finish(view(&request));
    request_deinit(&request);
    return status;
}

const struct command view_command = {
    .name = "view",
    .summary = "browse a trace, from the overview down to one call",
    .help = help,
    .short_options = short_options,
    .long_options = long_options,
    .run = run,
};

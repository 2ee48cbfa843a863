#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <sys/signalfd.h>
#include <unistd.h>

#include "base/optional.h"
#include "base/output_file.h"
#include "cli/cli.h"
#include "cli/question.h"
#include "view/http/answers.h"
#include "view/http/server.h"

enum {
    OPTION_MAX_CALLS = FIRST_QUESTION_OPTION,
    OPTION_PORT,
};

enum {
    FEWEST_CALLS = 100,
    DEFAULT_CALLS = 1000000,
    MOST_CALLS = 1000000000,
};

static const char short_options[] = "o:" QUESTION_SHORT_OPTIONS;

static const struct option long_options[] = {
    QUESTION_LONG_OPTIONS,
    {"max-calls", required_argument, NULL, OPTION_MAX_CALLS},
    {"output", required_argument, NULL, 'o'},
    {"port", required_argument, NULL, OPTION_PORT},
    {0},
};

/* clang-format off */
static const char help[] =
    "usage: ptscope view [OPTION]... [RECORDING]\n"
    "\n"
    "Serve a timeline, a flame graph and latency histograms on 127.0.0.1, and print the address.\n"
    "\n"
    ONE_INPUT_HELP
    "      --port N           listen on this port (a free one)\n"
    "  -o, --output FILE      write one self-contained page of at most 8 MiB instead\n"
    "      --max-calls N      calls to keep in memory; the rest are decoded on demand (1000000)\n"
    QUESTION_HELP
    "\n"
    "example: ptscope view -i perf.data\n";
/* clang-format on */

struct request {
    struct question question;
    const char *output;
    uint64_t port;
    uint64_t max_calls;

    struct output_file file;
    struct site site;
    int signals; /* Becomes readable when it is time to end. */
};

static struct error *take_option(struct request *request, int option)
{
    switch (option) {
    case 'o':
        request->output = optarg;
        return NULL;
    case OPTION_PORT:
        return cli_parse_number("--port", optarg, 0, UINT16_MAX, &request->port);
    case OPTION_MAX_CALLS:
        return cli_parse_number("--max-calls", optarg, FEWEST_CALLS, MOST_CALLS,
                                &request->max_calls);
    default:
        return question_take(&request->question, option);
    }
}

static struct error *parse_arguments(int argc, char **argv, struct request *request)
{
    for (int option; (option = getopt_long(argc, argv, short_options, long_options, NULL)) != -1;)
        TRY(take_option(request, option));
    if (request->output && request->port)
        return error_create("-o writes a page that needs no server, so --port has no use");
    return question_take_arguments(&request->question, argc, argv);
}

static struct error *write_page(void *context, const struct recording *recording,
                                const struct pass_options *options, struct pass_totals *totals)
{
    struct request *request = context;
    struct overview *overview;
    TRY(overview_create(recording, options, request->max_calls, &overview));
    *totals = overview->totals;
    struct text page = {0};
    struct error *error = page_write_snapshot(overview, options->notes, &page);
    if (!error)
        error = output_file_write(&request->file, page.data, page.size);
    text_deinit(&page);
    overview_destroy(overview);
    return error;
}

static struct error *save(struct request *request)
{
    struct error *error = output_file_init(request->output, &request->file);
    if (!error)
        error = question_ask(&request->question, write_page, request);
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

/* The server starts first, so that the page can show how far the overview has come. */
static struct error *serve(void *context, const struct recording *recording,
                           const struct pass_options *options, struct pass_totals *totals)
{
    struct request *request = context;
    struct pass_options reporting = *options;
    reporting.progress = (struct progress){report_progress, &request->site};
    reporting.interruption = (struct interruption){has_signal, request};
    request->site.port = (uint16_t)request->port;
    TRY(pass_expect_trace(recording));
    TRY(catch_signals(request));

    struct server *server = NULL;
    struct overview *overview = NULL;
    struct error *error = server_create(&request->site, &server);
    if (!error)
        error = print_address(&request->site, options->notes);
    if (!error) {
        error = overview_create(recording, &reporting, request->max_calls, &overview);
    }
    if (!error) {
        *totals = overview->totals;
        request->site.overview = overview;
        while (!wait_for_signal(request, -1))
            continue;
    }
    if (has_signal(request)) {
        error_destroy(error);
        error = NULL;
    }
    server_destroy(server);
    overview_destroy(overview);
    close(request->signals);
    return error;
}

static struct error *view(struct request *request)
{
    if (request->output)
        return save(request);
    if (!HAVE_LIBMICROHTTPD)
        return optional_missing("libmicrohttpd");
    return question_ask(&request->question, serve, request);
}

static int run(int argc, char **argv)
{
    struct request request = {.max_calls = DEFAULT_CALLS};
    question_init(NULL, NULL, &request.question);
    int status = cli_usage_error(parse_arguments(argc, argv, &request));
    if (status == EXIT_OK)
        status = cli_finish(view(&request));
    question_deinit(&request.question);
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

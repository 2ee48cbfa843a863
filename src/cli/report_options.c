#include "cli/perf_options.h"

#include "cli/cli.h"
#include "config/config.h"

/* What perf makes of a trace when --itrace is absent, and when it has no value. */
#define USUAL_SAMPLES "ixwpoIegG"
#define ALL_SAMPLES "ibxwpoIe"

enum {
    OPTION_CHILDREN = FIRST_COMMAND_OPTION,
    OPTION_GROUP,
    OPTION_HEADER,
    OPTION_HEADER_ONLY,
    OPTION_MAX_STACK,
    OPTION_NO_BRANCH_STACK,
    OPTION_NO_CHILDREN,
    OPTION_NO_GROUP,
    OPTION_PERCENTAGE,
    OPTION_PERCENT_LIMIT,
    OPTION_SHOW_PERIOD,
    OPTION_STATS,
    OPTION_STDIO_COLOR,
    OPTION_WITHOUT_EFFECT,
};

const char report_short_options[] =
    "DF:GIUbd:g::nqs:t:" INPUT_SHORT_OPTIONS SELECTION_SHORT_OPTIONS;

const struct option report_long_options[] = {
    INPUT_LONG_OPTIONS,
    SELECTION_LONG_OPTIONS,
    {"branch-stack", no_argument, NULL, 'b'},
    {"call-graph", optional_argument, NULL, 'g'},
    {"children", no_argument, NULL, OPTION_CHILDREN},
    {"dump-raw-trace", no_argument, NULL, 'D'},
    {"field-separator", required_argument, NULL, 't'},
    {"fields", required_argument, NULL, 'F'},
    {"group", no_argument, NULL, OPTION_GROUP},
    {"header", no_argument, NULL, OPTION_HEADER},
    {"header-only", no_argument, NULL, OPTION_HEADER_ONLY},
    {"hide-unresolved", no_argument, NULL, 'U'},
    {"inverted", no_argument, NULL, 'G'},
    {"max-stack", required_argument, NULL, OPTION_MAX_STACK},
    {"no-branch-stack", no_argument, NULL, OPTION_NO_BRANCH_STACK},
    {"no-children", no_argument, NULL, OPTION_NO_CHILDREN},
    {"no-group", no_argument, NULL, OPTION_NO_GROUP},
    {"inline", no_argument, NULL, OPTION_WITHOUT_EFFECT},
    {"no-inline", no_argument, NULL, OPTION_WITHOUT_EFFECT},
    {"percent-limit", required_argument, NULL, OPTION_PERCENT_LIMIT},
    {"percentage", required_argument, NULL, OPTION_PERCENTAGE},
    {"quiet", no_argument, NULL, 'q'},
    {"show-info", no_argument, NULL, 'I'},
    {"show-nr-samples", no_argument, NULL, 'n'},
    {"show-total-period", no_argument, NULL, OPTION_SHOW_PERIOD},
    {"sort", required_argument, NULL, 's'},
    {"stats", no_argument, NULL, OPTION_STATS},
    {"stdio", no_argument, NULL, OPTION_WITHOUT_EFFECT},
    {"stdio-color", required_argument, NULL, OPTION_STDIO_COLOR},
    {0},
};

const char report_help[] =
    "usage: ptscope report [OPTION]...\n"
    "\n"
    "Add up a recording's samples, as perf report --stdio does.\n"
    "\n"
    "  -i, --input FILE         the recording (perf.data; - is standard input)\n"
    "      --itrace[=WHAT]      what to make of a trace (i100usg); i1i counts every instruction\n"
    "  -s, --sort KEYS          comm, pid, cpu, dso, symbol, srcline, overhead, sample, period,\n"
    "                           overhead_children; with -b also dso_from, dso_to, symbol_from,\n"
    "                           symbol_to, mispredict, cycles\n"
    "  -F, --fields KEYS        the columns, in this order\n"
    "  -n, --show-nr-samples    a column of samples; --show-total-period is one of events\n"
    "      --no-children        leave out what a function's callees cost\n"
    "  -g, --call-graph STYLE   graph, fractal, flat, folded or none; the least percentage; the\n"
    "                           most branches; caller or callee; percent, period or count\n"
    "      --max-stack N        at most N frames of a call chain\n"
    "  -b, --branch-stack       count the last branches (where there are any; --no-branch-stack)\n"
    "      --group, --no-group  events side by side, or not (as they were recorded)\n"
    "      --percent-limit N    only rows of at least N percent\n"
    "  -c, --comms LIST         only these rows; likewise -d, --dsos; -S, --symbols; --pid; --tid\n"
    "      --percentage relative  of those rows, and not of all samples\n"
    "      --time RANGES        only these samples; likewise -C, --cpu LIST\n"
    "  -U, --hide-unresolved    only samples that have a symbol\n"
    "  -t, --field-separator S  between columns\n"
    "  -q, --quiet              no headings\n"
    "      --header             describe the recording first; --header-only; -I adds more\n"
    "      --stats              count the records instead\n"
    "      --symfs DIR          look for binaries under DIR; also --vmlinux and --kallsyms\n"
    "      --jobs N             threads to use (one for each CPU)\n"
    "\n"
    "example: ptscope report --itrace=i1i --sort dso,sym -n\n";

/* Returns the flag that an option turns on, or NULL if the option does more than that. */
static bool *switch_of(struct report_request *request, int option)
{
    switch (option) {
    case 'I':
        return &request->has_full_header;
    case 'U':
        return &request->report.hides_unresolved;
    case 'n':
        return &request->report.shows_samples;
    case 'q':
        return &request->report.is_quiet;
    case OPTION_HEADER:
        return &request->has_header;
    case OPTION_SHOW_PERIOD:
        return &request->report.shows_period;
    default:
        return NULL;
    }
}

/* Returns false if the option is of another kind. */
static bool take_choice(struct report_request *request, int option)
{
    struct report_options *report = &request->report;
    switch (option) {
    case 'b':
    case OPTION_NO_BRANCH_STACK:
        report->branches = option == 'b' ? SWITCH_ON : SWITCH_OFF;
        return true;
    case OPTION_CHILDREN:
    case OPTION_NO_CHILDREN:
        report->has_children = option == OPTION_CHILDREN;
        return true;
    case OPTION_GROUP:
    case OPTION_NO_GROUP:
        report->groups = option == OPTION_GROUP ? SWITCH_ON : SWITCH_OFF;
        return true;
    case 'G':
        report->graph.order = ORDER_CALLER;
        return true;
    case 'D':
    case OPTION_STATS:
        request->action = option == 'D' ? SHOW_DUMP : SHOW_STATS;
        return true;
    case OPTION_HEADER_ONLY:
        request->action = SHOW_HEADER;
        request->has_header = true;
        return true;
    default:
        return option == OPTION_WITHOUT_EFFECT;
    }
}

/* perf gives this option the next word, unless that looks like an option. */
static struct error *take_graph_style(struct report_options *report, char **argv)
{
    const char *style = optarg;
    if (!style && argv[optind] && argv[optind][0] != '-')
        style = argv[optind++];
    TRY(graph_style_parse(style ? style : "graph,0.5,caller,percent", &report->graph));
    report->graphs = report->graph.shape == GRAPH_NONE ? SWITCH_OFF : SWITCH_ON;
    return NULL;
}

static struct error *take_sort(struct report_options *report, const char *keys)
{
    TRY(key_choice_parse(keys, &report->sort));
    if (strstr(keys, "symbol"))
        key_list_add(&report->sort.list, KEY_IPC);
    return NULL;
}

static struct error *take_percent_limit(struct report_options *report, const char *text)
{
    char *end;
    double percent = strtod(text, &end);
    if (end == text || *end || !(percent >= 0 && percent <= 100))
        return error_create("--percent-limit takes a number from 0 to 100, not '%s'", text);
    report->least_percent = report->graph.least_percent = percent;
    return NULL;
}

static struct error *take_option(struct report_request *request, int option, char **argv)
{
    struct report_options *report = &request->report;
    uint64_t frames;
    switch (option) {
    case 's':
        return take_sort(report, optarg);
    case 'F':
        return key_choice_parse(optarg, &report->fields);
    case 'g':
        return take_graph_style(report, argv);
    case 't':
        report->separator = optarg;
        return strcmp(optarg, ".") == 0 ? error_create("'.' cannot be the separator") : NULL;
    case OPTION_PERCENT_LIMIT:
        return take_percent_limit(report, optarg);
    case OPTION_PERCENTAGE:
        report->percent_of_selected = strcmp(optarg, "relative") == 0;
        if (report->percent_of_selected || strcmp(optarg, "absolute") == 0)
            return NULL;
        return error_create("--percentage takes relative or absolute, not '%s'", optarg);
    case OPTION_MAX_STACK:
        TRY(cli_parse_number("--max-stack", optarg, 1, INT32_MAX, &frames));
        report->max_stack = (unsigned)frames;
        return NULL;
    case OPTION_STDIO_COLOR:
        return strcmp(optarg, "never") == 0 ? NULL : cli_unsupported("--stdio-color");
    case OPTION_ITRACE:
        return itrace_parse(optarg ? optarg : ALL_SAMPLES, &request->input.samples.itrace);
    default:
        if (take_choice(request, option))
            return NULL;
        return input_options_take(&request->input, option == 'd' ? OPTION_DSOS : option);
    }
}

static struct error *take_variables(const struct config *config, struct report_options *report)
{
    const struct config_entry *children = config_find(config, "report.children");
    const struct config_entry *sort = config_find(config, "report.sort_order");
    const struct config_entry *limit = config_find(config, "report.percent-limit");
    if (children && children->value && !config_parse_bool(children->value, &report->has_children))
        return error_create("report.children is neither true nor false");
    if (sort && sort->value)
        TRY(key_choice_parse(sort->value, &report->sort));
    return limit && limit->value ? take_percent_limit(report, limit->value) : NULL;
}

/* perf reads the same file, and may accept a value that we cannot use, so that is not an error. */
static void take_configuration(struct report_options *report)
{
    struct config config;
    struct report_options configured = *report;
    struct error *error = config_init(CONFIG_SCOPE_ALL, NULL, &config);
    if (!error)
        error = take_variables(&config, &configured);
    if (error)
        notes_add(&cli_notes, "ignoring the configuration of report: %s", error_message(error));
    else
        *report = configured;
    error_destroy(error);
    config_deinit(&config);
}

struct error *report_request_init(int argc, char **argv, struct report_request *request)
{
    *request = (struct report_request){0};
    input_options_init(&request->input);
    request->report.has_children = true;
    request->report.graph.least_percent = GRAPH_DEFAULT_LEAST_PERCENT;
    take_configuration(&request->report);
    for (int option; (option = getopt_long(argc, argv, report_short_options, report_long_options,
                                           NULL)) != -1;) {
        bool *value = switch_of(request, option);
        if (value)
            *value = true;
        else
            TRY(take_option(request, option, argv));
    }
    TRY(cli_expect_no_arguments(argc, argv));

    struct itrace *itrace = &request->input.samples.itrace;
    if (itrace->log)
        return error_create("--itrace=d is for 'ptscope script'");
    return itrace->is_set ? NULL : itrace_parse(USUAL_SAMPLES, itrace);
}

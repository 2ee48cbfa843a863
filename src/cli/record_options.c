#include "cli/record_options.h"

#include <ctype.h>

#include "cli/cli.h"
#include "record/kernel/features.h"

const char record_help[] =
    "usage: ptscope record [OPTION]... [--] COMMAND [ARGUMENT]...\n"
    "       ptscope record [OPTION]... -p PIDS | -t TIDS | -a | -C CPUS\n"
    "\n"
    "What to record\n"
    "  -e, --event EVENTS        in perf's syntax; the default is intel_pt//u\n"
    "      --filter FILTER       as in 'filter main @ ./prog', or a tracepoint's filter\n"
    "      --source SOURCE       of the trace: auto, hardware or software\n"
    "  -p, --pid PIDS            running processes\n"
    "  -t, --tid TIDS            running threads\n"
    "  -a, --all-cpus            everything\n"
    "  -C, --cpu CPUS            everything on these CPUs\n"
    "      --per-thread          a buffer for each thread, not for each CPU\n"
    "  -i, --no-inherit          leave out new threads and children\n"
    "      --all-user, --all-kernel\n"
    "      --[no-]switch-events  context switches\n"
    "\n"
    "Samples\n"
    "  -c, --count N             one in N events\n"
    "  -F, --freq N|max          N a second\n"
    "  -g, --call-graph METHOD   fp[,DEPTH] (which -g means), dwarf[,BYTES] or lbr\n"
    "  -b, --branch-any          the last branches; -j, --branch-filter TYPES chooses which\n"
    "  -d, --data                data addresses; --phys-data adds physical ones\n"
    "  -I, --intr-regs[=REGS]    registers; --user-regs[=REGS] for those of user space\n"
    "  -T, --[no-]timestamp      -P, --[no-]period    -W, --weight    -R, --raw-samples\n"
    "      --sample-cpu, --sample-identifier\n"
    "      --aux-sample[=BYTES]  a piece of trace in each sample of the intel_pt group\n"
    "\n"
    "Buffers and snapshots\n"
    "  -m, --mmap-pages D[,A]    pages, or a size with B, K, M or G, for data and for trace\n"
    "  -S, --snapshot[=e][BYTES] keep the last trace only; save it on SIGUSR2, with e at exit too\n"
    "      --snapshot-at FUNCTION[@FILE]\n"
    "                            save it whenever FUNCTION is reached\n"
    "      --longer-than TIME    only after a call of FUNCTION that took so long, as in 2ms\n"
    "      --max-snapshots N     end the recording after so many\n"
    "      --control fd:CTL[,ACK] | fifo:CTL[,ACK]\n"
    "                            obey enable, disable, snapshot, stop and ping\n"
    "  -D, --delay MS            start late; -1 waits for enable\n"
    "\n"
    "Output\n"
    "  -o, --output FILE         the default is perf.data; - is standard output\n"
    "  -z, --compression-level[=N]\n"
    "      --switch-output[=signal|SIZE|TIME]\n"
    "                            go on in a new file on SIGUSR2, or as in 100M or 30s\n"
    "      --timestamp-filename  add the time to the file's name\n"
    "      --kcore               save the kernel's code too; FILE becomes a folder\n"
    "  -B, --no-buildid          -N, --no-buildid-cache\n"
    "      --dry-run             print the events' attrs, and record nothing\n"
    "  -q, --quiet               report only errors and losses\n"
    "\n"
    "example: ptscope record -e intel_pt/cyc/u -- ls -l\n";

enum {
    OPTION_ALL_KERNEL = 256,
    OPTION_ALL_USER,
    OPTION_AUX_SAMPLE,
    OPTION_CALL_GRAPH,
    OPTION_CONTROL,
    OPTION_DRY_RUN,
    OPTION_FILTER,
    OPTION_KCORE,
    OPTION_LONGER_THAN,
    OPTION_MAX_SNAPSHOTS,
    OPTION_NO_PERIOD,
    OPTION_NO_SWITCH_EVENTS,
    OPTION_NO_TIMESTAMP,
    OPTION_PER_THREAD,
    OPTION_PHYS_DATA,
    OPTION_SAMPLE_CPU,
    OPTION_SAMPLE_IDENTIFIER,
    OPTION_SNAPSHOT_AT,
    OPTION_SOURCE,
    OPTION_SWITCH_EVENTS,
    OPTION_SWITCH_OUTPUT,
    OPTION_TIMESTAMP_FILENAME,
    OPTION_USER_REGS,
};

enum {
    DEFAULT_AUX_SAMPLE = 4096,
    HIGHEST_COMPRESSION = 22,
};

#define LARGEST_SIZE (1ULL << 40)

const char record_short_options[] = "+abBc:C:dD:e:F:giI::j:m:No:p:PqRS::t:TWz::";

const struct option record_long_options[] = {
    {"all-cpus", no_argument, NULL, 'a'},
    {"all-kernel", no_argument, NULL, OPTION_ALL_KERNEL},
    {"all-user", no_argument, NULL, OPTION_ALL_USER},
    {"aux-sample", optional_argument, NULL, OPTION_AUX_SAMPLE},
    {"branch-any", no_argument, NULL, 'b'},
    {"branch-filter", required_argument, NULL, 'j'},
    {"call-graph", required_argument, NULL, OPTION_CALL_GRAPH},
    {"compression-level", optional_argument, NULL, 'z'},
    {"control", required_argument, NULL, OPTION_CONTROL},
    {"count", required_argument, NULL, 'c'},
    {"cpu", required_argument, NULL, 'C'},
    {"data", no_argument, NULL, 'd'},
    {"delay", required_argument, NULL, 'D'},
    {"dry-run", no_argument, NULL, OPTION_DRY_RUN},
    {"event", required_argument, NULL, 'e'},
    {"filter", required_argument, NULL, OPTION_FILTER},
    {"freq", required_argument, NULL, 'F'},
    {"intr-regs", optional_argument, NULL, 'I'},
    {"kcore", no_argument, NULL, OPTION_KCORE},
    {"longer-than", required_argument, NULL, OPTION_LONGER_THAN},
    {"max-snapshots", required_argument, NULL, OPTION_MAX_SNAPSHOTS},
    {"mmap-pages", required_argument, NULL, 'm'},
    {"no-buildid", no_argument, NULL, 'B'},
    {"no-buildid-cache", no_argument, NULL, 'N'},
    {"no-inherit", no_argument, NULL, 'i'},
    {"no-period", no_argument, NULL, OPTION_NO_PERIOD},
    {"no-switch-events", no_argument, NULL, OPTION_NO_SWITCH_EVENTS},
    {"no-timestamp", no_argument, NULL, OPTION_NO_TIMESTAMP},
    {"output", required_argument, NULL, 'o'},
    {"per-thread", no_argument, NULL, OPTION_PER_THREAD},
    {"period", no_argument, NULL, 'P'},
    {"phys-data", no_argument, NULL, OPTION_PHYS_DATA},
    {"pid", required_argument, NULL, 'p'},
    {"quiet", no_argument, NULL, 'q'},
    {"raw-samples", no_argument, NULL, 'R'},
    {"sample-cpu", no_argument, NULL, OPTION_SAMPLE_CPU},
    {"sample-identifier", no_argument, NULL, OPTION_SAMPLE_IDENTIFIER},
    {"snapshot", optional_argument, NULL, 'S'},
    {"snapshot-at", required_argument, NULL, OPTION_SNAPSHOT_AT},
    {"source", required_argument, NULL, OPTION_SOURCE},
    {"switch-events", no_argument, NULL, OPTION_SWITCH_EVENTS},
    {"switch-output", optional_argument, NULL, OPTION_SWITCH_OUTPUT},
    {"tid", required_argument, NULL, 't'},
    {"timestamp", no_argument, NULL, 'T'},
    {"timestamp-filename", no_argument, NULL, OPTION_TIMESTAMP_FILENAME},
    {"user-regs", optional_argument, NULL, OPTION_USER_REGS},
    {"weight", no_argument, NULL, 'W'},
    {0},
};

struct unit {
    char letter; /* 0 ends a table */
    uint64_t factor;
};

static const struct unit size_units[] = {
    {'B', 1}, {'K', 1 << 10}, {'M', 1 << 20}, {'G', 1 << 30}, {0}};
static const struct unit time_units[] = {{'s', 1}, {'m', 60}, {'h', 3600}, {'d', 86400}, {0}};

/* The first `length` characters as a positive number and a unit. `plain` is the factor for none. */
static bool parse_amount(const char *text, size_t length, const struct unit *units, uint64_t plain,
                         uint64_t *amount)
{
    char *end;
    uint64_t number = strtoull(text, &end, strncasecmp(text, "0x", 2) == 0 ? 16 : 10);
    uint64_t factor = end == text + length ? plain : 0;
    for (; units->letter && end + 1 == text + length; units++) {
        if (*end == units->letter)
            factor = units->factor;
    }
    *amount = number * factor;
    return isdigit((unsigned char)*text) && number <= LARGEST_SIZE / MAX(factor, 1) && *amount;
}

static struct error *parse_pages(const char *text, struct record_options *options)
{
    uint64_t *pages[] = {&options->data_pages, &options->aux_pages};
    const char *part = text;
    for (size_t i = 0; i < ARRAY_SIZE(pages); i++) {
        size_t length = strcspn(part, ",");
        uint64_t bytes;
        if (parse_amount(part, length, size_units, RECORD_PAGE_SIZE, &bytes))
            *pages[i] = record_pages_for(bytes);
        else if (*part != ',')
            break;
        if (!part[length])
            return NULL;
        part += length + 1;
    }
    return error_create("-m takes DATA[,TRACE], each a number of pages or a size such as 16M, "
                        "not '%s'",
                        text);
}

static struct error *parse_snapshot(const char *text, struct snapshot_options *snapshot)
{
    snapshot->enabled = true;
    snapshot->at_exit |= text && *text == 'e';
    const char *size = text ? text + (*text == 'e') : "";
    if (*size && !parse_amount(size, strlen(size), size_units, 1, &snapshot->size))
        return error_create("--snapshot takes e, a size in bytes, or both, not '%s'", text);
    return NULL;
}

static struct error *parse_switch_output(const char *text, struct output_options *output)
{
    output->switch_on_signal = !text || strcmp(text, "signal") == 0;
    if (output->switch_on_signal ||
        parse_amount(text, strlen(text), size_units, 0, &output->switch_bytes) ||
        parse_amount(text, strlen(text), time_units, 0, &output->switch_seconds))
        return NULL;
    return error_create("--switch-output takes signal, a size such as 100M or a time such as 30s, "
                        "not '%s'",
                        text);
}

static struct error *parse_source(const char *text, enum record_source *source)
{
    static const char *const names[] = {[RECORD_SOURCE_AUTO] = "auto",
                                        [RECORD_SOURCE_KERNEL] = "hardware",
                                        [RECORD_SOURCE_SOFTWARE] = "software",
                                        NULL};
    unsigned choice;
    TRY(cli_parse_choice("--source", text, names, &choice));
    *source = choice;
    return NULL;
}

static struct error *parse_rate(const char *text, bool is_frequency, struct sample_rate *rate)
{
    if (rate->value && rate->is_frequency != is_frequency)
        return error_create("-c and -F cannot go together");
    rate->is_frequency = is_frequency;
    if (!is_frequency || strcmp(text, "max") != 0)
        return cli_parse_number(is_frequency ? "-F" : "-c", text, 1, INT64_MAX, &rate->value);
    rate->value = (uint64_t)sysfs_number(SAMPLE_RATE_PATH, 0);
    return rate->value ? NULL : error_create("-F max: cannot read " SAMPLE_RATE_PATH);
}

static struct error *parse_delay(const char *text, struct control_options *control)
{
    control->delay_ms = 0;
    if (strcmp(text, "-1") != 0)
        TRY(cli_parse_number("--delay", text, 0, INT32_MAX, &control->delay_ms));
    control->start_disabled = control->delay_ms || *text == '-';
    return NULL;
}

static struct error *parse_aux_sample(const char *text, uint32_t *size)
{
    uint64_t number = 0;
    if (text)
        TRY(cli_parse_number("--aux-sample", text, 0, LARGEST_AUX_SAMPLE, &number));
    *size = number ? (uint32_t)number : DEFAULT_AUX_SAMPLE;
    return NULL;
}

static struct error *parse_compression(const char *text, int *level)
{
    uint64_t number = 1;
    if (text)
        TRY(cli_parse_number("-z", text, 0, HIGHEST_COMPRESSION, &number));
    *level = (int)number;
    return NULL;
}

/* The sample fields that an option adds; 0 for any other option. */
static uint64_t fields_of(int option)
{
    switch (option) {
    case 'd':
        return PERF_SAMPLE_ADDR | PERF_SAMPLE_DATA_SRC;
    case 'R':
        return PERF_SAMPLE_RAW;
    case 'W':
        return PERF_SAMPLE_WEIGHT_STRUCT;
    case OPTION_PHYS_DATA:
        return PERF_SAMPLE_PHYS_ADDR;
    case OPTION_SAMPLE_CPU:
        return PERF_SAMPLE_CPU;
    case OPTION_SAMPLE_IDENTIFIER:
        return PERF_SAMPLE_IDENTIFIER;
    default:
        return 0;
    }
}

static void set_flag(int option, struct record_arguments *command)
{
    struct record_options *options = &command->options;
    struct sampling *sampling = &options->sampling;
    sampling->fields |= fields_of(option);
    sampling->all_user |= option == OPTION_ALL_USER;
    sampling->all_kernel |= option == OPTION_ALL_KERNEL;
    options->all_cpus |= option == 'a';
    options->no_inherit |= option == 'i';
    options->per_thread |= option == OPTION_PER_THREAD;
    options->dry_run |= option == OPTION_DRY_RUN;
    options->output.kcore |= option == OPTION_KCORE;
    options->output.timestamp_name |= option == OPTION_TIMESTAMP_FILENAME;
    options->output.build_ids &= option != 'B';
    options->output.build_id_cache &= option != 'N';
    command->is_quiet |= option == 'q';

    if (option == 'g' && !sampling->call_graph.method)
        sampling->call_graph.method = CALL_GRAPH_FP;
    if (option == 'b')
        sampling->branch_types |= PERF_SAMPLE_BRANCH_ANY;
    if (option == 'T' || option == OPTION_NO_TIMESTAMP)
        sampling->time = option == 'T' ? CHOICE_YES : CHOICE_NO;
    if (option == 'P' || option == OPTION_NO_PERIOD)
        sampling->period = option == 'P' ? CHOICE_YES : CHOICE_NO;
    if (option == OPTION_SWITCH_EVENTS || option == OPTION_NO_SWITCH_EVENTS)
        options->switch_events = option == OPTION_SWITCH_EVENTS ? CHOICE_YES : CHOICE_NO;
}

/* Where an option's value is kept as it is; NULL for any other option. */
static const char **string_of(int option, struct record_options *options)
{
    switch (option) {
    case 'p':
        return &options->processes;
    case 't':
        return &options->threads;
    case 'C':
        return &options->cpus;
    case 'o':
        return &options->output.path;
    case OPTION_CONTROL:
        return &options->control.channel;
    case OPTION_SNAPSHOT_AT:
        return &options->snapshot.function;
    default:
        return NULL;
    }
}

static struct error *apply(int option, const char *value, struct record_arguments *command)
{
    struct record_options *options = &command->options;
    struct sampling *sampling = &options->sampling;
    switch (option) {
    case 'e':
    case OPTION_FILTER:
        return vec_push(&options->events, (struct event_option){value, option == OPTION_FILTER})
                   ? NULL
                   : error_no_memory();
    case 'c':
    case 'F':
        return parse_rate(value, option == 'F', &sampling->rate);
    case 'j':
        return branch_types_parse(value, &sampling->branch_types);
    case 'I':
        return registers_parse(value, &sampling->interrupt_registers);
    case OPTION_USER_REGS:
        return registers_parse(value, &sampling->user_registers);
    case OPTION_CALL_GRAPH:
        return call_graph_parse(value, &sampling->call_graph);
    case OPTION_AUX_SAMPLE:
        return parse_aux_sample(value, &options->aux_sample_size);
    case 'm':
        return parse_pages(value, options);
    case 'S':
        return parse_snapshot(value, &options->snapshot);
    case OPTION_LONGER_THAN:
        TRY(cli_parse_duration("--longer-than", value, &options->snapshot.longer_than));
        options->snapshot.longer_than = MAX(options->snapshot.longer_than, 1);
        return NULL;
    case OPTION_MAX_SNAPSHOTS:
        return cli_parse_number("--max-snapshots", value, 1, INT64_MAX, &options->snapshot.most);
    case 'D':
        return parse_delay(value, &options->control);
    case 'z':
        return parse_compression(value, &options->output.compression_level);
    case OPTION_SWITCH_OUTPUT:
        return parse_switch_output(value, &options->output);
    case OPTION_SOURCE:
        return parse_source(value, &options->source);
    default:
        break;
    }
    const char **string = string_of(option, options);
    if (string)
        *string = value;
    else
        set_flag(option, command);
    return NULL;
}

static struct error *check_combination(const struct record_options *options)
{
    const struct output_options *output = &options->output;
    if (options->sampling.all_user && options->sampling.all_kernel)
        return error_create("--all-user and --all-kernel cannot go together");
    if (options->snapshot.longer_than && !options->snapshot.function)
        return error_create("--longer-than needs --snapshot-at, to name the function");
    if (options->snapshot.most && !options->snapshot.enabled)
        return error_create("--max-snapshots needs --snapshot or --snapshot-at");
    if (!*output->path)
        return error_create("-o needs a file's name");
    if (strcmp(output->path, "-") != 0)
        return NULL;
    if (output->kcore || output->timestamp_name || output->switch_on_signal ||
        output->switch_bytes || output->switch_seconds)
        return error_create("--kcore, --switch-output and --timestamp-filename need a file, "
                            "not -o -");
    return options->dry_run ? NULL : cli_spare_terminal(output->path, "-o");
}

struct error *record_arguments_parse(int argc, char **argv, struct record_arguments *command)
{
    struct record_options *options = &command->options;
    *command = (struct record_arguments){
        .options.output = {.path = "perf.data",
                           .build_ids = true,
                           .build_id_cache = true,
                           .command_line = argv - 1},
    };
    for (int option;
         (option = getopt_long(argc, argv, record_short_options, record_long_options, NULL)) != -1;)
        TRY(apply(option, optarg, command));
    options->command = optind < argc ? argv + optind : NULL;
    options->snapshot.enabled |= options->snapshot.function != NULL;
    return check_combination(options);
}

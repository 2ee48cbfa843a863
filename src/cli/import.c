#include <unistd.h>

#include "cli/cli.h"
#include "config/config.h"
#include "record/import.h"

static const char help[] =
    "usage: ptscope import TRACE [OPTION]...\n"
    "\n"
    "Wrap a raw Intel PT stream into a perf.data file. Numbers are decimal, or start with 0x.\n"
    "\n"
    "  -o, --output FILE                where to write (perf.data); - is standard output\n"
    "      --elf FILE[:BASE]            traced code, with its lowest segment at BASE; repeatable\n"
    "      --image FILE:ADDRESS         traced code, as plain bytes; repeatable\n"
    "      --cpu FAMILY/MODEL/STEPPING  the processor, whose errata the decoder allows for\n"
    "      --filter ADDRESS/SIZE        a range that tracing was limited to; repeatable\n"
    "      --stop ADDRESS/SIZE          a range in which tracing stopped; repeatable\n"
    "      --noretcomp                  return compression was off\n"
    "\n"
    "Time:\n"
    "      --tsc-frequency HERTZ        the TSC's rate\n"
    "      --time-conv SHIFT/MULT/ZERO  instead, the kernel's conversion from TSC to time\n"
    "      --tsc-art-ratio N:D          TSC ticks to crystal ticks (CPUID 0x15, EBX:EAX)\n"
    "      --max-nonturbo-ratio N       the base frequency over 100 MHz\n"
    "      --mtc-period N               the MTC frequency field, from 0 to 15\n"
    "\n"
    "example: ptscope import thread.trace --elf a.out --cpu 6/85/4 -o perf.data\n";

enum {
    OPTION_ELF = 256,
    OPTION_IMAGE,
    OPTION_CPU,
    OPTION_FILTER,
    OPTION_STOP,
    OPTION_NORETCOMP,
    OPTION_TSC_FREQUENCY,
    OPTION_TIME_CONV,
    OPTION_TSC_ART_RATIO,
    OPTION_MAX_NONTURBO_RATIO,
    OPTION_MTC_PERIOD,
};

static const char short_options[] = "o:";

static const struct option long_options[] = {
    {"output", required_argument, NULL, 'o'},
    {"elf", required_argument, NULL, OPTION_ELF},
    {"image", required_argument, NULL, OPTION_IMAGE},
    {"cpu", required_argument, NULL, OPTION_CPU},
    {"filter", required_argument, NULL, OPTION_FILTER},
    {"stop", required_argument, NULL, OPTION_STOP},
    {"noretcomp", no_argument, NULL, OPTION_NORETCOMP},
    {"tsc-frequency", required_argument, NULL, OPTION_TSC_FREQUENCY},
    {"time-conv", required_argument, NULL, OPTION_TIME_CONV},
    {"tsc-art-ratio", required_argument, NULL, OPTION_TSC_ART_RATIO},
    {"max-nonturbo-ratio", required_argument, NULL, OPTION_MAX_NONTURBO_RATIO},
    {"mtc-period", required_argument, NULL, OPTION_MTC_PERIOD},
    {0},
};

/* Takes the next of several numbers with slashes between them. */
static struct error *take_part(const char *what, char **text, bool is_last, uint64_t least,
                               uint64_t most, uint64_t *value)
{
    if (!*text)
        return error_create("%s is missing", what);
    return cli_parse_number(what, is_last ? *text : strsep(text, "/"), least, most, value);
}

static struct error *parse_code(char *text, bool is_elf, struct import_request *request)
{
    struct import_code code = {.path = text, .is_elf = is_elf};
    char *colon = strrchr(text, ':');
    code.has_address = colon && !(is_elf && access(text, F_OK) == 0);
    if (code.has_address) {
        *colon = '\0';
        TRY(cli_parse_number(is_elf ? "--elf's BASE" : "--image's ADDRESS", colon + 1, 0,
                             UINT64_MAX, &code.address));
    } else if (!is_elf) {
        return error_create("--image takes FILE:ADDRESS, not '%s'", text);
    }
    return vec_push(&request->code, code) ? NULL : error_no_memory();
}

static struct error *parse_cpu(char *text, struct import_cpu *cpu)
{
    uint64_t family = 0;
    uint64_t model = 0;
    uint64_t stepping = 0;
    TRY(take_part("--cpu's FAMILY", &text, false, 1, UINT16_MAX, &family));
    TRY(take_part("--cpu's MODEL", &text, false, 0, UINT8_MAX, &model));
    if (text)
        TRY(take_part("--cpu's STEPPING", &text, true, 0, UINT8_MAX, &stepping));
    *cpu = (struct import_cpu){(uint32_t)family, (uint32_t)model, (uint32_t)stepping};
    return NULL;
}

static struct error *parse_filter(char *text, bool stops, struct import_request *request)
{
    struct import_filter filter = {.stops = stops};
    TRY(take_part("a range's ADDRESS", &text, false, 0, UINT64_MAX - 1, &filter.start));
    TRY(take_part("a range's SIZE", &text, true, 1, UINT64_MAX - filter.start, &filter.size));
    return vec_push(&request->filters, filter) ? NULL : error_no_memory();
}

static struct error *parse_time_conversion(char *text, struct time_conversion *clock)
{
    uint64_t shift = 0;
    uint64_t multiplier = 0;
    TRY(take_part("--time-conv's SHIFT", &text, false, 0, 32, &shift));
    TRY(take_part("--time-conv's MULT", &text, false, 1, UINT32_MAX, &multiplier));
    clock->shift = (uint16_t)shift;
    clock->multiplier = (uint32_t)multiplier;
    return take_part("--time-conv's ZERO", &text, true, 0, UINT64_MAX, &clock->zero);
}

static struct error *parse_time_option(int option, char *text, struct import_request *request)
{
    uint64_t value;
    switch (option) {
    case OPTION_TSC_FREQUENCY:
        TRY(cli_parse_number("--tsc-frequency", text, BUS_CLOCK_HERTZ, UINT8_MAX * BUS_CLOCK_HERTZ,
                             &value));
        request->clock = time_conversion_for(value);
        return NULL;
    case OPTION_TIME_CONV:
        return parse_time_conversion(text, &request->clock);
    case OPTION_TSC_ART_RATIO:
        if (!pt_parse_ratio(text, &request->tsc_ratio_numerator, &request->tsc_ratio_denominator))
            return error_create("--tsc-art-ratio takes " PT_RATIO_FORM ", not '%s'", text);
        return NULL;
    case OPTION_MAX_NONTURBO_RATIO:
        TRY(cli_parse_number("--max-nonturbo-ratio", text, 1, UINT8_MAX, &value));
        request->max_nonturbo_ratio = (uint32_t)value;
        return NULL;
    default:
        TRY(cli_parse_number("--mtc-period", text, 0, 15, &value));
        request->mtc_period = (unsigned)value;
        request->has_mtc_period = true;
        return NULL;
    }
}

static struct error *parse_option(int option, char *text, struct import_request *request)
{
    switch (option) {
    case 'o':
        request->output_path = text;
        return NULL;
    case OPTION_ELF:
    case OPTION_IMAGE:
        return parse_code(text, option == OPTION_ELF, request);
    case OPTION_CPU:
        return parse_cpu(text, &request->cpu);
    case OPTION_FILTER:
    case OPTION_STOP:
        return parse_filter(text, option == OPTION_STOP, request);
    case OPTION_NORETCOMP:
        request->no_return_compression = true;
        return NULL;
    default:
        return parse_time_option(option, text, request);
    }
}

static struct error *parse_arguments(int argc, char **argv, struct import_request *request)
{
    for (int option; (option = getopt_long(argc, argv, short_options, long_options, NULL)) != -1;)
        TRY(parse_option(option, optarg, request));
    if (argc - optind != 1)
        return error_create("'import' takes one trace file; see 'ptscope import --help'");
    request->trace_path = argv[optind];
    return cli_spare_terminal(request->output_path, "-o");
}

static int run(int argc, char **argv)
{
    struct import_request request = {.output_path = "perf.data"};
    int status = cli_usage_error(parse_arguments(argc, argv, &request));
    if (status == EXIT_OK)
        status = cli_finish(import_trace(&request, &cli_notes));
    vec_deinit(&request.code);
    vec_deinit(&request.filters);
    return status;
}

const struct command import_command = {
    .name = "import",
    .summary = "wrap a raw trace from another tool into a perf.data",
    .help = help,
    .short_options = short_options,
    .long_options = long_options,
    .run = run,
};

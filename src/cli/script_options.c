#include "cli/perf_options.h"

#include "cli/cli.h"

/* perf's width for a binary's name under --call-trace. */
enum {
    CALL_TRACE_DSO_WIDTH = 50
};

enum {
    OPTION_ADDR_RANGE = FIRST_COMMAND_OPTION,
    OPTION_CALL_RET_TRACE,
    OPTION_CALL_TRACE,
    OPTION_DELTATIME,
    OPTION_DLARG,
    OPTION_DLFILTER,
    OPTION_FULL_SOURCE_PATH,
    OPTION_GRAPH_FUNCTION,
    OPTION_HEADER,
    OPTION_HEADER_ONLY,
    OPTION_INSN_TRACE,
    OPTION_LIST_DLFILTERS,
    OPTION_MAX_BLOCKS,
    OPTION_MAX_STACK,
    OPTION_NS,
    OPTION_RELTIME,
    OPTION_SHOW_BPF,
    OPTION_SHOW_CGROUP,
    OPTION_SHOW_KERNEL_PATH,
    OPTION_SHOW_LOST,
    OPTION_SHOW_MMAP,
    OPTION_SHOW_NAMESPACE,
    OPTION_SHOW_ON_OFF,
    OPTION_SHOW_ROUND,
    OPTION_SHOW_SWITCH,
    OPTION_SHOW_TASK,
    OPTION_SHOW_TEXT_POKE,
    OPTION_STOP_BT,
    OPTION_SWITCH_OFF,
    OPTION_SWITCH_ON,
    /* In perf these act only on a script's recording, or on stacks that were unwound by DWARF. */
    OPTION_WITHOUT_EFFECT,
    OPTION_XED,
};

const char script_short_options[] = "aDdF:Gg:ILls:" INPUT_SHORT_OPTIONS SELECTION_SHORT_OPTIONS;

const struct option script_long_options[] = {
    INPUT_LONG_OPTIONS,
    SELECTION_LONG_OPTIONS,
    {"addr-range", required_argument, NULL, OPTION_ADDR_RANGE},
    {"all-cpus", no_argument, NULL, OPTION_WITHOUT_EFFECT},
    {"call-ret-trace", no_argument, NULL, OPTION_CALL_RET_TRACE},
    {"call-trace", no_argument, NULL, OPTION_CALL_TRACE},
    {"deltatime", no_argument, NULL, OPTION_DELTATIME},
    {"dlarg", required_argument, NULL, OPTION_DLARG},
    {"dlfilter", required_argument, NULL, OPTION_DLFILTER},
    {"dump-raw-trace", no_argument, NULL, 'D'},
    {"fields", required_argument, NULL, 'F'},
    {"full-source-path", no_argument, NULL, OPTION_FULL_SOURCE_PATH},
    {"graph-function", required_argument, NULL, OPTION_GRAPH_FUNCTION},
    {"header", no_argument, NULL, OPTION_HEADER},
    {"header-only", no_argument, NULL, OPTION_HEADER_ONLY},
    {"hide-call-graph", no_argument, NULL, 'G'},
    {"inline", no_argument, NULL, OPTION_WITHOUT_EFFECT},
    {"insn-trace", optional_argument, NULL, OPTION_INSN_TRACE},
    {"Latency", no_argument, NULL, 'L'},
    {"list-dlfilters", no_argument, NULL, OPTION_LIST_DLFILTERS},
    {"max-blocks", required_argument, NULL, OPTION_MAX_BLOCKS},
    {"max-stack", required_argument, NULL, OPTION_MAX_STACK},
    {"no-inline", no_argument, NULL, OPTION_WITHOUT_EFFECT},
    {"ns", no_argument, NULL, OPTION_NS},
    {"reltime", no_argument, NULL, OPTION_RELTIME},
    {"show-bpf-events", no_argument, NULL, OPTION_SHOW_BPF},
    {"show-cgroup-events", no_argument, NULL, OPTION_SHOW_CGROUP},
    {"show-info", no_argument, NULL, 'I'},
    {"show-kernel-path", no_argument, NULL, OPTION_SHOW_KERNEL_PATH},
    {"show-lost-events", no_argument, NULL, OPTION_SHOW_LOST},
    {"show-mmap-events", no_argument, NULL, OPTION_SHOW_MMAP},
    {"show-namespace-events", no_argument, NULL, OPTION_SHOW_NAMESPACE},
    {"show-on-off-events", no_argument, NULL, OPTION_SHOW_ON_OFF},
    {"show-round-events", no_argument, NULL, OPTION_SHOW_ROUND},
    {"show-switch-events", no_argument, NULL, OPTION_SHOW_SWITCH},
    {"show-task-events", no_argument, NULL, OPTION_SHOW_TASK},
    {"show-text-poke-events", no_argument, NULL, OPTION_SHOW_TEXT_POKE},
    {"stop-bt", required_argument, NULL, OPTION_STOP_BT},
    {"switch-off", required_argument, NULL, OPTION_SWITCH_OFF},
    {"switch-on", required_argument, NULL, OPTION_SWITCH_ON},
    {"xed", no_argument, NULL, OPTION_XED},

    {"debug-mode", no_argument, NULL, OPTION_UNSUPPORTED},
    {"demangle-kernel", no_argument, NULL, OPTION_UNSUPPORTED},
    {"dump-unsorted-raw-trace", no_argument, NULL, OPTION_UNSUPPORTED},
    {"gen-script", optional_argument, NULL, OPTION_UNSUPPORTED},
    {"guest-code", no_argument, NULL, OPTION_UNSUPPORTED},
    {"guestkallsyms", optional_argument, NULL, OPTION_UNSUPPORTED},
    {"guestmodules", optional_argument, NULL, OPTION_UNSUPPORTED},
    {"guestmount", optional_argument, NULL, OPTION_UNSUPPORTED},
    {"guestvmlinux", optional_argument, NULL, OPTION_UNSUPPORTED},
    {"list", no_argument, NULL, OPTION_UNSUPPORTED},
    {"per-event-dump", no_argument, NULL, OPTION_UNSUPPORTED},
    {"script", optional_argument, NULL, OPTION_UNSUPPORTED},
    {"stitch-lbr", no_argument, NULL, OPTION_UNSUPPORTED},
    {0},
};

const char script_help[] =
    "usage: ptscope script [OPTION]...\n"
    "\n"
    "Decode a recording and print its samples, as perf script does.\n"
    "\n"
    "  -i, --input FILE       the recording (perf.data; - is standard input)\n"
    "      --itrace[=WHAT]    what to make of the trace: i instructions (i1i each, i100us),\n"
    "                         b branches, c calls, r returns, p power, w ptwrite, o PEBS,\n"
    "                         e errors, g call chains, l last branches, and more\n"
    "      --no-itrace        leave the trace undecoded\n"
    "      --call-trace       calls, indented by depth; --call-ret-trace adds returns\n"
    "      --insn-trace[=HOW] every instruction: raw for its bytes, or disasm\n"
    "      --xed              disassemble wherever bytes would be shown\n"
    "\n"
    "  -F, --fields LIST      the fields to show, or changes such as +flags,+srcline,-dso\n"
    "      --ns               times to the nanosecond\n"
    "      --reltime          times since the first line; --deltatime, since the last\n"
    "  -L, --Latency          narrow columns for the comm and the CPU\n"
    "  -G, --hide-call-graph  no recorded call chains\n"
    "      --max-stack N      at most N frames of a call chain\n"
    "      --stop-bt NAMES    end a call chain at these symbols\n"
    "      --max-blocks N     at most N blocks of brstackinsn\n"
    "      --full-source-path whole paths in srcline\n"
    "      --show-kernel-path the kernel's file, in place of [kernel.kallsyms]\n"
    "      --show-KIND-events these records too: task, mmap, switch, lost, namespace,\n"
    "                         cgroup, bpf, text-poke or round\n"
    "      --header           first describe the recording; --header-only, nothing else\n"
    "  -I, --show-info        with the topology and the caches\n"
    "  -D, --dump-raw-trace   the records and packets, undecoded\n"
    "\n"
    "      --time RANGES      only START,STOP in seconds, or a part such as 10%/2\n"
    "  -C, --cpu LIST         only these CPUs; likewise --pid LIST and --tid LIST\n"
    "  -c, --comms NAMES      only these commands; likewise --dsos NAMES\n"
    "  -S, --symbols NAMES    only these symbols, or addresses, which --addr-range N widens\n"
    "      --graph-function NAMES  only these functions and what they call\n"
    "      --switch-on EVENT  only from this event until --switch-off EVENT;\n"
    "                         --show-on-off-events shows those two as well\n"
    "      --dlfilter FILE    let a plug-in choose, with each --dlarg WORD; --list-dlfilters\n"
    "\n"
    "      --symfs DIR        look for binaries under DIR\n"
    "  -k, --vmlinux FILE     the kernel's code and symbols\n"
    "      --kallsyms FILE    the kernel's symbols\n"
    "      --no-demangle      C++ and Rust names as they are in the binary\n"
    "      --jobs N           threads to use (one for each CPU)\n"
    "      --chunk-size BYTES trace for each thread to take; 1 puts a seam at every PSB\n"
    "  -v, --verbose          say how many chunks had to be redone\n"
    "\n"
    "example: ptscope script --itrace=be -F +flags --ns\n";

/* Returns the flag that an option turns on, or NULL if the option does more than that. */
static bool *switch_of(struct script_request *request, int option)
{
    struct script_options *script = &request->script;
    const struct {
        int option;
        bool *value;
    } switches[] = {
        {'D', &request->dumps},
        {'G', &script->hides_call_chains},
        {'I', &request->shows_full_header},
        {'L', &script->is_latency_format},
        {OPTION_FULL_SOURCE_PATH, &script->shows_source_paths},
        {OPTION_HEADER, &request->shows_header},
        {OPTION_HEADER_ONLY, &request->shows_only_header},
        {OPTION_LIST_DLFILTERS, &request->lists_dlfilters},
        {OPTION_NS, &script->nanoseconds},
        {OPTION_SHOW_KERNEL_PATH, &script->dso_style.shows_kernel_path},
        {OPTION_SHOW_ON_OFF, &script->filters.shows_switching_events},
        {OPTION_SHOW_ROUND, &request->input.recording.keep_file_order},
        {OPTION_XED, &script->disassembles},
    };
    for (size_t i = 0; i < ARRAY_SIZE(switches); i++) {
        if (switches[i].option == option)
            return switches[i].value;
    }
    return NULL;
}

#define RECORD(type) ((uint64_t)1 << PERF_RECORD_##type)

/* Returns the types of record that an option shows, or 0 for any other kind of option. */
static uint64_t records_shown_by(int option)
{
    switch (option) {
    case OPTION_SHOW_BPF:
        return RECORD(KSYMBOL) | RECORD(BPF_EVENT);
    case OPTION_SHOW_CGROUP:
        return RECORD(CGROUP);
    case OPTION_SHOW_LOST:
        return RECORD(LOST);
    case OPTION_SHOW_MMAP:
        return RECORD(MMAP) | RECORD(MMAP2);
    case OPTION_SHOW_NAMESPACE:
        return RECORD(NAMESPACES);
    case OPTION_SHOW_SWITCH:
        return RECORD(SWITCH) | RECORD(SWITCH_CPU_WIDE);
    case OPTION_SHOW_TASK:
        return RECORD(COMM) | RECORD(FORK) | RECORD(EXIT);
    case OPTION_SHOW_TEXT_POKE:
        return RECORD(KSYMBOL) | RECORD(TEXT_POKE);
    default:
        return 0;
    }
}

static struct error *apply_preset(struct script_request *request, const char *fields,
                                  const char *letters)
{
    request->script.nanoseconds = true;
    TRY(field_choice_parse(&request->script.fields, fields));
    return itrace_parse(letters, &request->input.samples.itrace);
}

static struct error *trace_instructions(struct script_request *request, const char *form)
{
    if (!form || !*form || strcmp(form, "raw") == 0)
        return apply_preset(request, "+insn,-event,-period", "i0nse");
    if (strcmp(form, "disasm") == 0)
        return apply_preset(request, "+disasm,-event,-period", "i0nse");
    return error_create("--insn-trace takes raw or disasm, not '%s'", form);
}

static struct error *set_time_style(struct script_request *request, enum time_style style)
{
    if (request->script.time_style != TIME_ABSOLUTE && request->script.time_style != style)
        return error_create("give either --reltime or --deltatime, not both");
    request->script.time_style = style;
    request->input.samples.selection.times_are_relative = style == TIME_SINCE_FIRST;
    return NULL;
}

static struct error *parse_count(const char *option, unsigned *count)
{
    uint64_t value;
    TRY(cli_parse_number(option, optarg, 0, INT32_MAX, &value));
    *count = (unsigned)value;
    return NULL;
}

static struct error *take_filter(struct script_request *request, int option)
{
    struct filter_options *filters = &request->script.filters;
    switch (option) {
    case OPTION_ADDR_RANGE:
        return cli_parse_number("--addr-range", optarg, 0, UINT64_MAX,
                                &request->input.samples.selection.address_range);
    case OPTION_GRAPH_FUNCTION:
        return name_list_parse(optarg, &filters->graph_functions);
    case OPTION_SWITCH_ON:
        filters->switch_on = optarg;
        return NULL;
    case OPTION_SWITCH_OFF:
        filters->switch_off = optarg;
        return NULL;
    case OPTION_DLFILTER:
        filters->dlfilter = optarg;
        return NULL;
    case OPTION_DLARG:
        return vec_push(&request->dlfilter_arguments, optarg) ? NULL : error_no_memory();
    default:
        return input_options_take(&request->input, option);
    }
}

static struct error *take_option(struct script_request *request, int option)
{
    struct script_options *script = &request->script;
    switch (option) {
    case 'F':
        return field_choice_parse(&script->fields, optarg);
    case OPTION_CALL_TRACE:
        script->dso_style.width = CALL_TRACE_DSO_WIDTH;
        return apply_preset(request, "-ip,-addr,-event,-period,+callindent", "cewp");
    case OPTION_CALL_RET_TRACE:
        return apply_preset(request, "-ip,-addr,-event,-period,+callindent,+flags", "crewp");
    case OPTION_INSN_TRACE:
        return trace_instructions(request, optarg);
    case OPTION_RELTIME:
        return set_time_style(request, TIME_SINCE_FIRST);
    case OPTION_DELTATIME:
        return set_time_style(request, TIME_SINCE_PREVIOUS);
    case OPTION_MAX_STACK:
        return parse_count("--max-stack", &script->max_stack);
    case OPTION_MAX_BLOCKS:
        return parse_count("--max-blocks", &script->max_blocks);
    case OPTION_STOP_BT:
        return name_list_parse(optarg, &script->last_frames);
    case 'a':
    case OPTION_WITHOUT_EFFECT:
        return NULL;
    case 'd':
        return cli_unsupported("--debug-mode");
    case 'g':
    case 'l':
    case 's':
        return error_create("perf's Python and Perl scripts are unsupported");
    default:
        return take_filter(request, option);
    }
}

static struct error *complete(struct script_request *request)
{
    struct filter_options *filters = &request->script.filters;
    if (request->dlfilter_arguments.count && !filters->dlfilter)
        return error_create("--dlarg needs --dlfilter");
    filters->dlfilter_arguments = request->dlfilter_arguments.items;
    filters->dlfilter_argument_count = (int)request->dlfilter_arguments.count;

    struct sample_options *samples = &request->input.samples;
    samples->wants_sideband = request->input.recording.keep_file_order;
    return samples->itrace.is_set ? NULL : itrace_parse(NULL, &samples->itrace);
}

struct error *script_request_init(int argc, char **argv, struct script_request *request)
{
    *request = (struct script_request){0};
    input_options_init(&request->input);
    script_options_init(&request->script);
    for (int option; (option = getopt_long(argc, argv, script_short_options, script_long_options,
                                           NULL)) != -1;) {
        bool *value = switch_of(request, option);
        if (value)
            *value = true;
        else if (records_shown_by(option))
            request->script.shown_records |= records_shown_by(option);
        else
            TRY(take_option(request, option));
    }
    if (optind < argc)
        return error_create("unexpected argument '%s': scripts are unsupported, and a recording is "
                            "given with -i",
                            argv[optind]);
    return complete(request);
}

void script_request_deinit(struct script_request *request)
{
    input_options_deinit(&request->input);
    name_list_deinit(&request->script.last_frames);
    name_list_deinit(&request->script.filters.graph_functions);
    vec_deinit(&request->dlfilter_arguments);
}

#include "cli/input_options.h"

#include <inttypes.h>
#include <signal.h>

#include "analysis/pass/missing.h"
#include "render/terminal.h"

/* More workers than CPUs would only repeat each other's work, in caches of their own. */
static unsigned most_workers(void)
{
    unsigned long chosen = strtoul(getenv("PTSCOPE_MAX_JOBS") ?: "", NULL, 10);
    return (unsigned)MIN(chosen ?: available_cpus(), (unsigned long)MAX_WORKERS);
}

void input_options_init(struct input_options *input)
{
    *input = (struct input_options){
        .path = cli_default_input(),
        .path_is_implied = true,
        .notes = &cli_notes,
        .pipeline.workers = MIN(available_cpus(), most_workers()),
    };
}

/* Blocks or unblocks SIGPIPE, and returns whether it was blocked. */
static bool mask_sigpipe(int how)
{
    sigset_t signals, before;
    sigemptyset(&signals);
    sigaddset(&signals, SIGPIPE);
    pthread_sigmask(how, &signals, &before);
    return sigismember(&before, SIGPIPE);
}

void input_options_deinit(struct input_options *input)
{
    if (input->defers_sigpipe)
        mask_sigpipe(SIG_UNBLOCK);
    selection_deinit(&input->samples.selection);
    free(input->configured_cache);
}

/* Returns false if the option is of another kind. */
static bool take_plain_option(struct input_options *input, int option)
{
    switch (option) {
    case 'i':
        input->path = optarg;
        input->path_is_implied = false;
        return true;
    case 'k':
        input->recording.vmlinux = optarg;
        return true;
    case OPTION_KALLSYMS:
        input->recording.kallsyms = optarg;
        return true;
    case OPTION_SYMFS:
        input->recording.symfs = optarg;
        return true;
    case OPTION_DEMANGLE:
    case OPTION_NO_DEMANGLE:
        input->recording.keep_mangled_names = option == OPTION_NO_DEMANGLE;
        return true;
    case OPTION_TIME:
        input->times = optarg;
        return true;
    case OPTION_NO_ITRACE:
        input->samples.itrace = (struct itrace){.is_set = true, .is_off = true};
        return true;
    case 'v':
        input->is_verbose = true;
        return true;
    default:
        /* perf needs -f to read another user's file; we never ask who owns it. */
        return option == 'f';
    }
}

struct error *input_options_take(struct input_options *input, int option)
{
    struct selection *selection = &input->samples.selection;
    uint64_t jobs;
    switch (option) {
    case OPTION_ITRACE:
        return itrace_parse(optarg, &input->samples.itrace);
    case 'C':
        return id_list_parse(optarg, &selection->cpus);
    case OPTION_PID:
        return id_list_parse(optarg, &selection->pids);
    case OPTION_TID:
        return id_list_parse(optarg, &selection->tids);
    case 'c':
        return name_list_parse(optarg, &selection->comms);
    case OPTION_DSOS:
        return name_list_parse(optarg, &selection->dsos);
    case 'S':
        return name_list_parse(optarg, &selection->symbols);
    case OPTION_JOBS:
        TRY(cli_parse_number("--jobs", optarg, 1, MAX_WORKERS, &jobs));
        input->pipeline.workers = MIN((unsigned)jobs, most_workers());
        return NULL;
    case OPTION_CHUNK_SIZE:
        return cli_parse_number("--chunk-size", optarg, 1, UINT32_MAX, &input->pipeline.chunk_size);
    default:
        return take_plain_option(input, option)
                   ? NULL
                   : error_create("an option is listed but not handled");
    }
}

/* In a shell script, standard input may be a pipe that does not carry a recording. */
static struct error *open_recording(const struct input_options *input, struct recording **recording)
{
    struct recording_options options = input->recording;
    options.file.workers = input->pipeline.workers;
    options.file.slice_size = input->pipeline.chunk_size;
    struct error *error = recording_open(input->path, &options, input->notes, recording);
    if (!error || !input->path_is_implied || strcmp(input->path, "-") != 0)
        return error;
    struct error *explained =
        error_create("%s; it was read because it is a pipe, so give -i perf.data to read that file",
                     error_message(error));
    error_destroy(error);
    return explained;
}

/*
 * The notes that are held would be lost if a reader such as `head` ended the command at once. With
 * the signal blocked, the write fails instead, and the signal comes in input_options_deinit().
 */
static void defer_sigpipe(struct input_options *input)
{
    input->defers_sigpipe |= !mask_sigpipe(SIG_BLOCK);
}

struct error *input_options_open(struct input_options *input, struct recording **recording)
{
    if (!input->is_configured) {
        TRY(pt_settings_load(input->notes, &input->settings));
        TRY(cli_configured_cache(&input->configured_cache));
        input->recording.build_id_cache = input->configured_cache;
        input->is_configured = true;
    }
    TRY(open_recording(input, recording));
    if (!input->wants_notes_at_once) {
        machine_hold_notes((*recording)->machine);
        defer_sigpipe(input);
    }
    input->samples.selection.times.count = 0;
    struct error *error =
        input->times ? selection_parse_times(input->times, *recording, &input->samples.selection)
                     : NULL;
    if (error) {
        recording_destroy(*recording);
        *recording = NULL;
    }
    return error;
}

struct error *input_options_note_missing(const struct input_options *input,
                                         const struct recording *recording)
{
    struct missing_trace missing;
    struct error *error = missing_trace_init(recording, &missing);
    uint64_t count = 0;
    vec_for_each (gap, &missing.gaps)
        count += selection_holds(&input->samples.selection, &gap->origin);
    if (count && !error) {
        notes_add(input->notes,
                  "the trace has %" PRIu64 " gap%s where a process was cut off or a ring was "
                  "overwritten; see 'ptscope check'",
                  count, plural(count));
    }
    missing_trace_deinit(&missing);
    return error;
}

void input_options_report(const struct input_options *input, const struct seam_counts *counts)
{
    if (input->is_verbose) {
        notes_add(&cli_notes, "%" PRIu64 " chunks began from a guess, and %" PRIu64 " were redone",
                  counts->guesses, counts->redone);
    }
}

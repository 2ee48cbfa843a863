#include "api/recording.h"

#include <errno.h>
#include <stdlib.h>

#include "base/mapping_guard.h"
#include "perfdata/software.h"

static void discard_note(void *context, const char *message)
{
    (void)context;
    (void)message;
}

static struct error *keep_path(struct arena *arena, const char *path, const char **copy)
{
    *copy = path ? arena_strndup(arena, path, SIZE_MAX) : NULL;
    return path && !*copy ? error_no_memory() : NULL;
}

static struct error *take_ratios(const struct ptscope_open_options *options,
                                 struct pt_settings *settings)
{
    if (!options->tsc_art_numerator != !options->tsc_art_denominator)
        return error_numbered(EINVAL, "the TSC ratio needs a numerator and a denominator");
    if (options->max_nonturbo_ratio > UINT8_MAX)
        return error_numbered(EINVAL, "the non-turbo ratio is at most %d", UINT8_MAX);
    settings->tsc_ratio_numerator = options->tsc_art_numerator;
    settings->tsc_ratio_denominator = options->tsc_art_denominator;
    settings->max_nonturbo_ratio = options->max_nonturbo_ratio;
    return NULL;
}

static struct error *take_options(const struct ptscope_open_options *options,
                                  struct ptscope_recording *recording)
{
    struct ptscope_open_options given;
    TRY(sized_take("ptscope_open_options", options, &given, sizeof(given)));
    TRY(check_flags("ptscope_open_options.flags", given.flags,
                    PTSCOPE_OPEN_MANGLED_NAMES | PTSCOPE_OPEN_NO_SIGNAL_HANDLER));
    if (!(given.flags & PTSCOPE_OPEN_NO_SIGNAL_HANDLER))
        mapping_guard_install(NULL);
    recording->notes = (struct notes){given.note ? given.note : discard_note, given.note_context};

    struct recording_options *kept = &recording->options;
    kept->keep_mangled_names = given.flags & PTSCOPE_OPEN_MANGLED_NAMES;
    TRY(keep_path(&recording->copies, given.symfs, &kept->symfs));
    TRY(keep_path(&recording->copies, given.vmlinux, &kept->vmlinux));
    TRY(keep_path(&recording->copies, given.kallsyms, &kept->kallsyms));
    TRY(keep_path(&recording->copies, given.build_id_cache, &kept->build_id_cache));
    return take_ratios(&given, &recording->settings);
}

struct error *public_recording_open(recording_opener *opener, const void *source,
                                    const struct ptscope_open_options *options,
                                    struct ptscope_recording **recording)
{
    struct ptscope_recording *created = calloc(1, sizeof(*created));
    TRY_ALLOC(created);
    spaces_init(&created->spaces);
    struct error *error = take_options(options, created);
    if (!error)
        error = opener(source, created);
    if (!error)
        error = recording_check_files(created->inner);
    if (error)
        ptscope_recording_destroy(created);
    else
        *recording = created;
    return error;
}

static struct error *open_path(const void *path, struct ptscope_recording *recording)
{
    return recording_open(path, &recording->options, &recording->notes, &recording->inner);
}

struct ptscope_error *ptscope_recording_open(const char *path,
                                             const struct ptscope_open_options *options,
                                             struct ptscope_recording **recording)
{
    REQUIRE(recording);
    *recording = NULL;
    REQUIRE(path);
    return publish(public_recording_open(open_path, path, options, recording));
}

bool ptscope_recording_has_modelled_time(const struct ptscope_recording *recording)
{
    return recording && recording_time_is_modelled(recording->inner->file);
}

void ptscope_recording_destroy(struct ptscope_recording *recording)
{
    if (!recording)
        return;
    recording_destroy(recording->inner);
    spaces_deinit(&recording->spaces);
    arena_deinit(&recording->copies);
    free(recording);
}

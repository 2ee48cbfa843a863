#include "rewrite/bundle.h"

#include <inttypes.h>

#include "bundle/packer.h"

static struct error *pack_facts(const struct recording *recording,
                                const struct pt_settings *configured, struct packer *packer)
{
    struct pt_settings settings = *configured;
    recording_apply_settings(recording, &settings);
    TRY(packer_add_fact(packer, FACT_ORIGIN, "%s", recording->file->origin));
    TRY(packer_add_fact(packer, FACT_MODIFIED, "%" PRId64, recording->file->modified));
    if (settings.tsc_ratio_denominator) {
        TRY(packer_add_fact(packer, FACT_TSC_RATIO, "%" PRIu32 ":%" PRIu32,
                            settings.tsc_ratio_numerator, settings.tsc_ratio_denominator));
    }
    return settings.max_nonturbo_ratio ? packer_add_fact(packer, FACT_MAX_NONTURBO_RATIO,
                                                         "%" PRIu32, settings.max_nonturbo_ratio)
                                       : NULL;
}

/* The recording comes first, so that it survives if the bundle is cut short. */
static struct error *pack(const struct recording *recording, const struct bundle_options *options,
                          struct redaction *redaction, struct packer *packer)
{
    const struct perf_file *file = recording->file;
    TRY(packer_init(packer));
    TRY(redact_arguments(file, redaction));
    TRY(pack_facts(recording, &options->settings, packer));
    for (size_t i = 0; i < file->part_count; i++) {
        const struct perf_part *part = &file->parts[i];
        TRY(packer_add_recording(packer, part->name, file->part_count == 1, part->bytes.data,
                                 part->bytes.size));
        if (i == 0 && !options->keeps_arguments)
            vec_last(&packer->members)->patches = &redaction->patches;
    }
    TRY(machine_pack(recording->machine, !options->omits_sources, packer));
    return packer_finish(packer);
}

static struct bundle_totals add_up(const struct perf_file *file, const struct packer *packer)
{
    struct bundle_totals totals = {.files = packer->members.count};
    vec_for_each (member, &packer->members)
        totals.bytes += member->size;
    vec_for_each (entry, &packer->manifest.entries) {
        enum bundle_kind kind = entry->key.kind;
        totals.binaries += kind == BUNDLE_CODE || kind == BUNDLE_VMLINUX;
        totals.source_files += kind == BUNDLE_SOURCE;
        totals.has_generated_code |= kind == BUNDLE_JITDUMP;
        totals.has_kernel_addresses |= kind == BUNDLE_KALLSYMS;
    }
    const uint64_t memory =
        PERF_SAMPLE_STACK_USER | PERF_SAMPLE_REGS_USER | PERF_SAMPLE_REGS_INTR | PERF_SAMPLE_RAW;
    for (size_t i = 0; i < file->event_count; i++)
        totals.has_sampled_memory |= (file->events[i].attr.sample_type & memory) != 0;
    return totals;
}

static void release(const void *file, const uint8_t *data, size_t size)
{
    perf_file_release(file, data, size);
}

struct error *bundle_write(const struct recording *recording, const struct bundle_options *options,
                           struct output_file *file, struct bundle_totals *totals)
{
    struct packer packer;
    struct redaction redaction = {0};
    struct error *error = pack(recording, options, &redaction, &packer);
    if (!error) {
        struct tar_contents contents = {packer.members.items, packer.members.count,
                                        recording->file->modified, release, recording->file};
        error = tar_write(&contents, file);
        *totals = add_up(recording->file, &packer);
        totals->had_arguments = redaction.has_arguments;
    }
    vec_deinit(&redaction.patches);
    packer_deinit(&packer);
    return error;
}

#include "rewrite/derived_file.h"

#include <assert.h>
#include <stdio.h>

#include "packet/packet.h"

enum {
    LONGEST_LOSS = 4 * PACKET_MAX_SIZE
};

/* The writer makes these features anew. The others describe the run, and stay true. */
static bool is_made_anew(uint32_t feature)
{
    switch (feature) {
    case PERF_FEATURE_TRACING_DATA:
    case PERF_FEATURE_BUILD_ID:
    case PERF_FEATURE_EVENT_DESC:
    case PERF_FEATURE_BRANCH_STACK:
    case PERF_FEATURE_GROUP_DESC:
    case PERF_FEATURE_AUXTRACE:
    case PERF_FEATURE_SAMPLE_TIME:
    case PERF_FEATURE_DIR_FORMAT:
    case PERF_FEATURE_COMPRESSED:
        return true;
    default:
        return false;
    }
}

static void copy_string(char copy[static PERF_HOST_STRING_SIZE], const char *string)
{
    snprintf(copy, PERF_HOST_STRING_SIZE, "%s", string ? string : "");
}

/* Of big-endian or damaged features, only those that the reader has parsed can be kept. */
static void keep_features(const struct perf_file *old, struct perf_raw_feature *raw,
                          struct perf_description *description)
{
    const struct perf_features *features = &old->features;
    copy_string(description->host.arch, features->arch);
    copy_string(description->host.cpuid, features->cpuid);
    copy_string(description->host.cpu_description, features->cpu_description);
    copy_string(description->host.os_release, features->os_release);
    description->tracing_data = features->tracing_data;
    description->tracing_data_size = features->tracing_data_size;

    description->raw_features = raw;
    for (uint32_t id = 0; id < PERF_FEATURE_END && !old->is_swapped && !features->are_damaged;
         id++) {
        struct cursor body = features->bodies[id];
        if (body.data && !is_made_anew(id))
            raw[description->raw_feature_count++] =
                (struct perf_raw_feature){id, body.data, body.size};
    }
}

static void keep_kernel_copy(const struct perf_file *old, struct derived_file *file)
{
    file->output.members = file->kernel_copy;
    for (const struct perf_part *part = old->parts; part < old->parts + old->part_count; part++) {
        if (part->has_records)
            continue;
        assert(file->output.member_count < ARRAY_SIZE(file->kernel_copy));
        file->kernel_copy[file->output.member_count++] = (struct output_member){
            .name = part->name, .data = part->bytes.data, .size = part->bytes.size};
    }
}

struct error *derived_file_init(const struct perf_file *old, struct derived_file_options options,
                                struct perf_description description, struct derived_file *file)
{
    *file = (struct derived_file){0};
    struct output_policy policy = {.type = FILE_RECORDING,
                                   .may_displace_input = options.may_displace_input};
    TRY(output_file_init_as(options.path, policy, &file->output));
    if (!options.omits_kernel_copy)
        keep_kernel_copy(old, file);

    struct perf_raw_feature raw[PERF_FEATURE_END];
    keep_features(old, raw, &description);
    TRY(perf_writer_create(&file->output, &description, &file->writer));
    for (size_t i = 0; i < old->features.build_id_count; i++)
        TRY(perf_writer_add_build_id(file->writer, &old->features.build_ids[i]));
    for (size_t i = 0; i < old->features.version_count; i++)
        TRY(perf_writer_add_version(file->writer, &old->features.versions[i]));
    for (size_t i = 0; i < old->features.file_count; i++)
        TRY(perf_writer_add_file(file->writer, &old->features.files[i]));
    for (size_t i = 0; i < old->damage_count; i++)
        TRY(perf_writer_add_damage(file->writer, old->damage[i]));
    if (old->features.command_end.pid)
        TRY(perf_writer_add_command_end(file->writer, old->features.command_end));
    return NULL;
}

struct error *derived_file_finish(struct derived_file *file, struct error *error)
{
    perf_writer_destroy(file->writer);
    return output_file_finish(&file->output, error);
}

/*
 * The packets that stand for a loss before a PSB. As a processor does after an overflow, they say
 * where tracing resumes, or perf would try to run from address 0 up to the PSB. Returns their size.
 */
static size_t encode_loss(const uint8_t *psb, size_t size, uint8_t out[static LONGEST_LOSS])
{
    size_t length = packet_encode(&(struct packet){.type = PACKET_OVF}, out);
    struct packet_iterator packets = {psb, psb + size, 0};
    for (struct packet packet; packet_next(&packets, &packet) && packet.type != PACKET_PSBEND &&
                               length + PACKET_MAX_SIZE <= LONGEST_LOSS;) {
        if (packet.type == PACKET_TSC) {
            length += packet_encode(&packet, out + length);
        } else if (packet.type == PACKET_FUP && packet.ip.form != IP_SUPPRESSED) {
            packet.ip = (struct packet_ip){IP_FULL, packet_ip_expand(packet.ip, 0)};
            return length + packet_encode(&packet, out + length);
        }
    }
    return length;
}

static struct error *copy_piece(struct trace_copier *copier, const struct perf_trace_piece *piece)
{
    struct perf_auxtrace fields = piece->fields;
    const uint8_t *start = piece->data, *end = start + fields.size;
    bool *awaits_psb =
        map_get_or_add(&copier->rings, (uint32_t)fields.ring, &copier->arena, sizeof(*awaits_psb));
    TRY_ALLOC(awaits_psb);

    bool is_lost = piece->follows_gap || *awaits_psb;
    start = is_lost ? packet_find_psb(start, fields.size) : start;
    *awaits_psb = !start;
    if (!start)
        return NULL;
    fields.offset += (uint64_t)(start - piece->data);
    uint8_t loss[LONGEST_LOSS];
    struct iovec parts[] = {
        {loss, is_lost ? encode_loss(start, (size_t)(end - start), loss) : 0},
        {(void *)start, (size_t)(end - start)},
    };
    return perf_writer_add_auxtrace(copier->writer, &fields, parts, ARRAY_SIZE(parts));
}

struct error *trace_copier_add(struct trace_copier *copier, const struct perf_record *record)
{
    const struct perf_file *file = copier->file;
    while (copier->next_piece < file->piece_count &&
           file->pieces[copier->next_piece].record == record)
        TRY(copy_piece(copier, &file->pieces[copier->next_piece++]));
    return NULL;
}

void trace_copier_deinit(struct trace_copier *copier)
{
    map_deinit(&copier->rings);
    arena_deinit(&copier->arena);
}

/* The features that list the BPF programs that were loaded, and their type information. */
#include <inttypes.h>
#include <linux/bpf.h>
#include <linux/btf.h>

#include "perf/header/feature.h"

/* The pointers in `info` are offsets in `arrays`. */
struct program {
    struct bpf_prog_info info;
    struct cursor arrays;
    struct cursor types; /* Its BTF. May be empty. */
};

static struct cursor take_part(struct cursor *whole, uint64_t size)
{
    const uint8_t *part = cursor_bytes(whole, size);
    return cursor_over(part, part ? size : 0);
}

static struct cursor from_offset(struct cursor whole, uint64_t offset)
{
    cursor_bytes(&whole, offset);
    return whole;
}

void print_bpf_types(struct feature *feature)
{
    for (uint64_t left = feature_u32(feature); feature_has_next(feature, &left);) {
        feature_print(feature, "# btf info of id %u\n");
        cursor_bytes(&feature->body, feature_u32(feature));
    }
}

static struct cursor find_types(const struct perf_file *file, uint32_t wanted)
{
    struct feature feature = feature_of(NULL, file, PERF_FEATURE_BPF_TYPES);
    for (uint64_t left = feature_u32(&feature); feature_has_next(&feature, &left);) {
        uint32_t id = feature_u32(&feature);
        struct cursor types = take_part(&feature.body, feature_u32(&feature));
        if (id == wanted)
            return types;
    }
    return (struct cursor){0};
}

/* Returns the size of what follows a type's common part. */
static size_t size_of_details(uint32_t info)
{
    static const struct {
        uint8_t once;
        uint8_t each;
    } sizes[32] = {
        [BTF_KIND_INT] = {sizeof(uint32_t), 0},
        [BTF_KIND_ARRAY] = {sizeof(struct btf_array), 0},
        [BTF_KIND_STRUCT] = {0, sizeof(struct btf_member)},
        [BTF_KIND_UNION] = {0, sizeof(struct btf_member)},
        [BTF_KIND_ENUM] = {0, sizeof(struct btf_enum)},
        [BTF_KIND_FUNC_PROTO] = {0, sizeof(struct btf_param)},
        [BTF_KIND_VAR] = {sizeof(struct btf_var), 0},
        [BTF_KIND_DATASEC] = {0, sizeof(struct btf_var_secinfo)},
        [BTF_KIND_DECL_TAG] = {sizeof(struct btf_decl_tag), 0},
        [BTF_KIND_ENUM64] = {0, sizeof(struct btf_enum64)},
    };
    return sizes[BTF_INFO_KIND(info)].once +
           (size_t)sizes[BTF_INFO_KIND(info)].each * BTF_INFO_VLEN(info);
}

/* Types are numbered from 1. */
static const char *type_name(struct cursor btf, uint32_t id)
{
    struct btf_header header;
    if (btf.size < sizeof(header))
        return NULL;
    memcpy(&header, btf.data, sizeof(header));
    struct cursor types = from_offset(btf, (uint64_t)header.hdr_len + header.type_off);
    for (; id > 1 && !types.overrun; id--) {
        cursor_u32(&types);
        cursor_bytes(&types, sizeof(uint32_t) + size_of_details(cursor_u32(&types)));
    }
    struct cursor name =
        from_offset(btf, (uint64_t)header.hdr_len + header.str_off + cursor_u32(&types));
    return types.overrun ? NULL : cursor_string(&name);
}

static void write_function(struct text *out, const struct program *program, uint64_t index)
{
    const struct bpf_prog_info *info = &program->info;
    struct cursor tag = from_offset(program->arrays, info->prog_tags + index * BPF_TAG_SIZE);
    text_printf(out, "bpf_prog_%016" PRIx64, cursor_ordered_value(&tag, BPF_TAG_SIZE, true));

    char own_name[BPF_OBJ_NAME_LEN + 1] = "";
    const char *name =
        info->nr_jited_ksyms > 1 ? "F" : memcpy(own_name, info->name, sizeof(info->name));
    if (program->types.size) {
        struct cursor function =
            from_offset(program->arrays, info->func_info + index * info->func_info_rec_size +
                                             offsetof(struct bpf_func_info, type_id));
        name = type_name(program->types, cursor_u32(&function));
    }
    if (name && *name) {
        text_add_char(out, '_');
        text_add_escaped(out, name);
    }

    struct cursor address =
        from_offset(program->arrays, info->jited_ksyms + index * sizeof(uint64_t));
    struct cursor size =
        from_offset(program->arrays, info->jited_func_lens + index * sizeof(uint32_t));
    text_printf(out, " addr 0x%" PRIx64 " size %" PRIu32 "\n", cursor_u64(&address),
                cursor_u32(&size));
}

static void write_program(struct text *out, const struct program *program)
{
    uint32_t count = program->info.nr_jited_ksyms;
    if (count != program->info.nr_prog_tags || count != program->info.nr_jited_func_lens ||
        count > program->arrays.size / BPF_TAG_SIZE)
        return;
    text_printf(out, "# bpf_prog_info %u:%c", program->info.id, count == 1 ? ' ' : '\n');
    for (uint32_t i = 0; i < count; i++) {
        if (count > 1)
            text_printf(out, "# \tsub_prog %" PRIu32 ": ", i);
        write_function(out, program, i);
    }
}

/* Like perf, reads these only in its own byte order. */
void print_bpf_programs(struct feature *feature)
{
    for (uint64_t left = feature_u32(feature);
         !feature->file->is_swapped && feature_has_next(feature, &left);) {
        struct program program = {0};
        uint32_t info_size = feature_u32(feature);
        uint32_t arrays_size = feature_u32(feature);
        feature_u64(feature); /* Skip the set of arrays that are present. */
        const uint8_t *info = cursor_bytes(&feature->body, info_size);
        if (!info)
            return;
        memcpy(&program.info, info, MIN(info_size, sizeof(program.info)));
        program.arrays = take_part(&feature->body, arrays_size);
        program.types = find_types(feature->file, program.info.btf_id);
        write_program(feature->out, &program);
    }
}

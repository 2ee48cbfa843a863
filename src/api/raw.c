/* A raw trace becomes a recording as by `ptscope import`, and then gets its bytes of code. */
#include <errno.h>
#include <inttypes.h>

#include "api/recording.h"
#include "machine/timelines.h"
#include "record/import_maps.h"

#define TRACE_NAME "the raw trace"

struct patch {
    uint64_t address;
    struct generated_function code;
};

struct ptscope_image {
    VEC(struct import_code) files;
    VEC(struct patch) patches;
    struct arena copies;
};

struct ptscope_error *ptscope_image_create(struct ptscope_image **image)
{
    REQUIRE(image);
    *image = calloc(1, sizeof(**image));
    return *image ? NULL : publish(error_no_memory());
}

struct ptscope_error *ptscope_image_add_elf(struct ptscope_image *image, const char *path,
                                            uint64_t base)
{
    REQUIRE(image);
    REQUIRE(path);
    char whole[PATH_MAX];
    if (!realpath(path, whole))
        return publish(error_from_errno(errno, "cannot open %s", path));
    struct import_code file = {
        .path = arena_strndup(&image->copies, whole, sizeof(whole)),
        .is_elf = true,
        .has_address = base != 0,
        .address = base,
    };
    return file.path && vec_push(&image->files, file) ? NULL : publish(error_no_memory());
}

/* Copies the code and its name to the arena. Returns false if memory ran out. */
static bool copy_code(struct arena *arena, struct generated_function *code)
{
    code->code.data = arena_copy(arena, code->code.data, code->code.size);
    if (code->name && !(code->name = arena_strndup(arena, code->name, SIZE_MAX)))
        return false;
    return code->code.data;
}

struct ptscope_error *ptscope_image_add_bytes(struct ptscope_image *image, uint64_t address,
                                              const void *bytes, size_t size, const char *symbol)
{
    REQUIRE(image);
    if (size == 0)
        return NULL;
    REQUIRE(bytes);
    if (size > UINT64_MAX - address ||
        is_kernel_half(address) != is_kernel_half(address + size - 1))
        return publish(error_numbered(EINVAL, "%zu bytes do not fit at %#" PRIx64, size, address));
    struct patch patch = {address, {symbol, size, {bytes, size}, is_kernel_half(address)}};
    bool is_added = copy_code(&image->copies, &patch.code) && vec_push(&image->patches, patch);
    return is_added ? NULL : publish(error_no_memory());
}

void ptscope_image_destroy(struct ptscope_image *image)
{
    if (!image)
        return;
    vec_deinit(&image->files);
    vec_deinit(&image->patches);
    arena_deinit(&image->copies);
    free(image);
}

static struct error *import(const struct ptscope_raw_trace *trace,
                            const struct pt_settings *settings, struct perf_file **file)
{
    struct import_request request = {
        .trace_path = TRACE_NAME,
        .output_path = "a copy of " TRACE_NAME,
        .code = {.items = trace->image->files.items, .count = trace->image->files.count},
        .cpu = {trace->cpu_family, trace->cpu_model, trace->cpu_stepping},
        .tsc_ratio_numerator = settings->tsc_ratio_numerator,
        .tsc_ratio_denominator = settings->tsc_ratio_denominator,
        .max_nonturbo_ratio = settings->max_nonturbo_ratio,
        .no_return_compression = trace->flags & PTSCOPE_RAW_NO_RETURN_COMPRESSION,
    };
    if (trace->tsc_hertz) {
        if (trace->tsc_hertz < BUS_CLOCK_HERTZ || trace->tsc_hertz > UINT8_MAX * BUS_CLOCK_HERTZ)
            return error_numbered(EINVAL, "no TSC runs at %" PRIu64 " Hz", trace->tsc_hertz);
        request.clock = time_conversion_for(trace->tsc_hertz);
    }
    return import_in_memory(&request, &(struct mapped_file){trace->packets, trace->packets_size},
                            file);
}

static struct error *open_raw(const void *given, struct ptscope_recording *recording)
{
    static const struct ptscope_image no_code;
    struct ptscope_raw_trace trace;
    TRY(sized_take("ptscope_raw_trace", given, &trace, sizeof(trace)));
    TRY(check_flags("ptscope_raw_trace.flags", trace.flags, PTSCOPE_RAW_NO_RETURN_COMPRESSION));
    if (trace.packets_size && !trace.packets)
        return null_argument("packets");
    trace.image = trace.image ? trace.image : &no_code;

    /* The image names its files where they are. */
    recording->options.symfs = NULL;
    struct perf_file *file = NULL;
    TRY(import(&trace, &recording->settings, &file));
    TRY(recording_create(file, &recording->options, &recording->notes, &recording->inner));

    vec_for_each (patch, &trace.image->patches) {
        struct generated_function code = patch->code;
        TRY_ALLOC(copy_code(&recording->copies, &code));
        TRY(machine_add_code(recording->inner->machine, IMPORT_THREAD_ID, patch->address, &code));
    }
    return NULL;
}

struct ptscope_error *ptscope_recording_open_raw(const struct ptscope_raw_trace *trace,
                                                 const struct ptscope_open_options *options,
                                                 struct ptscope_recording **recording)
{
    REQUIRE(recording);
    *recording = NULL;
    REQUIRE(trace);
    return publish(public_recording_open(open_raw, trace, options, recording));
}

#include "record/import.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "packet/packet.h"
#include "perfdata/writer.h"
#include "record/import_maps.h"

enum {
    PT_PMU_TYPE = 8, /* any that the kernel does not reserve */
};

static const uint64_t event_id = 1;

struct import {
    const struct import_request *request;
    const struct notes *notes;
    struct mapped_file trace;
    struct output_file output;
    struct import_maps maps;
    struct import_facts facts;
};

static struct error *check_trace(const struct import *import)
{
    const struct import_request *request = import->request;
    const struct mapped_file *trace = &import->trace;
    if (trace->size == 0)
        return error_create("%s is empty", request->trace_path);
    if (load_le(trace->data, MIN(trace->size, sizeof(uint64_t))) == PERF_MAGIC)
        return error_create("%s is already a perf.data file", request->trace_path);
    if (!packet_find_psb(trace->data, trace->size))
        return error_create("%s is not an Intel PT trace: it has no PSB packet",
                            request->trace_path);
    return NULL;
}

static bool knows_tsc_rate(const struct import_request *request)
{
    return request->clock.multiplier || request->max_nonturbo_ratio;
}

static void report_guesses(const struct import *import)
{
    const struct import_request *request = import->request;
    const struct import_facts *facts = &import->facts;
    const struct notes *notes = import->notes;
    if ((facts->config & PT_CONFIG_BRANCH) && facts->first_ip && !facts->has_mapped_ip) {
        notes_add(notes,
                  "no --elf or --image covers any address in the trace, which starts at "
                  "%#" PRIx64,
                  facts->first_ip);
    }
    if (!facts->starts_timed) {
        if (facts->greatest_tsc)
            notes_add(notes,
                      "the trace starts without a timestamp, so it is imported without time");
        return;
    }
    if (!knows_tsc_rate(request))
        notes_add(notes, "the TSC's rate is unknown, so times count its ticks as nanoseconds; "
                         "give --tsc-frequency");
    if ((facts->config & PT_CONFIG_MTC) && !request->has_mtc_period && !facts->is_mtc_period_sure)
        notes_add(notes, "the trace does not settle its MTC period; taking %u (see --mtc-period)",
                  facts->mtc_period);
}

static uint64_t event_config(const struct import *import)
{
    const struct import_request *request = import->request;
    uint64_t config = import->facts.config | PT_CONFIG_PASS_THROUGH;
    uint64_t period = request->has_mtc_period ? request->mtc_period : import->facts.mtc_period;
    if (config & PT_CONFIG_MTC)
        config |= period << __builtin_ctzll(PT_CONFIG_MTC_PERIOD);
    if (request->no_return_compression)
        config |= PT_CONFIG_NORETCOMP;
    /* In a timed recording, perf drops whatever comes before the first timestamp. */
    return import->facts.starts_timed ? config : config & ~PT_CONFIG_TSC;
}

static struct perf_event describe_event(const struct import *import)
{
    bool is_user_only = !import->facts.has_kernel_ip;
    uint64_t time = import->facts.starts_timed ? PERF_SAMPLE_TIME : 0;
    return (struct perf_event){
        .attr.type = PT_PMU_TYPE,
        .attr.config = event_config(import),
        .attr.sample_period = 1,
        .attr.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_IDENTIFIER | time,
        .attr.read_format = PERF_FORMAT_ID,
        .attr.exclude_kernel = is_user_only,
        .attr.exclude_hv = is_user_only,
        .attr.exclude_guest = !is_user_only,
        .attr.sample_id_all = true,
        .name = is_user_only ? "intel_pt//u" : "intel_pt//",
        .ids = &event_id,
        .id_count = 1,
    };
}

static struct pt_info describe_trace(const struct import *import)
{
    const struct import_request *request = import->request;
    struct pt_info info;
    pt_info_init(PT_PMU_TYPE, &info);
    if (request->clock.multiplier)
        info.clock = request->clock;
    else if (request->max_nonturbo_ratio)
        info.clock = time_conversion_for(request->max_nonturbo_ratio * BUS_CLOCK_HERTZ);
    info.has_time_zero = import->facts.starts_timed;
    info.tsc_ratio_numerator = request->tsc_ratio_numerator;
    info.tsc_ratio_denominator = request->tsc_ratio_denominator;
    info.max_nonturbo_ratio = request->max_nonturbo_ratio;
    info.filter = import->maps.filter.data;
    info.has_event_trace = import->facts.config & PT_CONFIG_EVENT_TRACE;
    return info;
}

static void build_sideband(const struct import *import, const struct perf_event *event,
                           struct text *out)
{
    const struct import_request *request = import->request;
    struct pt_info info = describe_trace(import);
    if (info.has_time_zero)
        build_time_conv(out, &info.clock);
    build_id_index(out, &(struct perf_id_entry){event_id, 0, -1, IMPORT_THREAD_ID}, 1);
    build_pt_info(out, &info);

    struct perf_sample origin = {
        .event = event, .id = event_id, .pid = IMPORT_THREAD_ID, .tid = IMPORT_THREAD_ID};
    const char *program =
        request->code.count > 0 ? request->code.items[0].path : request->trace_path;
    build_comm(out, &origin, basename(program), true);
    vec_for_each (map, &import->maps.maps)
        (is_kernel_half(map->start) ? build_mmap : build_mmap2)(out, &origin, map);
}

static struct error *write_contents(const struct import *import, const struct perf_event *event,
                                    struct perf_writer *writer)
{
    struct text records = {0};
    build_sideband(import, event, &records);
    struct error *error = perf_writer_add(writer, &records);
    text_deinit(&records);
    TRY(error);

    /* perf ignores the TSC packets of a buffer whose reference is 0. */
    struct perf_auxtrace auxtrace = {
        .reference = import->facts.starts_timed ? import->facts.greatest_tsc : 0,
        .tid = IMPORT_THREAD_ID,
        .cpu = -1,
    };
    struct iovec trace = {(void *)import->trace.data, import->trace.size};
    TRY(perf_writer_add_auxtrace(writer, &auxtrace, &trace, 1));
    vec_for_each (build_id, &import->maps.build_ids)
        TRY(perf_writer_add_build_id(writer, build_id));
    return perf_writer_finish(writer);
}

static struct error *write_recording(const struct import *import)
{
    struct perf_event event = describe_event(import);
    struct perf_description description = {
        .events = &event,
        .event_count = 1,
        .pmus = &(struct perf_pmu_name){PT_PMU_TYPE, "intel_pt"},
        .pmu_count = 1,
        .host.arch = "x86_64",
        .has_auxtrace = true,
    };
    const struct import_cpu *cpu = &import->request->cpu;
    if (cpu->family) {
        snprintf(description.host.cpuid, sizeof(description.host.cpuid), "GenuineIntel,%u,%u,%u",
                 cpu->family, cpu->model, cpu->stepping);
    }

    struct perf_writer *writer;
    TRY(perf_writer_create(&import->output, &description, &writer));
    struct error *error = write_contents(import, &event, writer);
    perf_writer_destroy(writer);
    return error;
}

static struct error *read_inputs(struct import *import)
{
    TRY(check_trace(import));
    TRY(import_maps_init(import->request, import->notes, &import->maps));
    import_facts_find(&import->trace, &import->maps, &import->facts);
    return NULL;
}

static struct error *write_to_path(struct import *import)
{
    struct error *error =
        output_file_init_as(import->request->output_path,
                            (struct output_policy){.type = FILE_RECORDING}, &import->output);
    TRY(output_file_finish(&import->output, error ?: write_recording(import)));
    report_guesses(import);
    return NULL;
}

struct error *import_trace(const struct import_request *request, const struct notes *notes)
{
    struct import import = {.request = request, .notes = notes};
    TRY(mapped_file_init(request->trace_path, &import.trace));
    struct error *error = read_inputs(&import) ?: write_to_path(&import);
    import_maps_deinit(&import.maps);
    mapped_file_deinit(&import.trace);
    return error;
}

struct error *import_in_memory(const struct import_request *request,
                               const struct mapped_file *trace, struct perf_file **file)
{
    int fd = memfd_create("ptscope", MFD_CLOEXEC);
    if (fd < 0)
        return error_from_errno(errno, "cannot make a copy of %s", request->trace_path);
    struct import import = {
        .request = request,
        .trace = *trace,
        .output = {.fd = fd, .can_seek = true, .name = request->output_path},
    };
    struct error *error = read_inputs(&import)
                              ?: write_recording(&import)
                              ?: perf_file_open_on(fd, request->trace_path, NULL, file);
    import_maps_deinit(&import.maps);
    close(fd);
    return error;
}

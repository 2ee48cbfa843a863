#include "perf/script/dlfilter.h"

#include <elf.h>

#include "image/symbol_table.h"

void plugin_context_enter(struct plugin_context *context, const struct sample *sample)
{
    const struct event_layout *layout = layout_of(context->printer->layout, sample);
    const struct sample_detail *detail = detail_of(sample);
    const struct perf_sample *fields = &detail->fields;
    const struct perf_event *event = layout->event;
    struct perf_array raw = sample_payload(context->printer, sample);
    uint64_t own_id = event->id_count ? event->ids[0] : 0;
    bool has_id = event->attr.sample_type & (PERF_SAMPLE_ID | PERF_SAMPLE_IDENTIFIER);
    bool has_stream_id = event->attr.sample_type & PERF_SAMPLE_STREAM_ID;

    context->sample = sample;
    context->ip.size = context->addr.size = 0;
    context->told = (struct plugin_sample){
        .size = sizeof(context->told),
        .instruction_latency = fields->instruction_latency,
        .ip = sample->ip,
        .pid = sample->origin->thread.pid,
        .tid = sample->origin->thread.tid,
        .time = sample->origin->time,
        .addr = sample->addr,
        .id = !detail->record ? own_id
              : has_id        ? fields->id
                              : UINT64_MAX,
        .stream_id = !detail->record ? own_id
                     : has_stream_id ? fields->stream_id
                                     : UINT64_MAX,
        .period = sample_period(sample),
        .weight = fields->weight,
        .transaction = fields->transaction,
        .instructions = detail->instructions,
        .cycles = detail->cycles,
        .cpu = sample->origin->cpu,
        .flags = sample->flags,
        .data_source = fields->data_source,
        .physical_address = fields->physical_address,
        .data_page_size = fields->data_page_size,
        .code_page_size = fields->code_page_size,
        .cgroup = fields->cgroup,
        .mode = (uint8_t)sample_mode(sample),
        .addr_is_code = layout->addr_is_code && event->attr.sample_type & PERF_SAMPLE_ADDR,
        .misc = detail->record ? detail->misc : 0,
        .raw_size = (uint32_t)raw.count,
        .raw = raw.data,
        .branch_count = fields->branches.count,
        .branches = fields->branches.data,
        .chain_count = fields->callchain.count,
        .chain = fields->callchain.data,
        .event = layout->name,
        .vcpu = detail->record ? -1 : 0,
    };
}

void plugin_context_deinit(struct plugin_context *context)
{
    map_deinit(&context->build_ids);
    arena_deinit(&context->arena);
}

static void describe_dso(struct plugin_context *context, struct dso *dso, struct plugin_place *told)
{
    told->dso = dso_name_in_style(dso, context->printer->places.dso_style);
    told->is_64_bit = !dso_is_32_bit(dso);
    struct build_id *id = map_get(&context->build_ids, (uintptr_t)dso);
    if (!id &&
        (id = map_get_or_add(&context->build_ids, (uintptr_t)dso, &context->arena, sizeof(*id))))
        *id = dso_build_id(dso);
    if (id) {
        told->build_id_size = id->size;
        told->build_id = id->bytes;
    }
}

static struct plugin_place describe(struct plugin_context *context, const struct place *place)
{
    static const uint8_t bindings[] = {
        [BINDING_WEAK] = STB_WEAK, [BINDING_LOCAL] = STB_LOCAL, [BINDING_GLOBAL] = STB_GLOBAL};
    struct plugin_place told = {sizeof(told), .offset = place->address,
                                .is_in_kernel = is_kernel_address(place->address)};
    if (place->mapping) {
        told.offset = mapping_offset(place->mapping, place->address);
        describe_dso(context, place->mapping->dso, &told);
    }
    if (place->symbol) {
        told.symbol = place->symbol->name;
        told.symbol_offset = (uint32_t)place_symbol_offset(place);
        told.symbol_start = place->symbol->start;
        told.symbol_end = place->symbol->end;
        told.symbol_binding = bindings[symbol_binding_of(place->symbol)];
    }
    return told;
}

static const struct plugin_place *resolve_ip(void *opaque)
{
    struct plugin_context *context = opaque;
    const struct sample *sample = context->sample;
    if (!sample)
        return NULL;
    if (!context->ip.size) {
        const struct selection *selection = &context->printer->layout->options->samples.selection;
        const struct thread_view *thread = &sample->origin->thread;
        context->ip = describe(context, place_of_ip(context->printer, sample, FIELD(SYM)));
        context->ip.comm = thread_name(thread, &context->name);
        context->ip.is_filtered =
            !selection_holds_thread(selection, thread) ||
            !selection_holds_place(selection, sample_space(sample), sample->ip);
    }
    return &context->ip;
}

static const struct plugin_place *resolve_addr(void *opaque)
{
    struct plugin_context *context = opaque;
    const struct sample *sample = context->sample;
    if (!sample || !context->told.addr_is_code)
        return NULL;
    if (!context->addr.size)
        context->addr =
            describe(context, place_near(context->printer, sample, sample->addr, FIELD(SYM)));
    return &context->addr;
}

static char **arguments(void *opaque, int *count)
{
    const struct plugin_context *context = opaque;
    if (!count)
        return NULL;
    *count = context->options->dlfilter_argument_count;
    return context->options->dlfilter_arguments;
}

/* The caller's structure may be of another version, and keeps its size. */
static int32_t resolve_address(void *opaque, uint64_t address, struct plugin_place *place)
{
    struct plugin_context *context = opaque;
    if (!context->sample || !place)
        return -1;
    struct plugin_place told =
        describe(context, place_near(context->printer, context->sample, address, FIELD(SYM)));
    told.size = place->size;
    memcpy(place, &told, MIN(told.size, sizeof(told)));
    return 0;
}

static const uint8_t *instruction(void *opaque, uint32_t *size)
{
    struct plugin_context *context = opaque;
    if (!size)
        return NULL;
    struct code_bytes code =
        context->sample ? sample_code(context->printer, context->sample) : (struct code_bytes){0};
    *size = (uint32_t)code.size;
    return code.data;
}

static const char *source_line(void *opaque, uint32_t *number)
{
    struct plugin_context *context = opaque;
    if (!context->sample || !number)
        return NULL;
    struct source_line line = place_source_line(place_of_ip(context->printer, context->sample, 0));
    *number = line.line;
    return line.file;
}

static const struct perf_event_attr *attr(void *opaque)
{
    const struct plugin_context *context = opaque;
    const struct sample *sample = context->sample;
    return sample ? &layout_of(context->printer->layout, sample)->event->attr : NULL;
}

static int32_t read_code(void *opaque, uint64_t address, void *buffer, uint32_t size)
{
    struct plugin_context *context = opaque;
    const struct mapping *mapping =
        context->sample ? place_near(context->printer, context->sample, address, 0)->mapping : NULL;
    struct code_bytes code = mapping ? mapping_code(mapping, address) : (struct code_bytes){0};
    if (!code.size)
        return -1;
    size_t count = MIN(MIN(code.size, mapping->end - address), MIN(size, (uint32_t)INT32_MAX));
    memcpy(buffer, code.data, count);
    return (int32_t)count;
}

const struct plugin_services plugin_services = {
    resolve_ip, resolve_addr, arguments, resolve_address, instruction, source_line, attr, read_code,
};

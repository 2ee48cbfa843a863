/*
 * The binary interface of perf's dlfilters, as perf-dlfilter(1) documents it. The order and the
 * sizes of the members are fixed; the names are ours. Each `size` is that of its structure.
 */
#ifndef PTSCOPE_PERF_SCRIPT_DLFILTER_ABI_H
#define PTSCOPE_PERF_SCRIPT_DLFILTER_ABI_H

#include <linux/perf_event.h>
#include <stdint.h>

struct plugin_sample {
    uint32_t size;
    uint16_t instruction_latency;
    uint16_t pipeline_cycles;
    uint64_t ip;
    int32_t pid;
    int32_t tid;
    uint64_t time;
    uint64_t addr;
    uint64_t id;
    uint64_t stream_id;
    uint64_t period;
    uint64_t weight;
    uint64_t transaction;
    uint64_t instructions;
    uint64_t cycles;
    int32_t cpu;
    uint32_t flags; /* It has the FLOW_ bits. */
    uint64_t data_source;
    uint64_t physical_address;
    uint64_t data_page_size;
    uint64_t code_page_size;
    uint64_t cgroup;
    uint8_t mode;
    uint8_t addr_is_code;
    uint16_t misc;
    uint32_t raw_size;
    const void *raw;
    uint64_t branch_count;
    const void *branches;
    uint64_t chain_count;
    const void *chain;
    const char *event;
    int32_t machine_pid;
    int32_t vcpu;
};

struct plugin_place {
    uint32_t size;
    uint32_t symbol_offset;
    const char *symbol;
    uint64_t offset; /* This and the next two are offsets in the dso. */
    uint64_t symbol_start;
    uint64_t symbol_end;
    const char *dso;
    uint8_t symbol_binding; /* STB_ */
    uint8_t is_64_bit;
    uint8_t is_in_kernel;
    uint32_t build_id_size;
    const uint8_t *build_id;
    uint8_t is_filtered; /* These two are set only for the sample's own address. */
    const char *comm;
};

/* The plug-in defines one of these as "perf_dlfilter_fns", for us to fill. */
struct plugin_services {
    const struct plugin_place *(*resolve_ip)(void *context);
    const struct plugin_place *(*resolve_addr)(void *context);
    char **(*arguments)(void *context, int *count);
    int32_t (*resolve_address)(void *context, uint64_t address, struct plugin_place *place);
    const uint8_t *(*instruction)(void *context, uint32_t *size);
    const char *(*source_line)(void *context, uint32_t *line);
    const struct perf_event_attr *(*attr)(void *context);
    int32_t (*read_code)(void *context, uint64_t address, void *buffer, uint32_t size);
};

/* What it may export. A filter returns 0 to keep the sample; anything negative is an error. */
typedef int plugin_start(void **data, void *context);
typedef int plugin_stop(void *data, void *context);
typedef int plugin_filter(void *data, const struct plugin_sample *sample, void *context);
typedef const char *plugin_description(const char **long_description);

#endif

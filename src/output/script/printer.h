/* One worker's means of printing, and the parts of a line. */
#ifndef PTSCOPE_OUTPUT_SCRIPT_PRINTER_H
#define PTSCOPE_OUTPUT_SCRIPT_PRINTER_H

#include "output/script/layout.h"
#include "output/script/places.h"

/* The columns that perf widens as it goes, so that each line depends on those before it. */
struct column_widths {
    size_t call;
    size_t data_source;
};

/* A line's start, up to the event's name. It holds for as long as time stands still. */
struct line_head {
    const struct origin *origin;
    uint64_t period;
    struct text text;
};

enum {
    FLAGS_CACHE_SIZE = 64,
    FLAGS_TEXT_SIZE = 24
};

struct printer {
    const struct script_layout *layout;
    struct text *out;
    struct column_widths widths;
    struct line_head heads[SAMPLE_INSTRUCTION + 1];
    struct flags_text {
        uint16_t flags;
        char text[FLAGS_TEXT_SIZE]; /* empty until filled */
    } flags[FLAGS_CACHE_SIZE];
    struct places places;
};

static inline const struct place *place_of_ip(struct printer *printer, const struct sample *sample,
                                              field_set fields)
{
    return places_get(&printer->places, sample_space(sample), sample->ip, fields);
}

/* Another address than the sample's own may lie on the other side of the kernel's border. */
static inline const struct place *place_near(struct printer *printer, const struct sample *sample,
                                             uint64_t address, field_set fields)
{
    const struct space *space = sample_space(sample);
    const struct place *place = places_get(&printer->places, space, address, fields);
    if (likely(place->mapping))
        return place;
    space = origin_space(sample->origin, is_kernel_address(address));
    return places_get(&printer->places, space, address, fields);
}

/* line.c */
void print_sample(struct printer *printer, const struct sample *sample);
/* Changes the widths as print_sample() would. */
void measure_sample(struct printer *printer, const struct sample *sample);

/* head.c */
void write_head(struct text *out, const struct script_layout *layout, const struct sample *sample);
void print_flags(struct printer *printer, uint16_t flags);
void write_error(struct text *out, const struct sample *sample);

/* synth.c */
void write_synth(struct text *out, const struct decode_setup *setup, const struct sample *sample);

/* stacks.c */
void print_call_chain(struct printer *printer, const struct sample *sample, field_set fields);
void print_branch_stack(struct printer *printer, const struct sample *sample, field_set fields);

/* values.c */
void write_registers(struct text *out, const struct perf_registers *registers);
void write_data_source(struct text *out, uint64_t value);
void write_page_size(struct text *out, uint64_t size);

#endif

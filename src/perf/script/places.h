/*
 * A place is an address with its symbol and binary, looked up and formatted once. Each worker has a
 * cache of its own. A place from the cache is valid until the next call.
 */
#ifndef PTSCOPE_PERF_SCRIPT_PLACES_H
#define PTSCOPE_PERF_SCRIPT_PLACES_H

#include "base/text.h"
#include "machine/space.h"
#include "perf/script/script.h"

enum {
    PLACE_CACHE_BITS = 14,
    ADDRESS_WIDTH = 16,
    PLACE_VARIANT_DISASSEMBLY = 1,
};

/* The fields that a place's text depends on. */
#define PLACE_FIELDS (FIELD(SYM) | FIELD(SYMOFF) | FIELD(DSO) | FIELD(SRCLINE))

struct place {
    uint64_t address;
    const struct space *space;
    const struct mapping *mapping;
    const struct symbol *symbol;
    uint32_t style; /* It is never 0 once filled. */
    uint32_t name_size;
    uint32_t text_start;
    uint32_t text_size;
};

/* All zeros is an empty cache. */
struct places {
    size_t budget; /* At this much text the cache starts afresh. */
    struct text texts;
    struct dso_style dso_style;
    bool shows_source_paths;
    struct place slots[1 << PLACE_CACHE_BITS];
};

void places_deinit(struct places *places);

/* A style tells apart the texts that one address can have: by fields, and by the caller's own. */
static inline uint32_t place_style(field_set fields, unsigned variant)
{
    return (uint32_t)((fields & PLACE_FIELDS) >> FIELD_SYM) << 1 | 1 | variant << 5;
}

static inline struct place *places_slot(struct places *places, uint64_t address, uint32_t style)
{
    return &places->slots[(address + ((uint64_t)style << 40)) * 0x9e3779b97f4a7c15 >>
                          (64 - PLACE_CACHE_BITS)];
}

static inline bool place_is(const struct place *place, const struct space *space, uint64_t address,
                            uint32_t style)
{
    return place->address == address && place->space == space && place->style == style;
}

/* Keeps a text under a style whose variant is not 0. */
const struct place *places_put(struct places *places, const struct space *space, uint64_t address,
                               uint32_t style, const char *text, size_t size);

const struct place *places_fill(struct places *places, const struct space *space, uint64_t address,
                                field_set fields);

/* Returns a place whose text is the address in 16 columns, and then the names that `fields` has. */
static inline const struct place *places_get(struct places *places, const struct space *space,
                                             uint64_t address, field_set fields)
{
    uint32_t style = place_style(fields, 0);
    const struct place *place = places_slot(places, address, style);
    return likely(place_is(place, space, address, style))
               ? place
               : places_fill(places, space, address, fields);
}

static inline void places_write(const struct places *places, const struct place *place,
                                struct text *out)
{
    text_add(out, places->texts.data + place->text_start, place->text_size);
}

/* Writes a place's text without the address. */
static inline void places_write_names(const struct places *places, const struct place *place,
                                      struct text *out)
{
    if (place->text_size > ADDRESS_WIDTH)
        text_add(out, places->texts.data + place->text_start + ADDRESS_WIDTH,
                 place->text_size - ADDRESS_WIDTH);
}

/* Looks up a place with its symbol but no text, and bypasses the cache. */
struct place place_find(const struct space *space, uint64_t address);

/* The place must have a symbol. */
uint64_t place_symbol_offset(const struct place *place);

struct source_line place_source_line(const struct place *place);

static inline const char *dso_name_in_style(const struct dso *dso, struct dso_style style)
{
    return style.shows_kernel_path ? dso_long_name(dso) : dso_name(dso);
}

/* These write the parts of a place's text. Where there is no line, its prefix is left out too. */
void write_symbol(struct text *out, const struct place *place, bool with_offset);
void write_dso(struct text *out, const struct mapping *mapping, struct dso_style style);
void write_source_line(struct text *out, const char *prefix, const struct place *place,
                       bool with_path);

#endif

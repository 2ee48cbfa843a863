#include "perf/script/places.h"

#include <assert.h>

void places_deinit(struct places *places)
{
    text_deinit(&places->texts);
}

struct place place_find(const struct space *space, uint64_t address)
{
    const struct mapping *mapping = space_find(space, address);
    const struct symbol *symbol =
        mapping ? dso_find_symbol(mapping->dso, mapping_offset(mapping, address)) : NULL;
    return (struct place){address, space, mapping, .symbol = symbol};
}

uint64_t place_symbol_offset(const struct place *place)
{
    assert(place->symbol);
    uint64_t offset = mapping_offset(place->mapping, place->address);
    /* In a symbol of no size, perf takes the mapping's start off too, so the offset wraps. */
    if (offset >= place->symbol->end)
        offset -= place->mapping->start;
    return offset - place->symbol->start;
}

struct source_line place_source_line(const struct place *place)
{
    if (!place->mapping)
        return (struct source_line){0};
    return dso_find_source_line(place->mapping->dso,
                                mapping_offset(place->mapping, place->address));
}

void write_symbol(struct text *out, const struct place *place, bool with_offset)
{
    text_add_string(out, place->symbol ? place->symbol->name : "[unknown]");
    if (place->symbol && with_offset) {
        text_add_string(out, "+0x");
        text_add_hex(out, place_symbol_offset(place), 0);
    }
}

void write_source_line(struct text *out, const char *prefix, const struct place *place,
                       bool with_path)
{
    struct source_line line = place_source_line(place);
    if (!place->mapping || (line.file && !line.line && strcmp(line.file, UNKNOWN_SOURCE_FILE) == 0))
        return;
    text_add_string(out, prefix);
    if (line.file) {
        text_add_escaped(out, with_path ? line.file : basename(line.file));
        text_add_char(out, ':');
        text_add_unsigned(out, line.line, 0);
        return;
    }
    struct dso *dso = place->mapping->dso;
    text_add_string(out, dso_short_name(dso));
    text_add_char(out, '[');
    text_add_hex(out, dso_linked_address(dso, mapping_offset(place->mapping, place->address)), 0);
    text_add_char(out, ']');
}

void write_dso(struct text *out, const struct mapping *mapping, struct dso_style style)
{
    const char *name = mapping ? dso_name_in_style(mapping->dso, style) : "[unknown]";
    unsigned width = style.width;
    size_t size = width ? strnlen(name, width - 1) : strlen(name);
    text_add_char(out, '(');
    text_add(out, name, size);
    text_fill(out, ' ', width ? width - size : 0);
    text_add_char(out, ')');
}

static struct place *take_slot(struct places *places, const struct space *space, uint64_t address,
                               uint32_t style)
{
    if (places->texts.size > places->budget) {
        places->texts.size = 0;
        memset(places->slots, 0, sizeof(places->slots));
    }
    struct place *place = places_slot(places, address, style);
    *place =
        (struct place){address, space, .style = style, .text_start = (uint32_t)places->texts.size};
    return place;
}

const struct place *places_put(struct places *places, const struct space *space, uint64_t address,
                               uint32_t style, const char *text, size_t size)
{
    struct place *place = take_slot(places, space, address, style);
    text_add(&places->texts, text, size);
    place->text_size = (uint32_t)places->texts.size - place->text_start;
    return place;
}

const struct place *places_fill(struct places *places, const struct space *space, uint64_t address,
                                field_set fields)
{
    struct text *texts = &places->texts;
    struct place *place = take_slot(places, space, address, place_style(fields, 0));
    place->mapping = space_find(space, address);
    text_add_hex(texts, address, ADDRESS_WIDTH);

    if (fields & FIELD(SYM)) {
        if (place->mapping)
            place->symbol =
                dso_find_symbol(place->mapping->dso, mapping_offset(place->mapping, address));
        place->name_size = place->symbol ? (uint32_t)strlen(place->symbol->name) : 0;
        text_add_char(texts, ' ');
        write_symbol(texts, place, fields & FIELD(SYMOFF));
    }
    if (fields & FIELD(DSO)) {
        text_add_char(texts, ' ');
        write_dso(texts, place->mapping, places->dso_style);
    }
    if (fields & FIELD(SRCLINE))
        write_source_line(texts, "\n  ", place, places->shows_source_paths);
    place->text_size = (uint32_t)texts->size - place->text_start;
    return place;
}

#include "output/script/places.h"

/* At this much text the cache starts afresh. */
enum {
    MAX_TEXTS_SIZE = 16 << 20
};

void places_deinit(struct places *places)
{
    text_deinit(&places->texts);
}

void write_symbol(struct text *out, const struct place *place, bool with_offset)
{
    const struct symbol *symbol = place->symbol;
    text_add_string(out, symbol ? symbol->name : "[unknown]");
    if (!symbol || !with_offset)
        return;
    uint64_t offset = mapping_offset(place->mapping, place->address);
    /* perf's wrapped offset: in a symbol of no size, it takes the mapping's start off too. */
    if (offset >= symbol->end)
        offset -= place->mapping->start;
    text_add_string(out, "+0x");
    text_add_hex(out, offset - symbol->start, 0);
}

void write_dso(struct text *out, const struct mapping *mapping, unsigned width)
{
    const char *name = mapping ? dso_name(mapping->dso) : "[unknown]";
    size_t size = width ? strnlen(name, width - 1) : strlen(name);
    text_add_char(out, '(');
    text_add(out, name, size);
    text_fill(out, ' ', width ? width - size : 0);
    text_add_char(out, ')');
}

static struct place *take_slot(struct places *places, const struct space *space, uint64_t address,
                               uint32_t style)
{
    if (places->texts.size > MAX_TEXTS_SIZE) {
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
    text_add_hex(texts, address, 16);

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
        write_dso(texts, place->mapping, places->dso_width);
    }
    place->text_size = (uint32_t)texts->size - place->text_start;
    return place;
}

/* Latency's answer for a person, while it is being written. */
#ifndef PTSCOPE_RENDER_LATENCY_PAGE_H
#define PTSCOPE_RENDER_LATENCY_PAGE_H

#include "render/grid.h"
#include "render/latency/findings.h"

struct page {
    const struct findings *findings;
    const struct latency_summary *summary;
    const struct terminal *terminal;
    struct text *text;
    bool has_time;
};

#define SAY_IN(page, style, ...) terminal_say((page)->terminal, style, (page)->text, __VA_ARGS__)
#define SAY(page, ...) SAY_IN(page, STYLE_PLAIN, __VA_ARGS__)

#define INDENTED_GRID(list) ((struct grid){list, ARRAY_SIZE(list), .indent = 2})

static inline void begin_section(const struct page *page, const char *title)
{
    text_add_char(page->text, '\n');
    SAY_IN(page, STYLE_HEADING, "%s", title);
}

void page_write_comparison(const struct page *page);

#endif

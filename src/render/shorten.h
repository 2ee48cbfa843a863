/* Makes strings fit a width, by leaving out what tells a reader least. */
#ifndef PTSCOPE_RENDER_SHORTEN_H
#define PTSCOPE_RENDER_SHORTEN_H

#include "base/text.h"

void text_add_head(struct text *text, const char *string, size_t width);
void text_add_tail(struct text *text, const char *string, size_t width);

/* A function's name loses its template arguments, then its outer scopes, then its middle. */
void text_add_short_name(struct text *text, const char *name, size_t width);

#endif

/* The answer of `power`, for a person and as JSON. Its recording must still be open. */
#ifndef PTSCOPE_RENDER_POWER_WRITE_H
#define PTSCOPE_RENDER_POWER_WRITE_H

#include "analysis/power/power.h"
#include "render/terminal.h"

/* Shows at most `limit` functions. */
void power_write_text(const struct power *power, size_t limit, const struct terminal *terminal,
                      struct text *out);

void power_write_json(const struct power *power, const struct pass_totals *totals,
                      struct text *out);

#endif

/* The answer of `check`, for a person and as JSON. The audit's recording must still be open. */
#ifndef PTSCOPE_RENDER_CHECK_WRITE_H
#define PTSCOPE_RENDER_CHECK_WRITE_H

#include "analysis/check/audit.h"
#include "render/terminal.h"

void check_write_text(const struct audit *audit, const struct pass_totals *totals,
                      const struct terminal *terminal, struct text *out);

void check_write_json(const struct audit *audit, const struct pass_totals *totals,
                      struct text *out);

#endif

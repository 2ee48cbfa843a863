/* The answer of `profile --annotate`, for a person and as JSON. Its recording must be open. */
#ifndef PTSCOPE_RENDER_PROFILE_ANNOTATE_H
#define PTSCOPE_RENDER_PROFILE_ANNOTATE_H

#include "analysis/annotate/annotation.h"
#include "render/terminal.h"

void annotation_write_text(const struct annotation *annotation, const struct recording *recording,
                           const struct terminal *terminal, struct text *out);

void annotation_write_json(const struct annotation *annotation, const struct pass_totals *totals,
                           struct text *out);

#endif

/* A profile, for people and for programs. docs/profile.md has the schema. */
#ifndef PTSCOPE_RENDER_PROFILE_WRITE_H
#define PTSCOPE_RENDER_PROFILE_WRITE_H

#include "render/profile/rows.h"
#include "render/terminal.h"

MUST_USE struct error *profile_write_text(const struct profile_query *query,
                                          const struct pass_totals *totals,
                                          const struct terminal *terminal, struct text *text);

MUST_USE struct error *profile_write_json(const struct profile_query *query,
                                          const struct pass_totals *totals, struct text *text);

static inline uint64_t cycles_of(struct cost cost)
{
    return cost.millicycles / 1000;
}

#endif

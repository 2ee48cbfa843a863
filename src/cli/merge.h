/* How `merge` hands a set of partial results to the command that wrote them. */
#ifndef PTSCOPE_CLI_MERGE_H
#define PTSCOPE_CLI_MERGE_H

#include "analysis/shard/partial.h"
#include "render/terminal.h"

struct merge_request {
    struct partial_set set;
    bool wants_json;          /* whatever the partials say */
    const char *output;       /* "-" is standard output */
    struct terminal terminal; /* of that */
};

/* Writes the text to the output, and deinitialises it. */
MUST_USE struct error *merge_print(const struct merge_request *request, struct text *text);

/* Each reads its question and its parts, and gives the answer of a single run. */
MUST_USE struct error *export_merge(struct merge_request *request);
MUST_USE struct error *latency_merge(struct merge_request *request);
MUST_USE struct error *profile_merge(struct merge_request *request);

#endif

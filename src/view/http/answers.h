/* The page of `view`, and the JSON that it reads. viewer/src/types.d.ts describes that JSON. */
#ifndef PTSCOPE_VIEW_HTTP_ANSWERS_H
#define PTSCOPE_VIEW_HTTP_ANSWERS_H

#include "base/json.h"
#include "view/model/overview.h"
#include "view/model/window.h"

/* How much a summary may list. A longer name is cut short. */
struct summary_limits {
    size_t functions;
    size_t lanes;
    size_t flame_nodes;
    size_t name_size;
};

/* These write the members of an Account or a Summary, in the object that is open. */
void answer_range_totals(struct json *json, const struct overview *overview,
                         const struct range_totals *range_totals,
                         const struct summary_limits *limits);
void answer_summary(struct json *json, const struct overview *overview,
                    const struct summary_limits *limits);

void answer_histograms(struct json *json, const struct overview *overview, size_t rank);

/* `window` is what window_sketch() gave for the extent. */
MUST_USE struct error *answer_window(struct json *json, const char *key,
                                     const struct overview *overview, const struct extent *extent,
                                     const struct sketch *window);

/* CMake makes the page from viewer/src, with its style and its script inside. */

enum {
    MAX_PAGE_SIZE = 8 << 20
};

/* The Content-Security-Policy that the server sends. */
extern const char page_policy[];

/* Writes the page that gets its data from the server. */
void page_write(struct text *out);

/* Writes a page that holds as much of the overview as MAX_PAGE_SIZE allows. The page says what it
 * lacks, and so do the notes. */
MUST_USE struct error *page_write_snapshot(const struct overview *overview,
                                           const struct notes *notes, struct text *out);

#endif

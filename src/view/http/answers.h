/* The page of `view`, and the JSON that it reads. viewer/src/types.d.ts describes that JSON. */
#ifndef PTSCOPE_VIEW_HTTP_ANSWERS_H
#define PTSCOPE_VIEW_HTTP_ANSWERS_H

#include "analysis/diff/diff.h"
#include "base/json.h"
#include "render/source_files.h"
#include "view/model/code.h"

enum {
    SHORT_NAME_SIZE = 1000 /* A saved page has no longer names. */
};

/* Writes a name, and cuts it short after so many bytes. */
void json_name(struct json *json, const char *key, const char *name, size_t limit);

/* Returns a recording's name without its folder, which a page that is sent should not reveal. */
const char *title_of(const char *path);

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

/* Writes the elements of an ExampleRow, in the array that is open. */
void answer_example(struct json *json, const struct overview *overview, const struct example *call);

struct named_diff {
    struct diff diff;
    const char *paths[DIFF_SIDES];
};

/* These write the members of a Listing, a Comparison and a DiffSummary. The second makes passes. */
MUST_USE struct error *answer_listing(struct json *json, const struct overview *overview,
                                      const struct code_counts *counts,
                                      const struct function *function,
                                      struct source_files *sources);
MUST_USE struct error *answer_comparison(struct json *json, const struct overview *overview,
                                         const struct function *function,
                                         struct interruption interruption);
MUST_USE struct error *answer_diff(struct json *json, const struct named_diff *named,
                                   const struct summary_limits *limits);

/* `window` is what window_init() gave for the extent. */
MUST_USE struct error *answer_window(struct json *json, const char *key,
                                     const struct overview *overview, const struct extent *extent,
                                     const struct window *window);

/* Converts a span's flags to bits in the order of the page's FLAG_NOTES. */
unsigned flags_for_page(uint32_t flags);

/* CMake makes the page from viewer/src, with its style and its script inside. */

enum {
    MAX_PAGE_SIZE = 8 << 20
};

/* The Content-Security-Policy that the server sends. */
extern const char page_policy[];

/* Writes the page that gets its data from the server. */
void page_write(struct text *out);

/* What a saved page holds only if it is asked for. */
struct page_extras {
    bool has_source;
    VEC(const char *) compared; /* The names of the functions whose verdicts it has, as typed. */
};

/* Writes the members of an Extras in at most about `size` bytes. `unlisted` gets the number of
 * functions whose source was asked for, but did not fit. */
MUST_USE struct error *answer_extras(struct json *json, const struct overview *overview,
                                     const struct page_extras *extras, size_t size,
                                     size_t *unlisted);

/* These write a page that holds as much as MAX_PAGE_SIZE allows. The page says what it lacks, and
 * so do the notes. */
MUST_USE struct error *page_write_snapshot(const struct overview *overview,
                                           const struct page_extras *extras,
                                           const struct notes *notes, struct text *out);
MUST_USE struct error *page_write_diff(const struct named_diff *diff, const struct notes *notes,
                                       struct text *out);

#endif

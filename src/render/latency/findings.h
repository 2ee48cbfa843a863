/* What the files that write the answer of `latency` share. */
#ifndef PTSCOPE_RENDER_LATENCY_FINDINGS_H
#define PTSCOPE_RENDER_LATENCY_FINDINGS_H

#include "analysis/latency/comparison.h"
#include "render/answers.h"
#include "render/grid.h"

struct findings {
    const struct latency *latency;
    const struct pass_totals *totals;
    const struct latency_summary *summary;
    const struct comparison *comparison; /* NULL unless it was asked for. */
    const char *name;                    /* That of the function with the most calls. */
    bool is_merged;
};

/* The percentiles that are shown. */
struct quantile {
    const char *name;
    const char *key;
    unsigned thousandths;
};

enum {
    QUANTILE_COUNT = 6
};

extern const struct quantile latency_quantiles[QUANTILE_COUNT];

typedef struct error *findings_visitor(void *context, const struct findings *findings);

/* Draws the conclusions from the state of a question, and passes them on. */
MUST_USE struct error *latency_visit_findings(const struct latency *latency,
                                              const struct answer_context *answer,
                                              findings_visitor *visit, void *context);

void latency_write_json(const struct findings *findings, struct text *text);
void latency_write_text(const struct findings *findings, const struct answer_context *context,
                        struct text *text);

static inline struct human human_length(const struct findings *findings, uint64_t length)
{
    return latency_has_time(findings->latency) ? human_duration(length) : human_count(length);
}

static inline const char *path_name(const struct findings *findings, const struct part *path)
{
    return path->function ? path->function->name : findings->name;
}

/* Lists the functions of a path, which may be NULL. Returns false if memory ran out. */
MUST_USE bool path_names(const struct findings *findings, const struct part *path,
                         struct name_path *names);

struct time_option {
    char text[2 * sizeof(struct human)];
};

/* Returns the value of --time that selects a call. */
struct time_option time_range_of(const struct timed_call *call);

/* Returns the time that a call's thread was outside traced code, and not on another stack. */
static inline uint64_t untraced_time(const struct spending *spent)
{
    return spent->cost.time - MIN(spent->cost.busy + spent->parked, spent->cost.time);
}

/* Where the sentence about a cause starts in the text, where its evidence starts, and their end. */
struct cause_place {
    const struct cause *cause;
    size_t sentence;
    size_t evidence;
    size_t end;
};

typedef VEC(struct cause_place) cause_places;

/* This holds the text answer while it is being written. */
struct page {
    const struct findings *findings;
    const struct latency_summary *summary;
    const struct terminal *terminal;
    struct text *text;
    bool has_time;
    bool is_verbose;
    const char *input; /* As in an answer's context. */
    /* For a verdict that will be shown in parts, and so suggests no commands. Or NULL. */
    cause_places *places;
};

#define SAY_IN(page, style, ...) terminal_say((page)->terminal, style, (page)->text, __VA_ARGS__)
#define SAY(page, ...) SAY_IN(page, STYLE_PLAIN, __VA_ARGS__)

#define INDENTED_GRID(list) ((struct grid){list, ARRAY_SIZE(list), .indent = 2})

static inline void begin_section(const struct page *page, const char *title)
{
    text_add_char(page->text, '\n');
    SAY_IN(page, STYLE_HEADING, "%s", title);
}

void page_write_verdict(const struct page *page);
void page_write_comparison(const struct page *page);

/* Writes the command that shows a call's tree, after `lead`. */
void page_suggest_calls(const struct page *page, const char *lead, const struct timed_call *call);

/* These give where a branch is, in `line`, and which way it goes. */
const char *spell_branch(const struct part *branch, struct text *line);
struct human spell_way(const struct part *branch);

#endif

/* The rows of one event, or of one group of events side by side. */
#ifndef PTSCOPE_PERF_REPORT_TABLE_H
#define PTSCOPE_PERF_REPORT_TABLE_H

#include "perf/report/fold.h"

struct totals {
    uint64_t of[KEY_LAST_TOTAL + 1];
};

/* A tally's frames from one of them on: what a row's graph gets of that call chain. */
struct chain {
    const struct tally *tally;
    size_t start;
};

/* Most rows show no graph, so all keep their chains in one list, and link them. */
struct linked_chain {
    struct chain chain;
    size_t previous; /* The index of its row's chain before it, if there is one. */
};

/* Names are interned, so they are equal exactly when their pointers are. */
struct row_place {
    const char *dso;
    const struct symbol *symbol;
    uint64_t address;
};

/* What is not sorted by stays 0. */
struct row_key {
    const char *comm;
    struct row_place source;
    int32_t tid;
    int32_t cpu;
    uint32_t cycles;
    uint32_t prediction;
    const char *line; /* Only these last two depend on the site. */
    struct row_place own;
};

/* The earliest sample of a row, from which perf takes whatever the row's key leaves open. */
struct row_example {
    const struct tally *tally;
    struct site *site;
    uint64_t address; /* It is shown if the site has no symbol. */
    char level;
};

struct row {
    struct totals *totals; /* There is one for each event. */
    struct row_example example;
    size_t chain_count;
    size_t last_chain; /* An index into the table's chains. */
    size_t depth;      /* The depth of the longest chain. */
    /* The last tally added, so that recursion counts once for each chain. */
    const struct tally *latest;
    struct row_key key;
};

struct table {
    const struct report_plan *plan;
    struct perf_group group; /* Its events, by the plan's numbers. */
    bool is_forced;          /* The events were not recorded as a group. */
    struct totals *totals;   /* There is one for each event. */
    struct interner rows;
    VEC(struct linked_chain) chains;
    struct interner *names; /* Shared by all tables, as the sites are. */
    struct arena arena;
};

/* The caller must deinitialise the result even if this fails. */
MUST_USE struct error *table_init(const struct report_plan *plan, struct perf_group group,
                                  struct interner *names, struct table *table);

void table_deinit(struct table *table);

/* Adds a tally, which must be of one of the table's events. */
MUST_USE struct error *table_add(struct table *table, const struct tally *tally);

/* Puts `rows.objects` in the order to show them. */
void table_sort(struct table *table);

/* Returns the name that the tally's thread had at the end. */
const char *last_comm(const struct report_plan *plan, const struct tally *tally,
                      struct thread_name *buffer);

/* Writes a row's call chains as a tree or a list. No tree is built: once the chains are sorted,
 * each node is a range of them, and its branches are the ranges that agree on the next frame. Only
 * the nodes that are shown are ever visited. */
void write_graph(struct text *out, const struct table *table, const struct row *row);

/* Writes what `out` holds, and then a sorted table. Leaves `out` empty. */
MUST_USE struct error *print_table(struct text *out, const struct table *table, int fd);

#endif

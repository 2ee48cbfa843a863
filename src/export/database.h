/* The SQLite file of an export: its schema, and the adding of rows. docs/commands/export.md
 * describes it. */
#ifndef PTSCOPE_EXPORT_DATABASE_H
#define PTSCOPE_EXPORT_DATABASE_H

#include <stdint.h>

#include "base/optional.h"
#include "base/output_file.h"

#if HAVE_SQLITE

enum database_table {
    TABLE_ABOUT,
    TABLE_BINARIES,
    TABLE_SYMBOLS,
    TABLE_THREADS,
    TABLE_CALLS,
    TABLE_SAMPLES,
    TABLE_POWER_EVENTS,
    TABLE_PTWRITES,
    TABLE_GAPS,
    TABLE_COUNT,
};

/* All zeros is NULL. */
struct cell {
    bool is_number;
    uint64_t number;  /* stored as signed */
    const char *text; /* untrusted */
};

static inline struct cell number_cell(uint64_t number)
{
    return (struct cell){true, number, NULL};
}

static inline struct cell cell_if(bool is_known, uint64_t number)
{
    return (struct cell){is_known, number, NULL};
}

static inline struct cell text_cell(const char *text)
{
    return (struct cell){.text = text};
}

struct database;

/* Destroy it even after an error. */
MUST_USE struct error *database_create(struct output_file *file, struct database **database);

/* Takes a cell for each column. */
MUST_USE struct error *database_add(struct database *database, enum database_table table,
                                    const struct cell *cells, size_t count);

#define DATABASE_ADD(database, table, ...)                                                         \
    database_add(database, table, (const struct cell[]){__VA_ARGS__},                              \
                 ARRAY_SIZE(((const struct cell[]){__VA_ARGS__})))

MUST_USE struct error *database_commit(struct database *database);

/* Accepts NULL. */
void database_destroy(struct database *database);

#endif
#endif

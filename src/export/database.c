#include "export/database.h"

#if HAVE_SQLITE
#include <errno.h>
#include <fcntl.h>
#include <sqlite3.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/file.h"
#include "base/path.h"
#include "export/writer.h"

/*
 * The file takes its name only when it is whole, so it needs no journal. The application id spells
 * "ptsc".
 */
static const char settings[] = "PRAGMA journal_mode = OFF;"
                               "PRAGMA synchronous = OFF;"
                               "PRAGMA locking_mode = EXCLUSIVE;"
                               "PRAGMA temp_store = MEMORY;"
                               "PRAGMA cache_size = -16384;"
                               "BEGIN;"
                               "PRAGMA application_id = 0x70747363;"
                               "PRAGMA user_version = 1;";

static const struct {
    const char *create;
    const char *insert;
} tables[TABLE_COUNT] = {
    [TABLE_ABOUT] = {"CREATE TABLE about (key TEXT PRIMARY KEY, value)",
                     "INSERT INTO about VALUES (?, ?)"},
    [TABLE_BINARIES] = {"CREATE TABLE binaries (id INTEGER PRIMARY KEY, name TEXT NOT NULL,\n"
                        "  path TEXT NOT NULL, build_id TEXT)",
                        "INSERT INTO binaries VALUES (?, ?, ?, ?)"},
    [TABLE_SYMBOLS] = {"CREATE TABLE symbols (id INTEGER PRIMARY KEY,\n"
                       "  binary_id INTEGER NOT NULL REFERENCES binaries, name TEXT NOT NULL,\n"
                       "  address INTEGER, file TEXT, line INTEGER)",
                       "INSERT INTO symbols VALUES (?, ?, ?, ?, ?, ?)"},
    [TABLE_THREADS] = {"CREATE TABLE threads (id INTEGER PRIMARY KEY, pid INTEGER NOT NULL,\n"
                       "  tid INTEGER NOT NULL, name TEXT NOT NULL)",
                       "INSERT INTO threads VALUES (?, ?, ?, ?)"},
    [TABLE_CALLS] = {"CREATE TABLE calls (id INTEGER PRIMARY KEY,\n"
                     "  parent_id INTEGER REFERENCES calls, depth INTEGER NOT NULL,\n"
                     "  thread_id INTEGER NOT NULL REFERENCES threads,\n"
                     "  symbol_id INTEGER NOT NULL REFERENCES symbols,\n"
                     "  start_ns INTEGER, end_ns INTEGER, busy_ns INTEGER,\n"
                     "  instructions INTEGER NOT NULL, self_instructions INTEGER NOT NULL,\n"
                     "  start_seen INTEGER NOT NULL, end_seen INTEGER NOT NULL,\n"
                     "  spans_gap INTEGER NOT NULL, unwound INTEGER NOT NULL, paused_ns INTEGER)",
                     "INSERT INTO calls VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"},
    [TABLE_SAMPLES] = {"CREATE TABLE samples (id INTEGER PRIMARY KEY, time_ns INTEGER,\n"
                       "  cpu INTEGER, thread_id INTEGER NOT NULL REFERENCES threads, ip INTEGER,\n"
                       "  symbol_id INTEGER REFERENCES symbols, event TEXT NOT NULL,\n"
                       "  in_trace INTEGER NOT NULL, period INTEGER, addr INTEGER,\n"
                       "  weight INTEGER, data_source INTEGER)",
                       "INSERT INTO samples VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"},
    [TABLE_POWER_EVENTS] = {"CREATE TABLE power_events (id INTEGER PRIMARY KEY, time_ns INTEGER,\n"
                            "  cpu INTEGER, thread_id INTEGER NOT NULL REFERENCES threads,\n"
                            "  ip INTEGER, symbol_id INTEGER REFERENCES symbols,\n"
                            "  kind TEXT NOT NULL, mhz INTEGER, c_state INTEGER,\n"
                            "  sub_state INTEGER, wake_reason INTEGER)",
                            "INSERT INTO power_events VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)"},
    [TABLE_PTWRITES] = {"CREATE TABLE ptwrites (id INTEGER PRIMARY KEY, time_ns INTEGER,\n"
                        "  cpu INTEGER, thread_id INTEGER NOT NULL REFERENCES threads,\n"
                        "  ip INTEGER, symbol_id INTEGER REFERENCES symbols,\n"
                        "  payload INTEGER NOT NULL)",
                        "INSERT INTO ptwrites VALUES (NULL, ?, ?, ?, ?, ?, ?)"},
    [TABLE_GAPS] = {"CREATE TABLE gaps (id INTEGER PRIMARY KEY, time_ns INTEGER, cpu INTEGER,\n"
                    "  thread_id INTEGER NOT NULL REFERENCES threads, ip INTEGER,\n"
                    "  symbol_id INTEGER REFERENCES symbols, cause TEXT NOT NULL)",
                    "INSERT INTO gaps VALUES (NULL, ?, ?, ?, ?, ?, ?)"},
};

static const char views[] =
    "CREATE VIEW calls_view AS\n"
    "  SELECT c.id, parent_id, depth, pid, tid, t.name AS thread, s.name AS function,\n"
    "    b.name AS dso, start_ns, end_ns, end_ns - start_ns - paused_ns AS duration_ns,\n"
    "    instructions, self_instructions, start_seen AND end_seen AND NOT spans_gap AS is_exact\n"
    "  FROM calls c JOIN threads t ON t.id = thread_id JOIN symbols s ON s.id = symbol_id\n"
    "    JOIN binaries b ON b.id = binary_id;"
    "CREATE VIEW functions_view AS\n"
    "  SELECT s.id AS symbol_id, s.name AS function, b.name AS dso, sum(start_seen) AS calls,\n"
    "    sum(self_instructions) AS self_instructions,\n"
    "    max(CASE WHEN start_seen AND end_seen AND NOT spans_gap\n"
    "      THEN end_ns - start_ns - paused_ns END) AS longest_ns\n"
    "  FROM calls JOIN symbols s ON s.id = symbol_id JOIN binaries b ON b.id = binary_id\n"
    "  GROUP BY s.id;"
    "CREATE VIEW samples_view AS\n"
    "  SELECT e.id, time_ns, cpu, pid, tid, t.name AS thread, event, period,\n"
    "    printf('0x%x', ip) AS ip, s.name AS function, b.name AS dso,\n"
    "    CASE WHEN addr IS NOT NULL THEN printf('0x%x', addr) END AS addr, weight\n"
    "  FROM samples e JOIN threads t ON t.id = thread_id\n"
    "    LEFT JOIN symbols s ON s.id = symbol_id LEFT JOIN binaries b ON b.id = binary_id;"
    "CREATE VIEW power_events_view AS\n"
    "  SELECT e.id, time_ns, cpu, pid, tid, kind, mhz, c_state, sub_state, wake_reason,\n"
    "    s.name AS function\n"
    "  FROM power_events e JOIN threads t ON t.id = thread_id\n"
    "    LEFT JOIN symbols s ON s.id = symbol_id;";

struct database {
    struct output_file *file;
    int draft; /* the file that SQLite writes, which has no name */
    sqlite3 *handle;
    sqlite3_stmt *inserts[TABLE_COUNT];
    struct text clean;
};

static struct error *check(const struct database *database, int status)
{
    if (likely(status == SQLITE_OK || status == SQLITE_DONE))
        return NULL;
    const char *name = database->file->target ? database->file->name : "a temporary database";
    int number = (status & 0xff) == SQLITE_IOERR ? sqlite3_system_errno(database->handle) : 0;
    if (number || status == SQLITE_FULL)
        return error_from_errno(number ?: ENOSPC, "cannot write %s", name);
    return error_create("cannot write %s: %s", name, sqlite3_errmsg(database->handle));
}

/*
 * SQLite opens a file only by name, so the database is made in a draft, which loses its name at
 * once and is copied to the output at the end. The draft is on the output's disk if there is one.
 */
static struct error *open_draft(struct database *database)
{
    const char *target = database->file->target;
    struct path path;
    if (target)
        path_format(&path, "%s%.*s.ptscope-XXXXXX", target[0] == '/' ? "" : "./",
                    (int)(basename(target) - target), target);
    else
        path_format(&path, "%s/ptscope-XXXXXX", getenv("TMPDIR") ?: P_tmpdir);
    database->draft = mkostemp(path.text, O_CLOEXEC);
    if (database->draft < 0)
        return error_from_errno(errno, "cannot create a temporary database");
    int status = sqlite3_open_v2(path.text, &database->handle,
                                 SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX, NULL);
    unlink(path.text);
    return check(database, status);
}

static struct error *execute(const struct database *database, const char *statements)
{
    return check(database, sqlite3_exec(database->handle, statements, NULL, NULL, NULL));
}

struct error *database_create(struct output_file *file, struct database **database)
{
    struct database *created = *database = malloc(sizeof(*created));
    TRY_ALLOC(created);
    *created = (struct database){.file = file, .draft = -1};
    TRY(open_draft(created));
    TRY(execute(created, settings));
    for (size_t i = 0; i < TABLE_COUNT; i++) {
        TRY(execute(created, tables[i].create));
        TRY(check(created, sqlite3_prepare_v2(created->handle, tables[i].insert, -1,
                                              &created->inserts[i], NULL)));
    }
    return execute(created, views);
}

static int bind(struct database *database, sqlite3_stmt *insert, int column, struct cell cell)
{
    if (cell.is_number)
        return sqlite3_bind_int64(insert, column, (sqlite3_int64)cell.number);
    if (!cell.text)
        return sqlite3_bind_null(insert, column);
    return sqlite3_bind_text(insert, column, clean_name(&database->clean, cell.text), -1,
                             SQLITE_TRANSIENT); /* NOLINT(performance-no-int-to-ptr): SQLite's */
}

struct error *database_add(struct database *database, enum database_table table,
                           const struct cell *cells, size_t count)
{
    sqlite3_stmt *insert = database->inserts[table];
    for (size_t i = 0; i < count; i++)
        TRY(check(database, bind(database, insert, (int)i + 1, cells[i])));
    if (database->clean.failed)
        return error_no_memory();
    TRY(check(database, sqlite3_step(insert)));
    return check(database, sqlite3_reset(insert));
}

struct error *database_commit(struct database *database)
{
    TRY(execute(database, "COMMIT"));
    char bytes[1 << 16];
    for (size_t count = sizeof(bytes); count == sizeof(bytes);) {
        TRY(read_all(database->draft, bytes, sizeof(bytes), "a temporary database", &count));
        TRY(output_file_write(database->file, bytes, count));
    }
    return NULL;
}

void database_destroy(struct database *database)
{
    if (!database)
        return;
    for (size_t i = 0; i < TABLE_COUNT; i++)
        sqlite3_finalize(database->inserts[i]);
    sqlite3_close(database->handle);
    if (database->draft >= 0)
        close(database->draft);
    text_deinit(&database->clean);
    free(database);
}

#endif

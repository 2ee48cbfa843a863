/*
 * Calls and incidents as the rows of a database. A call gets its id when it begins and its row
 * when it ends. Threads, symbols and binaries get theirs when they are first referred to.
 */
#include "export/database.h"
#include "export/formats.h"

#if HAVE_SQLITE
#include "analysis/tree/call_tree.h"
#include "export/incidents.h"
#include "image/binary.h"
#include "perfdata/software.h"
#include "render/answers.h"

struct open_call {
    uint64_t id;
    uint64_t thread_id;
    uint64_t self_instructions;
};

struct open_stack {
    VEC(struct open_call) calls;
};

/* The ids that one table has given out, from 1. */
struct ids {
    struct map by_key;
    uint64_t count;
};

struct tables {
    const struct streamed *source;
    struct database *database;
    struct roots roots;
    struct ids binaries;
    struct ids symbols;
    struct ids threads;
    struct ids calls; /* only those that a root stands for have a key, its number */
    struct map stacks;
    struct arena arena;
};

struct found_id {
    uint64_t id;
    bool is_new;
};

static struct error *find_id(struct tables *tables, struct ids *ids, uint64_t key,
                             struct found_id *found)
{
    uint64_t *id = map_get_or_add(&ids->by_key, key, &tables->arena, sizeof(*id));
    bool is_new = id && *id == 0;
    if (is_new)
        *id = ++ids->count;
    *found = (struct found_id){id ? *id : 0, is_new};
    return id ? NULL : error_no_memory();
}

static struct error *find_binary(struct tables *tables, const struct module *module,
                                 struct found_id *found)
{
    TRY(find_id(tables, &tables->binaries, (uintptr_t)module, found));
    if (!found->is_new)
        return NULL;
    struct build_id_text build_id = build_id_to_text(&module->build_id);
    return DATABASE_ADD(tables->database, TABLE_BINARIES, number_cell(found->id),
                        text_cell(module->name), text_cell(module->path),
                        text_cell(module->build_id.size ? build_id.hex : NULL));
}

static struct error *find_symbol(struct tables *tables, const struct function *function,
                                 struct found_id *found)
{
    TRY(find_id(tables, &tables->symbols, function->index, found));
    if (!found->is_new)
        return NULL;
    struct found_id binary;
    TRY(find_binary(tables, function->module, &binary));

    struct dso *dso = function->entry != NO_ENTRY ? function->module->dso : NULL;
    struct source_line line =
        dso ? dso_find_source_line(dso, function->entry) : (struct source_line){0};
    return DATABASE_ADD(tables->database, TABLE_SYMBOLS, number_cell(found->id),
                        number_cell(binary.id), text_cell(function->name),
                        cell_if(dso, dso ? dso_linked_address(dso, function->entry) : 0),
                        text_cell(line.line ? line.file : NULL), cell_if(line.line, line.line));
}

static struct error *find_thread(struct tables *tables, const struct traced_thread *thread,
                                 struct found_id *found)
{
    TRY(find_id(tables, &tables->threads, thread->key, found));
    if (!found->is_new)
        return NULL;
    return DATABASE_ADD(tables->database, TABLE_THREADS, number_cell(found->id),
                        number_cell((uint64_t)thread->pid), number_cell((uint64_t)thread->tid),
                        text_cell(thread->name));
}

static struct error *enter(struct tables *tables, struct open_stack *stack,
                           const struct call_event *event)
{
    struct found_id thread, call;
    TRY(find_thread(tables, event->thread, &thread));
    if (event->frame->flags & FRAME_BACKDATED && event->inner_root)
        TRY(find_id(tables, &tables->calls, event->inner_root, &call));
    else
        call.id = ++tables->calls.count;
    return vec_push(&stack->calls, (struct open_call){call.id, thread.id, 0}) ? NULL
                                                                              : error_no_memory();
}

static struct error *leave(struct tables *tables, struct open_stack *stack,
                           const struct call_event *event)
{
    const struct frame *frame = event->frame;
    struct open_call call = stack->calls.items[--stack->calls.count];
    size_t callers = stack->calls.count;
    struct found_id parent = {.id = callers ? vec_last(&stack->calls)->id : 0}, symbol;
    if (!callers)
        vec_deinit(&stack->calls);
    struct cost cost = cost_minus(event->at, frame->begin);
    if (cost.time < tables->source->options->min_duration)
        return NULL;

    const struct root *root = roots_find(&tables->roots, event->root);
    if (root && !callers)
        TRY(find_id(tables, &tables->calls, root->number, &parent));
    TRY(find_symbol(tables, frame->function, &symbol));
    bool is_timed = totals_have_time(&tables->roots.totals);
    return DATABASE_ADD(
        tables->database, TABLE_CALLS, number_cell(call.id), cell_if(parent.id, parent.id),
        number_cell(callers + (root ? root->depth : 0)), number_cell(call.thread_id),
        number_cell(symbol.id), cell_if(is_timed, cost_clock(frame->begin)),
        cell_if(is_timed, cost_clock(event->at)), cell_if(is_timed, cost.busy),
        number_cell(cost.instructions), number_cell(call.self_instructions),
        number_cell(!(frame->flags & FRAME_FOUND)), number_cell(!(frame->flags & FRAME_UNFINISHED)),
        number_cell(!!(frame->flags & FRAME_SPANS_GAP)),
        number_cell(!!(frame->flags & FRAME_UNWOUND)), cell_if(is_timed, cost.paused));
}

enum {
    COMMON_CELLS = 5, /* that every table of incidents begins with */
    MAX_CELLS = 11,
};

struct incident_row {
    enum database_table table;
    size_t count;
    struct cell cells[MAX_CELLS];
};

static void add_cell(struct incident_row *row, struct cell cell)
{
    row->cells[row->count++] = cell;
}

static void describe_sample(const struct incident *incident, struct incident_row *row)
{
    const struct perf_sample *fields = incident->fields;
    uint64_t type = fields->event->attr.sample_type;
    row->table = TABLE_SAMPLES;
    add_cell(row, text_cell(incident->name));
    add_cell(row, number_cell(incident->step != NULL));
    add_cell(row, number_cell(fields->period));
    add_cell(row, cell_if(type & PERF_SAMPLE_ADDR, fields->addr));
    add_cell(row, cell_if(type & PERF_SAMPLE_WEIGHT_TYPE, fields->weight));
    add_cell(row, cell_if(type & PERF_SAMPLE_DATA_SRC, fields->data_source));
}

static void describe_power(const struct incident *incident, struct incident_row *row)
{
    struct sleep_state sleep = incident_sleep_state(incident);
    bool enters = incident->kind == INCIDENT_MWAIT || incident->kind == INCIDENT_PWRE;
    bool wakes = incident->kind == INCIDENT_PWRX;
    row->table = TABLE_POWER_EVENTS;
    add_cell(row, text_cell(incident->name));
    add_cell(row, cell_if(incident->megahertz, incident->megahertz));
    add_cell(row, cell_if(enters || wakes, sleep.c_state));
    add_cell(row, cell_if(enters, sleep.sub_state));
    add_cell(row, cell_if(wakes, sleep.wake_reason));
}

static struct error *add_incident(void *context, const struct incident *incident)
{
    struct tables *tables = context;
    struct found_id thread, symbol = {0};
    TRY(find_thread(tables, &incident->thread, &thread));
    if (incident->function)
        TRY(find_symbol(tables, incident->function, &symbol));

    struct incident_row row = {
        .count = COMMON_CELLS,
        .cells = {cell_if(incident->time, incident->time),
                  cell_if(incident->cpu >= 0, (uint64_t)incident->cpu), number_cell(thread.id),
                  cell_if(incident->ip, incident->ip), cell_if(symbol.id, symbol.id)},
    };
    if (incident->kind == INCIDENT_SAMPLE) {
        describe_sample(incident, &row);
    } else if (incident->kind == INCIDENT_PTWRITE) {
        row.table = TABLE_PTWRITES;
        add_cell(&row, number_cell(incident->step->ptwrite));
    } else if (incident->kind == INCIDENT_GAP) {
        row.table = TABLE_GAPS;
        add_cell(&row, text_cell(incident->name));
    } else {
        describe_power(incident, &row);
    }
    return database_add(tables->database, row.table, row.cells, row.count);
}

static struct error *take_event(void *context, unsigned worker, const struct call_event *event)
{
    (void)worker;
    struct tables *tables = context;
    if (event->kind == CALL_STEP)
        return incidents_of_step(tables->source, event,
                                 &(struct incident_visitor){tables, add_incident});

    struct open_stack *stack =
        map_get_or_add(&tables->stacks, event->stack, &tables->arena, sizeof(*stack));
    TRY_ALLOC(stack);
    if (stack->calls.count)
        vec_last(&stack->calls)->self_instructions += event->spent.instructions;
    if (event->kind == CALL_ENTER)
        return enter(tables, stack, event);
    return event->kind == CALL_LEAVE ? leave(tables, stack, event) : NULL;
}

static struct error *add_about(const struct tables *tables)
{
    const struct streamed *source = tables->source;
    const char *time = "none";
    if (recording_time_is_modelled(source->recording->file))
        time = "modelled";
    else if (totals_have_time(source->totals) || !source->recording->pt_event)
        time = "measured";
    const struct cell rows[][2] = {
        {text_cell("time"), text_cell(time)},
        {text_cell("note"), text_cell(strcmp(time, "modelled") == 0 ? MODELLED_TIME_NOTE : NULL)},
        {text_cell("instructions"), number_cell(source->totals->instructions)},
        {text_cell("min_duration_ns"), number_cell(source->options->min_duration)},
    };
    for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
        TRY(database_add(tables->database, TABLE_ABOUT, rows[i], ARRAY_SIZE(rows[i])));
    return NULL;
}

static struct error *fill_tables(struct tables *tables, struct output_file *file)
{
    const struct streamed *source = tables->source;
    TRY(database_create(file, &tables->database));
    if (source->recording->pt_event) {
        struct visitor visitor = {tables, .event = take_event, INCIDENT_STEPS, .in_order = true};
        TRY(export_find_roots(source, &tables->roots));
        TRY(pass_run(source->recording, source->pass, &visitor, source->totals));
    }
    TRY(incidents_of_records(source, &(struct incident_visitor){tables, add_incident}));
    TRY(add_about(tables));
    if (tables->threads.count == 0)
        notes_add(source->options->notes, "warning: " NOTHING_RAN);
    return database_commit(tables->database);
}

static struct error *stream_sqlite(const struct streamed *source, struct export_writer *output)
{
    struct tables tables = {.source = source};
    struct error *error = fill_tables(&tables, output->file);
    database_destroy(tables.database);
    roots_deinit(&tables.roots);
    map_deinit(&tables.binaries.by_key);
    map_deinit(&tables.symbols.by_key);
    map_deinit(&tables.threads.by_key);
    map_deinit(&tables.calls.by_key);
    for (size_t i = 0; i < tables.stacks.capacity; i++) {
        struct open_stack *stack = tables.stacks.slots[i].value;
        if (stack)
            vec_deinit(&stack->calls);
    }
    map_deinit(&tables.stacks);
    arena_deinit(&tables.arena);
    return error;
}

const struct export_format sqlite_format = {
    .name = "sqlite",
    .holds_time = true,
    .options = EXPORT_MIN_DURATION,
    .is_binary = true,
    .stream = stream_sqlite,
};
#else
const struct export_format sqlite_format = {.name = "sqlite", .lacks = "sqlite"};
#endif

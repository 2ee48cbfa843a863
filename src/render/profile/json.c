#include "analysis/profile/profile_question.h"
#include "render/answers.h"

enum {
    SCHEMA_VERSION = 1
};

struct cost_keys {
    const char *instructions;
    const char *time;
    const char *away;
    const char *cycles;
};

static const struct cost_keys plain_keys = {"instructions", "time_ns", "away_ns", "cycles"};
static const struct cost_keys self_keys = {"self_instructions", "self_time_ns", "self_away_ns",
                                           "self_cycles"};
static const struct cost_keys total_keys = {"total_instructions", "total_time_ns", "total_away_ns",
                                            "total_cycles"};

struct writer {
    struct json json;
    const struct pass_totals *totals;
    bool has_cycles;
};

static void add_cost(struct writer *writer, const struct cost_keys *keys, struct cost cost)
{
    json_unsigned(&writer->json, keys->instructions, cost.instructions);
    document_add_time(&writer->json, keys->time, writer->totals, cost.busy);
    document_add_time(&writer->json, keys->away, writer->totals, cost.time - cost.busy);
    document_add_if(&writer->json, keys->cycles, writer->has_cycles, cycles_of(cost));
}

static void add_ipc(struct json *json, struct cost cost)
{
    if (cycles_of(cost))
        json_decimal(json, "ipc", (double)cost.instructions / (double)cycles_of(cost), 3);
    else
        json_null(json, "ipc");
}

static void add_module(struct json *json, const struct module *module)
{
    struct text id = {0};
    for (size_t i = 0; i < module->build_id.size; i++)
        text_printf(&id, "%02x", module->build_id.bytes[i]);
    json_string(json, "dso", module->name);
    json_string(json, "path", module->path);
    document_add_text(json, "build_id", &id);
}

static void add_optional_function(struct json *json, const char *key,
                                  const struct function *function)
{
    if (!function) {
        json_null(json, key);
        return;
    }
    json_begin_object(json, key);
    document_add_function(json, function);
    json_end_object(json);
}

static void add_line(struct writer *writer, const struct profile_row *row)
{
    struct json *json = &writer->json;
    json_string(json, "file", row->file);
    document_add_if(json, "line", row->file, row->line);
    document_add_function(json, row->function);
    json_unsigned(json, "instructions", row->sum.self.instructions);
    document_add_time(json, "time_ns", writer->totals, row->sum.self.busy);
}

static void add_key(struct json *json, enum profile_view view, const struct profile_row *row)
{
    if (view == BY_FUNCTION) {
        document_add_function(json, row->function);
    } else if (view == BY_DSO) {
        add_module(json, row->module);
    } else if (view == BY_THREAD) {
        json_signed(json, "pid", row->thread->pid);
        json_signed(json, "tid", row->thread->tid);
        json_string(json, "name", row->thread->name);
    } else {
        add_optional_function(json, "caller", view == CALLERS_OF ? row->other : row->function);
        add_optional_function(json, "callee", view == CALLERS_OF ? row->function : row->other);
    }
}

static void add_row(struct writer *writer, enum profile_view view, const struct profile_row *row)
{
    if (view == BY_LINE) {
        add_line(writer, row);
        return;
    }
    add_key(&writer->json, view, row);
    const struct function *callee = view == CALLEES_OF ? row->other : row->function;
    document_add_if(&writer->json, "calls", !callee || !callee->is_inlined, row->sum.calls);
    if (view == BY_DSO || view == BY_THREAD) {
        add_cost(writer, &plain_keys, row->sum.self);
    } else {
        add_cost(writer, &self_keys, row->sum.self);
        add_cost(writer, &total_keys, row->sum.total);
    }
    add_ipc(&writer->json, row->sum.self);
}

static struct error *add_view(struct writer *writer, const struct profile_query *query,
                              enum profile_view view)
{
    static const char *const keys[] = {
        [BY_FUNCTION] = "functions", [BY_DSO] = "dsos",        [BY_THREAD] = "threads",
        [BY_LINE] = "lines",         [CALLERS_OF] = "callers", [CALLEES_OF] = "callees",
    };
    static const char *const source_keys[] = {[BY_FUNCTION] = "source_functions",
                                              [CALLERS_OF] = "source_callers",
                                              [CALLEES_OF] = "source_callees"};
    struct profile_rows rows;
    struct error *error = profile_rows_init(query, view, &rows);
    json_begin_array(&writer->json, query->shows_inlined ? source_keys[view] : keys[view]);
    for (size_t i = 0; !error && i < profile_rows_shown(query, &rows); i++) {
        json_begin_object(&writer->json, NULL);
        add_row(writer, view, &rows.list.items[i]);
        json_end_object(&writer->json);
    }
    json_end_array(&writer->json);
    vec_deinit(&rows.list);
    return error;
}

struct error *profile_write_json(const void *state, const struct answer_context *context,
                                 struct text *out)
{
    const struct profile_question *question = state;
    struct profile_query query = question->query;
    query.functions = context->functions;
    struct writer writer = {document_begin(out, "profile", SCHEMA_VERSION, context->totals),
                            .totals = context->totals};
    vec_for_each (thread, &query.profile->threads)
        writer.has_cycles |= thread->sum.self.millicycles != 0;
    query.shows_inlined = false;
    TRY(add_view(&writer, &query, BY_FUNCTION));
    TRY(add_view(&writer, &query, BY_DSO));
    TRY(add_view(&writer, &query, BY_THREAD));
    if (query.view >= BY_LINE)
        TRY(add_view(&writer, &query, query.view));
    query.shows_inlined = question->query.shows_inlined;
    if (query.shows_inlined)
        TRY(add_view(&writer, &query, BY_FUNCTION));
    if (query.shows_inlined && (query.view == CALLERS_OF || query.view == CALLEES_OF))
        TRY(add_view(&writer, &query, query.view));
    document_end(&writer.json);
    return NULL;
}

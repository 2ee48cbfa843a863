/* The operations of the counting formats. See analysis/pass/question.h. */
#include "export/formats.h"

static bool covers(const struct module *module, const void *options)
{
    return is_covered(module, options);
}

static struct aggregate_needs needs_of(const struct export_question *question)
{
    const struct export_format *format = question->format;
    return (struct aggregate_needs){
        .calls = format->calls,
        .inlined = format->options & EXPORT_INLINE && !question->options.hides_inlined,
        .counts = format->needs_counts ? &format->counts : NULL,
        .lists_unrun = format->needs_unrun ? covers : NULL,
        .context = &question->options,
    };
}

static void destroy(void *state)
{
    struct export_question *question = state;
    aggregates_deinit(&question->sums);
    name_list_deinit(&question->options.binaries);
}

static struct error *save(void *state, const struct recording *recording,
                          const struct pass_options *options, struct pass_totals *totals,
                          struct text *part)
{
    struct export_question *question = state;
    struct aggregate_needs needs = needs_of(question);
    return aggregates_add(&question->sums, &needs, recording, options, totals, part);
}

static struct error *visit(void *state, const struct recording *recording,
                           const struct pass_options *options, struct pass_totals *totals)
{
    return save(state, recording, options, totals, NULL);
}

static struct error *merge(void *state, struct wire *shards, size_t count,
                           struct function_table *functions)
{
    (void)functions;
    struct export_question *question = state;
    struct aggregate_needs needs = needs_of(question);
    return aggregates_merge(&question->sums, &needs, shards, count);
}

static void save_options(const void *state, struct text *out)
{
    const struct export_question *question = state;
    wire_put_string(out, question->format->name);
    wire_put(out, question->options.weighs_time);
    wire_put(out, question->options.binaries.names.count);
    vec_for_each (name, &question->options.binaries.names)
        wire_put_string(out, *name);
    wire_put(out, question->options.hides_inlined);
}

static struct error *load(void *state, struct wire *options)
{
    struct export_question *question = state;
    TRY(export_format_find(wire_get_name(options), &question->format));
    question->options.weighs_time = wire_get(options);
    for (size_t count = wire_get_count(options); count--;) {
        TRY_ALLOC(vec_push(&question->options.binaries.names, wire_get_string(options)));
    }
    question->options.hides_inlined = options->names->version < 2 || wire_get(options);
    wire_expect(options, !question->format->stream);
    return NULL;
}

const struct question_ops export_question_ops = {
    .size = sizeof(struct export_question),
    .destroy = destroy,
    .visit = visit,
    .name = "export",
    .save = save,
    .merge = merge,
    .save_options = save_options,
    .load = load,
};

struct error *export_question_write(struct export_question *question,
                                    struct function_table *functions,
                                    const struct pass_totals *totals, struct export_writer *output)
{
    const struct export_options *options = &question->options;
    if (question->format->calls == CALLS_BY_STACK && needs_of(question).inlined)
        TRY(call_tree_show_inlined(&question->sums.tree));
    if (question->format->calls == CALLS_BY_STACK)
        TRY(call_tree_limit_depth(&question->sums.tree, functions, options->notes));
    TRY(question->format->write(&(struct counted){&question->sums, functions, totals, options},
                                output));
    if (!totals->instructions)
        notes_add(options->notes, "warning: " NOTHING_RAN);
    return NULL;
}

#include "perf/script/dlfilter.h"

/* A thread is shown from a call of a graph function until its stack is no deeper than at that. */
struct graph {
    bool is_open;
    uint32_t depth;
};

bool filters_is_needed(const struct filter_options *options)
{
    return options->graph_functions.names.count || options->switch_on || options->switch_off ||
           options->dlfilter;
}

static struct error *find_event(const struct script_layout *layout, const char *name,
                                const struct event_layout **event)
{
    *event = name ? script_layout_find(layout, name) : NULL;
    if (name && !*event)
        return error_create("cannot switch at '%s': there is no such event; see 'ptscope evlist'",
                            name);
    return NULL;
}

struct error *filters_init(struct printer *printer, struct dlfilter *dlfilter,
                           struct sample_filters *filters)
{
    const struct script_layout *layout = printer->layout;
    const struct filter_options *options = &layout->options->filters;
    *filters =
        (struct sample_filters){printer, dlfilter, .is_switched_off = options->switch_on != NULL};
    TRY(find_event(layout, options->switch_on, &filters->switch_on));
    return find_event(layout, options->switch_off, &filters->switch_off);
}

void filters_deinit(struct sample_filters *filters)
{
    map_deinit(&filters->graphs);
    arena_deinit(&filters->arena);
}

static struct error *follow_graph(struct sample_filters *filters, const struct sample *sample,
                                  bool *passes)
{
    const struct name_list *functions = &filters->printer->layout->options->filters.graph_functions;
    if (!functions->names.count)
        return NULL;
    struct graph *graph = map_get_or_add(&filters->graphs, thread_key(&sample->origin->thread),
                                         &filters->arena, sizeof(*graph));
    TRY_ALLOC(graph);

    if (graph->is_open) {
        graph->is_open = sample->depth > graph->depth;
    } else {
        const struct place *place = place_of_call(filters->printer, sample);
        bool opens = place && place->symbol && name_list_holds(functions, place->symbol->name);
        *graph = (struct graph){opens, sample->depth};
    }
    *passes = graph->is_open;
    return NULL;
}

static bool follow_switches(struct sample_filters *filters, const struct sample *sample)
{
    const struct script_layout *layout = filters->printer->layout;
    const struct event_layout *awaited =
        filters->is_switched_off ? filters->switch_on : filters->switch_off;
    /* With nothing to switch it on again, perf hides only the one event. */
    if (layout_of(layout, sample) != awaited)
        return !filters->is_switched_off || !filters->switch_on;
    filters->is_switched_off = !filters->is_switched_off;
    return layout->options->filters.shows_switching_events;
}

struct error *filters_sample(struct sample_filters *filters, const struct sample *sample,
                             bool *passes)
{
    const struct sample_options *options = &filters->printer->layout->options->samples;
    *passes = true;
    if (filters->dlfilter)
        TRY(dlfilter_ask(filters->dlfilter, DLFILTER_EARLY, sample, passes));
    if (*passes && options->selects_later)
        *passes = selection_holds(&options->selection, sample->origin) &&
                  selection_holds_place(&options->selection, sample_space(sample), sample->ip);
    if (*passes)
        TRY(follow_graph(filters, sample, passes));
    *passes = *passes && follow_switches(filters, sample);
    return *passes && filters->dlfilter
               ? dlfilter_ask(filters->dlfilter, DLFILTER_LATE, sample, passes)
               : NULL;
}

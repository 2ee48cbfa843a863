#include "perf/script/dlfilter.h"

/* A thread is shown from a call of a graph function until its stack is no deeper than at that. */
struct graph {
    bool is_open;
    uint32_t depth;
};

bool screen_is_needed(const struct screen_options *options)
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

struct error *screen_init(struct printer *printer, struct dlfilter *dlfilter, struct screen *screen)
{
    const struct script_layout *layout = printer->layout;
    const struct screen_options *options = &layout->options->screen;
    *screen = (struct screen){printer, dlfilter, .is_switched_off = options->switch_on != NULL};
    TRY(find_event(layout, options->switch_on, &screen->switch_on));
    return find_event(layout, options->switch_off, &screen->switch_off);
}

void screen_deinit(struct screen *screen)
{
    map_deinit(&screen->graphs);
    arena_deinit(&screen->arena);
}

static struct error *follow_graph(struct screen *screen, const struct sample *sample, bool *passes)
{
    const struct name_list *functions = &screen->printer->layout->options->screen.graph_functions;
    if (!functions->names.count)
        return NULL;
    struct graph *graph = map_get_or_add(&screen->graphs, thread_key(&sample->origin->thread),
                                         &screen->arena, sizeof(*graph));
    if (!graph)
        return error_no_memory();

    if (graph->is_open) {
        graph->is_open = sample->depth > graph->depth;
    } else {
        const struct place *place = place_of_call(screen->printer, sample);
        bool opens = place && place->symbol && name_list_holds(functions, place->symbol->name);
        *graph = (struct graph){opens, sample->depth};
    }
    *passes = graph->is_open;
    return NULL;
}

static bool follow_switches(struct screen *screen, const struct sample *sample)
{
    const struct script_layout *layout = screen->printer->layout;
    const struct event_layout *awaited =
        screen->is_switched_off ? screen->switch_on : screen->switch_off;
    /* With nothing to switch it on again, perf hides only the one event. */
    if (layout_of(layout, sample) != awaited)
        return !screen->is_switched_off || !screen->switch_on;
    screen->is_switched_off = !screen->is_switched_off;
    return layout->options->screen.shows_switching_events;
}

struct error *screen_sample(struct screen *screen, const struct sample *sample, bool *passes)
{
    const struct sample_options *options = &screen->printer->layout->options->samples;
    *passes = true;
    if (screen->dlfilter)
        TRY(dlfilter_ask(screen->dlfilter, DLFILTER_EARLY, sample, passes));
    if (*passes && options->selects_later)
        *passes = selection_holds(&options->selection, sample->origin) &&
                  selection_holds_place(&options->selection, sample_space(sample), sample->ip);
    if (*passes)
        TRY(follow_graph(screen, sample, passes));
    *passes = *passes && follow_switches(screen, sample);
    return *passes && screen->dlfilter
               ? dlfilter_ask(screen->dlfilter, DLFILTER_LATE, sample, passes)
               : NULL;
}

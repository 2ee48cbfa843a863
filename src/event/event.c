#include "event/event.h"

struct event *event_list_pt(const struct event_list *list)
{
    vec_for_each (event, &list->events) {
        if (event->is_pt)
            return event;
    }
    return NULL;
}

void event_list_deinit(struct event_list *list)
{
    vec_deinit(&list->events);
    arena_deinit(&list->strings);
}

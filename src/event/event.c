#include "event/event.h"

struct event *event_list_pt(const struct event_list *list)
{
    for (size_t i = 0; i < list->events.count; i++) {
        if (list->events.items[i].is_pt)
            return &list->events.items[i];
    }
    return NULL;
}

void event_list_deinit(struct event_list *list)
{
    vec_deinit(&list->events);
    arena_deinit(&list->strings);
}

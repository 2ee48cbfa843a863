#include "event/event.h"

#include <stddef.h>
#include <stdio.h>
#include <string.h>

#include "base/text.h"
#include "event/pmu.h"

enum {
    AUX_ACTION_OFFSET = offsetof(struct perf_event_attr, aux_sample_size) + sizeof(uint32_t)
};

uint32_t attr_aux_action(const struct perf_event_attr *attr)
{
    uint32_t action;
    memcpy(&action, (const char *)attr + AUX_ACTION_OFFSET, sizeof(action));
    return action;
}

void attr_set_aux_action(struct perf_event_attr *attr, uint32_t action)
{
    memcpy((char *)attr + AUX_ACTION_OFFSET, &action, sizeof(action));
}

bool event_is_dummy(const struct event *event)
{
    return event->attr.type == PERF_TYPE_SOFTWARE && event->attr.config == PERF_COUNT_SW_DUMMY;
}

bool event_is_hardware(const struct event *event)
{
    uint32_t type = event->attr.type;
    return type == PERF_TYPE_HARDWARE || type == PERF_TYPE_HW_CACHE || type == PERF_TYPE_RAW ||
           (event->pmu && event->pmu->is_core);
}

struct event *event_list_pt(const struct event_list *list)
{
    for (size_t i = 0; i < list->events.count; i++) {
        if (list->events.items[i].is_pt)
            return &list->events.items[i];
    }
    return NULL;
}

size_t event_list_group_size(const struct event_list *list, size_t leader)
{
    size_t end = leader;
    while (end < list->events.count && list->events.items[end].leader == leader)
        end++;
    return end - leader;
}

void event_list_move(struct event_list *list, size_t from, size_t to)
{
    struct event *events = list->events.items;
    struct event moved = events[from];
    memmove(&events[to + 1], &events[to], (from - to) * sizeof(*events));
    events[to] = moved;

    vec_for_each (event, &list->events) {
        if (event->leader == from)
            event->leader = to;
        else if (event->leader >= to && event->leader < from)
            event->leader++;
    }
}

const char *event_list_format(struct event_list *list, const char *format, ...)
{
    char *string = FORMAT_OWN_ARGUMENTS(format);
    const char *copy = string ? arena_strndup(&list->strings, string, SIZE_MAX) : NULL;
    free(string);
    return copy;
}

void event_list_deinit(struct event_list *list)
{
    vec_deinit(&list->events);
    arena_deinit(&list->strings);
}

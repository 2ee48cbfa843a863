#include "event/event.h"

#include <string.h>

/* Returns the term by which an event needs the PT event as its leader, or NULL. */
static const char *aux_term(const struct event *event)
{
    if (event->attr.aux_output)
        return "aux-output";
    if (event->attr.aux_sample_size)
        return "aux-sample-size";
    return attr_aux_action(&event->attr) & ~(uint32_t)AUX_ACTION_START_PAUSED ? "aux-action" : NULL;
}

/* Extends the PT event's group to the last event that needs it, unless that would split a group. */
static void extend_group(struct event_list *list, size_t pt)
{
    struct event *events = list->events.items;
    size_t end = pt + 1;
    for (size_t i = end; i < list->events.count; i++) {
        if (events[i].leader != pt && event_list_group_size(list, i) != 1)
            break;
        if (aux_term(&events[i]))
            end = i + 1;
    }
    for (size_t i = pt; i < end; i++)
        events[i].leader = pt;
}

/* Returns what to append to an event's text to make it as precise as aux-output needs. */
static const char *missing_precision(const struct event *event)
{
    if (!event->attr.aux_output || event->attr.precise_ip)
        return "";
    return strpbrk(event->text, "/:") ? "ppp" : ":ppp";
}

static struct error *check_event(const struct event_list *list, const struct event *event)
{
    const struct perf_event_attr *attr = &event->attr;
    const struct event *pt = event_list_pt(list);
    const char *pt_text = pt ? pt->text : "intel_pt//u";
    const char *term = aux_term(event);
    if (!event->is_pt && (attr_aux_action(attr) & AUX_ACTION_START_PAUSED)) {
        return error_create("%s: only the intel_pt event can start paused; try "
                            "-e intel_pt/aux-action=start-paused/u",
                            event->text);
    }
    if (!term)
        return NULL;

    if (event->is_pt) {
        return error_create("%s: %s goes on another event of the group, not on intel_pt itself; "
                            "try -e '" AUX_OUTPUT_EXAMPLE "'",
                            event->text, term);
    }
    if (attr->aux_output && (attr->aux_sample_size || attr_aux_action(attr))) {
        return error_create("%s: one event cannot have both aux-output and %s; "
                            "try -e '" AUX_OUTPUT_EXAMPLE "'",
                            event->text, attr->aux_sample_size ? "aux-sample-size" : "aux-action");
    }
    if (attr->aux_output && !event_is_hardware(event)) {
        return error_create("%s: aux-output needs a hardware event, since only those have PEBS; "
                            "try -e '" AUX_OUTPUT_EXAMPLE "'",
                            event->text);
    }
    if (!list->events.items[event->leader].is_pt) {
        return error_create("%s: %s needs a group whose leader is the intel_pt event; "
                            "try -e '{%s,%s%s}'",
                            event->text, term, pt_text, event->text, missing_precision(event));
    }
    if (*missing_precision(event)) {
        return error_create("%s: aux-output needs a precise event; try -e '{%s,%s%s}'", event->text,
                            pt_text, event->text, missing_precision(event));
    }
    return NULL;
}

/* An event's own aux-sample-size, even 0, or its aux-output comes before --aux-sample. */
static struct error *spread_sample_size(struct event_list *list, uint32_t size)
{
    vec_for_each (event, &list->events) {
        if (!event->is_pt && list->events.items[event->leader].is_pt && !event->own.aux_sample &&
            !event->attr.aux_output)
            event->attr.aux_sample_size = size;
    }
    if (aux_largest_sample(list))
        return NULL;
    return error_create("--aux-sample needs a group of the intel_pt event and the events to "
                        "sample; try -e '{intel_pt//u,branch-misses:u}'");
}

struct error *aux_events_arrange(struct event_list *list, uint32_t sample_size)
{
    struct event *events = list->events.items;
    const struct event *pt = event_list_pt(list);
    size_t index = pt ? (size_t)(pt - events) : 0;
    if (pt && pt->leader == index)
        extend_group(list, index);

    vec_for_each (event, &list->events) {
        if (event->is_pt && event != pt)
            return error_create("there can be only one intel_pt event: a CPU has one tracer");
        TRY(check_event(list, event));
    }
    if (sample_size)
        TRY(spread_sample_size(list, sample_size));

    size_t leader = pt ? pt->leader : 0;
    size_t size = event_list_group_size(list, leader);
    for (size_t i = 0; i < size; i++)
        event_list_move(list, leader + i, i);
    return NULL;
}

uint32_t aux_largest_sample(const struct event_list *list)
{
    uint32_t largest = 0;
    vec_for_each (event, &list->events)
        largest = MAX(largest, event->attr.aux_sample_size);
    return largest;
}

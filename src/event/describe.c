#include "event/event.h"

#include "perf/header/header.h"

void event_describe(const struct event *event, struct text *text)
{
    uint32_t action = attr_aux_action(&event->attr);
    text_add_escaped(text, event->name);
    attr_text_write(text, &event->attr, ": ", ": ");
    text_add_string(text, action & AUX_ACTION_START_PAUSED ? ", aux_start_paused: 1" : "");
    text_add_string(text, action & AUX_ACTION_PAUSE ? ", aux_pause: 1" : "");
    text_add_string(text, action & AUX_ACTION_RESUME ? ", aux_resume: 1" : "");
    text_add_char(text, '\n');
}

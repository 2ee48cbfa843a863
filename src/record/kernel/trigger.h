/*
 * --snapshot-at: a hardware breakpoint on a function, whose hits wake the recorder.
 *
 * A breakpoint needs an address, and that is known only once the function's file is mapped. So a
 * command runs under ptrace from one system call to the next until then, which for the program
 * itself means no further than exec(). The breakpoint's samples do not go into the file.
 */
#ifndef PTSCOPE_RECORD_KERNEL_TRIGGER_H
#define PTSCOPE_RECORD_KERNEL_TRIGGER_H

#include "record/kernel/call_timer.h"
#include "record/kernel/counters.h"

/* All zeros is a trigger that never fires. */
struct trigger {
    const struct record_request *request;
    struct event_list list;
    struct counters counters;
    struct text samples;

    /* These are for --longer-than. */
    struct call_timer *timer;
    VEC(struct breakpoint_hit) hits;
};

/* For threads that are running. The first one must have the function mapped. */
MUST_USE struct error *trigger_arm(struct trigger *trigger, const struct record_request *request,
                                   const int_list *threads);

/* For a command that has yet to run. Pass each stop that waitpid() reports to trigger_step(). */
MUST_USE struct error *trigger_follow(struct trigger *trigger, const struct record_request *request,
                                      pid_t pid);
MUST_USE struct error *trigger_step(struct trigger *trigger, pid_t pid, int status);

struct trigger_news {
    bool has_fired;
    struct timed_call call; /* Under --longer-than, the longest of the calls that fired it. */
};

/* Tells what has happened since the last call. */
MUST_USE struct error *trigger_check(struct trigger *trigger, struct trigger_news *news);

void trigger_deinit(struct trigger *trigger);

#endif

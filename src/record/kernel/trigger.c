#include "record/kernel/trigger.h"

#include <errno.h>
#include <linux/hw_breakpoint.h>
#include <signal.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "record/kernel/census.h"
#include "record/kernel/features.h"

enum {
    SYSTEM_CALL_STOP = SIGTRAP | 0x80
};

static struct error *set_breakpoint(struct trigger *trigger, uint64_t address,
                                    const int_list *threads)
{
    const struct record_target *target = &trigger->request->target;
    struct event event = {
        .attr = {.type = PERF_TYPE_BREAKPOINT,
                 .size = PERF_ATTR_SIZE_VER7,
                 .bp_type = HW_BREAKPOINT_X,
                 .bp_addr = address,
                 .bp_len = sizeof(long),
                 .sample_period = 1,
                 .wakeup_events = 1,
                 .read_format = PERF_FORMAT_ID,
                 .inherit = target->inherit && target->cpus.count,
                 .exclude_kernel = 1,
                 .exclude_hv = 1,
                 /* In another program the address means something else. */
                 .remove_on_exec = kernel_is_at_least(5, 13)},
        .name = "the breakpoint of --snapshot-at",
    };
    if (!vec_push(&trigger->list.events, event))
        return error_no_memory();
    struct counter_layout layout = {
        .cpus = &target->cpus, .threads = threads, .data_size = (uint64_t)getpagesize()};
    return counters_open(&trigger->list, &layout, &trigger->counters);
}

struct error *trigger_arm(struct trigger *trigger, const struct record_request *request,
                          const int_list *threads)
{
    trigger->request = request;
    uint64_t address = census_find_code(threads->items[0], request->snapshot.points.items);
    if (!address) {
        return error_create("--snapshot-at: task %d has not mapped %s", threads->items[0],
                            request->snapshot.points.items->path);
    }
    return set_breakpoint(trigger, address, threads);
}

struct error *trigger_follow(struct trigger *trigger, const struct record_request *request,
                             pid_t pid)
{
    trigger->request = request;
    if (ptrace(PTRACE_SEIZE, pid, 0L, (long)(PTRACE_O_TRACEEXEC | PTRACE_O_TRACESYSGOOD)) != 0) {
        return error_from_errno(errno, "--snapshot-at cannot follow the command's start with "
                                       "ptrace; start it yourself and use -p");
    }
    return NULL;
}

struct error *trigger_step(struct trigger *trigger, pid_t pid, int status)
{
    int signal = WSTOPSIG(status);
    int stop = status >> 16;
    if (stop == PTRACE_EVENT_STOP && signal != SIGTRAP) {
        ptrace(PTRACE_LISTEN, pid, 0L, 0L); /* job control has stopped it */
        return NULL;
    }
    bool is_signal = !stop && signal != SYSTEM_CALL_STOP;
    uint64_t address =
        is_signal ? 0 : census_find_code(pid, trigger->request->snapshot.points.items);
    if (!address) {
        ptrace(PTRACE_SYSCALL, pid, 0L, is_signal ? (long)signal : 0L);
        return NULL;
    }

    int_list threads = {0};
    struct error *error = census_threads(pid, &threads);
    if (!error && threads.count)
        error = set_breakpoint(trigger, address, &threads);
    vec_deinit(&threads);
    ptrace(PTRACE_DETACH, pid, 0L, 0L);
    return error;
}

struct error *trigger_check(struct trigger *trigger, bool *has_fired)
{
    *has_fired = false;
    vec_for_each (ring, &trigger->counters.rings) {
        if (!ring->page)
            continue;
        TRY(ring_take_records(ring, &trigger->samples));
        *has_fired |= trigger->samples.size != 0;
    }
    return NULL;
}

void trigger_deinit(struct trigger *trigger)
{
    counters_deinit(&trigger->counters);
    event_list_deinit(&trigger->list);
    text_deinit(&trigger->samples);
}

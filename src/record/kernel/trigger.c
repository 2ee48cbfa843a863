#include "record/kernel/trigger.h"

#include <errno.h>
#include <linux/hw_breakpoint.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/order.h"
#include "record/kernel/census.h"
#include "record/kernel/features.h"

enum {
    SYSTEM_CALL_STOP = SIGTRAP | 0x80,
    TIMING_RING_PAGES = 16,
    STACK_POINTER_REGISTER = 7, /* PERF_REG_X86_SP */
};

/* The entry's breakpoint is the first event, and those for returns follow it. */
static struct error *add_timing_events(struct trigger *trigger, struct event event)
{
    TRY_ALLOC(trigger->timer = calloc(1, sizeof(*trigger->timer)));
    trigger->timer->entry_address = event.attr.bp_addr;
    event.attr.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU |
                             PERF_SAMPLE_REGS_USER | PERF_SAMPLE_STACK_USER;
    event.attr.sample_regs_user = 1 << STACK_POINTER_REGISTER;
    event.attr.sample_stack_user = sizeof(uint64_t);
    for (event.leader = 0; event.leader <= RETURN_BREAKPOINTS; event.leader++) {
        event.attr.disabled = event.leader > 0;
        TRY_ALLOC(vec_push(&trigger->list.events, event));
    }
    return NULL;
}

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
    bool times_calls = trigger->request->snapshot.longer_than;
    if (times_calls)
        TRY(add_timing_events(trigger, event));
    else
        TRY_ALLOC(vec_push(&trigger->list.events, event));
    uint64_t size = (uint64_t)getpagesize() * (times_calls ? TIMING_RING_PAGES : 1);
    struct counter_layout layout = {.cpus = &target->cpus, .threads = threads, .data_size = size};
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

/* Reads the fields that add_timing_events() asks for. Returns false if one is missing. */
static bool parse_hit(struct cursor body, struct breakpoint_hit *hit)
{
    hit->ip = cursor_u64(&body);
    hit->pid = (int32_t)cursor_u32(&body);
    hit->tid = (int32_t)cursor_u32(&body);
    hit->time = cursor_u64(&body);
    hit->cpu = (int32_t)cursor_u64(&body);
    bool is_64_bit = cursor_u64(&body) == PERF_SAMPLE_REGS_ABI_64;
    hit->stack_pointer = cursor_u64(&body);
    cursor_u64(&body); /* the room for the stack */
    hit->top_of_stack = cursor_u64(&body);
    return is_64_bit && cursor_u64(&body) == sizeof(hit->top_of_stack) && !body.overrun;
}

static struct error *collect_hits(struct trigger *trigger, bool *has_loss)
{
    struct cursor records = cursor_over(trigger->samples.data, trigger->samples.size);
    while (cursor_left(&records)) {
        uint32_t type = cursor_u32(&records);
        cursor_u16(&records); /* the flags */
        size_t size = cursor_u16(&records) - sizeof(struct perf_event_header);
        const uint8_t *body = cursor_bytes(&records, size);
        struct breakpoint_hit hit;
        if (!body)
            break;
        *has_loss |= type == PERF_RECORD_LOST;
        if (type == PERF_RECORD_SAMPLE && parse_hit(cursor_over(body, size), &hit))
            TRY_ALLOC(vec_push(&trigger->hits, hit));
    }
    return NULL;
}

/* It can fail only for a thread that has ended, or for a return address that is none. */
static void move_return_breakpoints(struct trigger *trigger)
{
    for (size_t i = 0; i < RETURN_BREAKPOINTS; i++) {
        struct perf_event_attr *attr = &trigger->list.events.items[i + 1].attr;
        uint64_t address = trigger->timer->return_addresses[i];
        if (!address || attr->bp_addr == address)
            continue;
        attr->bp_addr = address;
        attr->disabled = 0;
        vec_for_each (counter, &trigger->counters.open) {
            if (counter->event == i + 1)
                ioctl(counter->fd, PERF_EVENT_IOC_MODIFY_ATTRIBUTES, attr);
        }
    }
}

static int compare_hits(const void *first, const void *second)
{
    const struct breakpoint_hit *a = first, *b = second;
    return COMPARE(a->time, b->time);
}

static struct timed_call find_longest_call(struct trigger *trigger, bool has_loss)
{
    uint64_t longer_than = trigger->request->snapshot.longer_than;
    struct timed_call longest = {0};
    if (has_loss) {
        call_timer_forget(trigger->timer);
        trigger->timer->has_dropped_call = true;
        return longest;
    }
    vec_sort(&trigger->hits, compare_hits);
    vec_for_each (hit, &trigger->hits) {
        struct timed_call call = call_timer_take(trigger->timer, hit, longer_than);
        if (call.nanoseconds >= longer_than && call.nanoseconds > longest.nanoseconds)
            longest = call;
    }
    move_return_breakpoints(trigger);
    return longest;
}

struct error *trigger_check(struct trigger *trigger, struct trigger_news *news)
{
    bool has_loss = false;
    *news = (struct trigger_news){0};
    trigger->hits.count = 0;
    vec_for_each (ring, &trigger->counters.rings) {
        if (!ring->page)
            continue;
        TRY(ring_take_records(ring, &trigger->samples));
        news->has_fired |= trigger->samples.size != 0;
        if (trigger->timer)
            TRY(collect_hits(trigger, &has_loss));
    }
    if (trigger->timer && news->has_fired) {
        news->call = find_longest_call(trigger, has_loss);
        news->has_fired = news->call.nanoseconds;
    }
    return NULL;
}

void trigger_deinit(struct trigger *trigger)
{
    counters_deinit(&trigger->counters);
    event_list_deinit(&trigger->list);
    text_deinit(&trigger->samples);
    vec_deinit(&trigger->hits);
    free(trigger->timer);
}

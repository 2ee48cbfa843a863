#include "record/kernel/counters.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/resource.h>
#include <unistd.h>

#include "record/kernel/features.h"

enum {
    LONGEST_READING = 16 << 10 /* the kernel refuses a group that would give more */
};

/* The event that the kernel would not open. */
struct refusal {
    struct event *event;
    struct counter counter;
    int cause;
};

static struct event *event_of(const struct counters *counters, const struct counter *counter)
{
    return &counters->list->events.items[counter->event];
}

static bool runs_on(const struct event *event, int cpu)
{
    return cpu < 0 || !event->pmu || !event->pmu->cpus.count ||
           int_list_has(&event->pmu->cpus, cpu);
}

static void close_from(struct counters *counters, size_t first)
{
    while (counters->open.count > first)
        close(counters->open.items[--counters->open.count].fd);
}

/* Opens, for one CPU and thread, the events that are `on_all_cpus` or else those that are not. */
static struct error *open_place(struct counters *counters, int cpu, int tid, bool on_all_cpus,
                                struct refusal *refusal)
{
    size_t first = counters->open.count;
    int leader_fd = -1;
    for (size_t i = 0; i < counters->list->events.count && !refusal->cause; i++) {
        struct event *event = &counters->list->events.items[i];
        if (event->leader == i)
            leader_fd = -1;
        if (event->on_all_cpus != on_all_cpus || !runs_on(event, cpu) ||
            (event->leader != i && leader_fd < 0))
            continue;
        if (!vec_reserve(&counters->open, 1))
            return error_no_memory();

        struct counter counter = {.event = i, .cpu = cpu, .tid = tid};
        counter.fd = perf_event_open(&event->attr, tid, cpu, leader_fd);
        if (counter.fd < 0 && errno == ESRCH) {
            close_from(counters, first);
            return NULL;
        }
        if (counter.fd < 0)
            *refusal = (struct refusal){event, counter, errno};
        else
            counters->open.items[counters->open.count++] = counter;
        if (event->leader == i)
            leader_fd = counter.fd;
    }
    return NULL;
}

static struct error *open_everywhere(struct counters *counters, const struct counter_layout *layout,
                                     const int_list *online, struct refusal *refusal)
{
    const int_list *cpus = layout->cpus;
    const int_list *threads = layout->threads;
    for (size_t c = 0; c < MAX(cpus->count, 1); c++) {
        for (size_t t = 0; t < MAX(threads->count, 1); t++) {
            TRY(open_place(counters, cpus->count ? cpus->items[c] : -1,
                           threads->count ? threads->items[t] : -1, false, refusal));
        }
    }
    if (!counters->open.count && !refusal->cause) {
        return error_create(threads->count ? "the threads to record have ended"
                                           : "no event can be counted on the chosen CPUs");
    }
    vec_for_each (cpu, online)
        TRY(open_place(counters, *cpu, -1, true, refusal));
    return NULL;
}

static void break_up_group(struct event_list *list, size_t leader)
{
    struct event *events = list->events.items;
    for (size_t i = leader + event_list_group_size(list, leader); i-- > leader;) {
        events[i].leader = i;
        events[i].attr.disabled = events[leader].attr.disabled;
        events[i].attr.enable_on_exec = events[leader].attr.enable_on_exec;
    }
}

/* False if the event has nothing left to give. */
static bool lower_demands(struct event_list *list, const struct refusal *refusal)
{
    struct event *event = refusal->event;
    struct perf_event_attr *attr = &event->attr;
    /* Newer kernels want this said, although such an event has no kernel frames anyway. */
    if (refusal->cause == EACCES && (attr->sample_type & PERF_SAMPLE_CALLCHAIN) &&
        attr->exclude_kernel && !attr->exclude_callchain_kernel) {
        attr->exclude_callchain_kernel = 1;
        return true;
    }
    if (refusal->cause != EINVAL && refusal->cause != EOPNOTSUPP && refusal->cause != ENOSPC)
        return false;
    if (event->own.most_precise && attr->precise_ip > attr->aux_output)
        attr->precise_ip--;
    else if (event->own.weak_group && event->leader != refusal->counter.event)
        break_up_group(list, event->leader);
    else if (attr->exclude_guest && !attr->exclude_kernel && event->pmu && !event->pmu->is_core)
        attr->exclude_guest = 0; /* a default, which a PMU that can exclude nothing refuses */
    else
        return false;
    return true;
}

static struct error *open_events(struct counters *counters, const struct counter_layout *layout,
                                 const int_list *online)
{
    struct refusal refusal;
    do {
        close_from(counters, 0);
        refusal = (struct refusal){0};
        TRY(open_everywhere(counters, layout, online, &refusal));
    } while (refusal.cause && lower_demands(counters->list, &refusal));
    return refusal.cause ? diagnose_open(refusal.event, refusal.counter.tid, refusal.cause) : NULL;
}

/* Counters are opened ring by ring, so the search is short. */
static struct error *choose_ring(struct counters *counters, struct counter *counter)
{
    bool is_backward = event_of(counters, counter)->attr.write_backward;
    for (counter->ring = counters->rings.count; counter->ring-- > 0;) {
        const struct ring *ring = &counters->rings.items[counter->ring];
        if (ring->cpu == counter->cpu && (ring->cpu >= 0 || ring->tid == counter->tid) &&
            ring->is_backward == is_backward)
            return NULL;
    }
    counter->ring = counters->rings.count;
    struct ring ring = {.cpu = counter->cpu, .tid = counter->tid, .is_backward = is_backward};
    size_t index = (size_t)(counter - counters->open.items);
    return vec_push(&counters->rings, ring) && vec_push(&counters->watched, index)
               ? NULL
               : error_no_memory();
}

/* What read() gives for an event: the count, the id, and the lost records if the attr asks. */
struct reading {
    uint64_t count;
    uint64_t id;
    uint64_t lost;
};

/* A group gives its size and then a reading for each member that is open there, leader first. */
static struct reading read_counter(const struct counters *counters, const struct counter *counter)
{
    const struct event *event = event_of(counters, counter);
    size_t size = event->attr.read_format & PERF_FORMAT_LOST ? 3 : 2;
    size_t start = 0;
    if (event->attr.read_format & PERF_FORMAT_GROUP) {
        start = 1;
        for (const struct counter *member = counter; member->event != event->leader; member--)
            start += size;
    }
    uint64_t words[LONGEST_READING / sizeof(uint64_t)];
    struct reading reading = {0};
    if (read(counter->fd, words, sizeof(words)) >= (ssize_t)((start + size) * sizeof(*words)))
        memcpy(&reading, words + start, size * sizeof(*words));
    return reading;
}

static struct error *connect_counter(struct counters *counters, const struct counter_layout *layout,
                                     struct counter *counter)
{
    const struct event *event = event_of(counters, counter);
    /* The ioctl came with PERF_SAMPLE_IDENTIFIER. */
    if (ioctl(counter->fd, PERF_EVENT_IOC_ID, &counter->id) != 0)
        counter->id = read_counter(counters, counter).id;
    if (event->filter && ioctl(counter->fd, PERF_EVENT_IOC_SET_FILTER, event->filter) != 0)
        return error_from_errno(errno, "%s: the kernel refuses the filter '%s'", event->name,
                                event->filter);

    TRY(choose_ring(counters, counter));
    struct ring *ring = &counters->rings.items[counter->ring];
    if (ring->page && ioctl(counter->fd, PERF_EVENT_IOC_SET_OUTPUT, ring->fd) != 0)
        return error_from_errno(errno, "%s cannot share a buffer with other events", event->name);
    int cause = ring->page ? 0 : ring_map(ring, counter->fd, layout->data_size);
    if (!cause && event->is_pt && !ring->trace)
        cause = ring_map_trace(ring, counter->fd, layout->trace_size, layout->trace_overwrites);
    if (!cause)
        return NULL;
    size_t rings = layout->cpus->count ? layout->cpus->count : layout->threads->count;
    return diagnose_map(rings * (layout->data_size + layout->trace_size), cause);
}

/* Each event takes a descriptor for each CPU and thread. Any command has forked by now. */
static void allow_more_descriptors(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0)
        setrlimit(RLIMIT_NOFILE, &(struct rlimit){limit.rlim_max, limit.rlim_max});
}

struct error *counters_open(struct event_list *list, const struct counter_layout *layout,
                            struct counters *counters)
{
    int_list online = {0};
    counters->list = list;
    allow_more_descriptors();
    struct error *error = sysfs_online_cpus(&online);
    if (!error)
        error = open_events(counters, layout, &online);
    vec_deinit(&online);
    vec_for_each (counter, &counters->open)
        error = error ? error : connect_counter(counters, layout, counter);
    return error;
}

void counters_deinit(struct counters *counters)
{
    vec_for_each (ring, &counters->rings)
        ring_deinit(ring);
    close_from(counters, 0);
    vec_deinit(&counters->rings);
    vec_deinit(&counters->watched);
    vec_deinit(&counters->open);
}

/* It can fail only for a thread that has ended, which no longer matters. */
void counters_switch(const struct counters *counters, const struct event *event, ssize_t ring,
                     bool enable)
{
    vec_for_each (counter, &counters->open) {
        if (event_of(counters, counter) == event &&
            (ring == EVERY_RING || counter->ring == (size_t)ring))
            ioctl(counter->fd, enable ? PERF_EVENT_IOC_ENABLE : PERF_EVENT_IOC_DISABLE, 0);
    }
}

/* A ring wakes all of its events, so one is enough. One that overwrites has no news but its end. */
struct error *counters_add_polls(const struct counters *counters, poll_list *polls)
{
    for (size_t ring = 0; ring < counters->rings.count; ring++) {
        size_t watched = counters->watched.items[ring];
        struct pollfd entry = {
            .fd = watched == SIZE_MAX ? -1 : counters->open.items[watched].fd,
            .events = counters->rings.items[ring].is_backward ? 0 : POLLIN,
        };
        if (!vec_push(polls, entry))
            return error_no_memory();
    }
    return NULL;
}

void counters_note_polls(struct counters *counters, const struct pollfd *polls)
{
    for (size_t ring = 0; ring < counters->rings.count; ring++) {
        size_t *watched = &counters->watched.items[ring];
        if (!(polls[ring].revents & (POLLHUP | POLLERR)))
            continue;
        do {
            ++*watched;
        } while (*watched < counters->open.count && counters->open.items[*watched].ring != ring);
        if (*watched == counters->open.count)
            *watched = SIZE_MAX;
    }
}

/* Those on all CPUs never end, and were opened last. */
bool counters_are_live(const struct counters *counters)
{
    vec_for_each (watched, &counters->watched) {
        if (*watched != SIZE_MAX &&
            !event_of(counters, &counters->open.items[*watched])->on_all_cpus)
            return true;
    }
    return false;
}

uint64_t counters_read_lost(const struct counters *counters)
{
    uint64_t lost = 0;
    vec_for_each (counter, &counters->open) {
        if (!event_of(counters, counter)->attr.write_backward)
            lost += read_counter(counters, counter).lost;
    }
    return lost;
}

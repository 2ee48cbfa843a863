#include "samples/selection.h"

#include <ctype.h>

#include "decode/setup.h"

void selection_deinit(struct selection *selection)
{
    vec_deinit(&selection->times);
    vec_deinit(&selection->cpus.ranges);
    vec_deinit(&selection->pids.ranges);
    vec_deinit(&selection->tids.ranges);
    name_list_deinit(&selection->comms);
    name_list_deinit(&selection->dsos);
    name_list_deinit(&selection->symbols);
}

/* Steps over `mark` if it comes next. */
static bool skip(const char **text, char mark)
{
    *text += strspn(*text, " ");
    bool found = **text == mark;
    *text += found;
    return found;
}

static bool read_id(const char **text, int64_t *id)
{
    char *end;
    *id = strtoll(*text, &end, 10);
    bool is_valid = end != *text && *id >= -1 && *id <= INT32_MAX;
    *text = end;
    return is_valid;
}

struct error *id_list_parse(const char *text, struct id_list *list)
{
    const char *next = text;
    do {
        struct id_range range;
        bool is_valid = read_id(&next, &range.first);
        range.last = range.first;
        if (skip(&next, '-'))
            is_valid &= read_id(&next, &range.last) && range.last >= range.first;
        if (!is_valid || (*next && *next != ','))
            return error_create("'%s' is not a list of numbers such as 1,4-7", text);
        TRY_ALLOC(vec_push(&list->ranges, range));
    } while (skip(&next, ','));
    return NULL;
}

static bool id_list_holds(const struct id_list *list, int32_t id)
{
    vec_for_each (range, &list->ranges) {
        if (range->first <= id && id <= range->last)
            return true;
    }
    return list->ranges.count == 0;
}

/* Reads seconds with up to nine decimals. Nothing at all is read as 0. */
static bool read_time(const char **text, uint64_t *time)
{
    uint64_t seconds = 0;
    for (; isdigit((unsigned char)**text); ++*text) {
        seconds = seconds * 10 + (uint64_t)(**text - '0');
        if (seconds >= UINT64_MAX / NANOSECONDS_PER_SECOND)
            return false;
    }
    *time = seconds * NANOSECONDS_PER_SECOND;
    if (**text != '.')
        return true;
    ++*text;
    for (uint64_t unit = NANOSECONDS_PER_SECOND / 10; unit && isdigit((unsigned char)**text);
         unit /= 10)
        *time += unit * (uint64_t)(*(*text)++ - '0');
    return true;
}

static bool read_absolute_range(const char **text, struct time_range *range)
{
    *range = (struct time_range){0};
    if (!read_time(text, &range->start))
        return false;
    if (**text == ',' && (++*text, !read_time(text, &range->end)))
        return false;
    return (!**text || **text == ' ') && (!range->end || range->end >= range->start);
}

static bool read_percent(const char **text, double *share)
{
    char *end;
    *share = strtod(*text, &end) / 100;
    bool is_number = end != *text;
    *text = end;
    return is_number && skip(text, '%') && *share >= 0 && *share <= 1;
}

static bool read_relative_range(const char **text, struct time_range whole,
                                struct time_range *range)
{
    double from = 0;
    double to;
    if (!read_percent(text, &to))
        return false;
    if (skip(text, '-')) {
        from = to;
        if (!read_percent(text, &to))
            return false;
    } else if (skip(text, '/')) {
        int64_t part;
        if (!read_id(text, &part) || part < 1)
            return false;
        from = to * (double)(part - 1);
        to *= (double)part;
    }
    if (from > to || to > 1)
        return false;

    double length = (double)(whole.end - whole.start);
    range->start = whole.start + (uint64_t)(from * length + 0.5);
    range->end = whole.start + (uint64_t)(to * length + 0.5);
    /* Neighbouring parts do not share their edge. */
    range->end -= range->end > range->start && range->end != whole.end;
    return !**text || skip(text, ',');
}

/* Returns the range from the first sample to the last, as perf does, or else that of all
 * records. */
static struct time_range recorded_span(const struct recording *recording)
{
    struct time_range records = {0};
    struct time_range samples = {0};
    for (uint32_t i = 0; i < recording->record_count; i++) {
        const struct timed_record *record = &recording->records[i];
        records = (struct time_range){records.start ? records.start : record->time, record->time};
        if (record->record->type == PERF_RECORD_SAMPLE)
            samples =
                (struct time_range){samples.start ? samples.start : record->time, record->time};
    }
    return samples.start ? samples : records;
}

struct error *selection_parse_times(const char *text, const struct recording *recording,
                                    struct selection *selection)
{
    bool is_relative = strchr(text, '%');
    struct time_range whole = recorded_span(recording);
    for (const char *next = text; *(next += strspn(next, " "));) {
        struct time_range range;
        if (!(is_relative ? read_relative_range(&next, whole, &range)
                          : read_absolute_range(&next, &range))) {
            return error_create("bad --time '%s': give START,STOP in seconds, or a part such as "
                                "10%%/2 or 0%%-10%%",
                                text);
        }
        if (selection->times_are_relative && !is_relative)
            range = (struct time_range){whole.start + range.start,
                                        range.end ? whole.start + range.end : 0};
        const struct time_range *last = selection->times.count ? vec_last(&selection->times) : NULL;
        if (last && (!last->end || last->end >= range.start))
            return error_create("bad --time '%s': the ranges overlap or are out of order", text);
        TRY_ALLOC(vec_push(&selection->times, range));
    }
    return NULL;
}

bool selection_holds_time(const struct selection *selection, uint64_t time)
{
    vec_for_each (range, &selection->times) {
        if (time >= range->start && (!range->end || time <= range->end))
            return true;
    }
    return selection->times.count == 0 || time == 0;
}

bool selection_holds_cpu(const struct selection *selection, int32_t cpu)
{
    return cpu == -1 || id_list_holds(&selection->cpus, cpu);
}

static bool holds_ids(const struct selection *selection, struct thread_view thread)
{
    return id_list_holds(&selection->pids, thread.pid) &&
           id_list_holds(&selection->tids, thread.tid);
}

bool selection_holds_thread(const struct selection *selection, const struct thread_view *thread)
{
    struct thread_name name;
    return holds_ids(selection, *thread) &&
           (!selection->comms.names.count ||
            name_list_holds(&selection->comms, thread_name(thread, &name)));
}

bool selection_holds(const struct selection *selection, const struct origin *origin)
{
    return selection_holds_cpu(selection, origin->cpu) &&
           selection_holds_thread(selection, &origin->thread) &&
           selection_holds_time(selection, origin->time);
}

bool selection_holds_loss(const struct selection *selection, const struct origin *origin)
{
    return selection_holds_cpu(selection, origin->cpu) &&
           (origin->cpu != -1 || selection_holds_thread(selection, &origin->thread)) &&
           selection_holds_time(selection, origin->time);
}

static bool holds_dso(const struct name_list *dsos, const struct dso *dso)
{
    return !dsos->names.count || name_list_holds(dsos, dso_short_name(dso)) ||
           name_list_holds(dsos, dso_long_name(dso));
}

bool selection_holds_place(const struct selection *selection, const struct space *space,
                           uint64_t address)
{
    if (!selection_limits_places(selection))
        return true;
    const struct mapping *mapping = space_find(space, address);
    if (!mapping || !holds_dso(&selection->dsos, mapping->dso))
        return false;
    if (!selection->symbols.names.count)
        return true;

    vec_for_each (start, &selection->symbols.addresses) {
        if (address == *start || address - *start < selection->address_range)
            return true;
    }
    const struct symbol *symbol = dso_find_symbol(mapping->dso, mapping_offset(mapping, address));
    return symbol && name_list_holds(&selection->symbols, symbol->name);
}

bool selection_may_hold_threads_of(const struct selection *selection,
                                   const struct decode_setup *setup, const struct stream *stream)
{
    const struct recording *recording = setup->recording;
    const struct machine *machine = recording->machine;
    if (recording->aux_samples || holds_ids(selection, (struct thread_view){.pid = -1, .tid = -1}))
        return true;
    if (!stream_follows_cpu(setup, stream))
        return holds_ids(selection, machine_thread(machine, -1, stream->tid, stream->exit_epoch));

    size_t count;
    const struct cpu_change *changes = machine_cpu_changes(machine, stream->cpu, &count);
    for (size_t i = 0; i < count; i++) {
        uint32_t end = i + 1 < count ? changes[i + 1].epoch : recording->record_count;
        if (holds_ids(selection, machine_thread(machine, -1, changes[i].tid, changes[i].epoch)) ||
            holds_ids(selection, machine_thread(machine, -1, changes[i].tid, end)))
            return true;
    }
    return false;
}

#include <inttypes.h>
#include <sys/mman.h>

#include "perf/dump/dump.h"
#include "perfdata/format.h"
#include "perfdata/pt_info.h"

struct view {
    struct text *out;
    struct cursor body;
    const struct perf_record *record;
    const struct perf_sample *sample;
    const struct dump_names *names;
};

/*
 * Prints a template, whose directives each take the record's next field. The letter gives its size:
 * b 1, h 2, u and d 4 (unsigned and signed), U and D 8, X 8 in hexadecimal, and s a string.
 */
static void add_fields(struct view *view, const char *template)
{
    struct cursor *body = &view->body;
    for (const char *next = template; *next; next++) {
        if (*next != '%') {
            text_add_char(view->out, *next);
            continue;
        }
        char letter = *++next;
        size_t size = letter == 'b' ? 1 : letter == 'h' ? 2 : letter == 'u' ? 4 : 8;
        if (letter == 's') {
            const char *string = cursor_string(body);
            text_add_escaped(view->out, string ? string : "");
        } else if (letter == 'X') {
            text_printf(view->out, "%#" PRIx64, cursor_u64(body));
        } else if (letter == 'd') {
            text_add_signed(view->out, (int32_t)cursor_u32(body), 0);
        } else if (letter == 'D') {
            text_add_signed(view->out, (int64_t)cursor_u64(body), 0);
        } else {
            text_add_unsigned(view->out, cursor_value(body, size), 0);
        }
    }
}

static bool has_misc(const struct view *view, uint16_t bit)
{
    return view->record->misc & bit;
}

static void add_mmap(struct view *view)
{
    add_fields(view, has_misc(view, PERF_RECORD_MISC_MMAP_DATA) ? "]: r %s\n" : "]: x %s\n");
}

static void add_mmap2(struct view *view)
{
    if (has_misc(view, PERF_RECORD_MISC_MMAP_BUILD_ID)) {
        uint8_t size = (uint8_t)cursor_u32(&view->body);
        const uint8_t *id = cursor_bytes(&view->body, BUILD_ID_MAX_SIZE);
        text_add_string(view->out, " <");
        for (size_t i = 0; id && i < MIN(size, BUILD_ID_MAX_SIZE); i++)
            text_printf(view->out, "%02x", id[i]);
        text_add_char(view->out, '>');
    } else {
        text_printf(view->out, " %02x", cursor_u32(&view->body));
        text_printf(view->out, ":%02x", cursor_u32(&view->body));
        add_fields(view, " %U %U");
    }
    uint32_t protection = cursor_u32(&view->body);
    uint32_t flags = cursor_u32(&view->body);
    text_printf(view->out, "]: %c%c%c%c", protection & PROT_READ ? 'r' : '-',
                protection & PROT_WRITE ? 'w' : '-', protection & PROT_EXEC ? 'x' : '-',
                flags & MAP_SHARED ? 's' : 'p');
    add_fields(view, " %s\n");
}

static void add_comm(struct view *view)
{
    int32_t pid = (int32_t)cursor_u32(&view->body);
    int32_t tid = (int32_t)cursor_u32(&view->body);
    add_fields(view, has_misc(view, PERF_RECORD_MISC_COMM_EXEC) ? " exec: %s" : ": %s");
    text_printf(view->out, ":%d/%d\n", pid, tid);
}

static void add_task(struct view *view)
{
    int32_t ids[4]; /* The process and its parent, then the thread and its parent. */
    for (size_t i = 0; i < ARRAY_SIZE(ids); i++)
        ids[i] = (int32_t)cursor_u32(&view->body);
    text_printf(view->out, "(%d:%d):(%d:%d)\n", ids[0], ids[2], ids[1], ids[3]);
}

static void add_read(struct view *view)
{
    text_add_escaped(view->out, view->sample->event->name);
    add_fields(view, " %U\n");
    uint64_t format = view->sample->event->attr.read_format;
    if (format & PERF_FORMAT_TOTAL_TIME_ENABLED)
        add_fields(view, "... time enabled : %U\n");
    if (format & PERF_FORMAT_TOTAL_TIME_RUNNING)
        add_fields(view, "... time running : %U\n");
    if (format & PERF_FORMAT_ID)
        add_fields(view, "... id           : %U\n");
    if (format & PERF_FORMAT_LOST)
        add_fields(view, "... lost         : %U\n");
    add_fields(view, ": unhandled!\n");
}

static void add_sample(struct view *view)
{
    dump_sample(view->out, view->record, view->sample, view->names->registers);
}

static void add_aux_flags(struct view *view)
{
    uint64_t flags = cursor_u64(&view->body);
    text_printf(
        view->out, "%#" PRIx64 " [%s%s%s]\n", flags, flags & PERF_AUX_FLAG_TRUNCATED ? "T" : "",
        flags & PERF_AUX_FLAG_OVERWRITE ? "O" : "", flags & PERF_AUX_FLAG_PARTIAL ? "P" : "");
}

static void add_lost_samples(struct view *view)
{
    text_add_unsigned(view->out, view->sample->id, 0);
    add_fields(view, ": lost samples :%U\n");
}

static void add_switch(struct view *view)
{
    bool is_out = has_misc(view, PERF_RECORD_MISC_SWITCH_OUT);
    const char *way = has_misc(view, PERF_RECORD_MISC_SWITCH_OUT_PREEMPT) ? "OUT preempt" : "OUT";
    text_printf(view->out, " %-11s", is_out ? way : "IN");
    if (view->record->type == PERF_RECORD_SWITCH_CPU_WIDE) {
        int32_t pid = (int32_t)cursor_u32(&view->body);
        int32_t tid = (int32_t)cursor_u32(&view->body);
        text_printf(view->out, "  %s pid/tid: %5d/%-5d", is_out ? "next" : "prev", pid, tid);
    }
    text_add_char(view->out, '\n');
}

static void add_namespaces(struct view *view)
{
    static const char *const names[] = {"net", "uts", "ipc", "pid", "user", "mnt", "cgroup"};
    uint64_t count = cursor_u64(&view->body);
    text_printf(view->out, "%" PRIu64 "\n\t\t[", count);
    for (size_t i = 0; i < count && !view->body.overrun; i++) {
        text_printf(view->out, "%s%zu/%s", i > 0 && i % 4 == 0 ? "\n\t\t " : "", i,
                    i < ARRAY_SIZE(names) ? names[i] : "UNKNOWN");
        add_fields(view, i + 1 < count ? ": %U/%X, " : ": %U/%X]\n");
    }
}

static void add_ksymbol(struct view *view)
{
    text_add_hex(view->out, cursor_u64(&view->body), 0);
    add_fields(view, " len %u type %h flags 0x");
    text_add_hex(view->out, cursor_u16(&view->body), 0);
    add_fields(view, " name %s\n");
}

static void add_poked_bytes(struct view *view, const char *label, size_t size)
{
    const uint8_t *bytes = cursor_bytes(&view->body, size);
    for (size_t done = 0; bytes && done < size; done += DUMP_BYTES_PER_LINE) {
        text_printf(view->out, "%15s bytes:", label);
        dump_bytes(view->out, bytes + done, MIN(size - done, DUMP_BYTES_PER_LINE), 0);
        text_add_char(view->out, '\n');
    }
}

static void add_text_poke(struct view *view)
{
    uint64_t address = cursor_u64(&view->body);
    uint16_t old_size = cursor_u16(&view->body);
    uint16_t new_size = cursor_u16(&view->body);
    text_printf(view->out, " %" PRIx64 " %s old len %u new len %u\n", address,
                view->names->poked_symbol, old_size, new_size);
    add_poked_bytes(view, "Old", old_size);
    add_poked_bytes(view, "New", new_size);
}

static void add_id_index(struct view *view)
{
    uint64_t count = cursor_u64(&view->body);
    text_printf(view->out, " nr: %" PRIu64 "\n", count);
    for (; count > 0 && cursor_left(&view->body) >= sizeof(struct perf_id_entry); count--)
        add_fields(view, " ... id: %U  idx: %U  cpu: %D  tid: %D\n");
}

static void add_auxtrace_info(struct view *view)
{
    static const char *const lines[PT_INFO_FIELD_COUNT] = {
        "  PMU Type            %D\n", "  Time Shift          %U\n", "  Time Muliplier      %U\n",
        "  Time Zero           %U\n", "  Cap Time Zero       %D\n", "  TSC bit             %X\n",
        "  NoRETComp bit       %X\n", "  Have sched_switch   %D\n", "  Snapshot mode       %D\n",
        "  Per-cpu maps        %D\n", "  MTC bit             %X\n", "  MTC freq bits       %X\n",
        "  TSC:CTC numerator   %U\n", "  TSC:CTC denominator %U\n", "  CYC bit             %X\n",
        "  Max non-turbo ratio %U\n", "  Filter string len.  %U\n",
    };
    if (!pt_info_matches(view->record))
        return;
    cursor_u32(&view->body);
    for (size_t i = 0; i < ARRAY_SIZE(lines); i++) {
        if (cursor_left(&view->body) < sizeof(uint64_t))
            return;
        add_fields(view, lines[i]);
    }

    bool has_filter = load_le(view->body.data + view->body.position - 8, sizeof(uint64_t)) != 0;
    add_fields(view, has_filter ? "  Filter string       %s\n" : "  Filter string       \n");
    cursor_bytes(&view->body, -view->body.position % PERF_RECORD_ALIGNMENT);
    if (cursor_left(&view->body) >= sizeof(uint64_t))
        text_printf(view->out, "  Cap Event Trace     %d\n", cursor_u64(&view->body) != 0);
}

static void add_thread_map(struct view *view)
{
    uint64_t count = cursor_u64(&view->body);
    text_printf(view->out, " nr: %" PRIu64 " thread%s: ", count, count > 1 ? "s" : "");
    for (size_t i = 0; i < count && !view->body.overrun; i++) {
        text_printf(view->out, "%s%d", i > 0 ? ", " : "", (int32_t)cursor_u64(&view->body));
        cursor_bytes(&view->body, PERF_COMM_SIZE);
    }
    text_add_char(view->out, '\n');
}

/* Prints CPUs as they come, joining neighbours: "0-3,8". */
struct cpu_list {
    struct text *out;
    size_t count;
    int first;
    int last;
};

static void end_cpu_range(const struct cpu_list *list)
{
    if (list->last != list->first)
        text_printf(list->out, "-%d", list->last);
}

static void add_cpus(struct cpu_list *list, int first, int last)
{
    if (list->count == 0 || first != list->last + 1) {
        end_cpu_range(list);
        text_printf(list->out, "%s%d", list->count > 0 ? "," : "", first);
        list->first = first;
    }
    list->last = last;
    list->count++;
}

static void add_cpu_mask(struct cursor *body, struct cpu_list *list)
{
    size_t words = cursor_u16(body);
    size_t word_size = cursor_u16(body);
    cursor_bytes(body, word_size == sizeof(uint64_t) ? sizeof(uint32_t) : 0);
    const uint8_t *mask = cursor_array(body, words, word_size);
    for (size_t cpu = 0; mask && cpu < 8 * words * word_size; cpu++) {
        if (mask[cpu / 8] >> (cpu % 8) & 1)
            add_cpus(list, (int)cpu, (int)cpu);
    }
}

static void add_cpu_map(struct view *view)
{
    struct cursor *body = &view->body;
    struct cpu_list list = {.out = view->out};
    uint16_t type = cursor_u16(body);
    if (type == PERF_CPU_MAP_LIST) {
        for (size_t left = cursor_u16(body); left > 0 && !body->overrun; left--) {
            int cpu = (int16_t)cursor_u16(body);
            add_cpus(&list, cpu, cpu);
        }
    } else if (type == PERF_CPU_MAP_MASK) {
        add_cpu_mask(body, &list);
    } else if (type == PERF_CPU_MAP_RANGE) {
        if ((uint8_t)cursor_u16(body))
            add_cpus(&list, -1, -1);
        int first = cursor_u16(body);
        add_cpus(&list, first, cursor_u16(body));
    }
    end_cpu_range(&list);
    text_add_char(view->out, '\n');
}

static void add_event_update(struct view *view)
{
    uint64_t type = cursor_u64(&view->body);
    add_fields(view, "\n... id:    %U\n... ");
    if (type == PERF_EVENT_UPDATE_UNIT || type == PERF_EVENT_UPDATE_NAME) {
        add_fields(view, type == PERF_EVENT_UPDATE_UNIT ? "unit:  %s\n" : "name:  %s\n");
    } else if (type == PERF_EVENT_UPDATE_SCALE) {
        uint64_t bits = cursor_u64(&view->body);
        double scale;
        memcpy(&scale, &bits, sizeof(scale));
        text_printf(view->out, "scale: %f\n", scale);
    } else if (type == PERF_EVENT_UPDATE_CPUS) {
        add_cpu_map(view);
    } else {
        text_add_string(view->out, "unknown type\n");
    }
}

static void add_time_conv(struct view *view)
{
    if (cursor_left(&view->body) > 0) {
        add_fields(view, "... Time Cycles     %U\n... Time Mask       %X\n"
                         "... Cap Time Zero   %b\n... Cap Time Short  %b\n");
    }
    text_add_string(view->out, ": unhandled!\n");
}

/* A record's line is its template, then whatever its function adds. */
static const struct form {
    const char *template;
    void (*add_rest)(struct view *view);
} forms[] = {
    [PERF_RECORD_MMAP] = {"MMAP %d/%d: [%X(%X) @ %X", add_mmap},
    [PERF_RECORD_LOST] = {"LOST: id:%U: lost:%U\n", NULL},
    [PERF_RECORD_COMM] = {"COMM", add_comm},
    [PERF_RECORD_EXIT] = {"EXIT", add_task},
    [PERF_RECORD_THROTTLE] = {"THROTTLE", NULL},
    [PERF_RECORD_UNTHROTTLE] = {"UNTHROTTLE", NULL},
    [PERF_RECORD_FORK] = {"FORK", add_task},
    [PERF_RECORD_READ] = {"READ: %d %d ", add_read},
    [PERF_RECORD_SAMPLE] = {"SAMPLE", add_sample},
    [PERF_RECORD_MMAP2] = {"MMAP2 %d/%d: [%X(%X) @ %X", add_mmap2},
    [PERF_RECORD_AUX] = {"AUX offset: %X size: %X flags: ", add_aux_flags},
    [PERF_RECORD_ITRACE_START] = {"ITRACE_START pid: %u tid: %u\n", NULL},
    [PERF_RECORD_LOST_SAMPLES] = {"LOST_SAMPLES: id:", add_lost_samples},
    [PERF_RECORD_SWITCH] = {"SWITCH", add_switch},
    [PERF_RECORD_SWITCH_CPU_WIDE] = {"SWITCH_CPU_WIDE", add_switch},
    [PERF_RECORD_NAMESPACES] = {"NAMESPACES %d/%d - nr_namespaces: ", add_namespaces},
    [PERF_RECORD_KSYMBOL] = {"KSYMBOL addr ", add_ksymbol},
    [PERF_RECORD_BPF_EVENT] = {"BPF_EVENT type %h, flags %h, id %u\n", NULL},
    [PERF_RECORD_CGROUP] = {"CGROUP cgroup: %U %s\n", NULL},
    [PERF_RECORD_TEXT_POKE] = {"TEXT_POKE", add_text_poke},
    [PERF_RECORD_AUX_OUTPUT_HW_ID] = {"AUX_OUTPUT_HW_ID hw_id: %X\n", NULL},
    [PERF_RECORD_HEADER_ATTR] = {"ATTR", NULL},
    [PERF_RECORD_HEADER_EVENT_TYPE] = {"EVENT_TYPE", NULL},
    [PERF_RECORD_HEADER_TRACING_DATA] = {"TRACING_DATA", NULL},
    [PERF_RECORD_HEADER_BUILD_ID] = {"BUILD_ID", NULL},
    [PERF_RECORD_FINISHED_ROUND] = {"FINISHED_ROUND\n", NULL},
    [PERF_RECORD_ID_INDEX] = {"ID_INDEX", add_id_index},
    [PERF_RECORD_AUXTRACE_INFO] = {"AUXTRACE_INFO type: %u\n", add_auxtrace_info},
    [PERF_RECORD_AUXTRACE] = {"AUXTRACE size: %X  offset: %X  ref: %X  idx: %u  tid: %d  cpu: %d\n",
                              NULL},
    [PERF_RECORD_AUXTRACE_ERROR] = {"AUXTRACE_ERROR", NULL},
    [PERF_RECORD_THREAD_MAP] = {"THREAD_MAP", add_thread_map},
    [PERF_RECORD_CPU_MAP] = {"CPU_MAP: ", add_cpu_map},
    [PERF_RECORD_STAT_CONFIG] = {"STAT_CONFIG", NULL},
    [PERF_RECORD_STAT] = {"STAT", NULL},
    [PERF_RECORD_STAT_ROUND] = {"STAT_ROUND", NULL},
    [PERF_RECORD_EVENT_UPDATE] = {"EVENT_UPDATE", add_event_update},
    [PERF_RECORD_TIME_CONV] = {"TIME_CONV\n... Time Shift      %U\n... Time Muliplier  %U\n"
                               "... Time Zero       %U\n",
                               add_time_conv},
    [PERF_RECORD_HEADER_FEATURE] = {"FEATURE", NULL},
    [PERF_RECORD_FINISHED_INIT] = {"FINISHED_INIT: unhandled!\n", NULL},
};

void dump_record_name(struct text *out, uint32_t type)
{
    text_add(out, forms[type].template, strcspn(forms[type].template, " :\n"));
}

void dump_record(struct text *out, const struct perf_record *record,
                 const struct perf_sample *sample, const struct dump_names *names)
{
    struct form form = {"UNKNOWN", NULL};
    if (record->type < ARRAY_SIZE(forms) && forms[record->type].template)
        form = forms[record->type];

    struct view view = {out, perf_record_body(record), record, sample, names};
    text_add_string(out, "PERF_RECORD_");
    add_fields(&view, form.template);
    if (form.add_rest)
        form.add_rest(&view);
}

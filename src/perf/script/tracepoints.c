#include "perf/script/tracepoints.h"

#include "base/optional.h"

#if HAVE_LIBTRACEEVENT

#include <event-parse.h>
#include <pthread.h>
#include <stdlib.h>

#include "base/arena.h"
#include "base/rehearse.h"

#define TRACING_MAGIC "\x17\x08\x44tracing"

enum {
    /* libtraceevent trusts a payload's own offsets and sizes, which have 16 bits each. */
    LARGEST_FIELD = UINT16_MAX,
    PAYLOAD_ROOM = 4 * (LARGEST_FIELD + 1),
};

struct tracepoints {
    const struct perf_file *file;
    pthread_mutex_t lock;
    struct tep_handle *handle;
    struct tep_plugin_list *plugins;
    bool has_fatal_section;     /* libtraceevent 1.7 crashes on some damaged formats */
    struct tep_event **formats; /* by event */
    struct trace_seq sequence;
    const struct space *kernel;
    struct arena arena;
    uint8_t payload[PAYLOAD_ROOM]; /* zeros between uses */
};

struct parser {
    struct tracepoints *tracepoints;
    struct cursor data;
    bool is_big_endian;
};

static uint64_t take_number(struct parser *parser, size_t size)
{
    return cursor_ordered_value(&parser->data, size, parser->is_big_endian);
}

/*
 * Reads a size and then that much text. Returns a terminated copy, which is empty after a failure.
 */
static char *take_text(struct parser *parser, size_t size_of_size)
{
    uint64_t size = take_number(parser, size_of_size);
    const char *text = (const char *)cursor_bytes(&parser->data, size);
    return arena_strndup(&parser->tracepoints->arena, text ? text : "", text ? size : 0);
}

/* A text of the tracing data. */
struct section_text {
    struct tep_handle *handle;
    const char *system; /* of a format */
    const char *text;
};

static void parse_format(void *context)
{
    const struct section_text *format = context;
    tep_parse_event(format->handle, format->text, strlen(format->text), format->system);
}

static void parse_kernel_strings(void *context)
{
    const struct section_text *strings = context;
    tep_parse_printk_formats(strings->handle, strings->text);
}

static void parse_comms(void *context)
{
    const struct section_text *comms = context;
    tep_parse_saved_cmdlines(comms->handle, comms->text);
}

/* Gives the next text to libtraceevent, unless it would crash. */
static void take_section(struct parser *parser, size_t size_of_size, const char *system,
                         void (*parse)(void *context))
{
    const struct tracepoints *tracepoints = parser->tracepoints;
    struct section_text section = {tracepoints->handle, system, take_text(parser, size_of_size)};
    if (section.text && *section.text &&
        (!tracepoints->has_fatal_section || survives_rehearsal(parse, &section)))
        parse(&section);
}

static void take_formats(struct parser *parser, const char *system)
{
    for (uint64_t left = take_number(parser, 4); left > 0 && !parser->data.overrun; left--)
        take_section(parser, 8, system, parse_format);
}

static void take_machine(struct parser *parser)
{
    struct tep_handle *handle = parser->tracepoints->handle;
    cursor_string(&parser->data); /* the version */
    parser->is_big_endian = cursor_u8(&parser->data);
    tep_set_file_bigendian(handle, parser->is_big_endian ? TEP_BIG_ENDIAN : TEP_LITTLE_ENDIAN);
    int long_size = cursor_u8(&parser->data);
    tep_set_page_size(handle, (int)take_number(parser, 4));

    /* That `long` is the recorder's. The kernel's shows in the header of its pages. */
    cursor_string(&parser->data);
    char *page = take_text(parser, 8);
    if (page && tep_parse_header_page(handle, page, strlen(page), long_size) == 0)
        long_size = tep_get_header_page_size(handle);
    tep_set_long_size(handle, long_size == 4 ? 4 : 8);
    cursor_string(&parser->data);
    cursor_bytes(&parser->data, take_number(parser, 8));
}

static void parse_tracing_data(void *context)
{
    struct tracepoints *tracepoints = context;
    const struct perf_features *features = &tracepoints->file->features;
    struct parser parser = {
        tracepoints, cursor_over(features->tracing_data, features->tracing_data_size), false};
    const uint8_t *magic = cursor_bytes(&parser.data, strlen(TRACING_MAGIC));
    if (!magic || memcmp(magic, TRACING_MAGIC, strlen(TRACING_MAGIC)) != 0)
        return;

    take_machine(&parser);
    take_formats(&parser, "ftrace");
    for (uint64_t left = take_number(&parser, 4); left > 0 && !parser.data.overrun; left--)
        take_formats(&parser, cursor_string(&parser.data));
    cursor_bytes(&parser.data, take_number(&parser, 4)); /* kallsyms, in old files */
    take_section(&parser, 4, NULL, parse_kernel_strings);
    take_section(&parser, 8, NULL, parse_comms);
}

static bool fields_fit(const struct tep_format_field *field)
{
    for (; field; field = field->next) {
        if ((unsigned)field->offset > LARGEST_FIELD || (unsigned)field->size > LARGEST_FIELD)
            return false;
    }
    return true;
}

static struct tep_event *find_format(struct tep_handle *handle, const struct perf_event *event)
{
    struct tep_event *format = tep_find_event(handle, (int)event->attr.config);
    bool is_sound = format && format->format.common_fields &&
                    fields_fit(format->format.common_fields) && fields_fit(format->format.fields);
    return is_sound ? format : NULL;
}

static char *name_function(void *context, unsigned long long *address, char **module)
{
    const struct tracepoints *tracepoints = context;
    const struct mapping *mapping = space_find(tracepoints->kernel, *address);
    uint64_t offset = mapping ? mapping_offset(mapping, *address) : 0;
    const struct symbol *symbol = mapping ? dso_find_symbol(mapping->dso, offset) : NULL;
    if (!symbol)
        return NULL;
    *address -= offset - symbol->start;
    *module = NULL;
    return (char *)symbol->name;
}

static struct error *load(struct tracepoints *tracepoints, const struct notes *notes)
{
    const struct perf_file *file = tracepoints->file;
    struct tep_handle *handle = tracepoints->handle = tep_alloc();
    tracepoints->formats =
        arena_alloc(&tracepoints->arena, file->event_count * sizeof(struct tep_event *));
    TRY_ALLOC(handle && tracepoints->formats);
    /* perf leaves the addresses of functions as numbers when it reads a pipe. */
    if (!file->is_pipe && tep_set_function_resolver(handle, name_function, tracepoints) != 0)
        return error_no_memory();

    /* Debian's perf loads the user's plug-ins only, and tools parse what it prints. */
    tep_set_loglevel(TEP_LOG_NONE);
    tep_set_flag(handle, TEP_NSEC_OUTPUT | TEP_DISABLE_SYS_PLUGINS);
    tracepoints->plugins = tep_load_plugins(handle);
    tracepoints->has_fatal_section = !survives_rehearsal(parse_tracing_data, tracepoints);
    parse_tracing_data(tracepoints);

    for (size_t i = 0; i < file->event_count; i++) {
        const struct perf_event *event = &file->events[i];
        if (event->attr.type != PERF_TYPE_TRACEPOINT)
            continue;
        tracepoints->formats[i] = find_format(handle, event);
        if (!tracepoints->formats[i])
            notes_add(notes, "%s has no format for %s, so its payloads are not shown", file->path,
                      event->name);
    }
    return NULL;
}

struct error *tracepoints_create(const struct perf_file *file, const struct notes *notes,
                                 struct tracepoints **tracepoints)
{
    struct tracepoints *created = *tracepoints = calloc(1, sizeof(*created));
    TRY_ALLOC(created);
    created->file = file;
    pthread_mutex_init(&created->lock, NULL);
    trace_seq_init(&created->sequence);
    struct error *error = load(created, notes);
    if (error) {
        tracepoints_destroy(created);
        *tracepoints = NULL;
    }
    return error;
}

void tracepoints_destroy(struct tracepoints *tracepoints)
{
    if (!tracepoints)
        return;
    tep_unload_plugins(tracepoints->plugins, tracepoints->handle);
    tep_free(tracepoints->handle);
    trace_seq_destroy(&tracepoints->sequence);
    arena_deinit(&tracepoints->arena);
    pthread_mutex_destroy(&tracepoints->lock);
    free(tracepoints);
}

static struct tep_event *format_of(const struct tracepoints *tracepoints,
                                   const struct perf_event *event)
{
    return tracepoints->formats[event - tracepoints->file->events];
}

bool tracepoints_need_order(const struct tracepoints *tracepoints)
{
    for (size_t i = 0; i < tracepoints->file->event_count; i++) {
        const struct tep_event *format = tracepoints->formats[i];
        if (format && (unsigned)format->flags & TEP_EVENT_FL_FAILED)
            return true;
    }
    return false;
}

bool tracepoints_write_name(const struct tracepoints *tracepoints, const struct perf_event *event,
                            struct text *out)
{
    const struct tep_event *format = format_of(tracepoints, event);
    if (format) {
        text_add_escaped(out, format->system);
        text_add_char(out, ':');
        text_add_escaped(out, format->name);
    }
    return format != NULL;
}

/* libtraceevent goes by the type in the payload, which must not lead it to an unchecked format. */
static void format_payload(struct tracepoints *tracepoints, const struct tep_event *format,
                           struct tep_record *record, struct text *out)
{
    struct trace_seq *sequence = &tracepoints->sequence;
    if (tep_data_type(tracepoints->handle, record) != format->id)
        return;
    trace_seq_reset(sequence);
    tep_print_event(tracepoints->handle, sequence, record, "%s", TEP_PRINT_INFO);
    text_add_lines(out, sequence->buffer, strnlen(sequence->buffer, sequence->len));
}

void tracepoints_write(struct tracepoints *tracepoints, const struct perf_sample *sample,
                       const struct space *kernel, struct text *out)
{
    const struct tep_event *format = format_of(tracepoints, sample->event);
    if (!format || !sample->raw.data)
        return;
    size_t size = MIN(sample->raw.count, (size_t)LARGEST_FIELD);
    struct tep_record record = {
        .size = (int)size, .data = tracepoints->payload, .cpu = sample->cpu};

    pthread_mutex_lock(&tracepoints->lock);
    tracepoints->kernel = kernel;
    memcpy(tracepoints->payload, sample->raw.data, size);
    format_payload(tracepoints, format, &record, out);
    memset(tracepoints->payload, 0, size);
    pthread_mutex_unlock(&tracepoints->lock);
}

#else

struct error *tracepoints_create(const struct perf_file *file, const struct notes *notes,
                                 struct tracepoints **tracepoints)
{
    (void)file;
    struct error *missing = optional_missing("libtraceevent");
    notes_add(notes, "%s", error_message(missing));
    error_destroy(missing);
    *tracepoints = NULL;
    return NULL;
}

void tracepoints_destroy(struct tracepoints *tracepoints)
{
    (void)tracepoints;
}

bool tracepoints_need_order(const struct tracepoints *tracepoints)
{
    (void)tracepoints;
    return false;
}

bool tracepoints_write_name(const struct tracepoints *tracepoints, const struct perf_event *event,
                            struct text *out)
{
    (void)tracepoints, (void)event, (void)out;
    return false;
}

void tracepoints_write(struct tracepoints *tracepoints, const struct perf_sample *sample,
                       const struct space *kernel, struct text *out)
{
    (void)tracepoints, (void)sample, (void)kernel, (void)out;
}

#endif

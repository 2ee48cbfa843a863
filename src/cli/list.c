#include <fnmatch.h>
#include <stdio.h>

#include "base/optional.h"
#include "cli/cli.h"
#include "event/pmu.h"

static const char help[] =
    "usage: ptscope list [KIND | PATTERN]...\n"
    "\n"
    "List the events that 'ptscope record -e' takes, and what Intel PT can do here.\n"
    "KIND is intel_pt, hardware, software, cache, pmu, vendor or tracepoint.\n"
    "PATTERN is a part of a name, or a shell pattern.\n"
    "\n"
    "example: ptscope list intel_pt\n";

enum {
    NAME_WIDTH = 50
};

struct listing {
    char *const *words; /* Ends with NULL. */
    bool has_counters;
    const char *heading; /* The last that was printed. */
    struct text text;
};

struct kind {
    const char *name;
    const char *short_name;
    const char *heading;
};

static const struct kind trace_kind = {"intel_pt", "pt", "Intel PT"};
static const struct kind pmu_kind = {"pmu", "pmu", "Events that sysfs describes"};
static const struct kind vendor_kind = {"vendor", "pfm", "The CPU vendor's events"};
static const struct kind tracepoint_kind = {"tracepoint", "tp", "Tracepoints"};
static const struct kind generic_kinds[] = {
    [PERF_TYPE_HARDWARE] = {"hardware", "hw", "Hardware events"},
    [PERF_TYPE_SOFTWARE] = {"software", "sw", "Software events"},
    [PERF_TYPE_HW_CACHE] = {"cache", "hwcache", "Cache events"},
};

static bool is_kind(const char *word, const struct kind *kind)
{
    return kind->name && (strcmp(word, kind->name) == 0 || strcmp(word, kind->short_name) == 0);
}

static bool is_any_kind(const char *word)
{
    for (size_t i = 0; i < ARRAY_SIZE(generic_kinds); i++) {
        if (is_kind(word, &generic_kinds[i]))
            return true;
    }
    return is_kind(word, &trace_kind) || is_kind(word, &pmu_kind) || is_kind(word, &vendor_kind) ||
           is_kind(word, &tracepoint_kind);
}

static bool is_wanted(const struct listing *listing, const struct kind *kind, const char *name)
{
    for (char *const *word = listing->words; *word; word++) {
        if (is_any_kind(*word) ? is_kind(*word, kind)
                               : strcasestr(name, *word) || fnmatch(*word, name, FNM_CASEFOLD) == 0)
            return true;
    }
    return !listing->words[0];
}

static void add_line(struct listing *listing, const struct kind *kind, const char *name,
                     const char *remark)
{
    struct text *text = &listing->text;
    if (!is_wanted(listing, kind, name))
        return;
    if (listing->heading != kind->heading)
        text_printf(text, "%s%s:\n", text->size ? "\n" : "", kind->heading);
    listing->heading = kind->heading;

    size_t start = text->size;
    text_add_string(text, "  ");
    text_add_escaped(text, name);
    if (*remark) {
        text_pad(text, start, -NAME_WIDTH);
        text_add_char(text, ' ');
        text_add_escaped(text, remark);
    }
    text_add_char(text, '\n');
}

static void add_generic(void *context, const struct generic_event *event)
{
    struct listing *listing = context;
    char name[128];
    snprintf(name, sizeof(name), "%s%s%s", event->name, event->synonym ? " OR " : "",
             event->synonym ? event->synonym : "");
    bool is_missing = event->type != PERF_TYPE_SOFTWARE && !listing->has_counters;
    add_line(listing, &generic_kinds[event->type], name, is_missing ? "(no counters here)" : "");
}

static void add_vendors(void *listing, const char *name, const char *description)
{
    add_line(listing, &vendor_kind, name, description);
}

static void add_aliases(struct listing *listing, const struct pmu *pmu)
{
    for (const struct pmu_file *file = pmu->files; file < pmu->files + pmu->file_count; file++) {
        char name[512];
        snprintf(name, sizeof(name), "%s OR %s/%s/", file->name, pmu->name, file->name);
        if (file->folder == PMU_EVENTS)
            add_line(listing, &pmu_kind, name, file->value);
    }
}

static void add_trace_pmu(struct listing *listing, const struct pmu *pt)
{
    struct text *text = &listing->text;
    if (!is_wanted(listing, &trace_kind, PT_PMU_NAME "//"))
        return;
    add_line(listing, &trace_kind, PT_PMU_NAME "//",
             pt->is_emulated ? "by the software source: this machine has no Intel PT"
                             : "by this CPU");
    pt_describe(pt, text);
    if (pt->is_emulated) {
        text_add_string(text, "  with aux-output: instructions, branches, mem-loads, mem-stores\n");
        return;
    }
    for (const struct pmu_file *file = pt->files; file < pt->files + pt->file_count; file++) {
        if (file->folder == PMU_CAPS || (file->folder == PMU_TOP && strstr(file->name, "ratio")))
            text_printf(text, "  %s: %s\n", file->name, file->value);
    }
}

static struct error *add_trace(struct listing *listing, const struct pmu_catalog *catalog)
{
    const struct pmu *pt = pmu_catalog_find(catalog, PT_PMU_NAME);
    struct pmu_catalog emulated = {0};
    struct error *error = pt ? NULL : pmu_catalog_emulate(&emulated);
    if (!error)
        add_trace_pmu(listing, pt ? pt : pmu_catalog_find(&emulated, PT_PMU_NAME));
    pmu_catalog_deinit(&emulated);
    return error;
}

/* Most users cannot read tracefs, so that is reported only if they asked for tracepoints. */
static struct error *add_tracepoints(struct listing *listing)
{
    struct arena arena = {0};
    tracepoint_list points = {0};
    struct error *error = tracepoints_find("*", "*", &arena, &points);
    vec_for_each (point, &points) {
        char name[512];
        snprintf(name, sizeof(name), "%s:%s", point->system, point->name);
        add_line(listing, &tracepoint_kind, name, "");
    }
    vec_deinit(&points);
    arena_deinit(&arena);
    for (char *const *word = listing->words; *word; word++) {
        if (is_kind(*word, &tracepoint_kind) || strchr(*word, ':'))
            return error;
    }
    error_destroy(error);
    return NULL;
}

static struct error *list(struct listing *listing, struct pmu_catalog *catalog)
{
    for (char *const *word = listing->words; *word; word++) {
        if (!HAVE_LIBPFM4 && is_kind(*word, &vendor_kind))
            return optional_missing("libpfm4");
    }
    TRY(pmu_catalog_load(catalog));
    vec_for_each (pmu, &catalog->pmus)
        listing->has_counters |= pmu->is_core;
    TRY(add_trace(listing, catalog));
    generic_events_visit(add_generic, listing);
    vec_for_each (pmu, &catalog->pmus)
        add_aliases(listing, pmu);
    if (listing->has_counters)
        vendor_events_visit(add_vendors, listing);
    TRY(add_tracepoints(listing));

    if (!listing->text.size && !listing->text.failed)
        return error_create("no event matches '%s'", listing->words[0]);
    return cli_print(&listing->text);
}

static int run(int argc, char **argv)
{
    bool has_dashes = argc > 1 && strcmp(argv[1], "--") == 0;
    struct listing listing = {.words = argv + 1 + has_dashes};
    struct pmu_catalog catalog = {0};
    struct error *error = list(&listing, &catalog);
    pmu_catalog_deinit(&catalog);
    text_deinit(&listing.text);
    return cli_finish(error);
}

const struct command list_command = {
    .name = "list",
    .summary = "list the events, and what Intel PT can do here",
    .help = help,
    .short_options = "",
    .long_options = (const struct option[]){{0}},
    .run = run,
};


#include <inttypes.h>

#include "base/file.h"
#include "perf/report/table.h"

enum {
    PERCENT_WIDTH = 8,
    COUNT_WIDTH = 12,
    ADDRESS_WIDTH = 16,
    /* A row's line takes about as long to write as so many of its call chains take to sort. */
    ROW_WORK = 4,
    PAGE_WORK = 1 << 12,
    PAGES_PER_WORKER = 2,
};

struct layout {
    const struct table *table;
    struct key_list columns;
    size_t widths[KEY_COUNT];
};

/* Writes what `out` holds, and leaves it empty. */
static struct error *print_pending(struct text *out, int fd)
{
    if (out->failed)
        return error_no_memory();
    TRY(write_all(fd, out->data, out->size, "the output"));
    out->size = 0;
    return NULL;
}

static const struct site *site_in(const struct row *row, enum report_key key)
{
    bool is_source = key == KEY_DSO_FROM || key == KEY_SYMBOL_FROM;
    return is_source ? row->example.tally->key.source : row->example.site;
}

static void write_last_comm(struct text *out, const struct table *table, const struct row *row)
{
    struct thread_name buffer;
    text_add_string(out, last_comm(table->plan, row->example.tally, &buffer));
}

static void write_symbol_cell(struct text *out, const struct row *row, enum report_key key)
{
    const struct site *site = site_in(row, key);
    bool is_source = key == KEY_SYMBOL_FROM;
    text_printf(out, "[%c] ", is_source ? (char)site->level : row->example.level);
    if (site->symbol)
        text_add_string(out, site->symbol->name);
    else
        text_printf(out, "%#.16" PRIx64, is_source ? site->offset : row->example.address);
}

static void write_name(struct text *out, const struct table *table, const struct row *row,
                       enum report_key key)
{
    static const char *const mispredicted[] = {"N/A", "N", "Y"};
    switch (key) {
    case KEY_COMM:
        text_add_string(out, row->key.comm);
        break;
    case KEY_SOURCE_LINE:
        text_add_string(out, row->key.line);
        break;
    case KEY_THREAD:
        text_printf(out, "%7d:", row->key.tid);
        write_last_comm(out, table, row);
        break;
    case KEY_CPU:
        text_printf(out, "%.3d", row->key.cpu);
        break;
    case KEY_DSO:
    case KEY_DSO_FROM:
    case KEY_DSO_TO:
        text_add_string(out, site_in(row, key)->dso ? site_in(row, key)->dso_title : "[unknown]");
        break;
    case KEY_IPC:
        text_add_string(out, "-      -");
        break;
    case KEY_MISPREDICT:
        text_add_string(out, mispredicted[row->key.prediction]);
        break;
    case KEY_CYCLES:
        if (row->key.cycles)
            text_add_unsigned(out, row->key.cycles, 0);
        else
            text_add_char(out, '-');
        break;
    default:
        write_symbol_cell(out, row, key);
        break;
    }
}

static bool is_symbol_key(enum report_key key)
{
    return key == KEY_SYMBOL || key == KEY_SYMBOL_FROM || key == KEY_SYMBOL_TO;
}

/* Returns a cell's width. perf makes the command's column as wide as the threads' last names, so a
 * longer name from before an exec loses its end. */
static size_t width_needed(struct text *scratch, const struct table *table, const struct row *row,
                           enum report_key key)
{
    bool is_dso = key == KEY_DSO || key == KEY_DSO_FROM || key == KEY_DSO_TO;
    bool is_unresolved = (is_dso || is_symbol_key(key)) && !site_in(row, key)->symbol;
    if (key == KEY_CPU)
        return 0;
    if (is_unresolved && !is_dso)
        return strlen("[.] 0x") + ADDRESS_WIDTH;

    scratch->size = 0;
    if (key == KEY_COMM)
        write_last_comm(scratch, table, row);
    else
        write_name(scratch, table, row, key);
    const struct report_options *options = table->plan->options;
    bool is_widened =
        is_unresolved && !options->separator && !options->samples.selection.dsos.names.count;
    return MAX(scratch->size, is_widened ? ADDRESS_WIDTH : 0U);
}

static const char *title_of(const struct table *table, enum report_key key)
{
    return key == KEY_OVERHEAD && table->plan->has_children ? "Self" : key_title(key);
}

static bool is_percent(enum report_key key)
{
    return key == KEY_CHILDREN || key == KEY_OVERHEAD;
}

static struct layout lay_out(const struct table *table)
{
    struct layout layout = {.table = table};
    struct text scratch = {0};
    for (size_t i = 0; i < table->plan->columns.count; i++) {
        enum report_key key = table->plan->columns.keys[i];
        if (!plan_sole_value(table->plan, key))
            key_list_add(&layout.columns, key);
        if (key <= KEY_LAST_TOTAL) {
            layout.widths[key] =
                (size_t)table->group.count * (is_percent(key) ? PERCENT_WIDTH : COUNT_WIDTH);
            continue;
        }
        layout.widths[key] = strlen(key_title(key));
        vec_for_each (row, &table->rows.objects) {
            size_t needed = width_needed(&scratch, table, *row, key);
            layout.widths[key] = MAX(layout.widths[key], needed);
        }
    }
    text_deinit(&scratch);
    return layout;
}

static double percent_of(const struct table *table, const struct row *row, size_t member,
                         enum report_key key)
{
    uint64_t total = table->totals[member].of[KEY_PERIOD];
    return total ? 100.0 * (double)row->totals[member].of[key] / (double)total : 0;
}

static void write_totals(struct text *out, const struct table *table, const struct row *row,
                         enum report_key key)
{
    bool is_aligned = !table->plan->options->separator;
    for (size_t i = 0; i < table->group.count; i++) {
        text_add_char(out, ' ');
        if (key == KEY_CHILDREN && !table->plan->has_children)
            text_add_padded(out, "N/A", PERCENT_WIDTH - 1);
        else if (is_percent(key))
            text_printf(out, "%*.2f%%", is_aligned ? PERCENT_WIDTH - 2 : 0,
                        percent_of(table, row, i, key));
        else
            text_add_unsigned(out, row->totals[i].of[key], is_aligned ? COUNT_WIDTH - 1 : 0);
    }
}

static void write_cell(struct text *out, const struct layout *layout, const struct row *row,
                       enum report_key key)
{
    const struct report_plan *plan = layout->table->plan;
    const char *separator = plan->options->separator;
    size_t start = out->size;
    if (key <= KEY_LAST_TOTAL)
        write_totals(out, layout->table, row, key);
    else
        write_name(out, layout->table, row, key);

    if (key == KEY_COMM)
        out->size = MIN(out->size, start + layout->widths[key]);
    for (size_t i = start; separator && key > KEY_LAST_TOTAL && i < out->size; i++) {
        if (out->data[i] == separator[0])
            out->data[i] = '.';
    }
    bool is_last = key == plan->columns.keys[plan->columns.count - 1];
    if (!is_last || (key > KEY_LAST_TOTAL && !is_symbol_key(key) && key != KEY_SOURCE_LINE))
        text_pad(out, start, -(int)layout->widths[key]);
}

static const char *separator_before(const struct layout *layout, size_t column, const char *first)
{
    const char *separator = layout->table->plan->options->separator;
    return column == 0 ? first : separator ? separator : "  ";
}

static void write_titles(struct text *out, const struct layout *layout)
{
    for (size_t i = 0; i < layout->columns.count; i++) {
        enum report_key key = layout->columns.keys[i];
        int width = (int)layout->widths[key];
        text_add_string(out, separator_before(layout, i, "# "));
        text_add_padded(out, title_of(layout->table, key), key <= KEY_LAST_TOTAL ? width : -width);
    }
    text_add_char(out, '\n');
    if (layout->table->plan->options->separator)
        return;
    for (size_t i = 0; i < layout->columns.count; i++) {
        text_add_string(out, separator_before(layout, i, "# "));
        text_fill(out, '.', layout->widths[layout->columns.keys[i]]);
    }
    text_add_string(out, "\n#\n");
}

static void write_event_names(struct text *out, const struct table *table)
{
    bool has_braces = table->group.count > 1 && !table->is_forced;
    text_add_string(out, table->group.count > 1 ? " of events '" : " of event '");
    if (has_braces) {
        text_add_escaped(out, table->group.name ? table->group.name : "anon group");
        text_add_string(out, " { ");
    }
    for (size_t i = 0; i < table->group.count; i++) {
        const char *name = plan_event(table->plan, table->group.leader + i)->name;
        text_add_string(out, i ? ", " : "");
        text_add_escaped(out, name);
    }
    text_add_string(out, has_braces ? " }'" : "'");
}

static void write_heading(struct text *out, const struct table *table)
{
    uint64_t samples = 0, period = 0;
    for (size_t i = 0; i < table->group.count; i++) {
        samples += table->totals[i].of[KEY_SAMPLES];
        period += table->totals[i].of[KEY_PERIOD];
    }
    const char *unit = " KMG";
    double rounded = (double)samples;
    for (; rounded > 1000 && unit[1]; unit++)
        rounded /= 1000;

    text_printf(out, "# Samples: %" PRIu64 "%c", (uint64_t)rounded, *unit);
    write_event_names(out, table);
    if (table->plan->options->times)
        text_printf(out, " (time slices: %s)", table->plan->options->times);
    text_printf(out, "\n# Event count (approx.): %" PRIu64 "\n#\n", period);
}

/* Consecutive rows, which one worker writes. */
struct page {
    struct task task;
    const struct layout *layout;
    size_t first;
    size_t end;
    struct text text;
};

static void write_page(struct task *task, unsigned worker)
{
    (void)worker;
    struct page *page = (struct page *)task;
    const struct layout *layout = page->layout;
    const struct table *table = layout->table;
    const struct report_options *options = table->plan->options;
    enum report_key judged = table->plan->has_children ? KEY_CHILDREN : KEY_OVERHEAD;
    struct text *out = &page->text;
    for (size_t index = page->first; index < page->end; index++) {
        const struct row *row = table->rows.objects.items[index];
        if (percent_of(table, row, 0, judged) < options->least_percent)
            continue;
        for (size_t i = 0; i < layout->columns.count; i++) {
            text_add_string(out, separator_before(layout, i, options->separator ? "" : "  "));
            write_cell(out, layout, row, layout->columns.keys[i]);
        }
        text_add_char(out, '\n');
        if (table->plan->has_graphs)
            write_graph(out, table, row);
    }
}

static size_t page_end(const struct table *table, size_t first)
{
    size_t end = first;
    for (size_t work = 0; end < table->rows.objects.count && work < PAGE_WORK; end++)
        work += ROW_WORK + ((const struct row *)table->rows.objects.items[end])->chain_count;
    return end;
}

/* Keeps a ring of pages under way, and prints them in order. */
static struct error *print_pages(const struct layout *layout, struct pool *pool, struct page *ring,
                                 size_t ring_size, int fd)
{
    size_t rows = layout->table->rows.objects.count;
    for (size_t next_row = 0, started = 0, printed = 0; next_row < rows || printed < started;) {
        if (next_row < rows && started - printed < ring_size) {
            struct page *page = &ring[started++ % ring_size];
            *page = (struct page){{.run = write_page},
                                  layout,
                                  next_row,
                                  page_end(layout->table, next_row),
                                  page->text};
            next_row = page->end;
            pool_submit(pool, &page->task);
        } else {
            struct page *page = &ring[printed++ % ring_size];
            pool_wait(pool, &page->task);
            TRY(print_pending(&page->text, fd));
        }
    }
    return NULL;
}

static struct error *print_rows(const struct layout *layout, int fd)
{
    const struct table *table = layout->table;
    bool is_short = page_end(table, 0) == table->rows.objects.count;
    unsigned workers = is_short ? 1 : table->plan->options->pipeline.workers;
    size_t ring_size = PAGES_PER_WORKER * (size_t)workers;
    struct page *ring = calloc(ring_size, sizeof(*ring));
    TRY_ALLOC(ring);
    struct pool *pool = NULL;
    struct error *error =
        pool_create(workers, &pool) ?: print_pages(layout, pool, ring, ring_size, fd);
    for (size_t i = 0; pool && i < ring_size; i++) {
        pool_cancel(pool, &ring[i].task);
        text_deinit(&ring[i].text);
    }
    pool_destroy(pool);
    free(ring);
    return error;
}

struct error *print_table(struct text *out, const struct table *table, int fd)
{
    struct layout layout = lay_out(table);
    if (!table->plan->options->is_quiet) {
        write_heading(out, table);
        write_titles(out, &layout);
    }
    TRY(print_pending(out, fd));
    TRY(print_rows(&layout, fd));
    text_add_string(out, "\n\n");
    return print_pending(out, fd);
}

#include "perf/report/table.h"

#include <inttypes.h>

#include "base/order.h"

#define MARGIN "            "
#define COLUMN "          "

/* The chains of a range agree on the frames before `to`; those from `from` on are the node's. */
struct node {
    const struct chain *chains;
    size_t count;
    size_t from;
    size_t to;
    uint64_t period;
    uint64_t samples;
};

typedef VEC(struct node) node_list;

struct graph_writer {
    struct text *out;
    const struct graph_style *style;
    struct text prefix; /* The margin, and a column for each node above. */
    uint64_t least_period;
};

static size_t length_of(const struct chain *chain)
{
    return chain->tally->depth - chain->start;
}

/* Returns a chain's frame, or NULL past its end. */
static const struct site *frame_at(const struct chain *chain, size_t index)
{
    return index < length_of(chain) ? chain->tally->frames[chain->start + index] : NULL;
}

static int compare_dsos(const struct dso *a, const struct dso *b)
{
    if (!a || !b)
        return COMPARE(!a, !b);
    if (dso_is_kernel(a) != dso_is_kernel(b))
        return dso_is_kernel(a) ? 1 : -1;
    return strcmp(dso_path(b), dso_path(a));
}

/* Sorts frames in descending order, with the end of a chain last, as perf orders equal branches. */
static int compare_frames(const struct site *a, const struct site *b)
{
    if (a == b || !a || !b)
        return COMPARE(!a, !b);
    int order = a->dso == b->dso ? 0 : compare_dsos(a->dso, b->dso);
    if (order)
        return order;
    uint64_t x = a->symbol ? a->symbol->start : a->offset;
    uint64_t y = b->symbol ? b->symbol->start : b->offset;
    if (x != y || !a->symbol != !b->symbol)
        return x != y ? COMPARE(y, x) : COMPARE(!a->symbol, !b->symbol);
    return a->symbol ? strcmp(a->symbol->name, b->symbol->name) : COMPARE(b->address, a->address);
}

/* Returns the index of the first frame from `start` on at which the chains differ, end or reach
 * `limit`. */
static size_t common_length(const struct chain *a, const struct chain *b, size_t start,
                            size_t limit)
{
    struct site *const *x = a->tally->frames + a->start, *const *y = b->tally->frames + b->start;
    size_t end = MIN(MIN(length_of(a), length_of(b)), limit);
    while (start < end && (likely(x[start] == y[start]) || compare_frames(x[start], y[start]) == 0))
        start++;
    return start;
}

static int compare_chains(const void *first, const void *second)
{
    size_t common = common_length(first, second, 0, SIZE_MAX);
    return compare_frames(frame_at(first, common), frame_at(second, common));
}

/* Makes a node of the first chain and the next ones that agree with it before frame `agreed`. */
static struct node take_node(const struct chain *chains, size_t count, size_t from, size_t agreed)
{
    struct node node = {chains, .from = from};
    for (; node.count < count; node.count++) {
        const struct chain *chain = &chains[node.count];
        if (common_length(chains, chain, from, agreed) < agreed)
            break;
        node.period += chain->tally->period;
        node.samples += chain->tally->samples;
    }
    node.to = common_length(chains, &chains[node.count - 1], from, SIZE_MAX);
    return node;
}

/* Puts the largest node first, and keeps the order of equal ones. */
static int compare_nodes(const void *first, const void *second)
{
    const struct node *a = first, *b = second;
    return a->period != b->period ? COMPARE(b->period, a->period) : COMPARE(a->chains, b->chains);
}

/* Returns a node with the totals of all the branches, shown or not. */
static struct node find_branches(struct graph_writer *writer, const struct node *parent,
                                 node_list *shown)
{
    struct node all = {0};
    for (size_t i = 0; i < parent->count && frame_at(&parent->chains[i], parent->to);) {
        struct node node =
            take_node(&parent->chains[i], parent->count - i, parent->to, parent->to + 1);
        writer->out->failed |= !vec_push(shown, node);
        all.period += node.period;
        all.samples += node.samples;
        i += node.count;
    }

    double least = writer->style->shape == GRAPH_FRACTAL
                       ? (double)all.period * (writer->style->least_percent / 100)
                       : (double)writer->least_period;
    vec_sort(shown, compare_nodes);
    shown->count = PARTITION_POINT(i, shown->count, (double)shown->items[i].period >= least);
    return all;
}

static void write_frame(struct text *out, const struct node *node, size_t index)
{
    const struct site *site = frame_at(node->chains, index);
    if (site->symbol)
        text_add_string(out, site->symbol->name);
    else
        text_printf(out, "%#" PRIx64, site->address);
}

static void write_value(const struct graph_writer *writer, const struct node *node, uint64_t total)
{
    if (writer->style->value == VALUE_PERCENT)
        text_printf(writer->out, "%.2f%%", total ? (double)node->period * 100 / (double)total : 0);
    else
        text_add_unsigned(writer->out,
                          writer->style->value == VALUE_COUNT ? node->samples : node->period, 0);
}

static void start_line(const struct graph_writer *writer, const char *text)
{
    text_add(writer->out, writer->prefix.data, writer->prefix.size);
    text_add_string(writer->out, text);
}

static void start_branch(const struct graph_writer *writer, const struct node *node, uint64_t total,
                         bool is_last)
{
    start_line(writer, is_last ? " --" : "|--");
    write_value(writer, node, total);
    text_add_string(writer->out, "--");
}

static bool is_past_limit(const struct graph_writer *writer, size_t index)
{
    return writer->style->most_branches && index >= writer->style->most_branches;
}

/* NOLINTNEXTLINE(misc-no-recursion): once for each frame at most, and a record holds 8,191. */
static void write_branches(struct graph_writer *writer, const struct node *parent, uint64_t total,
                           bool is_top)
{
    bool is_fractal = writer->style->shape == GRAPH_FRACTAL;
    node_list branches = {0};
    struct node rest = find_branches(writer, parent, &branches);
    /* With `-g fractal`, only the top branches are percentages of the row's total. */
    total = is_fractal && !is_top ? rest.period : total;
    rest.period = total;

    for (size_t i = 0; i < branches.count && !is_past_limit(writer, i); i++) {
        const struct node *node = &branches.items[i];
        rest.period -= node->period;
        rest.samples -= node->samples;
        bool is_last = i + 1 == branches.count && !(is_fractal && rest.period);
        start_line(writer, "|" COLUMN "\n");
        start_branch(writer, node, total, is_last);

        size_t outer = writer->prefix.size;
        text_add_string(&writer->prefix, is_last ? " " COLUMN : "|" COLUMN);
        for (size_t frame = node->from; frame < node->to; frame++) {
            if (frame > node->from)
                start_line(writer, "");
            write_frame(writer->out, node, frame);
            text_add_char(writer->out, '\n');
        }
        write_branches(writer, node, total, false);
        writer->prefix.size = outer;
    }
    if (is_fractal && rest.period && rest.period != total &&
        (rest.samples || writer->style->value != VALUE_COUNT)) {
        start_branch(writer, &rest, total, true);
        text_add_string(writer->out, "[...]\n");
    }
    vec_deinit(&branches);
}

static void write_trunk(struct graph_writer *writer, const struct node *trunk, size_t first)
{
    for (size_t frame = first; frame < trunk->to && !is_past_limit(writer, frame - first);
         frame++) {
        start_line(writer, frame == first ? "|\n" MARGIN "---" : "");
        text_add_string(&writer->prefix, frame == first ? "   " : "");
        write_frame(writer->out, trunk, frame);
        text_add_char(writer->out, '\n');
    }
}

/* A sole branch that is all of the row needs no value, nor the frame that the row starts with. */
static void write_tree(struct graph_writer *writer, const struct report_plan *plan,
                       struct node root, uint64_t total)
{
    const struct report_options *options = plan->options;
    size_t start = writer->out->size;
    node_list branches = {0};
    find_branches(writer, &root, &branches);
    text_add_string(&writer->prefix, MARGIN);

    uint64_t own = root.period;
    if (branches.count == 1 && branches.items[0].period == own) {
        bool starts_with_symbol = options->sort.list.count && !options->sort.extends &&
                                  options->sort.list.keys[0] == KEY_SYMBOL &&
                                  !options->fields.list.count;
        root = branches.items[0];
        write_trunk(writer, &root, starts_with_symbol);
    }
    vec_deinit(&branches);
    write_branches(writer, &root, writer->style->shape == GRAPH_FRACTAL ? own : total, true);
    if (writer->out->size > start)
        text_add_char(writer->out, '\n');
}

/* A flat list is sorted by each chain's own total, but shows it with those that go on from it. */
static struct node with_longer_chains(const struct node *root, struct node node)
{
    for (const struct chain *chain = node.chains;
         chain > root->chains && common_length(node.chains, chain - 1, 0, SIZE_MAX) == node.to;
         chain--) {
        node.period += chain[-1].tally->period;
        node.samples += chain[-1].tally->samples;
    }
    return node;
}

static void write_list(struct graph_writer *writer, const struct node *root, uint64_t total)
{
    bool is_flat = writer->style->shape == GRAPH_FLAT;
    node_list distinct = {0};
    for (size_t i = 0; i < root->count;) {
        struct node node = {&root->chains[i], .to = length_of(&root->chains[i])};
        for (; i < root->count && compare_chains(node.chains, &root->chains[i]) == 0; i++) {
            node.period += root->chains[i].tally->period;
            node.samples += root->chains[i].tally->samples;
        }
        if (node.period && node.period >= writer->least_period)
            writer->out->failed |= !vec_push(&distinct, node);
    }
    vec_sort(&distinct, compare_nodes);

    for (size_t i = 0; i < distinct.count && !is_past_limit(writer, i); i++) {
        struct node *node = &distinct.items[i];
        if (is_flat)
            *node = with_longer_chains(root, *node);
        text_add_string(writer->out, is_flat ? " " COLUMN : "");
        write_value(writer, node, total);
        for (size_t frame = 0; frame < node->to; frame++) {
            text_add_string(writer->out, is_flat ? "\n" MARGIN "    " : frame ? ";" : " ");
            write_frame(writer->out, node, frame);
        }
        text_add_string(writer->out, is_flat ? "\n\n" : "\n");
    }
    vec_deinit(&distinct);
}

/* Returns a row's chains in order, for the caller to free, or NULL if memory ran out. */
static struct chain *sort_chains(const struct table *table, const struct row *row)
{
    struct chain *chains = calloc(row->chain_count + 1, sizeof(*chains));
    if (!chains)
        return NULL;
    for (size_t left = row->chain_count, index = row->last_chain; left;
         index = table->chains.items[index].previous)
        chains[--left] = table->chains.items[index].chain;
    qsort(chains, row->chain_count, sizeof(*chains), compare_chains);
    return chains;
}

void write_graph(struct text *out, const struct table *table, const struct row *row)
{
    const struct report_plan *plan = table->plan;
    const struct graph_style *style = &plan->options->graph;
    uint64_t total = table->totals[0].of[KEY_PERIOD];
    double least = (double)total * (MIN(style->least_percent, 100) / 100);
    struct graph_writer writer = {out, style,
                                  .least_period = least < 0x1p64 ? (uint64_t)least : total};
    struct node root = {.count = row->chain_count, .period = row->totals[0].of[KEY_CHILDREN]};
    if (style->shape != GRAPH_FRACTAL && root.period < writer.least_period)
        return;

    struct chain *chains = sort_chains(table, row);
    if (!(root.chains = chains)) {
        out->failed = true;
        return;
    }
    if (style->shape == GRAPH_FLAT || style->shape == GRAPH_FOLDED)
        write_list(&writer, &root, total);
    else
        write_tree(&writer, plan, root, total);
    out->failed |= writer.prefix.failed;
    text_deinit(&writer.prefix);
    free(chains);
}

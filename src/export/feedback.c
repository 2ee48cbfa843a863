/* The counts of one binary's branches and ranges, for the optimisers BOLT and AutoFDO. */
#include <inttypes.h>

#include "export/formats.h"

static bool is_inside(const struct transfer_count *transfer, const struct module *module)
{
    return transfer->from.module == module && transfer->to.module == module;
}

/* Lists the branches. BOLT takes an address in no function as external, and counts those too. */
static bool list_bolt_branches(const struct counts *counts, const struct module *module,
                               struct transfer_counts *branches)
{
    const struct code_place outside = {module, 0};
    vec_for_each (branch, &counts->branches.list) {
        bool leaves = branch->from.module == module, enters = branch->to.module == module;
        struct transfer_count seen = {leaves ? branch->from : outside,
                                      enters ? branch->to : outside, branch->count};
        if ((leaves || enters) && !vec_push(&branches->list, seen))
            return false;
    }
    transfer_counts_settle(branches);
    return true;
}

static struct error *write_bolt_line(char type, const struct transfer_count *transfer,
                                     const char *ending, struct export_writer *output)
{
    text_printf(&output->text, "%c %" PRIx64 " %" PRIx64 " %" PRIu64 "%s\n", type,
                transfer->from.address, transfer->to.address, transfer->count, ending);
    return export_writer_pass(output);
}

/* The last number of a line counts mispredictions, which a trace does not show. */
static struct error *write_bolt_branches(const struct transfer_counts *branches,
                                         struct export_writer *output)
{
    vec_for_each (branch, &branches->list)
        TRY(write_bolt_line('B', branch, " 0", output));
    return NULL;
}

/* BOLT has no blocks for a PLT stub, and would take its ranges for those of another binary. */
static struct error *write_bolt_ranges(const struct counts *counts, const struct module *module,
                                       struct export_writer *output)
{
    vec_for_each (range, &counts->ranges.list) {
        if (!is_inside(range, module))
            continue;
        const struct instruction_count *first = counts_at(counts, range->from);
        if (!first || first->function->role != ROLE_STUB)
            TRY(write_bolt_line('F', range, "", output));
    }
    return NULL;
}

static struct error *write_bolt(const struct counted *counted, struct export_writer *output)
{
    const struct counts *counts = &counted->tally->counts;
    const struct counted_module *binary;
    TRY(choose_binary(counted, &binary));

    struct transfer_counts branches = {0};
    struct error *error = list_bolt_branches(counts, binary->module, &branches)
                              ? write_bolt_branches(&branches, output)
                              : error_no_memory();
    vec_deinit(&branches.list);
    return error ?: write_bolt_ranges(counts, binary->module, output);
}

static struct error *write_autofdo_list(const struct transfer_counts *transfers,
                                        const struct counted_module *binary, const char *link,
                                        struct export_writer *output)
{
    size_t count = 0;
    vec_for_each (transfer, &transfers->list)
        count += is_inside(transfer, binary->module);
    text_printf(&output->text, "%zu\n", count);

    vec_for_each (transfer, &transfers->list) {
        if (!is_inside(transfer, binary->module))
            continue;
        text_printf(&output->text, "%" PRIx64 "%s%" PRIx64 ":%" PRIu64 "\n",
                    transfer->from.address - binary->load_base, link,
                    transfer->to.address - binary->load_base, transfer->count);
        TRY(export_writer_pass(output));
    }
    return NULL;
}

static struct error *write_autofdo_addresses(const struct counts *counts,
                                             const struct counted_module *binary,
                                             struct export_writer *output)
{
    size_t first = counts_find(counts, binary->module, 0);
    size_t end = counts_find(counts, binary->module, UINT64_MAX);
    text_printf(&output->text, "%zu\n", end - first);
    for (size_t i = first; i < end; i++) {
        const struct instruction_count *row = &counts->instructions.items[i];
        text_printf(&output->text, "%" PRIx64 ":%" PRIu64 "\n", row->address - binary->load_base,
                    row->count);
        TRY(export_writer_pass(output));
    }
    return NULL;
}

static struct error *write_autofdo(const struct counted *counted, struct export_writer *output)
{
    const struct counts *counts = &counted->tally->counts;
    const struct counted_module *binary;
    TRY(choose_binary(counted, &binary));
    TRY(write_autofdo_list(&counts->ranges, binary, "-", output));
    TRY(write_autofdo_addresses(counts, binary, output));
    return write_autofdo_list(&counts->branches, binary, "->", output);
}

const struct export_format bolt_format = {
    .name = "bolt",
    .options = EXPORT_BINARY,
    .needs_counts = true,
    .counts = {.transfers = true},
    .write = write_bolt,
};

const struct export_format autofdo_format = {
    .name = "autofdo",
    .options = EXPORT_BINARY,
    .needs_counts = true,
    .counts = {.transfers = true},
    .write = write_autofdo,
};

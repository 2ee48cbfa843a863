/* The counts of one binary's branches and ranges, for the optimisers BOLT and AutoFDO. */
#include <inttypes.h>

#include "output/export/binaries.h"
#include "output/export/formats.h"

static bool is_inside(const struct transfer_count *transfer, const struct module *module)
{
    return transfer->from.module == module && transfer->to.module == module;
}

/* BOLT takes an address in no function for the world outside, and counts such calls too. */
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

static struct error *write_bolt_lines(const struct transfer_counts *transfers,
                                      const struct module *module, char type, const char *ending,
                                      struct outlet *outlet)
{
    vec_for_each (transfer, &transfers->list) {
        if (!is_inside(transfer, module))
            continue;
        text_printf(&outlet->text, "%c %" PRIx64 " %" PRIx64 " %" PRIu64 "%s\n", type,
                    transfer->from.address, transfer->to.address, transfer->count, ending);
        TRY(outlet_pass(outlet));
    }
    return NULL;
}

static struct error *write_bolt(const struct counted *counted, struct outlet *outlet)
{
    const struct counts *counts = &counted->tally->counts;
    const struct counted_module *binary;
    TRY(choose_binary(counted, &binary));

    /* The last number is of mispredictions, which a trace does not show. */
    struct transfer_counts branches = {0};
    struct error *error = list_bolt_branches(counts, binary->module, &branches)
                              ? write_bolt_lines(&branches, binary->module, 'B', " 0", outlet)
                              : error_no_memory();
    vec_deinit(&branches.list);
    return error ?: write_bolt_lines(&counts->ranges, binary->module, 'F', "", outlet);
}

static struct error *write_autofdo_list(const struct transfer_counts *transfers,
                                        const struct counted_module *binary, const char *link,
                                        struct outlet *outlet)
{
    size_t count = 0;
    vec_for_each (transfer, &transfers->list)
        count += is_inside(transfer, binary->module);
    text_printf(&outlet->text, "%zu\n", count);

    vec_for_each (transfer, &transfers->list) {
        if (!is_inside(transfer, binary->module))
            continue;
        text_printf(&outlet->text, "%" PRIx64 "%s%" PRIx64 ":%" PRIu64 "\n",
                    transfer->from.address - binary->load_base, link,
                    transfer->to.address - binary->load_base, transfer->count);
        TRY(outlet_pass(outlet));
    }
    return NULL;
}

static struct error *write_autofdo_addresses(const struct counts *counts,
                                             const struct counted_module *binary,
                                             struct outlet *outlet)
{
    size_t first = counts_find(counts, binary->module, 0);
    size_t end = counts_find(counts, binary->module, UINT64_MAX);
    text_printf(&outlet->text, "%zu\n", end - first);
    for (size_t i = first; i < end; i++) {
        const struct instruction_count *row = &counts->instructions.items[i];
        text_printf(&outlet->text, "%" PRIx64 ":%" PRIu64 "\n", row->address - binary->load_base,
                    row->count);
        TRY(outlet_pass(outlet));
    }
    return NULL;
}

static struct error *write_autofdo(const struct counted *counted, struct outlet *outlet)
{
    const struct counts *counts = &counted->tally->counts;
    const struct counted_module *binary;
    TRY(choose_binary(counted, &binary));
    TRY(write_autofdo_list(&counts->ranges, binary, "-", outlet));
    TRY(write_autofdo_addresses(counts, binary, outlet));
    return write_autofdo_list(&counts->branches, binary, "->", outlet);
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

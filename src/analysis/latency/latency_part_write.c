#include "analysis/latency/latency.h"
#include "analysis/latency/sums.h"

static void write_open_calls(const struct fragment_store *store, struct text *out)
{
    struct text items = {0};
    wire_put(out, store->count);
    vec_for_each (bucket, &store->buckets) {
        for (struct joined_call *call = *bucket; call; call = call->next) {
            wire_put(out, call->seen.identity.stack);
            wire_put(out, (uint32_t)call->seen.identity.level);
            wire_put_function(out, call->seen.function);
            wire_put_cost(out, call->seen.start.moment);
            items.size = 0;
            joined_call_restore_order(call);
            vec_for_each (item, &call->items)
                tally_write(item->part, &item->tally, &items);
            wire_put_block(out, &items);
        }
    }
    text_deinit(&items);
}

/* Writes the watched functions. Returns whether any of them fits only loosely. */
static bool write_watched(const struct latency_fold *fold, struct function_table *functions,
                          struct text *out)
{
    bool has_loose = false;
    for (size_t i = 0; i < function_table_count(functions); i++) {
        const struct function *function = function_table_at(functions, i);
        enum name_fit fit = function_fit(function, fold->options->name);
        if (fit >= fold->least_fit) {
            wire_put_function(out, function);
            has_loose |= fit == FIT_LOOSE;
        }
    }
    wire_put_function(out, NULL);
    return has_loose;
}

static bool write_section(const struct latency_fold *fold, struct function_table *functions,
                          struct text *out)
{
    struct text section = {0};
    wire_put(&section, fold->clock.kind);
    wire_put(&section, fold->clock.resolution);
    wire_put(&section, fold->trigger);
    bool has_loose = write_watched(fold, functions, &section);
    parts_write(fold->parts, &section);
    sums_write(&fold->sums, &section);
    write_open_calls(&fold->fragments, &section);
    wire_put_block(&section, &fold->journal);
    wire_put_block(out, &section);
    text_deinit(&section);
    return has_loose;
}

struct error *latency_part_write(void *state, const struct recording *recording,
                                 const struct pass_options *options, struct pass_totals *totals,
                                 struct text *out)
{
    const struct latency_options *asked = &((struct latency *)state)->options;
    struct switches switches;
    struct error *error = switches_init(recording, &switches);
    bool are_needed = options->shard.count > 1 && options->shard.index == 0;
    switches_write(
        are_needed ? &switches : &(struct switches){.are_recorded = switches.are_recorded}, out);

    const struct pass_totals earlier = *totals;
    bool has_loose = true;
    for (enum name_fit fit = FIT_LOOSE; has_loose && !error; fit++) {
        struct part_table parts;
        struct latency_fold fold = {asked, &switches,          &parts,
                                    fit,   .is_partial = true, .totals = earlier};
        error = part_table_init(&parts);
        if (!error)
            error = latency_fold_run(&fold, recording, options);
        has_loose = !error && write_section(&fold, options->functions, out);
        *totals = fold.totals;
        latency_fold_deinit(&fold);
        part_table_deinit(&parts);
    }
    switches_deinit(&switches);
    return error;
}

/* The traces here come from a model of the two clocks, as the SDM describes them. */
#include "decode/time/clock.h"
#include "packet/packet.h"
#include "support.h"

struct clocks {
    uint32_t numerator;
    uint32_t denominator;
    unsigned mtc_period;
    uint64_t crystal;
    struct text trace;
};

static void emit(struct clocks *clocks, struct packet packet)
{
    uint8_t bytes[PACKET_MAX_SIZE];
    text_add(&clocks->trace, bytes, packet_encode(&packet, bytes));
}

static void emit_psb(struct clocks *clocks, uint64_t *seed)
{
    uint16_t fast = (uint16_t)random_below(seed, clocks->numerator / clocks->denominator);
    uint64_t tsc = clocks->crystal * clocks->numerator / clocks->denominator + 777777 + fast;
    emit(clocks, (struct packet){.type = PACKET_PSB});
    emit(clocks, (struct packet){PACKET_TSC, .value = tsc});
    emit(clocks, (struct packet){PACKET_TMA, .tma = {(uint16_t)clocks->crystal, fast}});
    emit(clocks, (struct packet){.type = PACKET_PSBEND});
}

static void run_for(struct clocks *clocks, uint64_t ticks)
{
    uint64_t count = clocks->crystal >> clocks->mtc_period;
    clocks->crystal += ticks;
    while (count < clocks->crystal >> clocks->mtc_period)
        emit(clocks, (struct packet){PACKET_MTC, .value = ++count & 0xff});
}

struct outcome {
    struct timing_ratios ratios;
    char notes[256];
};

/* Each of the clocks is one CPU's, and is used up. */
static struct outcome resolve(struct clocks *cpus, size_t count, struct pt_info info,
                              struct pt_settings settings)
{
    struct stream_buffer buffers[2];
    struct stream streams[2];
    for (size_t i = 0; i < count; i++) {
        buffers[i] = (struct stream_buffer){.data = (uint8_t *)cpus[i].trace.data,
                                            .size = cpus[i].trace.size};
        streams[i] = (struct stream){.buffers = &buffers[i], .buffer_count = 1};
    }
    struct perf_event event = {.attr.config =
                                   PT_CONFIG_TSC | PT_CONFIG_MTC | cpus->mtc_period << 14};
    struct recording recording = {
        .pt_event = &event, .pt = info, .streams = streams, .stream_count = count};

    struct outcome outcome = {0};
    struct text said = {0};
    struct notes notes = notes_into(&said);
    timing_ratios_resolve(&recording, &settings, &notes, &outcome.ratios);
    strncat(outcome.notes, text_string(&said), sizeof(outcome.notes) - 1);
    text_deinit(&said);
    for (size_t i = 0; i < count; i++)
        text_deinit(&cpus[i].trace);
    return outcome;
}

static struct outcome infer(struct clocks *cpus, size_t count)
{
    struct pt_info info = {.clock = time_conversion_for(2394000000), .has_time_zero = true};
    return resolve(cpus, count, info, (struct pt_settings){0});
}

static void assert_inferred(struct clocks *cpus, size_t count)
{
    struct outcome outcome = infer(cpus, count);
    assert_contains(outcome.notes, "inferred");
    assert_contains(outcome.notes, "intel-pt.tsc_art_ratio");
    assert_int_equal(outcome.ratios.tsc_numerator * cpus->denominator,
                     outcome.ratios.tsc_denominator * cpus->numerator);
    assert_int_equal(outcome.ratios.max_nonturbo, 24);
}

static void any_ratio_is_inferred_across_wraps_and_gaps(void **state)
{
    (void)state;
    static const uint32_t ratios[][2] = {{100, 1}, {188, 2}, {125, 3}, {175, 2},
                                         {250, 3}, {2, 1},   {333, 4}, {1375, 24}};
    uint64_t seed = 1;
    for (size_t step = 0; step < 20 * ARRAY_SIZE(ratios); step++) {
        const uint32_t *ratio = ratios[step % ARRAY_SIZE(ratios)];
        struct clocks cpu = {ratio[0], ratio[1], (unsigned)random_below(&seed, 4) * 3,
                             .crystal = random_below(&seed, 1ULL << 40)};
        for (uint64_t left = 4 + random_below(&seed, 80); left > 0; left--) {
            emit_psb(&cpu, &seed);
            run_for(&cpu, 600 + random_below(&seed, 2000));
            if (step % 3) /* tracing is off for up to a minute */
                cpu.crystal += random_bits(&seed, 30);
        }
        assert_inferred(&cpu, 1);
    }
}

static void mtc_packets_count_wraps_that_the_tma_hides(void **state)
{
    (void)state;
    uint64_t seed = 2;
    struct clocks cpu = {100, 1, 9, .crystal = 0};
    for (int i = 0; i < 3; i++) {
        emit_psb(&cpu, &seed);
        run_for(&cpu, 2 << 16); /* 200:1 and 50:1 would leave the same TMA */
    }
    assert_inferred(&cpu, 1);
}

static void a_few_foreign_timestamps_spoil_nothing(void **state)
{
    (void)state;
    uint64_t seed = 3;
    struct clocks cpu = {188, 2, 3, .crystal = 5};
    for (int i = 0; i < 12; i++) {
        cpu.numerator = i == 0 || i == 7 ? 999 : 188;
        emit_psb(&cpu, &seed);
        run_for(&cpu, 1000 + random_below(&seed, 1000));
    }
    assert_inferred(&cpu, 1);
}

static void cpus_with_one_reading_each_are_pooled(void **state)
{
    (void)state;
    uint64_t seed = 4;
    struct clocks cpus[] = {{125, 3, 3, .crystal = 91234}, {125, 3, 3, .crystal = 70001}};
    for (size_t i = 0; i < ARRAY_SIZE(cpus); i++) {
        emit_psb(&cpus[i], &seed);
        run_for(&cpus[i], 100);
    }
    assert_inferred(cpus, ARRAY_SIZE(cpus));
}

static void too_little_evidence_gives_a_warning_and_no_ratio(void **state)
{
    (void)state;
    /* One reading; two that are too close; two whose wraps no MTC counts. */
    static const uint64_t gaps[] = {0, 2, 2 << 16};
    uint64_t seed = 5;
    for (size_t i = 0; i < ARRAY_SIZE(gaps); i++) {
        struct clocks cpu = {100, 1, 3, .crystal = 0};
        emit_psb(&cpu, &seed);
        cpu.crystal += gaps[i];
        if (gaps[i])
            emit_psb(&cpu, &seed);
        run_for(&cpu, 100);
        struct outcome outcome = infer(&cpu, 1);
        assert_contains(outcome.notes, "coarse");
        assert_contains(outcome.notes, "intel-pt.tsc_art_ratio");
        assert_int_equal(outcome.ratios.tsc_numerator | outcome.ratios.tsc_denominator, 0);
    }
}

static void nothing_is_said_without_mtc_packets_or_without_time(void **state)
{
    (void)state;
    uint64_t seed = 6;
    struct clocks cpu = {100, 1, 3, .crystal = 0};
    emit_psb(&cpu, &seed);
    struct outcome outcome = infer(&cpu, 1);
    assert_string_equal(outcome.notes, "");

    emit_psb(&cpu, &seed);
    run_for(&cpu, 100);
    outcome = resolve(&cpu, 1, (struct pt_info){.clock.multiplier = 1}, (struct pt_settings){0});
    assert_string_equal(outcome.notes, "");
}

static void recorded_values_win_over_configured_ones(void **state)
{
    (void)state;
    struct clocks cpu = {0};
    struct pt_settings settings = {188, 2, .max_nonturbo_ratio = 30};
    struct pt_info info = {.clock.multiplier = 1, .tsc_ratio_denominator = 2};
    struct outcome outcome = resolve(&cpu, 1, info, settings);
    assert_memory_equal(&outcome.ratios, (&(struct timing_ratios){188, 2, 30}),
                        sizeof(outcome.ratios));

    info.tsc_ratio_numerator = 100;
    info.max_nonturbo_ratio = 12;
    outcome = resolve(&cpu, 1, info, settings);
    assert_memory_equal(&outcome.ratios, (&(struct timing_ratios){100, 2, 12}),
                        sizeof(outcome.ratios));
    assert_string_equal(outcome.notes, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(any_ratio_is_inferred_across_wraps_and_gaps),
        cmocka_unit_test(mtc_packets_count_wraps_that_the_tma_hides),
        cmocka_unit_test(a_few_foreign_timestamps_spoil_nothing),
        cmocka_unit_test(cpus_with_one_reading_each_are_pooled),
        cmocka_unit_test(too_little_evidence_gives_a_warning_and_no_ratio),
        cmocka_unit_test(nothing_is_said_without_mtc_packets_or_without_time),
        cmocka_unit_test(recorded_values_win_over_configured_ones),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The clock, fed with packets and no code. tests/scenarios/clock compares its rules with perf. */
#include "decode/time/clock.h"

#include "support.h"

enum {
    START = 1000000,
    MAX_NONTURBO = 20,
};

struct fixture {
    uint8_t bytes[1 << 12];
    struct stream_buffer buffer;
    struct reader reader;
    struct clock_rates rates;
    struct clock clock;
};

static void put_packet(struct fixture *fixture, struct packet packet)
{
    assert_true(fixture->buffer.size + PACKET_MAX_SIZE <= sizeof(fixture->bytes));
    fixture->buffer.size += packet_encode(&packet, fixture->bytes + fixture->buffer.size);
    fixture->reader.end = fixture->bytes + fixture->buffer.size;
}

static void put(struct fixture *fixture, enum packet_type type, uint64_t value)
{
    put_packet(fixture, (struct packet){type, .value = value});
}

/* Gives the clock the next packets, and returns its time after them. */
static uint64_t take(struct fixture *fixture, unsigned count)
{
    for (struct packet packet; count > 0; count--) {
        assert_int_equal(reader_read(&fixture->reader, &packet), READ_PACKET);
        clock_take(&fixture->clock, &fixture->rates, &fixture->reader, &packet);
    }
    return fixture->clock.time;
}

/* Starts at START with a TSC, a TMA and a CBR, under which a cycle is nominally two ticks. */
static void start(struct fixture *fixture, uint32_t numerator, uint32_t denominator,
                  unsigned mtc_period, uint16_t ctc)
{
    *fixture = (struct fixture){.rates = {{numerator, denominator, MAX_NONTURBO}, mtc_period}};
    fixture->buffer.data = fixture->bytes;
    fixture->reader.may_peek = true;
    reader_enter(&fixture->reader, &fixture->buffer, 0);
    clock_restart(&fixture->clock, START);
    put(fixture, PACKET_TSC, START);
    put_packet(fixture, (struct packet){PACKET_TMA, .tma.ctc = ctc});
    put(fixture, PACKET_CBR, MAX_NONTURBO / 2);
    assert_int_equal(take(fixture, 3), START);
}

static void a_tsc_gets_the_nearest_top_byte(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int i = 0; i < 10000; i++) {
        uint64_t reference = random_u64(&seed);
        uint64_t distance = random_bits(&seed, 55);
        uint64_t time = i % 2 ? reference + distance : reference - distance;
        assert_int_equal(tsc_near(time & UINT64_MAX >> 8, reference), time);
    }
}

static void a_tsc_slips_a_little_or_wraps(void **state)
{
    (void)state;
    struct fixture fixture;
    start(&fixture, 1, 1, 0, 0);
    put(&fixture, PACKET_TSC, START - 0xffff);
    assert_int_equal(take(&fixture, 1), START);
    put(&fixture, PACKET_TSC, START - 0x10000);
    assert_int_equal(take(&fixture, 1), (1ULL << 56) + START - 0x10000);
}

static void mtcs_add_up_with_no_rounding_error(void **state)
{
    (void)state;
    uint64_t seed = 2;
    for (unsigned i = 0; i < 400; i++) {
        uint32_t denominator = (uint32_t)random_bits(&seed, 29) + 1;
        uint32_t numerator = denominator + (uint32_t)random_below(&seed, 6ULL * denominator);
        unsigned period = i % 16;
        uint64_t first = random_below(&seed, 1 << 20);
        struct fixture fixture;
        start(&fixture, numerator, denominator, period, (uint16_t)(first << period));

        /* The first MTC is the next one, since the TMA may have only one bit of it. */
        for (uint64_t periods = 1; periods < 50000; periods += 1 + random_below(&seed, 256)) {
            put(&fixture, PACKET_MTC, (first + periods) & 0xff);
            __uint128_t ticks = (__uint128_t)(periods << period) * numerator / denominator;
            assert_int_equal(take(&fixture, 1), START + (uint64_t)ticks);
        }
    }
}

/*
 * Returns the ticks that 100 cycles take after an MTC. The next MTC is 1,000 ticks and `cycles`
 * later, and a packet of the given type comes in between, among enough others to be peeked at.
 */
static uint64_t ticks_of_100_cycles(uint64_t cycles, enum packet_type type, bool may_peek)
{
    struct fixture fixture;
    start(&fixture, 1000, 1, 0, 0);
    fixture.reader.may_peek = may_peek;
    put(&fixture, PACKET_CYC, 1);
    put(&fixture, PACKET_MTC, 1);
    put(&fixture, PACKET_CYC, 100);
    for (int i = 0; i < 100; i++) {
        put_packet(&fixture, (struct packet){PACKET_TNT, .tnt = {.bits = 1, .count = 2}});
        put(&fixture, i == 50 ? type : PACKET_PAD, 0);
        put(&fixture, PACKET_CYC, i < 99 ? 1 : cycles - 199);
    }
    put(&fixture, PACKET_MTC, 2);
    assert_int_equal(take(&fixture, 2), START + 1000);
    return take(&fixture, 1) - (START + 1000);
}

static void cycles_are_calibrated_up_to_the_next_mtc(void **state)
{
    (void)state;
    for (int may_peek = 0; may_peek < 2; may_peek++) {
        assert_int_equal(ticks_of_100_cycles(2000, PACKET_PAD, may_peek), 50);
        assert_int_equal(ticks_of_100_cycles(2000, PACKET_MNT, may_peek), 50);
        assert_int_equal(ticks_of_100_cycles(400, PACKET_PAD, may_peek), 250);
    }
}

static void a_stall_or_a_gap_leaves_the_nominal_rate(void **state)
{
    (void)state;
    for (int may_peek = 0; may_peek < 2; may_peek++) {
        assert_int_equal(ticks_of_100_cycles(399, PACKET_PAD, may_peek), 200);
        assert_int_equal(ticks_of_100_cycles(2000, PACKET_TIP_PGD, may_peek), 200);
        assert_int_equal(ticks_of_100_cycles(2000, PACKET_OVF, may_peek), 200);
    }
}

static void the_cycles_before_a_time_do_not_reach_it(void **state)
{
    (void)state;
    uint64_t seed = 3;
    for (int i = 0; i < 10000; i++) {
        struct fixture fixture;
        start(&fixture, 1000, 1, 0, 0);
        struct clock *clock = &fixture.clock;
        uint64_t time = START + 100000 + random_bits(&seed, 60);
        bool awaits_calibration = i % 2;
        uint64_t limit = clock_cycles_before(clock, &fixture.rates, time, awaits_calibration);
        if (awaits_calibration)
            clock_calibrate_to(clock, &fixture.rates, 400 + random_bits(&seed, 12), 1);
        assert_int_equal(clock->is_calibrated, awaits_calibration);
        assert_true(limit > 0 && clock_take_cyc(clock, &fixture.rates, limit - 1));
        assert_in_range(clock->time, START + 1, time - 1);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_tsc_gets_the_nearest_top_byte),
        cmocka_unit_test(a_tsc_slips_a_little_or_wraps),
        cmocka_unit_test(mtcs_add_up_with_no_rounding_error),
        cmocka_unit_test(cycles_are_calibrated_up_to_the_next_mtc),
        cmocka_unit_test(a_stall_or_a_gap_leaves_the_nominal_rate),
        cmocka_unit_test(the_cycles_before_a_time_do_not_reach_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

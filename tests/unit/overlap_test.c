/* Windows cut from one trace must join up into that trace again. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "base/map.h"
#include "base/text.h"
#include "machine/stream.h"
#include "packet/packet.h"

enum {
    SEGMENT_SIZE = 100,
    SEGMENTS = 20,
    HEADER_SIZE = PACKET_PSB_SIZE + 8, /* up to the end of the TSC */
};

static const uint64_t tsc_mask = (1ULL << 56) - 1;

static void add_packet(struct text *trace, struct packet packet)
{
    uint8_t bytes[PACKET_MAX_SIZE];
    text_add(trace, bytes, packet_encode(&packet, bytes));
}

/* Segments of one size, which a seed of 0 makes alike but for their TSCs. */
static struct text make_trace(size_t segments, bool with_tsc, uint64_t first_tsc, uint64_t seed)
{
    struct text trace = {0};
    for (size_t i = 0; i < segments; i++) {
        add_packet(&trace, (struct packet){.type = PACKET_PSB});
        if (with_tsc)
            add_packet(&trace, (struct packet){PACKET_TSC, .value = (first_tsc + i) & tsc_mask});
        add_packet(&trace, (struct packet){.type = PACKET_PSBEND});
        while (trace.size % SEGMENT_SIZE) {
            uint64_t bits = seed ? hash_u64(seed + trace.size) % 32 : 1;
            add_packet(&trace, (struct packet){PACKET_TNT, .tnt = {.bits = bits, .count = 5}});
        }
    }
    return trace;
}

/* The earlier buffer is the trace up to `end` and some padding; the later is all from `start`. */
static struct overlap compare(const struct text *trace, bool by_tsc, size_t end, size_t padding,
                              size_t start)
{
    uint8_t *earlier = test_calloc(1, end + padding);
    memcpy(earlier, trace->data, end);
    struct overlap_base base = overlap_base_over(earlier, end + padding, by_tsc);
    struct overlap overlap;
    assert_null(
        overlap_find(&base, (const uint8_t *)trace->data + start, trace->size - start, &overlap));
    test_free(earlier);
    return overlap;
}

static void assert_overlap(struct overlap overlap, size_t skip, bool consecutive)
{
    assert_int_equal(overlap.skip, skip);
    assert_int_equal(overlap.consecutive, consecutive);
}

static void windows_that_share_a_psb_join_exactly(void **state)
{
    (void)state;
    for (int by_tsc = 0; by_tsc < 2; by_tsc++) {
        /* The counter wraps in the middle. */
        struct text trace = make_trace(SEGMENTS, by_tsc, tsc_mask - 5, 1);
        for (size_t end = 10 * SEGMENT_SIZE + HEADER_SIZE; end <= 11 * SEGMENT_SIZE; end++) {
            for (size_t start = 0; start <= 10 * SEGMENT_SIZE; start += 37) {
                size_t padding = by_tsc ? -end % 8 : 0;
                assert_overlap(compare(&trace, by_tsc, end, padding, start), end - start, true);
            }
        }
        text_deinit(&trace);
    }
}

static void after_a_gap_the_later_buffer_starts_at_its_first_psb(void **state)
{
    (void)state;
    for (int by_tsc = 0; by_tsc < 2; by_tsc++) {
        struct text trace = make_trace(SEGMENTS, by_tsc, 1000, 1);
        assert_overlap(compare(&trace, by_tsc, 250, 0, 530), 70, false);
        assert_overlap(compare(&trace, by_tsc, 10, 0, 530), 70, false);
        /* With no PSB at all, none of it can be decoded. */
        assert_overlap(compare(&trace, by_tsc, 250, 0, trace.size - 40), 40, false);
        text_deinit(&trace);
    }
}

static void a_buffer_with_nothing_new_is_dropped(void **state)
{
    (void)state;
    struct text trace = make_trace(SEGMENTS, true, 1000, 1);
    assert_overlap(compare(&trace, true, trace.size, 0, 300), trace.size - 300, true);

    struct overlap overlap;
    struct overlap_base base = overlap_base_over((const uint8_t *)trace.data, trace.size, true);
    assert_null(overlap_find(&base, base.data, 500, &overlap));
    assert_overlap(overlap, 500, false);
    text_deinit(&trace);
}

static void a_psb_cut_off_before_its_tsc_is_read_again(void **state)
{
    (void)state;
    struct text trace = make_trace(SEGMENTS, true, 1000, 1);
    assert_overlap(compare(&trace, true, 500 + PACKET_PSB_SIZE + 3, 0, 200), 300, true);
    text_deinit(&trace);
}

/* Each of 50,000 PSBs starts a match that fails only at the last byte. */
static void a_periodic_trace_takes_linear_time(void **state)
{
    (void)state;
    struct text trace = make_trace(50000, false, 0, 0);
    assert_overlap(compare(&trace, false, trace.size - 1, 1, 0), 0, false);
    assert_overlap(compare(&trace, false, trace.size - 1, 0, 0), trace.size - 1, true);
    text_deinit(&trace);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(windows_that_share_a_psb_join_exactly),
        cmocka_unit_test(after_a_gap_the_later_buffer_starts_at_its_first_psb),
        cmocka_unit_test(a_buffer_with_nothing_new_is_dropped),
        cmocka_unit_test(a_psb_cut_off_before_its_tsc_is_read_again),
        cmocka_unit_test(a_periodic_trace_takes_linear_time),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The reader's search for holes goes in steps, which must neither show nor repeat work. */
#include "decode/read/reader.h"

#include "perfdata/zeros.h"
#include "support.h"

enum {
    STEP = 64 << 10,
    SIZE = 4 * STEP,
    SHORT_TNT = 0x06,
};

struct trace {
    uint8_t bytes[SIZE];
    struct stream_buffer buffer;
    struct reader reader;
};

static struct trace *trace_create(void)
{
    struct trace *trace = test_calloc(1, sizeof(*trace));
    memset(trace->bytes, SHORT_TNT, SIZE);
    trace->buffer = (struct stream_buffer){trace->bytes, SIZE, .least_hole = LOST_SECTOR_SIZE};
    reader_enter(&trace->reader, &trace->buffer, 0);
    return trace;
}

static void put_psb(struct trace *trace, size_t offset)
{
    packet_encode(&(struct packet){.type = PACKET_PSB}, trace->bytes + offset);
}

static void assert_finds(struct trace *trace, enum read_result result, size_t offset)
{
    assert_int_equal(reader_find_psb(&trace->reader), result);
    assert_int_equal(reader_offset(&trace->reader), offset);
}

static void a_psb_is_found_across_a_step(void **state)
{
    (void)state;
    for (size_t at = STEP - 2 * PACKET_PSB_SIZE; at < STEP + PACKET_PSB_SIZE; at++) {
        struct trace *trace = trace_create();
        /* The payload before it has the same pattern. */
        put_psb(trace, at - 4);
        put_psb(trace, at);
        assert_finds(trace, READ_PACKET, at);
        struct packet packet;
        assert_int_equal(reader_read(&trace->reader, &packet), READ_PACKET);
        assert_int_equal(packet.type, PACKET_PSB);
        assert_finds(trace, READ_BUFFER_END, SIZE);
        test_free(trace);
    }
}

static void a_hole_comes_before_the_psb_after_it(void **state)
{
    (void)state;
    for (size_t at = STEP - LOST_SECTOR_SIZE - 1; at < STEP + PACKET_PSB_SIZE; at += 7) {
        struct trace *trace = trace_create();
        memset(trace->bytes + at, 0, LOST_SECTOR_SIZE);
        put_psb(trace, at + LOST_SECTOR_SIZE);
        assert_finds(trace, READ_HOLE, at);
        reader_enter(&trace->reader, &trace->buffer, at + LOST_SECTOR_SIZE);
        assert_finds(trace, READ_PACKET, at + LOST_SECTOR_SIZE);
        test_free(trace);
    }
}

static void padding_to_the_end_is_searched_once(void **state)
{
    (void)state;
    struct trace *trace = trace_create();
    memset(trace->bytes + 1, 0, SIZE - 1);
    struct packet packet;
    assert_int_equal(reader_read(&trace->reader, &packet), READ_PACKET);
    assert_ptr_equal(trace->reader.end, trace->bytes + SIZE);
    assert_int_equal(reader_read(&trace->reader, &packet), READ_BUFFER_END);
    test_free(trace);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_psb_is_found_across_a_step),
        cmocka_unit_test(a_hole_comes_before_the_psb_after_it),
        cmocka_unit_test(padding_to_the_end_is_searched_once),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* The arithmetic of the rings, on plain memory, so that the sanitizers see every access. */
#include "record/kernel/ring.h"

#include "packet/packet.h"
#include "support.h"

enum {
    RING_SIZE = 16384,
    PSB_PERIOD = 2048,
    ROUNDS = 300,
};

/* The kernel's side. `all` is every byte that it has ever written. */
struct writer {
    struct perf_event_mmap_page page;
    uint8_t *memory;
    struct text all;
    uint64_t seed;
};

static struct ring writer_init(struct writer *writer)
{
    *writer = (struct writer){.memory = calloc(1, RING_SIZE), .seed = 1};
    return (struct ring){.page = &writer->page,
                         .data = writer->memory,
                         .data_size = RING_SIZE,
                         .trace = writer->memory,
                         .trace_size = RING_SIZE};
}

static void writer_deinit(struct writer *writer)
{
    free(writer->memory);
    text_deinit(&writer->all);
}

/* Writes random bytes that hold no PSB, but for one at the start of each period. */
static void write_bytes(struct writer *writer, size_t size)
{
    for (; size; size--) {
        size_t phase = writer->all.size % PSB_PERIOD;
        uint8_t byte = phase < PACKET_PSB_SIZE ? (phase % 2 ? 0x82 : 0x02)
                                               : (uint8_t)(4 + random_below(&writer->seed, 100));
        writer->memory[writer->all.size % RING_SIZE] = byte;
        text_add(&writer->all, &byte, 1);
    }
}

static void assert_ends_with(const struct writer *writer, const struct trace_span *span,
                             size_t size)
{
    const char *expected = writer->all.data + writer->all.size - size;
    assert_int_equal(span->size, size);
    assert_int_equal(span->pieces[0].iov_len + span->pieces[1].iov_len, size);
    for (size_t i = 0; i < 2; expected += span->pieces[i++].iov_len)
        assert_memory_equal(span->pieces[i].iov_base, expected, span->pieces[i].iov_len);
}

static void records_and_trace_come_out_as_they_went_in(void **state)
{
    (void)state;
    struct writer writer;
    struct ring ring = writer_init(&writer);
    struct text records = {0};
    for (int i = 0; i < ROUNDS; i++) {
        size_t size = 1 + random_below(&writer.seed, RING_SIZE);
        write_bytes(&writer, size);
        writer.page.data_head = writer.page.aux_head = writer.all.size;

        assert_ok(ring_take_records(&ring, &records));
        assert_int_equal(records.size, size);
        assert_memory_equal(records.data, writer.all.data + writer.all.size - size, size);
        struct trace_span span = ring_peek_trace(&ring);
        assert_ends_with(&writer, &span, size);
        ring_release_trace(&ring, &span);
        assert_int_equal(writer.page.data_tail, writer.all.size);
        assert_int_equal(writer.page.aux_tail, writer.all.size);
    }
    text_deinit(&records);
    writer_deinit(&writer);
}

static void a_snapshot_is_the_whole_ring_or_starts_at_the_psb_before_what_is_new(void **state)
{
    (void)state;
    struct writer writer;
    struct ring ring = writer_init(&writer);
    for (int i = 0; i < ROUNDS; i++) {
        /* Each snapshot ends in the middle of a period, so that no PSB is cut. */
        size_t periods = random_below(&writer.seed, 3 * RING_SIZE / PSB_PERIOD);
        size_t size = periods * PSB_PERIOD + (i ? 0 : PSB_PERIOD / 2);
        size_t limit = i % 7 ? RING_SIZE : 3000;
        write_bytes(&writer, size);
        writer.page.aux_head = writer.all.size % RING_SIZE;

        struct trace_span span;
        assert_ok(ring_snapshot(&ring, limit, PSB_PERIOD, &span));
        assert_ends_with(&writer, &span, MIN(size + (i && size ? PSB_PERIOD / 2 : 0), limit));
    }
    text_deinit(&ring.witness);
    writer_deinit(&writer);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(records_and_trace_come_out_as_they_went_in),
        cmocka_unit_test(a_snapshot_is_the_whole_ring_or_starts_at_the_psb_before_what_is_new),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

#include "record/kernel/ring.h"

#include <errno.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <unistd.h>

#include "packet/packet.h"

enum {
    SMALLEST_WITNESS = 4096
};

int ring_map(struct ring *ring, int fd, uint64_t size)
{
    size_t page_size = (size_t)getpagesize();
    int protection = PROT_READ | (ring->is_backward ? 0 : PROT_WRITE);
    void *memory = mmap(NULL, page_size + size, protection, MAP_SHARED, fd, 0);
    if (memory == MAP_FAILED)
        return errno;
    ring->fd = fd;
    ring->page = memory;
    ring->data = (const uint8_t *)memory + page_size;
    ring->data_size = size;
    return 0;
}

int ring_map_trace(struct ring *ring, int fd, uint64_t size, bool overwrites)
{
    uint64_t offset = (uint64_t)getpagesize() + ring->data_size;
    ring->page->aux_offset = offset;
    ring->page->aux_size = size;
    int protection = PROT_READ | (overwrites ? 0 : PROT_WRITE);
    void *memory = mmap(NULL, size, protection, MAP_SHARED, fd, (off_t)offset);
    if (memory == MAP_FAILED)
        return errno;
    ring->trace = memory;
    ring->trace_size = size;
    return 0;
}

void ring_deinit(struct ring *ring)
{
    if (ring->trace)
        munmap((void *)ring->trace, ring->trace_size);
    if (ring->page)
        munmap(ring->page, (size_t)getpagesize() + ring->data_size);
    text_deinit(&ring->witness);
}

/* `ring_size` is a power of two, and no less than `size`. */
static struct trace_span span_of(const uint8_t *ring, uint64_t ring_size, uint64_t position,
                                 uint64_t size)
{
    uint64_t offset = position & (ring_size - 1);
    uint64_t first = MIN(size, ring_size - offset);
    return (struct trace_span){
        position, size, {{(void *)(ring + offset), first}, {(void *)ring, size - first}}};
}

static struct error *copy_span(struct trace_span span, struct text *copy)
{
    copy->size = 0;
    for (size_t i = 0; i < ARRAY_SIZE(span.pieces); i++)
        text_add(copy, span.pieces[i].iov_base, span.pieces[i].iov_len);
    return copy->failed ? error_no_memory() : NULL;
}

/* The head counts down, and the oldest record may be half overwritten. */
static struct error *take_backward(struct ring *ring, struct text *records)
{
    ioctl(ring->fd, PERF_EVENT_IOC_PAUSE_OUTPUT, 1);
    uint64_t head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
    uint64_t size = MIN(ring->data_read - head, ring->data_size);
    struct error *error = copy_span(span_of(ring->data, ring->data_size, head, size), records);
    ioctl(ring->fd, PERF_EVENT_IOC_PAUSE_OUTPUT, 0);
    ring->data_read = head;

    size_t whole = 0;
    for (struct perf_event_header header; records->size - whole >= sizeof(header);) {
        memcpy(&header, records->data + whole, sizeof(header));
        if (!header.size || header.size > records->size - whole)
            break;
        whole += header.size;
    }
    records->size = whole;
    return error;
}

/* Copying joins a record that wraps, and frees the ring before a write that may block. */
struct error *ring_take_records(struct ring *ring, struct text *records)
{
    if (ring->is_backward)
        return take_backward(ring, records);
    uint64_t head = __atomic_load_n(&ring->page->data_head, __ATOMIC_ACQUIRE);
    uint64_t size = MIN(head - ring->data_read, ring->data_size);
    TRY(copy_span(span_of(ring->data, ring->data_size, ring->data_read, size), records));
    ring->data_read = head;
    __atomic_store_n(&ring->page->data_tail, head, __ATOMIC_SEQ_CST);
    return NULL;
}

struct trace_span ring_peek_trace(const struct ring *ring)
{
    uint64_t head = __atomic_load_n(&ring->page->aux_head, __ATOMIC_ACQUIRE);
    uint64_t size = MIN(head - ring->trace_read, ring->trace_size);
    return span_of(ring->trace, ring->trace_size, head - size, size);
}

void ring_release_trace(struct ring *ring, const struct trace_span *span)
{
    ring->trace_read = span->position + span->size;
    __atomic_store_n(&ring->page->aux_tail, ring->trace_read, __ATOMIC_SEQ_CST);
}

/* Whether the last `size` bytes before the previous snapshot's end are still as they were. */
static bool witness_stands(const struct ring *ring, uint64_t size)
{
    struct trace_span now = span_of(ring->trace, ring->trace_size, ring->trace_read - size, size);
    const char *then = ring->witness.data + ring->witness.size - size;
    return memcmp(then, now.pieces[0].iov_base, now.pieces[0].iov_len) == 0 &&
           memcmp(then + now.pieces[0].iov_len, now.pieces[1].iov_base, now.pieces[1].iov_len) == 0;
}

/* How far before the previous snapshot's end its last PSB is, looking back `size` bytes; or 0. */
static uint64_t distance_to_psb(const struct ring *ring, uint64_t size)
{
    const uint8_t *end = (const uint8_t *)ring->witness.data + ring->witness.size;
    uint64_t distance = 0;
    for (const uint8_t *psb; (psb = packet_find_psb(end - size, size));) {
        distance = (uint64_t)(end - psb);
        size = distance - PACKET_PSB_SIZE;
    }
    return distance;
}

/*
 * The kernel gives only the head's offset, and not how often it went round. So the bytes just
 * behind the old head bear witness: they are the last to be overwritten, and they hold a PSB with
 * its timestamp, so they do not come back the same.
 *
 * If it did not go round, the snapshot starts at the PSB before the new bytes. A decoder can start
 * only there, and by the overlap it knows that this snapshot continues the last.
 */
struct error *ring_snapshot(struct ring *ring, uint64_t limit, uint64_t psb_period,
                            struct trace_span *span)
{
    uint64_t ring_size = ring->trace_size;
    uint64_t witness_size = MIN(MAX(2 * psb_period, SMALLEST_WITNESS), ring_size);
    text_fill(&ring->witness, 0, witness_size - ring->witness.size); /* as a new ring is */
    if (ring->witness.failed)
        return error_no_memory();

    uint64_t head = __atomic_load_n(&ring->page->aux_head, __ATOMIC_ACQUIRE);
    uint64_t size = (head - ring->trace_read) & (ring_size - 1);
    uint64_t untouched = MIN(witness_size, ring_size - size);
    uint64_t end = ring->trace_read + size;
    if (!witness_stands(ring, untouched)) {
        end += ring_size;
        size = ring_size;
    } else if (size) {
        size += distance_to_psb(ring, untouched);
    }
    size = MIN(size, limit);
    *span = span_of(ring->trace, ring_size, end - size, size);
    ring->trace_read = end;
    return copy_span(span_of(ring->trace, ring_size, end - witness_size, witness_size),
                     &ring->witness);
}

uint64_t trace_span_first_tsc(const struct trace_span *span)
{
    for (size_t i = 0; i < ARRAY_SIZE(span->pieces); i++) {
        const uint8_t *start = span->pieces[i].iov_base, *end = start + span->pieces[i].iov_len;
        struct packet_iterator packets = {packet_find_psb(start, (size_t)(end - start)), end, 0};
        for (struct packet packet; packets.next && packet_next(&packets, &packet);) {
            if (packet.type == PACKET_TSC)
                return packet.value;
        }
    }
    return 0;
}

bool ring_read_clock(const struct ring *ring, struct time_conversion *clock)
{
    const volatile struct perf_event_mmap_page *page = ring->page;
    uint32_t sequence;
    bool is_valid;
    struct time_conversion seen;
    do {
        sequence = __atomic_load_n(&ring->page->lock, __ATOMIC_ACQUIRE);
        seen = (struct time_conversion){page->time_zero, page->time_mult, page->time_shift};
        is_valid = page->cap_user_time_zero && seen.multiplier && seen.shift < 64;
    } while (page->lock != sequence || sequence % 2);
    if (is_valid)
        *clock = seen;
    return is_valid;
}

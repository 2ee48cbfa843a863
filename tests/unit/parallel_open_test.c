/* A recording that threads open in slices must be the one that a single thread opens. */
#include <sys/mman.h>
#include <unistd.h>

#include "base/path.h"
#include "machine/machine.h"
#include "machine/recording.h"
#include "perfdata/writer.h"
#include "records.h"
#include "support.h"

enum {
    RECORDS = 600,
    THREADS = 12,
    FIRST_TID = 100,
};

static const uint64_t id = 7;
static const struct perf_event event = {
    .attr = {.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_RAW,
             .sample_id_all = true},
    .name = "event",
    .ids = &id,
    .id_count = 1,
};

/* Its raw data may be a row of records, which misleads a guess at where the true ones start. */
static void build_any_sample(uint64_t *seed, struct perf_sample sample, struct text *out)
{
    struct text raw = {0};
    put_u32(&raw, 0);
    for (uint64_t left = random_below(seed, 4) ? 0 : random_below(seed, 20); left; left--)
        build_switch(&raw, &sample, 0);
    sample.raw = (struct perf_array){(const uint8_t *)raw.data, raw.size};
    build_sample(out, &sample,
                 random_below(seed, 9) ? PERF_RECORD_MISC_USER : PERF_RECORD_MISC_KERNEL);
    text_deinit(&raw);
}

/* Times go back now and then, and threads share their slots in any table of a power of two. */
static void build_records(uint64_t *seed, struct text *out)
{
    for (uint64_t i = 0; i < RECORDS; i++) {
        int32_t tid = FIRST_TID + 128 * (int32_t)random_below(seed, 1 + i * THREADS / RECORDS);
        struct perf_sample origin = {&event, .pid = random_below(seed, 3) ? -1 : FIRST_TID,
                                     .tid = tid, .time = 1 + i / 2 + random_bits(seed, 7)};
        switch (random_below(seed, 60)) {
        case 0:
            build_finished_round(out);
            break;
        case 1:
            build_finished_init(out);
            break;
        case 2:
            build_switch(out, &origin, 0);
            break;
        default:
            build_any_sample(seed, origin, out);
        }
    }
}

static int write_file(uint64_t *seed)
{
    struct output_file file = {.fd = memfd_create("perf.data", 0), .name = "", .can_seek = true};
    struct perf_writer *writer;
    struct text records = {0};
    build_records(seed, &records);
    assert_ok(perf_writer_create(
        &file, &(struct perf_description){.events = &event, .event_count = 1}, &writer));
    assert_ok(perf_writer_add(writer, &records));
    assert_ok(perf_writer_finish(writer));
    perf_writer_destroy(writer);
    text_deinit(&records);
    return file.fd;
}

static void damage(uint64_t *seed, int fd)
{
    uint64_t size = (uint64_t)lseek(fd, 0, SEEK_END);
    uint8_t bytes[600] = {0};
    for (size_t i = random_below(seed, 2) ? sizeof(bytes) : 0; i > 0; i--)
        bytes[i - 1] = (uint8_t)random_u64(seed);
    off_t offset = (off_t)(size / 8 + random_below(seed, size * 3 / 4));
    assert_true(pwrite(fd, bytes, 1 + random_below(seed, sizeof(bytes)), offset) > 0);
}

static struct recording *open_with(int fd, unsigned workers, uint64_t slice_size)
{
    struct path path;
    struct recording *recording;
    struct recording_options options = {.file = {.workers = workers, slice_size}};
    assert_ok(
        recording_open(path_format(&path, "/proc/self/fd/%d", fd), &options, NULL, &recording));
    return recording;
}

static void assert_same_records(const struct recording *a, const struct recording *b)
{
    assert_int_equal(a->file->record_count, b->file->record_count);
    for (size_t i = 0; i < a->file->record_count; i++) {
        const struct perf_record *x = &a->file->records[i], *y = &b->file->records[i];
        assert_true(x->offset == y->offset && x->type == y->type && x->misc == y->misc &&
                    x->size == y->size && x->time == y->time && x->tid == y->tid);
        assert_memory_equal(x->data, y->data, x->size);
    }
    assert_int_equal(a->file->damage_count, b->file->damage_count);
    for (size_t i = 0; i < a->file->damage_count; i++) {
        assert_int_equal(a->file->damage[i].offset, b->file->damage[i].offset);
        assert_int_equal(a->file->damage[i].size, b->file->damage[i].size);
    }
    assert_int_equal(a->record_count, b->record_count);
    for (uint32_t i = 0; i < a->record_count; i++)
        assert_int_equal(a->records[i].record->offset, b->records[i].record->offset);
}

/* A thread is known from its first sample on, and its process from the first that names it. */
static void assert_follows_samples(const struct recording *recording)
{
    bool is_known[THREADS] = {0}, has_process[THREADS] = {0};
    for (uint32_t i = 0; i < recording->record_count; i++) {
        const struct timed_record *timed = &recording->records[i];
        const struct perf_record *record = timed->record;
        assert_true(!i || timed[-1].time < timed->time ||
                    (timed[-1].time == timed->time && timed[-1].record < record));
        size_t thread = (size_t)(record->tid - FIRST_TID) / 128;
        if (record->type == PERF_RECORD_SAMPLE) {
            is_known[thread] = true;
            has_process[thread] |= record->pid != -1;
        }
        if (thread == 0)
            continue; /* It leads the process, so the samples of the others tell of it too. */
        struct thread_view view = machine_thread(recording->machine, -1, record->tid, i + 1);
        assert_int_equal(view.serial != 0, is_known[thread]);
        assert_int_equal(view.pid, has_process[thread] ? FIRST_TID : -1);
    }
}

static void slices_change_nothing(void **state)
{
    (void)state;
    for (uint64_t round = 0; round < 120; round++) {
        uint64_t seed = round, places = round % 3;
        int fd = write_file(&seed);
        for (uint64_t i = 0; i < places; i++)
            damage(&seed, fd);
        struct recording *whole = open_with(fd, 1, 0);
        struct recording *sliced = open_with(fd, 3, 1 + random_below(&seed, 6000));
        assert_same_records(whole, sliced);
        if (!places) {
            assert_int_equal(whole->file->record_count, RECORDS);
            assert_follows_samples(whole);
            assert_follows_samples(sliced);
        }
        recording_destroy(whole);
        recording_destroy(sliced);
        close(fd);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {cmocka_unit_test(slices_change_nothing)};
    return cmocka_run_group_tests(tests, NULL, NULL);
}

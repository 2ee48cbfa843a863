/* Small recordings, written and then opened, and what the machine says at each of their epochs. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/map.h"
#include "machine/recording.h"
#include "perfdata/writer.h"
#include "records.h"

enum {
    PMU_TYPE = 8,
    EVENT_ID = 1,
    RING = 3,
};

struct fixture {
    char path[64];
    struct perf_event event;
    struct pt_info pt;
    struct text records;
    struct perf_sample origin;
    struct recording *recording;
};

static int set_up(void **state)
{
    static const uint64_t ids[] = {EVENT_ID};
    struct fixture *fixture = *state = test_calloc(1, sizeof(*fixture));
    snprintf(fixture->path, sizeof(fixture->path), "timelines-%d.data", getpid());
    fixture->event = (struct perf_event){.name = "intel_pt//u", .ids = ids, .id_count = 1};
    fixture->event.attr = (struct perf_event_attr){
        .type = PMU_TYPE,
        .sample_type =
            PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER,
        .sample_id_all = true,
        .exclude_kernel = true,
    };
    pt_info_init(PMU_TYPE, &fixture->pt);
    build_id_index(&fixture->records, &(struct perf_id_entry){EVENT_ID, RING, 0, -1}, 1);
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    recording_destroy(fixture->recording);
    text_deinit(&fixture->records);
    test_free(fixture);
    return 0;
}

/* The origin of a record that a single-threaded process makes on CPU 0. */
static const struct perf_sample *at(struct fixture *fixture, uint64_t time, int32_t pid)
{
    fixture->origin = (struct perf_sample){
        .event = &fixture->event, .id = EVENT_ID, .time = time, .pid = pid, .tid = pid};
    return &fixture->origin;
}

static const struct machine *open_machine(struct fixture *fixture)
{
    struct perf_description description = {.events = &fixture->event, .event_count = 1};
    struct perf_writer *writer;
    build_pt_info(&fixture->records, &fixture->pt);
    struct output_file file;
    assert_null(output_file_init(fixture->path, &file));
    assert_null(perf_writer_create(&file, &description, &writer));
    assert_null(perf_writer_add(writer, &fixture->records));
    assert_null(perf_writer_finish(writer));
    perf_writer_destroy(writer);
    assert_null(output_file_finish(&file, NULL));

    struct error *error = recording_open(fixture->path, NULL, NULL, &fixture->recording);
    unlink(fixture->path);
    assert_null(error);
    return fixture->recording->machine;
}

static void assert_names_in_turn(struct fixture *fixture, const char *names)
{
    const struct machine *machine = open_machine(fixture);
    assert_int_equal(fixture->recording->record_count, strlen(names));
    assert_null(machine_thread(machine, 7, 7, 0).comm);
    for (uint32_t i = 0; names[i]; i++)
        assert_int_equal(machine_thread(machine, 7, 7, i + 1).comm[0], names[i]);
}

static void records_go_by_time_and_then_by_place(void **state)
{
    struct fixture *fixture = *state;
    build_comm(&fixture->records, at(fixture, 20, 7), "d", false);
    build_comm(&fixture->records, at(fixture, UINT64_MAX, 7), "a", false);
    build_comm(&fixture->records, at(fixture, 10, 7), "c", false);
    build_comm(&fixture->records, at(fixture, 20, 7), "e", false);
    build_comm(&fixture->records, at(fixture, 0, 7), "b", false);
    assert_names_in_turn(fixture, "abcde");
}

static void where_only_samples_have_times_the_file_gives_the_order(void **state)
{
    struct fixture *fixture = *state;
    fixture->event.attr.sample_id_all = false;
    build_comm(&fixture->records, at(fixture, 0, 7), "a", false);
    build_sample(&fixture->records, at(fixture, 10, 7), PERF_RECORD_MISC_USER);
    build_comm(&fixture->records, at(fixture, 0, 7), "b", false);
    assert_names_in_turn(fixture, "aab");
}

static void a_reused_tid_is_another_thread(void **state)
{
    struct fixture *fixture = *state;
    struct perf_mmap map = {PERF_RECORD_MISC_USER, 7, 7, .start = 100, .size = 10, .path = "/a"};
    build_mmap(&fixture->records, at(fixture, 1, 7), &map);
    build_fork(&fixture->records, at(fixture, 2, 7), &(struct perf_task){8, 7, 8, 7});
    build_fork(&fixture->records, at(fixture, 3, 9), &(struct perf_task){9, 9, 8, 9});
    const struct machine *machine = open_machine(fixture);

    struct thread_view before = machine_thread(machine, -1, 8, 1);
    struct thread_view first = machine_thread(machine, -1, 8, 2);
    struct thread_view second = machine_thread(machine, -1, 8, 3);
    assert_int_equal(before.serial, 0);
    assert_int_equal(first.pid, 8);
    assert_non_null(space_find(first.space, 100));
    assert_int_equal(second.pid, 9);
    assert_null(second.space);
    assert_int_not_equal(first.serial, second.serial);
    /* A thread that no record names still has its process's mappings. */
    assert_ptr_equal(machine_thread(machine, 7, 70, 3).space, first.space);
}

static void assert_changes(struct fixture *fixture, const struct cpu_change *expected, size_t count)
{
    build_itrace_start(&fixture->records, at(fixture, 1, 7));
    build_switch_cpu_wide(&fixture->records, at(fixture, 2, 7), PERF_RECORD_MISC_SWITCH_OUT, 8, 8);
    build_switch_cpu_wide(&fixture->records, at(fixture, 3, 8), 0, 7, 7);
    const struct machine *machine = open_machine(fixture);

    size_t actual_count;
    const struct cpu_change *actual = machine_cpu_changes(machine, 0, &actual_count);
    assert_int_equal(actual_count, count);
    assert_memory_equal(actual, expected, count * sizeof(*expected));
    assert_int_equal(machine_thread(machine, -1, 8, 3).cpu, 0);
    machine_cpu_changes(machine, 1, &actual_count);
    assert_int_equal(actual_count, 0);
}

static void a_cpu_wide_switch_counts_from_its_first_half(void **state)
{
    static const struct cpu_change expected[] = {
        {1, 7, CPU_TRACE_START}, {2, 8, CPU_SWITCH}, {3, 8, CPU_SWITCHED_IN}};
    struct fixture *fixture = *state;
    fixture->pt.per_cpu = true;
    fixture->pt.switches = PT_SWITCH_CPU_WIDE;
    assert_changes(fixture, expected, ARRAY_SIZE(expected));
}

static void a_per_thread_recording_counts_only_switches_in(void **state)
{
    assert_changes(*state, &(struct cpu_change){3, 8, CPU_SWITCH}, 1);
}

static void a_counter_belongs_to_the_event_that_claimed_it(void **state)
{
    struct fixture *fixture = *state;
    build_aux_output_hw_id(&fixture->records, at(fixture, 1, 7), 2);
    const struct machine *machine = open_machine(fixture);
    assert_int_equal(machine_counter_id(machine, RING, 2, 0), 0);
    assert_int_equal(machine_counter_id(machine, RING, 2, 1), EVENT_ID);
    assert_int_equal(machine_counter_id(machine, RING, 1, 1), 0);
    assert_int_equal(machine_counter_id(machine, RING + 1, 2, 1), 0);
}

enum {
    TRAMPOLINE_SIZE = 1000,
    LONGEST_INSTRUCTION = 15,
    POKES = 300,
};

static const uint64_t trampoline = 0xffffffffc0000123;

/* From any address, a whole instruction must be readable through that address's mapping. */
static void assert_kernel_code(const struct space *space, const uint8_t *expected)
{
    for (size_t i = 0; i < TRAMPOLINE_SIZE; i++) {
        struct code_bytes code = mapping_code(space_find(space, trampoline + i), trampoline + i);
        size_t size = MIN(LONGEST_INSTRUCTION, TRAMPOLINE_SIZE - i);
        assert_in_range(code.size, size, TRAMPOLINE_SIZE - i);
        assert_memory_equal(code.data, expected + i, size);
    }
}

static void each_epoch_has_the_pokes_before_it(void **state)
{
    struct fixture *fixture = *state;
    struct perf_ksymbol symbol = {trampoline, TRAMPOLINE_SIZE, PERF_RECORD_KSYMBOL_TYPE_OOL, 0,
                                  "t"};
    build_ksymbol(&fixture->records, at(fixture, 1, 7), &symbol);
    uint8_t(*texts)[TRAMPOLINE_SIZE] = test_calloc(POKES + 1, TRAMPOLINE_SIZE);
    for (size_t i = 1; i <= POKES; i++) {
        size_t start = hash_u64(i) % TRAMPOLINE_SIZE;
        size_t size = MIN(1 + hash_u64(~i) % (i % 50 ? 5 : 600), TRAMPOLINE_SIZE - start);
        memcpy(texts[i], texts[i - 1], TRAMPOLINE_SIZE);
        memset(texts[i] + start, (int)i, size);
        struct perf_text_poke poke = {trampoline + start, texts[i - 1] + start, texts[i] + start,
                                      (uint16_t)size, (uint16_t)size};
        build_text_poke(&fixture->records, at(fixture, 1, 7), &poke);
    }
    symbol.flags = PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER;
    build_ksymbol(&fixture->records, at(fixture, 1, 7), &symbol);

    const struct machine *machine = open_machine(fixture);
    for (uint32_t i = 0; i <= POKES; i++)
        assert_kernel_code(machine_kernel_space(machine, i + 1), texts[i]);
    for (size_t i = 0; i < TRAMPOLINE_SIZE; i++)
        assert_null(space_find(machine_kernel_space(machine, POKES + 2), trampoline + i));
    test_free(texts);
}

#define TEST(function) cmocka_unit_test_setup_teardown(function, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST(records_go_by_time_and_then_by_place),
        TEST(where_only_samples_have_times_the_file_gives_the_order),
        TEST(a_reused_tid_is_another_thread),
        TEST(a_cpu_wide_switch_counts_from_its_first_half),
        TEST(a_per_thread_recording_counts_only_switches_in),
        TEST(a_counter_belongs_to_the_event_that_claimed_it),
        TEST(each_epoch_has_the_pokes_before_it),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/* What the writer writes, the reader reads. The system tests check each against perf. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/stat.h>
#include <unistd.h>

#include "perf/dump/dump.h"
#include "perfdata/file.h"
#include "perfdata/writer.h"
#include "records.h"
#include "support.h"

#define PATH "perf.data"
#define ORIGIN_FIELDS (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | PERF_SAMPLE_CPU)

enum {
    EVENT_COUNT = 3,
    SAMPLE_COUNT = 40,
    POOL_SIZE = 4096,
};

static const uint64_t ids[EVENT_COUNT] = {11, 1ULL << 40, 13};

static int enter_scratch_folder(void **state)
{
    char path[] = P_tmpdir "/ptscope-XXXXXX";
    *state = mkdtemp(path) ? strdup(path) : NULL;
    return chdir(path);
}

static int leave_scratch_folder(void **state)
{
    unlink(PATH);
    int result = rmdir(*state);
    free(*state);
    return result;
}

/* Every test writes the one file, which stays open until the next one is created. */
static struct perf_writer *create(const struct perf_description *description, bool as_pipe)
{
    static struct output_file file = {.fd = -1, .name = PATH};
    output_file_abandon(&file);
    file.fd = open(PATH, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, S_IRUSR | S_IWUSR);
    file.can_seek = !as_pipe;
    struct perf_writer *writer;
    assert_ok(perf_writer_create(&file, description, &writer));
    return writer;
}

static struct perf_file *open_file(const char *expected_note)
{
    struct text said = {0};
    struct notes notes = notes_into(&said);
    struct perf_file *file;
    assert_ok(perf_file_open(PATH, &notes, &file));
    if (expected_note) {
        assert_contains(text_string(&said), expected_note);
        assert_ptr_equal(strchr(said.data, '\n'), said.data + said.size - 1);
    } else {
        assert_string_equal(text_string(&said), "");
    }
    text_deinit(&said);
    return file;
}

static struct perf_file *finish_and_open(struct perf_writer *writer)
{
    assert_ok(perf_writer_finish(writer));
    perf_writer_destroy(writer);
    return open_file(NULL);
}

static struct perf_event random_event(uint64_t *seed, size_t index)
{
    uint64_t type = random_u64(seed) % PERF_SAMPLE_MAX | PERF_SAMPLE_IDENTIFIER;
    return (struct perf_event){
        .attr.sample_type =
            type & PERF_SAMPLE_WEIGHT ? type & ~(uint64_t)PERF_SAMPLE_WEIGHT_STRUCT : type,
        .attr.read_format = random_below(seed, PERF_FORMAT_MAX),
        .attr.branch_sample_type = random_u64(seed) % (2 * BRANCH_SAMPLE_COUNTERS),
        .attr.sample_regs_user = random_u64(seed),
        .attr.sample_regs_intr = random_bits(seed, 64),
        .attr.sample_id_all = true,
        .name = &"abcdefghij"[index],
        .ids = &ids[index],
        .id_count = 1,
    };
}

/* The pool starts with the word 2, which is the size of any group that is read. */
static struct perf_sample random_sample(uint64_t *seed, const struct perf_event *event,
                                        const uint8_t *pool)
{
    struct perf_sample sample;
    for (size_t i = 0; i < sizeof(sample); i++)
        ((uint8_t *)&sample)[i] = (uint8_t)random_u64(seed);
    sample.event = event;
    sample.id = event->ids[0];

    struct perf_array *arrays[] = {&sample.callchain,       &sample.raw,        &sample.branches,
                                   &sample.branch_counters, &sample.user_stack, &sample.aux};
    for (size_t i = 0; i < ARRAY_SIZE(arrays); i++)
        *arrays[i] = (struct perf_array){pool + random_below(seed, 99), random_bits(seed, 7)};

    const struct perf_event_attr *attr = &event->attr;
    sample.user_registers = (struct perf_registers){
        random_below(seed, 3), 0, {pool, (uint64_t)__builtin_popcountll(attr->sample_regs_user)}};
    sample.interrupt_registers = (struct perf_registers){
        random_below(seed, 3), 0, {pool, (uint64_t)__builtin_popcountll(attr->sample_regs_intr)}};

    uint64_t format = attr->read_format;
    uint64_t times = !!(format & PERF_FORMAT_TOTAL_TIME_ENABLED) +
                     (uint64_t) !!(format & PERF_FORMAT_TOTAL_TIME_RUNNING);
    uint64_t each = 1U + !!(format & PERF_FORMAT_ID) + !!(format & PERF_FORMAT_LOST);
    uint64_t words = times + (format & PERF_FORMAT_GROUP ? 1 + 2 * each : each);
    sample.read = (struct perf_array){pool, 8 * words};
    return sample;
}

static void build_random_records(uint64_t *seed, const struct perf_event *events, struct text *out)
{
    uint64_t pool[POOL_SIZE / 8] = {2};
    for (size_t i = 1; i < ARRAY_SIZE(pool); i++)
        pool[i] = random_u64(seed);
    for (size_t i = 0; i < SAMPLE_COUNT; i++) {
        struct perf_sample sample = random_sample(seed, &events[i % EVENT_COUNT], (uint8_t *)pool);
        build_sample(out, &sample, PERF_RECORD_MISC_USER);
        build_switch(out, &sample, 0);
    }
}

/* Building again from what was parsed must give the same bytes. */
static void rebuild_records(const struct perf_file *file, struct text *out)
{
    for (size_t i = 0; i < file->record_count; i++) {
        const struct perf_record *record = &file->records[i];
        struct perf_sample sample;
        if (record->type >= PERF_RECORD_USER_TYPE_START)
            continue;
        assert_ok(perf_sample_parse(file, record, &sample));
        if (record->type == PERF_RECORD_SAMPLE)
            build_sample(out, &sample, record->misc);
        else
            build_switch(out, &sample, record->misc);
    }
}

static void samples_of_any_layout_survive_every_form(void **state)
{
    (void)state;
    uint64_t seed = 1;
    for (int step = 0; step < 200; step++) {
        struct perf_event events[EVENT_COUNT];
        for (size_t i = 0; i < EVENT_COUNT; i++)
            events[i] = random_event(&seed, i);
        struct text records = {0};
        build_random_records(&seed, events, &records);

        struct perf_description description = {events, EVENT_COUNT, .compression_level = step % 2};
        struct perf_writer *writer = create(&description, step % 4 < 2);
        assert_ok(perf_writer_add_raw(writer, records.data, records.size));
        struct perf_file *file = finish_and_open(writer);

        struct text rebuilt = {0};
        rebuild_records(file, &rebuilt);
        assert_int_equal(rebuilt.size, records.size);
        assert_memory_equal(rebuilt.data, records.data, records.size);
        for (size_t i = 0; i < EVENT_COUNT; i++)
            assert_string_equal(file->events[i].name, events[i].name);
        text_deinit(&rebuilt);
        text_deinit(&records);
        perf_file_destroy(file);
    }
}

static void a_hole_in_our_compressed_records_costs_only_its_frame(void **state)
{
    (void)state;
    enum {
        DRAINS = 40,
        SAMPLES_EACH = 4000
    };
    struct perf_event event = {{.sample_type = PERF_SAMPLE_IP | PERF_SAMPLE_TIME}, "only", ids, 1};
    struct perf_writer *writer =
        create(&(struct perf_description){&event, 1, .compression_level = 1}, false);
    struct text records = {0};
    for (uint64_t time = 1; time <= (uint64_t)DRAINS * SAMPLES_EACH; time++) {
        build_sample(&records, &(struct perf_sample){&event, .ip = hash_u64(time), .time = time},
                     0);
        if (time % SAMPLES_EACH == 0) {
            assert_ok(perf_writer_add_raw(writer, records.data, records.size));
            records.size = 0;
        }
    }
    perf_file_destroy(finish_and_open(writer));
    text_fill(&records, 0, 512);
    int fd = open(PATH, O_WRONLY);
    assert_int_equal(pwrite(fd, records.data, records.size, 100000), records.size);
    close(fd);

    struct perf_file *file = open_file("skipped");
    assert_in_range(file->record_count, DRAINS * SAMPLES_EACH * 8 / 10, DRAINS * SAMPLES_EACH - 1);
    for (size_t i = 0; i < file->record_count; i++) {
        struct perf_sample sample;
        assert_ok(perf_sample_parse(file, &file->records[i], &sample));
        assert_int_equal(sample.ip, hash_u64(sample.time));
    }
    perf_file_destroy(file);
    text_deinit(&records);
}

static void old_files_tell_events_apart_by_sample_id(void **state)
{
    (void)state;
    uint64_t type = PERF_SAMPLE_IP | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | ORIGIN_FIELDS;
    struct perf_event events[] = {
        {{.sample_type = type, .sample_id_all = true}, "first", &ids[0], 1},
        {{.sample_type = type | PERF_SAMPLE_PERIOD, .sample_id_all = true}, "second", &ids[1], 1},
    };
    struct perf_sample second = {&events[1], ids[1], .tid = 7, .cpu = 3, .time = 99, .period = 5};
    struct text records = {0};
    build_sample(&records, &second, 0);
    build_comm(&records, &second, "name", false);
    build_comm(&records, &(struct perf_sample){.event = &events[0]}, "made up", false);
    build_comm(&records, &(struct perf_sample){.event = &events[0], .id = 404}, "stray", false);
    struct perf_writer *writer =
        create(&(struct perf_description){events, .event_count = 2}, false);
    assert_ok(perf_writer_add(writer, &records));
    assert_ok(perf_writer_finish(writer));
    perf_writer_destroy(writer);
    struct perf_file *file = open_file("64 bytes skipped");

    struct perf_sample sample;
    for (size_t i = 0; i < 2; i++) {
        assert_ok(perf_sample_parse(file, &file->records[i], &sample));
        assert_string_equal(sample.event->name, "second");
        assert_true(sample.tid == 7 && sample.cpu == 3 && sample.time == 99);
        assert_int_equal(sample.period, i == 0 ? 5 : 0);
    }
    assert_ok(perf_sample_parse(file, &file->records[2], &sample));
    assert_string_equal(sample.event->name, "first");
    assert_int_equal(file->record_count, 3);
    assert_int_equal(file->damage_count, 1);
    text_deinit(&records);
    perf_file_destroy(file);
}

static const struct perf_event pt_event = {
    {.type = 8, .sample_type = PERF_SAMPLE_IDENTIFIER | ORIGIN_FIELDS, .sample_id_all = true},
    "intel_pt//",
    ids,
    1,
};

static void build_sideband(struct text *out)
{
    struct perf_sample origin = {&pt_event, ids[0], .pid = 5, .tid = 6, .cpu = 1, .time = 100};
    struct perf_mmap map = {
        PERF_RECORD_MISC_USER, 5,          6,          0x1000,     0x2000,     0x30, "/bin/x",
        .protection = 5,       .flags = 2, .major = 8, .minor = 1, .inode = 77};
    build_time_conv(out, &(struct time_conversion){9, 3, 1});
    build_thread_map(out, (struct perf_thread_entry[]){{5, "a"}, {6, "b"}}, 2);
    build_cpu_map(out, (int32_t[]){0, 1, 2, 7}, 4);
    build_finished_init(out);
    build_mmap(out, &origin, &map);
    build_mmap2(out, &origin, &map);
    map.build_id = (struct build_id){2, {0xab, 0xcd}};
    build_mmap2(out, &origin, &map);
    build_comm(out, &origin, "a name that is too long", true);
    build_fork(out, &origin, &(struct perf_task){1, 2, 3, 4});
    build_exit(out, &origin, &(struct perf_task){1, 2, 3, 4});
    build_itrace_start(out, &origin);
    build_switch_cpu_wide(out, &origin, PERF_RECORD_MISC_SWITCH_OUT, 8, 9);
    build_aux(out, &origin, 0x10, 0x20, PERF_AUX_FLAG_TRUNCATED);
    build_aux_output_hw_id(out, &origin, 3);
    build_ksymbol(out, &origin, &(struct perf_ksymbol){0xff00, 16, 2, 1, "stub"});
    build_text_poke(out, &origin, &(struct perf_text_poke){0xff00, "\x90", "\xcc\xc3", 1, 2});
    build_finished_round(out);
}

static struct perf_writer *write_trace(bool as_pipe)
{
    struct perf_description description = {
        &pt_event,
        1,
        .host = {.arch = "x86_64", .cpuid = "GenuineIntel,6,1,2"},
        .tracing_data = "formats",
        .tracing_data_size = 8,
        .has_auxtrace = true};
    struct perf_writer *writer = create(&description, as_pipe);
    struct pt_info info;
    pt_info_init(8, &info);
    info.filter = "filter 0x10/0x20@/bin/xy";
    info.tsc_ratio_numerator = 188;
    info.has_event_trace = true;

    struct text records = {0};
    build_pt_info(&records, &info);
    build_id_index(&records, &(struct perf_id_entry){ids[0], 2, -1, 6}, 1);
    build_sideband(&records);
    assert_ok(perf_writer_add(writer, &records));
    text_deinit(&records);
    assert_ok(
        perf_writer_add_build_id(writer, &(struct perf_build_id){"/bin/x", {2, {1, 2}}, false}));
    struct iovec pieces[] = {{"0123456", 7}, {"789", 3}};
    assert_ok(perf_writer_add_auxtrace(writer, &(struct perf_auxtrace){.cpu = -1}, pieces, 2));
    return writer;
}

static const struct perf_record *find_record(const struct perf_file *file, uint32_t type)
{
    size_t i = 0;
    while (i < file->record_count - 1 && file->records[i].type != type)
        i++;
    assert_int_equal(file->records[i].type, type);
    return &file->records[i];
}

static void a_trace_and_its_description_survive_both_forms(void **state)
{
    (void)state;
    for (int as_pipe = 0; as_pipe < 2; as_pipe++) {
        struct perf_file *file = finish_and_open(write_trace(as_pipe));
        const struct perf_features *features = &file->features;
        assert_int_equal(file->is_pipe, as_pipe);
        assert_true(features->has_auxtrace);
        assert_string_equal(features->cpuid, "GenuineIntel,6,1,2");
        assert_null(features->os_release);
        assert_string_equal((const char *)features->tracing_data, "formats");
        assert_int_equal(features->build_id_count, 1);
        assert_string_equal(features->build_ids[0].path, "/bin/x");
        assert_memory_equal(&features->build_ids[0].id, "\2\1\2", 3);

        const struct perf_id *id = perf_file_find_id(file, ids[0]);
        assert_true(id->ring == 2 && id->cpu == -1 && id->tid == 6);
        assert_null(perf_file_find_id(file, ids[1]));

        struct pt_info info;
        assert_ok(pt_info_parse(find_record(file, PERF_RECORD_AUXTRACE_INFO), &info));
        assert_string_equal(info.filter, "filter 0x10/0x20@/bin/xy");
        assert_true(info.has_event_trace && info.tsc_ratio_numerator == 188);

        const struct perf_record *trace = find_record(file, PERF_RECORD_AUXTRACE);
        assert_int_equal(trace->payload_size, 16);
        assert_memory_equal(trace->payload, "0123456789\0\0\0\0\0", 16);
        perf_file_destroy(file);
    }
}

static void each_builder_lays_out_its_fields(void **state)
{
    (void)state;
    static const char *const lines[] = {
        "TIME_CONV\n... Time Shift      1\n... Time Muliplier  3\n... Time Zero       9\n",
        "THREAD_MAP nr: 2 threads: 5, 6\n",
        "CPU_MAP: 0-2,7\n",
        "MMAP 5/6: [0x1000(0x2000) @ 0x30]: x /bin/x\n",
        "MMAP2 5/6: [0x1000(0x2000) @ 0x30 08:01 77 0]: r-xp /bin/x\n",
        "MMAP2 5/6: [0x1000(0x2000) @ 0x30 <abcd>]: r-xp /bin/x\n",
        "COMM exec: a name that is :5/6\n",
        "FORK(1:3):(2:4)\n",
        "EXIT(1:3):(2:4)\n",
        "ITRACE_START pid: 5 tid: 6\n",
        "SWITCH_CPU_WIDE OUT          next pid/tid:     8/9    \n",
        "AUX offset: 0x10 size: 0x20 flags: 0x1 [T]\n",
        "AUX_OUTPUT_HW_ID hw_id: 0x3\n",
        "KSYMBOL addr ff00 len 16 type 2 flags 0x1 name stub\n",
        "ff00  old len 1 new len 2\n            Old bytes: 90\n            New bytes: cc c3\n",
    };
    struct perf_file *file = finish_and_open(write_trace(false));
    FILE *output = tmpfile();
    assert_ok(dump_file(file, fileno(output)));
    char text[1 << 15] = {0};
    assert_true(pread(fileno(output), text, sizeof(text) - 1, 0) > 0);
    for (size_t i = 0; i < ARRAY_SIZE(lines); i++)
        assert_contains(text, lines[i]);
    fclose(output);
    perf_file_destroy(file);
}

static void an_unfinished_file_gives_what_is_intact_wherever_it_ends(void **state)
{
    (void)state;
    struct perf_writer *writer = write_trace(false);
    size_t size = perf_writer_size(writer);
    perf_writer_destroy(writer);
    struct perf_file *file = open_file("unfinished");
    struct perf_record records[32];
    size_t count = file->record_count;
    memcpy(records, file->records, count * sizeof(*records));
    assert_int_equal(records[count - 1].payload_size, 16);
    perf_file_destroy(file);

    for (; size >= records[0].offset; size--) {
        assert_int_equal(truncate(PATH, (off_t)size), 0);
        count -= count > 0 && records[count - 1].offset + records[count - 1].size > size;
        file = open_file("unfinished");
        assert_int_equal(file->record_count, count);
        perf_file_destroy(file);
    }
    for (; size > 0; size--) {
        assert_int_equal(truncate(PATH, (off_t)size), 0);
        struct error *error = perf_file_open(PATH, NULL, &file);
        assert_contains(error ? error_message(error) : "", size < 8 ? "not a perf" : "cut short");
        error_destroy(error);
    }
}

static void a_record_that_is_too_long_is_refused(void **state)
{
    (void)state;
    struct perf_writer *writer =
        create(&(struct perf_description){&pt_event, .event_count = 1}, false);
    struct text records = {0};
    build_cpu_map(&records, (int32_t[1 << 15]){0}, 1 << 15);
    struct error *error = perf_writer_add(writer, &records);
    assert_contains(error ? error_message(error) : "", "64 KiB");
    error_destroy(error);
    text_deinit(&records);
    perf_writer_destroy(writer);
}

static void modifiers_are_perfs(void **state)
{
    (void)state;
    static const struct {
        struct perf_event_attr attr;
        const char *text;
    } cases[] = {
        {{.exclude_guest = true}, ""},
        {{.type = 0}, ":HG"},
        {{.exclude_kernel = true, .exclude_hv = true}, ":u"},
        {{.exclude_kernel = true, .exclude_hv = true, .exclude_guest = true}, ":uH"},
        {{.exclude_user = true, .precise_ip = 3, .exclude_host = true}, ":khpppG"},
    };
    char buffer[16];
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
        assert_string_equal(perf_event_modifiers(&cases[i].attr, buffer), cases[i].text);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(samples_of_any_layout_survive_every_form),
        cmocka_unit_test(a_hole_in_our_compressed_records_costs_only_its_frame),
        cmocka_unit_test(old_files_tell_events_apart_by_sample_id),
        cmocka_unit_test(a_trace_and_its_description_survive_both_forms),
        cmocka_unit_test(each_builder_lays_out_its_fields),
        cmocka_unit_test(an_unfinished_file_gives_what_is_intact_wherever_it_ends),
        cmocka_unit_test(a_record_that_is_too_long_is_refused),
        cmocka_unit_test(modifiers_are_perfs),
    };
    return cmocka_run_group_tests(tests, enter_scratch_folder, leave_scratch_folder);
}

/* What libptscope promises to every later release: layouts, sizes, lifetimes and errors. */
#include <errno.h>
#include <ptscope/ptscope.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#define LIES_AT(type, field, offset)                                                               \
    _Static_assert(offsetof(struct type, field) == (offset), #field)
LIES_AT(ptscope_open_options, build_id_cache, 48);
LIES_AT(ptscope_open_options, flags, 68);
LIES_AT(ptscope_raw_trace, tsc_hertz, 32);
LIES_AT(ptscope_raw_trace, flags, 46);
LIES_AT(ptscope_decode_options, end_time, 24);
LIES_AT(ptscope_event, runs, 48);
LIES_AT(ptscope_event, name, 80);
LIES_AT(ptscope_symbol, offset, 40);
LIES_AT(ptscope_run, flags, 36);
_Static_assert(sizeof(struct ptscope_run) == 40, "it comes in arrays");

/* Names that the archive uses inside, and that a program must be free to use too. */
int error_create, map_put, pool_create, xmalloc, cplus_demangle;

#define USER 0x1000
#define KERNEL 0xffffffff81000000

/* nop; again: call leaf; jnz again; syscall; leaf: ret */
static const uint8_t code[] = {0x90, 0xe8, 4, 0, 0, 0, 0x75, 0xf9, 0x0f, 0x05, 0xc3};
enum {
    LEAF = 10,
    INSTRUCTIONS = 8, /* the loop runs twice */
};

#define assert_ok(call)                                                                            \
    do {                                                                                           \
        struct ptscope_error *error_ = (call);                                                     \
        assert_string_equal(error_ ? ptscope_error_message(error_) : "", "");                      \
    } while (0)

static void assert_fails(struct ptscope_error *error, int number, const char *phrase)
{
    assert_non_null(error);
    assert_int_equal(ptscope_error_errno(error), number);
    if (!strstr(ptscope_error_message(error), phrase))
        fail_msg("\"%s\" lacks \"%s\"", ptscope_error_message(error), phrase);
    ptscope_error_destroy(error);
}

/* Frees everything that it passes, since all must have been copied. */
static struct ptscope_recording *open_code_at(uint64_t address, size_t repeats, size_t code_size)
{
    uint8_t once[] = "\2\x82\2\x82\2\x82\2\x82\2\x82\2\x82\2\x82\2\x82" /* PSB */
                     "\x99\1\2\x23"                                     /* MODE.Exec, PSBEND */
                     "\xd1........"                                     /* TIP.PGE */
                     "\x3c\1";                                          /* TNT TTTN, TIP.PGD, PAD */
    memcpy(strchr((char *)once, '.'), &address, sizeof(address));
    uint8_t *packets = malloc(repeats * sizeof(once));
    assert_non_null(packets);
    for (size_t i = 0; i < repeats; i++)
        memcpy(packets + i * sizeof(once), once, sizeof(once));

    struct ptscope_image *image;
    assert_ok(ptscope_image_create(&image));
    assert_ok(ptscope_image_add_bytes(image, address, "\xcc\xcc", 2, "covered"));
    assert_ok(ptscope_image_add_bytes(image, address, code, code_size, NULL));
    assert_ok(ptscope_image_add_bytes(image, address + LEAF, code + LEAF, 1, "leaf"));
    struct ptscope_raw_trace trace = {sizeof(trace), packets, repeats * sizeof(once),
                                      .image = image};
    struct ptscope_recording *recording;
    assert_ok(ptscope_recording_open_raw(&trace, NULL, &recording));
    ptscope_image_destroy(image);
    free(packets);
    return recording;
}

/* Where runs are cut is not promised, so this gives the offset and size of each instruction. */
static void describe_run(FILE *out, const struct ptscope_run *run, uint64_t base)
{
    uint64_t address = run->first;
    for (uint32_t i = 0; i < run->count; address += run->sizes[i++])
        fprintf(out, "%d+%d ", (int)(address - base), run->sizes[i]);
    if (run->flags & PTSCOPE_RUN_BRANCH) {
        fprintf(out, "[%d>%d %#x] ", run->last ? (int)(run->last - base) : -1,
                run->target ? (int)(run->target - base) : -1, run->flags);
    }
}

static void check_flow_at(uint64_t base)
{
    char flow[256] = "";
    FILE *out = fmemopen(flow, sizeof(flow), "w");
    struct ptscope_recording *recording = open_code_at(base, 1, sizeof(code));
    struct ptscope_reader *reader;
    const struct ptscope_event *event;
    assert_ok(ptscope_reader_create(recording, NULL, &reader));
    while (!ptscope_reader_next(reader, &event) && event) {
        assert_int_equal(event->kind, PTSCOPE_EVENT_FLOW);
        assert_int_equal(event->size, sizeof(*event));
        assert_int_equal(event->tid, 1);
        for (size_t i = 0; i < event->run_count; i++)
            describe_run(out, &event->runs[i], base);
    }
    fclose(out);
    assert_string_equal(flow, "[-1>0 0x101] 0+1 1+5 [1>10 0x3] 10+1 [10>6 0x5] 6+2 [6>1 0x9] "
                              "1+5 [1>10 0x3] 10+1 [10>6 0x5] 6+2 8+2 [8>-1 0x213] ");

    assert_ok(ptscope_reader_next(reader, &event));
    assert_null(event);
    ptscope_reader_destroy(reader);
    ptscope_recording_destroy(recording);
}

static void bytes_decode_in_either_half_of_memory(void **state)
{
    (void)state;
    check_flow_at(USER);
    check_flow_at(KERNEL);
}

/* A copy of the first event of those kinds, from a reader that is then abandoned. */
static struct ptscope_event first_event(struct ptscope_recording *recording, uint32_t kinds)
{
    struct ptscope_decode_options options = {sizeof(options), kinds, .workers = 3};
    struct ptscope_reader *reader;
    const struct ptscope_event *event;
    assert_ok(ptscope_reader_create(recording, &options, &reader));
    assert_ok(ptscope_reader_next(reader, &event));
    assert_non_null(event);
    struct ptscope_event copy = *event;
    ptscope_reader_destroy(reader);
    return copy;
}

static void a_space_outlives_its_reader(void **state)
{
    (void)state;
    struct ptscope_recording *recording = open_code_at(USER, 5000, sizeof(code));
    const struct ptscope_space *space = first_event(recording, 0).space;
    assert_ptr_equal(first_event(recording, PTSCOPE_EVENT_FLOW).space, space);

    struct ptscope_symbol symbol = {.size = sizeof(symbol)};
    assert_true(ptscope_space_find_symbol(space, USER + LEAF, &symbol));
    assert_string_equal(symbol.name, "leaf");
    assert_int_equal(symbol.start, USER + LEAF);
    assert_int_equal(symbol.end, USER + LEAF + 1);
    assert_false(ptscope_space_find_symbol(space, USER, &symbol));
    assert_null(symbol.name);
    assert_string_equal(symbol.binary, "[memory]");
    assert_false(ptscope_space_find_symbol(space, KERNEL, &symbol));
    assert_null(symbol.binary);

    unsigned line = 1;
    assert_null(ptscope_space_find_line(space, USER, &line));
    assert_int_equal(line, 0);
    assert_false(ptscope_recording_has_modelled_time(recording));
    ptscope_recording_destroy(recording);
}

static void missing_code_is_an_event(void **state)
{
    (void)state;
    struct ptscope_recording *recording = open_code_at(USER, 1, 6);
    struct ptscope_event event = first_event(recording, PTSCOPE_EVENT_ERROR);
    assert_int_equal(event.kind, PTSCOPE_EVENT_ERROR);
    assert_int_equal(event.address, USER + 6);
    assert_int_equal(event.value, PTSCOPE_GAP_NO_CODE);
    assert_string_equal(event.name, "Failed to get instruction");
    ptscope_recording_destroy(recording);
}

struct counts {
    uint64_t limit;
    uint64_t by_worker[4];
};

static bool count_instructions(void *context, unsigned worker, const struct ptscope_event *event)
{
    struct counts *counts = context;
    for (size_t i = 0; i < event->run_count; i++)
        counts->by_worker[worker] += event->runs[i].count;
    return counts->by_worker[worker] < counts->limit;
}

static uint64_t fold(struct ptscope_recording *recording, uint32_t workers, uint64_t limit)
{
    struct ptscope_decode_options options = {sizeof(options), .workers = workers};
    struct counts counts = {.limit = limit};
    assert_ok(ptscope_fold(recording, &options, count_instructions, &counts));
    return counts.by_worker[0] + counts.by_worker[1] + counts.by_worker[2] + counts.by_worker[3];
}

static void a_fold_sees_everything_unless_it_stops(void **state)
{
    (void)state;
    const uint64_t repeats = 20000;
    struct ptscope_recording *recording = open_code_at(USER, repeats, sizeof(code));
    for (uint32_t workers = 0; workers <= 4; workers += 2) {
        assert_int_equal(fold(recording, workers, UINT64_MAX), repeats * INSTRUCTIONS);
        assert_in_range(fold(recording, workers, 1), 1, repeats);
    }
    ptscope_recording_destroy(recording);
}

static void options_may_be_older_or_newer(void **state)
{
    (void)state;
    struct ptscope_recording *recording = open_code_at(USER, 1, sizeof(code));
    struct ptscope_reader *reader;
    struct {
        struct ptscope_decode_options known;
        uint64_t later;
    } options = {.known.size = sizeof(options)};
    assert_ok(ptscope_reader_create(recording, &options.known, &reader));
    ptscope_reader_destroy(reader);
    options.later = 1;
    assert_fails(ptscope_reader_create(recording, &options.known, &reader), ENOTSUP, "later");
    assert_null(reader);

    options.known = (struct ptscope_decode_options){sizeof(size_t), UINT32_MAX, .workers = 9999};
    assert_ok(ptscope_reader_create(recording, &options.known, &reader));
    ptscope_reader_destroy(reader);
    options.known.size = sizeof(options.known);
    assert_fails(ptscope_reader_create(recording, &options.known, &reader), ENOTSUP, "kinds");
    options.known.kinds = 0;
    assert_fails(ptscope_reader_create(recording, &options.known, &reader), EINVAL, "1024");
    options.known.size = 0;
    assert_fails(ptscope_reader_create(recording, &options.known, &reader), EINVAL, "size");
    ptscope_recording_destroy(recording);
}

static void results_may_be_older_or_newer(void **state)
{
    (void)state;
    struct ptscope_recording *recording = open_code_at(USER, 1, sizeof(code));
    const struct ptscope_space *space = first_event(recording, 0).space;
    struct {
        struct ptscope_symbol known;
        uint64_t later;
    } result = {{.size = offsetof(struct ptscope_symbol, start), .start = 7}, 7};
    assert_true(ptscope_space_find_symbol(space, USER + LEAF, &result.known));
    assert_string_equal(result.known.name, "leaf");
    assert_int_equal(result.known.start, 7);

    result.known.size = sizeof(result);
    assert_true(ptscope_space_find_symbol(space, USER + LEAF, &result.known));
    assert_int_equal(result.known.size, sizeof(result));
    assert_int_equal(result.later, 0);

    result.known.size = 0;
    assert_false(ptscope_space_find_symbol(space, USER + LEAF, &result.known));
    ptscope_recording_destroy(recording);
}

static void bad_input_is_named(void **state)
{
    (void)state;
    struct ptscope_recording *recording;
    assert_fails(ptscope_recording_open("/no/such", NULL, &recording), ENOENT, "/no/such");
    assert_null(recording);
    assert_fails(ptscope_recording_open("/proc/self/exe", NULL, &recording), 0, "not a perf.data");
    struct ptscope_open_options options = {sizeof(options), .tsc_art_numerator = 1};
    assert_fails(ptscope_recording_open("", &options, &recording), EINVAL, "denominator");

    struct ptscope_raw_trace trace = {.size = sizeof(trace)};
    assert_fails(ptscope_recording_open_raw(&trace, NULL, &recording), 0, "raw trace is empty");
    trace = (struct ptscope_raw_trace){sizeof(trace), code, .packets_size = sizeof(code)};
    assert_fails(ptscope_recording_open_raw(&trace, NULL, &recording), 0, "no PSB");
    trace.tsc_hertz = 1;
    assert_fails(ptscope_recording_open_raw(&trace, NULL, &recording), EINVAL, "1 Hz");

    struct ptscope_image *image;
    assert_ok(ptscope_image_create(&image));
    assert_fails(ptscope_image_add_elf(image, "/no/such", 0), ENOENT, "/no/such");
    assert_fails(ptscope_image_add_bytes(image, UINT64_MAX, code, 2, NULL), EINVAL, "fit");
    assert_fails(ptscope_image_add_bytes(image, INT64_MAX, code, 2, NULL), EINVAL, "fit");
    ptscope_image_destroy(image);

    ptscope_error_destroy(NULL);
    ptscope_image_destroy(NULL);
    ptscope_reader_destroy(NULL);
    ptscope_recording_destroy(NULL);
}

static void null_is_refused_or_means_nothing(void **state)
{
    (void)state;
    struct ptscope_recording *recording = open_code_at(USER, 1, sizeof(code));
    struct ptscope_recording *other = recording;
    struct ptscope_raw_trace trace = {sizeof(trace), NULL, .packets_size = 100};
    assert_fails(ptscope_recording_open(NULL, NULL, &other), EINVAL, "'path'");
    assert_null(other);
    assert_fails(ptscope_recording_open("-", NULL, NULL), EINVAL, "'recording'");
    assert_fails(ptscope_recording_open_raw(NULL, NULL, &other), EINVAL, "'trace'");
    assert_fails(ptscope_recording_open_raw(&trace, NULL, &other), EINVAL, "'packets'");

    struct ptscope_image *image;
    assert_fails(ptscope_image_create(NULL), EINVAL, "'image'");
    assert_ok(ptscope_image_create(&image));
    assert_fails(ptscope_image_add_elf(image, NULL, 0), EINVAL, "'path'");
    assert_fails(ptscope_image_add_bytes(image, USER, NULL, 1, NULL), EINVAL, "'bytes'");
    assert_fails(ptscope_image_add_bytes(NULL, USER, code, 1, NULL), EINVAL, "'image'");
    ptscope_image_destroy(image);

    struct ptscope_reader *reader;
    const struct ptscope_event *event;
    assert_fails(ptscope_reader_create(NULL, NULL, &reader), EINVAL, "'recording'");
    assert_fails(ptscope_reader_next(reader, &event), EINVAL, "'reader'");
    assert_null(event);
    assert_fails(ptscope_fold(recording, NULL, NULL, NULL), EINVAL, "'visit'");

    struct ptscope_symbol symbol = {.size = sizeof(symbol)};
    assert_false(ptscope_space_find_symbol(NULL, USER + LEAF, &symbol));
    assert_false(ptscope_space_find_symbol(first_event(recording, 0).space, USER + LEAF, NULL));
    assert_null(ptscope_space_find_line(NULL, USER, NULL));
    assert_string_equal(ptscope_error_message(NULL), "");
    assert_int_equal(ptscope_error_errno(NULL), 0);
    ptscope_recording_destroy(recording);
}

/* Those whose action it changes, as a bit each. */
static uint32_t signals_taken_by_opening(uint32_t flags)
{
    struct ptscope_open_options options = {sizeof(options), .flags = flags};
    struct ptscope_recording *recording;
    struct sigaction before[SIGSYS + 1], after;
    for (int number = 1; number <= SIGSYS; number++)
        sigaction(number, NULL, &before[number]);
    assert_fails(ptscope_recording_open("/no/such", &options, &recording), ENOENT, "/no/such");
    uint32_t taken = 0;
    for (int number = 1; number <= SIGSYS; number++) {
        sigaction(number, NULL, &after);
        taken |= (uint32_t)(after.sa_handler != before[number].sa_handler) << number;
    }
    return taken;
}

/* It must come first, since the handler is installed once. */
static void only_sigbus_is_handled_and_that_can_be_declined(void **state)
{
    (void)state;
    assert_int_equal(signals_taken_by_opening(PTSCOPE_OPEN_NO_SIGNAL_HANDLER), 0);
    assert_int_equal(signals_taken_by_opening(0), 1 << SIGBUS);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(only_sigbus_is_handled_and_that_can_be_declined),
        cmocka_unit_test(bytes_decode_in_either_half_of_memory),
        cmocka_unit_test(a_space_outlives_its_reader),
        cmocka_unit_test(missing_code_is_an_event),
        cmocka_unit_test(a_fold_sees_everything_unless_it_stops),
        cmocka_unit_test(options_may_be_older_or_newer),
        cmocka_unit_test(results_may_be_older_or_newer),
        cmocka_unit_test(bad_input_is_named),
        cmocka_unit_test(null_is_refused_or_means_nothing),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/*
 * The decoder on its own, with traces of one small program. What it writes is listed as one line
 * for each instruction and step, so that two ways of decoding can be compared as text.
 */
#include "decode/decoder.h"

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "record/import.h"
#include "support.h"

enum {
    MAIN = 0x401000,
    TEST = MAIN + 6,
    MORE = MAIN + 12,
    TSC_PER_MTC = 100,
    FLOW = STEP_BRANCH | STEP_INSTRUCTION | STEP_ERROR,
};

static const uint8_t program[] = {
    0xe8, 0x05, 0, 0, 0, /* MAIN: call LEAF */
    0x90,                /* BACK: nop */
    0x74, 0xf8,          /* TEST: jz MAIN */
    0xff, 0xe0,          /*       jmp rax */
    0x90,                /* LEAF: nop */
    0xc3,                /*       ret */
    0x74, 0x00,          /* MORE: jz to the next instruction */
    0x74, 0xf0,          /*       jz MAIN */
    0xeb, 0x00,          /*       jmp to the next instruction */
    0x74, 0xf8,          /*       jz MORE */
    0xeb, 0xea,          /*       jmp MAIN */
};

struct fixture {
    char code_path[64];
    struct text trace;
    uint64_t mtc_count;
    struct recording *recording;
    struct block_cache cache;
    unsigned seams;      /* how many guesses have joined */
    size_t whole_blocks; /* the runs that held a branch and more, which only the fast path writes */
};

static int set_up(void **state)
{
    *state = calloc(1, sizeof(struct fixture));
    return !*state;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    recording_destroy(fixture->recording);
    unlink(fixture->code_path);
    text_deinit(&fixture->trace);
    free(fixture);
    return 0;
}

static void put_packet(struct fixture *fixture, struct packet packet)
{
    uint8_t bytes[PACKET_MAX_SIZE];
    text_add(&fixture->trace, bytes, packet_encode(&packet, bytes));
}

static void put(struct fixture *fixture, enum packet_type type, uint64_t value)
{
    put_packet(fixture, (struct packet){type, .value = value});
}

static void put_ip(struct fixture *fixture, enum packet_type type, uint64_t ip)
{
    put_packet(fixture, (struct packet){type, .ip = {ip ? IP_FULL : IP_SUPPRESSED, ip}});
}

static void put_tnt(struct fixture *fixture, uint64_t bits, uint8_t count)
{
    put_packet(fixture, (struct packet){PACKET_TNT, .tnt = {.bits = bits, .count = count}});
}

/* Returns the time of the MTC. */
static uint64_t put_mtc(struct fixture *fixture)
{
    put(fixture, PACKET_MTC, ++fixture->mtc_count & 0xff);
    return fixture->mtc_count * TSC_PER_MTC;
}

/* All of a PSB+ at MAIN but its PSBEND. It moves the time on by ten MTCs, and returns that. */
static uint64_t begin_psb(struct fixture *fixture)
{
    fixture->mtc_count += 10;
    put(fixture, PACKET_PSB, 0);
    put(fixture, PACKET_TSC, fixture->mtc_count * TSC_PER_MTC);
    put_packet(fixture, (struct packet){PACKET_TMA, .tma.ctc = (uint16_t)fixture->mtc_count});
    put(fixture, PACKET_CBR, 20);
    put_packet(fixture, (struct packet){PACKET_MODE_EXEC, .exec.mode = EXEC_MODE_64});
    put_ip(fixture, PACKET_FUP, MAIN);
    return fixture->mtc_count * TSC_PER_MTC;
}

static void put_psb(struct fixture *fixture)
{
    begin_psb(fixture);
    put(fixture, PACKET_PSBEND, 0);
}

static void open_recording(struct fixture *fixture)
{
    char *path = fixture->code_path;
    snprintf(path, sizeof(fixture->code_path), "decoder-%d.code", getpid());
    FILE *code = fopen(path, "w");
    assert_non_null(code);
    assert_int_equal(fwrite(program, sizeof(program), 1, code), 1);
    assert_int_equal(fclose(code), 0);

    struct import_request request = {
        .trace_path = "trace",
        .output_path = "perf.data",
        .code = {.items = &(struct import_code){path, .has_address = true, .address = MAIN},
                 .count = 1},
        .tsc_ratio_numerator = TSC_PER_MTC,
        .tsc_ratio_denominator = 1,
        .max_nonturbo_ratio = 20,
        .has_mtc_period = true,
    };
    struct mapped_file trace = {.data = (uint8_t *)fixture->trace.data,
                                .size = fixture->trace.size};
    struct perf_file *file;
    assert_ok(import_in_memory(&request, &trace, &file));
    assert_ok(recording_create(file, NULL, NULL, &fixture->recording));
}

static void list_span(struct fixture *fixture, const struct decode_setup *setup,
                      const struct batch *batch, const struct mark *mark, struct text *out)
{
    const struct step *step = mark->step;
    if (step && step->kinds == STEP_MAINTENANCE)
        text_printf(out, "mnt %" PRIx64 " at %" PRIx64 " time %" PRIu64 "\n", step->maintenance,
                    step->from, mark->time);
    else if (step)
        text_printf(out, "step %x at %" PRIx64 " to %" PRIx64 " time %" PRIu64 " of %" PRIu64 "\n",
                    step->kinds, step->from, step->to, mark->time, mark->merge_time);

    struct flow_cursor flow = flow_of_span(setup->blocks, batch, mark);
    for (struct flow_run run; flow_next(&flow, &run);) {
        fixture->whole_blocks += run.count > 1 && run.count == run.block->count;
        bool is_call_or_return = flow_flags_of(run.block->kind) & (FLOW_CALL | FLOW_RETURN);
        const uint8_t *sizes = block_source(setup->blocks, run.block)->sizes + run.first;
        for (unsigned i = 0; setup->every_instruction && i < run.count; run.ip += sizes[i++])
            text_printf(out, "%" PRIx64 " time %" PRIu64 "\n", run.ip, mark->time);
        if (run.taken && (is_call_or_return || !setup->options.only_calls))
            text_printf(out, "branch to %" PRIx64 " time %" PRIu64 "\n", run.next, mark->time);
    }
}

/* Decodes the chunk after `behind` from a guess. Returns the guess, or NULL if it was wrong. */
static struct decoder *guess_chunk(struct fixture *fixture, const struct decode_setup *setup,
                                   const struct decoder *behind, uint64_t warm_up, uint64_t seam,
                                   struct batch *batch)
{
    struct decoder *guess = decoder_guess(behind, setup, warm_up);
    assert_ok(decoder_warm_up(guess, &fixture->cache, decoder_last_psb(behind)));
    assert_ok(decoder_run(guess, &fixture->cache, seam, SIZE_MAX, batch));
    if (decoder_join(behind, guess))
        return guess;
    batch_clear(batch);
    decoder_destroy(guess);
    return NULL;
}

/* Returns the list, for the caller to free. With `has_seams`, there is a seam at every PSB. */
static char *decode(struct fixture *fixture, struct decode_options options, bool has_seams)
{
    if (!fixture->recording)
        open_recording(fixture);
    memset(&fixture->cache, 0, sizeof(fixture->cache));
    struct decode_setup setup;
    assert_ok(decode_setup_init(fixture->recording, &options, NULL, &setup));

    struct text out = {0};
    struct decoder *decoder = decoder_create(&setup, 0, 0);
    for (uint64_t warm_up = NO_OFFSET; !decoder_is_finished(decoder);) {
        uint64_t start = decoder_last_psb(decoder);
        uint64_t seam = has_seams ? start + 1 : NO_OFFSET;
        struct batch batch = {0};
        struct decoder *guess = warm_up == NO_OFFSET
                                    ? NULL
                                    : guess_chunk(fixture, &setup, decoder, warm_up, seam, &batch);
        if (guess) {
            decoder_destroy(decoder);
            decoder = guess;
            fixture->seams++;
        } else {
            assert_ok(decoder_run(decoder, &fixture->cache, seam, SIZE_MAX, &batch));
        }
        for (size_t i = 0; i + 1 < batch.marks.count; i++)
            list_span(fixture, &setup, &batch, &batch.marks.items[i], &out);
        batch_deinit(&batch);
        warm_up = start;
    }
    decoder_destroy(decoder);
    decode_setup_deinit(&setup);
    text_add_char(&out, '\0');
    assert_false(out.failed);
    return out.data;
}

static void assert_decodes_to(struct fixture *fixture, struct decode_options options,
                              const char *expected)
{
    for (int has_seams = 0; has_seams < 2; has_seams++) {
        char *list = decode(fixture, options, has_seams);
        size_t same = 0;
        while (list[same] && list[same] == expected[same])
            same++;
        size_t start = same - MIN(same, 100U);
        if (list[same] != expected[same])
            fail_msg("got:\n%.200s\nexpected:\n%.200s", list + start, expected + start);
        free(list);
    }
}

static void an_mnt_has_its_payload_address_and_time(void **state)
{
    struct fixture *fixture = *state;
    put_psb(fixture);
    put_tnt(fixture, 1, 1);
    put(fixture, PACKET_MNT, 0xfedcba9876543210);
    put_mtc(fixture);
    put(fixture, PACKET_MNT, 2);
    put_ip(fixture, PACKET_FUP, TEST);
    put(fixture, PACKET_MNT, 3);
    put_ip(fixture, PACKET_TIP_PGD, 0);
    put_mtc(fixture);
    put(fixture, PACKET_MNT, 4);

    assert_decodes_to(fixture, (struct decode_options){.wanted = STEP_BRANCH | STEP_MAINTENANCE},
                      "branch to 40100a time 1000\n"
                      "branch to 401005 time 1000\n"
                      "mnt fedcba9876543210 at 401005 time 1000\n"
                      "mnt 2 at 401005 time 1100\n"
                      "mnt 3 at 401006 time 1100\n"
                      "step 1 at 401006 to 0 time 1100 of 1100\n"
                      "mnt 4 at 401006 time 1200\n");
}

static void an_mnt_that_is_read_twice_is_one_step(void **state)
{
    struct fixture *fixture = *state;
    put_psb(fixture);
    put_tnt(fixture, 0x5, 3); /* The last bit comes after `jmp rax`, so a TIP must follow. */
    put(fixture, PACKET_MNT, 1);
    put_ip(fixture, PACKET_TIP_PGD, 0);
    assert_decodes_to(fixture, (struct decode_options){.wanted = STEP_MAINTENANCE},
                      "mnt 1 at 401008 time 1000\n");
}

/* Runs the program in a loop, with an MNT in each PSB+ and after every few other packets. */
static void put_marked_loop(struct fixture *fixture, struct text *marks)
{
    for (uint64_t round = 0, payload = 0, time = 0; round < 200; round++) {
        bool has_psb = round % 20 == 10 || round == 0;
        if (has_psb)
            time = begin_psb(fixture);
        else if (round % 3 == 0)
            time = put_mtc(fixture);
        if (round) {
            put(fixture, PACKET_MNT, ++payload);
            text_printf(marks, "mnt %" PRIx64 " at %x time %" PRIu64 "\n", payload, MAIN, time);
        }
        if (has_psb)
            put(fixture, PACKET_PSBEND, 0);
        put_tnt(fixture, 0x3f, 6);
        put_tnt(fixture, 0x2, 2);
        put_ip(fixture, PACKET_TIP, MAIN);
    }
    text_add_char(marks, '\0');
}

static void no_mnt_is_lost_or_repeated_at_a_seam(void **state)
{
    struct fixture *fixture = *state;
    struct text marks = {0};
    put_marked_loop(fixture, &marks);
    assert_decodes_to(fixture, (struct decode_options){.wanted = STEP_MAINTENANCE}, marks.data);
    assert_int_equal(fixture->seams, 10);
    text_deinit(&marks);
}

static void remove_mnt_lines(char *list)
{
    char *kept = list;
    for (size_t size; *list; list += size) {
        size = strcspn(list, "\n") + 1;
        if (*list != 'm')
            kept = (char *)memmove(kept, list, size) + size;
    }
    *kept = '\0';
}

static void wanting_mnts_changes_nothing_else(void **state)
{
    struct fixture *fixture = *state;
    struct text marks = {0};
    put_marked_loop(fixture, &marks);
    text_deinit(&marks);

    static const struct decode_options cases[] = {
        {.wanted = FLOW}, {.wanted = STEP_BRANCH}, {.wanted = FLOW, .steps_only = true}};
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct decode_options options = cases[i];
        options.wanted |= STEP_MAINTENANCE;
        char *list = decode(fixture, options, false);
        assert_contains(list, "mnt c7 ");
        remove_mnt_lines(list);
        assert_decodes_to(fixture, cases[i], list);
        free(list);
    }
}

/* A random run of the program, and what its trace has yet to say. */
struct run {
    struct fixture *fixture;
    uint64_t seed;
    bool has_cyc;
    uint64_t bits;
    uint8_t bit_count;
};

static bool happens(struct run *run, unsigned one_in)
{
    return random_below(&run->seed, one_in) == 0;
}

/* Writes the packets that may come before any other. */
static void pass_time(struct run *run)
{
    if (happens(run, 30))
        put(run->fixture, happens(run, 2) ? PACKET_PAD : PACKET_MNT, 0);
    for (; happens(run, 6); put_mtc(run->fixture)) {
        if (run->has_cyc && !happens(run, 10))
            put(run->fixture, PACKET_CYC, random_bits(&run->seed, 7));
    }
    if (run->has_cyc && !happens(run, 10))
        put(run->fixture, PACKET_CYC, random_bits(&run->seed, 6));
}

static void flush_tnt(struct run *run)
{
    if (run->bit_count) {
        pass_time(run);
        put_tnt(run->fixture, run->bits, run->bit_count);
    }
    run->bit_count = 0;
}

static bool branch(struct run *run, bool is_taken)
{
    run->bits = run->bits << 1 | is_taken;
    if (++run->bit_count == PACKET_SHORT_TNT_BITS || happens(run, 3))
        flush_tnt(run);
    return is_taken;
}

/* Runs from MAIN until it is there again. Now and then a step comes first, to show the time. */
static void run_round(struct run *run)
{
    struct fixture *fixture = run->fixture;
    if (happens(run, 8)) {
        flush_tnt(run);
        if (happens(run, 3))
            put_psb(fixture);
        bool overflows = happens(run, 2);
        if (overflows)
            put(fixture, PACKET_OVF, 0);
        put_ip(fixture, PACKET_FUP, MAIN);
        if (!overflows)
            put_ip(fixture, PACKET_TIP, MAIN);
    }
    branch(run, true);
    if (branch(run, happens(run, 3)))
        return;
    flush_tnt(run);
    pass_time(run);
    put_ip(fixture, PACKET_TIP, MORE);
    do
        branch(run, happens(run, 4));
    while (!branch(run, happens(run, 4)) && branch(run, happens(run, 2)));
}

static void compare_with_the_core(struct fixture *fixture, bool has_cyc)
{
    struct run run = {.fixture = fixture, .seed = 1, .has_cyc = has_cyc};
    put_psb(fixture);
    for (int i = 0; i < 5000; i++)
        run_round(&run);
    flush_tnt(&run);

    static const struct decode_options cases[] = {
        {.wanted = STEP_ERROR | STEP_PSB | STEP_MAINTENANCE},
        {.wanted = STEP_ERROR | STEP_PSB},
        {.wanted = STEP_ERROR | STEP_INSTRUCTION, .period = 37},
        {.wanted = STEP_ERROR | STEP_INSTRUCTION, .period = 512, .period_unit = UNIT_TICKS},
        {.wanted = STEP_ERROR | STEP_BRANCH},
        {.wanted = STEP_ERROR | STEP_BRANCH, .only_calls = true},
        {.wanted = FLOW},
    };
    for (size_t i = 0; i < ARRAY_SIZE(cases); i++) {
        struct decode_options options = cases[i];
        options.settings.no_fast_paths = true;
        fixture->whole_blocks = 0;
        char *list = decode(fixture, options, false);
        assert_contains(list, "step 2000 "); /* an overflow, whose estimate counts instructions */
        assert_int_equal(fixture->whole_blocks, 0);
        assert_decodes_to(fixture, cases[i], list);
        assert_true(fixture->whole_blocks > 1000 || !(options.wanted & STEP_BRANCH));
        free(list);
    }
}

static void the_fast_path_agrees_with_the_core(void **state)
{
    compare_with_the_core(*state, false);
}

static void the_fast_path_agrees_with_the_core_on_cycles(void **state)
{
    compare_with_the_core(*state, true);
}

#define TEST_WITH_FIXTURE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_WITH_FIXTURE(an_mnt_has_its_payload_address_and_time),
        TEST_WITH_FIXTURE(an_mnt_that_is_read_twice_is_one_step),
        TEST_WITH_FIXTURE(no_mnt_is_lost_or_repeated_at_a_seam),
        TEST_WITH_FIXTURE(wanting_mnts_changes_nothing_else),
        TEST_WITH_FIXTURE(the_fast_path_agrees_with_the_core),
        TEST_WITH_FIXTURE(the_fast_path_agrees_with_the_core_on_cycles),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

/*
 * Runs the decoder on its own, on code and a trace that a test puts together. What it writes is
 * listed as one line for each instruction and step, so that two ways of decoding can be compared.
 */
#ifndef PTSCOPE_TESTS_DECODING_H
#define PTSCOPE_TESTS_DECODING_H

#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "decode/decoder.h"
#include "record/import.h"
#include "support.h"

enum {
    MAIN = 0x401000,
    TSC_PER_MTC = 100,
    FLOW = STEP_BRANCH | STEP_INSTRUCTION | STEP_ERROR,
};

struct fixture {
    struct block_cache cache;
    struct text code; /* it is loaded at MAIN */
    char code_path[64];
    struct text trace;
    uint64_t mtc_count;
    struct recording *recording;
    bool has_other_streams; /* the decoder is set up as if it had */
    struct stamp listed;    /* the last stamp, with its instructions counted from the start */
    uint64_t merge_time;    /* the last that was listed */
    unsigned seams;         /* how many guesses have joined */
    size_t whole_blocks; /* the runs that held a branch and more, which only the fast path writes */
};

static inline int set_up(void **state)
{
    *state = huge_calloc(1, sizeof(struct fixture));
    return !*state;
}

static inline int tear_down(void **state)
{
    struct fixture *fixture = *state;
    recording_destroy(fixture->recording);
    unlink(fixture->code_path);
    text_deinit(&fixture->code);
    text_deinit(&fixture->trace);
    free(fixture);
    return 0;
}

static inline void put_packet(struct fixture *fixture, struct packet packet)
{
    uint8_t bytes[PACKET_MAX_SIZE];
    text_add(&fixture->trace, bytes, packet_encode(&packet, bytes));
}

static inline void put(struct fixture *fixture, enum packet_type type, uint64_t value)
{
    put_packet(fixture, (struct packet){type, .value = value});
}

static inline void put_ip(struct fixture *fixture, enum packet_type type, uint64_t ip)
{
    put_packet(fixture, (struct packet){type, .ip = {ip ? IP_FULL : IP_SUPPRESSED, ip}});
}

static inline void put_tnt(struct fixture *fixture, uint64_t bits, uint8_t count)
{
    put_packet(fixture, (struct packet){PACKET_TNT, .tnt = {.bits = bits, .count = count}});
}

/* Returns the time of the MTC. */
static inline uint64_t put_mtc(struct fixture *fixture)
{
    put(fixture, PACKET_MTC, ++fixture->mtc_count & 0xff);
    return fixture->mtc_count * TSC_PER_MTC;
}

/* All of a PSB+ at `ip` but its PSBEND. It moves the time on by ten MTCs, and returns that. */
static inline uint64_t begin_psb(struct fixture *fixture, uint64_t ip)
{
    fixture->mtc_count += 10;
    put(fixture, PACKET_PSB, 0);
    put(fixture, PACKET_TSC, fixture->mtc_count * TSC_PER_MTC);
    put_packet(fixture, (struct packet){PACKET_TMA, .tma.ctc = (uint16_t)fixture->mtc_count});
    put(fixture, PACKET_CBR, 20);
    put_packet(fixture, (struct packet){PACKET_MODE_EXEC, .exec.mode = EXEC_MODE_64});
    put_ip(fixture, PACKET_FUP, ip);
    return fixture->mtc_count * TSC_PER_MTC;
}

static inline void put_psb(struct fixture *fixture, uint64_t ip)
{
    begin_psb(fixture, ip);
    put(fixture, PACKET_PSBEND, 0);
}

static inline void open_recording(struct fixture *fixture)
{
    char *path = fixture->code_path;
    snprintf(path, sizeof(fixture->code_path), "decoder-%d.code", getpid());
    FILE *code = fopen(path, "w");
    assert_non_null(code);
    assert_int_equal(fwrite(fixture->code.data, fixture->code.size, 1, code), 1);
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

static inline void list_span(struct fixture *fixture, const struct decode_setup *setup,
                             const struct batch *batch, const struct mark *mark, struct text *out)
{
    const struct step *step = mark->step;
    bool has_all_marks = !setup->options.times_in_stamps;
    if (setup->marks_every_time && has_all_marks && mark->merge_time != fixture->merge_time)
        text_printf(out, "merge at %" PRIu64 "\n", fixture->merge_time = mark->merge_time);
    if (step && step->kinds == STEP_MAINTENANCE)
        text_printf(out, "mnt %" PRIx64 " at %" PRIx64 " time %" PRIu64 "\n", step->maintenance,
                    step->from, mark->time);
    else if (step)
        text_printf(out, "step %x at %" PRIx64 " to %" PRIx64 " time %" PRIu64 " of %" PRIu64 "\n",
                    step->kinds, step->from, step->to, mark->time, mark->merge_time);
    if (step && step->kinds & STEP_INSTRUCTION)
        text_printf(out, "sample of %" PRIu64 " with %u bytes and flags %x\n", step->period,
                    step->code_size, step->flags);

    uint64_t time = has_all_marks && setup->dates_flow ? mark->time : 0;
    struct flow_cursor flow = flow_of_span(setup->blocks, batch, mark);
    while (setup->options.only_addresses && flow.next < flow.end) {
        uint64_t from = flow_take_address(&flow);
        text_printf(out, "%" PRIx64 " to %" PRIx64 " time %" PRIu64 "\n", from,
                    flow_take_address(&flow), time);
    }
    for (struct flow_run run; flow_next(&flow, &run);) {
        fixture->whole_blocks += run.count > 1 && run.count == run.block->count;
        bool is_call_or_return = flow_flags_of(run.block->kind) & (FLOW_CALL | FLOW_RETURN);
        const uint8_t *sizes = block_source(setup->blocks, run.block)->sizes + run.first;
        for (unsigned i = 0; setup->every_instruction && i < run.count; run.ip += sizes[i++])
            text_printf(out, "%" PRIx64 " time %" PRIu64 "\n", run.ip, time);
        if (run.taken && (is_call_or_return || !setup->options.only_calls))
            text_printf(out, "branch to %" PRIx64 " time %" PRIu64 "\n", run.next, time);
    }
}

static inline void list_stamps(struct fixture *fixture, const struct batch *batch, struct text *out)
{
    uint32_t before = fixture->listed.instructions;
    vec_for_each (stamp, &batch->stamps) {
        struct stamp last = fixture->listed;
        fixture->listed = (struct stamp){stamp->time, .instructions = before + stamp->instructions};
        if (last.time != stamp->time || last.instructions != fixture->listed.instructions)
            text_printf(out, "stamp %" PRIu64 " after %u\n", stamp->time,
                        fixture->listed.instructions);
    }
}

/* Decodes the chunk after `behind` from a guess. Returns the guess, or NULL if it was wrong. */
static inline struct decoder *guess_chunk(struct fixture *fixture, const struct decode_setup *setup,
                                          const struct decoder *behind, uint64_t warm_up,
                                          uint64_t seam, struct batch *batch)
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
static inline char *decode(struct fixture *fixture, struct decode_options options, bool has_seams)
{
    if (!fixture->recording)
        open_recording(fixture);
    memset(&fixture->cache, 0, sizeof(fixture->cache));
    struct decode_setup setup;
    assert_ok(decode_setup_init(fixture->recording, &options, NULL, &setup));
    setup.marks_every_time |= fixture->has_other_streams;
    setup.dates_flow |= fixture->has_other_streams;
    fixture->listed = (struct stamp){0};
    fixture->merge_time = 0;

    struct text out = {0};
    struct text stamps = {0};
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
        list_stamps(fixture, &batch, &stamps);
        batch_deinit(&batch);
        warm_up = start;
    }
    decoder_destroy(decoder);
    decode_setup_deinit(&setup);
    text_add(&out, stamps.data, stamps.size);
    text_add_char(&out, '\0');
    assert_false(out.failed || stamps.failed);
    text_deinit(&stamps);
    return out.data;
}

static inline void assert_decodes_to(struct fixture *fixture, struct decode_options options,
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

#endif

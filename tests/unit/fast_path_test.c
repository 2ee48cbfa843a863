/*
 * The fast path against the core, on random runs of random programs. The programs are small, so
 * that most packets come again at the same block and are taken by their paths.
 */
#include "decoding.h"

enum {
    SEEDS = 10,
    BLOCKS = 32,
    BLOCKS_TO_RUN = 12000,
    DEEPEST_STACK = 64,
};

static const struct branch_code {
    enum insn_kind kind;
    unsigned share; /* how many of 20 blocks end in it */
    const char *opcode;
    bool has_displacement;
} branch_codes[] = {
    {INSN_RETURN, 3, "\xc3", false},
    {INSN_CONDITIONAL, 9, "\x0f\x84", true},
    {INSN_JUMP, 3, "\xe9", true},
    {INSN_CALL, 3, "\xe8", true},
    {INSN_INDIRECT_JUMP, 1, "\xff\xe0", false},
    {INSN_INDIRECT_CALL, 1, "\xff\xd0", false},
};

struct program_block {
    const struct branch_code *branch;
    unsigned nops;
    unsigned target;
    unsigned taken_one_in;
    uint64_t address;
};

/* A random run, and what its trace has yet to say. */
struct run {
    struct fixture *fixture;
    uint64_t seed;
    bool has_cyc;
    struct program_block blocks[BLOCKS + 1]; /* the last only has the address of the end */
    unsigned at;
    unsigned returns[DEEPEST_STACK];
    unsigned depth;
    uint64_t bits;
    uint8_t bit_count;
};

static unsigned choose(struct run *run, unsigned count)
{
    return (unsigned)random_below(&run->seed, count);
}

static bool happens(struct run *run, unsigned one_in)
{
    return choose(run, one_in) == 0;
}

/* A direct jump or call goes only forwards and the last block returns, so no loop is endless. */
static void make_program(struct run *run)
{
    run->blocks[0].address = MAIN;
    for (unsigned i = 0; i < BLOCKS; i++) {
        struct program_block *block = &run->blocks[i];
        block->branch = branch_codes;
        for (unsigned n = i + 1 < BLOCKS ? choose(run, 20) : 0; n >= block->branch->share;)
            n -= block->branch++->share;
        bool is_direct = block->branch->kind == INSN_JUMP || block->branch->kind == INSN_CALL;
        block->target = is_direct ? i + 1 + choose(run, BLOCKS - i - 1) : choose(run, BLOCKS);
        block->nops = choose(run, 5) + (block->target == i + 1);
        block->taken_one_in = 2 + choose(run, 6);
        block[1].address = block->address + block->nops + strlen(block->branch->opcode) +
                           (block->branch->has_displacement ? sizeof(uint32_t) : 0);
    }
    struct text *code = &run->fixture->code;
    for (const struct program_block *block = run->blocks; block < run->blocks + BLOCKS; block++) {
        uint32_t displacement = (uint32_t)(run->blocks[block->target].address - block[1].address);
        text_fill(code, '\x90', block->nops);
        text_add_string(code, block->branch->opcode);
        text_add(code, &displacement, block->branch->has_displacement ? sizeof(displacement) : 0);
    }
}

/* Writes the packets that may come before any other. */
static void pass_time(struct run *run)
{
    if (happens(run, 100))
        put(run->fixture, happens(run, 2) ? PACKET_PAD : PACKET_MNT, 0);
    for (; happens(run, 12); put_mtc(run->fixture)) {
        if (run->has_cyc && !happens(run, 10))
            put(run->fixture, PACKET_CYC, random_bits(&run->seed, 7));
    }
    if (run->has_cyc && !happens(run, 3))
        put(run->fixture, PACKET_CYC,
            happens(run, 100) ? random_bits(&run->seed, 14) : 1 + choose(run, 40));
}

static void flush_tnt(struct run *run)
{
    if (run->bit_count) {
        pass_time(run);
        put_tnt(run->fixture, run->bits, run->bit_count);
    }
    run->bit_count = 0;
}

static void add_bit(struct run *run, bool is_taken)
{
    run->bits = run->bits << 1 | is_taken;
    if (++run->bit_count == PACKET_SHORT_TNT_BITS || happens(run, 5))
        flush_tnt(run);
}

static void jump_by_tip(struct run *run, unsigned to)
{
    static const uint8_t forms[] = {IP_UPDATE_16, IP_UPDATE_32, IP_SIGN_EXTEND_48, IP_FULL};
    uint8_t form = forms[choose(run, ARRAY_SIZE(forms))];
    uint64_t address = run->blocks[to].address;
    flush_tnt(run);
    pass_time(run);
    put_packet(run->fixture,
               (struct packet){PACKET_TIP, .ip = {form, form == IP_UPDATE_16 ? address & UINT16_MAX
                                                                             : address}});
    run->at = to;
}

/* Puts in a PSB, an overflow or an interrupt. Each is a step, and so shows the time. */
static void interrupt(struct run *run)
{
    uint64_t address = run->blocks[run->at].address;
    flush_tnt(run);
    if (run->depth == DEEPEST_STACK || happens(run, 2)) {
        put_psb(run->fixture, address);
        run->depth = 0;
    } else if (happens(run, 2)) {
        put(run->fixture, PACKET_OVF, 0);
        put_ip(run->fixture, PACKET_FUP, address);
        run->depth = 0;
    } else {
        put_ip(run->fixture, PACKET_FUP, address);
        jump_by_tip(run, choose(run, BLOCKS));
    }
}

static void run_block(struct run *run)
{
    const struct program_block *block = &run->blocks[run->at];
    enum insn_kind kind = block->branch->kind;
    bool calls_next = kind == INSN_CALL && block->target == run->at + 1;
    if ((kind == INSN_CALL && !calls_next) || kind == INSN_INDIRECT_CALL)
        run->returns[run->depth++] = run->at + 1;
    if (kind == INSN_CONDITIONAL) {
        bool is_taken = happens(run, block->taken_one_in);
        run->at = is_taken ? block->target : run->at + 1;
        add_bit(run, is_taken);
    } else if (!insn_is_indirect(kind)) {
        run->at = block->target;
    } else if (kind != INSN_RETURN || !run->depth) {
        jump_by_tip(run, choose(run, BLOCKS));
    } else if (happens(run, 8)) {
        jump_by_tip(run, run->returns[--run->depth]);
    } else {
        run->at = run->returns[--run->depth];
        add_bit(run, true);
    }
}

static void make_trace(struct fixture *fixture, uint64_t seed, bool has_cyc)
{
    struct run run = {.fixture = fixture, .seed = seed, .has_cyc = has_cyc};
    make_program(&run);
    put_psb(fixture, MAIN);
    for (int i = 0; i < BLOCKS_TO_RUN; i++) {
        if (run.depth == DEEPEST_STACK || happens(&run, 150))
            interrupt(&run);
        run_block(&run);
    }
    flush_tnt(&run);
}

static size_t count_paths(const struct fixture *fixture)
{
    size_t count = 0;
    for (size_t i = 0; i < PATH_CACHE_SIZE; i++)
        count += fixture->cache.paths.summaries[i].first != NULL;
    return count;
}

static void compare_with_the_core(struct fixture *fixture, struct decode_options options)
{
    options.settings.no_fast_paths = true;
    fixture->whole_blocks = 0;
    char *list = decode(fixture, options, false);
    assert_contains(list, "step 2000 "); /* an overflow, whose estimate counts instructions */
    assert_int_equal(fixture->whole_blocks + count_paths(fixture), 0);
    options.settings.no_fast_paths = false;
    assert_decodes_to(fixture, options, list);
    assert_true(fixture->whole_blocks > 100 || !(options.wanted & STEP_BRANCH) ||
                options.only_addresses);
    assert_true(count_paths(fixture) > 20 || options.settings.max_loops);
    free(list);
}

static void compare_every_output(bool has_cyc)
{
    static const struct decode_options cases[] = {
        {.wanted = STEP_ERROR | STEP_PSB | STEP_MAINTENANCE},
        {.wanted = STEP_ERROR | STEP_PSB},
        {.wanted = STEP_ERROR | STEP_PSB, .settings.max_loops = 1},
        {.wanted = STEP_ERROR | STEP_INSTRUCTION, .period = 3},
        {.wanted = STEP_ERROR | STEP_INSTRUCTION, .period = 37},
        {.wanted = STEP_ERROR | STEP_INSTRUCTION, .period = 512, .period_unit = UNIT_TICKS},
        {.wanted = STEP_ERROR | STEP_BRANCH},
        {.wanted = STEP_ERROR | STEP_BRANCH, .only_calls = true},
        {.wanted = FLOW, .period = 37},
        {.wanted = FLOW, .period = 37, .only_calls = true},
        {.wanted = FLOW, .period = 101, .undated_flow = true},
        {.wanted = FLOW, .period = 101, .undated_flow = true, .only_calls = true},
        {.wanted = FLOW, .period = 37, .only_addresses = true},
        {.wanted = FLOW, .period = 101, .undated_flow = true, .only_addresses = true},
        {.wanted = FLOW},
        {.wanted = FLOW, .wants_stamps = true, .times_in_stamps = true},
    };
    for (uint64_t seed = 1; seed <= SEEDS; seed++) {
        void *fixture;
        assert_int_equal(set_up(&fixture), 0);
        make_trace(fixture, seed, has_cyc);
        ((struct fixture *)fixture)->has_other_streams = seed % 2;
        for (size_t i = 0; i < ARRAY_SIZE(cases); i++)
            compare_with_the_core(fixture, cases[i]);
        tear_down(&fixture);
    }
}

static void the_fast_path_agrees_with_the_core(void **state)
{
    (void)state;
    compare_every_output(false);
}

static void the_fast_path_agrees_with_the_core_on_cycles(void **state)
{
    (void)state;
    compare_every_output(true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_fast_path_agrees_with_the_core),
        cmocka_unit_test(the_fast_path_agrees_with_the_core_on_cycles),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

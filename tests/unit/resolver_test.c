/* The stack resolver, given ops by hand. Each test is a rule of docs/users/call-stacks.md. */
#include "analysis/stacks/resolver.h"

#include "support.h"

/* An address is a function's letter and an offset, such as AT('f', 5). 0 is the entry. */
#define AT(letter, offset) ((uint64_t)(letter) << 8 | (offset))

struct fixture {
    struct resolver *resolver;
    struct stack_log log;
    struct function functions['z' + 1];
    char names['z' + 1][2];
    size_t stream; /* the ops that follow are on this stream, and of this thread */
    int32_t tid;
    uint64_t instructions;
};

static int set_up(void **state)
{
    static const struct module module = {.name = "program", .path = "/program"};
    struct fixture *fixture = *state = test_calloc(1, sizeof(*fixture));
    for (unsigned letter = 'a'; letter <= 'z'; letter++) {
        fixture->names[letter][0] = (char)letter;
        fixture->functions[letter] = (struct function){.name = fixture->names[letter],
                                                       .plain_name = fixture->names[letter],
                                                       .signature = fixture->names[letter],
                                                       .module = &module,
                                                       .entry = AT(letter, 0),
                                                       .index = letter};
    }
    fixture->tid = 1;
    stack_log_clear(&fixture->log, 1);
    assert_ok(resolver_create(2, &fixture->resolver));
    return 0;
}

static int tear_down(void **state)
{
    struct fixture *fixture = *state;
    resolver_destroy(fixture->resolver);
    stack_log_deinit(&fixture->log);
    test_free(fixture);
    return 0;
}

static void decide(struct fixture *fixture, enum op_kind kind, uint64_t to, uint64_t address,
                   unsigned flags)
{
    struct stack_op op = {
        .function = to ? &fixture->functions[to >> 8] : NULL,
        .address = address,
        .kind = (uint8_t)kind,
        .flags = (uint16_t)(flags | (to && !(to & 0xff) ? OP_TO_ENTRY : 0U)),
    };
    struct op_context context = {
        .thread = {.key = (uint64_t)fixture->tid, .pid = 1, .tid = fixture->tid, .name = "program"},
        .interval = 1,
    };
    struct cost moment = {.instructions = ++fixture->instructions};
    resolver_decide(fixture->resolver, fixture->stream, &op, &context, moment, &fixture->log);
    assert_false(fixture->log.failed);
}

static void begin(struct fixture *fixture, uint64_t to)
{
    decide(fixture, OP_START, to, to, OP_BEGINS_TRACE);
}

static void pause_at(struct fixture *fixture, uint64_t address)
{
    decide(fixture, OP_PAUSE, 0, address, 0);
}

static void call(struct fixture *fixture, char letter, uint64_t return_address)
{
    decide(fixture, OP_CALL, AT(letter, 0), return_address, 0);
}

static void return_to(struct fixture *fixture, uint64_t to)
{
    decide(fixture, OP_RETURN, to, to, 0);
}

/* A frame is its function's letter, and then a sign for each of these flags. */
static void describe(const struct frame *frame, struct text *out)
{
    static const struct {
        uint32_t flag;
        char sign;
    } signs[] = {{FRAME_FOUND, '?'},     {FRAME_TAIL_CALLED, '>'}, {FRAME_INTERRUPTS, '!'},
                 {FRAME_SPANS_GAP, '~'}, {FRAME_UNWOUND, '^'},     {FRAME_UNFINISHED, '.'}};
    text_printf(out, "%s%s", out->size ? " " : "", frame->function->name);
    for (size_t i = 0; i < ARRAY_SIZE(signs); i++) {
        if (frame->flags & signs[i].flag)
            text_add_char(out, signs[i].sign);
    }
}

/* Checks the stream's stack from the bottom up, and the frames left since the last check. */
static void expect(struct fixture *fixture, const char *frames, const char *left)
{
    struct text out = {0};
    const struct stack *stack = resolver_stack(fixture->resolver, fixture->stream);
    assert_non_null(stack);
    vec_for_each (live, &stack->frames)
        describe(&live->frame, &out);
    text_add_char(&out, '\0');
    assert_string_equal(out.data, frames);

    out.size = 0;
    vec_for_each (entry, &fixture->log.entries) {
        if (!entry->is_rebase && entry->kind == CALL_LEAVE)
            describe(entry->frame, &out);
    }
    text_add_char(&out, '\0');
    assert_string_equal(out.data, left);
    fixture->log.entries.count = 0;
    text_deinit(&out);
}

/* Begins in `m`, which calls `f`, which calls `g`. */
static struct fixture *begin_nested(void **state)
{
    struct fixture *fixture = *state;
    begin(fixture, AT('m', 0));
    call(fixture, 'f', AT('m', 5));
    call(fixture, 'g', AT('f', 5));
    expect(fixture, "m f g", "");
    return fixture;
}

static void a_tail_call_returns_to_the_first_caller(void **state)
{
    struct fixture *fixture = begin_nested(state);
    decide(fixture, OP_TAIL_CALL, AT('h', 0), AT('h', 0), 0);
    expect(fixture, "m f h>", "g");
    return_to(fixture, AT('f', 5));
    expect(fixture, "m f", "h>");
}

static void a_return_from_the_bottom_finds_the_caller(void **state)
{
    struct fixture *fixture = *state;
    begin(fixture, AT('g', 3));
    expect(fixture, "g?", "");
    return_to(fixture, AT('f', 5));
    expect(fixture, "f?", "g?");
    assert_int_equal(stack_top(resolver_stack(fixture->resolver, 0))->frame.level, -1);
}

static void an_indirect_jump_unwinds_to_its_function(void **state)
{
    struct fixture *fixture = begin_nested(state);
    decide(fixture, OP_JUMP, AT('m', 9), AT('m', 9), OP_INDIRECT);
    expect(fixture, "m", "g^ f^");
}

static void a_direct_jump_replaces_only_the_top_frame(void **state)
{
    struct fixture *fixture = begin_nested(state);
    decide(fixture, OP_JUMP, AT('m', 9), AT('m', 9), 0);
    expect(fixture, "m f m?", "g");
}

static void a_pause_is_a_signal_only_if_it_ends_at_an_entry(void **state)
{
    struct fixture *fixture = begin_nested(state);
    pause_at(fixture, AT('g', 7));
    begin(fixture, AT('g', 7));
    expect(fixture, "m f g", "");

    pause_at(fixture, AT('g', 9));
    begin(fixture, AT('h', 0));
    expect(fixture, "m f g h!", "");
    return_to(fixture, AT('t', 1));
    expect(fixture, "m f g t?!", "h!");
    pause_at(fixture, AT('t', 3));
    begin(fixture, AT('g', 9));
    expect(fixture, "m f g", "t?!");
}

static void a_restarted_system_call_is_no_signal(void **state)
{
    struct fixture *fixture = begin_nested(state);
    pause_at(fixture, AT('g', 2));
    begin(fixture, AT('g', 0));
    expect(fixture, "m f g", "");
}

static void a_gap_rejoins_at_the_nearest_frame_that_fits(void **state)
{
    struct fixture *fixture = begin_nested(state);
    decide(fixture, OP_GAP, 0, 0, 0);
    begin(fixture, AT('f', 9));
    expect(fixture, "m~ f~", "g~.");
    decide(fixture, OP_GAP, 0, 0, 0);
    begin(fixture, AT('x', 9));
    expect(fixture, "m~ f~ x?", "");
}

static void a_stack_follows_its_thread_to_another_stream(void **state)
{
    struct fixture *fixture = begin_nested(state);
    pause_at(fixture, AT('g', 7));
    fixture->tid = 2;
    begin(fixture, AT('w', 0));
    expect(fixture, "w", "");

    fixture->stream = 1;
    fixture->tid = 1;
    begin(fixture, AT('g', 7));
    expect(fixture, "m f g", "");
}

static void a_return_that_fits_no_frame_switches_stacks(void **state)
{
    struct fixture *fixture = begin_nested(state);
    return_to(fixture, AT('c', 0));
    call(fixture, 'g', AT('c', 5));
    expect(fixture, "c g", "");
    return_to(fixture, AT('f', 5));
    expect(fixture, "m f", "g");
    call(fixture, 'g', AT('f', 9));
    return_to(fixture, AT('c', 5));
    expect(fixture, "c", "g");
}

static void open_frames_end_unfinished(void **state)
{
    struct fixture *fixture = begin_nested(state);
    resolver_end_stream(fixture->resolver, 0, &fixture->log);
    assert_true(resolver_close_stack(fixture->resolver, &fixture->log));
    assert_false(resolver_close_stack(fixture->resolver, &fixture->log));
    size_t unfinished = 0;
    vec_for_each (entry, &fixture->log.entries) {
        if (!entry->is_rebase && entry->kind == CALL_LEAVE)
            unfinished += entry->frame->flags == FRAME_UNFINISHED;
    }
    assert_int_equal(unfinished, 3);
}

#define TEST_WITH_FIXTURE(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_WITH_FIXTURE(a_tail_call_returns_to_the_first_caller),
        TEST_WITH_FIXTURE(a_return_from_the_bottom_finds_the_caller),
        TEST_WITH_FIXTURE(an_indirect_jump_unwinds_to_its_function),
        TEST_WITH_FIXTURE(a_direct_jump_replaces_only_the_top_frame),
        TEST_WITH_FIXTURE(a_pause_is_a_signal_only_if_it_ends_at_an_entry),
        TEST_WITH_FIXTURE(a_restarted_system_call_is_no_signal),
        TEST_WITH_FIXTURE(a_gap_rejoins_at_the_nearest_frame_that_fits),
        TEST_WITH_FIXTURE(a_stack_follows_its_thread_to_another_stream),
        TEST_WITH_FIXTURE(a_return_that_fits_no_frame_switches_stacks),
        TEST_WITH_FIXTURE(open_frames_end_unfinished),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

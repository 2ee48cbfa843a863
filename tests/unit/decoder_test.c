/* The decoder's steps for MNT packets, with traces of one small program. */
#include "decoding.h"

enum {
    TEST = MAIN + 6
};

static const uint8_t program[] = {
    0xe8, 0x05, 0, 0, 0, /* MAIN: call LEAF */
    0x90,                /* BACK: nop */
    0x74, 0xf8,          /* TEST: jz MAIN */
    0xff, 0xe0,          /*       jmp rax */
    0x90,                /* LEAF: nop */
    0xc3,                /*       ret */
};

static int set_up_program(void **state)
{
    if (set_up(state))
        return 1;
    text_add(&((struct fixture *)*state)->code, program, sizeof(program));
    return 0;
}

static void an_mnt_has_its_payload_address_and_time(void **state)
{
    struct fixture *fixture = *state;
    put_psb(fixture, MAIN);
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
    put_psb(fixture, MAIN);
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
            time = begin_psb(fixture, MAIN);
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

#define TEST_WITH_FIXTURE(test) cmocka_unit_test_setup_teardown(test, set_up_program, tear_down)

int main(void)
{
    const struct CMUnitTest tests[] = {
        TEST_WITH_FIXTURE(an_mnt_has_its_payload_address_and_time),
        TEST_WITH_FIXTURE(an_mnt_that_is_read_twice_is_one_step),
        TEST_WITH_FIXTURE(no_mnt_is_lost_or_repeated_at_a_seam),
        TEST_WITH_FIXTURE(wanting_mnts_changes_nothing_else),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

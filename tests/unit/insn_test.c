/* Instructions, and the blocks that they make up. The encodings are those of the Intel SDM. */
#include <stdlib.h>

#include "base/map.h"
#include "image/block.h"
#include "image/insn.h"

#include "support.h"

#define CODE(bytes) ((struct code_bytes){(const uint8_t *)(bytes), sizeof(bytes) - 1})

struct example {
    const char *name;
    struct code_bytes code; /* exactly one instruction */
    enum insn_kind kind;
    int32_t displacement;
};

static void check(enum exec_mode mode, const struct example *examples, size_t count)
{
    for (const struct example *example = examples; example < examples + count; example++) {
        struct insn insn = {0};
        if (!insn_decode(example->code, mode, &insn) || insn.size != example->code.size ||
            insn.kind != example->kind || insn.displacement != example->displacement)
            fail_msg("%s: size %d, kind %d, to %d", example->name, insn.size, insn.kind,
                     insn.displacement);
        if (insn_decode((struct code_bytes){example->code.data, example->code.size - 1}, mode,
                        &insn))
            fail_msg("%s: decoded without its last byte", example->name);
    }
}

static void branches_are_classified(void **state)
{
    (void)state;
    const struct example examples[] = {
        {"lea rip", CODE("\x48\x8d\x05\x01\x00\x00\x00"), INSN_OTHER, 0},
        {"endbr64", CODE("\xf3\x0f\x1e\xfa"), INSN_OTHER, 0},
        {"xbegin", CODE("\xc7\xf8\x10\x00\x00\x00"), INSN_OTHER, 0},
        {"vmcall", CODE("\x0f\x01\xc1"), INSN_OTHER, 0},
        {"mov cr4", CODE("\x0f\x22\xe0"), INSN_OTHER, 0},
        {"mov cr3", CODE("\x0f\x22\xd8"), INSN_WRITE_CR3, 0},
        {"je", CODE("\x74\xfe"), INSN_CONDITIONAL, -2},
        {"jne near", CODE("\x0f\x85\x00\x01\x00\x00"), INSN_CONDITIONAL, 256},
        {"loop", CODE("\xe2\x05"), INSN_CONDITIONAL, 5},
        {"jrcxz", CODE("\xe3\x05"), INSN_CONDITIONAL, 5},
        {"bnd jmp", CODE("\xf2\xe9\xff\xff\xff\xff"), INSN_JUMP, -1},
        {"call", CODE("\xe8\x01\x00\x00\x00"), INSN_CALL, 1},
        {"call of TLS sequences", CODE("\x66\x66\x48\xe8\x01\x00\x00\x00"), INSN_CALL, 1},
        {"call next", CODE("\xe8\x00\x00\x00\x00"), INSN_CALL_NEXT, 0},
        {"rep ret", CODE("\xf3\xc3"), INSN_RETURN, 0},
        {"ret 8", CODE("\xc2\x08\x00"), INSN_RETURN, 0},
        {"retf", CODE("\x48\xcb"), INSN_FAR_RETURN, 0},
        {"notrack jmp rax", CODE("\x3e\xff\xe0"), INSN_INDIRECT_JUMP, 0},
        {"call [rip]", CODE("\xff\x15\x01\x00\x00\x00"), INSN_INDIRECT_CALL, 0},
        {"jmp far [rax]", CODE("\xff\x28"), INSN_FAR_JUMP, 0},
        {"call far [rax]", CODE("\xff\x18"), INSN_FAR_CALL, 0},
        {"int 0x80", CODE("\xcd\x80"), INSN_INTERRUPT, 0},
        {"iretq", CODE("\x48\xcf"), INSN_INTERRUPT_RETURN, 0},
        {"uiret", CODE("\xf3\x0f\x01\xec"), INSN_INTERRUPT_RETURN, 0},
        {"eretu", CODE("\xf3\x0f\x01\xca"), INSN_INTERRUPT_RETURN, 0},
        {"erets", CODE("\xf2\x0f\x01\xca"), INSN_INTERRUPT_RETURN, 0},
        {"syscall", CODE("\x0f\x05"), INSN_SYSCALL, 0},
        {"sysretq", CODE("\x48\x0f\x07"), INSN_SYSRET, 0},
        {"vmresume", CODE("\x0f\x01\xc3"), INSN_VM_ENTRY, 0},
    };
    check(EXEC_MODE_64, examples, ARRAY_SIZE(examples));
}

static void newer_encodings_have_their_size(void **state)
{
    (void)state;
    const struct example examples[] = {
        {"jmpabs", CODE("\xd5\x00\xa1\x01\x02\x03\x04\x05\x06\x07\x08"), INSN_INDIRECT_JUMP, 0},
        {"mov r16, imm64", CODE("\xd5\x18\xb8\x01\x02\x03\x04\x05\x06\x07\x08"), INSN_OTHER, 0},
        {"mov r16w, imm16", CODE("\x66\xd5\x10\xb8\x01\x02"), INSN_OTHER, 0},
        {"imul r16, [rax+1]", CODE("\xd5\xc8\xaf\x40\x01"), INSN_OTHER, 0},
        {"call r16", CODE("\xd5\x10\xff\xd0"), INSN_INDIRECT_CALL, 0},
        {"add rbx, rax, imm32", CODE("\x62\xf4\xe4\x18\x81\xc0\x01\x02\x03\x04"), INSN_OTHER, 0},
        {"push2 rax, rbx", CODE("\x62\xf4\x7c\x18\xff\xf3"), INSN_OTHER, 0},
        {"cmpbexadd [rax+1]", CODE("\xc4\xe2\x69\xe6\x48\x01"), INSN_OTHER, 0},
        {"vsm3rnds2", CODE("\xc4\xe3\x69\xde\xcb\x07"), INSN_OTHER, 0},
    };
    check(EXEC_MODE_64, examples, ARRAY_SIZE(examples));
}

static void the_mode_decides(void **state)
{
    (void)state;
    const struct example in_32_bits[] = {
        {"inc eax", CODE("\x40"), INSN_OTHER, 0},
        {"aad", CODE("\xd5\x0a"), INSN_OTHER, 0},
        {"jmp far ptr", CODE("\xea\x01\x02\x03\x04\x08\x00"), INSN_FAR_JUMP, 0},
    };
    const struct example in_16_bits[] = {
        {"call", CODE("\xe8\xfd\xff"), INSN_CALL, -3},
        {"call far ptr", CODE("\x9a\x01\x02\x08\x00"), INSN_FAR_CALL, 0},
    };
    check(EXEC_MODE_32, in_32_bits, ARRAY_SIZE(in_32_bits));
    check(EXEC_MODE_16, in_16_bits, ARRAY_SIZE(in_16_bits));
}

/* Few values for the first bytes, so that forms recur with other numbers after them. */
static void the_memo_says_what_the_disassembler_does(void **state)
{
    (void)state;
    static const uint8_t common[] = {0x00, 0x0f, 0x48, 0x66, 0x67, 0xf3, 0xe8, 0x84, 0x24, 0xff};
    struct insn_memo *memo = calloc(1, sizeof(*memo));
    assert_non_null(memo);
    for (uint64_t round = 0; round < 200000; round++) {
        uint8_t bytes[INSN_MAX_SIZE];
        for (size_t i = 0; i < sizeof(bytes); i++) {
            uint64_t random = hash_u64(round << 4 | i);
            bytes[i] = random >> 63 ? common[random % sizeof(common)] : (uint8_t)random;
        }
        struct code_bytes code = {bytes, sizeof(bytes)};
        struct insn expected = {0}, actual = {0};
        bool is_valid = insn_decode(code, EXEC_MODE_64, &expected);
        assert_int_equal(insn_memo_decode(memo, code, EXEC_MODE_64, &actual), is_valid);
        assert_int_equal(actual.kind, expected.kind);
        assert_int_equal(actual.size, expected.size);
        assert_int_equal(actual.displacement, expected.displacement);
    }
    free(memo);
}

static const struct block *add_block(struct block_store *store, struct code_bytes code,
                                     uint64_t region_size, uint64_t position)
{
    struct region_key key = {.patch = code.data, .size = region_size, .mode = EXEC_MODE_64};
    const struct block *block;
    assert_ok(region_add_block(store, block_store_region(store, &key), position,
                               code_bytes_skip(code, position), &block));
    return block;
}

static void a_block_ends_at_a_branch_a_bad_byte_or_its_region(void **state)
{
    (void)state;
    /* nop; xor eax, eax; je 0; nop; no instruction */
    struct code_bytes code = CODE("\x90\x31\xc0\x74\xfb\x90\x06");
    struct block_store *store;
    assert_ok(block_store_create(&store));

    const struct block *loop = add_block(store, code, code.size, 0);
    assert_int_equal(loop->count, 3);
    assert_int_equal(block_distance(loop, EDGE_NEXT), 5);
    assert_int_equal(block_distance(loop, EDGE_TAKEN), 0);
    assert_ptr_equal(block_by_id(store, loop->id), loop);
    assert_ptr_equal(add_block(store, code, code.size, 0), loop);

    const struct block *after = add_block(store, code, code.size, 5);
    assert_int_equal(after->count, 1);
    assert_null(add_block(store, code, code.size, 6));

    /* The instruction that straddles the region's end is the last. */
    const struct block *cut = add_block(store, code, 2, 0);
    assert_int_equal(cut->size, 3);
    assert_int_equal(cut->kind, INSN_OTHER);

    block_link(store, loop, EDGE_TAKEN, after);
    block_link(store, loop, EDGE_TAKEN, cut);
    assert_null(block_follow(loop, EDGE_TAKEN));
    block_link(store, loop, EDGE_NEXT, after);
    assert_ptr_equal(block_follow(loop, EDGE_NEXT), after);
    block_store_destroy(store);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(branches_are_classified),
        cmocka_unit_test(newer_encodings_have_their_size),
        cmocka_unit_test(the_mode_decides),
        cmocka_unit_test(the_memo_says_what_the_disassembler_does),
        cmocka_unit_test(a_block_ends_at_a_branch_a_bad_byte_or_its_region),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

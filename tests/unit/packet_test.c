#include "packet/packet.h"
#include "support.h"

#define BYTES(literal) (const uint8_t *)(literal), sizeof(literal) - 1
#define PSB "\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82"

/* Worked out from the SDM's packet layouts. */
static const struct example {
    const uint8_t *bytes;
    size_t size;
    struct packet packet;
} examples[] = {
    {BYTES("\x00"), {.type = PACKET_PAD}},
    {BYTES(PSB), {.type = PACKET_PSB}},
    {BYTES("\x02\x23"), {.type = PACKET_PSBEND}},
    {BYTES("\x02\xf3"), {.type = PACKET_OVF}},
    {BYTES("\x02\x83"), {.type = PACKET_TRACESTOP}},
    {BYTES("\x06"), {PACKET_TNT, .tnt = {1, 1, false}}},
    {BYTES("\xd2"), {PACKET_TNT, .tnt = {0x29, 6, false}}},
    {BYTES("\x02\xa3\x01\x00\x00\x00\x00\xc0"), {PACKET_TNT, .tnt = {1ULL << 46 | 1, 47, true}}},
    {BYTES("\x2d\x34\x12"), {PACKET_TIP, .ip = {IP_UPDATE_16, 0x1234}}},
    {BYTES("\x51\x78\x56\x34\x12"), {PACKET_TIP_PGE, .ip = {IP_UPDATE_32, 0x12345678}}},
    {BYTES("\x01"), {PACKET_TIP_PGD, .ip = {IP_SUPPRESSED, 0}}},
    {BYTES("\x7d\1\2\3\4\5\xf6"), {PACKET_FUP, .ip = {IP_SIGN_EXTEND_48, 0xf60504030201}}},
    {BYTES("\x8d\1\2\3\4\5\6"), {PACKET_TIP, .ip = {IP_UPDATE_48, 0x060504030201}}},
    {BYTES("\xdd\1\2\3\4\5\6\7\10"), {PACKET_FUP, .ip = {IP_FULL, 0x0807060504030201}}},
    {BYTES("\x99\x05"), {PACKET_MODE_EXEC, .exec = {EXEC_MODE_64, true}}},
    {BYTES("\x99\x02"), {PACKET_MODE_EXEC, .exec = {EXEC_MODE_32, false}}},
    {BYTES("\x99\x21"), {PACKET_MODE_TSX, .tsx = {true, false}}},
    {BYTES("\x99\x22"), {PACKET_MODE_TSX, .tsx = {false, true}}},
    {BYTES("\x02\x43\x01\x23\x01\x00\x00\x00"), {PACKET_PIP, .pip = {0x123000, true}}},
    {BYTES("\x02\xc8\1\2\3\4\5"), {PACKET_VMCS, .value = 0x0504030201}},
    {BYTES("\x19\1\2\3\4\5\6\7"), {PACKET_TSC, .value = 0x07060504030201}},
    {BYTES("\x02\x73\x3c\xb2\x00\x30\x01"), {PACKET_TMA, .tma = {0xb23c, 0x130}}},
    {BYTES("\x59\xfe"), {PACKET_MTC, .value = 0xfe}},
    {BYTES("\xfb"), {PACKET_CYC, .value = 31}},
    {BYTES("\x0f\x03\x02"), {PACKET_CYC, .value = 1 | 1 << 5 | 1 << 12}},
    {BYTES("\x02\x03\x18\x00"), {PACKET_CBR, .value = 24}},
    {BYTES("\x02\xc3\x88\1\2\3\4\5\6\7\10"), {PACKET_MNT, .value = 0x0807060504030201}},
    {BYTES("\x02\x12\1\2\3\4"), {PACKET_PTWRITE, .ptwrite = {0x04030201, 4}}},
    {BYTES("\x02\xb2\1\0\0\0\0\0\0\2"),
     {PACKET_PTWRITE, .has_fup = true, .ptwrite = {2ULL << 56 | 1, 8}}},
    {BYTES("\x02\xc2\x20\0\0\0\1\0\0\0"), {PACKET_MWAIT, .value = 0x100000020}},
    {BYTES("\x02\x22\x80\x21"), {PACKET_PWRE, .value = 0x2180}},
    {BYTES("\x02\xe2"), {PACKET_EXSTOP, .has_fup = true}},
    {BYTES("\x02\xa2\x15\x01\0\0\0"), {PACKET_PWRX, .value = 0x115}},
    {BYTES("\x02\x63\x84"), {PACKET_BBP, .bbp = {4, 4}}},
    {BYTES("\x1c\1\2\3\4"), {PACKET_BIP, .bip = {0x04030201, 3, 4}}},
    {BYTES("\x02\x33"), {.type = PACKET_BEP}},
    {BYTES("\x02\x13\x81\x0e"), {PACKET_CFE, .has_fup = true, .cfe = {1, 14}}},
    {BYTES("\x02\x53\x02\1\0\0\0\0\0\0\0"), {PACKET_EVD, .evd = {1, 2}}},
    {BYTES("\xd9\xc0\x05\x34\x12"),
     {PACKET_TRIG, .has_fup = true, .trig = {0x1234, 5, true, false}}},
    {BYTES("\xd9\x20\x01"), {PACKET_TRIG, .trig = {0, 1, false, true}}},
};

static uint8_t item_size_of(const struct packet *packet)
{
    return packet->type == PACKET_BIP ? packet->bip.size : 0;
}

struct fields {
    uint64_t values[4];
};

static struct fields fields_of(const struct packet *p)
{
    switch (p->type) {
    case PACKET_TNT:
        return (struct fields){{p->tnt.bits, p->tnt.count, p->tnt.is_long}};
    case PACKET_TIP:
    case PACKET_TIP_PGE:
    case PACKET_TIP_PGD:
    case PACKET_FUP:
        return (struct fields){{p->ip.form, p->ip.payload}};
    case PACKET_MODE_EXEC:
        return (struct fields){{p->exec.mode, p->exec.interrupts_enabled}};
    case PACKET_MODE_TSX:
        return (struct fields){{p->tsx.in_transaction, p->tsx.aborted}};
    case PACKET_PIP:
        return (struct fields){{p->pip.cr3, p->pip.non_root}};
    case PACKET_TMA:
        return (struct fields){{p->tma.ctc, p->tma.fast_counter}};
    case PACKET_PTWRITE:
        return (struct fields){{p->ptwrite.payload, p->ptwrite.size}};
    case PACKET_BBP:
        return (struct fields){{p->bbp.type, p->bbp.item_size}};
    case PACKET_BIP:
        return (struct fields){{p->bip.value, p->bip.id, p->bip.size}};
    case PACKET_CFE:
        return (struct fields){{p->cfe.type, p->cfe.vector}};
    case PACKET_EVD:
        return (struct fields){{p->evd.payload, p->evd.type}};
    case PACKET_TRIG:
        return (struct fields){
            {p->trig.instructions, p->trig.triggers, p->trig.has_instructions, p->trig.multiple}};
    default:
        return (struct fields){{p->value}};
    }
}

static void assert_decodes_to(const uint8_t *bytes, size_t size, const struct packet *expected)
{
    struct packet actual;
    uint8_t item_size = item_size_of(expected);
    assert_int_equal(packet_decode(bytes, size, item_size, &actual), PACKET_OK);
    assert_int_equal(actual.type, expected->type);
    assert_int_equal(actual.size, size);
    assert_int_equal(actual.has_fup, expected->has_fup);
    struct fields got = fields_of(&actual);
    struct fields wanted = fields_of(expected);
    assert_memory_equal(&got, &wanted, sizeof(got));

    for (size_t cut = 0; cut < size; cut++)
        assert_int_equal(packet_decode(bytes, cut, item_size, &actual), PACKET_TRUNCATED);
}

static void known_bytes_decode_and_encode(void **state)
{
    (void)state;
    uint64_t types = 0;
    for (const struct example *example = examples; example < examples + ARRAY_SIZE(examples);
         example++) {
        uint8_t bytes[PACKET_MAX_SIZE];
        assert_decodes_to(example->bytes, example->size, &example->packet);
        assert_int_equal(packet_encode(&example->packet, bytes), example->size);
        assert_memory_equal(bytes, example->bytes, example->size);
        types |= 1ULL << example->packet.type;
    }
    assert_int_equal(types, (2ULL << PACKET_TRIG) - 1);
}

/* Random bytes after each example's opcode reach every type with every payload. */
static void whatever_decodes_survives_a_round_trip(void **state)
{
    (void)state;
    uint64_t seed = 1;
    uint64_t types = 0;
    for (int step = 0; step < 100000; step++) {
        const struct example *example = &examples[random_below(&seed, ARRAY_SIZE(examples))];
        uint8_t bytes[PACKET_MAX_SIZE];
        for (size_t i = 0; i < sizeof(bytes); i++)
            bytes[i] = (uint8_t)random_u64(&seed);
        memcpy(bytes, example->bytes, random_below(&seed, example->size + 1));

        struct packet packet;
        if (packet_decode(bytes, sizeof(bytes), (uint8_t)(step % 3 * 4), &packet) != PACKET_OK)
            continue;
        assert_decodes_to(bytes, packet_encode(&packet, bytes), &packet);
        types |= 1ULL << packet.type;
    }
    assert_int_equal(types, (2ULL << PACKET_TRIG) - 1);
}

static void reserved_encodings_are_invalid(void **state)
{
    (void)state;
    static const uint8_t reserved[][PACKET_MAX_SIZE] = {
        {0xad},
        {0xfd},
        {0x05},
        {0x39},
        {0x99, 0x03},
        {0x99, 0x23},
        {0x99, 0x40},
        {0x02, 0x00},
        {0x02, 0x52},
        {0x02, 0x82},
        {0x02, 0xc3, 0x00},
        {0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff, 0xff},
    };
    struct packet packet;
    for (size_t i = 0; i < ARRAY_SIZE(reserved); i++)
        assert_int_equal(packet_decode(reserved[i], PACKET_MAX_SIZE, 0, &packet), PACKET_INVALID);
}

static void addresses_compress_and_expand(void **state)
{
    (void)state;
    assert_int_equal(packet_ip_compress(0x401234, 0x40ffff).form, IP_UPDATE_16);
    assert_int_equal(packet_ip_compress(0x411234, 0x40ffff).form, IP_UPDATE_32);
    assert_int_equal(packet_ip_compress(0xffffffff81000000, 0x400000).form, IP_SIGN_EXTEND_48);
    assert_int_equal(packet_ip_compress(0x00ff000000000000, 0x400000).form, IP_FULL);

    uint64_t seed = 2;
    for (int step = 0; step < 10000; step++) {
        uint64_t last = random_u64(&seed);
        uint64_t ip = step % 2 ? last ^ random_bits(&seed, 64) : -random_bits(&seed, 64);
        assert_int_equal(packet_ip_expand(packet_ip_compress(ip, last), last), ip);
    }
}

static void a_psb_is_found_at_any_alignment(void **state)
{
    (void)state;
    for (size_t offset = 0; offset < 40; offset++) {
        uint8_t data[64] = {0};
        memcpy(data + offset, BYTES(PSB));
        assert_ptr_equal(packet_find_psb(data, sizeof(data)), data + offset);
        assert_ptr_equal(packet_find_psb(data, offset + PACKET_PSB_SIZE), data + offset);
        assert_null(packet_find_psb(data, offset + PACKET_PSB_SIZE - 1));
        assert_null(packet_find_psb(data + offset + 1, sizeof(data) - offset - 1));

        /* The packet before it may end in the same two bytes. */
        memcpy(data + offset + 2, BYTES(PSB));
        assert_ptr_equal(packet_find_psb(data, sizeof(data)), data + offset + 2);
    }
}

static void a_walk_tracks_blocks_and_resumes_after_damage(void **state)
{
    (void)state;
    static const enum packet_type expected[] = {
        PACKET_PSB, PACKET_BBP, PACKET_MTC, PACKET_BIP,
        PACKET_BEP, PACKET_TNT, PACKET_PSB, PACKET_PSBEND,
    };
    struct packet_iterator packets = packet_iterate(
        BYTES("\x06" PSB "\x02\x63\x84\x59\1\x1c\0\0\0\0\x02\x33\x1c\x05\x06" PSB "\x02\x23\x19"));
    struct packet packet = {0};
    for (size_t i = 0; i < ARRAY_SIZE(expected); i++) {
        assert_true(packet_next(&packets, &packet));
        assert_int_equal(packet.type, expected[i]);
    }
    assert_false(packet_next(&packets, &packet));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(known_bytes_decode_and_encode),
        cmocka_unit_test(whatever_decodes_survives_a_round_trip),
        cmocka_unit_test(reserved_encodings_are_invalid),
        cmocka_unit_test(addresses_compress_and_expand),
        cmocka_unit_test(a_psb_is_found_at_any_alignment),
        cmocka_unit_test(a_walk_tracks_blocks_and_resumes_after_damage),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}

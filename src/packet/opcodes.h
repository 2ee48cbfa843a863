/* The first bytes of each packet. */
#ifndef PTSCOPE_PACKET_OPCODES_H
#define PTSCOPE_PACKET_OPCODES_H

enum {
    OPCODE_PAD = 0x00,
    OPCODE_EXTENDED = 0x02,
    OPCODE_TSC = 0x19,
    OPCODE_MTC = 0x59,
    OPCODE_MODE = 0x99,
    OPCODE_TRIG = 0xd9,

    /* Bits 7:5 hold the ip_form. */
    OPCODE_IP_MASK = 0x1f,
    OPCODE_IP_FORM_SHIFT = 5,
    OPCODE_TIP_PGD = 0x01,
    OPCODE_TIP = 0x0d,
    OPCODE_TIP_PGE = 0x11,
    OPCODE_FUP = 0x1d,

    /* Bit 2 says that more bytes follow; bits 7:3 begin the count. */
    OPCODE_CYC = 0x03,
    OPCODE_CYC_MORE = 0x04,

    /* Only inside a block. Bits 7:3 hold the item's id. */
    OPCODE_BIP_MASK = 0x07,
    OPCODE_BIP = 0x04,
};

/* These are the values of the byte after OPCODE_EXTENDED. */
enum {
    EXTENDED_CBR = 0x03,
    EXTENDED_PTWRITE_4 = 0x12,
    EXTENDED_CFE = 0x13,
    EXTENDED_PWRE = 0x22,
    EXTENDED_PSBEND = 0x23,
    EXTENDED_PTWRITE_8 = 0x32,
    EXTENDED_BEP = 0x33,
    EXTENDED_PIP = 0x43,
    EXTENDED_EVD = 0x53,
    EXTENDED_EXSTOP = 0x62,
    EXTENDED_BBP = 0x63,
    EXTENDED_TMA = 0x73,
    EXTENDED_PSB = 0x82,
    EXTENDED_TRACESTOP = 0x83,
    EXTENDED_PWRX = 0xa2,
    EXTENDED_LONG_TNT = 0xa3,
    EXTENDED_MWAIT = 0xc2,
    EXTENDED_MNT = 0xc3,
    EXTENDED_VMCS = 0xc8,
    EXTENDED_OVF = 0xf3,
};

/* These are fields within payloads. */
enum {
    HAS_FUP_BIT = 0x80,
    MNT_THIRD_BYTE = 0x88,
    MODE_LEAF_SHIFT = 5,
    MODE_LEAF_EXEC = 0,
    MODE_LEAF_TSX = 1,
    MODE_EXEC_IF = 0x04,
    MODE_TSX_IN = 0x01,
    MODE_TSX_ABORT = 0x02,
    BBP_SMALL_ITEMS = 0x80,
    TRIG_HAS_INSTRUCTIONS = 0x40,
    TRIG_MULTIPLE = 0x20,
};

/* Either half of a PSB, as a little-endian value. */
#define PSB_HALF 0x8202820282028202ULL

#endif

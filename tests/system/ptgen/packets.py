"""Encodes Intel PT packets, as in the Intel SDM, volume 3, "Trace Packets and Data Types"."""

PAD = b"\x00"
PSB = b"\x02\x82" * 8
PSBEND = b"\x02\x23"
OVF = b"\x02\xf3"
TRACESTOP = b"\x02\x83"

TIP, TIP_PGE, TIP_PGD, FUP = 0x0d, 0x11, 0x01, 0x1d

SHORT_TNT_BITS, LONG_TNT_BITS = 6, 47

# The IPBytes field, and the size of the payload that each value announces.
UPDATE_16, UPDATE_32, SIGN_EXTEND_48, UPDATE_48, FULL = 1, 2, 3, 4, 6
IP_SIZES = {UPDATE_16: 2, UPDATE_32: 4, SIGN_EXTEND_48: 6, UPDATE_48: 6, FULL: 8}

BLOCK_TYPES = {"regs": 1, "basic": 4, "memory": 5, "lbr0": 8, "lbr1": 9, "lbr2": 10, "xmm": 16}
CFE_TYPES = {"intr": 1, "iret": 2, "smi": 3, "rsm": 4, "sipi": 5, "init": 6, "vmentry": 7,
             "vmexit": 8, "vmexit_intr": 9, "shutdown": 10, "uintr": 12, "uiret": 13}
EVD_TYPES = {"pfa": 0, "vmxq": 1, "vmxr": 2}


def low_bytes(value, size):
    return (value & ((1 << 8 * size) - 1)).to_bytes(size, "little")


def ip_forms(address, last_ip):
    """Every form that can stand for `address`, the shortest first. `last_ip` may be None."""
    def shares(bits):
        return last_ip is not None and address >> bits == last_ip >> bits

    fits = {UPDATE_16: shares(16), UPDATE_32: shares(32),
            SIGN_EXTEND_48: address >> 47 in (0, 0x1ffff), UPDATE_48: shares(48), FULL: True}
    return [form for form, possible in fits.items() if possible]


def ip(opcode, address=None, form=FULL):
    """A TIP, TIP.PGE, TIP.PGD or FUP. With no address, the IP is suppressed."""
    if address is None:
        return bytes([opcode])
    return bytes([opcode | form << 5]) + low_bytes(address, IP_SIZES[form])


def tnt(outcomes, long=False):
    """`outcomes` are true for taken, the oldest first."""
    bits = 1
    for taken in outcomes:
        bits = bits << 1 | bool(taken)
    if long or len(outcomes) > SHORT_TNT_BITS:
        return b"\x02\xa3" + bits.to_bytes(6, "little")
    return bytes([bits << 1])


def mode_exec(bits, interrupts_enabled=False):
    return bytes([0x99, {16: 0, 64: 1, 32: 2}[bits] | interrupts_enabled << 2])


def mode_tsx(in_transaction=False, aborted=False):
    return bytes([0x99, 0x20 | in_transaction | aborted << 1])


def pip(cr3, non_root=False):
    return b"\x02\x43" + low_bytes(cr3 >> 5 << 1 | non_root, 6)


def vmcs(address):
    return b"\x02\xc8" + low_bytes(address >> 12, 5)


def tsc(ticks):
    return b"\x19" + low_bytes(ticks, 7)


def tma(crystal, fast_counter):
    return b"\x02\x73" + low_bytes(crystal, 2) + b"\x00" + low_bytes(fast_counter & 0x1ff, 2)


def mtc(count):
    return b"\x59" + low_bytes(count, 1)


def cyc(cycles):
    rest = cycles >> 5
    encoded = [(cycles & 0x1f) << 3 | bool(rest) << 2 | 3]
    while rest:
        encoded.append((rest & 0x7f) << 1 | (rest > 0x7f))
        rest >>= 7
    return bytes(encoded)


def cbr(ratio):
    return bytes([0x02, 0x03, ratio, 0])


def mnt(payload):
    return b"\x02\xc3\x88" + low_bytes(payload, 8)


def ptwrite(payload, size=8, fup=False):
    return bytes([0x02, 0x12 | (size == 8) << 5 | fup << 7]) + low_bytes(payload, size)


def mwait(hints, extensions=0):
    return b"\x02\xc2" + low_bytes(hints, 4) + low_bytes(extensions, 4)


def pwre(state, substate=0, hardware=False):
    return bytes([0x02, 0x22, hardware << 7, state << 4 | substate])


def exstop(fup=False):
    return bytes([0x02, 0x62 | fup << 7])


def pwrx(last, deepest, reason):
    return bytes([0x02, 0xa2, last << 4 | deepest, reason, 0, 0, 0])


def block(kind, items, size=8):
    """A BBP, and a BIP for each entry of `items`, which maps ids to values."""
    begin = bytes([0x02, 0x63, (size == 4) << 7 | BLOCK_TYPES[kind]])
    return begin + b"".join(bytes([item << 3 | 4]) + low_bytes(value, size)
                            for item, value in items.items())


def bep(fup=False):
    return bytes([0x02, 0x33 | fup << 7])


def cfe(kind, vector=0, fup=False):
    return bytes([0x02, 0x13, fup << 7 | CFE_TYPES[kind], vector])


def evd(kind, payload):
    return bytes([0x02, 0x53, EVD_TYPES[kind]]) + low_bytes(payload, 8)


def trig(triggers, instructions=None, fup=False):
    counted = instructions is not None
    head = bytes([0xd9, fup << 7 | counted << 6, triggers])
    return head + low_bytes(instructions, 2) if counted else head

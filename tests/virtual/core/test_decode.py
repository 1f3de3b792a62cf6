"""The decoder against Capstone, over seeded random encodings."""

import random
import struct

import capstone
import pytest
from capstone import arm

from hil.virtual.core.decode import CORTEX_M3, CORTEX_M4, InstructionSet, decode, size_of
from hil.virtual.core.shared import FORWARDS, NO_REGISTER, READS, USES_FPU, WRITES, Kind

ARMV6_M = InstructionSet(thumb2=False)
DISASSEMBLER = capstone.Cs(capstone.CS_ARCH_ARM, capstone.CS_MODE_THUMB | capstone.CS_MODE_MCLASS)
DISASSEMBLER.detail = True
NUMBERS = {arm.ARM_REG_SP: 13, arm.ARM_REG_LR: 14, arm.ARM_REG_PC: 15, 0: NO_REGISTER}
NUMBERS |= {arm.ARM_REG_R0 + number: number for number in range(13)}
DSP = (
    "smlad smlsd smuad smusd smlab smlat smlaw smulb smult smulw smm smlalb smlalt smlald smlsld umaal pkh "
    "qadd qsub qd qasx qsax sadd ssub sasx ssax sh uadd usub uasx usax uh uq usad sel sxta uxta sxtb16 "
    "uxtb16 ssat16 usat16"
)


def samples():
    rng = random.Random(1)
    for _ in range(12_000):
        first = rng.choice(
            (rng.randrange(0xBF00), rng.randrange(0xE800, 0x10000), rng.randrange(0xF800, 0xFC00))
        )
        second = rng.getrandbits(16) & rng.choice((0xFFFF, 0xFF3F, 0xF03F)) | rng.choice((0, 0xF000))
        second = second if size_of(first) == 4 else 0
        for theirs in DISASSEMBLER.disasm(struct.pack("<HH", first, second), 0, 1):
            yield theirs, decode(first, second, CORTEX_M4), decode(first, second, CORTEX_M3)


def test_branch_offsets_agree_with_capstone():
    rng, checked = random.Random(2), 0
    for _ in range(2000):
        first = rng.choice((rng.randrange(0xD000, 0xE800), rng.randrange(0xF000, 0xF800)))
        second = rng.randrange(0x8000, 0x10000) if size_of(first) == 4 else 0
        for theirs in DISASSEMBLER.disasm(struct.pack("<HH", first, second), 1 << 27, 1):
            if arm.ARM_GRP_JUMP in theirs.groups and theirs.mnemonic not in ("blx", "bxj"):
                ours = decode(first, second, CORTEX_M3)
                assert ours.flags & FORWARDS, theirs
                assert (1 << 27) + 4 + ours.offset == theirs.operands[0].imm, theirs
                checked += 1
    assert checked > 1000


@pytest.mark.parametrize(
    ("first", "second", "lacking", "having"),
    [
        pytest.param(0xB100, 0, ARMV6_M, CORTEX_M3, id="cbz"),
        pytest.param(0xBF08, 0, ARMV6_M, CORTEX_M3, id="it"),
        pytest.param(0xF000, 0xB800, ARMV6_M, CORTEX_M3, id="b.w"),
        pytest.param(0xF8D0, 0x1000, ARMV6_M, CORTEX_M3, id="ldr.w"),
        pytest.param(0xE8D0, 0x1FAF, CORTEX_M4, CORTEX_M4._replace(v8=True), id="lda"),
        pytest.param(0xFE80, 0x0A81, CORTEX_M4, CORTEX_M4._replace(fpu=5), id="vmaxnm.f32"),
        pytest.param(0xEE31, 0x0B02, CORTEX_M4, CORTEX_M4._replace(double=True), id="vadd.f64"),
    ],
)
def test_an_instruction_is_undefined_on_a_core_that_lacks_it(first, second, lacking, having):
    assert decode(first, second, lacking).kind is Kind.UNDEFINED
    assert decode(first, second, having).kind is not Kind.UNDEFINED


def test_it_agrees_with_capstone():
    checked = {"address": 0, "dsp": 0, "result": 0}
    for theirs, on_m4, on_m3 in samples():
        name, text = theirs.mnemonic, f"{theirs.mnemonic} {theirs.op_str}"
        if on_m4.kind in (Kind.COPROCESSOR, Kind.UNDEFINED) or on_m4.flags & USES_FPU:
            continue
        assert (on_m3.kind is Kind.UNDEFINED) == name.startswith(tuple(DSP.split())), text
        checked["dsp"] += on_m3.kind is Kind.UNDEFINED
        if on_m4.kind is Kind.ALU and not name.startswith(("cmp", "cmn", "tst")) and "pc" not in text:
            assert on_m4.results >> NUMBERS[theirs.operands[0].reg] & 1, text
            checked["result"] += 1
        if (
            name.startswith(("ldr", "str"))
            and not theirs.op_str.startswith("pc")
            and "-0" not in text.replace("-0x", "")
        ):
            memory = next(operand for operand in theirs.operands if operand.type == arm.ARM_OP_MEM)
            offset = 0 if "]," in text else memory.mem.disp
            assert on_m4.flags & (READS | WRITES) == (READS if name[0] == "l" else WRITES), text
            assert (on_m4.base, on_m4.index_register) == (
                NUMBERS[memory.mem.base],
                NUMBERS[memory.mem.index],
            ), text
            assert (on_m4.offset, on_m4.shift) == (offset, memory.shift.value), text
            checked["address"] += 1
    assert min(checked.values()) > 200

"""Thumb encodings, sorted only as far as timing and the core's rules need (ARMv7-M ARM, A5 and A6)."""

from functools import cache
from typing import NamedTuple

from hil.virtual.core.shared import (
    ACCUMULATES,
    ALIGNED,
    ENDS_WAITING,
    FOLDS_IT,
    FOLLOWS_LOAD,
    FORWARDS,
    IS_SIMPLE,
    IS_SPECIAL,
    JUMPS,
    LR,
    NO_REGISTER,
    PC,
    READS,
    SIGNED,
    SP,
    USES_FPU,
    WRITES,
    Kind,
)


class InstructionSet(NamedTuple):
    """The optional parts of the architecture that a core has."""

    thumb2: bool = True  # False for ARMv6-M
    dsp: bool = False  # such a core also multiplies in one cycle
    fpu: int = 0  # 4 for FPv4, 5 for FPv5
    double: bool = False
    v8: bool = False


CORTEX_M3 = InstructionSet()
CORTEX_M4 = InstructionSet(dsp=True, fpu=4)


class Instruction(NamedTuple):
    """As instruction_t in native/core.h.

    A divide or a long multiply has its operands in base and index, and the M3's MLA its addend in base.
    """

    kind: Kind = Kind.OTHER
    flags: int = 0
    cycles: int = 1
    results: int = 0
    stored: int = 0
    late_results: int = 0
    base: int = NO_REGISTER
    index_register: int = NO_REGISTER
    shift: int = 0
    offset: int = 0
    span: int = 0  # bytes moved; for IT, the instructions that it covers
    fp_operands: int = 0
    fp_results: int = 0


_PLAIN = Instruction()
_SETS_FLAGS = Instruction(Kind.ALU)
_UNDEFINED = Instruction(Kind.UNDEFINED)
_BRANCH = Instruction(flags=JUMPS | FORWARDS)
_BRANCH_TO_REGISTER = Instruction(flags=JUMPS)
_SPECIAL_KINDS = {Kind.IF_THEN, Kind.DIVIDE, Kind.SET_MASK, Kind.HINT, Kind.UNDEFINED, Kind.COPROCESSOR}


def size_of(first: int) -> int:
    return 4 if first >= 0xE800 else 2


@cache
def decode(first: int, second: int, isa: InstructionSet) -> Instruction:
    instruction = _decode(first, second, isa)
    if instruction.kind in (Kind.ALU, Kind.COMPARE) and instruction.cycles == 1:
        return instruction._replace(flags=instruction.flags | IS_SIMPLE)
    if instruction.kind in _SPECIAL_KINDS or instruction.flags & (JUMPS | USES_FPU):
        return instruction._replace(flags=instruction.flags | IS_SPECIAL)
    return instruction


def _decode(first: int, second: int, isa: InstructionSet) -> Instruction:
    if not isa.thumb2 and not _is_in_v6m(first, second):
        return _UNDEFINED
    if size_of(first) == 2:
        narrow = _narrow(first)
        folds = narrow.kind in (Kind.ALU, Kind.COMPARE, Kind.NOP)
        is_multiply = first & 0xFFC0 == 0x4340
        return narrow._replace(flags=narrow.flags | FOLDS_IT) if folds and not is_multiply else narrow
    if first & 0xEC00 == 0xEC00:
        is_fpu = isa.fpu and second & 0x0E00 == 0x0A00
        return _floating_point(first, second, isa) if is_fpu else Instruction(Kind.COPROCESSOR)
    if first & 0xFE00 == 0xE800:
        return _dual_or_exclusive(first, second, isa) if first & 0x40 else _wide_multiple(first, second)
    if first & 0xFE00 == 0xF800:
        return _wide_single(first, second, isa)
    if first & 0xF800 == 0xF000 and second & 0x8000:
        return _branch_or_control(first, second)
    if _is_dsp(first, second) and not isa.dsp:
        return _UNDEFINED
    if first & 0xFF00 == 0xFB00:
        return _multiply_or_divide(first, second, isa.dsp)
    result = second >> 8 & 15
    if result == PC and first & 0xFBF0 == 0xF1B0:
        return Instruction(Kind.COMPARE, offset=_modified_immediate(first, second))
    return _PLAIN if result == PC else _alu(result)  # any comparison names PC as its result


def _is_in_v6m(first: int, second: int) -> bool:
    """ARMv6-M has no IT, CBZ or CBNZ. Its only 32-bit instructions are BL, MSR, MRS and the barriers."""
    if size_of(first) == 2:
        return first & 0xF500 != 0xB100 and not (first >> 8 == 0xBF and first & 15)
    if second & 0xD000 == 0xD000:
        return first & 0xF800 == 0xF000
    is_barrier = first == 0xF3BF and second >> 4 & 15 in (4, 5, 6)
    return second & 0xD000 == 0x8000 and (first & 0xFFE0 in (0xF380, 0xF3E0) or is_barrier)


def _modified_immediate(first: int, second: int) -> int:
    rotation, byte = (first >> 10 & 1) << 4 | (second >> 12 & 7) << 1 | second >> 7 & 1, second & 0xFF
    if rotation < 8:
        return byte * (1, 0x0001_0001, 0x0100_0100, 0x0101_0101)[rotation >> 1]
    return (byte | 0x80) << 32 - rotation


def _alu(result: int) -> Instruction:
    return Instruction(Kind.ALU, results=1 << result, late_results=1 << result)


def _single(
    loads: int, span: int, data: int, base: int, offset: int = 0, index: int = NO_REGISTER, shift: int = 0
) -> Instruction:
    access = Instruction(base=base, index_register=index, shift=shift, offset=offset, span=span)
    if not loads:
        store = access._replace(kind=Kind.STORE, flags=WRITES | FOLLOWS_LOAD, stored=1 << data)
        return store if index == NO_REGISTER else store._replace(flags=store.flags | ENDS_WAITING, cycles=2)
    if data == PC:
        return access._replace(kind=Kind.BLOCK_TRANSFER, flags=READS | JUMPS, cycles=2)
    return access._replace(
        kind=Kind.LOAD, flags=READS | FOLLOWS_LOAD | ENDS_WAITING, cycles=2, results=1 << data
    )


def _block(loads: int, words: int, base: int, offset: int) -> Instruction:
    flags = ALIGNED | (READS if loads else WRITES)
    return Instruction(Kind.BLOCK_TRANSFER, flags, 1 + words, base=base, offset=offset, span=4 * words)


def _with_registers(block: Instruction, registers: int, last: int, writes_back: bool) -> Instruction:
    """Adds the registers that a block transfer moves. Writing the base back delays the last one loaded."""
    if block.flags & WRITES:
        return block._replace(stored=registers & ~(1 << PC), results=writes_back << block.base)
    return block._replace(results=registers | writes_back << block.base, late_results=writes_back << last)


def _multiple(
    loads: int, registers: int, base: int, writes_back: bool, descends: bool = False
) -> Instruction:
    words = registers.bit_count()
    if words == 0:
        return _UNDEFINED
    block = _block(loads, words, base, -4 * words if descends else 0)
    if loads and registers >> PC:
        return block._replace(flags=block.flags | JUMPS)
    return _with_registers(block, registers, registers.bit_length() - 1, writes_back)


def _narrow(half: int) -> Instruction:
    low, high = half & 7, half >> 8 & 7
    if half < 0x2000:
        return _alu(low)
    if half < 0x4000:
        return Instruction(Kind.COMPARE, offset=half & 0xFF) if half >> 11 == 0b00101 else _alu(high)
    if half < 0x4400:
        return _SETS_FLAGS if half >> 6 & 15 in (8, 10, 11) else _alu(low)  # TST, CMP, CMN
    if half < 0x4800:
        result = low | half >> 4 & 8
        if high & 3 == 1:  # CMP
            return _SETS_FLAGS
        if half in (0x4770, 0x47F0, 0x46F7):  # BX LR, BLX LR, MOV PC, LR
            return _BRANCH._replace(base=LR)
        if high & 3 == 0 and result == PC:  # ADD
            return _BRANCH_TO_REGISTER._replace(cycles=2)
        return _BRANCH_TO_REGISTER if high & 3 == 3 or result == PC else _alu(result)
    if half < 0xA000:
        return _narrow_single(half)
    if half < 0xB000:
        return _alu(high)
    if half < 0xC000:
        return _narrow_miscellaneous(half)
    if half < 0xD000:
        return _multiple(half & 0x800, half & 0xFF, high, True)
    if half < 0xE000:
        if half >= 0xDE00:
            return _UNDEFINED if half >> 8 == 0xDE else _PLAIN  # SVC
        return _conditional_branch(_signed(half << 1, 9))
    return _BRANCH._replace(offset=_signed(half << 1, 12))


def _signed(value: int, bits: int) -> int:
    """The low bits of the value, as a two's complement number."""
    return (value + (1 << bits - 1)) % (1 << bits) - (1 << bits - 1)


def _conditional_branch(offset: int) -> Instruction:
    """Decodes a conditional branch. The next address shows whether it was taken."""
    return Instruction(flags=FORWARDS, offset=offset)


def _narrow_single(half: int) -> Instruction:
    data, base, loads = half & 7, half >> 3 & 7, half & 0x800
    if half < 0x5000 or half >= 0x9000:
        return _single(loads, 4, half >> 8 & 7, PC if half < 0x5000 else SP, 4 * (half & 0xFF))
    if half < 0x6000:
        operation = half >> 9 & 7
        return _single(operation >= 3, (4, 2, 1, 1, 4, 2, 1, 2)[operation], data, base, index=half >> 6 & 7)
    span = {6: 4, 7: 1, 8: 2}[half >> 12]
    return _single(loads, span, data, base, span * (half >> 6 & 31))


def _narrow_miscellaneous(half: int) -> Instruction:
    match half >> 8:
        case 0xB0:
            return _alu(SP)
        case 0xB2 | 0xBA:
            return _alu(half & 7)
        case 0xB4 | 0xB5:
            return _multiple(False, half & 0xFF | (half >> 8 & 1) << LR, SP, True, descends=True)
        case 0xBC | 0xBD:
            return _multiple(True, half & 0xFF | (half >> 8 & 1) << PC, SP, True)
        case 0xB6:
            return Instruction(Kind.SET_MASK)
        case 0xBF if half & 15:
            return Instruction(Kind.IF_THEN, span=5 - (half & -half).bit_length())
        case 0xBF:
            return _hint(half >> 4 & 15)
    return _PLAIN


def _hint(number: int) -> Instruction:
    """YIELD, WFE and WFI end Unicorn's run; `offset` says which it was."""
    return Instruction(Kind.HINT, offset=number) if 1 <= number <= 3 else Instruction(Kind.NOP)


def _wide_multiple(first: int, second: int) -> Instruction:
    return _multiple(first & 0x10, second, first & 15, bool(first & 0x20), descends=bool(first & 0x100))


def _dual_or_exclusive(first: int, second: int, isa: InstructionSet) -> Instruction:
    loads, base, data, offset = first & 0x10, first & 15, second >> 12, 4 * (second & 0xFF)
    if first & 0x120:  # LDRD, STRD
        offset = 0 if not first & 0x100 else offset if first & 0x80 else -offset
        last, writes_back = second >> 8 & 15, bool(first & 0x20)
        block = _block(loads, 2, base, offset)
        return _with_registers(block, 1 << data | 1 << last, last, writes_back)
    if first & 0x80 and second & 0x80 and not isa.v8:  # LDA, STL and their exclusive forms
        return _UNDEFINED
    if not first & 0x80 and not loads and data == PC:  # TT
        return _alu(second >> 8 & 15) if isa.v8 else _UNDEFINED
    span = min(4, 1 << (second >> 4 & 3)) if first & 0x80 else 4
    if first & 0x80 and second & 0xE0 == 0:  # TBB, TBH
        return _single(True, span, PC, base, index=second & 15, shift=span - 1)._replace(cycles=3)
    exclusive = _single(loads, span, data, base, 0 if first & 0x80 else offset)
    return exclusive._replace(flags=exclusive.flags | ALIGNED | ENDS_WAITING, cycles=2)


def _wide_single(first: int, second: int, isa: InstructionSet) -> Instruction:
    loads, span, base, data = first & 0x10, 1 << (first >> 5 & 3), first & 15, second >> 12
    if span == 8 or (not loads and PC in (base, data)):
        return _UNDEFINED
    if data == PC and span < 4:  # PLD, PLI
        return _PLAIN
    if first & 0x80 or base == PC:
        return _single(loads, span, data, base, second & 0xFFF if first & 0x80 else -(second & 0xFFF))
    if not second & 0x800:
        return _single(loads, span, data, base, index=second & 15, shift=second >> 4 & 3)
    offset = second & 0xFF if second & 0x200 else -(second & 0xFF)
    access = _single(loads, span, data, base, offset if second & 0x400 else 0)
    if not second & 0x100:
        return access
    # It writes the base back. Only the M4 can overlap that with a load.
    return access._replace(
        flags=access.flags if isa.dsp else access.flags & ~FOLLOWS_LOAD,
        results=access.results | 1 << base,
        late_results=access.results if loads else 1 << base,
    )


def _branch_or_control(first: int, second: int) -> Instruction:
    sign, j1, j2, low = first >> 10 & 1, second >> 13 & 1, second >> 11 & 1, (second & 0x7FF) << 1
    if second & 0x1000:  # B, BL
        high = sign << 2 | (1 ^ sign ^ j1) << 1 | 1 ^ sign ^ j2
        return _BRANCH._replace(offset=_signed(high << 22 | (first & 0x3FF) << 12 | low, 25))
    if second & 0x4000:  # BLX to Arm state does not exist here
        return _UNDEFINED
    if first & 0x380 != 0x380:
        return _conditional_branch(_signed(sign << 20 | j2 << 19 | j1 << 18 | (first & 0x3F) << 12 | low, 21))
    if first & 0xFFE0 == 0xF380:
        return Instruction(Kind.SET_MASK, cycles=2)
    if first & 0xFFE0 == 0xF3E0:  # MRS
        return _alu(second >> 8 & 15)
    if first == 0xF3AF:
        return _hint(second & 0xFF)
    if first == 0xF3BF and second & 0xF0 == 0x60:  # ISB
        return _BRANCH_TO_REGISTER
    return _PLAIN


def _is_dsp(first: int, second: int) -> bool:
    operation, variant = first >> 4 & 15, second >> 4 & 15
    if first >> 8 == 0xFA:
        if operation < 8:  # extends that add, or work on two halves
            return variant >= 8 and (first & 15 != PC or operation in (2, 3))
        return variant < 8 or operation in (8, 10)  # parallel and saturating arithmetic, SEL
    if first >> 8 == 0xFB:
        return 0 < operation < 8 or (operation >= 12 and variant != 0)
    saturates_halves = first & 0xFB70 == 0xF320 and second & 0x70C0 == 0
    return saturates_halves or first & 0xFFF0 == 0xEAC0  # PKHBT, PKHTB


def _multiply_or_divide(first: int, second: int, one_cycle: bool) -> Instruction:
    operation, high, low = first >> 4 & 15, second >> 8 & 15, second >> 12
    if operation < 8:
        if one_cycle or low == PC:
            return _alu(high)
        adds_late = not second & 0x10 and low not in (first & 15, second & 15)
        return _alu(high)._replace(cycles=2, base=low if adds_late else NO_REGISTER)
    if PC in (first & 15, second & 15):
        return _UNDEFINED
    flags = (0 if operation & 2 else SIGNED) | (ACCUMULATES if operation & 4 else 0)
    if operation in (9, 11):
        return Instruction(
            Kind.DIVIDE,
            flags,
            results=1 << high,
            late_results=1 << high,
            base=first & 15,
            index_register=second & 15,
        )
    if one_cycle:
        return Instruction(Kind.ALU, results=1 << high | 1 << low, late_results=1 << high | 1 << low)
    return Instruction(
        Kind.LONG_MULTIPLY,
        flags,
        results=1 << high | 1 << low,
        late_results=1 << high,
        base=first & 15,
        index_register=second & 15,
    )


def _floating_point(first: int, second: int, isa: InstructionSet) -> Instruction:
    lacks_precision = second & 0x100 and not isa.double
    if first & 0x1000:  # added by FPv5
        instruction = _UNDEFINED if isa.fpu < 5 or lacks_precision else _PLAIN
    elif first & 0x0200 == 0:
        instruction = _fp_transfer(first, second)
    elif second & 0x10:  # VMOV with one core register, VMRS, VMSR
        source = 1 << (2 * (first & 15) + (second >> 7 & 1))
        instruction = Instruction(fp_operands=source if first & 0xF0 == 0x10 else 0)
    else:
        instruction = _UNDEFINED if lacks_precision else _fp_operation(first, second)
    return instruction._replace(flags=instruction.flags | USES_FPU)


def _fp_transfer(first: int, second: int) -> Instruction:
    loads, doubles = first & 0x10, second >> 8 & 1
    if first & 0x1E0 == 0x040:  # VMOV with two core registers
        lowest = 2 * (second & 15) + (0 if doubles else second >> 5 & 1)
        return Instruction(cycles=2, fp_operands=3 << lowest if loads else 0)
    single = first & 0x120 == 0x100
    words = 1 + doubles if single else second & 0xFF
    offset = 4 * (second & 0xFF)
    block = _block(loads, words, first & 15, -offset if not first & 0x80 else offset if single else 0)
    lowest = 2 * (second >> 12) + (0 if doubles else first >> 6 & 1)
    return block._replace(fp_operands=0 if loads else 1 << lowest)


def _fp_operation(first: int, second: int) -> Instruction:
    result = 1 << (2 * (second >> 12) + (first >> 6 & 1))
    left = 1 << (2 * (first & 15) + (second >> 7 & 1))
    right = 1 << (2 * (second & 15) + (second >> 5 & 1))
    operation = first >> 4 & 0b1011
    if operation == 0b1000:
        return Instruction(Kind.FP_DIVIDE, fp_operands=left | right)
    if operation != 0b1011:  # a multiply-accumulate reads its addend late, so that is no operand here
        cycles = 1 if operation in (2, 3) else 3
        return Instruction(Kind.FP_ARITHMETIC, cycles=cycles, fp_operands=left | right, fp_results=result)
    variant = first & 15
    if not second & 0x40:  # VMOV of a constant
        return _PLAIN
    if variant == 1 and second & 0x80:  # VSQRT
        return Instruction(Kind.FP_DIVIDE, fp_operands=right)
    if variant < 2:  # VMOV, VABS, VNEG
        return Instruction(fp_operands=right)
    if variant in (4, 5):  # VCMP with a register or with zero
        return Instruction(fp_operands=result | (right if variant == 4 else 0))
    in_place = variant & 0b1010 == 0b1010  # VCVT to or from fixed point
    return Instruction(Kind.FP_ARITHMETIC, fp_operands=result if in_place else right, fp_results=result)

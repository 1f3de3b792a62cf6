"""Why a core stopped and where, in words: a fault, a stack overflow, a lockup, or none of those."""

from dataclasses import dataclass, replace
from typing import Literal

from hil.elf.file import Elf
from hil.probe.connection import Device
from hil.probe.unwind import LR, PC, Stack, StackFrame
from hil.target.board import CCM_BASE, RAM_BASE

# ARMv7-M Architecture Reference Manual, B3.2.15 to B3.2.18.
CFSR = 0xE000_ED28
HFSR = 0xE000_ED2C
MMFAR = 0xE000_ED34
BFAR = 0xE000_ED38
_MMARVALID = 1 << 7
_BFARVALID = 1 << 15
_IMPRECISERR = 1 << 10
_STACKING_FAILED = 1 << 4 | 1 << 12  # MSTKERR, STKERR

_CFSR_CAUSES = {
    0: "a jump to memory that may not be executed (IACCVIOL)",
    1: "an access that the MPU forbids (DACCVIOL)",
    3: "an MPU fault on return from an exception (MUNSTKERR)",
    4: "an MPU fault while stacking for an exception (MSTKERR)",
    5: "an MPU fault while saving the FPU's registers (MLSPERR)",
    8: "a jump to an address with no memory (IBUSERR)",
    9: "a bus error on a data access (PRECISERR)",
    10: "a bus error on a buffered write (IMPRECISERR)",
    11: "a bus error on return from an exception (UNSTKERR)",
    12: "a bus error while stacking for an exception (STKERR)",
    13: "a bus error while saving the FPU's registers (LSPERR)",
    16: "an undefined instruction (UNDEFINSTR)",
    17: "a jump to an address without the Thumb bit, such as a null function pointer (INVSTATE)",
    18: "a bad return from an exception (INVPC)",
    19: "a floating-point instruction with the FPU off or absent (NOCP)",
    20: "a stack pointer below its limit register (STKOF)",
    24: "an unaligned access (UNALIGNED)",
    25: "a division by zero (DIVBYZERO)",
}
_HFSR_CAUSES = {
    1: "a bus error while reading the vector table (VECTTBL)",
    31: "a breakpoint with no debugger attached (DEBUGEVT)",
}
_M0_CAUSES = "no cause, as on every Cortex-M0 (likely an unaligned access, a bad address or instruction)"
_FAULTS = {3: "HardFault", 4: "MemManage fault", 5: "BusFault", 6: "UsageFault"}
_IPSR = 0x1FF
_LOCKUP_PCS = (0xEFFF_FFFE, 0xFFFF_FFFE)

# Ours, then those of CMSIS's and of other common linker scripts.
_STACK_SYMBOLS = (
    ("hil_stack_bottom", "hil_stack_top"),
    ("__StackLimit", "__StackTop"),
    ("_sstack", "_estack"),
)
_OVERRUN_REACH = 1 << 20  # an SP further below the stack than this is corrupt, not overflowed


@dataclass(frozen=True)
class CoreStop:
    kind: Literal["fault", "stack-overflow", "lockup", "halted"]
    text: str
    function: str | None
    pc: int


def describe_stop(device: Device, elf: Elf) -> CoreStop:
    """Says why and where the core stopped. Halts it first if it runs."""
    stop = _describe(device, elf)
    damage = device.ram_image_damage() if stop.kind != "halted" else None
    return replace(stop, text=f"{stop.text} {damage}") if damage else stop


def _describe(device: Device, elf: Elf) -> CoreStop:
    status = device.status()  # before halting, which ends a lockup
    if not status.halted:
        device.halt()
    stack = Stack(device, elf)
    exception = device.read_register("xpsr") & _IPSR
    locked_up = status.locked_up or (stack.top.pc in _LOCKUP_PCS and stack.top.registers[LR] != 0xFFFF_FFFF)
    if not locked_up and exception not in _FAULTS:
        inside = f", in the handler of exception {exception}" if exception else ""
        text = f"The core is in {_whereabouts(stack, stack.top, elf)}{inside}."
        return CoreStop("halted", text, elf.function_at(stack.top.pc), stack.top.pc)
    has_status = device.slot.board.chip.core.has_fault_status
    cfsr = device.read32(CFSR) if has_status else 0
    frame = None if cfsr & _STACKING_FAILED or locked_up else stack.interrupted()
    if overflow := _stack_overflow(stack, frame, elf, stacking_failed=bool(cfsr & _STACKING_FAILED)):
        return overflow
    causes = _causes(device, cfsr) if has_status else _M0_CAUSES
    if locked_up:
        text = f"Lockup: the core met a fault that it could not handle. Its fault registers show {causes}."
        return CoreStop("lockup", text, None, stack.top.pc)
    return _fault(f"{_FAULTS[exception]}: {causes}", stack, frame, elf, imprecise=bool(cfsr & _IMPRECISERR))


def _fault(what: str, stack: Stack, frame: StackFrame | None, elf: Elf, *, imprecise: bool) -> CoreStop:
    if frame is None:
        text = f"{what}. The stack, at 0x{stack.stack_pointer_in_use():08X}, does not say where."
        return CoreStop("fault", text, None, stack.top.pc)
    function = elf.function_at(frame.pc)
    # After a jump to a bad address, the caller is to blame.
    if function is None and (caller := stack.caller(frame)):
        function = elf.function_at(caller.pc)
    where = _whereabouts(stack, frame, elf)
    late = " The write itself was a few instructions earlier." if imprecise else ""
    preposition = "in" if elf.function_at(frame.pc) else "at"
    return CoreStop("fault", f"{what}, {preposition} {where}.{late}", function, frame.registers[PC])


def _whereabouts(stack: Stack, frame: StackFrame, elf: Elf) -> str:
    caller = stack.caller(frame)
    if caller is None or elf.function_at(caller.pc) is None:
        return elf.locate(frame.pc)
    return f"{elf.locate(frame.pc)}, called from {elf.locate(caller.pc)}"


def _causes(device: Device, cfsr: int) -> str:
    hfsr = device.read32(HFSR)
    causes = [cause for bit, cause in _CFSR_CAUSES.items() if cfsr >> bit & 1]
    causes += [cause for bit, cause in _HFSR_CAUSES.items() if hfsr >> bit & 1]
    text = " and ".join(causes) or f"no cause (CFSR 0x{cfsr:08X}, HFSR 0x{hfsr:08X})"
    if cfsr & (_BFARVALID | _MMARVALID):
        text += f" to address 0x{device.read32(BFAR if cfsr & _BFARVALID else MMFAR):08X}"
    return text


def _stack_overflow(
    stack: Stack, frame: StackFrame | None, elf: Elf, *, stacking_failed: bool
) -> CoreStop | None:
    sp = frame.sp if frame else stack.stack_pointer_in_use()
    bottom, size = _stack_bounds(elf, sp, on_main_stack=stack.stack_pointer_in_use() == stack.top.sp)
    below = 0 < bottom - sp <= _OVERRUN_REACH
    # A push that runs off the bottom faults before SP moves, so SP may still be just inside.
    if not below and not (stacking_failed and 0 <= sp - bottom < 0x100):
        return None
    extent = f"the stack of {size:,} bytes" if size else "the stack"
    text = f"Stack overflow: {extent} ends at 0x{bottom:08X}, and SP reached 0x{sp:08X}"
    if frame:
        text += f" in {_whereabouts(stack, frame, elf)}."
        return CoreStop("stack-overflow", text, elf.function_at(frame.pc), frame.pc)
    call = stack.deepest_call(bottom)
    if call is None:
        return CoreStop("stack-overflow", f"{text}.", None, stack.top.pc)
    text += f". The deepest call still on the stack was made by {elf.locate(call)}."
    return CoreStop("stack-overflow", text, elf.function_at(call), call)


def _stack_bounds(elf: Elf, sp: int, *, on_main_stack: bool) -> tuple[int, int | None]:
    """The lowest address and size of the stack. Where no symbols tell, it ends with the memory."""
    for bottom_name, top_name in _STACK_SYMBOLS if on_main_stack else ():
        bottom, top = elf.symbol(bottom_name), elf.symbol(top_name)
        if bottom and top:
            return bottom.address, top.address - bottom.address
    return (CCM_BASE if abs(sp - CCM_BASE) < abs(sp - RAM_BASE) else RAM_BASE), None

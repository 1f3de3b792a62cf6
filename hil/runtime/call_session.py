"""Calling f(input, output) of the user's own image through the debugger, once for each window."""

from __future__ import annotations

import struct
import time
from dataclasses import asdict
from typing import TYPE_CHECKING

import numpy as np

from hil.elf.file import Elf
from hil.errors import RigError
from hil.link.batch import Batch, Windows, as_bytes
from hil.link.link import LinkError
from hil.link.messages import Progress
from hil.link.watch import DWT_CYCCNT, CoreStopped, CoreWatch, Expectation
from hil.probe.clock_tree import read_clock_tree
from hil.probe.connection import Device
from hil.runtime.runtime import UNKNOWN_MACS, cycle_budget
from hil.runtime.session import Conditions, Session
from hil.spec import Form, LinkName
from hil.target.board import RAM_BASE

if TYPE_CHECKING:
    from hil.runtime.user_elf import UserElf

_DHCSR, _DEMCR, _DWT_CTRL = 0xE000_EDF0, 0xE000_EDFC, 0xE000_1000
_HALT, _TRCENA, _CYCCNTENA = 0xA05F_0003, 1 << 24, 1
_THUMB = 1 << 24
_SYST_CSR, _SYST_RVR, _SYST_CVR = 0xE000_E010, 0xE000_E014, 0xE000_E018
_SYST_ENABLE, _SYST_CLKSOURCE, _SYST_MAX = 1, 4, 0xFF_FFFF
_SYST_DIVIDER = 8  # of the core clock, without CLKSOURCE
_MOST_DRIFT_CYCLES = 32

# The core reads the counter itself, since halting and resuming cost an undocumented number of cycles. The
# stub's state is in r4-r11, which the function must preserve, so a call costs the probe no register access.
_STUB = struct.pack(
    "<28H",
    0x2000,  # movs r0, #0
    0x6020,  # str  r0, [r4]        CYCCNT = 0
    *(0x465B, 0x6822, 0x681B),  # mov r3, r11; ldr r2, [r4]; ldr r3, [r3]
    *(0x60BA, 0x60FB),  # str r2, [r7, #8]; str r3, [r7, #12]     CYCCNT and SysTick, before
    0x4630,  # mov  r0, r6          input
    0x4651,  # mov  r1, r10         output
    0x6822,  # ldr  r2, [r4]
    0x607A,  # str  r2, [r7, #4]    start
    0x47A8,  # blx  r5
    0x6821,  # ldr  r1, [r4]
    0x6039,  # str  r1, [r7]        end
    *(0x465B, 0x6822, 0x681B),
    *(0x613A, 0x617B),  # str r2, [r7, #16]; str r3, [r7, #20]    and after
    *(0xF8C8, 0x9000),  # str.w r9, [r8]   halt
    *(0xF3BF, 0x8F4F),  # dsb
    *(0xF3BF, 0x8F6F),  # isb
    0xE7E5,  # b    back to the first
    0x4770,  # bx   lr              an empty function, to find what the stub itself costs
    0xBF00,  # nop
)
_EMPTY_FUNCTION = len(_STUB) - 4
_COUNTS = struct.Struct("<6I")
_NOT_RETURNED = b"\xff" * _COUNTS.size  # where the stub stores its counts
_GUARD_BYTES = 32
_LEAST_STACK_BYTES = 256
_BATCH_WINDOWS = 32


class CallSession(Session):
    def __init__(self, device: Device, runtime: UserElf) -> None:
        super().__init__(device, [runtime.model.name] if runtime.model.has_state else [])
        self._runtime = runtime
        self._elf = Elf(runtime.image.elf)
        model = runtime.model
        self._input_bytes = _padded(model.input_size * (4 if runtime.form == "float" else 1))
        self._output_bytes = _padded(model.output_size + _GUARD_BYTES)
        macs = model.graph.macs if model.graph else UNKNOWN_MACS
        self._budget = cycle_budget(macs, model.input_size, 0, optimize="0" if macs < UNKNOWN_MACS else "2")
        self._input: int | None = None  # its address; None until the image is stopped at main
        self._overhead: int | None = None  # None when the counter is dead
        self._call_s = 0.0
        self._cycles_per_tick, self._tick_period = 1, _SYST_MAX + 1
        self._counter_disturbed = False

    def restart(self) -> None:
        self._input = None

    def _conditions(self, link: LinkName) -> Conditions:
        self._ready()
        chip = self.device.identity
        return Conditions(chip.dev_id, chip.rev_id, chip.uid.hex(), **asdict(read_clock_tree(self.device)))

    def _batch_limits(self, model: str, form: Form) -> tuple[int, int]:
        return 1, _BATCH_WINDOWS

    def _run(self, model: str, windows: Windows, link: LinkName, fill: int) -> Batch:
        address, self._input = self._ready(), None  # after any trouble, start again
        calls = [self._call(address, as_bytes(window), fill, index) for index, window in enumerate(windows)]
        self._input = address
        size = self._runtime.model.output_size
        written = np.array([np.frombuffer(output, np.int8) for _, output in calls])
        overwriting = np.flatnonzero((written[:, size:].view(np.uint8) != fill).any(axis=1))
        cycles = np.array([cycles for cycles, _ in calls]) - (self._overhead or 0)
        return Batch(
            outputs=written[:, :size],
            classes=self._runtime.model.class_rule.classes(written[:, :size]),
            cycles=None
            if self._overhead is None or self._counter_disturbed
            else cycles.clip(0).astype(np.uint32),
            payload_bytes=windows.nbytes + len(windows) * (size + 4),
            overwriting_window=int(overwriting[0]) if len(overwriting) else None,
            counter_disturbed=self._counter_disturbed,
        )

    def _ready(self) -> int:
        if self._input is None:
            self._reach_main()
            self._input = self._install_stub()
        return self._input

    def _reach_main(self) -> None:
        device, main = self.device, self._runtime.main
        device.reset_and_halt()
        self._enable_counter()
        with device.rig_errors():
            device.target.set_breakpoint(main)
        try:
            watch = self._resume_and_wait(Expectation(), window=0)
            if device.read_register("pc") != main:
                watch.raise_if_stopped()
        except CoreStopped as stop:
            raise CoreStopped(f"The image did not reach main. {stop.cause}", kind=stop.kind) from stop
        finally:
            with device.rig_errors():
                device.target.remove_breakpoint(main)

    def _install_stub(self) -> int:
        """Puts the stub and its buffers where main's own locals would be, and returns the input's address."""
        device = self.device
        size = _padded(len(_STUB)) + self._input_bytes + len(_NOT_RETURNED) + self._output_bytes
        stack, ram_end = device.read_register("sp") & ~7, RAM_BASE + 1024 * device.slot.board.chip.ram_kib
        on_stack = RAM_BASE < stack <= ram_end  # a stack in CCM will not do, since no code runs there
        top = stack if on_stack else ram_end
        floor = max(
            [RAM_BASE, *(end for start, end in self._runtime.variables if start < top and end <= top)]
        )
        stub = top - size
        if stub - _LEAST_STACK_BYTES < floor:
            raise RigError(
                f"The image leaves {top - floor:,} bytes of RAM free at main, "
                f"and a call needs {size + _LEAST_STACK_BYTES:,} for its window, output and stack.",
                "Give the image a larger stack.",
            )
        address = stub + _padded(len(_STUB))
        counts = address + self._input_bytes
        device.write(stub, _STUB)
        registers = {
            "r4": DWT_CYCCNT,
            "r5": stub + _EMPTY_FUNCTION | 1,
            "r6": address,
            "r7": counts,
            "r8": _DHCSR,
            "r9": _HALT,
            "r10": counts + len(_NOT_RETURNED),
            "r11": _SYST_CVR,
            "sp": stub if on_stack else stack,
            "pc": stub,
            "xpsr": _THUMB,
            "primask": 1,
        }
        for name, value in registers.items():
            device.write_register(name, value)
        self._enable_counter()
        self._start_systick()
        self._overhead = None
        self._overhead = self._call(address, b"", 0, window=0)[0] or None
        device.write_register("r5", self._runtime.function | 1)
        return address

    def _enable_counter(self) -> None:
        self.device.write32(_DEMCR, self.device.read32(_DEMCR) | _TRCENA)
        self.device.write32(_DWT_CTRL, self.device.read32(_DWT_CTRL) | _CYCCNTENA)

    def _start_systick(self) -> None:
        """Has SysTick run as a witness of CYCCNT. If the image has started it, it stays as it is."""
        device = self.device
        control, reload = device.read32(_SYST_CSR), device.read32(_SYST_RVR) & _SYST_MAX
        if not (control & _SYST_ENABLE and reload):
            control, reload = _SYST_ENABLE | _SYST_CLKSOURCE, _SYST_MAX
            for register, value in ((_SYST_RVR, reload), (_SYST_CVR, 0), (_SYST_CSR, control)):
                device.write32(register, value)
        self._cycles_per_tick = 1 if control & _SYST_CLKSOURCE else _SYST_DIVIDER
        self._tick_period = reload + 1

    def _agrees_with_systick(self, cycles: int, ticks: int) -> bool:
        drift = cycles % 2**32 - ticks * self._cycles_per_tick + _MOST_DRIFT_CYCLES
        return drift % (self._tick_period * self._cycles_per_tick) <= 2 * _MOST_DRIFT_CYCLES

    def _call(self, address: int, data: bytes, fill: int, window: int) -> tuple[int, bytes]:
        """The cycles, and the output with the guard that follows it."""
        blank = _NOT_RETURNED + bytes([fill]) * self._output_bytes
        self.device.write(address, data.ljust(self._input_bytes, b"\0") + blank)
        watch = self._resume_and_wait(
            Expectation(self._call_s, self._budget, self._overhead is not None), window
        )
        self._call_s = watch.needed_s
        answer = self.device.read(address + self._input_bytes, len(blank))
        if answer[:4] == _NOT_RETURNED[:4]:
            watch.raise_if_stopped()
            raise LinkError("The call did not come back.")
        end, start, cycles_before, ticks_before, cycles_after, ticks_after = _COUNTS.unpack_from(answer)
        if self._overhead is not None:
            runs = cycles_after != end
            if not (
                runs and self._agrees_with_systick(cycles_after - cycles_before, ticks_before - ticks_after)
            ):
                self._counter_disturbed = True
        return (end - start) % 2**32, answer[len(_NOT_RETURNED) :]

    def _resume_and_wait(self, expected: Expectation, window: int) -> CoreWatch:
        watch = CoreWatch(self.device, self._elf, lambda: Progress(busy=True, window=window), expected)
        self.device.resume()
        for pause in watch.pauses():
            time.sleep(pause)
            if watch.halted():
                break
        return watch


def _padded(size: int) -> int:
    return size + -size % 8

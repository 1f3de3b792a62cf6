"""The SW-DP and its memory access ports (ADIv5), as a probe sees them."""

import struct
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from pyocd.core.exceptions import TransferError, TransferFaultError

from hil.virtual.bus import PRIVATE_BUS
from hil.virtual.chip import VirtualChip
from hil.virtual.core.coresight import ROM_TABLE
from hil.virtual.memory import BusError, Memory
from hil.virtual.scheduler import Scheduler

_DPIDR = _ABORT = 0x0
_CTRL_STAT, _RDBUFF = 0x4, 0xC
_STKERRCLR, _STICKYERR = 1 << 2, 1 << 5
_CDBGPWRUPREQ, _CSYSPWRUPREQ = 1 << 28, 1 << 30

_CSW, _TAR, _DRW, _BD0, _BD3, _BASE, _IDR = 0x00, 0x04, 0x0C, 0x10, 0x1C, 0xF8, 0xFC
_CSW_SIZE, _CSW_INCREMENT, _CSW_DEVICE_ENABLED, _CSW_CACHEABLE = 0x07, 0x30, 0x40, 1 << 27
_CSW_WRITABLE, _CSW_FIXED = 0x2200_0037, 0x0100_0000
_NO_ROM_TABLE = 2

_DHCSR = 0xE000_EDF0
_POLL_SECONDS = 0.001  # about one USB round trip


@dataclass
class _MemoryPort:
    idr: int
    reaches_core: bool = False
    mcu_debug_at: int | None = None
    csw: int = 0
    tar: int = 0


class DebugPort:
    """An AP register's address has the AP's number in its top byte, as in pyOCD."""

    def __init__(self, chip: VirtualChip, scheduler: Scheduler) -> None:
        self._chip = chip
        self._scheduler = scheduler
        model = chip.model
        self._core_port = _MemoryPort(model.processor.ap_idr, reaches_core=True)
        self._ports = {
            n: _MemoryPort(p.idr, mcu_debug_at=p.mcu_debug_at) for n, p in model.other_ports.items()
        }
        self._ports[model.core_port] = self._core_port
        self._power = self._last_read = 0
        self._sticky_error = False
        self.glitches: Callable[[], bool] = lambda: False
        self.can_be_cacheable = True  # older ST-Links drop that bit of CSW

    def read_dp(self, address: int) -> int:
        self._check_wires()
        if address == _CTRL_STAT:  # each acknowledgement lies above its request
            return self._power | self._power << 1 | (_STICKYERR if self._sticky_error else 0)
        return {_DPIDR: self._chip.model.dp_idcode, _RDBUFF: self._last_read}.get(address, 0)

    def write_dp(self, address: int, value: int) -> None:
        self._check_wires()
        if address == _ABORT and value & _STKERRCLR:
            self._sticky_error = False
        elif address == _CTRL_STAT:
            self._power = value & (_CDBGPWRUPREQ | _CSYSPWRUPREQ)
            if self._power and not self._chip.debugger_attached:
                with self._scheduler.hold():
                    self._chip.attach_debugger()

    def read_ap(self, address: int, count: int) -> Sequence[int]:
        self._check_access()
        port, register = self._ports.get(address >> 24), address & 0xFF
        if port is None:
            words = [0] * count
        elif register == _DRW or _BD0 <= register <= _BD3:
            if self.glitches():
                raise TransferError("SWD parity error")
            words = [word for run in self._runs(port, register, count) for word in self._read(port, *run)]
        else:
            registers = {
                _CSW: port.csw | _CSW_FIXED | _CSW_DEVICE_ENABLED,
                _TAR: port.tar,
                _BASE: ROM_TABLE | 3 if port.reaches_core else _NO_ROM_TABLE,
                _IDR: port.idr,
            }
            words = [registers.get(register, 0)] * count
        self._last_read = words[-1] if words else self._last_read
        return words

    def write_ap(self, address: int, words: Sequence[int]) -> None:
        self._check_access()
        port, register = self._ports.get(address >> 24), address & 0xFF
        if port is None:
            return
        if register == _CSW:
            cacheable = self.can_be_cacheable and self._chip.model.processor.has_data_cache
            port.csw = words[-1] & (_CSW_WRITABLE | (_CSW_CACHEABLE if cacheable else 0))
        elif register == _TAR:
            port.tar = words[-1]
        elif register == _DRW or _BD0 <= register <= _BD3:
            arriving = words[: len(words) // 2] if self.glitches() else words
            done = 0
            for start, size, count in self._runs(port, register, len(arriving)):
                self._write(port, start, size, arriving[done : done + count])
                done += count
            if done < len(words):
                raise TransferError("SWD parity error")

    def _check_wires(self) -> None:
        self._scheduler.check()
        if not self._chip.answers_debugger:
            raise TransferError("No ACK received")

    def _check_access(self) -> None:
        self._check_wires()
        if self._sticky_error or not self._power & _CDBGPWRUPREQ:
            raise self._fault()

    def _fault(self) -> Exception:
        self._sticky_error = True
        return TransferFaultError()  # type: ignore[no-any-return]

    def _runs(self, port: _MemoryPort, register: int, count: int) -> list[tuple[int, int, int]]:
        """Address, size and count of each stretch of consecutive transfers. Moves TAR on."""
        if register != _DRW:
            return [(port.tar & ~15 | register & 12, 4, 1)] * count
        size, wrap = 1 << min(2, port.csw & _CSW_SIZE), self._chip.model.processor.ap_wrap
        if not port.csw & _CSW_INCREMENT:
            return [(port.tar & -size, size, 1)] * count
        runs = []
        while count:
            start = port.tar & -size
            length = min(count, (wrap - start % wrap) // size)
            runs.append((start, size, length))
            port.tar = start & -wrap | (start + length * size) % wrap
            count -= length
        return runs

    def _bus_address(self, port: _MemoryPort, address: int) -> int:
        """Where an access lands in the core's address map."""
        chip, mcu_debug = self._chip, self._chip.mcu_debug
        if port.reaches_core:
            on_system_bus = (
                mcu_debug.base not in PRIVATE_BUS and 0 <= address - mcu_debug.base < mcu_debug.size
            )
            if on_system_bus and chip.core.held_in_reset and chip.model.other_ports:
                raise self._fault()  # which is why such a chip has another port for it
            return address
        if port.mcu_debug_at is None or not 0 <= address - port.mcu_debug_at < mcu_debug.size:
            raise self._fault()
        return mcu_debug.base + address - port.mcu_debug_at

    def _bus_is_asleep(self, port: _MemoryPort, address: int) -> bool:
        chip = self._chip
        asleep = chip.core.sleeping and not chip.mcu_debug.keeps_clock(deep=False)
        return asleep and port.reaches_core and address not in PRIVATE_BUS

    def _behind_cache(self, address: int, size: int) -> Memory | None:
        return (
            None if self._core_port.csw & _CSW_CACHEABLE else self._chip.core.data_cache.behind(address, size)
        )

    def _read(self, port: _MemoryPort, address: int, size: int, count: int) -> Sequence[int]:
        chip, address = self._chip, self._bus_address(port, address)
        if (address, size, count) == (_DHCSR, 4, 1):  # answered without stopping the core
            if chip.core.is_executing:
                chip.core.debug.halted.wait(_POLL_SECONDS)
            elif any(watchdog.is_running for watchdog in chip.watchdogs):
                with self._scheduler.hold():
                    pass  # it may have reset the halted core
            return [chip.core.debug.status()]
        if self._bus_is_asleep(port, address):
            return [0] * count
        with self._scheduler.hold():
            if chip.flash.is_sealed and chip.bus.is_flash(address):
                raise self._fault()
            if memory := chip.bus.memory_at(address, size * count):
                return _in_lanes(address, size, self._read_memory(memory, address, size * count))
            chip.rcc.settle()
            try:
                return [
                    chip.bus.read(at, size) << 8 * (at & 3)
                    for at in range(address, address + size * count, size)
                ]
            except BusError:
                raise self._fault() from None

    def _read_memory(self, memory: Memory, address: int, length: int) -> bytes:
        content = (self._behind_cache(address, length) or memory).read(address, length)
        if content != memory.read(address, length):
            self._chip.violation("The debugger read stale RAM: the core's data cache holds other values.")
        return content

    def _write(self, port: _MemoryPort, address: int, size: int, words: Sequence[int]) -> None:
        chip, address, length = self._chip, self._bus_address(port, address), size * len(words)
        if self._bus_is_asleep(port, address):
            return
        with self._scheduler.hold():
            memory = chip.bus.memory_at(address, length)
            if memory and memory.writable:
                chip.power.check_ram_write()
                if memory.executable:
                    chip.core.engine.forget_code(address, length)
                (self._behind_cache(address, length) or memory).write(
                    address, _from_lanes(address, size, words)
                )
                return
            try:
                for at, word in zip(range(address, 2**32, size), words, strict=False):
                    chip.rcc.settle()
                    chip.bus.write(at, size, word >> 8 * (at & 3) & (1 << 8 * size) - 1)
            except BusError:
                raise self._fault() from None


def _in_lanes(address: int, size: int, content: bytes) -> Sequence[int]:
    """One word for each transfer, with a byte or half-word in the lanes of its address."""
    if size == 4:
        return struct.unpack(f"<{len(content) // 4}I", content)
    return [
        int.from_bytes(content[at : at + size], "little") << 8 * (address + at & 3)
        for at in range(0, len(content), size)
    ]


def _from_lanes(address: int, size: int, words: Sequence[int]) -> bytes:
    if size == 4:
        return struct.pack(f"<{len(words)}I", *words)
    return b"".join(
        word.to_bytes(4, "little")[address + size * place & 3 :][:size] for place, word in enumerate(words)
    )

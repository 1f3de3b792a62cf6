"""A family is what chips with one reference manual share. Each is defined in hil/target/families/.

`Family` is enough to identify a chip and to run from its RAM. `FlashFamily` adds what a run from flash at
full speed needs. Nothing outside a family's own file tests its name.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Protocol

if TYPE_CHECKING:
    from hil.target.board import Board, Uart
    from hil.target.chip import Chip

MHZ = 1_000_000
AHB_DIVIDERS_BY_HPRE = (1,) * 8 + (2, 4, 8, 16, 64, 128, 256, 512)

# In the order in which they are tested. Every reset also pulls NRST low, so the pin comes last.
ResetCause = Literal["power", "watchdog", "software", "low-power", "option-bytes", "pin"]
Read32 = Callable[[int], int]
EraseUnits = tuple[tuple[int, int], ...]  # (count, KiB), from the start of flash


class Registers(Protocol):
    """A connected chip's memory, by words."""

    def read32(self, address: int) -> int: ...

    def write32(self, address: int, value: int) -> None: ...


def bits(register: int, high: int, low: int | None = None) -> int:
    """The field high:low of a register's value, or its one bit."""
    low = high if low is None else low
    return register >> low & (1 << high - low + 1) - 1


@dataclass(frozen=True)
class ResetFlags:
    """RCC_CSR or RCC_RSR, by bit numbers. The flags accumulate until RMVF clears them."""

    register: int
    rmvf: int
    power: tuple[int, ...] = (27,)
    watchdog: tuple[int, ...] = (29, 30)
    software: int = 28
    low_power: int = 31
    option_bytes: tuple[int, ...] = (25,)
    pin: int = 26

    def cause(self, value: int) -> ResetCause | None:
        flags: dict[ResetCause, tuple[int, ...]] = {
            "power": self.power,
            "watchdog": self.watchdog,
            "software": (self.software,),
            "low-power": (self.low_power,),
            "option-bytes": self.option_bytes,
            "pin": (self.pin,),
        }
        return next((cause for cause, numbers in flags.items() if any(bits(value, n) for n in numbers)), None)


@dataclass(frozen=True)
class OptionBytes:
    """The register that shows the option bytes in force. hil only ever reads it."""

    register: int
    software_watchdog: int  # this bit is 0 if the watchdog starts at reset
    read_protection: int = 0xFF  # a mask
    unprotected: int = 0xAA  # the value under that mask
    trustzone: tuple[int, int, int] | None = None  # the register of TZEN, its mask, and its value when on
    software_window_watchdog: int | None = None  # WWDG_SW, in a family that has it

    def is_read_protected(self, value: int) -> bool:
        return value & self.read_protection != self.unprotected

    def enables_trustzone(self, read32: Read32) -> bool:
        if self.trustzone is None:
            return False
        register, mask, enabled = self.trustzone
        return read32(register) & mask == enabled

    def starts_watchdog(self, value: int) -> bool:
        return not bits(value, self.software_watchdog)

    def starts_window_watchdog(self, value: int) -> bool:
        return self.software_window_watchdog is not None and not bits(value, self.software_window_watchdog)


@dataclass(frozen=True)
class DebugUnit:
    """DBGMCU. A reset keeps its settings, so they are written whole, and put back afterwards."""

    base: int = 0xE004_2000  # of IDCODE
    # By offset. CR keeps the debug port alive under firmware that sleeps; the next stops both watchdogs
    # while the core is halted.
    settings: Mapping[int, int] = field(default_factory=lambda: {0x04: 0b111, 0x08: 0b11 << 11}, hash=False)
    clock_enable: tuple[int, int] | None = None  # the register and bit in RCC, where it needs a clock


class Pll(NamedTuple):
    """The output is the source / m * n / p. The factor q gives the clock for USB, where there is one."""

    m: int
    n: int
    p: int = 1
    q: int = 0


@dataclass(frozen=True)
class ClockTree:
    """How a chip's clocks are set up."""

    clock_hz: int
    external_clock: bool
    wait_states: int
    prefetch: bool
    caches: bool


@dataclass(frozen=True, kw_only=True)
class Family:
    name: str
    reset_hz: int
    uid_address: int
    uid_offsets: tuple[int, int, int] = (0, 4, 8)  # of its three words
    flash_size_address: int | None  # of 16 bits, in KiB
    hiding_cache: int | None = None  # ICACHE_CR, if neither of the two can be read while its bit 0 is set
    ram_alias_kib: int = 0  # the most RAM that its chips show a second time, at CCM_BASE
    reset_flags: ResetFlags
    option_bytes: OptionBytes
    debug: DebugUnit = field(default_factory=DebugUnit)
    watchdog_base: int = 0x4000_3000  # IWDG
    window_watchdog_base: int = 0x4000_2C00  # WWDG

    def __str__(self) -> str:
        return self.name

    def chip_notes(self, idcode: int, dpidr: int) -> Iterator[str]:
        """Notes on what is unusual about a chip, from DBGMCU_IDCODE and the debug port's ID."""
        return iter(())

    def prepare_ram(self, registers: Registers, supply: str | None) -> None:
        """Readies a chip, halted after a reset, for an image in RAM. Raises RigError if that is not safe.

        `supply` is how the board feeds the core, and is None unless the probe's board ID confirms the board.
        """


@dataclass(frozen=True, kw_only=True)
class FlashFamily(Family, ABC):
    firmware: ClassVar[str]  # its folder in firmware/platform
    hsi_hz: ClassVar[int]  # the internal oscillator that feeds the PLL
    ecc_word_bytes: ClassVar[int] = 0  # flash with ECC is programmed in these units, once after each erase

    @abstractmethod
    def erase_units(self, chip: Chip) -> EraseUnits:
        """The flash that hil can program, which may be less than the chip has."""

    @abstractmethod
    def flash_algorithm(self, chip: Chip) -> dict[str, Any]:
        """The code that erases and programs, in the form of pyOCD's FLASH_ALGO tables."""

    @abstractmethod
    def protected_sectors(self, read32: Read32, chip: Chip) -> list[range]:
        """The sectors that the option bytes protect from erasing and programming."""

    def unhandled_flash_setting(self, read32: Read32, chip: Chip, end: int) -> str | None:
        """Names a setting that gives the flash below `end` other sectors or addresses than `chip.sectors`."""
        return None

    def after_programming(self, registers: Registers) -> None:
        """Does what the chip needs to start from its new flash at the next reset."""
        return

    @abstractmethod
    def plls(self, chip: Chip, source_hz: int, output_hz: int, *, external: bool) -> Iterator[Pll]:
        """The settings that give exactly this output, best first."""

    def flash_clock_mhz(self, core_mhz: int, ahb_divider: int) -> int:
        """The clock that decides the wait states."""
        return core_mhz

    @abstractmethod
    def read_clock_tree(self, read32: Read32, board: Board) -> ClockTree:
        """Reads the clocks from the registers, for firmware that cannot report them."""

    def usart_clock_hz(self, uart: Uart, apb1_hz: int, apb2_hz: int) -> int:
        """The clock from which the serial port makes its baud rate."""
        return apb2_hz if uart.usart == 1 else apb1_hz

    @abstractmethod
    def serial_settings(self, uart: Uart) -> dict[str, int]:
        """What its pins.h needs in board_config.h. Raises ValueError for pins that the port cannot use."""

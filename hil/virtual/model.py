"""The types in which a family describes its chips and boards. See `families/`."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from enum import Enum
from typing import TYPE_CHECKING, NamedTuple

if TYPE_CHECKING:
    from hil.virtual.core.processors import Processor
    from hil.virtual.peripherals.base import Peripheral

FLASH_BASE, RAM_BASE = 0x0800_0000, 0x2000_0000


class ResetCause(Enum):
    POWER = "power"
    PIN = "the NRST pin"
    SOFTWARE = "software"
    INDEPENDENT_WATCHDOG = "the independent watchdog"
    WINDOW_WATCHDOG = "the window watchdog"
    OPTION_BYTES = "loading the option bytes"


class Ram(NamedTuple):
    base: int
    kib: int
    executable: bool = True
    alias_of: int | None = None  # the address at which an earlier region has the same bytes


class SystemMemory(NamedTuple):
    """The part of flash that the factory writes. ST's boot loader is left blank."""

    addresses: range
    uid_at: int
    flash_size_at: int
    uid_offsets: tuple[int, int, int] = (0, 4, 8)  # of its three words


class ClockGate(NamedTuple):
    """A bus, and the offsets in RCC of the registers that clock and reset its peripherals."""

    bus: str
    enable: int
    reset: int


class Block(NamedTuple):
    """A peripheral's class and address, its bit in the gate's registers, and its interrupt number."""

    kind: "type[Peripheral]"
    base: int
    gate: ClockGate | None = None
    bit: int = 0
    interrupt: int | None = None


class AccessPort(NamedTuple):
    """An access port that does not reach the core. Of what lies behind it, only DBGMCU is modelled."""

    idr: int
    mcu_debug_at: int | None = None


@dataclass(frozen=True)
class ChipModel:
    name: str
    idcode: int
    processor: "Processor"
    erase_units_kib: tuple[int, ...]  # with the factory's option bytes
    ram: tuple[Ram, ...]
    system_memory: SystemMemory
    blocks: Mapping[str, Block]  # among them RCC, FLASH, PWR, DBGMCU and GPIOA
    unmodelled: tuple[range, ...]  # where the other peripherals lie; they read as 0 and drop writes
    usart_pins: Mapping[str, Mapping[str, int]]  # such as {"USART2_TX": {"PA2": 7}}, with each function
    # By the value of the regulator's VOS field, the highest clock in MHz for 0, 1, 2... wait states.
    scales: Mapping[int, tuple[int, ...]]
    boosted_scales: Mapping[int, tuple[int, ...]] = field(default_factory=dict)  # in over-drive or boost
    bus_mhz: Mapping[str, int] = field(default_factory=dict)  # buses that are slower than the core
    tolerated_mhz: int = 0  # ST's examples run this fast at too low a voltage scale
    flash_aliases: tuple[int, ...] = (0,)
    cached_ram: tuple[range, ...] = ()  # what the core's data cache covers
    boot_address: int = 0  # VTOR after a reset
    lsi_hz: int = 32_000
    dp_idcode: int = 0x2BA0_1477
    other_ports: Mapping[int, AccessPort] = field(default_factory=dict)
    core_port: int = 0
    is_secure: bool = False  # TrustZone is enabled

    @property
    def flash_kib(self) -> int:
        return sum(self.erase_units_kib)


@dataclass(frozen=True)
class BoardModel:
    chip: ChipModel
    hse_is_crystal: bool = False  # else the ST-Link drives the pin
    hse_hz: int | None = 8_000_000
    tx: str = "PA2"  # the pins of the serial port
    rx: str = "PA3"
    reports_flash_size: bool = True


def wait_state_steps(step_mhz: int, highest_mhz: int) -> tuple[int, ...]:
    """A scale that needs one more wait state for each `step_mhz`."""
    return (*range(step_mhz, highest_mhz, step_mhz), highest_mhz)


def without(blocks: Mapping[str, Block], *names: str) -> dict[str, Block]:
    return {name: block for name, block in blocks.items() if name not in names}


def with_kinds(blocks: Mapping[str, Block], **kinds: "type[Peripheral]") -> dict[str, Block]:
    """The same blocks in the same places, with other classes for those named."""
    return {name: block._replace(kind=kinds.get(name, block.kind)) for name, block in blocks.items()}

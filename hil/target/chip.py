"""A chip: one part number, with its memories and its limits."""

from __future__ import annotations

import re
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from hil.target.core import Core
from hil.target.family import EraseUnits, Family, FlashFamily

KIB = 1024
FLASH_BASE = 0x0800_0000
RAM_BASE = 0x2000_0000
CCM_BASE = 0x1000_0000
AXI_RAM_BASE = 0x2400_0000
SRAM_REGION = range(RAM_BASE, 0x4000_0000)  # holds every RAM that an image is loaded into
EXTERNAL_MEMORY = range(0x6000_0000, 0xE000_0000)

# The last character of a part number such as STM32F407VG gives its flash.
FLASH_KIB_BY_LETTER = {
    "3": 8, "4": 16, "6": 32, "8": 64, "B": 128, "Z": 192, "C": 256, "Y": 640, "D": 384, "E": 512, "F": 768,
    "G": 1024, "H": 1536, "I": 2048, "J": 4096,
}  # fmt: skip


@dataclass(frozen=True)
class ClockLimits:
    """In MHz, at a supply of 2.7 V or more."""

    max_mhz: int
    apb1_max_mhz: int
    apb2_max_mhz: int
    wait_state_mhz: tuple[int, ...]  # the highest clock for 0, 1, 2... wait states
    vco_min_mhz: int = 100
    voltage_scale_bits: int = 0  # the value of PWR's field VOS that allows max_mhz
    overdrive_above_mhz: int | None = None  # some manuals say boost
    ahb_step_above_mhz: int | None = None  # a faster clock must be reached by way of half of it


@dataclass(frozen=True)
class Chip:
    name: str
    family: Family
    core: Core
    dev_id: int
    flash_kib: int
    ram_kib: int  # contiguous, at RAM_BASE
    ccm_kib: int = 0
    axi_ram_kib: int = 0
    dtcm_kib: int = 0  # with a data cache: the start of the main RAM, which that cache never holds
    page_kib: int = 0  # the erase unit, in a family whose chips differ in it
    limits: ClockLimits | None = None  # None in a family that runs at its reset clock only

    @property
    def has_dsp(self) -> bool:
        return self.core.has_dsp

    @property
    def max_mhz(self) -> float:
        """The fastest clock that hil sets."""
        return self.limits.max_mhz if self.limits else self.family.reset_hz / 1e6

    @property
    def flash_family(self) -> FlashFamily:
        """The family, of a chip that is known to run from flash."""
        assert isinstance(self.family, FlashFamily), f"hil cannot program the {self.name}"
        return self.family

    @property
    def is_programmable(self) -> bool:
        return isinstance(self.family, FlashFamily)

    @property
    def erase_units(self) -> EraseUnits:
        return self.flash_family.erase_units(self) if self.is_programmable else ()

    @property
    def sectors(self) -> tuple[range, ...]:
        """The addresses of each erase unit that hil can program, in order."""
        sectors: list[range] = []
        for count, kib in self.erase_units:
            for _ in range(count):
                start = sectors[-1].stop if sectors else FLASH_BASE
                sectors.append(range(start, start + kib * KIB))
        return tuple(sectors)

    @property
    def usable_flash_bytes(self) -> int:
        """The flash that hil can program: all of it, except the last sectors of a few large parts."""
        return KIB * (sum(count * kib for count, kib in self.erase_units) or self.flash_kib)

    @property
    def rams(self) -> tuple[range, ...]:
        """The addresses of each RAM that it has; first the main one."""
        sizes = {RAM_BASE: self.ram_kib, CCM_BASE: self.ccm_kib, AXI_RAM_BASE: self.axi_ram_kib}
        return tuple(range(base, base + kib * KIB) for base, kib in sizes.items() if kib)

    @property
    def second_ram(self) -> range:
        """Where a user's image may find RAM from CCM_BASE on: a CCM, or part of the main RAM again."""
        return range(CCM_BASE, CCM_BASE + (self.ccm_kib or self.family.ram_alias_kib) * KIB)

    @property
    def uncached_ram_kib(self) -> int:
        """How much of the main RAM, from its start, no data cache ever holds."""
        return self.dtcm_kib or self.ram_kib

    def may_cache(self, address: int) -> bool:
        """Whether this is RAM that the core's data cache can hold."""
        behind_dtcm = RAM_BASE + self.dtcm_kib * KIB <= address < SRAM_REGION.stop
        return bool(self.dtcm_kib) and (behind_dtcm or address in EXTERNAL_MEMORY)


@dataclass(frozen=True)
class Die:
    """One row of the chip table: a device ID, and the parts that are made from it.

    Part numbers are written without STM32 and end with the flash letter, as in F407VG.
    """

    family: Family
    core: Core
    dev_id: int
    line: str  # what hil assumes when only its device ID is known
    parts: str  # a regular expression
    ram_kib: int  # the least that any part has
    more_ram_kib: Mapping[str, int] = field(default_factory=dict)  # by the start of a part number, as a regex
    ccm_kib: int = 0
    axi_ram_kib: int = 0
    dtcm_kib: int = 0
    page_kib: int = 0
    limits: ClockLimits | None = None
    lower_limits: Mapping[str, ClockLimits] = field(default_factory=dict)  # by line, as in F101
    other_dev_id: int | None = None  # what an early revision reports

    def part(self, number: str) -> Chip | None:
        """The chip with this part number, if it is made from this die. An x stands for any package."""
        if not re.fullmatch(self.parts, number) or number[-1] not in FLASH_KIB_BY_LETTER:
            return None
        more = (kib for start, kib in self.more_ram_kib.items() if re.match(start, number))
        return Chip(
            name=f"STM32{number}",
            family=self.family,
            core=self.core,
            dev_id=self.dev_id,
            flash_kib=FLASH_KIB_BY_LETTER[number[-1]],
            ram_kib=max(more, default=self.ram_kib),
            ccm_kib=self.ccm_kib,
            axi_ram_kib=self.axi_ram_kib,
            dtcm_kib=self.dtcm_kib,
            page_kib=self.page_kib,
            limits=self.lower_limits.get(number[:-2], self.limits),
        )

    def assumed_part(self, flash_kib: int | None) -> Chip:
        """The largest part of its line that has no more than this flash. With no size, the smallest."""
        parts = (self.part(f"{self.line}x{letter}") for letter in FLASH_KIB_BY_LETTER)
        smallest, *larger = sorted(filter(None, parts), key=lambda chip: chip.flash_kib)
        if flash_kib is not None and flash_kib < smallest.flash_kib:
            return replace(smallest, flash_kib=flash_kib)
        return [smallest, *(chip for chip in larger if chip.flash_kib <= (flash_kib or 0))][-1]

"""The F103's flash controller (RM0008 3.3, PM0075)."""

from typing import TYPE_CHECKING

from hil.virtual.memory import BusError
from hil.virtual.peripherals.flash import FLASH_BASE, KEYS, FlashController
from hil.virtual.peripherals.rcc import HSI
from hil.virtual.peripherals.registers import FLASH_ACR_F1 as ACR
from hil.virtual.peripherals.registers import (
    FLASH_AR_F1,
    FLASH_OBR_F1,
    FLASH_OPTKEYR,
    FLASH_WRPR_F1,
)
from hil.virtual.peripherals.registers import FLASH_CR_F1 as CR
from hil.virtual.peripherals.registers import FLASH_SR_F1 as SR

if TYPE_CHECKING:
    from hil.virtual.chip import Chip

_OPEN = 0xA5
_PROGRAM_SECONDS, _ERASE_SECONDS = 52.5e-6, 30e-3
_PAGE_BYTES, _PAGES_A_PROTECTION_BIT = 1024, 4


class FlashF1(FlashController):
    BUSY, LOCK, STARTS_WORK = SR.BSY, CR.LOCK, CR.PG | CR.STRT
    WATCHDOG_OPTION = (2, 1)
    OPTION_KEYS = KEYS
    OPTIONS_ADDRESS = 0x1FFF_F800
    FACTORY_OPTIONS = b"\xa5\x5a" + b"\xff\x00" * 7  # each byte, then its complement
    PROTECTED_OPTIONS = b"\x00\xff" + FACTORY_OPTIONS[2:]

    def __init__(self, chip: "Chip", base: int) -> None:
        super().__init__(chip, base, {ACR.OFFSET: ACR.PRFTBE | ACR.PRFTBS})

    @property
    def protection_level(self) -> int:
        return int(self.loaded_options[0] != _OPEN)

    @property
    def _writable_groups(self) -> int:
        return int.from_bytes(self.loaded_options[8::2], "little")

    def apply_access_control(self) -> str | None:
        state, clocks = self.chip.core.engine.state, self.chip.rcc.clocks
        state.line_shift = 3
        state.wait_states = self.held(ACR.OFFSET) & ACR.LATENCY
        state.prefetch = bool(self.held(ACR.OFFSET) & ACR.PRFTBS)
        if not state.prefetch and clocks.core_hz != clocks.system_hz:
            return "prefetch is off while AHB is divided"
        return None

    def read(self, offset: int) -> int:
        match offset:
            case CR.OFFSET:
                return super().read(offset) | (CR.OPTWRE if self.option_lock.is_open else 0)
            case FLASH_OBR_F1.OFFSET:
                user = int.from_bytes(self.loaded_options[2:8:2], "little")
                return user << 2 | (FLASH_OBR_F1.RDPRT if self.protection_level else 0)
            case FLASH_WRPR_F1.OFFSET:
                return self._writable_groups
        return super().read(offset)

    def write(self, offset: int, value: int) -> None:
        match offset:
            case FLASH_OPTKEYR.OFFSET if self.lock.is_open:
                self.option_lock.give(value)
            case FLASH_AR_F1.OFFSET:
                self.registers[offset] = value
            case _:
                super().write(offset, value)

    def store(self, address: int, size: int, value: int) -> None:
        is_option = address >= self.OPTIONS_ADDRESS
        if not self.held(CR.OFFSET) & (CR.OPTPG if is_option else CR.PG):
            self.chip.violation("Flash was written while it was locked or PG was clear: a bus error.")
            raise BusError
        if size != 2 or address % 2:
            self.chip.violation("Flash was written other than by an aligned half-word: a bus error.")
            raise BusError
        if not self._has_clock():
            return
        if is_option:
            self._program_option(address - self.OPTIONS_ADDRESS, value & 0xFF)
            return
        offset = address % FLASH_BASE
        if self.cells[offset : offset + 2] != b"\xff\xff" and value != 0:
            self.refuse(SR.PGERR, "A flash half-word that was not erased was programmed: PGERR.")
        elif self._may_change(offset // _PAGE_BYTES):
            self.program(offset, size, value, _PROGRAM_SECONDS)
            self.status |= SR.EOP

    def _write_access_control(self, value: int) -> None:
        clocks, before = self.chip.rcc.clocks, self.held(ACR.OFFSET)
        if (value ^ before) & ACR.PRFTBE and (clocks.system_hz >= 24e6 or clocks.core_hz != clocks.system_hz):
            self.chip.violation(
                "Prefetch was switched at 24 MHz or more, or with AHB divided, so it did not."
            )
            value ^= ACR.PRFTBE
        self.registers[ACR.OFFSET] = value & ~ACR.PRFTBS | (ACR.PRFTBS if value & ACR.PRFTBE else 0)

    def _write_control(self, value: int) -> None:
        if not value & CR.OPTWRE:
            self.option_lock.shut()
        if not self.option_lock.is_open:
            value &= ~(CR.OPTPG | CR.OPTER)
        self.registers[CR.OFFSET] = value & ~(CR.STRT | CR.OPTWRE)
        if value & CR.STRT and self._has_clock():
            self._start_erase(value)

    def _start_erase(self, control: int) -> None:
        page = self.held(FLASH_AR_F1.OFFSET) % FLASH_BASE // _PAGE_BYTES
        if control & CR.OPTER:
            self.options[:] = b"\xff" * len(self.options)
            self.work_for(_ERASE_SECONDS)
        elif control & CR.MER and all(map(self._may_change, self.all_units)):
            self.erase(self.all_units, _ERASE_SECONDS)
        elif control & CR.PER and page in self.all_units and self._may_change(page):
            self.erase(range(page, page + 1), _ERASE_SECONDS)
        else:
            return
        self.status |= SR.EOP

    def _program_option(self, offset: int, value: int) -> None:
        if self.options[offset : offset + 2] != b"\xff\xff":
            self.refuse(SR.WRPRTERR, "An option byte that was not erased was programmed: WRPRTERR.")
            return
        if offset == 0 and value == _OPEN and self.protection_level:
            self.erase(self.all_units, _ERASE_SECONDS)
        self.options[offset : offset + 2] = bytes((value, value ^ 0xFF))
        self.work_for(_PROGRAM_SECONDS)
        self.status |= SR.EOP

    def _has_clock(self) -> bool:
        if not (running := self.chip.rcc.is_running(HSI)):
            self.chip.violation("Flash was erased or programmed while HSI was off, so nothing happened.")
        return running

    def _may_change(self, page: int) -> bool:
        allowed = not self.is_sealed and bool(self._writable_groups >> page // _PAGES_A_PROTECTION_BIT & 1)
        if not allowed:
            self.refuse(SR.WRPRTERR, "Protected flash was erased or programmed: WRPRTERR.")
        return allowed

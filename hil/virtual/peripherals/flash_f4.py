"""The F4's flash controller (RM0090 chapter 3)."""

from bisect import bisect_right
from typing import TYPE_CHECKING

from hil.virtual.memory import BusError
from hil.virtual.peripherals.base import field_of
from hil.virtual.peripherals.flash import FLASH_BASE, FlashController
from hil.virtual.peripherals.registers import FLASH_ACR_F4 as ACR
from hil.virtual.peripherals.registers import FLASH_CR_F4 as CR
from hil.virtual.peripherals.registers import FLASH_OPTCR1_F4 as OPTCR1
from hil.virtual.peripherals.registers import FLASH_OPTCR_F4 as OPTCR
from hil.virtual.peripherals.registers import FLASH_OPTKEYR
from hil.virtual.peripherals.registers import FLASH_SR_F4 as SR

if TYPE_CHECKING:
    from hil.virtual.chip import Chip

_LEVELS = {0xAA: 0, 0xCC: 2}  # anything else is level 1
_ROW_BYTES = 16
_BANK_SECTORS, _SECOND_BANK_NUMBER = 12, 16
_PROGRAM_SECONDS = 16e-6
_ERASE_SECONDS = {16: 0.25, 64: 0.55, 128: 1.0}  # by KiB


def _option_bytes(optcr: int, optcr1: int) -> bytes:
    """User and RDP bytes, then each bank's write protection, 8 bytes apart."""
    return b"".join(half.to_bytes(8, "little") for half in (optcr & 0xFFFC, optcr >> 16, optcr1 >> 16))


class FlashF4(FlashController):
    BUSY, LOCK, STARTS_WORK = SR.BSY, CR.LOCK, CR.PG | CR.STRT
    WATCHDOG_OPTION = (0, 0x20)
    OPTION_KEYS = (0x0819_2A3B, 0x4C5D_6E7F)
    OPTIONS_ADDRESS = 0x1FFF_C000
    FACTORY_OPTIONS = _option_bytes(0x0FFF_AAEC, 0x0FFF_0000)
    PROTECTED_OPTIONS = _option_bytes(0x0FFF_55EC, 0x0FFF_0000)

    def __init__(self, chip: "Chip", base: int) -> None:
        super().__init__(chip, base, {})

    def reset(self) -> None:
        super().reset()
        self.registers[OPTCR.OFFSET] = self._option(1) << 16 | self._option(0)
        self.registers[OPTCR1.OFFSET] = self._option(2) << 16

    def _option(self, number: int) -> int:
        return int.from_bytes(self.loaded_options[8 * number : 8 * number + 2], "little")

    @property
    def protection_level(self) -> int:
        return _LEVELS.get(self.loaded_options[1], 1)

    def apply_access_control(self) -> str | None:
        state, control = self.chip.core.engine.state, self.held(ACR.OFFSET)
        state.line_shift = 4
        state.wait_states = control & self.chip.model.latency_mask
        state.prefetch = bool(control & ACR.PRFTEN)
        state.code_cache = 64 if control & ACR.ICEN else 0
        state.data_cache = 8 if control & ACR.DCEN else 0
        if state.prefetch and not self.chip.model.can_prefetch:
            return "prefetch is on, which revision A cannot use"
        return None

    def read(self, offset: int) -> int:
        options_locked = offset == OPTCR.OFFSET and not self.option_lock.is_open
        return super().read(offset) | (OPTCR.OPTLOCK if options_locked else 0)

    def write(self, offset: int, value: int) -> None:
        match offset:
            case FLASH_OPTKEYR.OFFSET:
                self.option_lock.give(value)
            case OPTCR.OFFSET if self.option_lock.is_open:
                self._write_option_control(value)
            case OPTCR1.OFFSET if self.option_lock.is_open:
                self.registers[offset] = value
            case _:
                super().write(offset, value)

    def store(self, address: int, size: int, value: int) -> None:
        if address >= self.OPTIONS_ADDRESS:
            raise BusError
        offset, control = address % FLASH_BASE, self.held(CR.OFFSET)
        if not control & CR.PG:
            self.refuse(SR.PGSERR, "Flash was written while it was locked or PG was clear: PGSERR.")
        elif size != 1 << field_of(control, CR.PSIZE):
            self.refuse(SR.PGPERR, "Flash was written with another width than PSIZE: PGPERR.")
        elif offset % _ROW_BYTES + size > _ROW_BYTES:
            self.refuse(SR.PGAERR, "A flash write crossed a 128-bit row: PGAERR.")
        elif self._may_change(bisect_right(self.unit_starts, offset) - 1):
            self.program(offset, size, value, _PROGRAM_SECONDS)

    def work_for(self, seconds: float) -> None:
        super().work_for(seconds)
        if self.held(CR.OFFSET) & CR.EOPIE:
            self.status |= SR.EOP

    def _write_access_control(self, value: int) -> None:
        self.registers[ACR.OFFSET] = value & (0x1F00 | self.chip.model.latency_mask)
        self.chip.core.engine.empty_caches(  # a cache resets only while it is off
            code=value & (ACR.ICRST | ACR.ICEN) == ACR.ICRST, data=value & (ACR.DCRST | ACR.DCEN) == ACR.DCRST
        )

    def _write_control(self, value: int) -> None:
        self.registers[CR.OFFSET] = value & ~CR.STRT
        if value & CR.STRT:
            for sectors in self._selected_sectors(value):
                if all(map(self._may_change, sectors)):
                    sizes = self.chip.model.erase_units_kib
                    self.erase(sectors, sum(_ERASE_SECONDS[sizes[sector]] for sector in sectors))

    def _selected_sectors(self, control: int) -> list[range]:
        banks = (self.all_units[:_BANK_SECTORS], self.all_units[_BANK_SECTORS:])
        if control & (CR.MER | CR.MER1):
            return [
                bank for bank, flag in zip(banks, (CR.MER, CR.MER1), strict=True) if bank and control & flag
            ]
        if not control & CR.SER:
            return []
        bank, number = divmod(field_of(control, CR.SNB), _SECOND_BANK_NUMBER)
        if number >= len(banks[bank]):
            self.refuse(SR.WRPERR, "FLASH_CR.SNB named a sector that this chip does not have: WRPERR.")
            return []
        return [banks[bank][number : number + 1]]

    def _write_option_control(self, value: int) -> None:
        self.registers[OPTCR.OFFSET] = value & ~(OPTCR.OPTLOCK | OPTCR.OPTSTRT)
        if value & OPTCR.OPTSTRT and self.protection_level < 2:
            if self.protection_level == 1 and _LEVELS.get(field_of(value, OPTCR.RDP)) == 0:
                self.erase(self.all_units, 8.0)
            self.options[:] = _option_bytes(value, self.held(OPTCR1.OFFSET))
            self.work_for(_ERASE_SECONDS[16])
        if value & OPTCR.OPTLOCK:
            self.option_lock.shut()

    def _may_change(self, sector: int) -> bool:
        bank, number = divmod(sector, _BANK_SECTORS)
        allowed = not self.is_sealed and bool(self._option(1 + bank) >> number & 1)
        if not allowed:
            self.refuse(SR.WRPERR, "Protected flash was erased or programmed: WRPERR.")
        return allowed

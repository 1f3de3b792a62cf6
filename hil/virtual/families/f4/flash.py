"""The F4's flash controller (RM0090 chapter 3)."""

from collections.abc import Mapping

from hil.virtual.peripherals.base import Bits, bit, bits, field_of
from hil.virtual.peripherals.flash import PROTECTION_LEVELS, Accelerator, FlashController

_ROW_BYTES = 16
_BANK_SECTORS, _SECOND_BANK_NUMBER = 12, 16
_PROGRAM_SECONDS = 16e-6
_ERASE_SECONDS = {16: 0.25, 32: 0.25, 64: 0.55, 128: 1.0, 256: 1.0}  # by KiB, 32 bits at a time
_SLOWER_BY_PSIZE = (2, 1.3, 1, 1)


class FLASH_ACR:
    OFFSET = 0x00
    PRFTEN, ICEN, DCEN, ICRST, DCRST = map(bit, (8, 9, 10, 11, 12))


class Latency:
    """FLASH_ACR.LATENCY, whose width depends on the chip."""

    OFFSET = FLASH_ACR.OFFSET
    NARROW, WIDE = bits(2, 0), bits(3, 0)


class FLASH_KEYR:
    OFFSET = 0x04


class FLASH_OPTKEYR:
    OFFSET = 0x08


class FLASH_SR:
    OFFSET = 0x0C
    EOP, WRPERR, PGAERR, PGPERR, PGSERR, BSY = map(bit, (0, 4, 5, 6, 7, 16))


class FLASH_CR:
    OFFSET = 0x10
    PG, SER, MER, MER1, STRT, EOPIE, LOCK = map(bit, (0, 1, 2, 15, 16, 24, 31))
    SNB, PSIZE = bits(7, 3), bits(9, 8)


class FLASH_OPTCR:
    OFFSET = 0x14
    OPTLOCK, OPTSTRT, WDG_SW, RDP, NWRP = bit(0), bit(1), bit(5), bits(15, 8), bits(27, 16)


class FLASH_OPTCR1:
    OFFSET = 0x18
    NWRP = bits(27, 16)


ACR, SR, CR, OPTCR, OPTCR1 = FLASH_ACR, FLASH_SR, FLASH_CR, FLASH_OPTCR, FLASH_OPTCR1


class Flash(FlashController):
    LATENCY = Latency.WIDE
    ACCELERATOR = Accelerator(16, ACR.PRFTEN, ACR.ICEN, ACR.DCEN, 64, 8, ACR.ICRST, ACR.DCRST)
    KEY_REGISTER, BUSY, LOCK, STARTS_WORK = FLASH_KEYR.OFFSET, SR.BSY, CR.LOCK, CR.PG | CR.STRT
    OPTIONS_ADDRESS = 0x1FFF_C000
    FACTORY_OPTIONS = {OPTCR.OFFSET: 0x0FFF_AAEC, OPTCR1.OFFSET: 0x0FFF_0000}
    RDP, IWDG_SW = OPTCR.RDP, OPTCR.WDG_SW
    SETTINGS: Mapping[str, tuple[tuple[Bits, int], ...]] = {
        "watchdog": ((IWDG_SW, 0),),
        "write-protected": ((OPTCR.NWRP, 0xFFD),),
    }
    SEQUENCE_ERROR = "PGSERR"

    def option_bytes(self, registers: Mapping[int, int]) -> bytes:
        """User and RDP bytes, then each bank's write protection, 8 bytes apart."""
        first, second = registers[OPTCR.OFFSET], registers[OPTCR1.OFFSET]
        return b"".join(half.to_bytes(8, "little") for half in (first & 0xFFFC, first >> 16, second >> 16))

    def option_registers(self, stored: bytes) -> dict[int, int]:
        user, first, second = (int.from_bytes(stored[at : at + 2], "little") for at in (0, 8, 16))
        fixed = self.FACTORY_OPTIONS[OPTCR1.OFFSET] & 0xFFFF
        return {OPTCR.OFFSET: first << 16 | user, OPTCR1.OFFSET: second << 16 | fixed}

    def is_write_protected(self, sector: int) -> bool:
        bank, number = divmod(sector, _BANK_SECTORS)
        return not self.option(OPTCR1.NWRP if bank else OPTCR.NWRP) >> number & 1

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

    def store(self, offset: int, size: int, value: int) -> None:
        if not self.field(CR.PG):
            self.refuse(
                SR.PGSERR, f"Flash was written while it was locked or PG was clear: {self.SEQUENCE_ERROR}."
            )
        elif size != 1 << self.field(CR.PSIZE):
            self.refuse(SR.PGPERR, "Flash was written with another width than PSIZE: PGPERR.")
        elif offset % _ROW_BYTES + size > _ROW_BYTES:
            self.refuse(SR.PGAERR, "A flash write crossed a 128-bit row: PGAERR.")
        elif self._may_change(self.unit_at(offset)):
            self.program(offset, value.to_bytes(size, "little"), _PROGRAM_SECONDS)

    def work_for(self, seconds: float) -> None:
        super().work_for(seconds)
        if self.field(CR.EOPIE):
            self.status |= SR.EOP

    def write_access_control(self, value: int) -> None:
        super().write_access_control(value & (0x1F00 | self.LATENCY))

    def write_control(self, value: int) -> None:
        self.registers[CR.OFFSET] = value & ~CR.STRT
        if value & CR.STRT:
            for sectors in self._selected_sectors(value):
                if all(map(self._may_change, sectors)):
                    seconds = sum(_ERASE_SECONDS[self.erase_units_kib()[sector]] for sector in sectors)
                    self.erase(sectors, seconds * _SLOWER_BY_PSIZE[self.field(CR.PSIZE)])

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
            if self.protection_level == 1 and PROTECTION_LEVELS.get(self.field(OPTCR.RDP)) == 0:
                self.erase(self.all_units, 8.0)
            self.options[:] = self.option_bytes(self.registers)
            self.work_for(_ERASE_SECONDS[16])
        if value & OPTCR.OPTLOCK:
            self.option_lock.shut()

    def _may_change(self, sector: int) -> bool:
        allowed = not (self.is_sealed or self.is_write_protected(sector))
        if not allowed:
            self.refuse(SR.WRPERR, "Protected flash was erased or programmed: WRPERR.")
        return allowed


class F407Flash(Flash):
    LATENCY = Latency.NARROW


class RevisionAFlash(F407Flash):
    def why_corrupt(self) -> str | None:
        return (
            "prefetch is on, which revision A cannot use" if self.field(ACR.PRFTEN) else super().why_corrupt()
        )

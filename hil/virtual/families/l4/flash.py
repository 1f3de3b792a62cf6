"""The L4's flash controller (RM0351 chapter 3, RM0432 chapter 3)."""

from collections.abc import Mapping

from hil.virtual.model import ResetCause
from hil.virtual.peripherals.base import Bits, bit, bits, field_of
from hil.virtual.peripherals.ecc_flash import EccFlash
from hil.virtual.peripherals.flash import PROTECTION_LEVELS, Accelerator

_ERASE_SECONDS = 22e-3


class FLASH_ACR:
    OFFSET = 0x00
    LATENCY = bits(2, 0)
    PRFTEN, ICEN, DCEN, ICRST, DCRST = map(bit, (8, 9, 10, 11, 12))


class FLASH_ACR_PLUS:
    OFFSET = 0x00
    LATENCY = bits(3, 0)


class FLASH_KEYR:
    OFFSET = 0x08


class FLASH_OPTKEYR:
    OFFSET = 0x0C


class FLASH_SR:
    OFFSET = 0x10
    EOP, PROGERR, WRPERR, PGAERR, SIZERR, PGSERR, BSY = map(bit, (0, 3, 4, 5, 6, 7, 16))


class FLASH_CR:
    OFFSET = 0x14
    PG, PER, MER1, BKER, MER2, START, OPTSTRT = map(bit, (0, 1, 2, 11, 15, 16, 17))
    EOPIE, OBL_LAUNCH, OPTLOCK, LOCK = map(bit, (24, 27, 30, 31))
    PNB = bits(10, 3)


class FLASH_OPTR:
    OFFSET = 0x20
    RDP, BFB2 = bits(7, 0), bit(20)


class Options:
    """More fields of FLASH_OPTR."""

    OFFSET = FLASH_OPTR.OFFSET
    IWDG_SW, DBANK = bit(16), bit(22)


class FLASH_WRP1AR:
    OFFSET = 0x2C
    WRP1A_STRT, WRP1A_END = bits(7, 0), bits(23, 16)


ACR, SR, CR = FLASH_ACR, FLASH_SR, FLASH_CR
_PEMPTY = bit(17)  # in SR, where a chip has it
_NO_AREA = 0xFF00_FFFF  # a range whose first page lies after its last
_FIRST_BANK_OPTIONS = {
    0x24: 0xFFFF_FFFF,
    0x28: 0x7FFE_0000,
    0x2C: _NO_AREA,
    0x30: _NO_AREA,
}  # PCROP, then WRP
_SECOND_BANK_OPTIONS = {0x44: 0xFFFF_FFFF, 0x48: 0xFFFE_0000, 0x4C: _NO_AREA, 0x50: _NO_AREA}
SWAP_BANKS = {"swap-banks": ((FLASH_OPTR.BFB2, 1),)}


class Flash(EccFlash):
    """With one bank."""

    AT_RESET = {ACR.OFFSET: ACR.ICEN | ACR.DCEN}
    LATENCY = ACR.LATENCY
    # Its lines of 256 bits are filled 64 bits at a time, so each counts as four.
    ACCELERATOR = Accelerator(8, ACR.PRFTEN, ACR.ICEN, ACR.DCEN, 4 * 32, 4 * 8, ACR.ICRST, ACR.DCRST)
    KEY_REGISTER, BUSY, LOCK, STARTS_WORK, PG = FLASH_KEYR.OFFSET, SR.BSY, CR.LOCK, CR.PG | CR.START, CR.PG
    OPTION_KEY_REGISTER = FLASH_OPTKEYR.OFFSET
    WORD_BYTES, PROGRAM_SECONDS = 8, 82e-6
    ERRORS = {
        "sequence": ("PGSERR", SR.PGSERR),
        "size": ("SIZERR", SR.SIZERR),
        "alignment": ("PGAERR", SR.PGAERR),
        "overwrite": ("PROGERR", SR.PROGERR),
        "protection": ("WRPERR", SR.WRPERR),
    }
    OPTIONS_ADDRESS: int | None = 0x1FFF_7800
    OPTIONS_LOAD_ON = (ResetCause.POWER, ResetCause.OPTION_BYTES)
    FACTORY_OPTIONS = {FLASH_OPTR.OFFSET: 0xFFEF_F8AA, **_FIRST_BANK_OPTIONS}
    RDP, IWDG_SW = FLASH_OPTR.RDP, Options.IWDG_SW
    SETTINGS: Mapping[str, tuple[tuple[Bits, int], ...]] = {
        "watchdog": ((IWDG_SW, 0),),
        "write-protected": ((FLASH_WRP1AR.WRP1A_STRT, 2), (FLASH_WRP1AR.WRP1A_END, 3)),
    }
    PROTECTED_AREAS: tuple[tuple[int, ...], ...] = ((0x2C, 0x30),)  # each bank's WRP registers
    CHECKS_IF_EMPTY = True

    @property
    def banks(self) -> list[range]:
        """Each bank's pages, in the order of the banks' numbers."""
        return [self.all_units]

    def reset(self) -> None:
        super().reset()
        if self.chip.reset_cause in self.OPTIONS_LOAD_ON:
            self._was_empty = self.CHECKS_IF_EMPTY and bytes(self.cells[:4]) == b"\xff" * 4

    def is_write_protected(self, unit: int) -> bool:
        banks = self.banks
        bank = next(number for number, pages in enumerate(banks) if unit in pages)
        areas = self.PROTECTED_AREAS[bank] if len(banks) > 1 else sum(self.PROTECTED_AREAS, ())
        last = len(banks[bank]) - 1  # the fields are only as wide as the chip needs
        settings = (self.loaded_options[area] for area in areas)
        return any(area & last <= unit - banks[bank].start <= area >> 16 & last for area in settings)

    def read(self, offset: int) -> int:
        if offset == self.BUSY.offset and self._was_empty:
            return self.read_status() | _PEMPTY
        options_locked = offset == self.LOCK.offset and not self.option_lock.is_open
        return super().read(offset) | (CR.OPTLOCK if options_locked else 0)

    def write(self, offset: int, value: int) -> None:
        if offset == self.OPTION_KEY_REGISTER and self.lock.is_open:
            self.option_lock.give(value)
        elif offset in self.FACTORY_OPTIONS and self.option_lock.is_open:
            self.registers[offset] = value
        else:
            if offset == self.BUSY.offset and value & _PEMPTY and self.CHECKS_IF_EMPTY:
                self._was_empty = not self._was_empty
            super().write(offset, value)
            if offset == self.LOCK.offset and value & (CR.OPTLOCK | CR.LOCK):
                self.option_lock.shut()

    def program_word(self) -> None:
        if self._has_no_errors():
            super().program_word()

    def work_for(self, seconds: float) -> None:
        super().work_for(seconds)
        if self.held(self.LOCK.offset) & CR.EOPIE:
            self.status |= SR.EOP

    def write_control(self, value: int) -> None:
        self.registers[self.LOCK.offset] = value & ~(CR.START | CR.OPTSTRT | CR.OPTLOCK | CR.OBL_LAUNCH)
        if self.word and not value & CR.PG:
            self.fail("sequence", "PG was cleared before a flash word was complete")
        if value & CR.START and self._has_no_errors():
            for pages in self._selected_pages(value):
                if self.may_change(pages):
                    self.erase(pages, _ERASE_SECONDS)
        if self.option_lock.is_open and value & CR.OPTSTRT and self.protection_level < 2:
            if self.protection_level == 1 and PROTECTION_LEVELS.get(self.field(self.RDP)) == 0:
                self.erase(self.all_units, _ERASE_SECONDS)
            self.options[:] = self.option_bytes(self.registers)
            self.work_for(_ERASE_SECONDS)
        if self.option_lock.is_open and value & CR.OBL_LAUNCH:
            self.chip.core.afterwards(lambda: self.chip.reset(ResetCause.OPTION_BYTES))

    def _has_no_errors(self) -> bool:
        clear = not self.status & ~SR.EOP
        if not clear:
            self.fail("sequence", "Flash was erased or programmed before an earlier error was cleared")
        return clear

    def _selected_pages(self, control: int) -> list[range]:
        banks, mass_erase = self.banks, control & (CR.MER1 | CR.MER2)
        if control & CR.PG or bool(mass_erase) == bool(control & CR.PER):
            self.fail("sequence", "An erase was started with PG set, or without exactly one of PER and MER")
            return []
        if mass_erase:
            return [bank for bank, flag in zip(banks, (CR.MER1, CR.MER2), strict=False) if control & flag]
        bank, page = field_of(control, CR.BKER), field_of(control, CR.PNB)
        if bank >= len(banks) or page >= len(banks[bank]):
            self.fail("sequence", "FLASH_CR named a page that this chip does not have")
            return []
        return [banks[bank][page : page + 1]]


class L476Flash(Flash):
    """With two banks. BFB2 boots from the second, which then lies at the first addresses."""

    FACTORY_OPTIONS = {**Flash.FACTORY_OPTIONS, **_SECOND_BANK_OPTIONS}
    SETTINGS = {**Flash.SETTINGS, **SWAP_BANKS}
    PROTECTED_AREAS = ((0x2C, 0x30), (0x4C, 0x50))
    SWAP = FLASH_OPTR.BFB2
    CHECKS_IF_EMPTY = False

    @property
    def banks(self) -> list[range]:
        half = len(self.all_units) // 2
        banks = [self.all_units[:half], self.all_units[half:]]
        return banks[::-1] if self.option(self.SWAP) else banks


class L4R5Flash(L476Flash):
    """With DBANK clear it has one bank of pages twice the size."""

    LATENCY = FLASH_ACR_PLUS.LATENCY
    OPTIONS_ADDRESS: int | None = 0x1FF0_0000
    SETTINGS = {**L476Flash.SETTINGS, "single-bank": ((Options.DBANK, 0),)}
    CHECKS_IF_EMPTY = True

    def erase_units_kib(self) -> tuple[int, ...]:
        units = super().erase_units_kib()
        return units if self.option(Options.DBANK) else (2 * units[0],) * (len(units) // 2)

    @property
    def banks(self) -> list[range]:
        return super().banks if self.option(Options.DBANK) else [self.all_units]

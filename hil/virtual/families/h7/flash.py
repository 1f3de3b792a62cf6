"""The H743's flash controller (RM0433 chapter 4). Changing its option bytes is not modelled."""

from hil.virtual.peripherals.base import bit, bits, field_of
from hil.virtual.peripherals.ecc_flash import EccFlash
from hil.virtual.peripherals.flash import KEYS, Lock

_SECOND_BANK_REGISTERS, _BANK_SECTORS, _ERASE_SECONDS = 0x100, 8, 1.0


class FLASH_ACR:
    OFFSET = 0x00
    LATENCY = bits(3, 0)


class FLASH_KEYR1:
    OFFSET = 0x04


class FLASH_CR1:
    OFFSET = 0x0C
    LOCK, PG, SER, BER, FW, START = map(bit, (0, 1, 2, 3, 6, 7))
    SNB = bits(10, 8)


class FLASH_SR1:
    OFFSET = 0x10
    QW, EOP, WRPERR, PGSERR, INCERR = map(bit, (2, 16, 17, 18, 21))


class FLASH_CCR1:
    OFFSET = 0x14


class FLASH_OPTSR_CUR:
    OFFSET = 0x1C
    IWDG1_SW, RDP = bit(4), bits(15, 8)


class FLASH_WPSN_CUR1:
    OFFSET = 0x38
    WRPSN = bits(7, 0)


CR, SR, WPSN = FLASH_CR1, FLASH_SR1, FLASH_WPSN_CUR1


class Flash(EccFlash):
    """Each bank has its own lock and control register. Here they share one status."""

    AT_RESET = {FLASH_ACR.OFFSET: 0x37, CR.OFFSET: 0x30, CR.OFFSET + _SECOND_BANK_REGISTERS: 0x30}
    LATENCY = FLASH_ACR.LATENCY
    KEY_REGISTER, BUSY, LOCK, STARTS_WORK, PG = FLASH_KEYR1.OFFSET, SR.QW, CR.LOCK, CR.START, CR.PG
    WORD_BYTES, PROGRAM_SECONDS = 32, 100e-6
    ERRORS = {
        "sequence": ("PGSERR", SR.PGSERR),
        "size": ("not modelled, and treated as INCERR", SR.INCERR),
        "alignment": ("INCERR", SR.INCERR),
        "overwrite": ("its ECC is now wrong", 0),
        "protection": ("WRPERR", SR.WRPERR),
    }
    FACTORY_OPTIONS = {
        FLASH_OPTSR_CUR.OFFSET: 0x03C6_AAF0, WPSN.OFFSET: 0xFF, WPSN.OFFSET + _SECOND_BANK_REGISTERS: 0xFF
    }  # fmt: skip
    RDP, IWDG_SW = FLASH_OPTSR_CUR.RDP, FLASH_OPTSR_CUR.IWDG1_SW
    SETTINGS = {"watchdog": ((IWDG_SW, 0),), "write-protected": ((WPSN.WRPSN, 0xFD),)}

    def reset(self) -> None:
        super().reset()
        self._second_lock = Lock(self.chip, KEYS)

    def is_write_protected(self, unit: int) -> bool:
        bank, sector = divmod(unit, _BANK_SECTORS)
        return not self.loaded_options[WPSN.OFFSET + bank * _SECOND_BANK_REGISTERS] >> sector & 1

    def is_programming(self, offset: int) -> bool:
        return bool(
            self.held(CR.OFFSET + self.unit_at(offset) // _BANK_SECTORS * _SECOND_BANK_REGISTERS) & CR.PG
        )

    def work_for(self, seconds: float) -> None:
        super().work_for(seconds)
        self.status |= SR.EOP

    def steady_until(self, offset: int) -> int:
        return super().steady_until(offset % _SECOND_BANK_REGISTERS)

    def read(self, offset: int) -> int:
        match offset - _SECOND_BANK_REGISTERS:
            case SR.OFFSET:
                return self.read_status()
            case CR.OFFSET:
                return self.held(offset) | (0 if self._second_lock.is_open else CR.LOCK)
        return super().read(offset)

    def write(self, offset: int, value: int) -> None:
        match divmod(offset, _SECOND_BANK_REGISTERS):
            case _, FLASH_CCR1.OFFSET:
                self.status &= ~value
            case 1, FLASH_KEYR1.OFFSET:
                self._second_lock.give(value)
            case 1, CR.OFFSET if self._second_lock.is_open:
                self.write_control(value & ~CR.LOCK, bank=1)
                if value & CR.LOCK:
                    self._second_lock.shut()
            case 0, register if register != SR.OFFSET:
                super().write(offset, value)

    def write_control(self, value: int, bank: int = 0) -> None:
        self.registers[CR.OFFSET + bank * _SECOND_BANK_REGISTERS] = value & ~(CR.START | CR.FW)
        if value & CR.FW and self.word:
            self.program_word()
        sectors = self.all_units[bank * _BANK_SECTORS :][:_BANK_SECTORS]
        if not value & CR.BER:
            sectors = sectors[field_of(value, CR.SNB) :][:1]
        if value & CR.START and value & (CR.SER | CR.BER) and self.may_change(sectors):
            self.erase(sectors, _ERASE_SECONDS * len(sectors))

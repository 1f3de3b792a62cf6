"""The H5's flash controller (RM0481 chapter 7). Changing its option bytes is not modelled."""

from hil.virtual.families.u5 import ICACHE_CR
from hil.virtual.memory import BusError
from hil.virtual.peripherals.base import bit, bits, field_of
from hil.virtual.peripherals.ecc_flash import EccFlash

_OPEN, _TRUSTZONE_ON = 0xED, 0xB4
_BANK_SECTORS, _SECTORS_PER_PROTECTION_BIT, _SECOND_BANK_REGISTERS = 128, 4, 0x100
_ERASE_SECONDS = 2e-3


class FLASH_ACR:
    OFFSET = 0x00
    LATENCY = bits(3, 0)


class FLASH_NSKEYR:
    OFFSET = 0x04


class FLASH_NSSR:
    OFFSET = 0x20
    BSY, EOP, WRPERR, PGSERR, INCERR = map(bit, (0, 16, 17, 18, 20))


class FLASH_NSCR:
    OFFSET = 0x28
    LOCK, PG, SER, BER, FW, START, MER, BKSEL = map(bit, (0, 1, 2, 3, 4, 5, 15, 31))
    SNB = bits(12, 6)


class FLASH_NSCCR:
    OFFSET = 0x30


class FLASH_OPTSR_CUR:
    OFFSET = 0x50
    IWDG_SW, PRODUCT_STATE = bit(3), bits(15, 8)


class FLASH_OPTSR2_CUR:
    OFFSET = 0x70
    TZEN = bits(31, 24)


class FLASH_WRP1R_CUR:
    OFFSET = 0xE8
    WRPSG = bits(31, 0)


CR, SR, WRP = FLASH_NSCR, FLASH_NSSR, FLASH_WRP1R_CUR


class Flash(EccFlash):
    AT_RESET = {FLASH_ACR.OFFSET: 0x13}
    LATENCY = FLASH_ACR.LATENCY
    KEY_REGISTER, BUSY, LOCK, STARTS_WORK, PG = FLASH_NSKEYR.OFFSET, SR.BSY, CR.LOCK, CR.START, CR.PG
    WORD_BYTES, PROGRAM_SECONDS = 16, 31e-6
    ERRORS = {
        "sequence": ("PGSERR", SR.PGSERR),
        "size": ("not modelled, and treated as INCERR", SR.INCERR),
        "alignment": ("INCERR", SR.INCERR),
        "overwrite": ("its ECC is now wrong", 0),
        "protection": ("WRPERR", SR.WRPERR),
    }
    FACTORY_OPTIONS = {
        FLASH_OPTSR_CUR.OFFSET: 0x2D30_EDF8,
        FLASH_OPTSR2_CUR.OFFSET: 0xC300_017C,
        WRP.OFFSET: 0xFFFF_FFFF,
        WRP.OFFSET + _SECOND_BANK_REGISTERS: 0xFFFF_FFFF,
    }
    RDP, IWDG_SW = FLASH_OPTSR_CUR.PRODUCT_STATE, FLASH_OPTSR_CUR.IWDG_SW
    SETTINGS = {
        "watchdog": ((IWDG_SW, 0),),
        "write-protected": ((WRP.WRPSG, 0xFFFF_FFFE),),
        "trustzone": ((FLASH_OPTSR2_CUR.TZEN, _TRUSTZONE_ON),),
    }

    @property
    def protection_level(self) -> int:
        return int(self.option(self.RDP) != _OPEN)

    def check_system_read(self, size: int) -> None:
        is_cached = (
            self.chip.peripherals["ICACHE"].field(ICACHE_CR.EN) and not self.chip.core.system.mpu_is_enabled
        )
        if size == 1 or is_cached:
            how = "by bytes" if size == 1 else "with ICACHE on"
            self.chip.violation(f"The UID or the flash size was read {how}: a bus error.")
            raise BusError

    def is_write_protected(self, unit: int) -> bool:
        bank, sector = divmod(unit, _BANK_SECTORS)
        groups = self.loaded_options[WRP.OFFSET + bank * _SECOND_BANK_REGISTERS]
        return not groups >> sector // _SECTORS_PER_PROTECTION_BIT & 1

    def work_for(self, seconds: float) -> None:
        super().work_for(seconds)
        self.status |= SR.EOP

    def write(self, offset: int, value: int) -> None:
        if offset == FLASH_NSCCR.OFFSET:
            self.status &= ~value
        elif offset != SR.OFFSET:
            super().write(offset, value)

    def write_control(self, value: int) -> None:
        self.registers[CR.OFFSET] = value & ~(CR.START | CR.FW)
        if value & CR.FW and self.word:
            self.program_word()
        sectors = self.all_units
        if not value & CR.MER:
            sectors = sectors[field_of(value, CR.BKSEL) * _BANK_SECTORS :][:_BANK_SECTORS]
        if not value & (CR.MER | CR.BER):
            sectors = sectors[field_of(value, CR.SNB) :][:1]
        if value & CR.START and value & (CR.SER | CR.BER | CR.MER) and self.may_change(sectors):
            self.erase(sectors, _ERASE_SECONDS * len(sectors))

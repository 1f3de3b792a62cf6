"""The F1's flash controller (RM0008 3.3, PM0075)."""

from collections.abc import Mapping

from hil.virtual.memory import BusError
from hil.virtual.model import FLASH_BASE
from hil.virtual.peripherals.base import Bits, bit, bits
from hil.virtual.peripherals.flash import KEYS, Accelerator, FlashController

_PROGRAM_SECONDS, _ERASE_SECONDS = 52.5e-6, 30e-3
_PROTECTION_GROUP_BYTES = 4096


class FLASH_ACR:
    OFFSET = 0x00
    LATENCY, PRFTBE, PRFTBS = bits(2, 0), bit(4), bit(5)


class FLASH_KEYR:
    OFFSET = 0x04


class FLASH_OPTKEYR:
    OFFSET = 0x08


class FLASH_SR:
    OFFSET = 0x0C
    BSY, PGERR, WRPRTERR, EOP = map(bit, (0, 2, 4, 5))


class FLASH_CR:
    OFFSET = 0x10
    PG, PER, MER, OPTPG, OPTER, STRT, LOCK, OPTWRE = map(bit, (0, 1, 2, 4, 5, 6, 7, 9))


class FLASH_AR:
    OFFSET = 0x14


class FLASH_OBR:
    OFFSET = 0x1C
    RDPRT = bit(1)


class FLASH_WRPR:
    OFFSET = 0x20
    WRP = bits(31, 0)


class FirstOptions:
    """The bytes RDP, USER, DATA0 and DATA1. FLASH_OBR shows them in another form."""

    OFFSET = FLASH_OBR.OFFSET
    RDP, WDG_SW, USER_AND_DATA = bits(7, 0), bit(8), bits(31, 8)


ACR, SR, CR = FLASH_ACR, FLASH_SR, FLASH_CR


class Flash(FlashController):
    AT_RESET = {ACR.OFFSET: ACR.PRFTBE | ACR.PRFTBS}
    LATENCY, ACCELERATOR = ACR.LATENCY, Accelerator(line_bytes=8, prefetch=ACR.PRFTBS)
    KEY_REGISTER, BUSY, LOCK, STARTS_WORK = FLASH_KEYR.OFFSET, SR.BSY, CR.LOCK, CR.PG | CR.STRT
    OPTION_KEYS = KEYS
    OPTIONS_ADDRESS = 0x1FFF_F800
    FACTORY_OPTIONS = {FirstOptions.OFFSET: 0xFFFF_FFA5, FLASH_WRPR.OFFSET: 0xFFFF_FFFF}
    RDP, IWDG_SW = FirstOptions.RDP, FirstOptions.WDG_SW
    SETTINGS: Mapping[str, tuple[tuple[Bits, int], ...]] = {
        "watchdog": ((IWDG_SW, 0),),
        "write-protected": ((FLASH_WRPR.WRP, 0xFFFF_FFFD),),
    }
    OPEN = 0xA5  # the RDP byte of an unprotected chip

    def option_bytes(self, registers: Mapping[int, int]) -> bytes:
        """Each byte, then its complement."""
        plain = b"".join(registers[offset].to_bytes(4, "little") for offset in self.FACTORY_OPTIONS)
        return b"".join(bytes((byte, byte ^ 0xFF)) for byte in plain)

    def option_registers(self, stored: bytes) -> dict[int, int]:
        words = (int.from_bytes(stored[start : start + 8 : 2], "little") for start in (0, 8))
        return dict(zip(self.FACTORY_OPTIONS, words, strict=True))

    @property
    def protection_level(self) -> int:
        return int(self.option(self.RDP) != self.OPEN)

    @property
    def clock_hz(self) -> float:
        return self.chip.rcc.clocks.system_hz

    def why_corrupt(self) -> str | None:
        clocks = self.chip.rcc.clocks
        if not self.field(ACR.PRFTBS) and clocks.core_hz != clocks.system_hz:
            return "prefetch is off while AHB is divided"
        return super().why_corrupt()

    def option_byte_register(self) -> int:
        return self.option(FirstOptions.USER_AND_DATA) << 2 | (
            FLASH_OBR.RDPRT if self.protection_level else 0
        )

    def read(self, offset: int) -> int:
        if offset == FLASH_OBR.OFFSET:
            return self.option_byte_register()
        return super().read(offset) | (CR.OPTWRE if offset == CR.OFFSET and self.option_lock.is_open else 0)

    def write(self, offset: int, value: int) -> None:
        match offset:
            case FLASH_OPTKEYR.OFFSET if self.lock.is_open:
                self.option_lock.give(value)
            case FLASH_AR.OFFSET:
                self.registers[offset] = value
            case _:
                super().write(offset, value)

    def store(self, offset: int, size: int, value: int) -> None:
        if not self._accepts(CR.PG, offset, size):
            return
        if bytes(self.cells[offset : offset + 2]) != b"\xff\xff" and value != 0:
            self.refuse(SR.PGERR, "A flash half-word that was not erased was programmed: PGERR.")
        elif self._may_change(self.unit_at(offset)):
            self.program(offset, value.to_bytes(2, "little"), _PROGRAM_SECONDS)
            self.status |= SR.EOP

    def store_option(self, offset: int, size: int, value: int) -> None:
        if not self._accepts(CR.OPTPG, offset, size):
            return
        if self.options[offset : offset + 2] != b"\xff\xff":
            self.refuse(SR.WRPRTERR, "An option byte that was not erased was programmed: WRPRTERR.")
            return
        byte = value & 0xFF
        if offset == 0 and byte == self.OPEN and self.protection_level:
            self.erase(self.all_units, _ERASE_SECONDS)
        self.options[offset : offset + 2] = bytes((byte, byte ^ 0xFF))
        self.work_for(_PROGRAM_SECONDS)
        self.status |= SR.EOP

    def may_switch_prefetch(self) -> bool:
        clocks = self.chip.rcc.clocks
        return clocks.system_hz < 24e6 and clocks.core_hz == clocks.system_hz

    def write_access_control(self, value: int) -> None:
        if (value ^ self.held(ACR.OFFSET)) & ACR.PRFTBE and not self.may_switch_prefetch():
            self.chip.violation(
                "Prefetch was switched at 24 MHz or more, or with AHB divided, so it did not."
            )
            value ^= ACR.PRFTBE
        self.registers[ACR.OFFSET] = value & ~ACR.PRFTBS | (ACR.PRFTBS if value & ACR.PRFTBE else 0)

    def write_control(self, value: int) -> None:
        if not value & CR.OPTWRE:
            self.option_lock.shut()
        if not self.option_lock.is_open:
            value &= ~(CR.OPTPG | CR.OPTER)
        self.registers[CR.OFFSET] = value & ~(CR.STRT | CR.OPTWRE)
        if value & CR.STRT and self._has_clock():
            self._start_erase(value)

    def _accepts(self, mode: Bits, offset: int, size: int) -> bool:
        if not self.field(mode):
            self.chip.violation("Flash was written while it was locked or PG was clear: a bus error.")
            raise BusError
        if size != 2 or offset % 2:
            self.chip.violation("Flash was written other than by an aligned half-word: a bus error.")
            raise BusError
        return self._has_clock()

    def _start_erase(self, control: int) -> None:
        page = self.unit_at(self.held(FLASH_AR.OFFSET) % FLASH_BASE)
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

    def _has_clock(self) -> bool:
        if not (running := self.chip.rcc.is_running("HSI")):
            self.chip.violation("Flash was erased or programmed while HSI was off, so nothing happened.")
        return running

    def _may_change(self, page: int) -> bool:
        group = min(31, self.unit_starts[page] // _PROTECTION_GROUP_BYTES)  # the last bit covers the rest
        allowed = not self.is_sealed and bool(self.option(FLASH_WRPR.WRP) >> group & 1)
        if not allowed:
            self.refuse(SR.WRPRTERR, "Protected flash was erased or programmed: WRPRTERR.")
        return allowed

"""The system control space: SCB, NVIC and SysTick (ARMv7-M ARM, B3)."""

from typing import TYPE_CHECKING

from hil.virtual.core.data_cache import DataCache
from hil.virtual.core.debug import DebugControl
from hil.virtual.core.exceptions import FIRST_INTERRUPT, NMI, PENDSV, SYSTICK
from hil.virtual.core.processors import ID_PFR1
from hil.virtual.core.shared import NEVER
from hil.virtual.model import ResetCause
from hil.virtual.peripherals.base import Peripheral

if TYPE_CHECKING:
    from hil.virtual.core.core import VirtualCore

ACTLR = 0x008
SYST_CSR, SYST_RVR, SYST_CVR = 0x010, 0x014, 0x018
ISER, ICER, ISPR, ICPR, IABR, IPR = 0x100, 0x180, 0x200, 0x280, 0x300, 0x400
ICSR, VTOR, AIRCR, SCR, CCR, SHPR1 = range(0xD04, 0xD1C, 4)
SHCSR, CFSR, HFSR, MMFAR, BFAR, CPACR = 0xD24, 0xD28, 0xD2C, 0xD34, 0xD38, 0xD88
MPU_CTRL, DSCSR, STIR, FPCCR = 0xD94, 0xE08, 0xF00, 0xF34

DISDEFWBUF = 1 << 1  # ACTLR
SLEEPDEEP = 1 << 2  # SCR
_UNALIGN_TRP, _DIV_0_TRP, _DC = 1 << 3, 1 << 4, 1 << 16  # CCR
_VECTKEY, _VECTRESET, _SYSRESETREQ = 0x05FA, 1 << 0, 1 << 2  # AIRCR
_PEND_BITS = {NMI: 1 << 31, PENDSV: 1 << 28, SYSTICK: 1 << 26}  # ICSR; the bit below each clears it
_ENABLE, _TICKINT, _CLKSOURCE, _COUNTFLAG = 1, 2, 4, 1 << 16  # SYST_CSR
_FPU_PRIVILEGED = 0x0050_0000  # CPACR: the lower bit of CP10 and of CP11
_CDS = 1 << 16  # DSCSR: the core is in the secure state
_SECURITY = 1 << 4  # ID_PFR1


class SystemControl(Peripheral):
    size = 0x1000

    def __init__(self, core: "VirtualCore") -> None:
        super().__init__(core.chip, "SCS", 0xE000_E000)
        self._core = core
        self._exceptions = core.exceptions
        self._processor = processor = core.processor
        self._priority_bits = 0xC0C0_C0C0 if processor.is_v6m else 0xF0F0_F0F0  # of each byte
        self._fixed = dict(processor.identity)  # the registers that no write changes
        if processor.is_v6m:
            self._fixed |= dict.fromkeys((SHCSR, CFSR, HFSR, MMFAR, BFAR), 0) | {CCR: processor.ccr_at_reset}
        if not processor.has_vtor:
            self._fixed[VTOR] = 0
        if not processor.instruction_set.fpu:
            self._fixed |= {CPACR: 0, FPCCR: 0}
        self._fixed[DSCSR] = _CDS if core.chip.model.is_secure else 0
        if core.chip.model.is_secure:
            self._fixed[ID_PFR1] |= _SECURITY

    def reset(self) -> None:
        self.registers = {
            CCR: self._processor.ccr_at_reset,
            FPCCR: 0xC000_0000,
            VTOR: self.chip.model.boot_address,
            **self._fixed,
        }
        self._zero_at = NEVER  # when SysTick next counts to zero
        self._stopped_count = 0
        self._counted = self._showed_count_flag = False
        self._apply_settings()

    @property
    def mpu_is_enabled(self) -> bool:
        """The MPU protects nothing here. Where it could make memory uncacheable, we assume that it does."""
        return bool(self.held(MPU_CTRL) & 1)

    def next_tick_at(self) -> int:
        """Brings SysTick up to now, and says when it next interrupts."""
        if self._zero_at <= self.chip.now:
            self._counted = True
            if self.held(SYST_CSR) & _TICKINT:
                self._exceptions.pending.add(SYSTICK)
            period = (self._reload + 1) * self._divider
            self._zero_at += ((self.chip.now - self._zero_at) // period + 1) * period
            if not self._reload:
                self._zero_at, self._stopped_count = NEVER, 0
        return self._zero_at if self.held(SYST_CSR) & _TICKINT else NEVER

    def read(self, offset: int) -> int:
        exceptions = self._exceptions
        if offset in DebugControl.OFFSETS:
            return self._core.debug.read(offset)
        if SYST_CSR <= offset <= SYST_CVR:
            return self._read_systick(offset)
        if ISER <= offset < IPR:
            members = exceptions.active if offset >= IABR else self._interrupt_set(offset)
            return sum(1 << n for n, number in enumerate(_interrupts_at(offset)) if number in members)
        if offset == ICSR:
            pending = sum(flag for number, flag in _PEND_BITS.items() if number in exceptions.pending)
            return pending | (exceptions.waiting() or 0) << 12 | (exceptions.active or [0])[-1]
        computed = {
            AIRCR: 0xFA05_0000 | exceptions.priority_group << 8,
            CFSR: exceptions.cfsr,
            HFSR: exceptions.hfsr,
            MMFAR: exceptions.bfar,  # one register on these cores
            BFAR: exceptions.bfar,
            **self._fixed,
        }
        return computed.get(offset, self.held(offset))

    def steady_until(self, offset: int) -> int:
        if offset == SYST_CSR and not self._showed_count_flag:
            return self._zero_at
        changes_by_itself = offset <= SYST_CVR or offset == ICSR or ISPR <= offset < IPR
        return 0 if changes_by_itself else NEVER

    def write(self, offset: int, value: int) -> None:
        exceptions = self._exceptions
        if offset in DataCache.OFFSETS:
            self._core.data_cache.maintain(offset, value)
            return
        self._core.reconsider()
        if offset in self._fixed:
            if offset == VTOR and value and self._core.is_in_instruction:
                self.chip.violation(
                    "VTOR was written, but this core has none: the vectors stay at address 0."
                )
        elif offset in DebugControl.OFFSETS:
            self._core.debug.write(offset, value)
        elif SYST_CSR <= offset <= SYST_CVR:
            self._write_systick(offset, value)
        elif ISER <= offset < IABR:
            chosen = {number for n, number in enumerate(_interrupts_at(offset)) if value >> n & 1}
            members = self._interrupt_set(offset)
            (members.difference_update if offset & 0x80 else members.update)(chosen)
        elif IPR <= offset < IPR + 240 or SHPR1 <= offset < SHCSR:
            self.registers[offset] = value & self._priority_bits
            first = FIRST_INTERRUPT + offset - IPR if offset < SHPR1 else 4 + offset - SHPR1
            exceptions.priorities.update(enumerate(self.held(offset).to_bytes(4, "little"), first))
        elif offset == ICSR:
            exceptions.pending -= {number for number, flag in _PEND_BITS.items() if value & flag >> 1}
            exceptions.pending |= {number for number, flag in _PEND_BITS.items() if value & flag}
        elif offset == STIR:
            exceptions.pending.add(FIRST_INTERRUPT + (value & 0x1FF))
        elif offset == AIRCR:
            self._write_reset_control(value)
        elif offset == CFSR:
            exceptions.cfsr &= ~value
        elif offset == HFSR:
            exceptions.hfsr &= ~value
        else:
            self.registers[offset] = value
            self._apply_settings()

    def _apply_settings(self) -> None:
        state = self._core.engine.state
        state.fpu_enabled = self.held(CPACR) & _FPU_PRIVILEGED == _FPU_PRIVILEGED
        state.trap_unaligned = bool(self.held(CCR) & _UNALIGN_TRP)
        state.trap_divide = bool(self.held(CCR) & _DIV_0_TRP)
        self._exceptions.vector_table = self.held(VTOR) & 0xFFFF_FF80
        self._exceptions.handler_enables = self.held(SHCSR)
        self._core.data_cache.switch(bool(self.held(CCR) & _DC) and not self.mpu_is_enabled)

    def _interrupt_set(self, offset: int) -> set[int]:
        return self._exceptions.enabled_interrupts if offset < ISPR else self._exceptions.pending

    def _write_reset_control(self, value: int) -> None:
        if value >> 16 == _VECTKEY:
            self._exceptions.priority_group = value >> 8 & 7
            if value & _SYSRESETREQ:
                self._core.afterwards(lambda: self.chip.reset(ResetCause.SOFTWARE))
            elif value & _VECTRESET and not (self._processor.is_v6m or self._processor.instruction_set.v8):
                self._core.afterwards(self._core.reset)

    @property
    def _reload(self) -> int:
        return self.held(SYST_RVR) & 0xFF_FFFF

    @property
    def _divider(self) -> int:
        return 1 if self.held(SYST_CSR) & _CLKSOURCE else 8

    def _count(self) -> int:
        self.next_tick_at()
        if self._zero_at == NEVER:
            return self._stopped_count
        left = -((self.chip.now - self._zero_at) // self._divider)
        return 0 if left == self._reload + 1 else left

    def _read_systick(self, offset: int) -> int:
        count = self._count()
        if offset == SYST_CSR:
            self._showed_count_flag, self._counted = self._counted, False
            return self.held(offset) & 7 | (_COUNTFLAG if self._showed_count_flag else 0)
        return count if offset == SYST_CVR else self._reload

    def _write_systick(self, offset: int, value: int) -> None:
        count = self._count()
        if offset == SYST_CVR:
            count, self._counted = 0, False
            if self._processor.is_v6m and self._core.is_in_instruction:
                self._core.on_timed_section()
        self.registers[offset] = value
        self._stopped_count = count
        counts = self.held(SYST_CSR) & _ENABLE and (count or self._reload)
        self._zero_at = self.chip.now + (count or self._reload + 1) * self._divider if counts else NEVER


def _interrupts_at(offset: int) -> range:
    first = FIRST_INTERRUPT + 8 * (offset & 0x7F)
    return range(first, first + 32)

"""The Cortex-M cores that STM32s have, from Arm's technical reference manuals."""

from collections.abc import Mapping
from dataclasses import dataclass, replace

from hil.virtual.core import decode
from hil.virtual.core.decode import InstructionSet

# The identification registers of the system control space.
ICTR, CPUID, ID_PFR1, ID_ISAR3, CLIDR, CTR, CCSIDR = 0x004, 0xD00, 0xD44, 0xD6C, 0xD78, 0xD7C, 0xD80
MVFR0, MVFR1, MVFR2 = 0xF40, 0xF44, 0xF48


@dataclass(frozen=True)
class Processor:
    unicorn_model: str
    instruction_set: InstructionSet
    identity: Mapping[int, int]
    component_parts: tuple[int, int, int]  # the part numbers of SCS, DWT and FPB
    ap_idr: int
    ap_wrap: int = 0x400  # the access port increments an address within a block of this size
    ccr_at_reset: int = 0x200
    has_timing_model: bool = False  # else a cycle is an instruction
    has_bit_bands: bool = False
    has_vtor: bool = True
    has_dwt_lock: bool = False
    breaks_anywhere: bool = False  # FPB version 2; version 1 reaches only addresses below RAM

    @property
    def is_v6m(self) -> bool:
        """It has no cycle counter, no fault status and no unaligned access, and two priority bits."""
        return not self.instruction_set.thumb2

    @property
    def has_data_cache(self) -> bool:
        return CLIDR in self.identity


CORTEX_M0 = Processor(
    "M0", InstructionSet(thumb2=False), {CPUID: 0x410C_C200}, (0x008, 0x00A, 0x00B), 0x0477_0021,
    ccr_at_reset=0x208, has_vtor=False,
)  # fmt: skip
CORTEX_M0_PLUS = replace(CORTEX_M0, identity={CPUID: 0x410C_C601}, ap_idr=0x0477_0031, has_vtor=True)
CORTEX_M3 = Processor(
    "M3", decode.CORTEX_M3, {ICTR: 1, CPUID: 0x411F_C231, ID_ISAR3: 0x0111_1110}, (0x000, 0x002, 0x003),
    0x1477_0011, ap_wrap=0x1000, ccr_at_reset=0, has_timing_model=True, has_bit_bands=True,
)  # fmt: skip
CORTEX_M3_R2 = replace(
    CORTEX_M3, identity={**CORTEX_M3.identity, CPUID: 0x412F_C230}, ap_idr=0x2477_0011, ccr_at_reset=0x200
)
CORTEX_M4 = Processor(
    "M4", decode.CORTEX_M4,
    {ICTR: 2, CPUID: 0x410F_C241, ID_ISAR3: 0x0111_1131, MVFR0: 0x1011_0021, MVFR1: 0x1100_0011},
    (0x00C, 0x002, 0x003), 0x2477_0011, ap_wrap=0x1000, has_timing_model=True, has_bit_bands=True,
)  # fmt: skip
CORTEX_M7 = Processor(
    "M7", InstructionSet(dsp=True, fpu=5),
    {**CORTEX_M4.identity, ICTR: 3, CPUID: 0x410F_C271, MVFR2: 0x40, CLIDR: 0x0900_0003, CTR: 0x8303_C003,
     CCSIDR: 0xF003_E019},
    (0x00C, 0x002, 0x00E), 0x7477_0001, ccr_at_reset=0x4_0200, has_dwt_lock=True, breaks_anywhere=True,
)  # fmt: skip
CORTEX_M7_DOUBLE = replace(
    CORTEX_M7,
    instruction_set=InstructionSet(dsp=True, fpu=5, double=True),
    identity={
        **CORTEX_M7.identity, CPUID: 0x411F_C270, MVFR0: 0x1011_0221, MVFR1: 0x1200_0011, CCSIDR: 0xF00F_E019
    },
)  # fmt: skip
CORTEX_M33 = Processor(
    "M33", InstructionSet(dsp=True, fpu=5, v8=True),
    {**CORTEX_M4.identity, ICTR: 4, CPUID: 0x410F_D214, ID_PFR1: 0x200, MVFR2: 0x40},
    (0xD21, 0xD21, 0xD21), 0x1477_0015, ccr_at_reset=0x201, breaks_anywhere=True,
)  # fmt: skip

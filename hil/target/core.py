"""The Cortex-M cores: what each can run, how to compile for it, and its debug registers."""

from dataclasses import dataclass, replace

# The same on every core (ARMv7-M Architecture Reference Manual, B3.2 and C1.6).
CPUID = 0xE000_ED00
VTOR = 0xE000_ED08
CCR = 0xE000_ED14
CCR_DC = 1 << 16  # the M7's data cache is on
CCR_IC = 1 << 17
DHCSR = 0xE000_EDF0
DBGKEY = 0xA05F << 16
C_DEBUGEN = 1 << 0
C_HALT = 1 << 1
S_HALT = 1 << 17
S_LOCKUP = 1 << 19
S_RESET_ST = 1 << 25
DEMCR = 0xE000_EDFC
VC_CORERESET = 1 << 0
VC_HARDERR = 1 << 10
DSCSR = 0xE000_EE08  # Armv8-M
DSCSR_CDS = 1 << 16  # the core is in its secure state
XPSR_THUMB = 1 << 24

# Values of Tag_CPU_arch in an ELF file.
_V7, _V6M, _V6SM, _V7EM, _V8M_BASE, _V8M_MAIN = 10, 11, 12, 13, 16, 17
_ZIG_FPU_NAMES = {"fpv4-sp-d16": "vfp4d16sp", "fpv5-sp-d16": "fp_armv8d16sp", "fpv5-d16": "fp_armv8d16"}


@dataclass(frozen=True)
class Core:
    name: str  # as -mcpu takes it
    label: str  # for tables
    part_number: int  # CPUID bits 15:4
    architecture: str  # as a clang target starts
    elf_architectures: tuple[int, ...]  # those whose code it runs
    fpu: str | None = None  # as -mfpu takes it
    has_dsp: bool = False
    has_cycle_counter: bool = True  # else SysTick does the timing
    has_fault_status: bool = True  # CFSR and HFSR
    has_vtor: bool = True
    has_dwt_lock: bool = False
    has_trustzone: bool = False
    has_timing_model: bool = False  # whether a virtual board models its cycles

    def __str__(self) -> str:
        return self.name

    @property
    def flags(self) -> tuple[str, ...]:
        """The compiler flags for this core, which are the same for GCC and clang."""
        floats = ("-mfloat-abi=hard", f"-mfpu={self.fpu}") if self.fpu else ("-mfloat-abi=soft",)
        return (f"-mcpu={self.name}", "-mthumb", *floats)

    @property
    def clang_target(self) -> str:
        return f"{self.architecture}-none-{self._abi}"

    @property
    def zig_flags(self) -> tuple[str, ...]:
        features = f"+{_ZIG_FPU_NAMES[self.fpu]}" if self.fpu else ""
        # The M0+ gets the same code as the M0, so the two share one runtime library, which is slow to build.
        cpu = self.name.removesuffix("plus").replace("-", "_")
        return ("-target", f"thumb-freestanding-{self._abi}", "-mcpu", cpu + features)

    @property
    def _abi(self) -> str:
        return "eabihf" if self.fpu else "eabi"


M0 = Core(
    "cortex-m0",
    "M0",
    0xC20,
    "thumbv6m",
    (_V6M, _V6SM),
    has_cycle_counter=False,
    has_fault_status=False,
    has_vtor=False,
)
M0_PLUS = replace(M0, name="cortex-m0plus", label="M0+", part_number=0xC60, has_vtor=True)
M3 = Core("cortex-m3", "M3", 0xC23, "thumbv7m", (_V6M, _V6SM, _V7), has_timing_model=True)
M4 = Core(
    "cortex-m4", "M4", 0xC24, "thumbv7em", (*M3.elf_architectures, _V7EM), has_dsp=True, has_timing_model=True
)
M4F = replace(M4, label="M4F", fpu="fpv4-sp-d16")
M7 = replace(
    M4,
    name="cortex-m7",
    label="M7",
    part_number=0xC27,
    fpu="fpv5-sp-d16",
    has_dwt_lock=True,
    has_timing_model=False,
)
M7_DOUBLE = replace(M7, fpu="fpv5-d16")
M33 = Core(
    "cortex-m33",
    "M33",
    0xD21,
    "thumbv8m.main",
    (*M4.elf_architectures, _V8M_BASE, _V8M_MAIN),
    fpu="fpv5-sp-d16",
    has_dsp=True,
    has_trustzone=True,
)

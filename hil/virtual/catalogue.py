"""The chips and boards, from ST's data sheets. Nothing here comes from the firmware or its board files."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from hil.errors import InputError
from hil.target.board import known_boards

_HALF_BANK = (16, 16, 16, 16, 64, 128, 128, 128)
_BANK = (*_HALF_BANK, 128, 128, 128, 128)


@dataclass(frozen=True)
class Regulator:
    """The highest clock in MHz for each value of PWR_CR.VOS."""

    at_reset: int
    mhz: Mapping[int, int]
    overdrive_mhz: Mapping[int, int] = field(default_factory=dict)
    needs_pll_off: bool = True


@dataclass(frozen=True)
class ChipModel:
    name: str
    idcode: int
    erase_units_kib: tuple[int, ...]
    ram_kib: int
    apb_mhz: tuple[int, int]
    wait_state_mhz: tuple[int, ...]
    regulator: Regulator | None = None  # every F4 has one, and no F1
    ccm_kib: int = 0
    lowest_vco_mhz: int = 100
    usarts: tuple[int, ...] = (1, 2, 3)
    latency_mask: int = 0b111
    dp_idcode: int = 0x2BA0_1477
    can_prefetch: bool = True

    @property
    def is_f4(self) -> bool:
        return self.regulator is not None

    @property
    def flash_kib(self) -> int:
        return sum(self.erase_units_kib)


@dataclass(frozen=True)
class BoardModel:
    chip: ChipModel
    hse_is_crystal: bool = False  # else the ST-Link drives the pin
    hse_hz: int | None = 8_000_000
    usart: int = 2
    tx: str = "PA2"
    rx: str = "PA3"
    reports_flash_size: bool = True


_F103RB = ChipModel("STM32F103RB", 0x2003_6410, (1,) * 128, 20, (36, 72), (24, 48, 72), dp_idcode=0x1BA0_1477)
_F103C8 = replace(_F103RB, name="STM32F103C8", erase_units_kib=(1,) * 64)
_F407VG = ChipModel(
    "STM32F407VG", 0x101F_6413, _BANK, 128, (42, 84), (30, 60, 90, 120, 150, 168),
    Regulator(1, {0: 144, 1: 168}, needs_pll_off=False), ccm_kib=64,
)  # fmt: skip
_F401RE = ChipModel(
    "STM32F401RE", 0x1000_6433, _HALF_BANK, 96, (42, 84), (30, 60, 84),
    Regulator(2, {0: 60, 1: 60, 2: 84, 3: 84}), lowest_vco_mhz=192, usarts=(1, 2), latency_mask=0b1111,
)  # fmt: skip
_F411RE = ChipModel(
    "STM32F411RE", 0x1000_6431, _HALF_BANK, 128, (50, 100), (30, 64, 90, 100),
    Regulator(2, {0: 64, 1: 64, 2: 84, 3: 100}), usarts=(1, 2), latency_mask=0b1111,
)  # fmt: skip
_F446RE = ChipModel(
    "STM32F446RE", 0x1000_6421, _HALF_BANK, 128, (45, 90), (30, 60, 90, 120, 150, 180),
    Regulator(3, {0: 120, 1: 120, 2: 144, 3: 168}, {0: 120, 1: 120, 2: 168, 3: 180}), latency_mask=0b1111,
)  # fmt: skip
_F429ZI = replace(
    _F446RE, name="STM32F429ZI", idcode=0x2001_6419, erase_units_kib=_BANK * 2, ram_kib=192, ccm_kib=64
)
# Two parts that users meet unawares: the first F407, which reports the F2's ID, and a Blue Pill clone.
_F407_REVISION_A = replace(_F407VG, name="STM32F407VG-A", idcode=0x2000_6411, can_prefetch=False)
_CKS32F103C8 = replace(_F103C8, name="CKS32F103C8", dp_idcode=0x2BA0_1477)

CHIPS = {
    chip.name: chip
    for chip in (
        _F103RB,
        _F103C8,
        _F407VG,
        _F401RE,
        _F411RE,
        _F446RE,
        _F429ZI,
        _F407_REVISION_A,
        _CKS32F103C8,
    )
}

BOARDS = {
    "stm32f407g-disc1": BoardModel(_F407VG, hse_is_crystal=True),
    "nucleo-f103rb": BoardModel(_F103RB),
    "bluepill-f103c8": BoardModel(_F103C8, hse_is_crystal=True, usart=1, tx="PA9", rx="PA10"),
    "nucleo-f401re": BoardModel(_F401RE),
    "nucleo-f411re": BoardModel(_F411RE),
    "nucleo-f446re": BoardModel(_F446RE),
    "nucleo-f429zi": BoardModel(_F429ZI, usart=3, tx="PD8", rx="PD9"),
}


def find_chip(name: str) -> ChipModel:
    if name.upper() not in CHIPS:
        raise InputError(f"There is no virtual {name}.", f"The virtual chips are {', '.join(CHIPS)}.")
    return CHIPS[name.upper()]


def another_chip(chip: ChipModel) -> ChipModel:
    """One with another device ID."""
    return _F401RE if chip is _F411RE else _F411RE


def board_model(name: str) -> BoardModel:
    """One of the seven, or a user's board, whose file is trusted for its wiring only."""
    if name in BOARDS:
        return BOARDS[name]
    boards = known_boards()
    if name not in boards:
        raise InputError(f"There is no virtual board {name!r}.", f"Pick one of {', '.join(boards)}.")
    clock, uart = boards[name].clock, boards[name].uart
    chip = find_chip(boards[name].chip.name)
    if uart is None:
        return BoardModel(chip, not clock.hse_bypass, clock.hse_hz)
    return BoardModel(chip, not clock.hse_bypass, clock.hse_hz, uart.usart, uart.tx, uart.rx)

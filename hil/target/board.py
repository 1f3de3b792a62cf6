"""A board: a chip, with the external clock and the serial pins around it. Board files describe them."""

import re
import tomllib
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, ValidationError, model_validator

from hil.errors import InputError
from hil.paths import data_dir, shipped
from hil.spec import CodeIn
from hil.target.chip import CCM_BASE, FLASH_BASE, RAM_BASE, Chip, ClockLimits
from hil.target.core import M3, M4F
from hil.target.families import LEFT_OUT, find_chip
from hil.target.families.f1 import F1
from hil.target.families.f4 import F4

__all__ = ["CCM_BASE", "FLASH_BASE", "MAX_FLASH_KIB", "RAM_BASE", "Board", "find_board", "known_boards"]

FORMAT = 2
MAX_FLASH_KIB = 2048  # of any chip that hil programs

Supply = Literal["ldo"]  # how an H7's core is powered
Pin = Annotated[str, Field(pattern=r"^P[A-I](1[0-5]|[0-9])$")]


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Clock(_Table):
    hse_hz: PositiveInt | None = None  # None if the board has no external clock, or it is not known
    hse_bypass: bool = False  # a driven pin, not a crystal


class Uart(_Table):
    port: Literal[1, 2, 3, "lpuart1"] = Field(alias="usart")
    tx: Pin
    rx: Pin
    wired_to_probe: bool

    @property
    def is_lpuart(self) -> bool:
        return self.port == "lpuart1"

    @property
    def usart(self) -> int:
        """The number of the USART or LPUART."""
        return 1 if self.port == "lpuart1" else self.port

    @property
    def name(self) -> str:
        return "LPUART1" if self.is_lpuart else f"USART{self.usart}"

    @model_validator(mode="after")
    def _check_pins(self) -> Self:
        if self.tx == self.rx:
            raise ValueError(f"tx and rx are both {self.tx}")
        return self


@dataclass(frozen=True)
class Board:
    name: str
    title: str
    chip: Chip
    code_in: CodeIn = field(compare=False)  # where its images run; it is the same board either way
    clock: Clock
    uart: Uart | None = None
    stlink_board_ids: tuple[str, ...] = ()
    supply: Supply | None = None
    has_file: bool = False  # else only its chip is known

    def running_from(self, code_in: CodeIn | None) -> "Board":
        """The same board with its images in flash or in RAM. None keeps the default."""
        if code_in == "flash" and not self.chip.is_programmable:
            raise InputError(
                f"hil cannot program the flash of the {self.chip.name} on {self.name}.",
                "Omit --from, to run from RAM.",
            )
        return replace(self, code_in=code_in or self.code_in)

    @property
    def starts_external_clock(self) -> bool:
        """Whether hil's images for this board start its external clock."""
        return self.code_in == "flash" and self.clock.hse_hz is not None

    @property
    def serial_pins(self) -> Uart | None:
        """The serial pins that its images drive. An image in RAM drives no pin."""
        return self.uart if self.code_in == "flash" else None


def bare_board(chip: Chip) -> Board:
    """A board of which only the chip is known. It runs on its internal oscillator, over debug memory."""
    return Board(chip.name.lower(), chip.name, chip, "flash" if chip.is_programmable else "ram", Clock())


class _BoardFile(_Table):
    name: str = Field(pattern=r"^[a-z0-9][a-z0-9_.-]*$", max_length=64)
    title: str
    stlink_board_ids: tuple[Annotated[str, Field(pattern=r"^[0-9A-Z]{4}$")], ...] = ()

    def _board(self, chip: Chip, clock: Clock, uart: Uart | None) -> Board:
        named = replace(bare_board(chip), name=self.name, title=self.title, has_file=True)
        return replace(named, clock=clock, uart=uart, stlink_board_ids=self.stlink_board_ids)


class _Format2(_BoardFile):
    format: Literal[2]
    chip: str
    clock: Clock = Clock()
    uart: Uart | None = None
    supply: Supply | None = None

    def board(self) -> Board:
        chip = find_chip(self.chip)
        if chip is None:
            raise ValueError(f"chip: {self.chip!r} is not a known part number, such as STM32F411CE")
        return replace(self._board(chip, self.clock, self.uart), supply=self.supply)


class _Format1Chip(_Table):
    name: str = Field(pattern=r"^\w+$")
    family: Literal["f1", "f4"]
    dev_id: int = Field(gt=0, le=0xFFF)
    flash_kib: int = Field(gt=0, le=MAX_FLASH_KIB)
    erase_units: tuple[tuple[PositiveInt, PositiveInt], ...]
    ram_kib: int = Field(ge=20, le=1024)
    ccm_kib: int = Field(default=0, ge=0, le=64)

    def chip(self, limits: ClockLimits | None = None) -> Chip:
        family, core = {"f1": (F1, M3), "f4": (F4, M4F)}[self.family]
        sizes = self.model_dump(include={"dev_id", "flash_kib", "ram_kib", "ccm_kib"})
        return Chip(self.name, family, core, **sizes, page_kib=min(self.erase_units[0][1], 2), limits=limits)

    @model_validator(mode="after")
    def _check_erase_units(self) -> Self:
        """Checks the erase units.

        A wrong unit size would erase more than was saved, or less than is written.
        """
        total = sum(count * kib for count, kib in self.erase_units)
        if total != self.flash_kib:
            raise ValueError(f"erase_units add up to {total} KiB, but flash_kib is {self.flash_kib}")
        sizes = [kib * 1024 for count, kib in self.erase_units for _ in range(count)]
        if sizes != [len(sector) for sector in self.chip().sectors]:
            raise ValueError(
                "erase_units of an f1 are pages of 1 or 2 KiB, 512 KiB at most; "
                "those of an f4 are 4 of 16 KiB, 1 of 64 and up to 7 of 128 in each bank"
            )
        return self


class _Format1Clock(_Table):
    hse_hz: PositiveInt
    hse_bypass: bool
    max_mhz: PositiveInt
    apb1_max_mhz: PositiveInt
    apb2_max_mhz: PositiveInt
    wait_state_mhz: tuple[PositiveInt, ...]
    vco_min_mhz: PositiveInt = 100
    voltage_scale_bits: int = Field(default=0, ge=0, le=3)
    overdrive_above_mhz: PositiveInt | None = None

    @model_validator(mode="after")
    def _check_wait_states(self) -> Self:
        limits = list(self.wait_state_mhz)
        if not limits or limits != sorted(set(limits)) or limits[-1] < self.max_mhz:
            raise ValueError(f"wait_state_mhz must rise, and reach max_mhz ({self.max_mhz})")
        return self


class _Format1(_BoardFile):
    """It describes the chip too, which may be one that the chip table lacks."""

    format: Literal[1]
    chip: _Format1Chip
    clock: _Format1Clock
    uart: Uart

    def board(self) -> Board:
        limits: dict[str, Any] = self.clock.model_dump()
        clock = Clock(hse_hz=limits.pop("hse_hz"), hse_bypass=limits.pop("hse_bypass"))
        return self._board(self.chip.chip(ClockLimits(**limits)), clock, self.uart)


def user_boards_dir() -> Path:
    return data_dir() / "boards"


def read_board(path: Path) -> Board:
    cure = f"Compare it with the board files in {shipped('boards')}."
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read board file {path}: {error}.", cure) from error
    if isinstance(version := table.get("format"), int) and version > FORMAT:
        raise InputError(f"Board file {path} has format {version}; this hil reads {FORMAT}.", "Upgrade hil.")
    try:
        return (_Format1.model_validate(table) if version == 1 else _Format2.model_validate(table)).board()
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(str(part) for part in first["loc"])
        problem = first["msg"].removeprefix("Value error, ")
        raise InputError(f"Board file {path}: {key}: {problem}.", cure) from error
    except ValueError as error:
        raise InputError(f"Board file {path}: {error}.", cure) from error


def known_boards() -> dict[str, Board]:
    """Every board that has a file, by name. A user's file replaces a shipped one of the same name."""
    files = [*sorted(shipped("boards").glob("*.toml")), *sorted(user_boards_dir().glob("*.toml"))]
    return {board.name: board for board in map(read_board, files)}


def listed_boards() -> dict[str, Board]:
    """The boards in pyOCD's table, by ST-Link board ID. It gives a name and a part number, and no wiring."""
    from pyocd.board.board_ids import BOARD_ID_TO_INFO

    boards = {}
    for board_id, info in BOARD_ID_TO_INFO.items():
        if chip := find_chip(info.target or ""):
            name = "-".join(info.name.lower().split())
            boards[board_id] = replace(bare_board(chip), name=name, title=info.name)
    return boards


def find_board(name: str) -> Board:
    """The board that a name, the path of a board file, or a chip's part number stands for."""
    if name.endswith(".toml"):
        return read_board(Path(name))
    boards = known_boards()
    if name in boards:
        return boards[name]
    if chip := find_chip(name):
        return bare_board(chip)
    if listed := next((board for board in listed_boards().values() if board.name == name), None):
        return listed
    if family := next((each for each in LEFT_OUT if re.match(f"(STM32|NUCLEO-){each}", name.upper())), None):
        raise InputError(f"hil does not support the STM32{family}.", "Use a board of another STM32 family.")
    raise InputError(
        f"Unknown board {name!r}. Known boards: {', '.join(boards)}.",
        f"Pick one of those, name a chip such as stm32l476rg, or add a board file to {user_boards_dir()}.",
    )

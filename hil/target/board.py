"""Board files: one TOML file a board, shipped with hil or added by the user."""

import tomllib
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, PositiveInt, ValidationError, model_validator

from hil.errors import InputError
from hil.paths import data_dir, shipped

FLASH_BASE = 0x0800_0000
RAM_BASE = 0x2000_0000
CCM_BASE = 0x1000_0000

FORMAT = 1
MAX_FLASH_KIB = 2048
_F1_BANK_KIB = 512  # larger F1 parts have a second flash controller, which pyOCD's algorithm ignores
_F4_BANK_SECTORS_KIB = [16, 16, 16, 16, 64, 128, 128, 128, 128, 128, 128, 128]
_ALGORITHM_RAM_KIB = 20  # pyOCD's flash algorithms and their buffers

Pin = Annotated[str, Field(pattern=r"^P[A-I](1[0-5]|[0-9])$")]


class _Table(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")


class Chip(_Table):
    name: str = Field(pattern=r"^\w+$")
    family: Literal["f1", "f4"]
    dev_id: int = Field(gt=0, le=0xFFF)
    flash_kib: int = Field(gt=0, le=MAX_FLASH_KIB)
    erase_units: tuple[tuple[PositiveInt, PositiveInt], ...]  # (count, KiB), from the start of flash
    ram_kib: int = Field(ge=_ALGORITHM_RAM_KIB, le=1024)
    ccm_kib: int = Field(default=0, ge=0, le=64)

    @model_validator(mode="after")
    def _check_erase_units(self) -> Self:
        """A wrong unit size would erase more than was saved, or less than is written."""
        total = sum(count * kib for count, kib in self.erase_units)
        if total != self.flash_kib:
            raise ValueError(f"erase_units add up to {total} KiB, but flash_kib is {self.flash_kib}")
        sizes = [kib for count, kib in self.erase_units for _ in range(count)]
        if self.family == "f1" and (set(sizes) not in ({1}, {2}) or total > _F1_BANK_KIB):
            raise ValueError(f"erase_units of an f1 are pages of 1 or 2 KiB, {_F1_BANK_KIB} KiB at most")
        if self.family == "f4" and sizes != (2 * _F4_BANK_SECTORS_KIB)[: len(sizes)]:
            raise ValueError("erase_units of an f4 are 4 of 16 KiB, 1 of 64 and up to 7 of 128 in each bank")
        return self

    @property
    def sectors(self) -> tuple[range, ...]:
        """The addresses of each erase unit, in order."""
        sectors: list[range] = []
        for count, kib in self.erase_units:
            for _ in range(count):
                start = sectors[-1].stop if sectors else FLASH_BASE
                sectors.append(range(start, start + kib * 1024))
        return tuple(sectors)

    @property
    def core(self) -> Literal["cortex-m3", "cortex-m4"]:
        return "cortex-m3" if self.family == "f1" else "cortex-m4"

    @property
    def has_dsp(self) -> bool:
        """Every F4 has both the DSP instructions and an FPU; no F1 has either."""
        return self.family == "f4"


class Clock(_Table):
    hse_hz: PositiveInt
    hse_bypass: bool
    max_mhz: PositiveInt
    apb1_max_mhz: PositiveInt
    apb2_max_mhz: PositiveInt
    wait_state_mhz: tuple[PositiveInt, ...]  # the highest clock for 0, 1, 2... wait states
    vco_min_mhz: PositiveInt = 100
    voltage_scale_bits: int = Field(default=0, ge=0, le=3)  # PWR_CR bits 15:14 that allow max_mhz
    overdrive_above_mhz: PositiveInt | None = None

    @model_validator(mode="after")
    def _check_wait_states(self) -> Self:
        limits = list(self.wait_state_mhz)
        if not limits or limits != sorted(set(limits)) or limits[-1] < self.max_mhz:
            raise ValueError(f"wait_state_mhz must rise, and reach max_mhz ({self.max_mhz})")
        return self


class Uart(_Table):
    usart: Literal[1, 2, 3]
    tx: Pin
    rx: Pin
    wired_to_probe: bool

    @model_validator(mode="after")
    def _check_pins(self) -> Self:
        if self.tx == self.rx:
            raise ValueError(f"tx and rx are both {self.tx}")
        return self


class Board(_Table):
    format: Literal[1]
    name: str = Field(pattern=r"^[a-z0-9][a-z0-9_.-]*$", max_length=64)
    title: str
    stlink_board_ids: tuple[Annotated[str, Field(pattern=r"^[0-9A-Z]{4}$")], ...] = ()
    chip: Chip
    clock: Clock
    uart: Uart


def user_boards_dir() -> Path:
    return data_dir() / "boards"


def read_board(path: Path) -> Board:
    cure = f"Compare it with the board files in {shipped('boards')}."
    try:
        table = tomllib.loads(path.read_text(encoding="utf-8-sig"))
        if isinstance(version := table.get("format"), int) and version > FORMAT:
            raise InputError(
                f"Board file {path} has format {version}; this hil reads {FORMAT}.", "Upgrade hil."
            )
        return Board.model_validate(table)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(str(part) for part in first["loc"])
        problem = first["msg"].removeprefix("Value error, ")
        raise InputError(f"Board file {path}: {key}: {problem}.", cure) from error
    except (OSError, ValueError) as error:
        raise InputError(f"Cannot read board file {path}: {error}.", cure) from error


def known_boards() -> dict[str, Board]:
    """Every board by name. A user's file replaces a shipped one of the same name."""
    files = [*sorted(shipped("boards").glob("*.toml")), *sorted(user_boards_dir().glob("*.toml"))]
    return {board.name: board for board in map(read_board, files)}


def find_board(name: str) -> Board:
    """The board that a name, or the path of a board file, stands for."""
    if name.endswith(".toml"):
        return read_board(Path(name))
    boards = known_boards()
    if name not in boards:
        raise InputError(
            f"Unknown board {name!r}. Known boards: {', '.join(boards)}.",
            f"Pick one of those, or add a board file to {user_boards_dir()}.",
        )
    return boards[name]

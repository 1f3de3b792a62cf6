"""An ELF image, ours or a user's: what is loaded, and the names of its addresses."""

import io
import struct
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from hil.elf.declarations import Declarations
from hil.elf.dwarf import DebugInfo
from hil.elf.names import plain_name
from hil.errors import InputError
from hil.target.board import CCM_BASE, FLASH_BASE, RAM_BASE, Board
from hil.target.chip import EXTERNAL_MEMORY, SRAM_REGION

MAX_ELF_BYTES = 256 << 20
_NEAR_BYTES = 36
_VECTOR_ALIGNMENT = 128
_FLASH_REGION = range(0x0020_0000, CCM_BASE)  # with the addresses at which some chips show flash again

_SECOND_RAM = range(CCM_BASE, CCM_BASE + 0x1_0000)
_RAM_WINDOW = range(RAM_BASE, RAM_BASE + 0x100_0000)  # where the main RAM lies on any STM32


@dataclass(frozen=True)
class Symbol:
    address: int
    size: int


@dataclass(frozen=True)
class Definition:
    """A function or a variable. Static ones may share a symbol."""

    symbol: str
    address: int
    size: int
    is_function: bool
    is_global: bool


@dataclass(frozen=True)
class Section:
    """One that takes memory on the board."""

    name: str
    addresses: range  # where the program sees it
    stored_at: int | None  # None if the image holds no content for it
    is_variable: bool  # it is writable, and not in flash

    @property
    def is_copied(self) -> bool:
        """Whether the application itself must copy its content into place."""
        return self.stored_at not in (None, self.addresses.start)

    @property
    def takes_ram(self) -> bool:
        return self.is_variable or (self.is_copied and self.addresses.start not in _FLASH_REGION)


@dataclass(frozen=True)
class Segment:
    address: int  # where it is stored
    data: bytes
    run_address: int  # where the program sees it: in RAM, for initialized variables


class Elf:
    def __init__(self, path: Path) -> None:
        self.path = path
        self._file = _open(path)
        try:
            tables = _tables(self._file.stream.getvalue())
            self.segments, self.sections, self._symbols, self.definitions, self.ram_end = tables
        except Exception as error:  # for a damaged file, pyelftools raises exceptions of every kind
            raise _damaged(path, error) from error
        if not self.segments:
            raise InputError(f"{path} holds nothing to flash.", "Pass the linked image, with its code.")

    @cached_property
    def functions(self) -> list[tuple[str, range]]:
        """Each function's symbol and addresses."""
        functions = (each for each in self.definitions if each.is_function)
        return [(each.symbol, range(each.address, each.address + each.size)) for each in functions]

    def symbol(self, name: str) -> Symbol | None:
        return self._symbols.get(name)

    def read(self, address: int, size: int) -> bytes:
        """Code, constants, or the values that variables start with."""
        for segment in self.segments:
            for start in (segment.run_address, segment.address):
                if start <= address and address + size <= start + len(segment.data):
                    return segment.data[address - start : address - start + size]
        raise InputError(f"{self.path} has no {size} bytes of data at 0x{address:08X}.")

    def function_at(self, pc: int) -> str | None:
        return next((name for name, code in self.functions if pc & ~1 in code), None)

    def variable_beside(self, address: int, *, after: bool) -> str | None:
        """The variable that ends last before an address, or that starts first after it, if it is near."""
        gaps = {
            name: each.address - address if after else address - each.address - each.size
            for name, each in self._symbols.items()
            if each.size
        }
        return min(
            (name for name in gaps if 0 <= gaps[name] <= _NEAR_BYTES), key=gaps.__getitem__, default=None
        )

    def symbol_at(self, address: int) -> str | None:
        """The function or the variable that holds this address."""
        holding = (name for name, each in self._symbols.items() if 0 <= address - each.address < each.size)
        return next(map(plain_name, holding), None)

    def is_copied(self, address: int) -> bool:
        return any(address in each.addresses and each.is_copied for each in self.sections)

    @property
    def reset_handler(self) -> int:
        return int.from_bytes(self.read(self.vector_table + 4, 4), "little") & ~1

    @property
    def runs_from_ram(self) -> bool:
        return all(segment.address in SRAM_REGION for segment in self.segments)

    @property
    def ram_vector_table(self) -> int:
        """Where an image in RAM has its vectors: in the segment that starts with SP and the entry point."""
        entry = (self._file["e_entry"] | 1).to_bytes(4, "little")
        return next((each for each in self.segments if each.data[4:8] == entry), self.segments[0]).address

    @cached_property
    def vector_table(self) -> int:
        """Where its vectors are. Behind a boot loader, the image may start with a header."""
        if self.runs_from_ram:
            return self.ram_vector_table
        first = self.segments[0].address
        if first == FLASH_BASE:
            return first
        starts = {code.start | 1 for _, code in self.functions} | {self._file["e_entry"] | 1}
        for segment in self.segments:
            for offset in range(
                -segment.address % _VECTOR_ALIGNMENT, len(segment.data) - 7, _VECTOR_ALIGNMENT
            ):
                stack, reset = struct.unpack_from("<II", segment.data, offset)
                if reset in starts and CCM_BASE < stack <= SRAM_REGION.stop:
                    return segment.address + offset
        return first

    def stored_parts(self) -> Iterator[tuple[int, bytes]]:
        """Each section's content, and where it is stored. Tools differ in what they put between sections."""
        for segment in self.segments:
            for section in self.sections:
                offset = -1 if section.stored_at is None else section.stored_at - segment.address
                if 0 <= offset < len(segment.data):
                    yield segment.address + offset, segment.data[offset : offset + len(section.addresses)]

    def read_only_parts(self) -> list[range]:
        """The addresses of its code and constants."""
        return [
            range(section["sh_addr"], section["sh_addr"] + section["sh_size"])
            for section in self._file.iter_sections("SHT_PROGBITS")
            if section["sh_flags"] & (SH_FLAGS.SHF_ALLOC | SH_FLAGS.SHF_WRITE) == SH_FLAGS.SHF_ALLOC
            and section["sh_size"]
        ]

    def locate(self, pc: int) -> str:
        """As "function at file.c:12", or as much of that as the image tells."""
        function = self.function_at(pc)
        if function is None:
            return f"0x{pc:08X}, outside every function"
        return f"{plain_name(function)} at {self.debug_info.line_at(pc & ~1) or f'0x{pc & ~1:08X}'}"

    @cached_property
    def debug_info(self) -> DebugInfo:
        return DebugInfo(self._file)

    @cached_property
    def declarations(self) -> Declarations:
        return Declarations(self._file)

    def check_fits(self, board: Board) -> None:
        """Refuses an image that was built for another chip."""
        self.check_bounds(board)
        chip = board.chip
        cure = f"Build it for the {chip.name}, or pick another board."
        ram_end = RAM_BASE + chip.ram_kib * 1024
        stack_top = int.from_bytes(self.read(self.vector_table, 4), "little")
        needed = max(self.ram_end, stack_top if stack_top in _RAM_WINDOW else 0)
        if needed > ram_end:
            raise InputError(
                f"{self.path} uses RAM up to 0x{needed:08X}, but the {chip.ram_kib} KiB of {board.name} "
                f"end at 0x{ram_end:08X}.",
                cure,
            )
        if stack_top - 1 in _SECOND_RAM and stack_top - 1 not in chip.second_ram:
            raise InputError(f"{self.path} keeps its stack in CCM RAM, which {board.name} lacks.", cure)
        if self._architecture() not in (None, *chip.core.elf_architectures):
            raise InputError(f"{self.path} is built for instructions that the {chip.core} lacks.", cure)

    def check_bounds(self, board: Board) -> None:
        """Refuses an image that lies outside the memory that it would be loaded into."""
        if self.runs_from_ram:
            self._check_ram_bounds(board)
        elif board.code_in == "ram":
            why = "--from ram writes none" if board.chip.is_programmable else "hil cannot program this chip"
            raise InputError(
                f"{self.path} is linked for flash, but {why}.",
                f"Link it for the RAM of the {board.chip.name}. "
                "Or program it with your own tool, and pass --no-flash.",
            )
        else:
            self._check_flash_bounds(board)

    def _check_ram_bounds(self, board: Board) -> None:
        for segment in self.segments:
            end = segment.address + len(segment.data)
            if not any(segment.address in ram and end <= ram.stop for ram in board.chip.rams):
                raise InputError(
                    f"{self.path} loads 0x{segment.address:08X} to 0x{end:08X}, "
                    f"outside the RAM of {board.name}.",
                    f"Link it for the {board.chip.name}, or pick another board.",
                )

        vectors = next(each.data for each in self.segments if each.address == self.ram_vector_table)
        reset = int.from_bytes(vectors[4:8], "little")
        if not any(reset & 1 and 0 <= reset - each.address < len(each.data) for each in self.segments):
            raise InputError(
                f"{self.path} is linked for RAM, but does not start with a vector table.",
                "Put the initial stack pointer and the address of the reset handler first.",
            )

    def _check_flash_bounds(self, board: Board) -> None:
        flash_end = FLASH_BASE + board.chip.usable_flash_bytes
        for segment in self.segments:
            end = segment.address + len(segment.data)
            if segment.address < FLASH_BASE or end > flash_end:
                raise InputError(
                    f"{self.path} loads 0x{segment.address:08X} to 0x{end:08X}, outside the "
                    f"{board.chip.usable_flash_bytes // 1024} KiB of flash of {board.name} "
                    f"(0x{FLASH_BASE:08X} to 0x{flash_end:08X}).",
                    self._cure_outside_flash(segment.address, board),
                )

    def _cure_outside_flash(self, address: int, board: Board) -> str:
        name = next((each.name for each in self.sections if each.stored_at == address), None)
        if name and address >= EXTERNAL_MEMORY.start:
            return f"hil cannot program {name} into external memory. Use your own tool, and pass --no-flash."
        if name and address >= CCM_BASE:
            return (
                f"RAM keeps nothing without power. In the linker script, give {name} (NOLOAD) or AT> FLASH."
            )
        return f"Link it for the {board.chip.name}, or pick another board."

    def _architecture(self) -> int | None:
        try:
            for section in self._file.iter_sections("SHT_ARM_ATTRIBUTES"):
                for vendor in section.iter_subsections("aeabi"):
                    for scope in vendor.iter_subsubsections():
                        for attribute in scope.iter_attributes("TAG_CPU_ARCH"):
                            return int(attribute.value)
        except Exception:  # a tag that pyelftools does not know; the image may still be fine
            return None
        return None


def _damaged(path: Path, error: Exception) -> InputError:
    return InputError(
        f"{path} is a damaged ELF file: {error or type(error).__name__}.", "Build or copy it again."
    )


def _open(path: Path) -> Any:
    try:
        with path.open("rb") as stream:
            content = stream.read(MAX_ELF_BYTES + 1)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.", "Check the path.") from error
    if not content.startswith(b"\x7fELF"):
        raise InputError(f"{path} is not an ELF file.", "Pass the linker's output, not a .bin or .hex.")
    if len(content) > MAX_ELF_BYTES:
        raise InputError(f"{path} is larger than {MAX_ELF_BYTES >> 20} MiB.", "Strip its debug information.")
    try:
        file = ELFFile(io.BytesIO(content))
    except Exception as error:
        raise _damaged(path, error) from error
    if (file["e_machine"], file.elfclass, file.little_endian) != ("EM_ARM", 32, True):
        raise InputError(
            f"{path} is built for {file.get_machine_arch()}, not for a 32-bit little-endian Arm core.",
            "Pass the image that was built for the board.",
        )
    if file["e_type"] != "ET_EXEC":
        raise InputError(
            f"{path} is an object or a library, not a linked image.", "Pass the linker's output."
        )
    return file


@lru_cache(maxsize=2)
def _tables(
    content: bytes,
) -> tuple[tuple[Segment, ...], list[Section], dict[str, Symbol], list[Definition], int]:
    """Parsing takes a tenth of a second, and flashing, the links and a diagnosis all open the same image."""
    file = ELFFile(io.BytesIO(content))
    segments = tuple(sorted(_segments(file), key=lambda segment: segment.address))
    return segments, list(_sections(file)), *_symbols(file), _ram_end(file)


def _sections(file: Any) -> Iterator[Section]:
    segments = list(file.iter_segments("PT_LOAD"))
    for section in file.iter_sections():
        start, flags = section["sh_addr"], section["sh_flags"]
        # By the place in the file: Arm's linker puts sections that run far apart into one segment.
        stored_at = (
            each["p_paddr"] + offset
            for each in segments
            if 0 <= (offset := section["sh_offset"] - each["p_offset"]) < each["p_filesz"]
        )
        if flags & SH_FLAGS.SHF_ALLOC and section["sh_size"]:
            yield Section(
                section.name,
                range(start, start + section["sh_size"]),
                stored_at=None if section["sh_type"] == "SHT_NOBITS" else next(stored_at, None),
                is_variable=bool(flags & SH_FLAGS.SHF_WRITE) and start not in _FLASH_REGION,
            )


def _segments(file: Any) -> Iterator[Segment]:
    stored = [
        range(section["sh_offset"], section["sh_offset"] + section["sh_size"])
        for section in file.iter_sections()
        if section["sh_flags"] & SH_FLAGS.SHF_ALLOC
        and section["sh_type"] != "SHT_NOBITS"
        and section["sh_size"]
    ]
    for segment in file.iter_segments("PT_LOAD"):
        offset, data = segment["p_offset"], segment.data()
        if len(data) != segment["p_filesz"]:
            raise ValueError("it is cut short")
        # GNU ld starts a segment at a 64 KiB boundary, with the ELF header in it. Flashed whole, that
        # would overwrite the bootloader in front of an application.
        starts = [section.start - offset for section in stored if 0 <= section.start - offset < len(data)]
        if starts or (data and not stored):
            skip = min(starts, default=0)
            yield Segment(segment["p_paddr"] + skip, data[skip:], segment["p_vaddr"] + skip)


def _ram_end(file: Any) -> int:
    in_ram = (segment for segment in file.iter_segments("PT_LOAD") if segment["p_vaddr"] in _RAM_WINDOW)
    return int(max((segment["p_vaddr"] + segment["p_memsz"] for segment in in_ram), default=0))


def _symbols(file: Any) -> tuple[dict[str, Symbol], list[Definition]]:
    """Symbols by name, and all definitions. A global wins over a weak or static of its name."""
    rank = {"STB_GLOBAL": 0, "STB_WEAK": 1}
    entries = [entry for table in file.iter_sections("SHT_SYMTAB") for entry in table.iter_symbols()]
    symbols: dict[str, Symbol] = {}
    definitions = []
    for entry in sorted(entries, key=lambda entry: rank.get(entry["st_info"]["bind"], 2)):
        kind = entry["st_info"]["type"]
        if not entry.name or entry["st_shndx"] == "SHN_UNDEF" or kind == "STT_FILE":
            continue
        address = entry["st_value"] & ~1 if kind == "STT_FUNC" else entry["st_value"]
        symbols.setdefault(entry.name, Symbol(address, entry["st_size"]))
        if kind == "STT_FUNC" or entry["st_size"]:  # GCC may give a static variable a size, but no type
            is_global = entry["st_info"]["bind"] in rank
            definitions.append(
                Definition(entry.name, address, entry["st_size"], kind == "STT_FUNC", is_global)
            )
    return symbols, definitions

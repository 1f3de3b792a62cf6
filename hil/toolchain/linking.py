"""Links objects with firmware/platform/image.ld, and reads back what the result holds."""

import io
import os
import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from elftools.elf.constants import SH_FLAGS
from elftools.elf.elffile import ELFFile

from hil.errors import HilError, InputError, RigError
from hil.paths import shipped
from hil.target.board import CCM_BASE, FLASH_BASE, RAM_BASE, Board
from hil.target.chip import KIB
from hil.toolchain.cache import scratch_folder
from hil.toolchain.compilation import undefined_in
from hil.toolchain.compilers import Toolchain, run_tool
from hil.toolchain.memory import RamPlan
from hil.toolchain.objects import Object, quote_tool

# More than any chip has: the link then succeeds, and tells how much was needed.
_BOUNDLESS_FLASH, _BOUNDLESS_RAM = range(FLASH_BASE, CCM_BASE), range(RAM_BASE, RAM_BASE + (1 << 30))
_CODE_SECTIONS = {".vectors", ".kernels", ".text"}
_RAM_SECTIONS = {".stack", ".data", ".bss", ".exchange", ".arena"}


@dataclass(frozen=True)
class Linked:
    elf: bytes
    flash: bytes  # as the chip holds it, from its first address
    sections: Mapping[str, int]  # sizes by name
    variables_bytes: int  # the RAM between the stack and the arena, with its padding
    variables_alignment: int
    functions: Mapping[str, int]
    symbols: frozenset[str]  # the global ones that were not discarded
    other_code_sections: tuple[str, ...]  # which a user's attribute names, and the script does not


def link(toolchain: Toolchain, board: Board, objects: Sequence[Object], plan: RamPlan | None) -> Linked:
    """Links the objects. Without a plan, it uses unlimited memory and no stack."""
    with scratch_folder() as scratch:
        script, elf = scratch / "image.ld", scratch / "image.elf"
        layout = (shipped("firmware") / "platform" / "image.ld").read_text(encoding="utf-8")
        script.write_text(_memory_map(board, plan) + layout, encoding="utf-8")
        paths = [each.path for each in objects]
        command = toolchain.link_command(board.chip.core, script, paths, _calls_math(objects))
        done = run_tool([*command, "-o", str(elf)])
        if done.returncode != 0:
            raise _link_error(toolchain, objects, done.stdout)
        return _read(elf.read_bytes())


def _memory_map(board: Board, plan: RamPlan | None) -> str:
    """Returns the memory map for the linker script.

    The script's FLASH is wherever the image lies, which may be a part of RAM.
    """
    image, ram = (plan.image, plan.ram) if plan else (_BOUNDLESS_FLASH, _BOUNDLESS_RAM)
    return f"""MEMORY {{
    FLASH : ORIGIN = {image.start:#x}, LENGTH = {len(image)}
    CCM : ORIGIN = {CCM_BASE:#x}, LENGTH = {board.chip.ccm_kib * KIB}
    RAM : ORIGIN = {ram.start:#x}, LENGTH = {len(ram)}
}}
hil_vector_copy = {RAM_BASE:#x};
hil_ram_end = {ram.stop:#x};
REGION_ALIAS("ARENA", {"CCM" if plan and plan.arena_in_ccm else "RAM"})
hil_stack_bytes = {plan.stack_bytes if plan else 0};
"""


def _calls_math(objects: Sequence[Object]) -> bool:
    header = (shipped("firmware") / "platform" / "libc" / "math.h").read_text(encoding="utf-8")
    return not undefined_in(list(objects)).isdisjoint(re.findall(r"^\w+ (\w+)\(", header, re.MULTILINE))


def _link_error(toolchain: Toolchain, objects: Sequence[Object], output: str) -> HilError:
    for each in objects:
        output = output.replace(str(each.path), each.unit.source.name)
    output = re.sub(rf"^\S*{re.escape(os.sep)}ld(\.exe)?: ", "ld: ", output, flags=re.MULTILINE)
    cause = f"The firmware does not link with {toolchain}:\n{quote_tool(output)}"
    if not any(each.unit.users for each in objects):
        return RigError(cause)
    cure = "Add the files that define what is missing with --with. The firmware has no heap and no HAL."
    return InputError(cause, cure if "undefined" in output else "")


def _refuse_stray_variables(elf: ELFFile) -> None:
    """Refuses variables in a section that the script does not name: start-up would not initialize them."""
    for section in elf.iter_sections():
        writable = section["sh_flags"] & SH_FLAGS.SHF_WRITE and section["sh_size"]
        if writable and section["sh_addr"] >= CCM_BASE and section.name not in _RAM_SECTIONS:
            raise InputError(
                f"A variable is in section {section.name}, which hil's linker script does not have.",
                "Remove its section attribute.",
            )


def _read(content: bytes) -> Linked:
    elf = ELFFile(io.BytesIO(content))
    _refuse_stray_variables(elf)
    flash = bytearray()
    for segment in elf.iter_segments("PT_LOAD"):
        if segment["p_filesz"]:
            start = segment["p_paddr"] - elf.get_section_by_name(".vectors")["sh_addr"]
            flash += bytes(max(0, start - len(flash)))
            flash[start : start + segment["p_filesz"]] = segment.data()
    functions: Counter[str] = Counter()
    symbols = set()
    for symbol in elf.get_section_by_name(".symtab").iter_symbols():
        if symbol["st_shndx"] == "SHN_UNDEF":
            continue
        if symbol["st_info"]["type"] == "STT_FUNC":
            functions[symbol.name.partition(".")[0]] += symbol["st_size"]  # GCC splits off f.part.0 and such
        if symbol["st_info"]["bind"] != "STB_LOCAL":
            symbols.add(symbol.name)
    sections = Counter({section.name: section["sh_size"] for section in elf.iter_sections()})
    last = elf.get_section_by_name(".bss")
    variables = last["sh_addr"] + last["sh_size"] - RAM_BASE - sections[".stack"]
    alignment = max(each["sh_addralign"] for each in elf.iter_sections() if each.name in (".data", ".bss"))
    code = (each.name for each in elf.iter_sections() if each["sh_flags"] & SH_FLAGS.SHF_EXECINSTR)
    others = tuple(name for name in code if name not in _CODE_SECTIONS and sections[name])
    return Linked(
        content, bytes(flash), sections, variables, alignment, dict(functions), frozenset(symbols), others
    )

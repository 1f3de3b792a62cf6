"""Builds an export as its user would, to learn its sizes and to ask its kernels for their scratch."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from elftools.elf.elffile import ELFFile

from hil.errors import RigError
from hil.files import write_atomically
from hil.paths import shipped
from hil.target.core import Core
from hil.toolchain.cache import cache_folder, key_of, scratch_folder, store_texts
from hil.toolchain.compilers import Toolchain, run_tool
from hil.toolchain.objects import CompileUnit, compile_all, quote_tool

FLAGS = ("-O2", "-ffunction-sections", "-fdata-sections")

_SCRIPT = """\
ENTRY({entry})
EXTERN({roots})
SECTIONS {{
    .libc 0x08000000 : {{ *.libc.o(.text .text.*) }}
    .code : {{ *(.text .text.*) }}
    .constants : {{ *(.rodata .rodata.*) }}
    .variables 0x20000000 : {{ *(.data .data.* .bss .bss.* COMMON) }}
    /DISCARD/ : {{ *(.ARM.exidx .ARM.exidx.* .ARM.extab .ARM.extab.*) }}
}}
"""


@dataclass(frozen=True)
class TrialBuild:
    """Sizes are in bytes, without the C library's."""

    elf: Path
    code: int
    constants: int
    variables: int


def trial_build(
    files: Mapping[str, str], functions: list[str], core: Core, toolchain: Toolchain
) -> TrialBuild:
    """Links what these functions need."""
    folder = store_texts(files)
    flags = (*toolchain.target_flags(core), *FLAGS, *toolchain.header_flags())
    units = [CompileUnit(folder / name, flags, "kernel") for name in files if name.endswith((".c", ".S"))]
    units.append(CompileUnit(shipped("firmware") / "platform" / "libc" / "memory.S", flags, "libc"))
    objects = [each.path for each in compile_all(toolchain, units)]
    with scratch_folder() as scratch:
        script, draft = scratch / "trial.ld", scratch / "trial.elf"
        script.write_text(_SCRIPT.format(entry=functions[0], roots=" ".join(functions)), encoding="utf-8")
        done = run_tool([*toolchain.link_command(core, script, objects, math=False), "-o", str(draft)])
        if done.returncode != 0:
            raise RigError(f"The export does not link with {toolchain}:\n{quote_tool(done.stdout)}")
        content = draft.read_bytes()
    elf = cache_folder("images", f"export-{key_of(content)}.elf")
    write_atomically(elf, content)
    sizes = {section.name: section["sh_size"] for section in ELFFile(io.BytesIO(content)).iter_sections()}
    return TrialBuild(elf, *(sizes.get(name, 0) for name in (".code", ".constants", ".variables")))

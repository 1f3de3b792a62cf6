"""Builds the application in c/application, as a user's own tools would, and gives suites for it."""

import subprocess
from functools import cache
from pathlib import Path

from hil.target.board import FLASH_BASE, find_board
from hil.toolchain.compilers import find_toolchain
from tests.support.models import Net
from tests.support.suites import recorded_suite

SOURCES = Path(__file__).parent / "c" / "application"
_LAYOUT = """ENTRY(reset)
_estack = {stack:#x};
SECTIONS {{
  .vectors {code:#x} : {{ . += {header}; KEEP(*(.vectors)) }}
  .text ALIGN(256) : {{ *(.text*) *(.rodata*) . = ALIGN(4); }}
  _sidata = .;
  .data {data} : AT(_sidata) {{ _sdata = .; *(.data*) *(.RamFunc) _edata = .; }}
  .bss : {{ _sbss = .; *(.bss*) _ebss = .; }}
  .noinit (NOLOAD) : {{ *(.noinit) }}
  {sections}
  /DISCARD/ : {{ *(.ARM.exidx*) }}
}}"""


def build_application(
    folder, board, *flags, code=FLASH_BASE, header=0, compiler="clang", sections="", stack=0
):
    """`flags` go to the compiler. With `code` in RAM, the variables follow it."""
    folder.mkdir(exist_ok=True)
    chip = find_board(board).chip
    data = f"{chip.rams[0].start:#x}" if code < chip.rams[0].start else ""
    layout = _LAYOUT.format(
        stack=stack or chip.rams[0].stop, code=code, header=header, data=data, sections=sections
    )
    (folder / "app.ld").write_text(layout)
    sources = [SOURCES / name for name in ("platform.c", "model.c", "classifier.cpp")]
    flags = [*chip.core.flags, "-ffreestanding", "-fno-exceptions", "-O1", "-g", "-Wall", "-Werror", *flags]
    if compiler == "gcc":
        commands = [["arm-none-eabi-gcc", *flags, "-nostdlib", "-T", "app.ld", *sources, "-o", "app.elf"]]
    else:
        zig = find_toolchain("clang").program
        flags += [f"--target={chip.core.clang_target}", f"-isystem{zig.parent}/lib/include"]
        commands = [[zig, "clang", *flags, "-c", source] for source in sources]
        commands.append([zig, "ld.lld", "-T", "app.ld", *(f"{s.stem}.o" for s in sources), "-o", "app.elf"])
    for command in commands:
        subprocess.run(command, cwd=folder, check=True)
    return folder / "app.elf"


def relu_model(dtype="int8", zero_point=-5):
    net = Net(dtype=dtype)
    x = net.input(1, 6, scale=0.03, zero_point=zero_point if dtype == "int8" else 0)
    return net.finish(net.op("RELU", [x], net.like(x)))


@cache
def relu_suite(dtype="int8", zero_point=-5):
    return recorded_suite(relu_model(dtype, zero_point), count=8)

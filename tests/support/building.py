"""Small images without the harness, and a bare core on which to call their functions."""

import struct
from pathlib import Path

import pytest
from unicorn import UC_ARCH_ARM, UC_MODE_THUMB, Uc, arm_const

from hil.elf.file import Elf
from hil.spec import BuildOptions
from hil.target.board import FLASH_BASE, RAM_BASE, find_board, known_boards
from hil.toolchain.image import build_image
from hil.toolchain.program import Program, Source, WindowCost

F407, F103 = "stm32f407g-disc1", "nucleo-f103rb"
TOOLCHAINS = [pytest.param("gcc", marks=pytest.mark.needs("gcc")), "clang"]
FLASH_BOARDS = [name for name, board in known_boards().items() if board.code_in == "flash"]
IDLE_MAIN = "int main(void) { return 0; }\n"


def bare_program(code=IDLE_MAIN, *, users=(), **changes):
    """`code` defines main. The linker keeps every function named classify_*, so tests name theirs so."""
    fields = {"arena_bytes": 0, "rounding": "double", "window_costs": (WindowCost(4, 4),), **changes}
    sources = (Source(Path("test.c")), *users)
    return Program(sources=sources, generated={"test.c": code}, harness=False, **fields)


def build(program, board=F103, **options):
    return build_image(find_board(board), program, BuildOptions(**options))


class BareCore:
    """An image on a core with no peripherals. Start-up does not run, so variables are not set up."""

    SCRATCH = RAM_BASE + 0x7000
    _RETURN = FLASH_BASE + 0x1C

    def __init__(self, image, model=arm_const.UC_CPU_ARM_CORTEX_M33):
        self.elf = Elf(image.elf)
        self.core = Uc(UC_ARCH_ARM, UC_MODE_THUMB)
        self.core.ctl_set_cpu_model(model)
        self.core.mem_map(FLASH_BASE, 0x20000)
        self.core.mem_map(RAM_BASE, 0x10000)
        for segment in self.elf.segments:
            self.core.mem_write(segment.address, segment.data)

    def call(self, name, *words):
        self.core.reg_write(arm_const.UC_ARM_REG_SP, self.SCRATCH)
        self.core.reg_write(arm_const.UC_ARM_REG_LR, self._RETURN | 1)
        for index, word in enumerate(words):
            self.core.reg_write(arm_const.UC_ARM_REG_R0 + index, word)
        self.core.emu_start(self.elf.symbol(name).address | 1, self._RETURN, count=1_000_000)
        assert self.core.reg_read(arm_const.UC_ARM_REG_PC) == self._RETURN
        return self.core.reg_read(arm_const.UC_ARM_REG_R0)

    def call_float(self, name, *floats):
        words = struct.unpack(f"<{len(floats)}I", struct.pack(f"<{len(floats)}f", *floats))
        return struct.unpack("<f", struct.pack("<I", self.call(name, *words)))[0]

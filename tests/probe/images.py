"""Images for the tests: made-up bytes in an ELF, and C built as a user would build it."""

import random
import struct
import subprocess
import sys

from hil.probe.connection import connect
from hil.probe.programming import write_sectors
from hil.probe.slots import Slot
from hil.probe.write_record import MARK, MARK_OFFSET
from hil.target.board import FLASH_BASE, find_board

KIB = 1024

LINKER_SCRIPT = """
MEMORY { FLASH (rx) : ORIGIN = %#x, LENGTH = 32K  RAM (rw) : ORIGIN = 0x20000000, LENGTH = 20K }
SECTIONS {
    .text : { KEEP(*(.vectors)) *(.text*) *(.rodata*) } > FLASH
    .stack (NOLOAD) : { __StackLimit = .; . += 2K; __StackTop = .; } > RAM
    .data : { *(.data*) } > RAM AT > FLASH
    .bss (NOLOAD) : { *(.bss*) } > RAM AT > RAM
    /DISCARD/ : { *(.ARM.exidx*) }
}
"""


def virtual_slot(board="nucleo-f103rb", query=""):
    return Slot(find_board(board), f"virtual:{board}{query}")


def firmware(size, seed=0, *, marked=False):
    """Random bytes behind a vector table and an endless loop, so that the chip can boot into them."""
    content = bytearray(random.Random(seed).randbytes(size))
    content[:12] = struct.pack("<IIHH", 0x2000_1000, FLASH_BASE + 9, 0xE7FE, 0xE7FE)
    if marked:
        content[MARK_OFFSET : MARK_OFFSET + len(MARK) + 4] = MARK + struct.pack("<I", FLASH_BASE + size)
    return bytes(content)


def firmware_that_stores(address, value):
    """It writes one word, and then waits."""
    code = struct.pack("<4H", 0x4801, 0x4902, 0x6001, 0xE7FE)  # LDR r0, LDR r1, STR r1, [r0], B .
    return struct.pack("<II", 0x2000_1000, FLASH_BASE + 9) + code + struct.pack("<II", address, value)


def elf_of(path, content, address=FLASH_BASE, machine=40):
    header = struct.pack(
        "<4s3B9xHHIIIIIHHHHHH", b"\x7fELF", 1, 1, 1, 2, machine, 1, address, 52, 0, 0, 52, 32, 1, 40, 0, 0
    )
    segment = struct.pack("<8I", 1, 84, address, address, len(content), len(content), 5, 4)
    path.write_bytes(header + segment + content)
    return path


def flash_by_hand(device, content, address=FLASH_BASE):
    """As a user's own flasher does: hil saves nothing and remembers nothing."""
    end = address + len(content)
    sectors = [sector for sector in device.slot.board.chip.sectors if address <= sector.start < end]
    intended = {
        sector.start: content[sector.start - address :][: len(sector)].ljust(len(sector), b"\xff")
        for sector in sectors
    }
    write_sectors(
        device, intended, {sector.start: device.read(sector.start, len(sector)) for sector in sectors}
    )


def flash_of(slot, size):
    with connect(slot) as device:
        return device.read(FLASH_BASE, size)


def build(source, folder, compiler="clang", flags=("-g",), cpu="cortex-m3", origin=FLASH_BASE):
    script, unit, elf = folder / "app.ld", folder / "app.o", folder / "app.elf"
    script.write_text(LINKER_SCRIPT % origin)
    if compiler == "gcc":
        cc, ld = ["arm-none-eabi-gcc"], ["arm-none-eabi-ld"]
    else:
        zig = [sys.executable, "-m", "ziglang"]
        cc, ld = [*zig, "clang", "--target=thumb-none-eabi"], [*zig, "ld.lld"]
    options = [f"-mcpu={cpu}", "-mthumb", "-O2", "-ffreestanding", *flags]
    subprocess.run([*cc, *options, "-c", source, "-o", unit], check=True, timeout=120)
    subprocess.run([*ld, "-T", script, "-e", "main", unit, "-o", elf], check=True, timeout=120)
    return elf


def write_protect(device, sector):
    """Programs the option bytes as STM32CubeProgrammer would. The F1 protects 4 KiB at a time."""
    if device.slot.board.name in ("nucleo-f103rb", "bluepill-f103c8"):
        for register in (0x4002_2004, 0x4002_2008):
            for key in (0x4567_0123, 0xCDEF_89AB):
                device.write32(register, key)
        device.write32(0x4002_2010, 0x260)  # OPTER, STRT
        device.write32(0x4002_2010, 0x210)  # OPTPG
        device.target.write16(0x1FFF_F800, 0xA5)
        device.target.write16(0x1FFF_F808, 0xFF ^ 1 << sector // 4)
    else:
        for key in (0x0819_2A3B, 0x4C5D_6E7F):
            device.write32(0x4002_3C08, key)
        register = 0x4002_3C14 + 4 * (sector // 12)
        device.write32(register, device.read32(register) & ~(1 << 16 + sector % 12))
        device.write32(0x4002_3C14, device.read32(0x4002_3C14) | 2)  # OPTSTRT
    device.reset_and_halt()

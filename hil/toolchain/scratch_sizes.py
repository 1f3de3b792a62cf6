"""Asks an image's kernels how much scratch they need, by running their *_get_buffer_size on the host.

The answer depends on the compiler's switches and on the user's own code, so only the built image has it.
"""

import struct
from pathlib import Path
from typing import TypeVar

from unicorn import UC_ARCH_ARM, UC_HOOK_MEM_UNMAPPED, UC_MODE_MCLASS, UC_MODE_THUMB, Uc, UcError, arm_const

from hil.elf.file import Elf
from hil.errors import InputError

K = TypeVar("K")

_PAGE = 0x1000
_RETURN = 0x7000_0000  # executable, and used by no image; the stack grows down from it
_MAX_INSTRUCTIONS = 1_000_000
_MAX_PAGES = 4096


def ask_scratch_sizes(path: Path, function: str, layers: list[K], noun: str = "layer") -> dict[K, int]:
    """Returns the bytes for each of `layers`, which are the names that messages use.

    `function` is a hil_model_t's scratch_needed, which takes a layer's position.
    """
    elf = Elf(path)
    symbol = elf.symbol(function)
    assert symbol is not None
    core, sizes = _core_with(elf), {}
    for position, layer in enumerate(layers):
        size = _call(core, symbol.address, position)
        if size is None or size < 0:
            trouble = "faults or does not return" if size is None else f"returns {size}"
            raise InputError(
                f"The *_get_buffer_size function of {noun} {layer} {trouble}.",
                "It must give the kernel's scratch in bytes, from its arguments alone.",
            )
        sizes[layer] = size
    return sizes


def _core_with(elf: Elf) -> Uc:
    """Returns an emulated core with the image and its variables' initial values.

    Other memory reads as zero.
    """
    core = Uc(UC_ARCH_ARM, UC_MODE_THUMB | UC_MODE_MCLASS)
    mapped: set[int] = set()

    def map_pages(address: int, size: int) -> bool:
        for page in set(range(address - address % _PAGE, address + size, _PAGE)) - mapped:
            core.mem_map(page, _PAGE)
            mapped.add(page)
        return len(mapped) < _MAX_PAGES

    map_pages(_RETURN - _PAGE, 2 * _PAGE)
    for segment in elf.segments:
        for address in {segment.address, segment.run_address}:
            map_pages(address, len(segment.data))
            core.mem_write(address, segment.data)
    core.hook_add(UC_HOOK_MEM_UNMAPPED, lambda _core, _access, address, size, *_: map_pages(address, size))
    return core


def _call(core: Uc, address: int, argument: int) -> int | None:
    core.reg_write(arm_const.UC_ARM_REG_SP, _RETURN)
    core.reg_write(arm_const.UC_ARM_REG_LR, _RETURN | 1)
    core.reg_write(arm_const.UC_ARM_REG_R0, argument)
    try:
        core.emu_start(address | 1, _RETURN, count=_MAX_INSTRUCTIONS)
    except UcError:
        return None
    if core.reg_read(arm_const.UC_ARM_REG_PC) != _RETURN:
        return None
    (result,) = struct.unpack("<i", struct.pack("<I", core.reg_read(arm_const.UC_ARM_REG_R0)))
    return int(result)

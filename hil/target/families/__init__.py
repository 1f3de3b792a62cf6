"""The chip table. Each module here defines families, and lists their device IDs in DIES."""

import importlib
import pkgutil
import re
from functools import cache

from hil.target.chip import Chip, Die

# The line, the package and the flash letter. What follows in an order code makes no difference to us.
_PART_NUMBER = re.compile(r"STM32((?:WBA\w\w|\w{4})[A-Z]\w)\w*", re.ASCII)

LEFT_OUT = ("C5", "MP1", "N6", "WB0", "WL3")
_C5_DEV_IDS = (0x44E, 0x44F, 0x45A)
_CORTEX_M55 = 0xD22


@cache
def all_dies() -> tuple[Die, ...]:
    modules = (importlib.import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__))
    return tuple(die for module in modules for die in module.DIES)


def find_die(dev_id: int, core_part_number: int) -> Die | None:
    with_that_core = (die for die in all_dies() if die.core.part_number == core_part_number)
    return next((die for die in with_that_core if dev_id in (die.dev_id, die.other_dev_id)), None)


def left_out_family(dev_id: int, core_part_number: int) -> str | None:
    """Names an STM32 that hil does not support. The others of LEFT_OUT show no device ID where hil looks."""
    if dev_id in _C5_DEV_IDS:
        return "C5"
    return "N6" if core_part_number == _CORTEX_M55 else None


def find_chip(name: str) -> Chip | None:
    """The chip with a part number such as STM32L476RG, stm32l476rgt6 or STM32L476xG."""
    match = _PART_NUMBER.fullmatch(name.upper())
    if not match:
        return None
    number = match[1][:-2] + match[1][-2].replace("X", "x") + match[1][-1]
    return next(filter(None, (die.part(number) for die in all_dies())), None)

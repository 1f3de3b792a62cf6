"""One folder for each STM32 family, written from ST's documents and not from hil's own chip table.

A folder's `__init__.py` has CHIPS and BOARDS. Its peripherals derive from those in `peripherals/`, or from
an older family's where ST reused the design.
"""

from importlib import import_module
from pkgutil import iter_modules

FAMILIES = [import_module(f"{__name__}.{folder.name}") for folder in iter_modules(__path__)]

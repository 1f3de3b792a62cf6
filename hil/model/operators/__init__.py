"""One small unit per operator. To add operators, put a module here that defines UNITS."""

import importlib
import pkgutil

from hil.model.operators.unit import Unit

UNITS: dict[str, Unit] = {
    name: unit
    for module in pkgutil.iter_modules(__path__)
    for name, unit in getattr(importlib.import_module(f"{__name__}.{module.name}"), "UNITS", {}).items()
}

"""One module for each cause. Each defines CAUSE, and is found without being listed anywhere."""

import importlib
import pkgutil
from collections.abc import Callable
from dataclasses import dataclass

from hil.diagnose.evidence import Evidence


@dataclass(frozen=True)
class Finding:
    what: str
    proof: str
    cure: str
    layer: int | None = None  # the operator, counted from 0
    cause: str | None = None  # in place of the module's own, where the proof tells which cause it is


@dataclass(frozen=True)
class Cause:
    name: str
    rank: int  # the lowest that is proven wins, so the more specific a cause, the lower
    prove: Callable[[Evidence], Finding | None]


def all_causes() -> list[Cause]:
    modules = (importlib.import_module(f"{__name__}.{each.name}") for each in pkgutil.iter_modules(__path__))
    return sorted((module.CAUSE for module in modules), key=lambda cause: cause.rank)

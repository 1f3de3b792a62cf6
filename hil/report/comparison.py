"""Comparing a result with a baseline. `hil bench` and the history both follow these rules.

Results are given as their JSON fields: a run's, or a bench kernel's, which use the same names.
"""

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass, fields
from fractions import Fraction
from typing import Any, Self

from hil.probe.probe_ids import CYCLE_MODEL_VERSION
from hil.report.fields import Fields
from hil.report.wording import counter_word

_MAX_LIMIT = 2**63 - 1  # what SQLite can store

# What can change a cycle count without making it incomparable: the JSON name, and the name for people.
SETTINGS = {
    "clock_hz": "clock in Hz",
    "rev_id": "chip revision",
    "wait_states": "wait states",
    "prefetch": "prefetch",
    "caches": "caches",
    "toolchain": "compiler",
    "optimization": "optimization",
    "cmsis_nn": "CMSIS-NN",
    "rounding": "rounding",
    "dsp": "DSP",
    "arena_in_ccm": "arena in CCM",
    "replaced": "replaced functions",
    "weights": "weights",
    "data": "data",
}


@dataclass(frozen=True)
class CycleBasis:
    """The conditions of a cycle count. Two counts are comparable only if their bases are equal.

    To add a condition, add a field and read it in `of`. Its default must be what older results had, because
    their keys and their JSON do not name it.
    """

    source: str
    code_in: str = "flash"
    model_version: int = 1  # of the cycle model; measured cycles keep the default

    @classmethod
    def of(cls, timed: Fields) -> Self:
        code_in = (timed.conditions or {}).get("code_in", "flash")
        return cls(timed.cycles.source, code_in, timed.cycles.model_version or 1)

    @property
    def key(self) -> str:
        """The basis as the history stores it: the source, then each field that is not at its default."""
        values = {each: getattr(self, each.name) for each in fields(self)[1:]}
        changed = (f"{each.name}={value}" for each, value in values.items() if value != each.default)
        return ", ".join([self.source, *changed])


def source_of(key: str) -> str:
    return key.partition(", ")[0]


def split_model_version(key: str) -> tuple[str, int]:
    """Returns the key without the version of the cycle model, and that version."""
    found = re.search(r", model_version=(\d+)", key)
    return (key.replace(found[0], ""), int(found[1])) if found else (key, 1)


def describe_basis(key: str) -> str:
    """Returns words such as "modelled cycles" for the key of a CycleBasis."""
    key, version = split_model_version(key)
    source, *details = key.replace("code_in=ram", "from RAM").split(", ")
    if source == "modelled" and version != CYCLE_MODEL_VERSION:
        details.append(f"cycle model {version}")
    return f"{counter_word(source)} cycles" + (f" ({', '.join(details)})" if details else "")


def why_untimed(result: Fields) -> str | None:
    """Says why a result that passed has no cycle count for a gate or a baseline."""
    if not result.cycles or not result.conditions:
        return "the board gave no cycle count"
    actual, planned = result.conditions.clock_hz, result.build.planned_clock_hz
    if planned and actual != planned and not result.conditions.external_clock:
        return f"the board fell back to its internal clock, {actual / 1e6:g} MHz and not {planned / 1e6:g}"
    return None


def most_allowed(baseline: int, percent: float) -> int:
    """Returns the limit. It uses fractions: in floats, a rise of exactly 15% would be past a limit of 15%."""
    rise = Fraction(str(min(percent, _MAX_LIMIT))) / 100
    return min(math.floor(baseline * (1 + rise)), _MAX_LIMIT)


def settings_of(result: Fields) -> dict[str, Any]:
    merged = {**(result.build or {}), **(result.conditions or {}), **result}
    return {name: merged[name] for name in SETTINGS if merged.get(name) is not None}


def changed_settings(new: Fields, old: Fields) -> Iterator[tuple[str, Any, Any]]:
    """Yields the name, the old value and the new value of each setting that both have, where they differ."""
    before = settings_of(old)
    for name, value in settings_of(new).items():
        if before.get(name, value) != value:
            yield name, before[name], value


def describe_setting(name: str, value: Any) -> str:
    if isinstance(value, bool):
        return "on" if value else "off"
    if isinstance(value, list):
        return ", ".join(value) or "none"
    return f"{value:#06x}" if name == "rev_id" else str(value)

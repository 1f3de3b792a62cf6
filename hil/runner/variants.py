"""The builds that `hil profile` shows side by side."""

import itertools
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from hil.errors import InputError
from hil.spec import RunSpec
from hil.suite.suite import Suite
from hil.target.board import Board
from hil.toolchain.cmsis_nn import find_cmsis_nn

MAX_BUILDS = 16
# Cycles vary little with the data, so a large model needs few windows.
_DEFAULT_MACS, _FEWEST_WINDOWS = 10_000_000, 3

# By the name of an option. An axis with one value is not compared.
Axes = Mapping[str, Sequence[Any]]


@dataclass(frozen=True)
class Variant:
    labels: Mapping[str, str]  # by axis: how it differs from the others
    spec: RunSpec

    def name_on(self, board: Board) -> str:
        """Returns its name, without the labels that do not apply to this board or build."""
        labels = dict(self.labels)
        if not board.chip.has_dsp:
            labels.pop("dsp", None)
        if "dense" in labels and not (board.chip.has_dsp and self.spec.dsp):
            labels["dense"] = "cmsis-nn"
        return ", ".join(labels.values())


def variants_of(spec: RunSpec, axes: Axes) -> list[Variant]:
    """Every combination of the axes' values."""
    distinct = {axis: list(dict.fromkeys(values)) for axis, values in axes.items() if values}
    combinations = [
        dict(zip(distinct, values, strict=True)) for values in itertools.product(*distinct.values())
    ]
    if len(combinations) > MAX_BUILDS:
        raise InputError(
            f"That makes {len(combinations)} builds per board.", f"Compare {MAX_BUILDS} at most."
        )
    variants = []
    for chosen in combinations:
        labels = {axis: _label(axis, chosen[axis], values) for axis, values in distinct.items() if values[1:]}
        variants.append(Variant(labels, replace(spec, **chosen)))
    return variants


def _label(axis: str, value: Any, values: Sequence[Any]) -> str:
    match axis:
        case "dsp":
            return "DSP" if value else "no DSP"
        case "clock_mhz":
            return f"{value} MHz" if value else "full clock"
        case "optimize":
            return f"-O{value}"
        case "cmsis_nn":
            versions = [find_cmsis_nn(each).version for each in values]
            version = versions[values.index(value)]
            return version if versions.count(version) == 1 or value is None else str(value)
    return str(value)


def with_enough_windows(suite: Suite) -> Suite:
    """Limits the windows, so that a profile takes seconds."""
    models = []
    for model in suite.models:
        macs = model.graph.macs if model.graph else 0
        models.append(model.select(slice(max(_DEFAULT_MACS // max(macs, 1), _FEWEST_WINDOWS))))
    return replace(suite, models=tuple(models))

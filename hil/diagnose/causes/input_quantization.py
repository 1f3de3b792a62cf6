"""Float windows were quantized wrongly: on the board, or by whatever made the stored outputs."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.diagnose.causes import Cause, Finding
from hil.diagnose.evidence import Evidence
from hil.diagnose.fault_models import BOARD_SCHEMES, is_varied
from hil.model.levels import Levels, to_levels
from hil.model.quantize import InputQuantizer, Ties
from hil.suite.suite import FloatArray

Quantize = Callable[[NDArray[Any]], Levels]

_TIES: dict[Ties, str] = {
    "up": "up, as floorf(x + 0.5f) does",
    "away": "away from zero, as roundf does",
    "even": "to even, as lrintf and numpy's round do",
}


@dataclass(frozen=True)
class WrongQuantizer:
    words: str  # follow "quantized"
    quantize: Quantize


def _usual_errors(right: InputQuantizer) -> Iterator[WrongQuantizer]:
    def changed(words: str, **fields: Any) -> WrongQuantizer:
        return WrongQuantizer(words, replace(right, **fields).quantize)

    for ties, words in _TIES.items():
        if ties != right.ties:
            yield changed(f"by another tie rule: halves go {words}, and not {_TIES[right.ties]}", ties=ties)
    if right.mean is not None or right.deviation is not None:
        yield changed("without normalization", mean=None, deviation=None)
        yield changed("with part of the normalization missing: the mean is not subtracted", mean=None)
        yield changed(
            "with part of the normalization missing: there is no division by the deviation", deviation=None
        )
    yield changed(f"without the zero point, {right.zero_point[0]}", zero_point=0 * right.zero_point)
    yield changed(
        f"with the wrong sign on the zero point, {right.zero_point[0]}", zero_point=-right.zero_point
    )
    yield changed("by multiplying by the scale instead of dividing", scale=1 / right.scale)
    yield changed("without the scale", scale=np.ones_like(right.scale))
    yield WrongQuantizer("by truncating instead of rounding", _by_rule(right, np.trunc))
    yield WrongQuantizer("by rounding down instead of to the nearest", _by_rule(right, np.floor))
    yield WrongQuantizer(
        "by a cast after adding 0.5, which rounds negative values up",
        _by_rule(right, lambda x: np.trunc(x + 0.5)),
    )
    yield WrongQuantizer(
        "without the clamp, so large values wrap", _by_rule(right, lambda x: np.floor(x + 0.5), clamp=False)
    )


def _with_zero_point(right: InputQuantizer, zero_point: int) -> WrongQuantizer:
    wrong = replace(right, zero_point=np.full_like(right.zero_point, zero_point))
    return WrongQuantizer(
        f"with the zero point {zero_point} instead of {right.zero_point[0]}", wrong.quantize
    )


def _with_scale(right: InputQuantizer, factor: float) -> WrongQuantizer:
    wrong = replace(right, scale=(right.scale * factor).astype(np.float32))
    return WrongQuantizer(
        f"with the scale {wrong.scale[0]:.4g} instead of {right.scale[0]:.6g}", wrong.quantize
    )


def _by_rule(right: InputQuantizer, rule: Callable[[Any], Any], *, clamp: bool = True) -> Quantize:
    def quantize(windows: NDArray[Any]) -> Levels:
        with np.errstate(all="ignore"):
            real = windows if right.mean is None else windows - right.mean
            real = real if right.deviation is None else real / right.deviation
            levels = (
                rule(np.clip(np.nan_to_num(real / right.scale), -(2**40), 2**40)).astype(np.int64)
                + right.zero_point
            )
        return np.asarray(to_levels(levels, right.dtype) if clamp else levels).astype(right.dtype)

    return quantize


# A search for a number can fit a few bytes by chance, and takes some hundreds of replays.
_SEARCH_LEAST_BYTES = 48
_SEARCH_MOST_MACS = 5_000_000
_SCALE_OCTAVES = 6
_ZOOMS = 12


@dataclass(frozen=True)
class _Observation:
    """Bytes that were computed from the float windows, through their quantized form."""

    subject: str
    what: str
    windows: FloatArray
    through: Callable[[Levels], Levels]
    values: Levels
    is_sequence: bool = False  # each window's bytes depend on the windows before it

    def distance(self, candidate: WrongQuantizer) -> int:
        return int(np.abs(self.through(candidate.quantize(self.windows)).astype(int) - self.values).sum())

    def first_to_fit(self, candidates: Iterable[WrongQuantizer]) -> WrongQuantizer | None:
        """Tries them all on one window at once, and on the rest only those that pass."""
        candidates = list(candidates)
        windows = [candidate.quantize(self.windows[:1]) for candidate in candidates]
        firsts = (
            np.vstack([*map(self.through, windows)]) if self.is_sequence else self.through(np.vstack(windows))
        )
        likely = (
            candidate
            for candidate, first in zip(candidates, firsts, strict=True)
            if (first == self.values[0]).all()
        )
        return next((candidate for candidate in likely if self.distance(candidate) == 0), None)


def prove(evidence: Evidence) -> Finding | None:
    right = evidence.quantizer
    if right is None or evidence.model.float_windows is None:
        return None
    for seen in _observations(evidence, evidence.model.float_windows):
        if not is_varied(seen.values):
            continue
        if candidate := _header_error(evidence, right, seen) or _search(evidence, right, seen):
            return Finding(
                f"{seen.subject} quantized {candidate.words}.",
                f"quantizing in that way on the host gives all {seen.values.nbytes:,} bytes of {seen.what}",
                "take the scale and zero point from the model's input tensor (`hil inspect`), normalize as "
                "in training, and round as the suite does",
            )
    return None


def _observations(evidence: Evidence, windows: FloatArray) -> Iterator[_Observation]:
    board = "The board's input is"
    if evidence.misquantized:
        rows = evidence.traced
        echoed = evidence.repeat(rows).quantized
        if echoed is not None:
            yield _Observation(
                board, "the board's quantized input", windows[rows], lambda inputs: inputs, echoed
            )
    elif evidence.board_matches_reference:
        subject = "The stored outputs came from windows that were"
        yield _Observation(
            subject,
            "the stored outputs",
            windows,
            evidence.reference.outputs,
            evidence.stored,
            evidence.has_state,
        )
    elif not evidence.layers and evidence.run.input == "float":
        for scheme in BOARD_SCHEMES:
            through = partial(evidence.reference.network.outputs, scheme=scheme)
            yield _Observation(board, "the board's outputs", windows, through, evidence.actual)


def _header_error(evidence: Evidence, right: InputQuantizer, seen: _Observation) -> WrongQuantizer | None:
    """Checks whether the constants of a model119.h give the quantized windows that it also holds."""
    if evidence.header is None or right.mean is None or right.deviation is None:
        return None
    if np.array_equal(right.quantize(seen.windows), evidence.inputs):
        return None
    name = evidence.model.name.upper()
    with np.errstate(all="ignore"):
        real = (seen.windows - right.mean) / right.deviation
    inside = np.abs(evidence.inputs.astype(int)) < 127
    inside &= np.isfinite(real)
    if len(np.unique(real[inside])) < 2:
        return None
    slope, intercept = np.polyfit(real[inside], evidence.inputs[inside], 1)
    misfit = np.abs(slope * real + intercept - evidence.inputs)[inside].max()
    if misfit > 1:
        words = f"with another normalization, {name}_MU and {name}_SD, than the one that gave {name}_QIN"
    elif round(intercept) != right.zero_point[0]:
        words = f"with the zero point {right.zero_point[0]}, where {name}_QIN has {round(intercept)}"
    else:
        words = f"with the scale {right.scale[0]:.6g}, where {name}_QIN has {1 / slope:.4g}"
    return seen.first_to_fit([WrongQuantizer(words, right.quantize)])


def _search(evidence: Evidence, right: InputQuantizer, seen: _Observation) -> WrongQuantizer | None:
    if seen.distance(WrongQuantizer("", right.quantize)) == 0:
        return None  # nothing is left to explain
    if usual := seen.first_to_fit(_usual_errors(right)):
        return usual
    work = evidence.reference.network.graph.macs * len(seen.windows)
    if seen.values.size < _SEARCH_LEAST_BYTES or work > _SEARCH_MOST_MACS:
        return None
    return seen.first_to_fit(_with_zero_point(right, each) for each in range(-128, 128)) or _scale(
        right, seen
    )


def _scale(right: InputQuantizer, seen: _Observation) -> WrongQuantizer | None:
    """Searches for the scale whose results are nearest to those seen."""
    centre, step, reach = 0.0, 0.25, 4 * _SCALE_OCTAVES
    for _ in range(_ZOOMS):
        octaves = sorted(centre + step * np.arange(-reach, reach + 1), key=lambda each: abs(each - centre))
        distance, _, centre = min(
            (seen.distance(_with_scale(right, 2**each)), order, each) for order, each in enumerate(octaves)
        )
        if distance == 0:
            return _with_scale(right, 2**centre)
        step, reach = step / 3, 4
    return None


CAUSE = Cause("input-quantization", 90, prove)

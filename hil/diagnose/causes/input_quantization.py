"""Float windows were quantized wrongly: on the board, or by whatever made the stored outputs."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial

import numpy as np

from hil.diagnose.cause import Cause, Finding
from hil.diagnose.evidence import Evidence
from hil.diagnose.fault_models import BOARD_SCHEMES, is_telling
from hil.diagnose.misquantizing import Mistake, usual_mistakes, with_scale, with_zero_point
from hil.model.quantize import InputQuantizer
from hil.suite.suite import FloatArray, Int8Array

# A search for a number can fit a few bytes by chance, and takes some hundreds of replays.
_SEARCH_LEAST_BYTES = 48
_SEARCH_MOST_MACS = 5_000_000
_SCALE_OCTAVES = 6
_ZOOMS = 12


@dataclass(frozen=True)
class _Observation:
    """Bytes that came of the float windows, by way of their quantized form."""

    subject: str
    what: str
    windows: FloatArray
    through: Callable[[Int8Array], Int8Array]
    values: Int8Array

    def distance(self, mistake: Mistake) -> int:
        return int(np.abs(self.through(mistake.quantize(self.windows)).astype(int) - self.values).sum())

    def first_to_fit(self, mistakes: Iterable[Mistake]) -> Mistake | None:
        """Tries them all on one window at once, and on the rest only those that pass."""
        mistakes = list(mistakes)
        firsts = self.through(np.vstack([mistake.quantize(self.windows[:1]) for mistake in mistakes]))
        likely = (
            mistake
            for mistake, first in zip(mistakes, firsts, strict=True)
            if (first == self.values[0]).all()
        )
        return next((mistake for mistake in likely if self.distance(mistake) == 0), None)


def prove(evidence: Evidence) -> Finding | None:
    right = evidence.quantizer
    if right is None or evidence.model.float_windows is None:
        return None
    for seen in _observations(evidence, evidence.model.float_windows):
        if not is_telling(seen.values):
            continue
        if mistake := _header_mistake(evidence, right, seen) or _mistake(evidence, right, seen):
            return Finding(
                f"{seen.subject} quantized {mistake.words}.",
                f"quantizing so on the host gives all {seen.values.size:,} bytes of {seen.what}",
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
    elif evidence.board_is_right:
        subject = "The board is right. The stored outputs came from windows that were"
        yield _Observation(
            subject, "the stored outputs", windows, evidence.reference.outputs, evidence.stored
        )
    elif not evidence.layers and evidence.run.input == "float":
        for scheme in BOARD_SCHEMES:
            through = partial(evidence.reference.network.outputs, scheme=scheme)
            yield _Observation(board, "the board's outputs", windows, through, evidence.actual)


def _header_mistake(evidence: Evidence, right: InputQuantizer, seen: _Observation) -> Mistake | None:
    """A model119.h states the quantized windows too, and its constants may not give them."""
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
    return seen.first_to_fit([Mistake(words, right.quantize)])


def _mistake(evidence: Evidence, right: InputQuantizer, seen: _Observation) -> Mistake | None:
    if seen.distance(Mistake("", right.quantize)) == 0:
        return None  # nothing is left to explain
    if usual := seen.first_to_fit(usual_mistakes(right)):
        return usual
    work = evidence.reference.network.graph.macs * len(seen.windows)
    if seen.values.size < _SEARCH_LEAST_BYTES or work > _SEARCH_MOST_MACS:
        return None
    return seen.first_to_fit(with_zero_point(right, each) for each in range(-128, 128)) or _scale(right, seen)


def _scale(right: InputQuantizer, seen: _Observation) -> Mistake | None:
    """Closes in on the scale whose results are nearest to those seen."""
    centre, step, reach = 0.0, 0.25, 4 * _SCALE_OCTAVES
    for _ in range(_ZOOMS):
        octaves = sorted(centre + step * np.arange(-reach, reach + 1), key=lambda each: abs(each - centre))
        distance, _, centre = min(
            (seen.distance(with_scale(right, 2**each)), order, each) for order, each in enumerate(octaves)
        )
        if distance == 0:
            return with_scale(right, 2**centre)
        step, reach = step / 3, 4
    return None


CAUSE = Cause("input-quantization", 90, prove)

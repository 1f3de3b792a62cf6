"""The windows are laid out or encoded in another way than the model's input."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.diagnose.causes import Cause, Finding
from hil.diagnose.evidence import Evidence, differing
from hil.diagnose.fault_models import is_varied
from hil.model.graph import Graph, shape_text

Rearrange = Callable[[NDArray[Any]], NDArray[Any]]

_SENSOR_AXES = (2, 3, 4, 6, 9)  # how many signals a flat window usually holds
_MOST_AXES = 4
_FIRST_WINDOWS = 2


def prove(evidence: Evidence) -> Finding | None:
    if evidence.board_matches_reference:
        seen, subject = evidence.stored, "stored outputs"
    elif evidence.stored_matches_reference and not evidence.layers:
        seen, subject = evidence.actual, "board's outputs"
    else:
        return None
    first = differing(seen, evidence.expected)[:_FIRST_WINDOWS]
    if not len(first) or not is_varied(seen):
        return None
    first, _ = evidence.rows_to_run(first)
    for what, cure, windows in _candidates(evidence):
        if all(
            np.array_equal(evidence.reference.outputs(windows[rows]), seen[rows])
            for rows in (first, slice(None))
        ):
            if seen is evidence.actual:
                what, cure = f"The code takes the windows as if {what}.", "give them to the model as they are"
            else:
                what = f"{what[0].upper()}{what[1:]}."
            proof = f"that conversion, on the host, gives all {seen.nbytes:,} bytes of the {subject}"
            return Finding(what, proof, cure)
    return None


def _candidates(evidence: Evidence) -> Iterator[tuple[str, str, NDArray[np.int8]]]:
    """What the windows may be, the cure for that, and the int8 windows that the model would then get."""
    if evidence.inputs.dtype == np.int8:
        yield (
            "the windows are uint8, and the model takes int8",
            "subtract 128 from each value, or pass them in a .npy file of type uint8",
            evidence.inputs ^ np.int8(-128),
        )
    floats, quantizer = evidence.model.float_windows, evidence.quantizer
    for what, cure, rearrange in _layouts(evidence.reference.network.graph):
        # Each position may have its own mean and deviation, so real values move before they are quantized.
        if floats is not None and quantizer is not None:
            yield what, cure, quantizer.quantize(rearrange(floats))
        else:
            yield what, cure, rearrange(evidence.inputs)


def _layouts(graph: Graph) -> Iterator[tuple[str, str, Rearrange]]:
    if len(graph.inputs) == 2:
        yield (
            "the windows hold the model's two inputs in the other order",
            "put them in the order that `hil inspect` shows",
            lambda windows: np.roll(windows, -graph.inputs[1].size, axis=1),
        )
    if len(graph.inputs) != 1:
        return
    shape = tuple(size for size in graph.inputs[0].shape if size > 1)
    flat = [(graph.input_size // axes, axes) for axes in _SENSOR_AXES if graph.input_size % axes == 0]
    shapes = [shape] if len(shape) > 1 else [*flat, *(each[::-1] for each in flat)]
    for wanted in (each for each in dict.fromkeys(shapes) if len(each) <= _MOST_AXES):
        for order in itertools.islice(itertools.permutations(range(len(wanted))), 1, None):
            yield _transposed(wanted, order)
    if len(shape) > 1 and shape[-1] == 3:
        yield (
            "the windows have their three channels in reverse order, such as BGR for RGB",
            "reverse their last axis",
            lambda windows: windows.reshape(-1, 3)[:, ::-1].reshape(len(windows), -1),
        )


def _transposed(wanted: tuple[int, ...], order: tuple[int, ...]) -> tuple[str, str, Rearrange]:
    """Returns the candidate for windows whose axes are the model's in this order."""
    held = tuple(wanted[axis] for axis in order)
    back = (0, *(order.index(axis) + 1 for axis in range(len(order))))
    planar = order == (len(order) - 1, *range(len(order) - 1))
    return (
        f"the windows are {'planar (channels first)' if planar else 'transposed'}: each is "
        f"{shape_text(held)}, and the model takes {shape_text(wanted)}",
        f"convert them with x.reshape(-1, {', '.join(map(str, held))}).transpose{back}",
        lambda windows: windows.reshape(-1, *held).transpose(back).reshape(len(windows), -1),
    )


CAUSE = Cause("input-layout", 92, prove)

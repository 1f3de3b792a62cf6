"""The board computes what model119.h describes, and a correction to the header gives the stored outputs."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.diagnose.arithmetic import Scheme
from hil.diagnose.causes import Cause, Finding
from hil.diagnose.evidence import Evidence, differing
from hil.diagnose.fault_models import is_varied
from hil.diagnose.network import Network
from hil.diagnose.references import header_graph, header_networks
from hil.suite.header import Header

_SCHEMES: tuple[Scheme, ...] = ("single", "double")
_FIRST_WINDOWS = 4  # most corrections are ruled out by these
_LEAST_BYTES_FOR_A_SEARCH = 24  # fewer could fit one of several hundred values by chance
_SCOPES = ((0,), (1,), (0, 1))


@dataclass(frozen=True)
class _Correction:
    cause: str
    layer: int
    what: str
    cure: str
    header: Header
    tolerance: int = 0  # in steps of the output, where the header has lost bits


def prove(evidence: Evidence) -> Finding | None:
    header, name, size = evidence.header, evidence.model.name, evidence.model.input_size
    if header is None or evidence.stored_matches_reference or not is_varied(evidence.stored):
        return None
    as_written = (
        network.outputs(evidence.inputs, scheme) for network, scheme in header_networks(header, name, size)
    )
    if not any(np.array_equal(outputs, evidence.actual) for outputs in as_written):
        return None
    first = differing(evidence.actual, evidence.stored)[:_FIRST_WINDOWS]
    error_now = np.abs(evidence.actual.astype(int) - evidence.stored)
    for correction in _corrections(header, name.upper(), evidence.stored.size):
        graph = header_graph(correction.header, name, size)
        if graph is None or error_now.mean() < 2 * correction.tolerance:
            continue
        for scheme in _SCHEMES:
            errors = (
                np.abs(
                    Network(graph, None).outputs(evidence.inputs[rows], scheme).astype(int)
                    - evidence.stored[rows]
                )
                for rows in (first, slice(None))
            )
            if all(error.max() <= correction.tolerance for error in errors):
                within = f" to within {correction.tolerance} steps" if correction.tolerance else ""
                proof = (
                    f"replayed on the host, {header.path.name} as it is gives the board's outputs, and with "
                    f"that corrected it gives all {evidence.stored.size:,} stored bytes{within}"
                )
                return Finding(correction.what, proof, correction.cure, correction.layer, correction.cause)
    return None


def _corrections(header: Header, name: str, stored_bytes: int) -> Iterator[_Correction]:
    for layers in _SCOPES:
        yield from _array_corrections(header, name, layers)
    if stored_bytes < _LEAST_BYTES_FOR_A_SEARCH:
        return
    for layer in range(2):
        yield from _shift_corrections(header, f"{name}_SH{layer + 1}", layer)
    # Only the difference of ZO1 and ZA2 may show. Behind a ReLU both are usually -128, so that comes first.
    for value in range(-128, 128):
        for part, layer in (("ZA1", 0), ("ZA2", 1), ("ZO1", 0), ("ZO2", 1)):
            define = f"{name}_{part}"
            yield _Correction(
                "zero-point",
                layer,
                f"{define} is {header.defines[define]}, and the stored outputs were made with {value}.",
                f"export the model's zero point, {value}",
                replace(header, defines={**header.defines, define: value}),
            )


def _array_corrections(header: Header, name: str, layers: tuple[int, ...]) -> Iterator[_Correction]:
    def changed(part: str, change: Callable[[NDArray[Any], int], NDArray[Any]]) -> tuple[str, Header]:
        """The arrays' names, and the header with each changed. `change` gets the layer's output count."""
        arrays = {
            key: change(header.arrays[key], len(header.arrays[f"{name}_B{layer + 1}"]))
            for layer in layers
            for key in [f"{name}_{part}{layer + 1}"]
        }
        return " and ".join(arrays), replace(header, arrays={**header.arrays, **arrays})

    def correction(
        cause: str, what: str, cure: str, found: tuple[str, Header], tolerance: int = 0
    ) -> _Correction:
        return _Correction(cause, layers[0], what.format(found[0]), cure, found[1], tolerance)

    yield correction(
        "weights",
        "The weights in {} are transposed: they have one row per input, as in Keras.",
        "export them with one row per output, as the .tflite file holds them",
        changed("W", lambda weights, outputs: weights.reshape(-1, outputs).T.ravel()),
    )
    yield correction(
        "weights",
        "The biases in {} have the wrong sign.",
        "export them as the .tflite file holds them",
        changed("B", lambda bias, _: -bias),
    )
    yield correction(
        "channel-scale",
        "The shifts in {} have the wrong sign.",
        "export a shift to the right as a negative number",
        changed("SH", lambda shifts, _: -shifts),
    )
    for step in (1, -1):
        yield correction(
            "channel-scale",
            f"The scales from {{}} and its multipliers are {'half' if step > 0 else 'twice'} the right ones.",
            "export each scale as a Q31 multiplier from 2^30 to 2^31, and its shift",
            changed("SH", lambda shifts, _, step=step: shifts + step),  # type: ignore[misc]
        )
    for bits in (16, 15, 24):
        yield correction(
            "channel-scale",
            f"The multipliers in {{}} are in Q{bits}, and the kernel takes Q31.",
            "export each scale as a Q31 multiplier from 2^30 to 2^31, and its shift",
            changed("M", lambda multipliers, _, bits=bits: multipliers * 2.0 ** (31 - bits)),  # type: ignore[misc]
            tolerance=2,
        )


def _shift_corrections(header: Header, key: str, layer: int) -> Iterator[_Correction]:
    shifts = header.arrays[key]
    for channel, shift in enumerate(shifts.tolist()):
        for value in (-shift, shift - 1, shift + 1):
            yield _Correction(
                "channel-scale",
                layer,
                f"{key}[{channel}] is {shift}, and the stored outputs were made with {value}.",
                "export the header again from the model",
                replace(
                    header,
                    arrays={**header.arrays, key: np.where(np.arange(len(shifts)) == channel, value, shifts)},
                ),
            )


CAUSE = Cause("weights", 45, prove)

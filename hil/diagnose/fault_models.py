"""Finding the slip in the arithmetic that gives the board's very bytes."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from hil.diagnose.arithmetic import NO_SLIP, REPLAYABLE, Scheme, Slip, compute
from hil.diagnose.evidence import Evidence, FirstMismatch
from hil.model.graph import Operator
from hil.suite.suite import Int8Array

# For an operator, each slip that is worth trying, by the words that describe it.
Slips = Callable[[Operator], Mapping[str, Slip]]

BOARD_SCHEMES: tuple[Scheme, ...] = ("single-in-dense", "double")
_SMALL_MACS = 1_000_000  # up to here it is quick to try a slip in one layer at a time


@dataclass(frozen=True)
class Explanation:
    words: str
    layer: int
    proof: str


def is_telling(values: Int8Array) -> bool:
    """One value throughout is what many faults give, so matching it proves none of them."""
    return bool(values.min() != values.max())


def explain(evidence: Evidence, slips: Slips) -> Explanation | None:
    if evidence.board_is_right:
        return None
    if evidence.layers:
        return _explain_layer(evidence.first_mismatch, slips) if evidence.first_mismatch else None
    return _explain_outputs(evidence, slips)


def replay_proof(values: Int8Array, what: str) -> str:
    windows = f"{len(values)} windows" if len(values) > 1 else "the window"
    return f"that arithmetic, replayed on the host, gives all {values.size:,} bytes of {what} in {windows}"


def first_changed(
    evidence: Evidence, scheme: Scheme, slips: Mapping[int, Slip] | None = None
) -> Operator | None:
    """Where a replay first departs from the reference, in the windows that the board gets wrong."""
    windows, network = evidence.inputs[evidence.suspects], evidence.reference.network
    right, replayed = evidence.reference.trace(windows), network.trace(windows, scheme, slips)
    changed = (
        op for op in network.graph.operators if (right[op.output.index] != replayed[op.output.index]).any()
    )
    return next(changed, None)


def _explain_layer(first_mismatch: FirstMismatch, slips: Slips) -> Explanation | None:
    if first_mismatch.op.name not in REPLAYABLE or not is_telling(first_mismatch.actual):
        return None
    for words, slip in slips(first_mismatch.op).items():
        for rounding in ("single", "double"):
            if np.array_equal(
                compute(first_mismatch.op, first_mismatch.inputs, rounding, slip), first_mismatch.actual
            ):
                return Explanation(
                    words, first_mismatch.op.index, replay_proof(first_mismatch.actual, "the board's layer")
                )
    return None


def _explain_outputs(evidence: Evidence, slips: Slips) -> Explanation | None:
    network, first = evidence.reference.network, evidence.suspects[:1]
    if not is_telling(evidence.actual):
        return None
    for words, chosen in _placements(evidence, slips):
        for scheme in BOARD_SCHEMES:
            if not all(
                np.array_equal(network.outputs(evidence.inputs[rows], scheme, chosen), evidence.actual[rows])
                for rows in (first, slice(None))
            ):
                continue
            windows = evidence.inputs[evidence.suspects]
            without, slipped = (network.trace(windows, scheme, each) for each in (None, chosen))
            for op in network.graph.operators:
                if (without[op.output.index] != slipped[op.output.index]).any():
                    return Explanation(words, op.index, replay_proof(evidence.actual, "the board's outputs"))
    return None


def _placements(evidence: Evidence, slips: Slips) -> Iterator[tuple[str, dict[int, Slip]]]:
    """Each slip in every layer, in every layer of one kind, and in one layer alone."""
    graph = evidence.reference.network.graph
    ops = [op for op in graph.operators if op.name in REPLAYABLE]
    offered = {op.index: slips(op) for op in ops}
    scopes = [ops, *([other for other in ops if other.name == op.name] for op in ops)]
    scopes += [[op] for op in ops if graph.macs <= _SMALL_MACS]
    for scope in dict.fromkeys(tuple(op.index for op in scope) for scope in scopes):
        for words in dict.fromkeys(words for index in scope for words in offered[index]):
            yield words, {index: offered[index].get(words, NO_SLIP) for index in scope}

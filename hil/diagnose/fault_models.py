"""Finds the fault in the arithmetic that gives exactly the board's bytes."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from hil.diagnose.arithmetic import NO_FAULT, FaultModel, Scheme, compute, is_replayable
from hil.diagnose.evidence import Evidence, FirstMismatch
from hil.model.graph import Operator
from hil.model.levels import Levels

# For an operator, each fault that is worth trying, by the words that describe it.
FaultModels = Callable[[Operator], Mapping[str, FaultModel]]

BOARD_SCHEMES: tuple[Scheme, ...] = ("single-in-dense", "double")
_SMALL_MACS = 1_000_000  # up to here it is quick to try a fault in one layer at a time


@dataclass(frozen=True)
class Explanation:
    words: str
    layer: int
    proof: str


def is_varied(values: Levels) -> bool:
    """Whether the values differ. Many faults give a constant, so matching a constant proves none of them."""
    return bool(values.min() != values.max())


def explain(evidence: Evidence, faults: FaultModels, *, may_be_constant: bool = False) -> Explanation | None:
    """Finds the fault that gives the board's bytes.

    `may_be_constant` is for a fault so specific that even a constant output proves it.
    """
    if evidence.board_matches_reference:
        return None
    if not evidence.layers:
        return _explain_outputs(evidence, faults) if may_be_constant or is_varied(evidence.actual) else None
    mismatch = evidence.first_mismatch
    return (
        _explain_layer(mismatch, faults)
        if mismatch and (may_be_constant or is_varied(mismatch.actual))
        else None
    )


def replay_proof(values: Levels, what: str) -> str:
    windows = f"{len(values)} windows" if len(values) > 1 else "the window"
    return f"that arithmetic, replayed on the host, gives all {values.size:,} bytes of {what} in {windows}"


def first_changed(
    evidence: Evidence, scheme: Scheme, faults: Mapping[int, FaultModel] | None = None
) -> Operator | None:
    """Where a replay first differs from the reference, in the windows that the board gets wrong."""
    windows, network = evidence.inputs[evidence.suspects], evidence.reference.network
    right, replayed = evidence.reference.trace(windows), network.trace(windows, scheme, faults)
    changed = (
        op for op in network.graph.operators if (right[op.output.index] != replayed[op.output.index]).any()
    )
    return next(changed, None)


def _explain_layer(mismatch: FirstMismatch, faults: FaultModels) -> Explanation | None:
    if not is_replayable(mismatch.op):
        return None
    for words, fault in faults(mismatch.op).items():
        for rounding in ("single", "double"):
            if np.array_equal(compute(mismatch.op, mismatch.inputs, rounding, fault), mismatch.actual):
                return Explanation(
                    words, mismatch.op.index, replay_proof(mismatch.actual, "the board's layer")
                )
    return None


def _explain_outputs(evidence: Evidence, faults: FaultModels) -> Explanation | None:
    network, first = evidence.reference.network, evidence.suspects[:1]
    for words, chosen in _placements(evidence, faults):
        for scheme in BOARD_SCHEMES:
            if not all(
                np.array_equal(network.outputs(evidence.inputs[rows], scheme, chosen), evidence.actual[rows])
                for rows in (first, slice(None))
            ):
                continue
            windows = evidence.inputs[evidence.suspects]
            without, faulty = (network.trace(windows, scheme, each) for each in (None, chosen))
            for op in network.graph.operators:
                if (without[op.output.index] != faulty[op.output.index]).any():
                    return Explanation(words, op.index, replay_proof(evidence.actual, "the board's outputs"))
    return None


def _placements(evidence: Evidence, faults: FaultModels) -> Iterator[tuple[str, dict[int, FaultModel]]]:
    """Each fault in every layer, in every layer of one kind, and in one layer alone."""
    graph = evidence.reference.network.graph
    ops = [op for op in graph.operators if is_replayable(op)]
    offered = {op.index: faults(op) for op in ops}
    scopes = [ops, *([other for other in ops if other.name == op.name] for op in ops)]
    scopes += [[op] for op in ops if graph.macs <= _SMALL_MACS]
    for scope in dict.fromkeys(tuple(op.index for op in scope) for scope in scopes):
        for words in dict.fromkeys(words for index in scope for words in offered[index]):
            yield words, {index: offered[index].get(words, NO_FAULT) for index in scope}

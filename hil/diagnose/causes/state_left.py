"""A model's state does not have its first values when the sequence begins."""

import math
from collections.abc import Iterator

import numpy as np

from hil.diagnose.causes import Cause, Finding
from hil.diagnose.evidence import Evidence, differing
from hil.diagnose.fault_models import is_varied
from hil.model.levels import Levels, to_levels

_MOST_WARM_UPS = 3
_WINDOWS_TO_FORGET = 64
_BOARD_CURE = (
    "give the state its first values when the application starts, and after any warm-up call. Keep it out of "
    "RAM that start-up does not clear. TFLM's Reset() does not restore a variable that starts from other "
    "values than zero"
)


def prove(evidence: Evidence) -> Finding | None:
    if not evidence.has_state or evidence.misquantized:
        return None
    if evidence.board_matches_reference:
        return _in_stored_outputs(evidence)
    if not (proof := _by_warm_up(evidence, evidence.actual, "board's") or _by_second_pass(evidence)):
        return None
    readers = (op for op in evidence.reference.network.graph.operators if any(t.is_state for t in op.inputs))
    return Finding(
        "The state does not start from the model's first values: something is left in it from before.",
        proof,
        _BOARD_CURE,
        evidence.first_wrong_layer if evidence.layers else next((op.index for op in readers), None),
    )


def _in_stored_outputs(evidence: Evidence) -> Finding | None:
    if evidence.stored_matches_reference or not (proof := _by_warm_up(evidence, evidence.stored, "stored")):
        return None
    return Finding(
        "The stored outputs came from an interpreter with state left from before. The board was reset.",
        proof,
        "record with a new interpreter, as `hil record` does: reset_all_variables() skips resource variables",
    )


def _by_warm_up(evidence: Evidence, seen: Levels, whose: str) -> str | None:
    """Looks for the windows that ran before the first."""
    if not is_varied(seen):
        return None
    for words, earlier in _warm_ups(evidence):
        outputs = evidence.reference.outputs(np.vstack([earlier, evidence.inputs]))
        if np.array_equal(outputs[len(earlier) :], seen):
            return f"after {words}, an interpreter gives all {seen.nbytes:,} bytes of the {whose} outputs"
    return None


def _warm_ups(evidence: Evidence) -> Iterator[tuple[str, Levels]]:
    first, whole = evidence.inputs[:1], evidence.case.model.int8_windows
    assert whole is not None
    assert evidence.quantizer is not None
    usual = {
        "a window of zero bytes": np.zeros_like(first),
        "a window of real zeros": to_levels(evidence.quantizer.zero_point[np.newaxis], first.dtype),
        "the first window": first,
    }
    for count in range(1, _MOST_WARM_UPS + 1):
        for words, window in usual.items():
            yield words if count == 1 else f"{words} {count} times", window.repeat(count, axis=0)
    yield "the whole sequence", whole


def _by_second_pass(evidence: Evidence) -> str | None:
    """Sends the windows again.

    The first state loses its effect over time, so if only that is wrong, they are then right.
    """
    if evidence.suspects[0] > 0:  # a start that shows only later cannot be told from a fault that comes later
        return None
    count = len(evidence.inputs)
    passes = 1 + math.ceil(_WINDOWS_TO_FORGET / count)
    right = evidence.reference.outputs(np.tile(evidence.inputs, (passes, 1)))
    if not is_varied(right[-count:]):
        return None
    for _ in range(2):  # an intermittent fault could look like this once
        actual = evidence.experiments.repeat(evidence.model.name, np.tile(evidence.sent, (passes, 1))).outputs
        wrong = differing(actual, right)
        if not len(wrong) or wrong[0] > 0 or wrong[-1] >= len(right) - count:
            return None
    return (
        f"when {count} windows are sent {passes} times over, the board is wrong from its restart to window "
        f"{wrong[-1]}, and exact in all {len(right) - 1 - wrong[-1]} after that"
    )


CAUSE = Cause("state-left", 24, prove)

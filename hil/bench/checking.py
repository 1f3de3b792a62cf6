"""Judging what a kernel returned."""

from collections.abc import Sequence

import numpy as np

from hil.bench.problems import Problem
from hil.bench.source import CHECK_FAILED, STATUS_BYTES
from hil.link.batch import Batch
from hil.link.checks import registers_in


def what_is_wrong(problem: Problem, batches: Sequence[Batch]) -> str | None:
    returned = np.concatenate([batch.outputs for batch in batches])
    status = int(np.bitwise_or.reduce(returned[:, :STATUS_BYTES].copy().view("<u4"), axis=None))
    if changed := registers_in(status):
        return f"It changes {', '.join(changed)}, which a function must preserve."
    if status & CHECK_FAILED:
        return "Its check function returned 0."
    if any(batch.overwriting_window is not None for batch in batches):
        return "It writes outside its buffers: past the end of its output, or before its input."
    return _mismatch(problem, returned[:, STATUS_BYTES:].tobytes())


def _mismatch(problem: Problem, returned: bytes) -> str | None:
    expected = problem.expected
    if returned == expected.tobytes():
        return None
    actual = np.frombuffer(returned, expected.dtype).reshape(expected.shape)
    bits = f"u{expected.itemsize}"  # so that a float's sign of zero counts too
    differs = actual.view(bits) != expected.view(bits)
    row, column = np.argwhere(differs)[0]
    text = (
        f"{differs.sum():,} of {differs.size:,} outputs differ. The first is output {column} for "
        f"{problem.describe_input(row)}: expected {expected[row, column]}, got {actual[row, column]}."
    )
    if problem.otherwise_rounded is not None and np.array_equal(actual, problem.otherwise_rounded):
        text += " It is exact under the other --rounding."
    return text

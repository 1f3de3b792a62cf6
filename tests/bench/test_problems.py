"""The data must be able to expose a wrong kernel."""

import numpy as np
import pytest

from hil.bench.problems import int8_problem
from hil.bench.shapes import family_of
from hil.model.arithmetic import fused_range


@pytest.mark.parametrize("shape", [(64, 16), (7, 5, 3, 3, 5), (8, 8, 16, 3)])
def test_outputs_reach_both_bounds_and_few_hide_behind_them(shape):
    problem = int8_problem(family_of(shape), shape, "single")
    low, high = fused_range(problem.op)
    assert -128 < low == problem.expected.min()
    assert 127 > high == problem.expected.max()
    assert np.isin(problem.expected, (low, high)).mean() < 0.1


def test_inputs_and_weights_are_extreme_as_well_as_random():
    problem = int8_problem("dense", (64, 16), "single")
    assert {(-128,), (127,)} <= {tuple(set(row)) for row in problem.inputs.tolist()}
    assert {(-127,), (127,)} <= {tuple(set(row)) for row in problem.op.inputs[1].values.tolist()}
    assert problem.op.source.zero_point != 0


@pytest.mark.parametrize("shape", [(4, 4), (64, 16), (640, 128)])
def test_the_inputs_tell_the_two_roundings_apart(shape):
    once, twice = int8_problem("dense", shape, "single"), int8_problem("dense", shape, "double")
    assert np.abs(once.expected.astype(int) - twice.expected).max() == 1

import numpy as np
import pytest

from hil.model.classes import ClassRule, class_count
from hil.model.graph import Tensor


def rule_of(scale, zero_point, size=1):
    return ClassRule.for_levels([Tensor(0, "", (1, size), "int8", (scale,), (zero_point,))])


@pytest.mark.parametrize(
    ("scale", "zero_point", "highest"),
    [(1 / 256, -128, 0), (0.1, 20, 20), (1 / 128, 0, 0), (0.0045, -120, -9)],
    ids=["sigmoid", "logit", "tanh", "linear output trained on 0 and 1"],
)
def test_a_single_output_is_a_binary_classifier(scale, zero_point, highest):
    rule = rule_of(scale, zero_point)
    assert rule.highest_of_class_0 == highest
    levels = np.array([[-128], [highest], [highest + 1], [127]], np.int8)
    assert rule.classes(levels).tolist() == [0, 0, 1, 1]
    assert class_count(1) == 2


def test_both_classes_are_right_exactly_on_the_threshold():
    levels, rule = np.array([[-1], [0], [1]], np.int8), rule_of(1 / 256, -128)
    right = [rule.accepts(levels, np.full(3, answer)).tolist() for answer in (0, 1, 2)]
    assert right == [[True, True, False], [False, True, True], [False] * 3]


def test_any_of_the_largest_outputs_is_right():
    outputs, rule = np.tile(np.array([5, -3, 5], np.int8), (5, 1)), rule_of(0.1, 0, 3)
    assert rule.classes(outputs).tolist() == [0] * 5
    assert rule.accepts(outputs, np.array([0, 1, 2, 3, -1])).tolist() == [True, False, True, False, False]


def test_a_single_output_of_unknown_quantization_may_be_of_either_class():
    levels = np.full((3, 1), 90, np.int8)
    assert ClassRule.for_levels(()).accepts(levels, np.arange(3)).tolist() == [True, True, False]

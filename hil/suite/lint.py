"""Warns of suites whose pass would prove little. It reads only the suite, and needs no board."""

from collections.abc import Iterator

import numpy as np

from hil.model.levels import at_the_ends, level_range
from hil.suite.suite import SuiteModel

_MOST_WINDOWS = 2000
_LEAST_WINDOWS_FOR_CLASSES = 8
_SATURATED_INPUTS = 0.05
_SATURATED_OUTPUTS = 0.9
_OUTPUTS_LISTED = 8
_CHECK_INPUTS = (
    "Check that the inputs are normalized as in training and quantized with the model's scale and zero point."
)


def weaknesses(whole: SuiteModel) -> Iterator[str]:
    model = whole.select(slice(None, None, 1 + whole.count // _MOST_WINDOWS))
    if whole.has_state and whole.count == 1:
        yield f"Model {model.name} has state, and one window cannot show that it is kept. Send more."
    if whole.count > 1 and (whole.outputs == whole.outputs[0]).all():
        yield (
            f"Model {model.name} gives the same outputs for every window ({_listed(model)}), so firmware "
            f"that ignores its input would pass. {_CHECK_INPUTS}"
        )
    elif (only := _only_class(whole)) is not None:
        yield f"Model {model.name} gives class {only} for every window. {_CHECK_INPUTS}"
    if (share := _saturated_inputs(model)) > _SATURATED_INPUTS:
        yield (
            f"{share:.0%} of the inputs of model {model.name} saturate in many windows, so a strong "
            "signal looks like a very strong one. Check their units, and calibrate on all classes and modes."
        )
    if (share := at_the_ends(model.outputs).mean()) > _SATURATED_OUTPUTS and not _is_varied(model):
        low, high = level_range(model.outputs.dtype)
        yield (
            f"{share:.0%} of the outputs of model {model.name} are saturated at {low} or {high}, which hides "
            "small errors, so this test proves little. Add windows that lie between the classes."
        )


def _listed(model: SuiteModel) -> str:
    values = model.outputs[0]
    if (values == values[0]).all():
        return f"all {values[0]}"
    listed = ", ".join(map(str, values[:_OUTPUTS_LISTED]))
    return listed if len(values) <= _OUTPUTS_LISTED else f"{listed}..."


def _only_class(model: SuiteModel) -> int | None:
    """The class of every window, unless the labels expect just that.

    A single output without labels may be a measurement, for which one class means nothing.
    """
    if model.count < _LEAST_WINDOWS_FOR_CLASSES or (model.output_size == 1 and model.labels is None):
        return None
    first, *others = np.unique(model.class_rule.classes(model.outputs)).tolist()
    if others or (model.labels is not None and (model.labels == first).all()):
        return None
    return int(first)


def _is_varied(model: SuiteModel) -> bool:
    """A softmax over many classes is mostly -128, and still tells much through the few that are not."""
    return bool((~at_the_ends(model.outputs)).any(axis=1).mean() > 0.5)


def _saturated_inputs(model: SuiteModel) -> float:
    """Measures saturation in the window a third of the way from the worst, to ignore a few boundary
    windows.
    """
    if model.int8_windows is None:
        return 0.0
    if model.quantizer and model.float_windows is not None:
        step = np.abs(
            model.quantizer.dequantize(np.ones(model.input_size))
            - model.quantizer.dequantize(np.zeros(model.input_size))
        )
        clipped = np.abs(model.quantizer.dequantize(model.int8_windows) - model.float_windows) > step
    else:
        low, high = level_range(model.int8_windows.dtype)
        # Where the least level is real zero, as in images, it is a value like any other.
        floor_is_zero = model.quantizer is not None and bool((model.quantizer.zero_point == low).all())
        clipped = np.isin(model.int8_windows, (high,) if floor_is_zero else (low, high))
    return float(np.quantile(clipped.mean(axis=1), 2 / 3, method="lower"))

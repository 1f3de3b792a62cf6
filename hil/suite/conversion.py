"""From a float model to a full-int8 .tflite, and what that costs in accuracy."""

import re
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hil.errors import InputError
from hil.model.classes import ClassRule, real_threshold
from hil.model.graph import Shape
from hil.model.quantize import real_outputs
from hil.suite.quiet import quiet
from hil.suite.suite import FloatArray, SuiteModel

_LOCATION = re.compile(r"^.*error: (?:loc\(.*\): )?")
_GIST_CHARACTERS = 300


class FloatModel(ABC):
    """A trained model with one input and one output. Shapes are those of one window, without the batch."""

    input_shape: Shape
    output_shape: Shape
    notes: tuple[str, ...] = ()  # how it was changed to be converted

    @abstractmethod
    def run(self, windows: FloatArray) -> FloatArray:
        """The float outputs, one flat row for each flat window."""

    @abstractmethod
    def _convert(self, batches: FloatArray, per_channel: bool) -> bytes:
        """Calls the converter, which calibrates on these batches of one window."""

    def to_int8(self, calibration: FloatArray, *, per_channel: bool) -> bytes:
        """Every operator and both edges are int8, or the converter refuses."""
        with quiet():
            try:
                return self._convert(calibration.reshape(-1, 1, *self.input_shape), per_channel)
            except Exception as error:  # the converter's errors share no base class
                raise InputError(
                    f"TensorFlow cannot convert the model to full int8: {gist(error)}",
                    "Replace that layer with one that has an int8 operator, or leave it out of the model.",
                ) from None


def as_dataset(batches: FloatArray) -> Iterator[list[FloatArray]]:
    """In the form of the converter's representative dataset."""
    return ([batch] for batch in batches)


@dataclass(frozen=True)
class Cost:
    """Counts of windows, apart from `saturated` and `values`, which count single inputs."""

    windows: int
    float_correct: int | None
    int8_correct: int | None
    same_class: int
    saturated: int
    values: int
    largest_error: float  # between a float output and the dequantized int8 one


def measure_cost(model: FloatModel, recorded: SuiteModel) -> Cost:
    """Compares the float model with the int8 outputs recorded for the same float windows."""
    windows, quantizer, labels = recorded.float_windows, recorded.quantizer, recorded.labels
    assert windows is not None
    assert quantizer is not None
    assert recorded.graph is not None
    normalized = windows if quantizer.mean is None else windows - quantizer.mean
    normalized = normalized if quantizer.deviation is None else normalized / quantizer.deviation
    exact, rounded = model.run(normalized), real_outputs(recorded.graph, recorded.outputs)
    in_float = ClassRule(real_threshold(recorded.graph.outputs[0].real_range[0])).classes(exact)
    in_int8 = recorded.class_rule.classes(recorded.outputs)
    return Cost(
        windows=len(windows),
        float_correct=None if labels is None else int((in_float == labels).sum()),
        int8_correct=None if labels is None else int((in_int8 == labels).sum()),
        same_class=int((in_float == in_int8).sum()),
        saturated=quantizer.saturated(windows),
        values=windows.size,
        largest_error=float(np.abs(exact - rounded).max()),
    )


def gist(error: Exception) -> str:
    """The part that says what is wrong. TensorFlow's messages can hold a whole stack and a whole model."""
    text = str(error).strip() or type(error).__name__
    if lacking := re.findall(r"'tf\.(\w+)' op is neither a custom op nor a flex op", text):
        return f"TFLite has no operator for {', '.join(dict.fromkeys(lacking))}."
    # Keras puts the reason last. The converter puts it after a long source location.
    text = text.rpartition("Exception encountered: ")[2]
    reasons = [_LOCATION.sub("", line) for line in text.splitlines() if "error: " in line]
    return textwrap.shorten(
        reasons[0] if reasons else text.splitlines()[0], _GIST_CHARACTERS, placeholder="..."
    )

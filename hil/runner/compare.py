"""Compares what a board returns with what is stored, batch by batch."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.link.batch import Batch
from hil.model.classes import class_count
from hil.runner.results import Diagnosis, Difference, Mismatch
from hil.suite.suite import SuiteModel

MISMATCHES_KEPT = 5
_OUTPUTS_SHOWN = 12
_MOST_CLASSES = 1024  # a confusion matrix grows with their square


class Comparison:
    def __init__(self, model: SuiteModel) -> None:
        self.done = 0
        self.wrong_windows: list[int] = []
        self.mismatches: list[Mismatch] = []  # the first few
        self.overwriting_window: int | None = None  # the first that overwrote a guard
        self.same_class = 0
        self.wrong_classes: list[tuple[int, int]] = []  # each window whose outputs are right, and its class
        self.correct: int | None = None  # against the labels, if there are any
        self.batches: list[Batch] = []
        self._model = model

    @property
    def has_failed(self) -> bool:
        return bool(self.wrong_windows) or self.overwriting_window is not None

    def add(self, batch: Batch) -> None:
        stored = self._model.select(slice(self.done, self.done + len(batch.outputs)))
        steps = batch.outputs if batch.steps is None else batch.steps
        wrong_output = (steps != stored.outputs).any(axis=1)
        wrong_input = np.zeros_like(wrong_output)
        if batch.quantized is not None and stored.int8_windows is not None:
            wrong_input = (batch.quantized != stored.int8_windows).any(axis=1)
        rows = np.flatnonzero(wrong_output | wrong_input).tolist()
        self.wrong_windows += [self.done + row for row in rows]
        for row in rows[: MISMATCHES_KEPT - len(self.mismatches)]:
            if batch.quantized is not None and stored.int8_windows is not None and wrong_input[row]:
                values = tuple(stored.int8_windows[row].tolist()), tuple(batch.quantized[row].tolist())
                self.mismatches.append(Mismatch(self.done + row, "quantized input", *values))
            else:
                expected, actual = (
                    tuple(stored.outputs[row].tolist()),
                    tuple(map(_shown, steps[row].tolist())),
                )
                result = None if batch.results is None or batch.results[row] >= 0 else int(batch.results[row])
                self.mismatches.append(Mismatch(self.done + row, "output", expected, actual, result))
        if self.overwriting_window is None and batch.overwriting_window is not None:
            self.overwriting_window = self.done + batch.overwriting_window
        right_class = stored.class_rule.accepts(stored.outputs, batch.classes)
        self.same_class += int(right_class.sum())
        rows = np.flatnonzero(~right_class & ~wrong_output).tolist()
        self.wrong_classes += [(self.done + row, int(batch.classes[row])) for row in rows]
        if stored.labels is not None:
            self.correct = (self.correct or 0) + int((batch.classes == stored.labels).sum())
        self.done += len(batch.outputs)
        self.batches.append(replace(batch, quantized=None))  # the echoed inputs are by far the largest part

    def difference(self) -> Difference | None:
        """None if every window is exact. An output that is no number counts as its entry in `outputs`."""
        outputs, steps = self.column("outputs"), self.column("steps")
        if outputs is None or not self.wrong_windows:
            return None
        actual = outputs if steps is None else np.where(np.isfinite(steps), steps, outputs)
        errors = np.abs(actual.astype(np.float64) - self._model.outputs[: self.done])
        return Difference(
            _shown(float(errors.max())), float(errors.mean()), float(np.sqrt((errors**2).mean()))
        )

    def class_diagnosis(self) -> Diagnosis | None:
        """Says so if a window has the right outputs and the wrong class."""
        if not self.wrong_classes:
            return None
        window, returned = self.wrong_classes[0]
        outputs = self._model.outputs[window : window + 1]
        shown = outputs[0, :_OUTPUTS_SHOWN].tolist()
        listed = ", ".join(map(str, shown)) + (", ..." if outputs.size > len(shown) else "")
        lines = [
            f"The outputs are right, but the class is wrong in {len(self.wrong_classes):,} of "
            f"{self.done:,} windows.",
            f"Proof: window {window} has the outputs [{listed}], which is class "
            f"{self._model.class_rule.classes(outputs)[0]}, and the code returned {returned}.",
            "Cure: return the index of the largest output, from 0. Compare all outputs, as signed values.",
        ]
        return Diagnosis("class", None, "\n".join(lines))

    def confusion(self) -> list[list[int]] | None:
        """Rows are labels, and columns the board's classes. A class that the model lacks is in no column."""
        if not (found := self._labels_and_classes()):
            return None
        labels, classes, count = found
        exists = (classes >= 0) & (classes < count)
        cells = np.bincount(labels[exists] * count + classes[exists], minlength=count * count)
        return [row.tolist() for row in cells.reshape(count, count)]

    def recall(self) -> list[float | None] | None:
        """For each label, the share of its windows to which the board gives that class."""
        if not (found := self._labels_and_classes()):
            return None
        labels, classes, count = found
        right, total = (np.bincount(each, minlength=count) for each in (labels[labels == classes], labels))
        return [int(part) / int(whole) if whole else None for part, whole in zip(right, total, strict=True)]

    def _labels_and_classes(self) -> tuple[NDArray[Any], NDArray[Any], int] | None:
        """Of the windows so far, with the number of classes. A header's labels may name others, too."""
        classes, count = self.column("classes"), class_count(self._model.output_size)
        if self._model.labels is None or classes is None or count > _MOST_CLASSES:
            return None
        labels = self._model.labels[: self.done]
        exists = (labels >= 0) & (labels < count)
        return labels[exists], classes[exists], count

    def column(self, name: str) -> NDArray[Any] | None:
        """A field of Batch over all windows so far. None if there are none, or if any batch lacks it."""
        parts = [getattr(batch, name) for batch in self.batches]
        return np.concatenate(parts) if parts and all(part is not None for part in parts) else None


def _shown(steps: float) -> float:
    """A whole number as an int, and any other with enough digits to show that it is not whole."""
    return int(steps) if float(steps).is_integer() and abs(steps) < 2**32 else float(f"{steps:.8g}")

"""Comparing what a board returns with what is stored, batch by batch."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.link.batch import Batch
from hil.runner.results import Cycles, Mismatch, Run
from hil.suite.suite import SuiteModel

MISMATCHES_KEPT = 5


class Tally:
    def __init__(self, model: SuiteModel) -> None:
        self.done = 0
        self.payload_bytes = 0
        self._model = model
        self._batches: list[Batch] = []
        self._wrong: list[int] = []
        self._mismatches: list[Mismatch] = []
        self._overwriting: int | None = None

    @property
    def is_sound(self) -> bool:
        return not self._wrong and self._overwriting is None

    def add(self, batch: Batch) -> None:
        stored = self._model.select(slice(self.done, self.done + len(batch.outputs)))
        wrong_output = (batch.outputs != stored.outputs).any(axis=1)
        wrong_input = np.zeros_like(wrong_output)
        if batch.quantized is not None and stored.int8_windows is not None:
            wrong_input = (batch.quantized != stored.int8_windows).any(axis=1)
        rows = np.flatnonzero(wrong_output | wrong_input).tolist()
        self._wrong += [self.done + row for row in rows]
        for row in rows[: MISMATCHES_KEPT - len(self._mismatches)]:
            if batch.quantized is not None and stored.int8_windows is not None and wrong_input[row]:
                values = tuple(stored.int8_windows[row].tolist()), tuple(batch.quantized[row].tolist())
                self._mismatches.append(Mismatch(self.done + row, "quantized input", *values))
            else:
                values = tuple(stored.outputs[row].tolist()), tuple(batch.outputs[row].tolist())
                self._mismatches.append(Mismatch(self.done + row, "output", *values))
        if self._overwriting is None and batch.overwriting_window is not None:
            self._overwriting = self.done + batch.overwriting_window
        self.done += len(batch.outputs)
        self.payload_bytes += batch.payload_bytes
        # The echoed inputs are by far the largest part, and have served their purpose.
        self._batches.append(replace(batch, quantized=None))

    def into(self, run: Run) -> Run:
        """The run, with all that has come back so far."""
        if not self._batches:
            return run
        stored = self._model.select(slice(self.done))
        classes = np.concatenate([batch.classes for batch in self._batches])
        return replace(
            run,
            outputs=np.concatenate([batch.outputs for batch in self._batches]),
            wrong_windows=tuple(self._wrong),
            mismatches=tuple(self._mismatches),
            same_class=int((classes == stored.outputs.argmax(axis=1)).sum()),
            correct=None if stored.labels is None else int((classes == stored.labels).sum()),
            overwriting_window=self._overwriting,
            cycles=_summary([batch.cycles for batch in self._batches], run),
            quantize_cycles=_summary([batch.quantize_cycles for batch in self._batches], run),
            stack_used=self._batches[-1].stack_used,
        )


def _summary(parts: list[NDArray[Any] | None], run: Run) -> Cycles | None:
    counted = [part for part in parts if part is not None]
    return Cycles.of(np.concatenate(counted), run.slot) if len(counted) == len(parts) else None

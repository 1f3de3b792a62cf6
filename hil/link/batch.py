"""A batch of windows and its results: the host's side of firmware/harness/batch.c."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.link.messages import Command, Reply, Request
from hil.model.levels import Levels, are_levels
from hil.spec import Form

Windows = NDArray[Any]  # [count, input size], levels or float32

_WORD = 4


@dataclass(frozen=True)
class Entry:
    """One of the image's hil_models."""

    index: int
    input_size: int
    output_size: int
    cycle_budget: int  # a window that takes longer hangs
    opaque: bool = False  # only `classify` is there: no stages, and no quantized input to echo
    input_dtype: str = "int8"
    output_dtype: str = "int8"
    has_state: bool = False

    def request_bytes(self, form: Form) -> int:
        return self.input_size * (_WORD if form == "float" else np.dtype(self.input_dtype).itemsize)

    def reply_bytes(self, form: Form) -> int:
        return sum(np.dtype(kind).itemsize * size for kind, size in self.columns(form).values())

    def columns(self, form: Form) -> dict[str, tuple[str, int]]:
        """The results in their order in RAM, each as its type and its values per window."""
        staged = form == "float" and not self.opaque
        return {
            "classes": ("<i4", 1),
            "cycles": ("<u4", 1),
            "quantize_cycles": ("<u4", int(staged)),
            "outputs": (self.output_dtype, self.output_size),
            "quantized": (self.input_dtype, self.input_size * staged),
        }


@dataclass(frozen=True)
class Batch:
    outputs: Levels
    classes: NDArray[np.int32]
    cycles: NDArray[np.uint32] | None  # None when the counter is dead
    payload_bytes: int
    quantize_cycles: NDArray[np.uint32] | None = None
    quantized: Levels | None = None  # the input as the device quantized it
    overwriting_window: int | None = None
    stack_used: int | None = None
    instructions: NDArray[np.uint32] | None = None  # only a virtual board counts them
    counter_disturbed: bool = False  # the code wrote or stopped the counter, so there are no cycles
    steps: NDArray[Any] | None = None  # the outputs before they were rounded to levels and clamped
    results: NDArray[np.int32] | None = None  # what a user's function returned, if that can be negative


def form_of(windows: Windows) -> Form:
    return "int8" if are_levels(windows) else "float"


def as_bytes(windows: Windows) -> bytes:
    return (windows if are_levels(windows) else windows.astype("<f4", copy=False)).tobytes()


def run_request(entry: Entry, windows: Windows, fill: int, watch_counter: bool = False) -> Request:
    form = form_of(windows)
    command = Command.INT8 if form == "int8" else Command.FLOAT
    count = len(windows)
    result_bytes = count * entry.reply_bytes(form)
    return Request(command, as_bytes(windows), count, result_bytes, entry.index, int(watch_counter), fill)


def layers_request(entry: Entry, windows: Levels, layers: int, fill: int) -> Request:
    count = len(windows)
    return Request(
        Command.LAYERS, windows.tobytes(), count, count * layers * _WORD, entry.index, layers, fill
    )


def step_request(entry: Entry, layer: int, fill: int) -> Request:
    return Request(Command.STEP, bytes(_WORD), 1, 0, entry.index, layer, fill)


def decode_batch(entry: Entry, windows: Windows, reply: Reply) -> Batch:
    count, offset = len(windows), 0
    columns: dict[str, NDArray[Any]] = {}
    for name, (kind, size) in entry.columns(form_of(windows)).items():
        columns[name] = np.frombuffer(reply.results, kind, count * size, offset).reshape(count, size).copy()
        offset += columns[name].nbytes
    staged = columns["quantized"].size > 0
    return Batch(
        outputs=columns["outputs"],
        classes=columns["classes"].ravel(),
        cycles=columns["cycles"].ravel() if reply.counter_runs else None,
        payload_bytes=count * entry.request_bytes(form_of(windows)) + len(reply.results),
        quantize_cycles=columns["quantize_cycles"].ravel() if staged and reply.counter_runs else None,
        quantized=columns["quantized"] if staged else None,
        overwriting_window=reply.overwriting_window,
        stack_used=reply.stack_used,
        counter_disturbed=reply.counter_disturbed,
    )

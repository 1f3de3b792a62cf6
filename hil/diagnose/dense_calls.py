"""Watches the calls of the dense kernel in code with no layers to step through, as in a user's infer119.c.

It uses breakpoints, so the image that failed is not changed.
"""

import contextlib
import struct
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from hil.elf.file import Elf
from hil.link.batch import Windows
from hil.link.breakpoints import Breakpoints
from hil.model.arithmetic import round_once, round_twice
from hil.model.levels import Levels
from hil.probe.connection import Device
from hil.runtime.harness_session import HarnessSession

DENSE_KERNEL = "arm_fully_connected_per_channel_s8"
_MOST_CALLS = 16
_MOST_WEIGHTS = 1 << 20


@dataclass(frozen=True)
class DenseCall:
    """The arguments of one call, and the output that it left."""

    input: Levels
    weights: Levels  # one row per output channel
    bias: NDArray[np.int32]
    multipliers: NDArray[np.int32]
    shifts: NDArray[np.int32]
    input_offset: int
    output_offset: int
    output_range: tuple[int, int]
    batches: int
    writes_over_input: bool
    output: Levels

    def follows_from_its_arguments(self) -> bool:
        """Whether a right kernel gives this output for these arguments, under either rounding."""
        sums = self.weights.astype(np.int64) @ (self.input.astype(np.int64) + self.input_offset) + self.bias
        low, high = self.output_range
        return any(
            np.array_equal(np.minimum(np.maximum(levels, low), high).astype(np.int8), self.output)
            for rescale in (round_once, round_twice)
            for levels in [rescale(sums, self.multipliers, self.shifts) + self.output_offset]
        )


def watch_dense_calls(session: HarnessSession, model: str, window: Windows) -> tuple[list[DenseCall], Levels]:
    """Runs one window. Returns the calls that it made, and its outputs."""
    kernel = Elf(session.runtime.image.elf).symbol(DENSE_KERNEL)
    device = session.device
    calls: list[DenseCall] = []

    def entered() -> None:
        arguments, output_at = _read_arguments(device)
        if arguments:
            breakpoints.once_at(device.read_register("lr") & ~1, partial(returned, arguments, output_at))

    def returned(arguments: dict[str, Any], output_at: int) -> None:
        calls.append(DenseCall(**arguments, output=_array(device, output_at, len(arguments["bias"]), "i1")))
        if kernel and len(calls) < _MOST_CALLS:
            breakpoints.once_at(kernel.address, entered)

    session.conditions()  # any reset comes before the breakpoint is set
    with contextlib.closing(Breakpoints(device)) as breakpoints:
        if kernel:
            breakpoints.once_at(kernel.address, entered)
        return calls, session.run_watched(model, window[np.newaxis], breakpoints).outputs[0]


def _read_arguments(device: Device) -> tuple[dict[str, Any], int]:
    """At the kernel's entry: the fields of a DenseCall, if its sizes are valid, and its output's address."""

    def words(address: int, count: int, kind: str = "i") -> tuple[int, ...]:
        return struct.unpack(f"<{count}{kind}", device.read(address, 4 * count))

    input_at, filter_dims, weights_at, _, bias_at, output_dims, output_at = words(
        device.read_register("sp"), 7, "I"
    )
    input_offset, _, output_offset, low, high = words(device.read_register("r1"), 5)
    multipliers_at, shifts_at = words(device.read_register("r2"), 2, "I")
    depth, channels = words(filter_dims, 4)[0], words(output_dims, 4)[3]  # n of (n, h, w, c), and c
    input_dims = device.read_register("r3")
    has_input_dims = any(input_dims in ram for ram in device.slot.board.chip.rams)
    if min(depth, channels) < 1 or depth * channels > _MOST_WEIGHTS:
        return {}, output_at
    return {
        "input": _array(device, input_at, depth, "i1"),
        "weights": _array(device, weights_at, channels * depth, "i1").reshape(channels, depth),
        "bias": _array(device, bias_at, channels, "<i4") if bias_at else np.zeros(channels, np.int32),
        "multipliers": _array(device, multipliers_at, channels, "<i4"),
        "shifts": _array(device, shifts_at, channels, "<i4"),
        "input_offset": input_offset,
        "output_offset": output_offset,
        "output_range": (low, high),
        "batches": words(input_dims, 1)[0] if has_input_dims else 1,
        "writes_over_input": input_at < output_at + channels and output_at < input_at + depth,
    }, output_at


def _array(device: Device, address: int, count: int, kind: str) -> NDArray[Any]:
    return np.frombuffer(device.read(address, count * np.dtype(kind).itemsize), kind)

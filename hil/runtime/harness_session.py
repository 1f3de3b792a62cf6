"""A session with hil's harness: whole windows, or one layer at a time."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from hil.elf.file import Elf
from hil.link import batch as batches
from hil.link.batch import Batch, Windows
from hil.link.breakpoints import Breakpoints
from hil.link.checks import CheckedPass, check_request, decode_checked_pass, pattern_request
from hil.link.harness import GUARD_BYTES, Harness
from hil.link.messages import Progress, Reply, Request
from hil.link.watch import CoreStopped
from hil.model.levels import Levels
from hil.probe.connection import Device
from hil.runtime.checks import Checker
from hil.runtime.session import (
    DEFAULT_FILL,
    Checks,
    Conditions,
    LayerCycles,
    Session,
    Traffic,
    with_remainder,
)
from hil.spec import Form, LinkName
from hil.suite.suite import SuiteModel

if TYPE_CHECKING:
    from hil.runtime.harness import HarnessRuntime

# The first batch is short: it shows how long a window takes.
_FIRST_BATCH_WINDOWS = 32
_FIRST_BATCH_MACS = 2_000_000
_PROFILE_WINDOWS = 1000
_CHECK_CYCLES_PER_BYTE = 32  # of the arena, which the checked pass fills and reads around each layer


def _instructions(counter_reads: list[list[int]], batch: Batch, watched: bool) -> NDArray[np.uint32] | None:
    """The instructions of each window, between the same reads of the counter as its cycles (stopwatch.c)."""
    by_window = counter_reads[-len(batch.outputs) :]
    if watched:  # the watch reads the counter before and after the timed part
        by_window = [[*reads[:6], *reads[7:-1]] for reads in by_window]
    staged = batch.quantize_cycles is not None
    if len(by_window) < len(batch.outputs) or any(len(reads) < (10 if staged else 8) for reads in by_window):
        return None
    counts = []
    for reads in by_window:
        read_cost, timed = reads[4] - reads[3], reads[6:]  # stopwatch_restart makes the first six
        spans = (timed[1] - timed[0], timed[-1] - timed[2]) if staged else (timed[-1] - timed[0],)
        counts.append(sum(span - read_cost for span in spans))
    return np.array(counts, np.uint32)


class HarnessSession(Session):
    """A position counts the model's layers, which leave out the operators that need no code."""

    def __init__(self, device: Device, runtime: HarnessRuntime, baud: int | None = None) -> None:
        super().__init__(device, (name for name, each in runtime.models.items() if each.entry.has_state))
        self.runtime = runtime
        self._harness = Harness(device, Elf(runtime.image.elf), runtime.image.image_id, baud)
        # Timing code that is left in may act only on every nth call, which the checked pass may not reach.
        self._watches_counter = (
            runtime.times_whole_calls
            and not runtime.image.is_all_ours
            and device.slot.board.chip.core.has_cycle_counter
        )

    def restart(self) -> None:
        """Makes the next request start from a reset."""
        self._harness.restart()

    def close(self) -> None:
        self._harness.close()

    def traffic(self) -> Traffic:
        device = super().traffic()
        retries = device.retries + self._harness.retries
        return Traffic(device.probe_round_trips, self._harness.wire_bytes, retries=retries)

    def check(self, work: Mapping[str, Windows], on_batch: Callable[[], None] = lambda: None) -> Checks:
        try:
            return Checker(self, work, on_batch).run()
        finally:
            self.restart()
            self.reset_state()

    def checked_passes(
        self, model: str, windows: Windows, breakpoints: Breakpoints | None = None
    ) -> Iterator[CheckedPass]:
        """Runs the windows untimed and layer by layer, and gives what was found in each batch.

        They follow those already sent, so call `reset_state` first.
        """
        entry = self.runtime.models[model].entry

        def send(part: Windows, first: int) -> CheckedPass:
            return decode_checked_pass(
                self._send_check(model, check_request(entry, part), breakpoints), first
            )

        return self._in_batches(model, windows, send)

    def pattern_pass(self, model: str) -> CheckedPass:
        request = pattern_request(self.runtime.models[model].entry)
        reply = self._retrying(self._send_check, model, request)
        self._discard_state()
        return decode_checked_pass(reply, None)

    def progress(self) -> Progress:
        return self._harness.progress()

    def describe_overrun(self, address: int) -> str:
        return self._harness.describe_overrun(address)

    def time_layers(
        self, model: SuiteModel, windows: Windows, whole: int, quantize: int | None
    ) -> tuple[LayerCycles, ...]:
        assert model.graph is not None
        assert model.int8_windows is not None
        medians = np.median(self.layer_cycles(model.name, model.int8_windows[:_PROFILE_WINDOWS]), axis=0)
        weights = {
            op.index: sum(tensor.data.nbytes for tensor in op.inputs if tensor.data is not None)
            for op in model.graph.operators
        }
        rows = [] if quantize is None else [LayerCycles("QUANTIZE_INPUT", None, "float32", 0, quantize)]
        rows += [
            LayerCycles(
                each.op, each.operator, each.kernel, each.macs, int(median), weights[each.operator], each.size
            )
            for each, median in zip(self.runtime.layers(model.name), medians, strict=True)
        ]
        # A layer that is timed alone is called from other code, which costs a few cycles more or less.
        return with_remainder(rows, whole, "calls between layers")

    def layer_cycles(self, model: str, windows: Levels, first: int | None = None) -> NDArray[np.uint32]:
        """The cycles of each layer, or of the first few, with one row per window."""
        layers = len(self.runtime.models[model].layers[:first])
        if not layers:
            return np.empty((len(windows), 0), np.uint32)
        size = min(self.runtime.capacity(model, "int8"), self.runtime.image.class_bytes // (4 * layers))
        entry = self.runtime.models[model].entry

        def send(part: Windows, _: int) -> Reply:
            return self._send(model, "memory", batches.layers_request(entry, part, layers, DEFAULT_FILL))

        self.reset_state()
        replies = [
            self._retrying(self._send_next, model, send, windows[start : start + size], start)
            for start in range(0, len(windows), size)
        ]
        return np.frombuffer(b"".join(reply.results for reply in replies), "<u4").reshape(-1, layers)

    def start_after(self, model: str, earlier: Levels) -> None:
        """Sets the windows that run first, so that a step through a window starts from the state that they
        leave.
        """
        self._sequences.clear()
        size = self._batch_limits(model, "int8")[1]
        for start in range(0, len(earlier), size):
            self._sequences.append(model, earlier[start : start + size])
        self._discard_state()

    def layer_outputs(self, model: str, window: Levels) -> tuple[list[Levels], int | None]:
        """Each layer's output for one window, and the first layer that overwrote a guard.

        The next window follows this one. After the other ways to step, it takes this one's place.
        """

        def attempt() -> tuple[list[Levels], int | None]:
            self._begin(model, window)
            outputs, overwriting = [], None
            for position, layer in enumerate(self.runtime.models[model].layers):
                reply = self._step(model, position)
                outputs.append(self._read(layer.offset, layer.size).view(layer.dtype))
                overwriting = reply.overwriting_layer if overwriting is None else overwriting
            self._sequences.append(model, window[np.newaxis])
            return outputs, overwriting

        return self._retrying(attempt)

    def layer_alone(self, model: str, position: int, operands: Mapping[int, Levels], fill: int) -> Levels:
        """A layer's output, from an arena that holds only the fill and the operands, at their offsets."""
        built, arena = self.runtime.models[model], Elf(self.runtime.image.elf).symbol("hil_guarded_arena")
        assert arena is not None

        def attempt() -> Levels:
            self._begin(model, np.full(built.entry.request_bytes("int8"), fill, np.uint8).view(np.int8), fill)
            for offset, values in operands.items():
                self.device.write(arena.address + GUARD_BYTES + offset, values.tobytes())
            self._step(model, position, fill)
            layer = built.layers[position]
            output = self._read(layer.offset, layer.size).view(layer.dtype)
            self._discard_state()
            return output

        return self._retrying(attempt)

    def watch(self, model: str, window: Levels, offset: int, size: int, during: range) -> list[Levels]:
        """A part of the arena after each of the layers at those positions."""

        def attempt() -> list[Levels]:
            self._begin(model, window)
            seen = []
            for position in range(during.stop):
                self._step(model, position)
                seen += [self._read(offset, size)] if position in during else []
            self._discard_state()
            return seen

        return self._retrying(attempt)

    def run_watched(self, model: str, windows: Windows, breakpoints: Breakpoints) -> Batch:
        """Runs one batch as usual, and acts at the breakpoints. It is not retried, as they would be gone."""
        entry = self.runtime.models[model].entry
        request = batches.run_request(entry, windows, DEFAULT_FILL)
        return batches.decode_batch(
            entry, windows, self._harness.send("memory", request, entry.cycle_budget, breakpoints)
        )

    def stopping_position(self, model: str, window: Levels) -> int | None:
        """The layer that faults or hangs."""

        def attempt() -> int | None:
            self._begin(model, window)
            try:
                for position in range(len(self.runtime.models[model].layers)):
                    self._step(model, position)
            except CoreStopped:
                return position
            finally:
                self._discard_state()
            return None

        return self._retrying(attempt)

    def _begin(self, model: str, window: Levels, fill: int = DEFAULT_FILL) -> None:
        entry = self.runtime.models[model].entry
        self._restore_state(model, lambda part, _: self._run(model, part, "memory", DEFAULT_FILL))
        self._send(model, "memory", batches.layers_request(entry, window[np.newaxis], 0, fill))

    def _step(self, model: str, position: int, fill: int = DEFAULT_FILL) -> Reply:
        entry = self.runtime.models[model].entry
        return self._send(model, "memory", batches.step_request(entry, position, fill))

    def _read(self, offset: int, size: int) -> Levels:
        return np.frombuffer(self._harness.read_arena(offset, size) if size else b"", np.int8)

    def _conditions(self, link: LinkName) -> Conditions:
        identity = self._harness.use(link)
        return Conditions(
            dev_id=self.device.identity.dev_id,
            rev_id=self.device.identity.rev_id,
            uid=identity.uid.hex(),
            clock_hz=identity.clock_hz,
            external_clock=identity.external_clock,
            wait_states=identity.wait_states,
            prefetch=identity.prefetch,
            caches=identity.caches,
            baud=self._harness.baud,
            stack_bytes=identity.stack_bytes,
            known_sequence_cycles=identity.known_sequence_cycles,
        )

    def _batch_limits(self, model: str, form: Form) -> tuple[int, int]:
        most = self.runtime.capacity(model, form)
        by_work = _FIRST_BATCH_MACS // max(1, self.runtime.models[model].macs)
        return max(1, min(most, _FIRST_BATCH_WINDOWS, by_work)), most

    def _run(self, model: str, windows: Windows, link: LinkName, fill: int) -> Batch:
        entry = self.runtime.models[model].entry
        watched = self._watches_counter
        batch = batches.decode_batch(
            entry, windows, self._send(model, link, batches.run_request(entry, windows, fill, watched))
        )
        return replace(batch, instructions=_instructions(self.device.take_counter_reads(), batch, watched))

    def _send_check(self, model: str, request: Request, breakpoints: Breakpoints | None = None) -> Reply:
        built = self.runtime.models[model]
        extra = _CHECK_CYCLES_PER_BYTE * self.runtime.image.sizes.arena * len(built.layers)
        return self._harness.send(
            "memory", request, min(built.entry.cycle_budget + extra, 2**31), breakpoints
        )

    def _send(self, model: str, link: LinkName, request: Request) -> Reply:
        entry = self.runtime.models[model].entry
        reply = self._harness.send(link, request, entry.cycle_budget)
        if entry.has_state:
            self._harness.raise_if_restarted()
        return reply

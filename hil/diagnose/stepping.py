"""A session that runs a model one layer at a time, and handles its tensors in between."""

from collections.abc import Mapping

import numpy as np

from hil.elf.file import Elf
from hil.link import batch as batches
from hil.link.messages import Reply
from hil.link.watch import CoreStopped
from hil.runner.session import DEFAULT_FILL, HarnessSession
from hil.suite.suite import Int8Array

_GUARD_BYTES = 32  # HIL_GUARD_BYTES


class SteppingSession(HarnessSession):
    """A position counts the model's layers, which leave out the operators that need no code."""

    def layer_outputs(self, model: str, window: Int8Array) -> tuple[list[Int8Array], int | None]:
        """Each layer's output for one window, and the first layer that overwrote a guard."""

        def attempt() -> tuple[list[Int8Array], int | None]:
            self._begin(model, window)
            outputs, overwriting = [], None
            for position, layer in enumerate(self.firmware.models[model].layers):
                reply = self._step(model, position)
                outputs.append(self._read(layer.offset, layer.size))
                overwriting = reply.overwriting_layer if overwriting is None else overwriting
            return outputs, overwriting

        return self._retrying(attempt)

    def layer_alone(
        self, model: str, position: int, operands: Mapping[int, Int8Array], fill: int
    ) -> Int8Array:
        """A layer's output, from an arena that holds only the fill and the operands, at their offsets."""
        built, arena = self.firmware.models[model], Elf(self.firmware.image.elf).symbol("hil_guarded_arena")
        assert arena is not None

        def attempt() -> Int8Array:
            self._begin(model, np.full(built.entry.input_size, fill, np.uint8).view(np.int8), fill)
            for offset, values in operands.items():
                self.device.write(arena.address + _GUARD_BYTES + offset, values.tobytes())
            self._step(model, position, fill)
            return self._read(built.layers[position].offset, built.layers[position].size)

        return self._retrying(attempt)

    def watch(self, model: str, window: Int8Array, offset: int, size: int, during: range) -> list[Int8Array]:
        """A part of the arena after each of the layers at those positions."""

        def attempt() -> list[Int8Array]:
            self._begin(model, window)
            seen = []
            for position in range(during.stop):
                self._step(model, position)
                seen += [self._read(offset, size)] if position in during else []
            return seen

        return self._retrying(attempt)

    def stopping_position(self, model: str, window: Int8Array) -> int | None:
        """The layer that faults or hangs."""
        self._begin(model, window)
        for position in range(len(self.firmware.models[model].layers)):
            try:
                self._step(model, position)
            except CoreStopped:
                return position
        return None

    def _begin(self, model: str, window: Int8Array, fill: int = DEFAULT_FILL) -> None:
        entry = self.firmware.models[model].entry
        self._send(model, "memory", batches.layers_request(entry, window[np.newaxis], 0, fill))

    def _step(self, model: str, position: int, fill: int = DEFAULT_FILL) -> Reply:
        entry = self.firmware.models[model].entry
        return self._send(model, "memory", batches.step_request(entry, position, fill))

    def _read(self, offset: int, size: int) -> Int8Array:
        return np.frombuffer(self._harness.read_arena(offset, size), np.int8)

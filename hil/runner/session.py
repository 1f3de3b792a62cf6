"""A flashed board that takes windows in batches, and carries on through link trouble."""

import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

from hil.elf.file import Elf
from hil.link import batch as batches
from hil.link.batch import Batch, Windows, form_of
from hil.link.harness import Harness
from hil.link.link import LinkError
from hil.link.messages import Reply, Request
from hil.link.watch import CoreStopped
from hil.probe.connection import Device
from hil.runner.firmware import Firmware
from hil.runner.results import Conditions, Traffic
from hil.spec import Form, LinkName

DEFAULT_FILL = 0xA5
_ATTEMPTS = 4
# A short first batch shows how long a window takes, and later ones are cut to a few seconds, so that
# progress shows and little is lost with the board.
_FIRST_BATCH_WINDOWS = 32
_FIRST_BATCH_MACS = 2_000_000
_BATCH_S = 5.0

T = TypeVar("T")


class Session(ABC):
    def __init__(self, device: Device) -> None:
        self.device = device
        self._restarts = 0

    @abstractmethod
    def _conditions(self, link: LinkName) -> Conditions: ...

    @abstractmethod
    def _batch_limits(self, model: str, form: Form) -> tuple[int, int]:
        """How many windows the first batch and any batch may hold."""

    @abstractmethod
    def _run(self, model: str, windows: Windows, link: LinkName, fill: int) -> Batch: ...

    def close(self) -> None:  # noqa: B027 - most sessions hold nothing but the device
        """Releases what the session itself opened."""

    def traffic(self) -> Traffic:
        """Totals since the device was connected, without the payload."""
        return Traffic(self.device.round_trips, retries=self.device.retries + self._restarts)

    def conditions(self, link: LinkName = "memory") -> Conditions:
        """Gets the link ready, and tells how the chip is set up."""
        return self._retrying(self._conditions, link)

    def stream(
        self, model: str, windows: Windows, link: LinkName = "memory", fill: int = DEFAULT_FILL
    ) -> Iterator[Batch]:
        size, most = self._batch_limits(model, form_of(windows))
        done = 0
        while done < len(windows):
            started = time.monotonic()
            try:
                batch = self._retrying(self._run, model, windows[done : done + size], link, fill)
            except CoreStopped as stop:
                stop.window += done
                raise
            done += len(batch.outputs)
            pace = max(time.monotonic() - started, 1e-3) / len(batch.outputs)
            size = max(1, min(most, int(_BATCH_S / pace)))
            yield batch

    def outputs(self, model: str, windows: Windows, fill: int = DEFAULT_FILL) -> NDArray[np.int8]:
        return np.concatenate([batch.outputs for batch in self.stream(model, windows, fill=fill)])

    def _retrying(self, action: Callable[..., T], *arguments: object) -> T:
        for _ in range(_ATTEMPTS - 1):
            try:
                return action(*arguments)
            except LinkError:
                self._restarts += 1
        return action(*arguments)


class HarnessSession(Session):
    """For a board that holds the firmware's image."""

    def __init__(self, device: Device, firmware: Firmware, baud: int | None = None) -> None:
        super().__init__(device)
        self.firmware = firmware
        self._harness = Harness(device, Elf(firmware.image.elf), firmware.image.image_id, baud)

    def close(self) -> None:
        self._harness.close()

    def traffic(self) -> Traffic:
        device = super().traffic()
        retries = device.retries + self._harness.retries
        return Traffic(device.probe_round_trips, self._harness.wire_bytes, retries=retries)

    def layer_cycles(
        self, model: str, windows: NDArray[np.int8], first: int | None = None
    ) -> NDArray[np.uint32]:
        """The cycles of each layer, or of the first few, a row a window."""
        layers = len(self.firmware.models[model].layers[:first])
        if not layers:
            return np.empty((len(windows), 0), np.uint32)
        size = min(self.firmware.capacity(model, "int8"), self.firmware.image.class_bytes // (4 * layers))
        replies = [
            self._run_layers(model, windows[start : start + size], layers)
            for start in range(0, len(windows), size)
        ]
        return np.frombuffer(b"".join(reply.results for reply in replies), "<u4").reshape(-1, layers)

    def _run_layers(self, model: str, windows: NDArray[np.int8], layers: int) -> Reply:
        request = batches.layers_request(self.firmware.models[model].entry, windows, layers, DEFAULT_FILL)
        return self._retrying(self._send, model, "memory", request)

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
        most = self.firmware.capacity(model, form)
        by_work = _FIRST_BATCH_MACS // max(1, self.firmware.models[model].macs)
        return max(1, min(most, _FIRST_BATCH_WINDOWS, by_work)), most

    def _run(self, model: str, windows: Windows, link: LinkName, fill: int) -> Batch:
        entry = self.firmware.models[model].entry
        return batches.decode_batch(
            entry, windows, self._send(model, link, batches.run_request(entry, windows, fill))
        )

    def _send(self, model: str, link: LinkName, request: Request) -> Reply:
        return self._harness.send(link, request, self.firmware.models[model].entry.cycle_budget)

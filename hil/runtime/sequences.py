"""What each model with state has been sent, so that its state can be made again after a reset."""

from collections.abc import Iterable, Sequence

from hil.errors import RigError
from hil.link.batch import Windows

# More than a suite can hold, so only a long series of calls through the Python API reaches it.
MAX_KEPT_BYTES = 1 << 30


class Sequences:
    """For each model with state, the batches since its state had its first values. It ignores others."""

    def __init__(self, stateful_models: Iterable[str]) -> None:
        self.models = frozenset(stateful_models)
        self._batches: dict[str, list[Windows]] = {}
        self._bytes: dict[str, int] = {}
        self._lost: set[str] = set()  # the models whose state on the board is not what their batches leave

    @property
    def has_begun(self) -> bool:
        return bool(self._batches)

    def clear(self) -> None:
        self._batches.clear()
        self._bytes.clear()
        self._lost.clear()

    def append(self, model: str, batch: Windows) -> None:
        if model not in self.models:
            return
        self._batches.setdefault(model, []).append(batch)
        self._bytes[model] = self._bytes.get(model, 0) + batch.nbytes
        if self._bytes[model] > MAX_KEPT_BYTES:
            self._batches[model].clear()

    def mark_all_lost(self) -> None:
        self._lost = set(self._batches)

    def mark_restored(self, model: str) -> None:
        self._lost.discard(model)

    def to_replay(self, model: str) -> Sequence[Windows]:
        """The batches that a board must run, after its reset, before the model can go on."""
        if model not in self._lost:
            return ()
        if self._bytes[model] > MAX_KEPT_BYTES:
            raise RigError(
                f"The board lost the state of model {model}, and hil keeps only {MAX_KEPT_BYTES >> 20:,} MiB "
                "of windows to send again.",
                "Call reset(), and begin a new sequence.",
            )
        return self._batches[model]

"""Comparing a bench with the JSON of an earlier one."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel, NonNegativeInt, PositiveInt, ValidationError

from hil.bench.results import BenchResult, Change, Measurement
from hil.bench.store import FORMAT, kernel_fields
from hil.errors import InputError
from hil.report.comparison import CycleBasis, changed_settings, describe_basis, most_allowed, why_untimed
from hil.report.fields import Fields, as_fields

MAX_BYTES = 64 * 2**20

_CURE = "Give a file that `hil bench --json` wrote."


class _Versioned(BaseModel):
    format: int


class _Cycles(BaseModel, extra="allow"):
    source: str
    median: NonNegativeInt
    model_version: PositiveInt | None = None


class _Kernel(BaseModel, extra="allow"):
    """What a baseline needs of each kernel in the file."""

    board: str
    kernel: str
    shape: tuple[int, ...]
    cycles: _Cycles | None
    conditions: dict[str, Any] | None = None
    build: dict[str, Any] | None = None


class _File(BaseModel):
    kernels: list[_Kernel]


@dataclass(frozen=True)
class BenchBaseline:
    name: str
    entries: tuple[Fields, ...]  # those that have a time
    threshold: float | None  # in percent

    @classmethod
    def read(cls, path: Path, threshold: float | None) -> Self:
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"The baseline {path} is over {MAX_BYTES // 2**20} MiB.", _CURE)
        content = path.read_bytes()
        try:
            if (found := _Versioned.model_validate_json(content).format) > FORMAT:
                raise InputError(
                    f"The baseline {path} has format {found}; this hil reads {FORMAT}.", "Upgrade hil."
                )
            entries = _File.model_validate_json(content).kernels
        except ValidationError as error:
            first = error.errors()[0]
            problem = ": ".join(filter(None, [".".join(map(str, first["loc"])), first["msg"]]))
            raise InputError(f"The baseline {path} is not a bench's result: {problem}.", _CURE) from error
        return cls(
            path.name, tuple(as_fields(each.model_dump()) for each in entries if each.cycles), threshold
        )

    def check_comparable(self, planned: Sequence[Measurement]) -> None:
        """Refuses a baseline that is already known, before the run, not to be comparable."""
        for each in planned:
            modelled = {entry.cycles.source == "modelled" for entry in self._entries_for(each)}
            if modelled and each.slot.virtual not in modelled:
                then, now = ("measured", "modelled") if each.slot.virtual else ("modelled", "measured")
                raise InputError(
                    f"The baseline {self.name} has {then} cycles for {each.slot.board.name}, and this run's "
                    f"would be {now}. The two cannot be compared.",
                    "Record a baseline on the kind of board that you run on.",
                )
        if not any(map(self._entries_for, planned)):
            raise InputError(
                f"The baseline {self.name} has no time for any board, kernel and shape of this run.",
                "Choose the boards and kernels that it was recorded with.",
            )

    def compare(self, result: BenchResult) -> BenchResult:
        changes, new = [], 0
        warnings: list[str] = []
        unchecked: list[str] = []
        for each in (each for each in result.measurements if each.verdict == "pass"):
            now, entries = as_fields(kernel_fields(result, each)), self._entries_for(each)
            if why := why_untimed(now):
                unchecked.append(f"On {now.board}, {why}")
            elif not entries:
                new += 1
            elif before := _counterpart(now, entries):
                changes.append((each.key, self._change(now.cycles.median, before.cycles.median)))
                warnings += [
                    f"On {now.board}, {name} is {value}, and was {old} in the baseline."
                    for name, old, value in changed_settings(now, before)
                ]
                warnings += self._model_warning(now, before)
            else:
                bases = (describe_basis(CycleBasis.of(timed).key) for timed in (entries[0], now))
                unchecked.append("On {}, the baseline has {} and this run {}".format(now.board, *bases))
        error = result.error
        if self.threshold is None:
            warnings += [f"{why}, so it is not compared with the baseline." for why in unchecked]
        elif unchecked:
            error = error or f"{unchecked[0]}, so --threshold cannot be checked."
        notes = [f"The baseline {self.name} has no time for {new} of these."] if new else []
        return replace(
            result,
            changes=tuple(changes),
            notes=(*result.notes, *notes),
            warnings=(*result.warnings, *dict.fromkeys(warnings)),
            error=error,
        )

    def _model_warning(self, now: Fields, before: Fields) -> list[str]:
        old, new = (CycleBasis.of(timed).model_version for timed in (before, now))
        if old == new:
            return []
        return [
            f"The baseline {self.name} is from version {old} of the cycle model, and this run from version "
            f"{new}. Counts can differ for that reason alone, so record a new baseline."
        ]

    def _change(self, cycles: int, before: int) -> Change:
        regressed = self.threshold is not None and cycles > most_allowed(before, self.threshold)
        return Change(before, 100 * (cycles - before) / max(before, 1), regressed)

    def _entries_for(self, each: Measurement) -> list[Fields]:
        key = (each.slot.board.name, each.kernel, list(each.shape))
        return [entry for entry in self.entries if (entry.board, entry.kernel, entry.shape) == key]


def _counterpart(now: Fields, entries: Sequence[Fields]) -> Fields | None:
    """Picks a comparable entry of any version of the cycle model, from the same probe if there is one."""
    basis = CycleBasis.of(now)
    comparable = [
        entry
        for entry in entries
        if replace(CycleBasis.of(entry), model_version=basis.model_version) == basis
    ]
    return min(comparable, key=lambda entry: entry.probe != now.probe, default=None)

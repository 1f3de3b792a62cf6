"""Sentences that every form of report shares."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:  # reading the history needs neither numpy nor the builder
    from hil.runner.results import Mismatch, Result, Run

_VALUES_SHOWN = 12
_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")


def printable(text: str) -> str:
    """Replaces control codes, which can drive a terminal and which XML forbids."""
    return _CONTROL.sub("\ufffd", text)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def capitalized(text: str) -> str:
    return text[:1].upper() + text[1:]


def cause_of(trouble: str) -> str:
    """Returns an error's text without its cure."""
    return trouble.partition("\n")[0]


def counter_word(source: str) -> str:
    return "modelled" if source == "modelled" else "measured"


def megahertz(clock_hz: int) -> str:
    return f"{clock_hz / 1e6:g} MHz"


def change(value: int, baseline: int | None) -> str:
    """Returns the change in percent, or as a number where percent would round to zero."""
    if not baseline:
        return "-"
    if value == baseline:
        return "same"
    percent = 100 * (value - baseline) / baseline
    return f"{percent:+.1f}%" if abs(percent) >= 0.05 else f"{value - baseline:+,}"


def failure_summary(run: Run) -> str:
    parts = []
    if run.wrong_windows:
        differ = "differs" if len(run.wrong_windows) == 1 else "differ"
        parts.append(f"{len(run.wrong_windows):,} of {counted(run.done, 'window')} {differ}")
    if run.overwriting_window is not None:
        parts.append(f"window {run.overwriting_window} wrote outside its memory")
    if not parts and run.done == run.windows:
        return "the outputs are exact, but a check failed"
    return ", and ".join(parts) or f"stopped after {run.done:,} of {counted(run.windows, 'window')}"


def mismatch_line(mismatch: Mismatch) -> str:
    pairs = enumerate(zip(mismatch.expected, mismatch.actual, strict=True))
    errors = {at: round(abs(expected - actual), 5) for at, (expected, actual) in pairs if expected != actual}
    what, shown = f"window {mismatch.window} {mismatch.part}", slice(None)
    if len(mismatch.expected) > _VALUES_SHOWN:
        start = min(*errors, len(mismatch.expected) - _VALUES_SHOWN)
        shown = slice(start, start + _VALUES_SHOWN)
        what += f" {start}..{shown.stop - 1}"
    by = f"{'up to ' if len(set(errors.values())) > 1 else ''}{max(errors.values()):.10g}"
    result = "" if mismatch.error_result is None else f"; the function returned {mismatch.error_result}"
    return (
        f"{what}: expected {list(mismatch.expected[shown])}, got {list(mismatch.actual[shown])} "
        f"({len(errors)} of {len(mismatch.expected)} off by {by}){result}"
    )


def failure_lines(run: Run) -> list[str]:
    lines = [mismatch_line(mismatch) for mismatch in run.mismatches]
    if (size := run.difference) and size.max:
        lines.append(
            f"Difference over all outputs, in steps: "
            f"max {size.max:.10g}, mean {size.mean:.3g}, RMS {size.rms:.3g}."
        )
    if run.diagnosis:
        lines += f"Cause: {run.diagnosis.cause}. {run.diagnosis.text}".splitlines()
    return lines


def verdict_line(result: Result) -> str:
    runs = result.runs
    failed = sum(run.verdict == "fail" for run in runs)
    unfinished = sum(run.verdict == "error" for run in runs)
    if result.verdict == "pass":
        windows = sum(run.exact for run in runs)
        line = f"PASS: {windows:,} of {counted(windows, 'window')} exact in {counted(len(runs), 'run')}"
    elif result.verdict == "fail":
        line = f"FAIL: {failed} of {counted(len(runs), 'run')} failed"
        if unfinished:
            line += f" and {unfinished} did not finish"
    else:
        line = f"ERROR: no verdict; {unfinished} of {counted(len(runs), 'run')} did not finish"
    virtual = sum(run.slot.virtual for run in runs)
    if virtual == 0:
        return f"{line}."
    if not any(run.slot.virtual and run.slot.counts_cycles for run in runs):
        where = (
            "on virtual boards: nothing ran on silicon" if virtual == len(runs) else "some on virtual boards"
        )
        return f"{line}, {where}, and only instructions are counted."
    if virtual < len(runs):
        return f"{line}, {virtual} of them on virtual boards, with modelled cycles."
    return f"{line}, on virtual boards: nothing ran on silicon, and cycles are modelled."


Recall = Sequence[float | None]

_LOWEST_SHOWN = 5


def recall_text(recall: float | None) -> str:
    return "-" if recall is None else f"{recall:.1%}"


def lowest_recall(recall: Recall) -> str:
    """Lists the lowest recalls, in place of a confusion matrix that is too large to show."""
    ranked = sorted((each, label) for label, each in enumerate(recall) if each is not None)
    return ", ".join(f"class {label} {recall_text(each)}" for each, label in ranked[:_LOWEST_SHOWN])

"""Tries each cause in turn, and words what was found."""

import contextlib

import numpy as np

from hil.diagnose.causes import all_causes
from hil.diagnose.evidence import Evidence, FirstMismatch
from hil.diagnose.experiments import Experiments
from hil.errors import FirmwareError, HilError, InputError, RigError
from hil.model.codegen import Layer
from hil.runner.plan import Case
from hil.runner.results import Diagnosis, Run
from hil.suite.suite import Int8Array

_CHANNELS_SHOWN = 8


def diagnose(experiments: Experiments, case: Case, run: Run) -> Diagnosis:
    evidence = Evidence(experiments, case, run)
    obstacles: dict[str, None] = {}
    for cause in all_causes():
        try:
            finding = cause.prove(evidence)
        except (FirmwareError, InputError) as error:  # one experiment failed, and the next may not
            obstacles[error.cause] = None
            continue
        except RigError as error:
            return Diagnosis("unknown", None, f"The rig broke before a cause was proven: {error.cause}")
        if finding:
            lines = [finding.what, *_where(evidence, finding.layer), f"Proof: {finding.proof}."]
            return Diagnosis(
                cause.name, finding.layer, "\n".join([*lines, f"Cure: {finding.cure}.", *_caveats(evidence)])
            )
    return _unknown(evidence, list(obstacles))


def locate_stop(experiments: Experiments, case: Case, run: Run) -> Diagnosis:
    """A fault or a hang speaks for itself. This adds the layer, by stepping through the window again."""
    assert run.diagnosis
    layers, windows = experiments.plan.runtime.layers(run.model), case.model.int8_windows
    if layers and windows is not None and run.stopped_window is not None:
        with contextlib.suppress(HilError):
            position = experiments.stepping().stopping_position(run.model, windows[run.stopped_window])
            if position is not None:
                text = f"{run.diagnosis.text}\n{_first_wrong(layers[position])}."
                return Diagnosis(run.diagnosis.cause, layers[position].operator, text)
    return run.diagnosis


def _unknown(evidence: Evidence, obstacles: list[str]) -> Diagnosis:
    first_mismatch = _first_mismatch(evidence)
    layer = first_mismatch.op.index if first_mismatch else None
    lines = ["No experiment reproduced the board's bytes or made the mismatch go away."]
    if first_mismatch is None:
        lines.append(
            f"Outputs: {_errors(evidence.stored, evidence.actual, evidence.actual.shape[1], 'output')}."
        )
    lines += [
        *_where(evidence, layer),
        *_caveats(evidence),
        *(f"Not tried: {text}" for text in obstacles[:2]),
    ]
    lines.append(
        "Next: try --optimize 0, the other --toolchain, --clock 24, and the same run with --virtual."
    )
    return Diagnosis("unknown", layer, "\n".join(lines[: None if evidence.image else -1]))


def _first_mismatch(evidence: Evidence) -> FirstMismatch | None:
    with contextlib.suppress(HilError):
        return evidence.first_mismatch
    return None


def _where(evidence: Evidence, layer: int | None) -> list[str]:
    if not evidence.layers:
        found = "" if layer is None else f"; the replay puts the first error in layer {layer}"
        return [f"This code has no layers to read, so only its outputs were used{found}."]
    first_mismatch = _first_mismatch(evidence)
    if first_mismatch is None or first_mismatch.op.index != layer:
        return [f"{_first_wrong(each)}." for each in evidence.layers if each.operator == layer][:1]
    errors = _errors(
        first_mismatch.expected, first_mismatch.actual, first_mismatch.op.output.shape[-1], "channel"
    )
    return [f"{_first_wrong(first_mismatch.layer)}, {errors}."]


def _first_wrong(layer: Layer) -> str:
    return f"First wrong: layer {layer.operator} ({layer.op}, {layer.kernel})"


def _errors(expected: Int8Array, actual: Int8Array, channels: int, noun: str) -> str:
    errors = np.abs(expected.astype(int) - actual).reshape(-1, channels)
    wrong = np.flatnonzero(errors.any(axis=0))
    listed = ", ".join(map(str, wrong[:_CHANNELS_SHOWN])) + ("..." if len(wrong) > _CHANNELS_SHOWN else "")
    which = (
        f"all {channels} {noun}s"
        if len(wrong) == channels > 1
        else f"{noun}{'s' * (len(wrong) > 1)} {listed} of {channels}"
    )
    return f"{which}, off by {'up to ' * int(errors.max() > 1)}{errors.max()}"


def _caveats(evidence: Evidence) -> list[str]:
    with contextlib.suppress(HilError):
        if not evidence.stored_is_right and not evidence.board_is_right:
            return [f"The stored outputs are not those of {evidence.reference.name} either."]
    return []

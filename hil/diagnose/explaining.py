"""Diagnosing all the failed runs of one board, and finding the fewest windows that show each failure."""

import contextlib
from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from hil.diagnose.arithmetic import WEIGHTED
from hil.diagnose.causes import all_causes, state_left
from hil.diagnose.dense_calls import DENSE_KERNEL
from hil.diagnose.evidence import Evidence
from hil.diagnose.experiments import Experiments
from hil.diagnose.set_up import try_after_set_up
from hil.elf.file import Elf
from hil.errors import FirmwareError, HilError, InputError, RigError
from hil.link.watch import STACK_CURE_START, CoreStopped
from hil.model.codegen import Layer
from hil.model.levels import Levels
from hil.probe.connection import Device
from hil.runner.execute import CaseRun, run_checks
from hil.runner.plan import Case
from hil.runner.results import Diagnosis, Run
from hil.toolchain.image import Image

_MOST_PASSING = 64
_MAY_FOLLOW_FROM_SET_UP = ("memory", "unstable", "unknown")


def explain(device: Device, failed: Sequence[CaseRun]) -> Iterator[CaseRun]:
    """Diagnoses each run and yields it. Runs with the same symptoms, as over two links, share one search."""
    experiments = Experiments(device, failed[0].plan)
    known: dict[object, tuple[Diagnosis, tuple[int, ...]]] = {}
    for each in failed:
        run = each.result()
        symptoms = (run.model, run.outputs.tobytes(), run.mismatches, run.overwriting_window, run.diagnosis)
        if symptoms not in known:
            diagnosis = with_tried_stack(experiments, each.case, run, _cause(experiments, each.case, run))
            wanted = each.plan.spec.reproducer is not None
            known[symptoms] = diagnosis, _fewest(experiments, each, diagnosis) if wanted else ()
        each.diagnosis, each.reproducing_windows = known[symptoms]
        yield each
    with contextlib.suppress(RigError):  # the verdict is kept, even if the rig breaks
        experiments.close()


def _cause(experiments: Experiments, case: Case, run: Run) -> Diagnosis:
    found, note = try_after_set_up(experiments, case, run)
    if found and case.model.has_state and experiments.plan.spec.run_to and not run.diagnosis:
        # Stopping at the function's first call also cures a warm-up, by coming before it.
        other = diagnose(experiments, case, run)
        found = other if other.cause == state_left.CAUSE.name else found
    found = found or (locate_stop if run.diagnosis else diagnose)(experiments, case, run)
    results = [
        f"In window {each.window}, the function returned {each.error_result}."
        for each in run.mismatches
        if each.error_result
    ]
    notes = [note] if note and (run.diagnosis or found.cause in _MAY_FOLLOW_FROM_SET_UP) else []
    return replace(found, text="\n".join([found.text, *results[:1], *notes]))


def _fewest(experiments: Experiments, failed: CaseRun, diagnosis: Diagnosis) -> tuple[int, ...]:
    """Runs ever larger choices of windows from a reset, until one has the same cause in the same layer."""
    case, run = failed.case, failed.result()
    choices = _choices(run, failed.suspect_windows)
    if case.model.has_state:  # a window's stored outputs hold only after all the windows before it
        choices = (tuple(range(max(each) + 1)) for each in choices)
    with contextlib.suppress(RigError):
        for windows in dict.fromkeys(choices):
            smaller = CaseRun(
                experiments.plan, replace(case, link="memory", model=case.model.select(windows))
            )
            session = experiments.fresh_session()
            run_checks(session, [smaller])
            smaller.stream(session)
            again = smaller.result()
            found = _cause(experiments, smaller.case, again) if again.verdict == "fail" else None
            if found and (found.cause, found.layer) == (diagnosis.cause, diagnosis.layer):
                return windows
    return tuple(range(run.windows))


def _choices(run: Run, suspects: Sequence[int]) -> Iterator[tuple[int, ...]]:
    """Failing windows alone; then with those before them, for faults that depend on what came earlier."""
    marked = {run.stopped_window, run.overwriting_window, *run.wrong_windows, *suspects}
    failing = sorted(window for window in marked if window is not None)
    if not failing:
        return
    for count in (1, 2, 4, 8, 16, 32):
        yield tuple(failing[:count])
    yield tuple(range(failing[0] + 1))
    yield tuple(sorted({*failing[:32], *range(min(_MOST_PASSING, run.windows))}))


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
            lines += [f"Cure: {finding.cure}.", *_caveats(evidence)]
            return Diagnosis(finding.cause or cause.name, finding.layer, "\n".join(lines))
    return _unknown(evidence, list(obstacles))


def locate_stop(experiments: Experiments, case: Case, run: Run) -> Diagnosis:
    """Adds the layer to a fault or a hang, by stepping through the window again."""
    assert run.diagnosis
    layers, windows = experiments.plan.runtime.layers(run.model), case.model.int8_windows
    if layers and windows is not None and run.stopped_window is not None:
        with contextlib.suppress(HilError):
            session = experiments.stepping()
            session.start_after(run.model, windows[: run.stopped_window])
            position = session.stopping_position(run.model, windows[run.stopped_window])
            if position is not None:
                text = f"{run.diagnosis.text}\n{_first_wrong(layers[position])}."
                return Diagnosis(run.diagnosis.cause, layers[position].operator, text)
    return run.diagnosis


def _unknown(evidence: Evidence, obstacles: list[str]) -> Diagnosis:
    layer = None
    with contextlib.suppress(HilError):
        layer = evidence.first_wrong_layer
    lines = ["No experiment reproduced the board's bytes or made the mismatch go away."]
    if layer is None:
        lines.append(
            f"Outputs: {_errors(evidence.stored, evidence.actual, evidence.actual.shape[1], 'output')}."
        )
    lines += [*_where(evidence, layer), *_caveats(evidence), *_missing_weights(evidence)]
    lines += [f"Not tried: {text}" for text in obstacles[:2]]
    if untried := evidence.untried_options():
        lines.append(f"Next: try {', or '.join(untried.values())}.")
    return Diagnosis("unknown", layer, "\n".join(lines))


def _missing_weights(evidence: Evidence) -> list[str]:
    """A hint only: a runtime may store some layers' weights in another order."""
    if evidence.image or evidence.model.graph is None:
        return []
    flash = b"".join(segment.data for segment in Elf(evidence.runtime.image.elf).segments)
    weighted = [op for op in evidence.model.graph.operators if op.name in WEIGHTED]
    weighted = [op for op in weighted if op.inputs[1].data is not None]
    missing = [str(op.index) for op in weighted if op.inputs[1].values.tobytes() not in flash]
    if not missing:
        return []
    which = "any layer" if len(missing) == len(weighted) else f"layer {', '.join(missing)}"
    return [
        f"The image does not hold the weights of {which} as the model has them. "
        "It may have been built from another version of the model, or store them in another order."
    ]


def _where(evidence: Evidence, layer: int | None) -> list[str]:
    return [*_wrong_window(evidence), *_wrong_layer(evidence, layer)]


def _wrong_window(evidence: Evidence) -> list[str]:
    """Names the first wrong window. With state, one error can make all later windows wrong."""
    if not (evidence.has_state and evidence.run.wrong_windows):
        return []
    first = shown = evidence.run.wrong_windows[0]
    with contextlib.suppress(HilError):
        if evidence.first_mismatch:
            first = min(first, int(evidence.traced[0]))
    if first < shown:
        return [f"First wrong window: {first}, inside the model. The outputs show it from window {shown}."]
    return [f"First wrong window: {first}. The model has state, so later ones may only follow from it."]


def _wrong_layer(evidence: Evidence, layer: int | None) -> list[str]:
    with contextlib.suppress(HilError):
        if not evidence.layers:
            return _where_without_layers(evidence, layer)
        if (mismatch := evidence.first_mismatch) and mismatch.op.index == layer:
            errors = _errors(mismatch.expected, mismatch.actual, mismatch.op.output.shape[-1], "channel")
            return [f"{_first_wrong(mismatch.layer)}, {errors}."]
    return [f"{_first_wrong(each)}." for each in evidence.layers if each.operator == layer][:1]


def _where_without_layers(evidence: Evidence, layer: int | None) -> list[str]:
    if (wrong := evidence.first_wrong_call) and wrong.op.index == layer:
        text = f"First wrong: layer {layer}, which is call {layer + 1} of {DENSE_KERNEL}"
        if wrong.call.output.shape != wrong.expected_output.shape:
            return [f"{text}."]
        return [
            f"{text}, {_errors(wrong.expected_output, wrong.call.output, len(wrong.call.output), 'channel')}."
        ]
    if evidence.dense_calls and not wrong:
        return [
            f"Every call of {DENSE_KERNEL} gives the right bytes, so the outputs go wrong after the last."
        ]
    if layer is not None:
        return [f"The replay puts the first error in layer {layer}."]
    if wrong or evidence.board_matches_reference:
        return []
    return ["This code has no layers to read, so only its outputs were used."]


def _first_wrong(layer: Layer) -> str:
    return f"First wrong: layer {layer.operator} ({layer.op}, {layer.kernel})"


def _errors(expected: Levels, actual: Levels, channels: int, noun: str) -> str:
    errors = np.abs(expected.astype(int) - actual).reshape(-1, channels)
    wrong = np.flatnonzero(errors.any(axis=0))
    listed = ", ".join(map(str, wrong[:_CHANNELS_SHOWN])) + ("..." if len(wrong) > _CHANNELS_SHOWN else "")
    which = f"{noun if len(wrong) == 1 else noun + 's'} {listed} of {channels}"
    if len(wrong) == channels > 1:
        which = f"all {channels} {noun}s"
    return f"{which}, off by {'up to ' if errors.max() > 1 else ''}{errors.max()}"


def _caveats(evidence: Evidence) -> Iterator[str]:
    with contextlib.suppress(HilError):
        if evidence.board_matches_reference:
            return
        if not evidence.stored_matches_reference:
            yield f"The stored outputs are not those of {evidence.reference.name} either."
    source = evidence.experiments.plan.suite.user_source
    if source and evidence.image and not evidence.spec.replacements and _has_variables(evidence.image):
        yield f"hil does not run the main of {source.name}, so a variable that main sets stays unset."


def _has_variables(image: Image) -> bool:
    symbol = Elf(image.elf).symbol
    ends = (("hil_data_start", "hil_guard_1"), ("hil_bss_start", "hil_guard_2"))
    pairs = ((symbol(start), symbol(end)) for start, end in ends)
    return any(start and end and start.address < end.address for start, end in pairs)


_BATCH_BYTES = 1024  # left for the handshake, beside one window
_MARGIN_BYTES = 256
_MORE_WINDOWS = 32  # tried after the one that overflowed


def with_tried_stack(experiments: Experiments, case: Case, run: Run, diagnosis: Diagnosis) -> Diagnosis:
    """Builds again with all free RAM as the stack, and measures how much of that the code uses."""
    image = experiments.plan.runtime.built_image
    if diagnosis.cause != "stack-overflow" or image is None:
        return diagnosis
    window_bytes = case.windows[0].nbytes + case.model.input_size + case.model.outputs[0].nbytes
    largest = image.sizes.stack + image.sizes.spare_stack + image.sizes.batch - window_bytes - _BATCH_BYTES
    windows = case.windows[: (run.stopped_window or 0) + _MORE_WINDOWS]
    with contextlib.suppress(HilError):
        try:
            session = experiments.session_with(replace(experiments.plan.spec, stack=largest))
            used = max(batch.stack_used or 0 for batch in session.stream(case.model.name, windows))
        except CoreStopped as stop:
            if stop.kind != diagnosis.cause:
                raise
            cure = (
                f"No --stack cures it: {largest:,} bytes, all the free RAM, overflow too. "
                "Look for endless recursion, or use smaller arrays or a larger board."
            )
        else:
            size = min(used + _MARGIN_BYTES + -used % _MARGIN_BYTES, largest)
            cure = f"Cure: pass --stack {size}. Given a larger stack, the code ran and used {used:,} bytes."
        lines = [line for line in diagnosis.text.splitlines() if not line.startswith(STACK_CURE_START)]
        return replace(diagnosis, text="\n".join([*lines, cure]))
    return diagnosis

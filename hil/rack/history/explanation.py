"""Explains a tripped gate: which layer or part of the image grew, and what changed since the baseline."""

from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher

from hil.report.comparison import SETTINGS, changed_settings, describe_basis, describe_setting
from hil.report.fields import FUNCTION_ROWS, REMAINDER, Fields, layer_title, size_parts, timed_runs
from hil.report.records import Baseline, Metric, NightRecord
from hil.report.wording import capitalized, change

Pair = tuple[Fields, Fields | None]  # a layer, and the same one in the baseline


def paired_layers(new: Sequence[Fields], old: Sequence[Fields]) -> list[Pair]:
    """Aligns layers by what they do, because a layer added to the model renumbers those after it."""
    shapes = [[(_work(layer), layer.macs) for layer in layers] for layers in (old, new)]
    pairs: list[Pair] = []
    for _, old_start, old_end, start, end in SequenceMatcher(None, *shapes, autojunk=False).get_opcodes():  # type: ignore[call-overload]
        left = list(old[old_start:old_end])
        for layer in new[start:end]:
            before = next((each for each in left if _work(each) == _work(layer)), None)
            if before:
                left.remove(before)
            pairs.append((layer, before))
    return pairs


def _work(layer: Fields) -> str:
    return str(layer.kernel if layer.op in FUNCTION_ROWS else layer.op)


def where_it_grew(metric: Metric, baseline: Baseline | None) -> list[str]:
    """Returns sentences that say what grew.

    If nothing did, as when a budget was always too small, they name the largest part.
    """
    old = baseline if baseline and baseline.value < metric.value else None
    if not metric.run:
        return list(_size_sentences(metric, old.job if old else None))
    pairs = paired_layers(metric.run.layers, old.run.layers if old and old.run else ())
    layers = [pair for pair in pairs if pair[0].op != REMAINDER]
    if not layers:
        return ["This code has no layers that hil can time."]
    sentences = _layer_sentence(layers, "cycles", unit := describe_basis(metric.subject.basis))
    for remainder in (pair for pair in pairs if pair[0].op == REMAINDER and pair[1] and sentences):
        if (growth := _growth(remainder, "cycles")) > max(_growth(pair, "cycles") for pair in layers):
            return [f"The time between the layers grew most: by {growth:,} {unit}."]
    return sentences or ["No layer grew: the time went between the layers."]


def _growth(pair: Pair, field: str) -> int:
    layer, before = pair
    return int(layer[field] - (before[field] if before else 0))


def _layer_sentence(pairs: Sequence[Pair], field: str, unit: str, owner: str = "") -> list[str]:
    most = max(pairs, key=lambda pair: _growth(pair, field), default=None)
    if not most or _growth(most, field) <= 0:
        return []
    layer, before = most
    name, value = capitalized(layer_title(layer)) + owner, layer[field]
    if field == "cycles" and layer.operator is not None:
        was = f" (it was {before.kernel})" if before and before.kernel != layer.kernel else ""
        name += f", in {layer.kernel}{was},"
    if before:
        return [
            f"{name} grew most: from {before[field]:,} to {value:,} {unit} ({change(value, before[field])})."
        ]
    compared = any(before for _, before in pairs)
    return [f"{name} is {'new' if compared else 'the largest'}, with {value:,} {unit}."]


def _size_sentences(metric: Metric, old: Fields | None) -> Iterator[str]:
    measure, build = metric.subject.measure, metric.job.build
    in_flash, parts = measure == "flash", size_parts(build, measure)
    if old:
        if grown := _differences(parts, size_parts(old.build, measure)):
            yield f"By part, in bytes: {grown}."
        if in_flash and (
            grown := _differences(build.function_sizes or {}, old.build.function_sizes or {}, 3)
        ):
            yield f"By function, in bytes: {grown}."
    elif parts:
        yield f"By part, in bytes: {', '.join(f'{name} {size:,}' for name, size in parts.items())}."
    field, unit = ("weight_bytes", "bytes of weights") if in_flash else ("output_bytes", "bytes of output")
    old_layers = _layers_by_model(old) if old else {}
    for model, layers in _layers_by_model(metric.job).items():
        pairs = paired_layers(layers, old_layers.get(model, ()))
        yield from _layer_sentence(pairs, field, unit, f" of model {model}")


def _layers_by_model(job: Fields) -> dict[str, list[Fields]]:
    return {run.model: [each for each in run.layers if each.operator is not None] for run in timed_runs(job)}


def _differences(new: Mapping[str, int], old: Mapping[str, int], most: int | None = None) -> str:
    grown = {name: size - old.get(name, 0) for name, size in new.items() if size != old.get(name, 0)}
    names = sorted(grown, key=lambda name: -grown[name])[:most]
    return ", ".join(f"{name} {grown[name]:+,}" for name in names)


def what_changed(job: Fields, night: NightRecord, baseline: Baseline) -> str:
    old, then = baseline.job, baseline.night
    pairs = {
        "commit": (then.revision, night.revision),
        "hil": (then.hil, night.hil),
        "slot": (old.slot, job.slot),
        "reference": (old.reference, job.reference),
    }
    for name, *values in changed_settings(job.runs[0], old.runs[0]):
        pairs[SETTINGS[name]] = describe_setting(name, values[0]), describe_setting(name, values[1])
    found = [f"{name} from {before} to {now}" for name, (before, now) in pairs.items() if before != now]
    found += [*_changes_of_build(job.build, old.build), *_changes_of_models(job, old)]
    since = f"the baseline (night {then.id}, {then.when})"
    listed = f"Changed since {since}: {'; '.join(dict.fromkeys(found))}." if found else ""
    if job.build.sha256 == old.build.sha256:
        return f"{listed} The image is the same." if listed else f"The image is that of {since}."
    return listed or f"The image differs from that of {since}, but nothing on record does."


def _changes_of_build(new: Fields, old: Fields) -> Iterator[str]:
    for word, these, those in (("added", new.flags, old.flags), ("dropped", old.flags, new.flags)):
        if flags := [flag for flag in these or () if flag not in (those or ())]:
            yield f"{' '.join(flags)} {word}"
    files, old_files = new.user_files or {}, old.user_files or {}
    for name in files:
        if name not in old_files or files[name] != old_files[name]:
            yield f"{name} {'edited' if name in old_files else 'added'}"
    yield from (f"{name} dropped" for name in old_files if name not in files)


def _changes_of_models(new: Fields, old: Fields) -> Iterator[str]:
    before = {(run.model, run.input): run for run in old.runs}
    for run in new.runs:
        if (run.model, run.input) in before:
            yield from _changes_of_run(run, before[run.model, run.input])
        elif all(run.model != model for model, _ in before):
            yield f"model {run.model} added"


def _changes_of_run(new: Fields, old: Fields) -> Iterator[str]:
    model = f"model {new.model}"
    if new.model_sha256 != old.model_sha256:
        yield f"the file of {model}, from {old.model_sha256[:8]} to {new.model_sha256[:8]}"
    if new.windows != old.windows:
        yield f"the windows of {model}, from {old.windows:,} to {new.windows:,}"
    elif new.windows_sha256 != old.windows_sha256:
        yield f"the windows of {model}"
    for layer, before in paired_layers(new.layers, old.layers):
        if before and before.kernel != layer.kernel:
            yield f"the kernel of {layer_title(layer)} of {model}, from {before.kernel} to {layer.kernel}"

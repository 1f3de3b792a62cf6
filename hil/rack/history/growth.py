"""Where a figure grew: which layer, part of the image or function."""

from collections.abc import Iterator, Mapping, Sequence
from difflib import SequenceMatcher

from hil.rack.history.metrics import Figure
from hil.report.records import BuildRecord, JobRecord, LayerRecord, change, counter_word

Pair = tuple[LayerRecord, LayerRecord | None]  # a layer, and the same one in the baseline


def paired_layers(new: Sequence[LayerRecord], old: Sequence[LayerRecord]) -> list[Pair]:
    """A layer added to the model renumbers those after it, so layers are aligned by what they do."""
    shapes = [[(layer.op, layer.macs) for layer in layers] for layers in (old, new)]
    pairs: list[Pair] = []
    for _, old_start, old_end, start, end in SequenceMatcher(None, *shapes, autojunk=False).get_opcodes():  # type: ignore[call-overload]
        left = list(old[old_start:old_end])
        for layer in new[start:end]:
            before = next((each for each in left if each.op == layer.op), None)
            if before:
                left.remove(before)
            pairs.append((layer, before))
    return pairs


def where_it_grew(figure: Figure, before: Figure | None) -> list[str]:
    """Sentences. Where nothing grew, as when a budget was too small from the start, they name the largest."""
    old = before if before and before.value < figure.value else None
    if figure.run:
        unit = f"{counter_word(figure.subject.source)} cycles"
        pairs = paired_layers(figure.run.layers, old.run.layers if old and old.run else ())
        if not pairs:
            return ["This code has no layers that hil can time."]
        return _layer_sentence(pairs, "cycles", unit) or ["No layer grew: the time went between the layers."]
    assert figure.job.build
    return list(_size_sentences(figure, figure.job.build, old.job if old else None))


def _layer_sentence(pairs: Sequence[Pair], field: str, unit: str, owner: str = "") -> list[str]:
    def growth(pair: Pair) -> int:
        return int(getattr(pair[0], field) - getattr(pair[1], field, 0))

    if not pairs or growth(most := max(pairs, key=growth)) <= 0:
        return []
    (layer, before), value = most, getattr(most[0], field)
    name = f"{layer.title[0].upper()}{layer.title[1:]}{owner}"
    if field == "cycles" and layer.operator is not None:
        was = f" (it was {before.kernel})" if before and before.kernel != layer.kernel else ""
        name += f", in {layer.kernel}{was},"
    if before:
        start = getattr(before, field)
        return [f"{name} grew most: from {start:,} to {value:,} {unit} ({change(value, start)})."]
    compared = any(before for _, before in pairs)
    return [f"{name} is {'new' if compared else 'the largest'}, with {value:,} {unit}."]


def _size_sentences(figure: Figure, build: BuildRecord, old: JobRecord | None) -> Iterator[str]:
    in_flash = figure.subject.measure == "flash"
    parts = build.flash_parts if in_flash else build.ram_parts
    if old and old.build:
        if grown := _differences(parts, old.build.flash_parts if in_flash else old.build.ram_parts):
            yield f"By part, in bytes: {grown}."
        if in_flash and (grown := _differences(build.function_sizes, old.build.function_sizes, most=3)):
            yield f"By function, in bytes: {grown}."
    elif parts:
        yield f"By part, in bytes: {', '.join(f'{name} {size:,}' for name, size in parts.items())}."
    field, unit = ("weight_bytes", "bytes of weights") if in_flash else ("output_bytes", "bytes of output")
    old_layers = _layers_by_model(old) if old else {}
    for model, layers in _layers_by_model(figure.job).items():
        pairs = paired_layers(layers, old_layers.get(model, ()))
        yield from _layer_sentence(pairs, field, unit, f" of model {model}")


def _layers_by_model(job: JobRecord) -> dict[str, list[LayerRecord]]:
    return {run.model: [each for each in run.layers if each.operator is not None] for run in job.timed_runs}


def _differences(new: Mapping[str, int], old: Mapping[str, int], most: int | None = None) -> str:
    grown = {name: size - old.get(name, 0) for name, size in new.items() if size != old.get(name, 0)}
    names = sorted(grown, key=lambda name: -grown[name])[:most]
    return ", ".join(f"{name} {grown[name]:+,}" for name in names)

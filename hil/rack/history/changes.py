"""What differs between a result and its baseline, out of all that can move a figure."""

from collections.abc import Iterator, Mapping

from hil.rack.history.growth import paired_layers
from hil.rack.history.metrics import Baseline
from hil.report.records import BuildRecord, JobRecord, NightRecord, RunRecord


def what_changed(job: JobRecord, night: NightRecord, baseline: Baseline) -> str:
    old, then = baseline.figure.job, baseline.night
    assert job.build
    assert old.build
    found = [
        *_pairs(_circumstances(job, night), _circumstances(old, then)),
        *_of_builds(job.build, old.build),
        *_of_models(job, old),
    ]
    since = f"the baseline (night {then.id}, {then.when})"
    listed = f"Changed since {since}: {'; '.join(dict.fromkeys(found))}." if found else ""
    if job.build.sha256 == old.build.sha256:
        return f"{listed} The image is the same." if listed else f"The image is that of {since}."
    return listed or f"The image differs from that of {since}, but nothing on record does."


def _pairs(new: Mapping[str, str], old: Mapping[str, str]) -> Iterator[str]:
    for name, value in new.items():
        if name in old and old[name] != value:
            yield f"{name} from {old[name]} to {value}"


def _circumstances(job: JobRecord, night: NightRecord) -> dict[str, str]:
    found = {"commit": night.revision, "hil": night.hil, "slot": str(job.slot), "reference": job.reference}
    for chip in [run.chip for run in job.runs if run.chip][:1]:
        found |= {
            "chip revision": f"{chip.rev_id:#06x}",
            "wait states": str(chip.wait_states),
            "prefetch": "on" if chip.prefetch else "off",
            "caches": "on" if chip.caches else "off",
        }
    return found


def _of_builds(new: BuildRecord, old: BuildRecord) -> Iterator[str]:
    yield from _pairs(new.settings, old.settings)
    for word, these, those in (("added", new.flags, old.flags), ("dropped", old.flags, new.flags)):
        if flags := [flag for flag in these if flag not in those]:
            yield f"{' '.join(flags)} {word}"
    for name, digest in new.user_files.items():
        if digest != old.user_files.get(name):
            yield f"{name} {'edited' if name in old.user_files else 'added'}"
    yield from (f"{name} dropped" for name in old.user_files if name not in new.user_files)


def _of_models(new: JobRecord, old: JobRecord) -> Iterator[str]:
    before = {(run.model, run.input): run for run in old.runs}
    for run in new.runs:
        if (run.model, run.input) in before:
            yield from _of_runs(run, before[run.model, run.input])
        elif all(run.model != model for model, _ in before):
            yield f"model {run.model} added"


def _of_runs(new: RunRecord, old: RunRecord) -> Iterator[str]:
    if new.model_sha256 != old.model_sha256:
        yield f"the file of model {new.model}, from {old.model_sha256[:8]} to {new.model_sha256[:8]}"
    if new.windows != old.windows:
        yield f"the windows of model {new.model}, from {old.windows:,} to {new.windows:,}"
    elif new.windows_sha256 != old.windows_sha256:
        yield f"the windows of model {new.model}"
    for layer, before in paired_layers(new.layers, old.layers):
        if before and before.kernel != layer.kernel:
            yield f"the kernel of {layer.title} of model {new.model}, from {before.kernel} to {layer.kernel}"

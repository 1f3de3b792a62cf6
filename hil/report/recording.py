"""From a result to its record."""

from dataclasses import asdict, fields
from typing import Any, TypeVar

from hil.report.records import (
    BuildRecord,
    ChipRecord,
    CyclesRecord,
    FailureRecord,
    JobRecord,
    LayerRecord,
    RunRecord,
)
from hil.report.wording import failure_summary, mismatch_line, printable
from hil.runner.results import OwnBuild, Result, Run
from hil.toolchain.image import Image

R = TypeVar("R")


def copied(kind: type[R], source: Any) -> R:
    """A record with those of its fields that the source has too."""
    given = asdict(source)
    return kind(**{each.name: given[each.name] for each in fields(kind) if each.name in given})  # type: ignore[arg-type]


def job_record(name: str, board: str, slot: str | None, result: Result) -> JobRecord:
    """Of a result whose runs are all on one board."""
    first = result.runs[0] if result.runs else None
    return JobRecord(
        name=printable(name),
        board=board,
        slot=slot and printable(slot),
        probe=first.slot.probe_id if first else None,
        virtual=bool(first and first.slot.virtual),
        chip_name=first.slot.board.chip.name if first else None,
        suite=result.suite,
        reference=result.reference,
        outputs=result.verdict,
        build=_build(first.build) if first else None,
        runs=tuple(
            map(_run, sorted(result.runs, key=lambda run: (run.model, run.input != "int8", run.link)))
        ),
        error=result.error,
        notes=result.notes,
        warnings=result.warnings,
    )


def _run(run: Run) -> RunRecord:
    return RunRecord(
        model=printable(run.model),
        input=run.input,
        link=run.link,
        verdict=run.verdict,
        windows=run.windows,
        exact=run.exact,
        correct=run.correct,
        retries=run.traffic.retries,
        model_sha256=run.model_sha256,
        windows_sha256=run.windows_sha256,
        chip=copied(ChipRecord, run.conditions) if run.conditions else None,
        cycles=copied(CyclesRecord, run.cycles) if run.cycles else None,
        layers=tuple(copied(LayerRecord, layer) for layer in run.layers),
        failure=_failure(run) if run.verdict == "fail" else None,
        error=run.rig_error,
    )


def _failure(run: Run) -> FailureRecord:
    told = failure_summary(run), tuple(map(mismatch_line, run.mismatches))
    if run.diagnosis is None:
        return FailureRecord(*told)
    return FailureRecord(*told, run.diagnosis.cause, run.diagnosis.layer, run.diagnosis.text)


def _build(build: Image | OwnBuild) -> BuildRecord:
    if isinstance(build, OwnBuild):
        settings = {"image": build.elf.name, "function": build.function}
        return BuildRecord(build.sha256, build.flash_bytes, build.ram_bytes, {}, {}, {}, settings, (), {})
    sizes = build.sizes
    return BuildRecord(
        sha256=build.sha256,
        flash=sizes.flash,
        ram=sizes.ram,
        flash_parts={
            part: getattr(sizes, part) for part in ("weights", "quantization", "kernels", "harness")
        },
        ram_parts={
            "arena": sizes.arena,
            "stack": sizes.stack,
            "variables": sizes.ram - sizes.arena - sizes.stack,
        },
        function_sizes=dict(build.function_sizes),
        settings={
            "compiler": build.toolchain,
            "CMSIS-NN": build.cmsis_nn,
            "rounding": build.rounding,
            "DSP": "on" if build.dsp else "off",
            "arena": "in CCM" if build.arena_in_ccm else "in RAM",
            "replaced functions": ", ".join(build.replaced) or "none",
        },
        flags=build.flags,
        user_files=dict(build.user_files),
    )

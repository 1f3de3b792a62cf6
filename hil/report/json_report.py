"""The one serializer of results. The JSON report, the page and the history all use these fields.

Scripts and stored histories rely on the names: add to them, and never rename one.
"""

import json
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from hil.report.fields import Fields, as_fields
from hil.report.wording import failure_summary, mismatch_line
from hil.runner.results import Result, Run
from hil.runtime.runtime import OwnBuild
from hil.toolchain.image import Image

FORMAT = 1
_MOST_SUMMARY_CLASSES = 32  # a larger confusion matrix fits no page, and would swell the history


def json_text(result: Result) -> str:
    return json.dumps(result_fields(result)) + "\n"


def result_fields(result: Result) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "verdict": result.verdict,
        "hil": version("hil"),
        "suite": result.suite,
        "reference": result.reference,
        "error": result.error,
        "notes": result.notes,
        "warnings": result.warnings,
        "seconds": {stage: round(seconds, 3) for stage, seconds in result.seconds.items()},
        "runs": [run_fields(run) for run in result.runs],
    }


def summary_fields(result: Result, job: dict[str, Any]) -> Fields:
    """Serializes one board's result for the page and the history, which keep nothing of single windows."""
    in_order = sorted(result.runs, key=lambda run: (run.model, run.input != "int8", run.link))
    runs = [_run_summary(run) for run in in_order]
    for run in runs:
        if len(run["confusion"] or ()) > _MOST_SUMMARY_CLASSES:
            run["confusion"] = None
    return as_fields(
        job | {"outputs": result.verdict, "build": runs[0]["build"] if runs else None, "runs": runs}
    )


def run_fields(run: Run) -> dict[str, Any]:
    return _run_summary(run) | {"wrong_windows": run.wrong_windows, "outputs": run.outputs.tolist()}


def _run_summary(run: Run) -> dict[str, Any]:
    """A new field of a run goes here."""
    return {
        "board": run.slot.board.name,
        "chip": run.slot.board.chip.name,
        "probe": run.slot.probe_id,
        "virtual": run.slot.virtual,
        "link": run.link,
        "input": run.input,
        "model": run.model,
        "model_sha256": run.model_sha256,
        "windows_sha256": run.windows_sha256,
        "variant": run.variant or None,
        "verdict": run.verdict,
        "windows": run.windows,
        "done": run.done,
        "exact": run.exact,
        "difference": run.difference and asdict(run.difference),
        "same_class": run.same_class,
        "correct": run.correct,
        "confusion": run.confusion,
        "recall": run.recall,
        "clock_hz": run.conditions and run.conditions.clock_hz,
        "conditions": run.conditions and asdict(run.conditions),
        "cycles": run.cycles and asdict(run.cycles),
        "quantize_cycles": run.quantize_cycles and asdict(run.quantize_cycles),
        "instructions": run.instructions,
        "layers": [asdict(layer) for layer in run.layers],
        "stack_used_bytes": run.stack_used,
        "traffic": asdict(run.traffic),
        "seconds": round(run.seconds, 3),
        "build": build_fields(run.build),
        "failure": _failure_fields(run) if run.verdict == "fail" else None,
        "diagnosis": run.diagnosis and asdict(run.diagnosis),
        "error": run.rig_error,
    }


def _failure_fields(run: Run) -> dict[str, Any]:
    return {"summary": failure_summary(run), "mismatches": [mismatch_line(each) for each in run.mismatches]}


def build_fields(build: Image | OwnBuild) -> dict[str, Any]:
    if isinstance(build, OwnBuild):
        return {**asdict(build), "elf": str(build.elf), "toolchain": None, "cmsis_nn": None}
    return {
        "elf": str(build.elf),
        "sha256": build.sha256,
        "toolchain": build.toolchain,
        "flags": build.flags,
        "cmsis_nn": build.cmsis_nn,
        "dsp": build.dsp,
        "dense": build.dense,
        "kernels": build.kernels,
        "rounding": build.rounding,
        "replaced": build.replaced,
        "planned_clock_hz": build.clock_hz,
        "arena_in_ccm": build.arena_in_ccm,
        "function_sizes": dict(build.function_sizes),
        "user_files": dict(build.user_files),
        **{f"{part}_bytes": size for part, size in asdict(build.sizes).items()},
    }

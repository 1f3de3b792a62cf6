"""The JSON result. Scripts are written against these names: add to them, and never rename one."""

import json
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from hil.runner.results import OwnBuild, Result, Run
from hil.toolchain.image import Image

FORMAT = 1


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


def run_fields(run: Run) -> dict[str, Any]:
    return {
        "board": run.slot.board.name,
        "probe": run.slot.probe_id,
        "virtual": run.slot.virtual,
        "link": run.link,
        "input": run.input,
        "model": run.model,
        "variant": run.variant or None,
        "verdict": run.verdict,
        "windows": run.windows,
        "done": run.done,
        "exact": run.exact,
        "same_class": run.same_class,
        "correct": run.correct,
        "wrong_windows": run.wrong_windows,
        "clock_hz": run.conditions and run.conditions.clock_hz,
        "conditions": run.conditions and asdict(run.conditions),
        "cycles": run.cycles and asdict(run.cycles),
        "quantize_cycles": run.quantize_cycles and asdict(run.quantize_cycles),
        "layers": [asdict(layer) for layer in run.layers],
        "stack_used_bytes": run.stack_used,
        "traffic": asdict(run.traffic),
        "seconds": round(run.seconds, 3),
        "build": build_fields(run.build),
        "diagnosis": run.diagnosis and asdict(run.diagnosis),
        "error": run.rig_error,
        "outputs": run.outputs.tolist(),
    }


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
        "rounding": build.rounding,
        "replaced": build.replaced,
        **{f"{part}_bytes": size for part, size in asdict(build.sizes).items()},
    }

"""A bench as JSON and as CSV. Scripts and baselines depend on these names, so none may change."""

import csv
import io
import json
from dataclasses import asdict
from importlib.metadata import version
from typing import Any

from hil.bench.results import BenchResult, Measurement
from hil.report.json_report import build_fields

FORMAT = 1

_OF_MODELS = ("dense", "arena_in_ccm", "function_sizes")  # fields of a build that a kernel has its own for
_CSV_COLUMNS = (
    "board", "kernel", "shape", "macs", "exact", "outcome", "source", "min", "median", "max", "spread",
    "cold", "instructions", "cycles_per_mac", "speed_up", "times_smlad_limit", "code_bytes", "constant_bytes",
    "change_percent", "clock_hz", "wait_states", "prefetch", "caches", "weights", "data", "rounding",
    "toolchain", "optimization", "cmsis_nn", "dsp", "code_in", "model_version",
)  # fmt: skip


def json_text(result: BenchResult) -> str:
    fields = {
        "format": FORMAT,
        "verdict": result.verdict,
        "hil": version("hil"),
        "error": result.error,
        "notes": result.notes,
        "warnings": result.warnings,
        "kernels": [kernel_fields(result, each) for each in result.measurements],
        "left_out": [
            {"board": each.slot.board.name, "kernel": each.kernel, "shape": each.shape, "reason": each.reason}
            for each in result.left_out
        ],
    }
    return json.dumps(fields, indent=1) + "\n"


def csv_text(result: BenchResult) -> str:
    text = io.StringIO()
    writer = csv.DictWriter(text, _CSV_COLUMNS, extrasaction="ignore")
    writer.writeheader()
    for each in result.measurements:
        fields = kernel_fields(result, each)
        nested = fields["build"] | (fields["conditions"] or {}) | (fields["cycles"] or {})
        # A spreadsheet would evaluate a file name that begins like a formula.
        name = f"'{each.kernel}" if each.kernel.startswith(tuple("=+-@")) else each.kernel
        writer.writerow(nested | fields | {"kernel": name, "shape": "x".join(map(str, each.shape))})
    return text.getvalue()


FORMATS = {"json": json_text, "csv": csv_text}  # by the option that asks for it


def kernel_fields(result: BenchResult, each: Measurement) -> dict[str, Any]:
    cycles, change, options = each.cycles, result.change(each), result.options
    return {
        "board": each.slot.board.name,
        "probe": each.slot.probe_id,
        "virtual": each.slot.virtual,
        "kernel": each.kernel,
        "shape": each.shape,
        "macs": each.macs,
        "exact": None if each.outcome in ("unchecked", "not run") else each.outcome == "exact",
        "outcome": each.outcome,
        "detail": each.detail or None,
        "cycles": cycles and asdict(cycles) | {"spread": cycles.max - cycles.min, "cold": each.cold_cycles},
        "instructions": each.instructions,
        "cycles_per_mac": _rounded(each.cycles_per_mac),
        "speed_up": _rounded(result.speed_up(each)),
        "times_smlad_limit": _rounded(each.times_smlad_limit),
        "code_bytes": each.code_bytes,
        "constant_bytes": each.constant_bytes,
        "baseline_cycles": change and change.before,
        "change_percent": change and _rounded(change.percent),
        "regressed": change and change.regressed,
        "clock_hz": each.conditions and each.conditions.clock_hz,
        "conditions": each.conditions and asdict(each.conditions),
        "weights": "ram" if options.weights_in_ram else each.slot.board.code_in,
        "data": "ccm" if each.image.arena_in_ccm else "sram",
        "rounding": options.rounding,
        "optimization": options.build.optimize,
        "build": {name: value for name, value in build_fields(each.image).items() if name not in _OF_MODELS},
    }


def _rounded(value: float | None) -> float | None:
    return None if value is None else round(value, 4)

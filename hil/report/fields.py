"""Reading serialized results. The page and the gates read these, whether new or from the history."""

import json
from typing import Any

REMAINDER = "REMAINDER"  # the op of the last row of `layers`: the whole minus the timed rows
FUNCTION_ROWS = ("FUNCTION", "SAMPLED_FUNCTION")  # the ops of a user's image, whose `kernel` names a function


class Fields(dict[str, Any]):
    """A JSON object whose keys read as attributes. A key that an older hil did not write reads as None."""

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):  # libraries look for special methods this way
            raise AttributeError(name)
        return self.get(name)


def as_fields(serialized: dict[str, Any]) -> Fields:
    """Returns what would be read back from the JSON."""
    return parse_fields(json.dumps(serialized))


def parse_fields(text: str) -> Fields:
    found: Fields = json.loads(text, object_hook=Fields)
    return found


def timed_runs(job: Fields) -> list[Fields]:
    """Returns one run for each model and input form: the slowest exact one, since links are not timed."""
    alike: dict[tuple[str, str], list[Fields]] = {}
    for run in job.runs:
        if run.cycles and run.conditions:
            alike.setdefault((run.model, run.input), []).append(run)
    return [min(runs, key=lambda run: (run.verdict != "pass", -run.cycles.median)) for runs in alike.values()]


def layer_title(layer: Fields) -> str:
    if layer.operator is not None:
        return f"layer {layer.operator} ({layer.op})"
    if layer.op in FUNCTION_ROWS:
        return f"the function {layer.kernel}"
    titles = {"QUANTIZE_INPUT": "input quantization", REMAINDER: "the remainder"}
    return titles.get(layer.op, str(layer.op).lower())


def size_parts(build: Fields, measure: str) -> dict[str, int]:
    """Returns what the flash or the RAM of an image holds. Nothing is known of one that the user built."""
    if build.weights_bytes is None:
        return {}
    if measure == "flash":
        return {part: build[f"{part}_bytes"] for part in ("weights", "quantization", "kernels", "harness")}
    variables = build.ram_bytes - build.arena_bytes - build.stack_bytes
    return {"arena": build.arena_bytes, "stack": build.stack_bytes, "variables": variables}

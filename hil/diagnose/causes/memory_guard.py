"""A guard beside the arena was overwritten."""

from hil.diagnose.causes import Cause, Finding
from hil.diagnose.evidence import Evidence


def prove(evidence: Evidence) -> Finding | None:
    window = evidence.run.overwriting_window
    if window is None:
        return None
    cure = "check the bounds of its loops, and the size of any scratch buffer that it uses"
    if not evidence.layers:
        return Finding(
            "The function writes past its output.", f"window {window} changed a guard beside it", cure
        )
    windows = evidence.case.model.int8_windows
    assert windows is not None
    evidence.experiments.stepping().start_after(evidence.model.name, windows[:window])
    position = evidence.experiments.trace(evidence.model.name, windows[window : window + 1]).overwriting_layer
    layer = None if position is None else evidence.layers[position]
    return Finding(
        f"{f'Layer {layer.operator}' if layer else 'A kernel'} writes outside the arena.",
        f"window {window} changed a guard beside the arena",
        cure,
        layer.operator if layer else None,
    )


CAUSE = Cause("memory", 10, prove)

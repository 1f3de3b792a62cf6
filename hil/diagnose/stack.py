"""The cure for a stack overflow: a --stack that has been tried on the board."""

import contextlib
from dataclasses import replace

from hil.diagnose.experiments import Experiments
from hil.errors import HilError
from hil.link.watch import STACK_CURE_START, CoreStopped
from hil.runner.plan import Case
from hil.runner.results import Diagnosis, Run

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
                "Look for recursion without end, or use smaller arrays or a larger board."
            )
        else:
            size = min(used + _MARGIN_BYTES + -used % _MARGIN_BYTES, largest)
            cure = f"Cure: pass --stack {size}. Given a larger stack, the code ran and used {used:,} bytes."
        lines = [line for line in diagnosis.text.splitlines() if not line.startswith(STACK_CURE_START)]
        return replace(diagnosis, text="\n".join([*lines, cure]))
    return diagnosis

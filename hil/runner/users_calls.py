"""Layers for a user's infer119.c, from the log that firmware/profile/timed_calls.c keeps."""

import numpy as np

from hil.elf.file import Elf
from hil.link.batch import Windows
from hil.runner.firmware import TIMED_KERNEL
from hil.runner.results import LayerCycles
from hil.runner.session import HarnessSession

_WINDOWS = 5  # each takes a request of its own


def timed_calls(session: HarnessSession, model: str, windows: Windows, whole: int) -> tuple[LayerCycles, ...]:
    """A row for each call of the dense kernel, and one for what they leave of the whole."""
    function = f"classify_{model}"
    calls = _calls(session, model, windows)
    if not calls:
        return (LayerCycles("INFERENCE", None, function, 0, whole),)
    rest = max(whole - sum(call.cycles for call in calls), 0)
    return LayerCycles("QUANTIZE_INPUT", None, f"the rest of {function}", 0, rest), *calls


def _calls(session: HarnessSession, model: str, windows: Windows) -> list[LayerCycles]:
    """None, unless the log holds them all and every window makes as many."""
    log = Elf(session.firmware.image.elf).symbol("hil_call_log")
    if log is None:
        return []
    logs = []
    for window in windows[:_WINDOWS]:
        session.device.write32(log.address, 0)
        session.outputs(model, window[np.newaxis])
        logs.append(np.frombuffer(session.device.read(log.address, log.size), "<u4"))
    count, *others = {int(words[0]) for words in logs}
    entries = np.median(logs, axis=0)[1:].astype(int).reshape(-1, 2).tolist()
    if others or count > len(entries):
        return []
    return [
        LayerCycles("FULLY_CONNECTED", number, TIMED_KERNEL, macs, cycles)
        for number, (cycles, macs) in enumerate(entries[:count])
    ]

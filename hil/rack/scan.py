"""Writing a rack file from what is attached."""

from collections import Counter
from collections.abc import Sequence

import tomli_w

from hil.errors import RigError
from hil.probe.discovery import AttachedProbe, attached_probes
from hil.probe.probe_ids import VIRTUAL
from hil.probe.slots import DEFAULT_VIRTUAL_BOARDS, NO_PROBE
from hil.rack.rackfile.schema import FORMAT
from hil.report.wording import printable
from hil.spec import BUILT_IN_SUITE
from hil.target.board import find_board

_JOB = f"""\
[[job]]
suite = "{BUILT_IN_SUITE}"  # or a suite folder, a .tflite or an infer119.c, relative to this file
# gates = {{ cycles = {{ percent = 5 }} }}
"""


def probes_to_list(*, virtual: bool) -> list[AttachedProbe]:
    if virtual:
        return [AttachedProbe(VIRTUAL + name, "virtual", find_board(name)) for name in DEFAULT_VIRTUAL_BOARDS]
    if probes := attached_probes():
        return probes
    raise RigError(NO_PROBE.cause, f"{NO_PROBE.cure} For a rack of emulated boards, add --virtual.")


def doubt_about(probe: AttachedProbe) -> str | None:
    """Says why the probe cannot become a slot as it is."""
    if probe.board:
        return None
    return probe.problem.cause if probe.problem else f"Its board is not certain: {probe.finding}."


def rack_text(probes: Sequence[AttachedProbe]) -> str:
    """Returns the rack file.

    It has no ports: their names change at each plug-in, and a run finds them itself.
    """
    seen: Counter[str] = Counter()
    parts = [f"format = {FORMAT}\n"]
    for probe in probes:
        board = probe.board or next(iter(probe.candidates), None)
        kind = board.name if board else "unknown"
        seen[kind] += 1
        table = "[[slot]]\n" + tomli_w.dumps(
            {"name": f"{kind}-{seen[kind]}", "board": kind, "probe": probe.id}
        )
        if doubt := doubt_about(probe):
            table = _comment(f"{doubt} Correct that, then uncomment the slot.\n{table}")
        elif not probe.id.startswith(VIRTUAL):
            table += _comment('power = ["uhubctl", "-l", "1-1", "-p", "2", "-a", "cycle"]')
        parts.append(_comment(probe.title) + table)
    return "\n".join([*parts, _JOB])


def _comment(text: str) -> str:
    return "".join(f"# {part}\n" for part in printable(text).splitlines())

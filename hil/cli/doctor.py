"""`hil doctor`: check the set-up, and give the cure for each problem."""

from __future__ import annotations

import tempfile
import textwrap
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal

import click

from hil.cli import exit_codes
from hil.cli.output import console, note
from hil.errors import HilError, RigError

if TYPE_CHECKING:
    from collections.abc import Callable, Iterator

    from hil.probe.discovery import AttachedProbe
    from hil.spec import ToolchainName

_STYLES = {"ok": "green", "note": "yellow", "PROBLEM": "bold red"}
_SUBJECT_WIDTH = 13
_GRADE_WIDTH = 9


@dataclass(frozen=True)
class SetupItem:
    grade: Literal["ok", "note", "PROBLEM"]  # only a problem stops a run
    subject: str
    text: str


@click.command("doctor")
@click.option(
    "--toolchain", type=click.Choice(["gcc", "clang"]), help="Check this compiler, not the default."
)
@click.option("--cmsis-nn", type=click.Path(path_type=Path), help="Check this CMSIS-NN, not the default.")
@click.option("--hardware", is_flag=True, help="Count finding no probe as a problem.")
def command(toolchain: ToolchainName | None, cmsis_nn: Path | None, hardware: bool) -> None:
    """Check the compiler, CMSIS-NN, USB access, probes and serial ports.

    Exits with 3 if something would stop a run. No attached board is halted or reset.
    """
    problems = 0
    for finding in _findings(toolchain, cmsis_nn, hardware):
        _print(finding)
        problems += finding.grade == "PROBLEM"
    if problems:
        note(f"{problems} problem{'s' if problems > 1 else ''} would stop a run.")
        raise SystemExit(exit_codes.BY_VERDICT["error"])
    note("Ready: `hil run` has what it needs.")


def _print(finding: SetupItem) -> None:
    from rich.text import Text

    first, _, rest = finding.text.partition("\n")
    grade = (finding.grade.ljust(_GRADE_WIDTH), _STYLES[finding.grade])
    console().print(Text.assemble(grade, finding.subject.ljust(_SUBJECT_WIDTH), first), soft_wrap=True)
    if rest:
        note(textwrap.indent(rest, " " * (_GRADE_WIDTH + _SUBJECT_WIDTH)))


def _findings(toolchain: ToolchainName | None, cmsis_nn: Path | None, hardware: bool) -> Iterator[SetupItem]:
    from hil.target.board import known_boards
    from hil.toolchain.cmsis_nn import find_cmsis_nn
    from hil.toolchain.compilers import find_toolchain

    folders = _check("Folders", _writable_folders)
    yield folders
    yield _check("Compiler", lambda: str(find_toolchain(toolchain)))
    yield _check("CMSIS-NN", lambda: "{0.version}, in {0.root}".format(find_cmsis_nn(cmsis_nn)))
    boards = _check("Board files", lambda: f"{len(known_boards())} boards")
    yield boards
    if folders.grade == boards.grade == "ok":  # looking at a probe takes a lock, and needs the boards
        yield from _probe_findings(hardware)


def _check(subject: str, describe: Callable[[], str]) -> SetupItem:
    try:
        return SetupItem("ok", subject, describe())
    except (HilError, OSError) as problem:
        return SetupItem("PROBLEM", subject, str(problem))


def _writable_folders() -> str:
    from hil.paths import cache_dir, data_dir

    for folder in (cache_dir(), data_dir()):
        try:
            folder.mkdir(parents=True, exist_ok=True)
            tempfile.TemporaryFile(dir=folder).close()
        except OSError as error:
            raise RigError(
                f"Cannot write to {folder}: {error.strerror}.", "Set HIL_HOME to a folder of your own."
            ) from error
    return f"cache in {cache_dir()}, data in {data_dir()}"


def _probe_findings(hardware: bool) -> Iterator[SetupItem]:
    from hil.probe.discovery import attached_probes
    from hil.probe.slots import NO_PROBE, missing_probe_problem
    from hil.probe.usb_bus import usb_devices

    if not usb_devices():
        yield SetupItem(
            "note", "USB", "No USB device is visible here.\nIn a container, pass /dev/bus/usb in."
        )
    probes = attached_probes()
    for probe in probes:
        yield from _board_findings(probe)
        yield from _port_findings(probe)
    if len(probes) > 1:
        yield SetupItem("note", "Probe", "With several probes, `hil run` needs --probe, --board or --all.")
    if probes:
        return
    if problem := NO_PROBE if hardware else missing_probe_problem():
        yield SetupItem("PROBLEM", "Probe", str(problem))
    else:
        yield SetupItem("note", "Probe", f"{NO_PROBE.cause} `hil run` uses virtual boards.\n{NO_PROBE.cure}")


def _board_findings(probe: AttachedProbe) -> Iterator[SetupItem]:
    from hil.probe.drivers import UPGRADE_CURE
    from hil.probe.slots import naming_advice, why_no_board

    if probe.problem:
        retry = "\nA run would also try to connect under reset." if probe.silent else ""
        yield SetupItem("PROBLEM", "Probe", f"{probe.problem}{retry}")
    elif probe.board:
        yield SetupItem("ok", "Probe", f"{probe.id}, {probe.title}: {probe.board.name}")
    else:
        yield SetupItem("note" if probe.candidates else "PROBLEM", "Probe", str(why_no_board(probe)))
    if probe.needed_firmware:
        yield SetupItem(
            "note",
            "Board",
            f"The ST-Link's firmware, {probe.firmware}, hides the board's ID: that needs "
            f"{probe.needed_firmware} or later.\n{UPGRADE_CURE}",
        )
    if advice := naming_advice(probe):
        yield SetupItem(
            "note", "Board", f"Only the chip is known, so a run uses its internal clock.\n{advice}"
        )


def _port_findings(probe: AttachedProbe) -> Iterator[SetupItem]:
    from hil.probe.ports import choose_port, permission_problem

    if probe.board is None or not probe.board.has_file:
        return
    port = choose_port(probe.board, probe.id, is_stlink=probe.description.startswith("ST-Link"))
    if port.url is None:
        yield SetupItem("note", "Serial port", f"A run uses debug memory alone. {port.reason}")
    elif problem := permission_problem(port.url):
        yield SetupItem("PROBLEM", "Serial port", str(problem))
    else:
        yield SetupItem("ok", "Serial port", port.url)

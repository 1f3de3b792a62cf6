"""The `hil_board` fixture. pytest loads this wherever hil is installed, so it imports nothing."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

if TYPE_CHECKING:
    from hil.api import FlashedBoard

_WAIT_S = 300  # for a probe that another test process holds
_VIRTUAL_USED, _NOTE = "hil_virtual_board", "hil_note"


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("hil", "the board of the hil_board fixture")
    group.addoption(
        "--hil-board", action="append", default=[], metavar="NAME", help="repeats; each test runs on each"
    )
    group.addoption("--hil-probe", metavar="ID", help="one probe, by its exact ID")
    group.addoption("--hil-port", metavar="URL", help="a serial port, or any pyserial URL")
    group.addoption("--hil-virtual", action="store_true", help="only virtual boards")
    group.addoption("--hil-hardware", action="store_true", help="never virtual boards")


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", "hil(what, **options): what hil_board holds; see hil.open_board")


def pytest_generate_tests(metafunc: pytest.Metafunc) -> None:
    if "hil_board" in metafunc.fixturenames and (boards := metafunc.config.getoption("hil_board")):
        metafunc.parametrize("hil_board", boards, indirect=True)


@pytest.fixture
def hil_board(request: pytest.FixtureRequest) -> Iterator[FlashedBoard]:
    """A board flashed with infer119, or with what @pytest.mark.hil names, relative to the test's file."""
    from hil.api import open_board

    given = {
        name: request.config.getoption(f"hil_{name}") for name in ("probe", "port", "virtual", "hardware")
    }
    options = {name: value for name, value in given.items() if value not in (None, False)}
    options |= {"board": getattr(request, "param", None), "wait_s": _WAIT_S, "folder": request.path.parent}
    if mark := request.node.get_closest_marker("hil"):
        options |= dict(zip(("what",), mark.args, strict=False)) | mark.kwargs
    with open_board(**options) as board:
        if board.virtual:
            request.node.user_properties.append((_VIRTUAL_USED, board.name))
        request.node.user_properties += [(_NOTE, text) for text in board.notes]
        yield board


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    reports = [report for outcome in ("passed", "failed") for report in terminalreporter.getreports(outcome)]
    properties = [pair for report in reports for pair in getattr(report, "user_properties", ())]
    for text in dict.fromkeys(text for key, text in properties if key == _NOTE):
        terminalreporter.write_line(f"hil: {text}")
    if boards := sorted({str(board) for key, board in properties if key == _VIRTUAL_USED}):
        terminalreporter.write_line(
            f"hil ran on virtual boards, whose cycles are modelled: {', '.join(boards)}"
        )

import io

from rich.console import Console

from hil.cli import rack_live
from hil.rack.outcome import Notice, SlotActivity


def watched(monkeypatch, *, terminal):
    screen = io.StringIO()
    console = Console(
        file=screen, force_terminal=terminal, force_interactive=terminal, width=100, _environ={}
    )
    monkeypatch.setattr(rack_live, "console", lambda: console)
    with rack_live.watching() as watch:
        watch(SlotActivity("[red]f103-1", "gestures", "model a, int8 over uart", 5, 10))
        watch(Notice("f103-2 is busy\x1b[2J"))
    return screen.getvalue()


def test_a_terminal_gets_a_table_with_names_as_they_are(monkeypatch):
    shown = watched(monkeypatch, terminal=True)
    assert all(text in shown for text in ("[red]f103-1", "model a, int8 over uart", "f103-2 is busy"))
    assert "\x1b[2J" not in shown


def test_a_pipe_gets_log_lines_only(monkeypatch):
    (line,) = watched(monkeypatch, terminal=False).splitlines()
    assert line.endswith(" f103-2 is busy\ufffd[2J")

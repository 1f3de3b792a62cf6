"""The boards and files that a rack file names."""

import os
from pathlib import Path

from hil.errors import InputError
from hil.rack.rackfile.validation import Location, Problems, meant, quoted, suggestion
from hil.target.board import Board, known_boards, read_board


class Resolver:
    """Each look-up gives None, and notes a mistake, where there is no such thing."""

    def __init__(self, folder: Path, problems: Problems) -> None:
        self.folder = folder
        self._problems = problems
        self._boards = known_boards()
        self._in_use: dict[str, Board] = {}

    def board(self, name: str, location: Location) -> Board | None:
        """Once a board file has been named, the name inside it stands for it too."""
        board = self._board_file(name, location) if name.endswith(".toml") else self._known(name, location)
        if board and self._in_use.setdefault(board.name, board) != board:
            self._problems.add(location, f"is a second board called {board.name}. Rename it in its file.")
        return board

    def path(self, text: str | None, location: Location, *also: str) -> Path | None:
        """Relative to the rack file. `also` holds the names that are not paths but would have been right."""
        if text is None:
            return None
        # os.path takes an unknown user or an overlong name calmly, where pathlib raises.
        path = self.folder / os.path.expanduser(text)  # noqa: PTH111
        if os.path.exists(path):  # noqa: PTH110
            return path.resolve()
        beside = [other.name for other in path.parent.glob("*")] if os.path.isdir(path.parent) else []  # noqa: PTH112
        likely = meant(text, also) or [str(Path(text).parent / name) for name in meant(path.name, beside)]
        advice = (
            f"Did you mean {quoted(likely[0])}?" if likely else "Paths start from the rack file's folder."
        )
        self._problems.add(location, f"{path} does not exist. {advice}")
        return None

    def file(self, text: str | None, location: Location) -> Path | None:
        path = self.path(text, location)
        if path and path.is_dir():
            self._problems.add(location, f"{path} is a folder. Name a file.")
        return path

    def _known(self, name: str, location: Location) -> Board | None:
        boards = self._boards | self._in_use
        if name not in boards:
            self._problems.add(location, f"there is no board {quoted(name)}. {suggestion(name, boards)}")
        return boards.get(name)

    def _board_file(self, text: str, location: Location) -> Board | None:
        path = self.path(text, location)
        try:
            return read_board(path) if path else None
        except InputError as error:
            self._problems.add(location, str(error))
            return None

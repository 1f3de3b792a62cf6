"""Where things live: what ships with hil, what it caches, and what it keeps for the user."""

import os
from pathlib import Path
from typing import Literal

import platformdirs

_PACKAGE = Path(__file__).resolve().parent


def shipped(folder: Literal["boards", "firmware", "suites"]) -> Path:
    """A folder that sits beside the package in a checkout, and inside it in a wheel."""
    in_checkout = (_PACKAGE.parent / "pyproject.toml").is_file() and (_PACKAGE.parent / folder).is_dir()
    return _PACKAGE.parent / folder if in_checkout else _PACKAGE / "shipped" / folder


def cache_dir() -> Path:
    """Anything here can be made again: objects, images, the pinned CMSIS-NN."""
    return _under_home("cache") or platformdirs.user_cache_path("hil", appauthor=False)


def data_dir() -> Path:
    """What must not be lost: backups, history, locks, the user's board files."""
    return _under_home("data") or platformdirs.user_data_path("hil", appauthor=False)


def log_dir() -> Path:
    return _under_home("logs") or platformdirs.user_log_path("hil", appauthor=False)


def _under_home(name: str) -> Path | None:
    home = os.environ.get("HIL_HOME")
    return Path(home).expanduser().resolve() / name if home else None

"""A copy of the samples to run `hil` in. Nothing here imports from hil or from the other tests."""

import contextlib
import json
import os
import shutil
import sqlite3
import subprocess
import sys
from pathlib import Path

SAMPLES = Path(__file__).parent / "samples"


class Lab:
    """A working folder that is also HIL_HOME, so the stored data is in its place."""

    def __init__(self, folder):
        self.folder = folder.resolve()
        shutil.copytree(SAMPLES, folder, dirs_exist_ok=True, ignore=shutil.ignore_patterns("results"))
        cache = Path(os.environ["HIL_HOME"], "cache").resolve()
        (folder / "cache").symlink_to(cache, target_is_directory=True)
        self.environment = {**os.environ, "HIL_HOME": str(self.folder), "COLUMNS": "200"}
        # The history and the quarantine know a rack file by its absolute path.
        slots = folder / "data/rack/slots.json"
        slots.write_text(self._moved_here(slots), encoding="utf-8")
        with contextlib.closing(sqlite3.connect(folder / "data/history.sqlite")) as history:
            history.executescript(self._moved_here(folder / "data/history.sql"))

    def _moved_here(self, file):
        return file.read_text(encoding="utf-8").replace("/lab/", f"{self.folder.as_posix()}/")

    def python(self, *words, exits=0):
        done = subprocess.run(
            [sys.executable, *words],
            cwd=self.folder,
            env=self.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            encoding="utf-8",
            timeout=280,
        )
        assert done.returncode == exits, done.stdout + done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done.stdout

    def hil(self, words, exits=0):
        return self.python("-m", "hil", *words.split(), exits=exits)

    def result(self, name, words, exits=0):
        """Runs a command with `--json NAME.json`, and returns what it wrote."""
        self.hil(f"{words} --json {name}.json", exits)
        return json.loads((self.folder / f"{name}.json").read_bytes())


def released(name):
    """What the same command wrote at the release."""
    return json.loads((SAMPLES / "results" / f"{name}.json").read_bytes())

"""Running the real command, as a user does."""

import os
import subprocess
import sys

from click.testing import CliRunner

from hil.cli.main import hil as group

HIL = [sys.executable, "-m", "hil"]


def hil(*args, cwd=None, env=None):
    done = subprocess.run(
        [*HIL, *map(str, args)],
        cwd=cwd,
        env={**os.environ, **(env or {})},
        stdin=subprocess.DEVNULL,
        capture_output=True,
        encoding="utf-8",
        timeout=280,
    )
    assert "Traceback" not in done.stderr, done.stderr
    assert "a bug of its own" not in done.stdout + done.stderr, done.stdout + done.stderr
    return done


def invoke(command, *args):
    """Runs one sub-command in this process, with the group's settings: click keeps those of the first use."""
    return CliRunner().invoke(command, list(map(str, args)), catch_exceptions=False, **group.context_settings)

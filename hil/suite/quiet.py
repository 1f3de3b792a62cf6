"""Hides the log output of Keras and the TensorFlow converter."""

import io
import os
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path

_STDERR = 2


@contextmanager
def quiet() -> Iterator[None]:
    """Discards prints, warnings and what C++ writes to stderr."""
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "2")
    # oneDNN picks its order of summing by CPU, which would make calibration differ between machines.
    os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
    sys.stderr.flush()
    # Libraries keep the stream that they saw on import, so the Python-level sink is never closed.
    with (
        Path(os.devnull).open("wb") as sink,
        warnings.catch_warnings(action="ignore"),
        redirect_stdout(io.StringIO()),
        redirect_stderr(io.StringIO()),
    ):
        terminal = os.dup(_STDERR)
        os.dup2(sink.fileno(), _STDERR)
        try:
            yield
        finally:
            os.dup2(terminal, _STDERR)
            os.close(terminal)

"""What every test gets: a home of its own, and reasons to skip where a tool is missing."""

import importlib.util
import os
import shutil
from collections import Counter
from pathlib import Path

import pytest

from hil.paths import cache_dir

# Builds are cached by content, so tests share one cache; compiling afresh for each would take an hour.
SHARED_CACHE = cache_dir()

TOOLS = {
    "gcc": lambda: shutil.which("arm-none-eabi-gcc"),
    "qemu": lambda: shutil.which("qemu-system-arm"),
    "chromium": lambda: shutil.which("chromium"),
    "tensorflow": lambda: importlib.util.find_spec("tensorflow"),
    "tflm": lambda: importlib.util.find_spec("tflite_micro"),
    "labgrid": lambda: importlib.util.find_spec("labgrid"),
    "HIL_TEST_DATA": lambda: os.environ.get("HIL_TEST_DATA"),
}


def pytest_configure(config):
    config.addinivalue_line("markers", f"needs(*tools): skip without these, out of {', '.join(TOOLS)}")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Leaves CI the first of every four cases of a sweep, which keeps it under 15 minutes."""
    seen = Counter()
    for item in items:
        if item.get_closest_marker("sweep"):
            if seen[item.function] % 4:
                item.add_marker("exhaustive")
            seen[item.function] += 1
        if item.get_closest_marker("sweep") or item.get_closest_marker("exhaustive"):
            item.add_marker("slow")


def pytest_runtest_setup(item):
    for mark in item.iter_markers("needs"):
        for tool in mark.args:
            if not TOOLS[tool]():
                pytest.skip(f"needs {tool}, which this machine lacks")


def enter_new_home(home, patch):
    SHARED_CACHE.mkdir(parents=True, exist_ok=True)
    (home / "cache").symlink_to(SHARED_CACHE, target_is_directory=True)
    patch.setenv("HIL_HOME", str(home))
    patch.setenv("CMSIS_PACK_ROOT", str(home / "no-packs"))
    patch.delenv("HIL_CMSIS_NN", raising=False)
    return home


@pytest.fixture(scope="session", autouse=True)
def _session_home(tmp_path_factory):
    """Keeps fixtures of a wider scope than one test out of the user's own data."""
    with pytest.MonkeyPatch.context() as patch:
        yield enter_new_home(tmp_path_factory.mktemp("home"), patch)


@pytest.fixture(autouse=True)
def hil_home(tmp_path_factory, monkeypatch):
    return enter_new_home(tmp_path_factory.mktemp("home"), monkeypatch)


@pytest.fixture(scope="session")
def test_data():
    """The folder with models/ (MLPerf Tiny) and handbook/; use with needs("HIL_TEST_DATA")."""
    return Path(os.environ["HIL_TEST_DATA"])

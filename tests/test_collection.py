"""pytest silently skips some folder names, such as `build`, so check that it finds every test file."""

import re
from fnmatch import fnmatch
from pathlib import Path

TESTS = Path(__file__).parent
HAS_TESTS = re.compile(r"^(def test_|class Test)", re.MULTILINE)


def is_collected(path, config):
    folders = path.relative_to(TESTS).parts[:-1]
    skipped = any(
        fnmatch(folder, pattern) for folder in folders for pattern in config.getini("norecursedirs")
    )
    return not skipped and any(fnmatch(path.name, pattern) for pattern in config.getini("python_files"))


def test_every_file_with_tests_is_collected(pytestconfig):
    modules = [path for path in TESTS.rglob("*.py") if path.name != "conftest.py"]
    with_tests = [path for path in modules if HAS_TESTS.search(path.read_text(encoding="utf-8"))]
    assert Path(__file__) in with_tests
    assert [path for path in with_tests if not is_collected(path, pytestconfig)] == []


def test_a_file_that_pytest_would_skip_is_noticed(pytestconfig):
    assert not is_collected(TESTS / "build" / "test_image.py", pytestconfig)
    assert not is_collected(TESTS / "link" / "frames_checks.py", pytestconfig)

import sys

import pytest

from hil.errors import RigError
from hil.toolchain.compilers import GCC, find_toolchain


@pytest.mark.needs("gcc")
def test_gcc_is_preferred():
    assert find_toolchain(None).name == "gcc"
    assert find_toolchain("clang").name == "clang"


def test_without_gcc_clang_serves_and_without_both_the_message_says_so(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    assert str(find_toolchain(None)).startswith("clang 22.")
    with pytest.raises(RigError, match=f"No compiler: {GCC} is not on PATH"):
        find_toolchain("gcc")
    monkeypatch.setitem(sys.modules, "ziglang", None)
    with pytest.raises(RigError, match=r"No compiler: .*ziglang"):
        find_toolchain(None)


def test_a_broken_compiler_is_rig_trouble(tmp_path, monkeypatch):
    (tmp_path / GCC).write_text("#!/bin/sh\necho no licence\nexit 1\n")
    (tmp_path / GCC).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(RigError, match=r"does not work.*no licence"):
        find_toolchain(None)

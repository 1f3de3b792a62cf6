"""hil as a user installs it, away from the checkout."""

import os
import shutil
import subprocess
import sys
import sysconfig
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]
ALONE = ["--no-deps", "--no-build-isolation", "--no-index"]


def from_a_wheel(folder):
    subprocess.run([*PIP, "wheel", *ALONE, "--wheel-dir", folder, ROOT], check=True)
    return next(folder.glob("hil-*.whl"))


def from_git(folder):
    if not shutil.which("git") or not (ROOT / ".git").exists():
        pytest.skip("needs git, and a clone")
    return f"git+{ROOT.as_uri()}"


@pytest.mark.sweep
@pytest.mark.parametrize("source", [from_a_wheel, from_git])
def test_it_runs_without_the_checkout(source, tmp_path):
    site = tmp_path / "site"
    subprocess.run([*PIP, "install", *ALONE, "--target", site, source(tmp_path)], check=True)
    # -S keeps out the .pth file through which the checkout is installed; the dependencies stay in reach.
    places = os.pathsep.join([str(site), sysconfig.get_path("purelib")])
    how = {"cwd": tmp_path, "env": {**os.environ, "PYTHONPATH": places}, "capture_output": True, "text": True}
    where = subprocess.run(
        [sys.executable, "-S", "-c", "import hil.paths as p; print(p.shipped('firmware'))"], **how
    )
    assert Path(where.stdout.strip()) == site.resolve() / "hil" / "shipped" / "firmware"
    run = ["run", "--virtual", "--board", "nucleo-f103rb", "--windows", "5"]
    done = subprocess.run([sys.executable, "-S", "-m", "hil", *run], **how)
    assert done.returncode == 0, done.stdout + done.stderr

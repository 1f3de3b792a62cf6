"""What every command does with a path that it is asked to write."""

import json
import os
import signal
import subprocess
import sys
import threading
from pathlib import Path

import pytest

from hil import files
from hil.cli.input_files import input_files
from hil.cli.main import main
from hil.paths import shipped
from tests.support.cli import HIL, hil
from tests.support.racks import SHORT_JOB, slot, wait_for, write_rack
from tests.support.running import F103

SHORT_RUN = ("run", "--virtual", "--board", F103, "--windows=3", "--model=a", "--link=memory")
OLD = '{"verdict": "pass"}'
REPORTS = {
    "run": ("json", "junit", "html"),
    "profile": ("json", "junit", "html"),
    "bench": ("json", "csv"),
    "rack run": ("json", "junit", "html"),
}
needs_posix = pytest.mark.skipif(os.name != "posix", reason="needs FIFOs, devices and links")


@pytest.fixture
def command(tmp_path, monkeypatch, capfd):
    """Runs hil in this process, in an empty folder, and returns its exit code, output and errors."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(os, "environ", os.environ.copy())
    before = signal.getsignal(signal.SIGTERM)

    def run(line):
        monkeypatch.setattr(sys, "argv", ["hil", *line.split()])
        with pytest.raises(SystemExit) as ended:
            main()
        return (ended.value.code or 0, *capfd.readouterr())

    yield run
    signal.signal(signal.SIGTERM, before)


def write(**texts):
    for name, text in texts.items():
        Path(name).parent.mkdir(parents=True, exist_ok=True)
        Path(name).write_text(text)


def old_reports(name):
    write(**{f"old.{kind}": OLD for kind in REPORTS[name]})
    return " ".join(f"--{kind} old.{kind}" for kind in REPORTS[name])


@pytest.mark.parametrize("name", REPORTS)
@pytest.mark.parametrize("mistake", ["--no-such-option", "--hardware=3", "missing.file", "a b c"])
def test_a_command_that_fails_to_start_replaces_old_reports(command, name, mistake):
    assert command(f"{name} {mistake} {old_reports(name)}")[0] == 2
    assert all(OLD not in Path(f"old.{kind}").read_text() for kind in REPORTS[name])
    report = json.loads(Path("old.json").read_text())
    assert report["verdict"] == "error"
    assert "has not finished" not in report["error"]


def test_help_leaves_old_reports_alone(command):
    assert command(f"run {old_reports('run')} --help")[0] == 0
    assert Path("old.json").read_text() == OLD


@pytest.mark.slow
@pytest.mark.parametrize("name", REPORTS)
def test_a_killed_command_leaves_no_old_pass(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    last = write_rack(tmp_path, [slot("a")], [SHORT_JOB]) if name == "rack run" else "--virtual"
    words = f"{name} {old_reports(name)} {last}".split()
    paths = [Path(f"old.{kind}") for kind in REPORTS[name]]
    with subprocess.Popen([*HIL, *words], stdout=subprocess.DEVNULL) as process:
        wait_for(lambda: all(path.exists() and path.stat().st_size > len(OLD) for path in paths))
        process.kill()
    assert json.loads(paths[0].read_text())["verdict"] == "error"


INPUTS = {
    "model": "m",
    "labels.csv": "1",
    "k.c": '#include "deep/a.h"',
    "deep/a.h": '#include "../table.txt"\n#include "a.h"',
    "table.txt": "1, 2",
    "k.S": '.incbin "weights.dat"',
    "weights.dat": "w",
    "unnamed.tflite": "t",
    "repro/options.json": '{"elf": "files/image"}',
    "repro/files/image": "e",
    "repro/suite/suite.json": '{"models": [{"outputs": {"file": "out.dat"}}]}',
    "repro/suite/out.dat": "o",
    "lab/rack": '[[job]]\nlabels = "../labels.csv"',
    "lab/rack.toml": '[[job]]\nsuite = "../repro"\nwith = ["../k.c"]\n[[slot]]\npower = ["./relay"]',
    "lab/broken.toml": '[[job\nlabels = "../labels.csv"',
    "lab/utf16.toml": "\0".join('labels = "../labels.csv"'),
    "lab/relay": "r",
}


@pytest.mark.parametrize(
    "line",
    [
        "run model --json model",
        "run --json unnamed.tflite",
        "run --labels=labels.csv --junit ./labels.csv",
        "run --lables labels.csv --junit labels.csv",
        "profile --with k.c --html table.txt",
        "bench k.S --csv weights.dat",
        "bench --baseline model --csv model",
        "run repro --json repro/options.json",
        "run repro --json repro/files/image",
        "run repro/suite --json repro/suite/suite.json",
        "run repro/suite/suite.json --json=repro/suite/out.dat",
        "rack run lab/rack --json lab/rack",
        "rack run lab/rack --json labels.csv",
        "rack run lab/rack.toml --json table.txt",
        "rack run lab/rack.toml --json lab/relay",
        "rack run lab/rack.toml --html repro/suite/out.dat",
        "rack run lab/broken.toml --json labels.csv",
        "rack run lab/utf16.toml --json labels.csv",
        "run --labels labels.csv --log labels.csv",
        "rack status lab/rack.toml --json lab/rack.toml",
        "history --rack lab/rack.toml --json lab/rack.toml",
        "report --rack lab/rack.toml --html lab/rack.toml",
        "quantize model --calibration unnamed.tflite --out unnamed.tflite",
        pytest.param("run model --json soft", marks=needs_posix),
        pytest.param("run soft --json hard", marks=needs_posix),
    ],
)
def test_an_input_is_never_overwritten(command, line):
    write(**INPUTS)
    if os.name == "posix":
        Path("soft").symlink_to("model")
        Path("hard").hardlink_to("model")
    code, _, errors = command(line)
    assert (code, "would overwrite it" in errors) == (2, True)
    assert {name: Path(name).read_text() for name in INPUTS} == INPUTS


def test_the_history_and_the_built_in_suite_count_as_inputs(command, hil_home):
    write(**{str(hil_home / "data/history.sqlite"): "h"})
    assert "would overwrite" in command(f"report --html {hil_home}/data/history.sqlite")[2]
    assert shipped("suites") / "infer119/suite.json" in input_files([])


def test_a_refused_path_does_not_save_the_other_old_reports(command):
    write(**{"model": "m", "old.json": OLD})
    assert command("run model --junit model --json old.json")[0] == 2
    assert "--junit names model" in json.loads(Path("old.json").read_text())["error"]


@pytest.mark.parametrize("paths", ["--json a --junit ./a", "--json - --html -"])
def test_two_reports_cannot_share_a_path(command, paths):
    code, _, errors = command(f"run {paths}")
    assert (code, "both name" in errors) == (2, True)


def test_a_bench_that_fails_to_start_keeps_the_baseline_that_it_would_update(command):
    write(**{"base.json": OLD})
    assert "--threshold" in command("bench --baseline=base.json --json base.json --threshold=x")[2]
    assert Path("base.json").read_text() == OLD


@needs_posix
def test_links_fifos_and_devices_are_written_through(command):
    write(**{"kept/report": OLD})
    Path("link").symlink_to("kept/report")
    os.mkfifo("fifo")
    received = []
    reader = threading.Thread(target=lambda: received.append(Path("fifo").read_text()), daemon=True)
    reader.start()
    assert "does not exist" in command(f"run missing --junit link --json fifo --html {os.devnull}")[2]
    reader.join(30)
    assert json.loads(received[0])["verdict"] == "error"
    assert "<error" in Path("kept/report").read_text()
    assert (Path("link").is_symlink(), Path("fifo").is_fifo()) == (True, True)


@needs_posix
def test_a_fifo_with_no_reader_is_not_waited_for_for_ever(tmp_path, monkeypatch):
    monkeypatch.setattr(files, "READER_TIMEOUT_S", 0)
    os.mkfifo(tmp_path / "fifo")
    with pytest.raises(TimeoutError, match="No program opened"):
        files.write_to_stream(tmp_path / "fifo", b"report")


@pytest.mark.parametrize("name", REPORTS)
def test_a_dash_is_standard_output_on_an_error_too(command, name):
    code, output, _ = command(f"{name} missing --json -")
    assert (code, json.loads(output)["verdict"], Path("-").exists()) == (2, "error", False)


@pytest.mark.slow
def test_standard_output_then_holds_the_report_alone(tmp_path):
    for words in (SHORT_RUN, ("rack", "run", write_rack(tmp_path, [slot("a")], [SHORT_JOB]))):
        done = hil(*words, "--json", "-")
        assert json.loads(done.stdout)["verdict"] == "pass"
        assert "PASS" in done.stderr

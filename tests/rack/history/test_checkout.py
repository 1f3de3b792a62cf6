"""Which rack files share baselines, with real git repositories."""

import shutil
import subprocess

import pytest

from hil.rack.history import History
from hil.rack.rack import Gate
from tests.support.nights import job, night, run

pytestmark = pytest.mark.skipif(not shutil.which("git"), reason="needs git, which this machine lacks")


def git(folder, *words):
    author = "-c", "user.name=Test", "-c", "user.email=test@example.invalid", "-c", "commit.gpgsign=false"
    done = subprocess.run(["git", *author, *map(str, words)], cwd=folder, capture_output=True, check=True)
    return done.stdout.decode().strip()


def repository(folder, origin=None):
    (folder / "lab").mkdir(parents=True)
    (folder / "lab/rack.toml").write_text(f"# {folder.name}\n")
    git(folder, "init")
    git(folder, "add", ".")
    git(folder, "commit", "-m", "Start")
    if origin:
        git(folder, "remote", "add", "origin", origin)
    return folder


def run_in(folder, cycles, name="lab/rack.toml"):
    return night(job(run(cycles)), gates=[Gate("cycles", percent=5)], rack_file=folder / name)[0]


def test_the_commit_and_edits_are_recorded_and_named_in_a_regression(tmp_path):
    folder = repository(tmp_path / "a")
    (folder / "report.html").write_text("untracked")
    run_in(folder, 1000)
    first = git(folder, "rev-parse", "HEAD")
    git(folder, "commit", "--allow-empty", "-m", "Next")
    (folder / "lab/rack.toml").write_text("# edited\n")
    second = git(folder, "rev-parse", "HEAD")
    assert f"commit from {first[:8]} to {second[:8]} with edits" in run_in(folder, 2000).regressions[0].text
    with History.open() as history:
        assert (history.night().commit, history.night().dirty) == (second, True)


def test_a_moved_checkout_keeps_its_baseline(tmp_path):
    run_in(repository(tmp_path / "a"), 1000)
    assert run_in((tmp_path / "a").rename(tmp_path / "b"), 2000).verdict == "fail"


def test_shallow_clones_keep_the_baseline_and_no_token_is_stored(tmp_path, hil_home):
    source = repository(tmp_path / "source")
    urls = (
        "git@git.invalid:lab/fw.git",
        "https://ci:s3cret@git.invalid/lab/fw",
        "ssh://git@git.invalid:22/lab/fw/",
    )
    verdicts = []
    for at, url in enumerate(urls):
        git(source, "commit", "--allow-empty", "-m", "More")
        git(tmp_path, "clone", "--depth=1", source.as_uri(), f"job-{at}")
        git(tmp_path / f"job-{at}", "remote", "set-url", "origin", url)
        verdicts.append(run_in(tmp_path / f"job-{at}", 1000 * (at + 1)).verdict)
    assert verdicts == ["pass", "fail", "fail"]
    assert b"s3cret" not in (hil_home / "data/history.sqlite").read_bytes()


def test_gaining_git_or_an_origin_or_a_new_name_keeps_the_baseline(tmp_path):
    run_in(tmp_path / "a", 1000)
    folder = repository(tmp_path / "a")
    assert run_in(folder, 2000).verdict == "fail"
    for verb, url in (("add", "https://git.invalid/old"), ("set-url", "https://git.invalid/new")):
        git(folder, "remote", verb, "origin", url)
        assert run_in(folder, 2000).verdict == "fail"


def test_other_files_forks_and_projects_have_baselines_of_their_own(tmp_path):
    folder = repository(tmp_path / "a", "https://git.invalid/a")
    run_in(folder, 1000)
    fork = shutil.copytree(folder, tmp_path / "fork")
    git(fork, "remote", "set-url", "origin", "https://git.invalid/fork")
    others = [run_in(folder, 2000, "lab/weekly.toml"), run_in(folder, 2000, "rack.toml"), run_in(fork, 2000)]
    folder.rename(tmp_path / "gone")
    others.append(run_in(repository(tmp_path / "b").rename(folder), 2000))  # a CI workspace, used again
    others += [run_in(tmp_path / name, cycles) for name, cycles in (("no-git-1", 3000), ("no-git-2", 4000))]
    assert all("no baseline" in each.warnings[0] for each in others)


def test_git_is_not_needed(tmp_path, monkeypatch):
    folder = repository(tmp_path / "a")
    run_in(folder, 1000)
    monkeypatch.setenv("PATH", "")
    assert "to no commit" in run_in(folder, 2000).regressions[0].text

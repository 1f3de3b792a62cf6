"""The stored rack files, history and quarantine, and one more night on top of them."""

import json

import pytest

from tests.golden.comparing import junit_cases, lost_fields, pick
from tests.golden.lab import SAMPLES, Lab, released

POINT = "night value baseline limit"
SERIES = "job board measure model input clock_hz source baseline"
SLOT = "name board probe state since reason last_used strikes"


@pytest.fixture(scope="module")
def next_night(tmp_path_factory):
    """A lab of its own, so that the other tests see the samples unchanged."""
    lab = Lab(tmp_path_factory.mktemp("next-night"))
    return lab, lab.result("rack-run", "rack run rack/rack.toml --junit rack-run.xml", exits=1)


@pytest.mark.parametrize(("name", "rack"), [("history", "rack/rack.toml"), ("history-measured", "rack.toml")])
def test_the_history_holds_every_figure(lab, name, rack):
    new, old = json.loads(lab.hil(f"history --rack {rack} --json")), released(name)
    assert lost_fields(old, new) == []
    night = "id started ended host commit dirty verdict"
    assert pick(new["nights"], night) == pick(old["nights"], night)
    for series in old["series"]:
        (same,) = [each for each in new["series"] if pick([each], SERIES) == pick([series], SERIES)]
        assert pick(same["points"], POINT) == pick(series["points"], POINT)


def test_the_page_of_a_stored_night_has_its_jobs_layers_and_trouble(lab):
    lab.hil("report --rack rack/rack.toml")
    page = (lab.folder / "hil-report.html").read_text(encoding="utf-8")
    stored = (
        "too-large",
        "FULLY_CONNECTED",
        "the budget is 1.",
        "Your arm_fully_connected_s8 is wrong",
        "the probe reaches device ID 0x433",
    )
    assert [text for text in stored if text not in page] == []


def test_the_quarantine_is_kept(lab):
    new, old = lab.result("rack-status", "rack status rack/rack.toml"), released("rack-status")
    assert lost_fields(old, new) == []
    assert pick(new["slots"], SLOT) == pick(old["slots"], SLOT)


def test_the_keys_for_real_and_remote_boards_are_read(lab):
    new, old = lab.result("elsewhere", "rack status rack/elsewhere.toml"), released("elsewhere")
    assert pick(new["slots"], SLOT) == pick(old["slots"], SLOT)


@pytest.mark.slow
def test_the_next_night_gives_the_released_result(next_night):
    lab, new = next_night
    old = released("rack-run")
    assert lost_fields(old, new) == []
    compared = {
        "jobs": "job board slot verdict suite",
        "slots": "name board probe state jobs",
        "runs": """job slot link input model verdict windows exact correct outputs clock_hz conditions.baud
            build.dsp build.rounding build.replaced""",
    }
    for name, fields in compared.items():
        assert pick(new[name], fields) == pick(old[name], fields)
    (gated,) = [run["build"] for run in new["runs"] if run["job"] == "gated"]
    assert (gated["dense"], "-Os" in gated["flags"], "clang" in gated["toolchain"]) == ("smlad", True, True)
    assert junit_cases(lab.folder / "rack-run.xml") >= junit_cases(SAMPLES / "results/rack-run.xml")


def test_the_next_night_is_gated_on_the_stored_baselines(next_night):
    """Except for its cycles: they are from the first cycle model, so a new series starts beside them."""
    lab, _ = next_night
    series = lab.result("history", "history --job gated")["series"]
    (started,) = [each for each in series if "model_version" in (each["basis"] or "")]
    kept = [each for each in series if each is not started]
    old = [each for each in released("history")["series"] if each["job"] == "gated"]
    assert pick(kept, SERIES) == pick(old, SERIES)
    for each in kept:
        nights = 1 if each["measure"] == "cycles" else 2
        assert [point["baseline"] for point in each["points"]] == [each["baseline"]] * nights
    assert [point["value"] for point in started["points"]] == [started["baseline"]]
    assert "the cycle model changed from version 1" in (lab.folder / "rack-run.xml").read_text("utf-8")

"""The page, for a night and for a single run."""

import re
from dataclasses import replace

import pytest

from hil.rack.history import History, page_for
from hil.rack.outcome import AttemptRecord
from hil.rack.rack import Gate
from hil.report.html import result_page
from hil.report.html.views import plot
from hil.report.records import Point, Subject, Trend
from hil.runner.results import Result
from hil.runtime.runtime import OwnBuild
from tests.support.nights import F407, RACK_FILE, image, job, layer, night, run, slot, wrong
from tests.support.pages import measured, text_of

GATES = [Gate("cycles", percent=5)]
ODD = "<img src=x>\"'&{{7*7}}\x1b\udcff"


def page(number=None):
    with History.open() as history:
        return page_for(history, number)


@pytest.fixture
def bad_night():
    night(job(run(2000, 8000, virtual=True)), gates=GATES, slots=[slot(), slot("f103-2")])
    night(job(run(2000, 8000, virtual=True)), gates=GATES, slots=[slot(failures=1), slot("f103-2")])
    tries = (
        AttemptRecord("f103-2", "error", error="It vanished."),
        AttemptRecord("f103-2", "error", "power cycle"),
    )
    night(
        job(run(2000, 9000, virtual=True)),
        job(wrong(run(10)), wrong(run(10, link="uart")), board=F407, second_opinion="So does f407-2."),
        job(name="a-long-name-" * 5, slot=None, error="No slot could run it.", attempts=tries),
        job(run(700), name="fine"),
        gates=GATES,
        slots=[slot(), slot("f103-2", "quarantined", reason="It vanished.", since="2025-03-01T02:03:04")],
    )
    return page()


def test_the_verdict_comes_first_and_the_sections_follow(bad_night):
    assert text_of(bad_night).startswith("✕ FAIL 2 of 4 jobs failed, and 1 had no verdict.")
    assert "<title>FAIL: rack.toml" in bad_night
    sections = re.findall('<section id="(.*?)"', bad_night)
    assert sections == ["grid", "trouble", "warnings", "layers", "trends", "slots", "runs"]
    for words in (
        "fail cycles gate",
        "fail rounding",
        "error no verdict",
        "pass 540 exact, 1 gate unchecked",
    ):
        assert words in text_of(bad_night, "grid")


@pytest.mark.parametrize(
    ("names", "boards", "headers"), [("ab", "xyz", "Board a b x y z"), ("abc", "xy", "Job x y a b c")]
)
def test_the_grids_longer_side_runs_down_the_page(names, boards, headers):
    night(*(job(run(1), name=name, board=board) for name in names for board in boards))
    assert re.findall("<th scope.*?>(.*?)</th>", page()) == headers.split()
    assert text_of(page(), "grid").count("pass") == 6


def test_failures_come_with_their_diagnosis_and_before_errors(bad_night):
    told = [
        "Layer 1 (FULLY_CONNECTED), in arm_fully_connected_s8, grew most",
        "Model a (int8, over memory and uart): 1 of 540 windows differs",
        "Cause: rounding, at layer 1. Layer 1 rounds twice",
        "expected [1, 2, 3], got [1, 3, 3]",
        "So does f407-2.",
        "No slot could run it.",
        "f103-2 (power cycle): error",
    ]
    places = [text_of(bad_night, "trouble").index(words) for words in told]
    assert places == sorted(places)


def test_layers_show_their_change_and_slots_their_nights(bad_night):
    assert "2,000 same" in text_of(bad_night, "layers")
    assert "9,000 +12.5%" in text_of(bad_night, "layers")
    slots = text_of(bad_night, "slots")
    assert "healthy 0 jobs ✓ ! ✓" in slots
    assert "quarantined 0 jobs ✓ ✓ ✕ Since 2025-03-01 02:03: It vanished." in slots


def test_it_needs_no_script_and_no_other_file_and_every_link_lands(bad_night):
    assert not re.search(r"<script|<link|\bsrc=|url\(|@import|https?:", bad_night)
    anchors = re.findall(r' id="(.*?)"', bad_night)
    assert len(anchors) == len(set(anchors))
    assert set(re.findall('href="(.*?)"', bad_night)) <= {f"#{anchor}" for anchor in anchors}


@pytest.mark.usefixtures("bad_night")
def test_an_earlier_night_shows_nothing_later():
    text = text_of(page(2))
    assert text.startswith("✓ PASS 1 job passed, with 540 of 540 windows exact.")
    assert "11,000" not in text


@pytest.mark.parametrize(
    ("virtual", "word", "never"), [(True, "modelled", "measured"), (False, "measured", "modelled")]
)
def test_cycles_say_where_they_come_from_in_every_section(virtual, word, never):
    for cycles in (1000, 2000):
        night(job(run(cycles, virtual=virtual)), gates=GATES)
    shown = page()
    assert all(word in text_of(shown, section) for section in ("trouble", "layers", "trends", "runs"))
    assert never not in shown
    assert ("nothing ran on silicon" in shown) == virtual


def test_a_night_that_was_killed_is_not_a_pass():
    night(job(run(1000)), finish=False)
    assert re.match("! ERROR .* cut short", text_of(page()))


def test_users_text_stays_text(tmp_path):
    for cycles in (1000, 2000):
        odd = run(layers=(layer(0, cycles, ODD, ODD),), model=ODD, build=image(toolchain=ODD, flags=(ODD,)))
        night(
            job(odd, name=ODD, slot=ODD),
            job(
                wrong(odd, ODD),
                error=ODD,
                second_opinion=ODD,
                attempts=(AttemptRecord(ODD, "fail", ODD, ODD),) * 2,
            ),
            gates=GATES,
            slots=[slot(ODD, "quarantined", reason=ODD, since=ODD)],
            rack_file=tmp_path / ODD,
        )
    for shown in (page(), result_page(Result(ODD, ODD, (wrong(odd, ODD),), (ODD,), (ODD,), error=ODD))):
        assert not re.search(b"<img|\x1b", shown.encode())
        assert "<img src=x>\"'&{{7*7}}" in text_of(shown)


def test_a_single_run_shows_each_board_and_no_history():
    own = run(500, build=OwnBuild(RACK_FILE.with_name("mine.elf"), "infer", "ef" * 32, 4321, 99))
    dead = replace(run(1, virtual=True), cycles=None, layers=())
    shown = result_page(Result("infer119", "litert", (own, dead), warnings=("The counter is dead.",)))
    assert text_of(shown).startswith("✓ PASS 2 runs passed")
    assert re.findall('<section id="(.*?)"', shown) == ["grid", "warnings", "layers", "runs"]
    for words in (
        "mine.elf",
        "4,321 bytes",
        "not counted",
        "The counter is dead.",
        "1 of 2 results are from virtual",
    ):
        assert words in text_of(shown)


def test_a_plot_rises_with_its_values_and_marks_what_went_past_the_gate():
    points = [Point(at, value, 100, 105) for at, value in enumerate([100, 100, 100, 100, 110, 104])]
    drawn = plot(Trend(Subject("job", "board", "flash"), tuple(points), 100), {at: at for at in range(6)})
    xs, ys = zip(*(map(float, pair.split(",")) for pair in drawn.values[1:].split()), strict=True)
    assert list(xs) == sorted(set(xs))
    assert 0 < ys[2] < ys[3] < ys[0] == ys[1] < drawn.floor
    assert drawn.ticks == [(100, ys[0]), (110, ys[2])]
    assert drawn.over.count("M") == 1


_LOOK = """
    const folded = [...document.querySelectorAll("details:not([open])")];
    folded.forEach(each => each.open = true);
    const colour = (selector, name) =>
        window.getComputedStyle(document.querySelector(selector))[name].match(/[0-9.]+/g).map(Number);
    return {
        overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
        verdict_ends: document.querySelector(".headline").getBoundingClientRect().bottom,
        plots: [...document.querySelectorAll(".plot")].map(each => each.getBoundingClientRect().width),
        line: document.querySelector(".plot .over").getBBox().width,
        paper: colour("header", "backgroundColor"),
        inks: [".headline", "h1", ".quiet", "nav a"].map(each => colour(each, "color")),
    };
"""


def _luminance(colour):
    return sum(
        share * (part / 255) ** 2.2 for share, part in zip((0.2126, 0.7152, 0.0722), colour, strict=True)
    )


@pytest.mark.needs("chromium")
def test_chromium_shows_it_on_a_phone_and_a_desktop_in_light_and_dark(bad_night, tmp_path):
    frames = [(width, scheme) for width in (340, 800, 1200) for scheme in ("light", "dark")]
    for (width, scheme), seen in zip(frames, measured(bad_night, tmp_path, frames, _LOOK), strict=True):
        assert seen["overflow"] == 0, width
        assert seen["verdict_ends"] < 200
        assert len(seen["plots"]) == 6
        assert all(240 < each < 480 for each in seen["plots"])
        assert seen["line"] > 0
        paper = _luminance(seen["paper"])
        assert (paper < 0.1) == (scheme == "dark")
        for ink in map(_luminance, seen["inks"]):
            assert (max(ink, paper) + 0.05) / (min(ink, paper) + 0.05) >= 4.5  # WCAG's level AA

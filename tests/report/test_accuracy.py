"""Confusion and recall, from a comparison to the terminal, the JSON, the page and a rack's gate."""

import re
from dataclasses import replace

import numpy as np
import pytest
from rich.console import Console

from hil.link.batch import Batch
from hil.rack.rack import Gate
from hil.report.html.page import result_page
from hil.report.json_report import result_fields
from hil.report.terminal import render
from hil.runner.compare import Comparison
from hil.runner.results import Result
from tests.support.nights import job, night, run
from tests.support.suites import recorded_suite

CONFUSION, RECALL = [[170, 10, 0], [54, 126, 0], [0, 0, 180]], [170 / 180, 0.7, 1.0]


def labelled():
    return run(1000, correct=476, confusion=CONFUSION, recall=RECALL)


def shown(*runs):
    console = Console(width=120, color_system=None)
    with console.capture() as captured:
        console.print(render(Result("s", "litert", runs)))
    return re.sub(" +", " ", captured.get())


def test_rows_are_labels_and_a_class_that_does_not_exist_lowers_recall():
    (model,) = recorded_suite(count=5).models
    comparisons = [Comparison(replace(model, labels=each)) for each in (np.int32([0, 0, 0, 2, 2]), None)]
    for comparison in comparisons:
        comparison.add(Batch(model.outputs, np.int32([0, 1, 1, 2, -1]), None, 0))
    assert [each.confusion() for each in comparisons] == [[[1, 2, 0], [0, 0, 0], [0, 0, 1]], None]
    assert [each.recall() for each in comparisons] == [[1 / 3, None, 0.5], None]


def test_a_small_matrix_is_shown_once_in_every_report():
    runs = labelled(), replace(labelled(), link="uart")
    assert shown(*runs).count("1 54 126 0 70.0%") == 1
    result = Result("s", "litert", runs)
    assert [each["confusion"] for each in result_fields(result)["runs"]] == [CONFUSION] * 2
    assert re.sub(r"(<[^>]*>|\s)+", " ", result_page(result)).count("1 54 126 0 70.0%") == 1
    assert "recall" not in shown(run(1000))


def test_a_large_matrix_gives_way_to_the_lowest_recalls():
    large = run(1000, correct=1, confusion=np.eye(40, dtype=int).tolist(), recall=[1.0] * 38 + [None, 0.25])
    for text in (shown(large), result_page(Result("s", "litert", (large,)))):
        assert "class 39 25.0%, class 0 100.0%" in text


@pytest.mark.parametrize(
    ("limits", "verdict", "words"),
    [
        ({"least": 88.1, "least_recall": 70}, "pass", "476 of 540 windows right, 88.15%"),
        ({"least": 88.2}, "fail", "476 of 540 windows right, 88.15%; the gate asks for at least 88.2%"),
        ({"least": 50, "least_recall": 70.1}, "fail", "class 1 has the lowest recall, 70.00%"),
    ],
)
def test_the_accuracy_gate_trips_below_its_floor(limits, verdict, words):
    (outcome,) = night(job(labelled()), gates=[Gate("accuracy", **limits)])
    assert outcome.verdict == verdict
    assert words in outcome.gates[0].text

"""What trips a gate, what it then says, and where the baseline stays."""

from dataclasses import asdict, replace
from pathlib import Path

import pytest

from hil.errors import InputError
from hil.probe.probe_ids import CYCLE_MODEL_VERSION
from hil.rack.history import History, Only
from hil.rack.rack import Gate
from hil.report import comparison
from hil.report.fields import Fields
from hil.runtime.runtime import OwnBuild
from hil.runtime.session import LayerCycles
from tests.support.nights import F407, KERNEL, image, job, layer, night, run, wrong

FIVE_PERCENT = [Gate("cycles", percent=5)]


def judged(*runs, gates=FIVE_PERCENT, **changes):
    return night(job(*runs, **changes), gates=gates)[0]


def explanation(outcome):
    (regression,) = outcome.regressions
    assert outcome.verdict == "fail"
    return regression.text


def accept(number=None, **only):
    with History.open() as history:
        return history.accept(history.night(number), Only(**only))


def test_a_regression_names_the_layer_that_grew_and_not_the_largest():
    judged(run(9000, 1000))
    assert explanation(
        judged(run(9000, 1900, build=image(toolchain="gcc 13", sha256="cd")))
    ).splitlines() == [
        "Model a, int8: 10,900 measured cycles at 72 MHz, +9.0% on the baseline of 10,000; "
        "the gate allows +5%.",
        f"  Layer 1 (FULLY_CONNECTED), in {KERNEL}, grew most: from 1,000 to 1,900 measured cycles (+90.0%).",
        f"Changed since the baseline (night 1, {_first_night().when}): compiler from gcc 12 to gcc 13.",
        "If this is intended: hil history accept --night 2 --job gestures --board nucleo-f103rb",
    ]


def _first_night():
    with History.open() as history:
        return history.night(1)


@pytest.mark.parametrize(("percent", "most"), [(0, 100), (5, 105), (15, 115), (0.5, 100), (13, 113)])
def test_a_rise_of_exactly_the_gate_passes(percent, most):
    gates = [Gate("cycles", percent=percent)]
    verdicts = [judged(run(cycles), gates=gates).verdict for cycles in (100, most, most + 1)]
    assert verdicts == ["pass", "pass", "fail"]


def test_a_regression_that_stays_goes_on_failing():
    assert [judged(run(cycles)).verdict for cycles in (1000, 1100, 1100, 1100)] == ["pass", *["fail"] * 3]


def test_slow_creep_trips_the_gate():
    assert [judged(run(cycles)).verdict for cycles in (1000, 1020, 1040, 1060)] == [*["pass"] * 3, "fail"]


def test_an_improvement_does_not_move_the_baseline_either():
    assert [judged(run(cycles)).verdict for cycles in (1000, 500, 1000)] == ["pass"] * 3


def test_accepting_moves_the_baseline_and_can_be_undone():
    judged(run(1000))
    judged(run(1100))
    accept()
    assert [judged(run(cycles)).verdict for cycles in (1100, 1200)] == ["pass", "fail"]
    accept(1)
    assert judged(run(1100)).verdict == "fail"


def test_accepting_one_job_or_measure_leaves_the_others():
    gates = [*FIVE_PERCENT, Gate("flash", percent=5)]
    night(job(run(1000)), job(run(1000), name="other"))
    grown = run(1100, build=image({"flash": 11_000}))
    night(job(grown), job(grown, name="other"))
    accept(job=("gestures",), measure=("cycles",))
    after = night(job(grown), job(grown, name="other"), gates=gates)
    assert [[each.measure for each in outcome.regressions] for outcome in after] == [
        ["flash"],
        ["cycles", "flash"],
    ]


def test_wrong_outputs_cannot_be_accepted():
    judged(run(1000), wrong(run(1000, model="b")))
    with pytest.raises(InputError, match="No job of night 1 had exact outputs"):
        accept()
    night(job(wrong(run(1000))), job(run(1000), name="other"))
    with pytest.raises(InputError, match="'gestures' among the jobs of night 2 whose outputs were exact"):
        accept(job=("gestures",))


@pytest.mark.parametrize(
    "first",
    [
        [wrong(run(500))],
        [run(500, rig_error="The probe vanished.")],
        [run(500), wrong(run(500, model="b"))],
        [run(500, build=image({"flash": 20_000}))],
    ],
    ids=["mismatch", "rig error", "another model failed", "over budget"],
)
def test_only_a_passing_job_becomes_the_baseline(first):
    assert judged(*first, gates=[Gate("flash", budget=15_000)]).verdict != "pass"
    assert [judged(run(cycles)).verdict for cycles in (1000, 1100)] == ["pass", "fail"]


@pytest.mark.parametrize(
    ("of_run", "of_job"),
    [
        ({"virtual": True}, {}),
        ({"mhz": 64}, {}),
        ({"model": "b"}, {}),
        ({"input": "float"}, {}),
        ({}, {"board": F407}),
        ({}, {"name": "other"}),
    ],
    ids=str,
)
def test_unlike_metrics_are_not_compared_and_the_gate_says_so(of_run, of_job):
    judged(run(1000))
    unlike = judged(run(2000, **of_run), **of_job)
    assert unlike.verdict == "pass"
    assert "had no baseline to compare with" in unlike.warnings[0]
    assert judged(run(2200, **of_run), **of_job).verdict == "fail"
    again = judged(run(1000))
    assert (again.verdict, again.warnings) == ("pass", [])


def test_a_clock_that_the_job_changed_starts_a_baseline_and_is_named():
    judged(run(1000))
    (warning,) = judged(run(1000, mhz=64)).warnings
    assert "in measured cycles at 64 MHz, only in measured cycles at 72 MHz" in warning


def test_an_application_whose_clock_changed_does_not_pass_until_it_is_accepted():
    build = OwnBuild(Path("app.elf"), "classify", "ab", 10_000, 4_000)
    judged(run(1000, build=build))
    for _ in range(2):
        outcome = judged(run(1000, mhz=16, build=build))
        assert (outcome.verdict, "clock changed" in outcome.error) == ("error", True)
    assert "hil history accept --night 3 --job gestures" in outcome.error
    accept()
    assert judged(run(1000, mhz=16, build=build)).verdict == "pass"


def test_another_slot_or_link_shares_the_baseline_and_the_slowest_link_counts():
    judged(run(1000))
    text = explanation(judged(run(1000), run(1100, link="uart"), slot="f103-2"))
    assert text.count("Model a") == 1
    assert "slot from f103-1 to f103-2. The image is the same." in text


def untimed(trouble, cycles):
    if trouble == "no cycle count":
        return replace(run(cycles), cycles=None, layers=())
    slow = run(cycles, mhz=64, build=image(clock_hz=72_000_000))
    return replace(slow, conditions=replace(slow.conditions, external_clock=False))


TROUBLES = ("no cycle count", "fell back to its internal clock")


@pytest.mark.parametrize("trouble", TROUBLES)
@pytest.mark.parametrize("gate", [Gate("cycles", percent=5), Gate("cycles", budget=5000)], ids=str)
@pytest.mark.parametrize("first_night", [True, False])
def test_a_gate_that_cannot_be_checked_is_not_a_pass(trouble, gate, first_night):
    if not first_night:
        judged(run(1000))
    outcome = judged(untimed(trouble, 1490), gates=[gate])
    assert (outcome.verdict, trouble in outcome.error) == ("error", True)
    with History.open() as history:
        assert history.night().verdict == "error"


@pytest.mark.parametrize("trouble", TROUBLES)
@pytest.mark.parametrize("gates", [FIVE_PERCENT, []], ids=["gated", "ungated"])
def test_such_a_slot_never_sets_a_baseline_for_cycles(trouble, gates):
    judged(untimed(trouble, 1490), gates=gates)
    assert {each.subject.measure for each in accept()} == {"flash", "ram"}


@pytest.mark.parametrize("trouble", TROUBLES)
def test_a_size_gate_needs_no_cycles(trouble):
    assert judged(untimed(trouble, 1000), gates=[Gate("flash", budget=20_000)]).verdict == "pass"


def test_an_internal_clock_at_the_planned_speed_is_checked():
    judged(run(1000))
    slower = run(1490)
    assert (
        judged(replace(slower, conditions=replace(slower.conditions, external_clock=False))).verdict == "fail"
    )


def test_a_virtual_slot_cannot_stand_in_for_the_silicon_that_set_the_baseline():
    judged(run(1000))
    (outcome,) = night(job(run(1490, virtual=True)), gates=FIVE_PERCENT, has_silicon=True)
    assert (outcome.verdict, "measured on silicon" in outcome.error) == ("error", True)


def test_a_new_condition_of_the_basis_keeps_old_baselines_and_separates_new_ones():
    assert comparison.CycleBasis("dwt").key == "dwt"
    assert comparison.describe_basis(comparison.CycleBasis("dwt", "ram").key) == "measured cycles (from RAM)"


def test_a_new_cycle_model_starts_a_new_baseline_and_says_why():
    old = run(1000, virtual=True)
    judged(replace(old, cycles=replace(old.cycles, model_version=None)))  # as the first release stored it
    first = judged(run(1200, virtual=True))
    assert first.verdict == "pass"
    assert f"the cycle model changed from version 1 to {CYCLE_MODEL_VERSION}" in first.warnings[0]
    assert "on the baseline of 1,200" in explanation(judged(run(1300, virtual=True)))
    assert comparison.describe_basis("modelled, code_in=ram") == "modelled cycles (from RAM, cycle model 1)"


def test_a_measured_baseline_from_before_the_new_cycle_model_still_gates():
    stored = Fields(cycles=Fields(source="dwt"))  # the first release wrote no model_version
    judged(run(1000))
    assert comparison.CycleBasis.of(stored) == comparison.CycleBasis.of(
        Fields(cycles=Fields(asdict(run(1000).cycles)))
    )
    assert "on the baseline of 1,000" in explanation(judged(run(1100)))


def test_a_gate_of_any_size_fits_the_history():
    assert [judged(run(1000), gates=[Gate("cycles", percent=1e300)]).verdict for _ in "ab"] == ["pass"] * 2


@pytest.mark.parametrize(
    ("cycles", "remainder", "told"),
    [
        (1200, -5, "Layer 0 (FULLY_CONNECTED)"),
        (1001, 200, "The time between the layers grew most: by 212 measured cycles."),
        (1000, 200, "the time went between the layers"),
    ],
)
def test_the_remainder_is_not_taken_for_a_layer(cycles, remainder, told):
    def with_remainder(cycles, remainder):
        return run(layers=(layer(0, cycles), LayerCycles("REMAINDER", None, "", 0, remainder)))

    judged(with_remainder(1000, -12))
    assert told in explanation(judged(with_remainder(cycles, remainder)))


def test_a_job_that_never_ran_stays_an_error():
    outcome = judged(slot=None, error="No slot could run it.", gates=[Gate("ram", budget=1)])
    assert outcome.verdict == "error"
    assert [gate.text for gate in outcome.gates] == ["The RAM gate was not checked: no run passed."]


def test_a_budget_needs_no_baseline_and_cannot_be_accepted_away():
    gates = [Gate("cycles", budget=1000)]
    text = explanation(judged(run(300, 701, virtual=True), gates=gates))
    assert "1,001 modelled cycles at 72 MHz; the budget is 1,000." in text
    assert f"Layer 1 (FULLY_CONNECTED), in {KERNEL}, is the largest, with 701 modelled cycles." in text
    accept()
    assert "accept" not in explanation(judged(run(300, 701, virtual=True), gates=gates))
    assert judged(run(300, 700, virtual=True), gates=gates).verdict == "pass"


def test_an_inserted_layer_is_not_confused_with_those_that_it_renumbers():
    judged(run(2000, 9000))
    layers = layer(0, 2000), layer(1, 1500, "LOGISTIC", "hil_look_up"), layer(2, 9000)
    assert "Layer 1 (LOGISTIC), in hil_look_up, is new, with 1,500" in explanation(judged(run(layers=layers)))


def test_flash_names_the_part_the_function_and_the_layer():
    gates = [Gate("flash", percent=5)]
    judged(run(100, 100))
    build = image(
        {"flash": 11_000, "weights": 1_700, "kernels": 2_500}, function_sizes={KERNEL: 500, "main": 100}
    )
    text = explanation(
        judged(run(layers=(layer(0, 100), layer(1, 100, weights=1200)), build=build), gates=gates)
    )
    assert "By part, in bytes: weights +700, kernels +300." in text
    assert f"By function, in bytes: {KERNEL} +300." in text
    assert "Layer 1 (FULLY_CONNECTED) of model a grew most: from 500 to 1,200 bytes of weights" in text


def test_ram_names_the_part_and_the_layer():
    judged(run(100, 100))
    grown = run(layers=(layer(0, 100, output=516), layer(1, 100)), build=image({"ram": 4_500, "arena": 580}))
    text = explanation(judged(grown, gates=[Gate("ram", percent=5)]))
    assert "RAM: 4,500 bytes, +12.5% on the baseline of 4,000" in text
    assert "arena +500." in text
    assert "Layer 0 (FULLY_CONNECTED) of model a grew most: from 16 to 516 bytes of output" in text


@pytest.mark.parametrize(
    ("changes", "told"),
    [
        ({"build": image(flags=("-mthumb", "-Os"))}, "-Os added; -O2 dropped"),
        ({"build": image(cmsis_nn="7.0.0")}, "CMSIS-NN from 6.0.0 to 7.0.0"),
        ({"build": image(replaced=(KERNEL,))}, f"replaced functions from none to {KERNEL}"),
        ({"build": image(rounding="double")}, "rounding from single-in-dense to double"),
        ({"build": image(sha256="cd")}, "but nothing on record does"),
        ({"build": image(user_files={"dense.c": "02"})}, "dense.c edited"),
        ({"build": image(user_files={"fast.c": "01"})}, "fast.c added; dense.c dropped"),
        ({"wait_states": 3}, "wait states from 2 to 3"),
        ({"model_sha256": "22" * 32}, "the file of model a, from 11111111 to 22222222"),
        ({"windows_sha256": "33"}, "the windows of model a"),
        ({"layers": (layer(0, 2000, kernel="hil_dense"),)}, f"of model a, from {KERNEL} to hil_dense"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_changed_is_told(changes, told):
    judged(run(1000))
    assert told in explanation(judged(run(2000, **changes)))

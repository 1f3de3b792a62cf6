import pytest

from tests.support.cli import hil
from tests.support.models import dense_model
from tests.support.running import F103, F407, hil_json

ON_F407 = ("--virtual", "--board", F407)


def assert_rows_add_up(result):
    assert result["runs"]
    for run in result["runs"]:
        *measured, remainder = run["layers"]
        whole = run["cycles"]["median"]
        assert (remainder["op"], remainder["cycles"]) == (
            "REMAINDER",
            whole - sum(row["cycles"] for row in measured),
        )
        assert abs(remainder["cycles"]) <= 0.03 * whole, (run["board"], run["variant"], run["model"])


@pytest.mark.slow
def test_builds_stand_side_by_side_and_their_rows_add_up():
    done, result = hil_json("profile", "--windows=9", "--compare=dense", "--compare=clock")

    assert (done.returncode, result["verdict"]) == (0, "pass")
    assert_rows_add_up(result)
    runs = {
        (run["board"], run["variant"]): run
        for run in result["runs"]
        if (run["model"], run["input"]) == ("b", "float")
    }
    assert sorted(runs) == [
        (F103, "24 MHz, cmsis-nn"),
        (F103, "full clock, cmsis-nn"),
        *(
            (F407, f"{clock}, {dense}")
            for clock in ("24 MHz", "full clock")
            for dense in ("cmsis-nn", "smlad")
        ),
    ]
    ours, theirs = (runs[F407, f"24 MHz, {dense}"]["layers"] for dense in ("smlad", "cmsis-nn"))
    assert [(layer["op"], layer["macs"]) for layer in ours] == [
        ("QUANTIZE_INPUT", 0),
        ("FULLY_CONNECTED", 1024),
        ("FULLY_CONNECTED", 48),
        ("REMAINDER", 0),
    ]
    is_gcc = "gcc" in runs[F407, "24 MHz, cmsis-nn"]["build"]["toolchain"]  # clang's CMSIS-NN is faster
    assert (2 if is_gcc else 1.8) * ours[1]["cycles"] < theirs[1]["cycles"]
    assert done.stdout.count("Model b") == 1
    assert all(
        words in done.stdout for words in ("hil_dense_smlad", "modelled", f"{ours[1]['cycles']:,}", "━")
    )
    assert "has no SMLAD" in done.stdout


@pytest.mark.slow
def test_a_repeated_option_makes_builds_of_any_model(tmp_path):
    (tmp_path / "net.tflite").write_bytes(dense_model((20, 9, 6, 3), per_channel=False))
    levels = ("--optimize=2", "--optimize=s")
    done, result = hil_json(
        "profile", tmp_path / "net.tflite", *ON_F407, "--windows=5", "--input=int8", *levels
    )

    assert done.returncode == 0
    assert_rows_add_up(result)
    assert [run["variant"] for run in result["runs"]] == ["-O2", "-Os"]
    assert all(run["variant"] in run["build"]["flags"] for run in result["runs"])
    assert [layer["macs"] for layer in result["runs"][0]["layers"]] == [180, 54, 18, 0]


def test_a_wrong_build_fails_the_profile_and_an_ascii_terminal_still_gets_it():
    arguments = ("profile", *ON_F407, "--model=a", "--input=int8", "--rounding=double")
    done = hil(*arguments, env={"PYTHONIOENCODING": "ascii"})
    assert done.returncode == 1
    assert "sum of the rows" in done.stdout
    assert "FAIL" in done.stdout


@pytest.mark.needs("HIL_TEST_DATA")
def test_a_users_infer119_is_taken_apart_at_its_dense_calls(test_data):
    source = test_data / "handbook" / "infer119.c"
    done, result = hil_json("profile", source, *ON_F407, "--windows=5", "--model=b")

    assert done.returncode == 0
    hidden, output, rest = result["runs"][0]["layers"]
    assert (rest["kernel"], hidden["macs"], output["macs"]) == ("the rest of classify_b", 1024, 48)
    assert hidden["cycles"] > 3 * output["cycles"] > 0
    refused = hil("run", source, *ON_F407, "--dense=smlad")
    assert refused.returncode == 2
    assert "--dense" in refused.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--compare=cmsis-nn"], "name one with --cmsis-nn"),
        ([f"--compare={axis}" for axis in ("dsp", "toolchain", "optimize", "clock")], "24 builds"),
    ],
)
def test_refusals(arguments, words):
    done = hil("profile", *arguments)
    assert done.returncode == 2
    assert words in done.stderr

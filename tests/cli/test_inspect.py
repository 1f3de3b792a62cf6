import json
import re

import numpy as np
import pytest

from tests.support.cli import hil
from tests.support.models import Net, edged_model, float_model, halving_model


@pytest.fixture
def inspect(tmp_path):
    def run(tflite, *args):
        (tmp_path / "m.tflite").write_bytes(tflite)
        done = hil("inspect", "m.tflite", *args, cwd=tmp_path)
        return done.returncode, re.sub(" +", " ", done.stdout + done.stderr)

    return run


def test_it_shows_operators_tensors_sizes_and_boards(inspect):
    net = Net()
    image = net.input(1, 64, 64, 4, scale=0.5, zero_point=-28, name="[red]in\x1b[2J")
    code, text = inspect(net.finish(net.depthwise(image, stride=(2, 1), activation="RELU")))
    assert code == 0
    assert "Input: tensor 0, 1x64x64x4, [red]in?[2J" in text
    assert "0 DEPTHWISE_CONV_2D 0, 1, 2 3 73,728 stride 2x1, SAME, RELU" in text
    assert "0 int8 1x64x64x4 0.5 -28 per tensor -50 to 77.5" in text
    assert re.search(r"1 const int8 1x3x3x4 \S+ to \S+ 0 3 ", text)
    assert "36 bytes of weights, 48 of biases" in text
    assert "Arena: 24,576 bytes" in text
    assert re.search(r"nucleo-f103rb .* no: too little RAM", text)
    assert re.search(r"stm32f407g-disc1 .* yes", text)
    assert "estimates" in text
    assert "Warning" not in text


def test_it_counts_real_values_that_saturate(inspect, tmp_path):
    windows = np.zeros((4, 6), np.float32)
    windows[0, 2], windows[1, 2], windows[1, 5], windows[3, 0] = 7, -7, 99, 6.5  # the range ends at 6.5
    np.save(tmp_path / "x.npy", windows)
    code, text = inspect(edged_model(), "--inputs", "x.npy")
    assert code == 0
    assert "Left out the conversion of the float32 input" in text
    assert "3 of 24 input values (12.50%) saturate, in 2 of 4 windows" in text
    assert "2 (2), 5 (1)" in text


def test_it_counts_quantized_values_at_the_limits_and_warns_of_halves(inspect, tmp_path):
    (tmp_path / "x.csv").write_text("127,0,-128,5\n1,2,3,4\n")
    code, text = inspect(halving_model(), "--inputs", "x.csv", "--input", "int8")
    assert code == 0
    assert "2 of 8 input values (25.00%) are at -128 or 127" in text
    assert "FULLY_CONNECTED (at 0) let results fall exactly between" in text


@pytest.mark.parametrize(
    ("tflite", "words"),
    [(float_model(), "float model"), (edged_model()[:200], "truncated")],
    ids=["float", "cut"],
)
def test_a_refused_model_is_exit_2(inspect, tflite, words):
    code, text = inspect(tflite)
    assert code == 2
    assert words in text
    assert "Traceback" not in text


def test_json_holds_the_ram_that_is_live_at_each_layer(inspect, tmp_path):
    net = Net()
    x = net.input(1, 40)
    wide = net.reshape(net.dense(x, 100), 1, 100)
    tflite = net.finish(net.binary("ADD", net.dense(wide, 40), x))  # which keeps the input alive
    code, text = inspect(tflite, "--json", "m.json")
    found = json.loads((tmp_path / "m.json").read_text())
    assert (code, found["error"], found["macs"]) == (0, None, 8000)
    assert [op["live_bytes"] for op in found["operators"]] == [140, None, 180, 120]
    assert "peak of 180 in live tensors and scratch, at operator 2" in text
    assert found["sizes"]["weights_bytes"] == 8000
    assert any(board["fits"] and board["board"] == "nucleo-f103rb" for board in found["boards"])
    assert inspect(float_model(), "--json", "m.json")[0] == 2
    assert "float model" in json.loads((tmp_path / "m.json").read_text())["error"]

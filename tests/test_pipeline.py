"""What the front ends gain from sharing one pipeline."""

import numpy as np
import pytest

import hil
from hil.probe.connection import connect
from hil.rack.rackfile import read_rack
from hil.rack.tasks import build_tasks
from tests.probe.images import KIB, firmware, flash_by_hand
from tests.support.models import Net
from tests.support.running import F103, F407, hil_json, virtual_slot
from tests.support.suites import write

SHORT = {"model": "a", "windows": 2, "links": "memory", "forms": "int8"}


@pytest.mark.slow
def test_a_reproducer_is_a_what_for_every_front_end(tmp_path):
    saved = tmp_path / "small"
    options = SHORT | {"windows": 300, "rounding": "double"}
    assert hil.run(boards=F103, virtual=True, reproducer=saved, **options).verdict == "fail"

    (run,) = hil.run(saved, links="memory").runs
    assert (run.board, run.virtual, run.windows, run.diagnosis.cause) == (F103, True, 1, "rounding")
    done, profiled = hil_json("profile", saved, "--link", "uart", "--baud", 57600)
    assert (done.returncode, profiled["runs"][0]["conditions"]["baud"]) == (1, 57600)
    with hil.open_board(saved) as board:
        windows, outputs = board.stored()
        assert not np.array_equal(board.infer(windows).outputs, outputs)
    slots = "".join(
        f'[[slot]]\nname = "{name}"\nboard = "{name}"\nprobe = "virtual:{name}"\n' for name in (F103, F407)
    )
    (tmp_path / "rack.toml").write_text(f'{slots}[[job]]\nsuite = "small"\n')
    (task,), _ = build_tasks(read_rack(tmp_path / "rack.toml"), lambda event: None)
    assert (task.kind, task.plan.runtime.image.rounding) == (F103, "double")


@pytest.mark.slow
def test_a_damaged_record_of_one_chip_costs_no_board_its_results(hil_home):
    hil.run(boards=F103, virtual=True, **SHORT)
    (record,) = hil_home.glob("data/backups/*/written.zip")
    record.write_bytes(b"damaged")
    result = hil.run(virtual=True, clock_mhz=24, **SHORT)
    assert {run.board: run.verdict for run in result.runs} == {F103: "pass", F407: "pass"}
    assert any("written.zip" in note for note in result.notes)


def test_a_flashed_board_says_where_the_old_firmware_went_and_does_not_block_another_run():
    with connect(virtual_slot(F103)) as device:
        flash_by_hand(device, firmware(2 * KIB, 1))
    with hil.open_board(board=F103, virtual=True) as board:
        assert any("hil restore" in note for note in board.notes)
        assert hil.run(boards=F103, virtual=True, **SHORT).verdict == "pass"


def test_one_sigmoid_output_is_a_binary_classifier(tmp_path):
    net = Net()
    x = net.input(1, 1, scale=0.05, zero_point=0)
    tflite = write(
        tmp_path / "m.tflite", net.finish(net.op("LOGISTIC", [x], net.tensor((1, 1), 1 / 256, -128)))
    )
    inputs = np.array([[-3], [-0.5], [0.5], [3]], np.float32)
    files = {
        "inputs": write(tmp_path / "x.npy", inputs),
        "labels": write(tmp_path / "y.npy", np.array([0, 0, 1, 1])),
    }
    (run,) = hil.run(tflite, boards=F103, virtual=True, links="memory", forms="int8", **files).runs
    assert (run.verdict, run.correct, run.same_class) == ("pass", 4, 4)

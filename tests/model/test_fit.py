import pytest

from hil.errors import InputError
from hil.model.fit import fits, fitting_advice, footprint, refuse_hopeless
from hil.model.reader import read_graph
from hil.pipeline import prepare
from hil.runtime import build_runtime
from hil.spec import RunSpec
from hil.target.board import find_board, known_boards
from tests.model.boards import recorded
from tests.model.cases import build
from tests.support.models import Net, dense_model
from tests.support.running import F103, F407


def wide(size):
    """A model whose arena is twice its input, with one output."""
    net = Net()
    return read_graph(net.finish(net.reduce("MEAN", net.unary("RELU", net.input(1, size)), [1])), "m")


@pytest.mark.parametrize("name", ["conv_1d", "network"])
def test_the_estimate_is_near_a_real_build(name):
    suite = recorded({name: build(name, 0)})
    (model,) = suite.models
    sizes = build_runtime(suite, find_board(F407), RunSpec(toolchain="clang")).image.sizes
    needs = footprint(model.graph, dsp=True)
    assert needs.arena == sizes.arena
    assert needs.weights + needs.quantization == pytest.approx(sizes.weights + sizes.quantization, abs=32)
    assert needs.flash == pytest.approx(sizes.flash, rel=0.15)


def test_shared_weights_count_once():
    assert footprint(read_graph(build("shared_weights", 0), "m"), dsp=True).weights == 7 * 7


def test_boards_are_ruled_out_by_flash_and_by_ram():
    boards = [find_board(name) for name in ("bluepill-f103c8", F103, "nucleo-f401re", F407)]
    assert fits(read_graph(dense_model((300, 250)), "m"), boards) == [F103, "nucleo-f401re", F407]
    assert fits(wide(8000), boards) == ["nucleo-f401re", F407]
    assert fits(wide(40_000), boards) == [F407]
    assert "no known board" in fitting_advice(wide(100_000), boards)


def test_from_ram_the_weights_count_against_ram():
    graph, board = read_graph(dense_model((300, 400)), "m"), find_board("nucleo-f401re")
    assert fits(graph, [board, board.running_from("ram"), find_board("stm32h743zi")]) == [
        board.name,
        "stm32h743zi",
    ]


def test_only_a_hopeless_model_is_refused_unbuilt():
    board, boards = find_board(F103), known_boards().values()
    refuse_hopeless(wide(10_000), board, boards)
    with pytest.raises(
        InputError,
        match=r"(?s)bytes of RAM, and the board has 20,480.*it fits [^ ]+, [^ ]+, [^ ]+ and \d+ more",
    ):
        refuse_hopeless(wide(11_000), board, boards)
    with pytest.raises(InputError, match="bytes of flash, and the board has 131,072"):
        refuse_hopeless(read_graph(dense_model((400, 400)), "m"), board, boards)


def test_a_huge_model_is_refused_before_its_windows_are_made(tmp_path):
    net = Net()
    path = tmp_path / "huge.tflite"
    path.write_bytes(net.finish(net.conv(net.input(1, 1024, 1024, 3), 4)))
    with pytest.raises(InputError, match="It fits no known board"):
        prepare(RunSpec(what=str(path), virtual=True, boards=(F407,)))

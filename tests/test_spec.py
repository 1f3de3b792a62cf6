"""One declaration of an option serves every front end."""

import inspect
import json

import pytest

import hil
from hil.cli import profile, run
from hil.errors import InputError
from hil.option import options_of
from hil.rack.rackfile.schema import JobTable
from hil.spec import BoardOptions, RunSpec, saved_spec_text

OPTIONS = options_of(RunSpec)


def test_every_front_end_has_every_option():
    flags = {option.flag for option in OPTIONS.values()}
    for command in (run.command, profile.command):
        assert flags <= {flag for parameter in command.params for flag in parameter.opts}
    assert OPTIONS.keys() <= inspect.signature(hil.run).parameters.keys()
    one_board = inspect.signature(hil.open_board).parameters.keys()
    assert OPTIONS.keys() - one_board == {"boards", "links", "every", "reproducer"}
    assert OPTIONS.keys() - JobTable.model_fields.keys() == {"reproducer", *options_of(BoardOptions)} - {
        "boards"
    }


def test_values_take_their_fields_types(tmp_path):
    given = {"links": "uart", "optimize": 3, "with": ["a.c", tmp_path / "a.c"], "clock": 24, "baud": None}
    assert RunSpec.parse("m.tflite", given, tmp_path) == RunSpec(
        what=str(tmp_path / "m.tflite"),
        links=("uart",),
        optimize="3",
        replacements=(tmp_path / "a.c",),
        clock_mhz=24,
    )


@pytest.mark.parametrize(
    ("given", "words"),
    [
        ({"optimize": "fast"}, "Choose from 0, 1, 2, 3, s"),
        ({"windows": 0}, "a whole number from 1"),
        ({"windows": "3"}, "a whole number from 1"),
        ({"baud": 10**7}, "from 2400 to 2000000"),
        ({"dsp": "no"}, "true or false"),
        ({"inputs": 7}, "a path"),
        ({"elf": "a.elf"}, "go together"),
        ({"elf": "a.elf", "function": "f", "clock_mhz": 24}, "--clock does not apply"),
        ({"elf": "a.elf", "function": "f", "links": ["uart"]}, "--link uart does not apply"),
    ],
)
def test_a_wrong_value_is_refused(given, words):
    with pytest.raises(InputError, match=words):
        RunSpec.parse(None, given)


def test_an_unknown_keyword_is_a_type_error():
    with pytest.raises(TypeError, match="no option 'tolerance'"):
        hil.run(tolerance=1)


@pytest.fixture
def reproducer(tmp_path):
    (tmp_path / "suite").mkdir()
    saved = RunSpec(dsp=False, clock_mhz=24, optimize="3", boards=("nucleo-f103rb",), virtual=True, windows=9)
    (tmp_path / "options.json").write_text(saved_spec_text(saved))
    return tmp_path


def test_a_reproducer_is_a_saved_spec_whose_options_yield_to_given_ones(reproducer):
    spec = RunSpec.parse(reproducer, {"optimize": "2"})
    assert (spec.what, spec.dsp, spec.clock_mhz, spec.optimize) == (str(reproducer / "suite"), False, 24, "2")
    assert (spec.boards, spec.virtual, spec.windows) == (("nucleo-f103rb",), True, None)
    assert set(spec.reproduced) == {"--no-dsp", "--clock 24", "--board nucleo-f103rb", "--virtual"}
    elsewhere = RunSpec.parse(reproducer, {"probe": "066D"})
    assert (elsewhere.boards, elsewhere.virtual) == ((), False)


@pytest.mark.parametrize(
    "content", ["{", "[1]", "7", {"format": 2}, {"clock": -1}, {"reproducer": "x"}, {"x": 1}]
)
def test_a_damaged_reproducer_is_refused(reproducer, content):
    (reproducer / "options.json").write_text(content if isinstance(content, str) else json.dumps(content))
    with pytest.raises(InputError, match="damaged, or comes from a newer hil"):
        RunSpec.parse(reproducer, {})

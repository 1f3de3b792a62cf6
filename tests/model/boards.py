"""Many models in one image on a virtual board, against a real interpreter."""

from hil.model.quantize import InputQuantizer
from hil.model.reader import read_graph
from hil.pipeline import run_suite
from hil.spec import RunSpec
from hil.suite.recording import record_model, reference_of
from hil.suite.suite import Suite
from tests.model.cases import windows_for
from tests.support.running import virtual_slot


def recorded(models, interpreter="litert", count=6):
    """`models` maps names to .tflite bytes."""
    members = []
    for name, tflite in models.items():
        graph = read_graph(tflite, name)
        windows = windows_for(graph.input_size, count, graph.input_dtype)
        members.append(
            record_model(name, tflite, InputQuantizer.for_graph(graph), windows, recorder=interpreter)
        )
    return Suite("models", reference_of(interpreter), tuple(members))


def run(suite, *boards, profile=False, **build):
    options = RunSpec(links=("memory",), **build, profile=profile)
    return run_suite(suite, [virtual_slot(board) for board in boards], options)


def assert_exact(suite, *boards, **build):
    result = run(suite, *boards, **build)
    failures = {
        run.title: run.rig_error
        or run.diagnosis
        or f"windows {run.wrong_windows}, guard {run.overwriting_window}"
        for run in result.runs
        if run.verdict != "pass"
    }
    assert not failures
    assert len(result.runs) == len(boards) * sum(len(model.forms) for model in suite.models)
    return result

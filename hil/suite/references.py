"""Which interpreter records a model, and which must not."""

from hil.errors import InputError
from hil.model.graph import Graph, Operator
from hil.spec import Recorder
from hil.suite.interpreters import REFERENCES, install_advice, is_installed

_DESKTOP = ("litert", "tensorflow")


def _fault(op: Operator, engine: str) -> str | None:
    """What is known to be wrong with the interpreter's results for this operator."""
    if op.name == "SVDF" and op.inputs[-1].dtype == "int8" and engine != "tflm":
        return "gives wrong results, and no error, for SVDF with int8 state"
    if op.name == "SUM" and engine == "tensorflow":
        return "gives wrong results for SUM, such as for negative sums"
    if op.name == "UNIDIRECTIONAL_SEQUENCE_LSTM" and engine in _DESKTOP:
        return "rounds an LSTM differently from the kernels of microcontrollers"
    if op.name == "FULLY_CONNECTED" and op.output.dtype == "int16" and engine in _DESKTOP:
        return "rounds an int16 dense layer differently from the kernels of microcontrollers"
    if op.name == "QUANTIZE" and op.output.dtype == "int32" and engine != "tflm":
        return "cannot quantize to int32"
    has_narrow_bias = op.output.dtype == "int16" and op.inputs[-1].dtype == "int32"
    if op.name == "CONV_2D" and has_narrow_bias and engine == "tensorflow":
        return "misreads the int32 bias of an int16 convolution"
    return None


def known_fault(graph: Graph, engine: str) -> str | None:
    """Why the interpreter cannot be the reference for this model, as a sentence without its full stop."""
    for op in graph.operators:
        if fault := _fault(op, engine):
            return f"{engine} {fault} (operator {op.index})"
    return None


def choose_recorder(name: str | None, *graphs: Graph) -> Recorder:
    """The interpreter that the user named, if it is right for these models, or else the first that is."""
    if name not in (None, *REFERENCES):
        raise InputError(f"There is no reference interpreter {name}.", f"Choose {', '.join(REFERENCES)}.")
    right = [each for each in REFERENCES if not any(known_fault(graph, each) for graph in graphs)]
    for each in right:
        if name in (None, each):
            return each
    cause = next(filter(None, (known_fault(graph, name or REFERENCES[0]) for graph in graphs)))
    cure = f"Use --reference {right[0]}."
    raise InputError(f"{cause}.", cure if is_installed(right[0]) else f"{cure} {install_advice(right[0])}")


def choice_notes(graph: Graph, recorder: Recorder) -> tuple[str, ...]:
    """Says why the default was passed over, and refuses if its substitute is not installed."""
    fault = known_fault(graph, REFERENCES[0])
    if fault and not is_installed(recorder):
        raise InputError(f"{fault}, so this model needs {recorder}.", install_advice(recorder))
    return (f"{fault}, so the reference is {recorder}.",) if fault else ()

"""Refuses valid models that hil cannot run, and gives the cure for each."""

from collections.abc import Iterable

from hil.errors import InputError
from hil.model.flatbuffer import ABSENT, ModelFile, Node
from hil.model.folding import is_shape_arithmetic
from hil.model.levels import COMPUTED_TYPES
from hil.model.operators import UNITS

CONVERTER_SETTINGS = """\
`hil quantize` makes a full-int8 model from a Keras model or a float32 .tflite. Or use these settings:
    converter.optimizations = [tf.lite.Optimize.DEFAULT]
    converter.representative_dataset = representative_windows  # yields a few hundred real inputs
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS_INT8]
    converter.inference_input_type = tf.int8
    converter.inference_output_type = tf.int8"""


class CannotGenerate(InputError):
    """hil has no code for a part of the model. An interpreter and the user's own firmware may have."""


def refuse_other_types(core: ModelFile, name: str) -> None:
    """`core` has had its edges stripped, so whatever is float or uint8 in it is really computed."""
    used = {index for node in core.nodes for index in (*node.inputs, *node.outputs) if index != ABSENT}
    computed = {core.tensors[i].dtype for i in used if core.tensors[i].data is None}
    stored = {core.tensors[i].dtype for i in used if core.tensors[i].data is not None}
    floats = {dtype for dtype in computed if "float" in dtype}
    quantized = not computed.isdisjoint(COMPUTED_TYPES)
    if quantized and any("float" in core.tensors[i].dtype for i in used if core.tensors[i].is_state):
        raise InputError(
            f"{name} keeps its state in float, and hil runs fully quantized models.",
            "Convert it again with converter._experimental_variable_quantization = True.",
        )
    if "uint8" in computed and not quantized:
        kind = "is an all-uint8 model, the scheme of TensorFlow 1"
    elif floats and quantized:
        kind = f"is only partly quantized: it computes {_in_float(core)} in float"
    elif floats and stored & {"int8", "uint8", "int4"}:
        kind = "is a hybrid model (dynamic-range quantization): it has int8 weights but computes in float"
    elif floats:
        kind = "is a float model" + (" with float16 weights" if "float16" in stored else "")
    else:
        return
    unsupported = _unsupported(core) if not quantized else ""
    also = f" It also has operators that hil does not support: {unsupported}." if unsupported else ""
    if quantized and _unsupported(core):
        refuse_unknown_operators(core, name)
    error = CannotGenerate if quantized else InputError
    raise error(f"{name} {kind}, and hil runs full-int8 models.{also}", CONVERTER_SETTINGS)


def refuse_unknown_operators(core: ModelFile, name: str) -> None:
    if unsupported := _unsupported(core):
        raise CannotGenerate(
            f"{name} has operators that hil does not support: {unsupported}.",
            f"Test your own firmware with --elf, or use only these: {', '.join(sorted(UNITS))}.",
        )


def refuse_mixed_edges(core: ModelFile, name: str) -> None:
    """Refuses inputs or outputs of several types: a window is one array, and so are its outputs."""
    for side, indices in (("input", core.inputs), ("output", core.outputs)):
        if len(types := sorted({core.tensors[index].dtype for index in indices})) > 1:
            raise InputError(
                f"{name} has {side}s of several types: {', '.join(types)}.",
                f"Convert it with one inference_{side}_type.",
            )


def refuse_dynamic_sizes(file: ModelFile, name: str) -> None:
    for index, axes in file.dynamic_axes.items():
        tensor = file.tensors[index]
        if any(axis > 0 and tensor.shape[axis : axis + 1] == (1,) for axis in axes):
            raise InputError(
                f"{name} has a dynamic size other than the batch in its input {tensor.name!r}.",
                "Give the Keras Input a full shape, without None, and convert it again.",
            )


def _unsupported(core: ModelFile) -> str:
    return _listed(
        node
        for node in core.nodes
        if node.name not in (*UNITS, "DEQUANTIZE")
        and not is_shape_arithmetic(node.name, [core.tensors[index] for index in node.outputs])
    )


def _in_float(core: ModelFile) -> str:
    floating = [n for n in core.nodes if any("float" in core.tensors[i].dtype for i in n.outputs)]
    return _listed(node for node in floating if node.name != "DEQUANTIZE") or "its edges"


def _listed(nodes: Iterable[Node]) -> str:
    places: dict[str, list[str]] = {}
    for node in nodes:
        places.setdefault(node.name, []).append(str(node.index))
    return ", ".join(f"{name} (at {', '.join(indices)})" for name, indices in places.items())

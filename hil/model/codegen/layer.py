"""One layer as a C function: its constants, then its kernel calls."""

from collections.abc import Hashable, Mapping

from hil.model import levels
from hil.model.codegen.c_text import c_type, define_array, wrap
from hil.model.codegen.schedule import Schedule, Step
from hil.model.graph import Tensor, shape_text
from hil.model.operators.unit import Array, Call, Part, Scratch, Struct, Value


class LayerWriter:
    def __init__(self, step: Step, schedule: Schedule, stored: dict[Hashable, str]) -> None:
        """`stored` names the arrays that earlier layers defined, and gains this layer's."""
        self._step, self._schedule, self._stored = step, schedule, stored
        self._prefix = f"op{step.op.index}"
        if step.op.options.get("parts", 1) > 1:
            self._prefix += f"_part{step.op.options['part']}"
        self._arrays: list[str] = []
        self._array_names: dict[str, int] = {}  # how often each was used
        self._locals: dict[str, str] = {}
        self.function = f"{self._prefix}_{step.op.name.lower()}"

    @property
    def returns_status(self) -> bool:
        return self._step.calls[-1].returns_status

    def text(self) -> str:
        op, calls = self._step.op, self._step.calls
        suffixes = [f"_{number}" for number in range(len(calls))] if len(calls) > 1 else [""]
        statements = [self._call(call, suffix) for call, suffix in zip(calls, suffixes, strict=True)]
        result = "int32_t" if self.returns_status else "void"
        function = self._function(f"HIL_STAGE static {result} {self.function}(void)", statements)
        shapes = ", ".join(shape_text(tensor.shape) for tensor in op.inputs if tensor.data is None)
        summary = f"{op.name}, {shapes or 'constants'} -> {shape_text(op.output.shape)}"
        return "\n".join([f"/* Operator {op.index}: {summary} */", *self._arrays, "", function])

    def scratch_query(self) -> str:
        """The function `<layer>_scratch`, which gives the bytes of scratch that the layer's kernel needs."""
        query = self._step.calls[-1].scratch_query
        size = self._call(query, "") if query else str(self._step.scratch_bytes)
        return self._function(f"static int32_t {self.function}_scratch(void)", [size])

    def _function(self, head: str, expressions: list[str]) -> str:
        """Unless it is void, the function returns its last expression."""
        statements = [f"{expression};" for expression in expressions]
        if " void " not in head:
            statements[-1] = f"return {statements[-1]}"
        declarations = sorted(self._locals.values(), key=lambda line: not line.startswith("static"))
        self._locals.clear()
        return "\n".join([head, "{", *map(wrap, declarations), "", *map(wrap, statements), "}"])

    def _call(self, call: Call, suffix: str) -> str:
        arguments = ", ".join(self._value(name + suffix, value) for name, value in call.arguments.items())
        return f"{call.function}({arguments})"

    def _value(self, name: str, value: Value) -> str:
        match value:
            case Tensor():
                return self._tensor(value)
            case Part(tensor, start):
                return f"{self._tensor(tensor)} + {start}" if start else self._tensor(tensor)
            case Array():
                return self._array(name, value)
            case Struct(kind, fields):
                self._locals[name] = f"static const {kind} {name} = {self._value(name, fields)};"
                return f"&{name}"
            case Scratch(_, start):
                return f"(void *)(HIL_ARENA + {self._schedule.scratch_offset(self._step) + start})"
            case Mapping():
                return "{" + ", ".join(f".{key} = {self._value(key, v)}" for key, v in value.items()) + "}"
            case tuple():
                return "{" + ", ".join(self._value(name, entry) for entry in value) + "}"
            case _:
                return "NULL" if value is None else str(value)

    def _array(self, name: str, array: Array) -> str:
        if (key := array.key) not in self._stored:
            alike = self._array_names[name] = self._array_names.get(name, 0) + 1
            self._stored[key] = f"{self._prefix}_{name}_{alike}" if alike > 1 else f"{self._prefix}_{name}"
            self._arrays.append(define_array(self._stored[key], array))
        full_name = self._stored[key]
        return f"({c_type(array.values)} *){full_name}" if array.writable_pointer else full_name

    def _tensor(self, tensor: Tensor) -> str:
        if tensor.data is not None:
            return self._array(f"constant{tensor.index}", Array(tensor.data, "HIL_WEIGHTS"))
        op, kind = self._step.op, levels.c_type(tensor.dtype)
        if tensor.is_state:
            name, place = f"state{tensor.index}", f"state + {self._schedule.state_offsets[tensor.index]}"
        else:
            name, place = "output", f"HIL_ARENA + {self._schedule.offset(tensor)}"
            computed = [source.index for source in op.inputs if source.in_arena]
            if tensor.index in computed:
                kind = f"const {kind}"
                name = f"input{computed.index(tensor.index) + 1}" if len(computed) > 1 else "input"
        if tensor.dtype != "int8":
            place = f"(void *)({place})"
        self._locals[name] = f"{kind} *const {name} = {place};"
        return name

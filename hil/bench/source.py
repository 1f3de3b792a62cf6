"""A kernel and a shape as a hil_model_t, so that the harness runs it like any model.

`infer` is the checked call. `layers` is the order of calls that is timed, each on its own.
"""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from string import Template

from hil.bench.kernels import Kernel
from hil.bench.problems import Problem
from hil.model.codegen.c_text import c_type, define_array, wrap
from hil.model.codegen.source import scratch_query_of
from hil.model.graph import Tensor
from hil.model.operators.unit import Array, Call, Scratch, Struct, Value, context
from hil.runtime.harness import model_table

# The empty stage and the kernel are each timed twice in a row: cold, then warm.
STAGES = ("nothing", "nothing", "setup", "empty_caches", "kernel", "setup", "kernel")

# A word before the output: a bit for each register that the kernel did not preserve, and this one.
STATUS_BYTES = 4
CHECK_FAILED = 1

_RETURNING_STATUS = ("usual", "fully_connected", "conv", "depthwise")

_CASE = Template("""\
/* $title */
$declarations
HIL_STAGE __attribute__((unused)) static $returns hil_kernel_$number(void)
{
$call
}

static void hil_checked_$number(void)
{
    uint32_t *status = (void *)(HIL_ARENA + $status_at);
    (void)$macs;
    $setup();
    *status = hil_watched_call($kernel);
    *status |= $check ? 0 : $check_failed;
}

static const hil_stage_t hil_stages_$number[] = {
$stages
};

HIL_CHECKS static const hil_extents_t hil_extents_$number[] = {
$extents
};

const hil_model_t hil_case_$number = {
    .arena_bytes = $arena_bytes,
    .inputs = &(const hil_tensor_t){HIL_ARENA, $input_size},
    .input_size = $input_size,
    .outputs = &(const hil_tensor_t){HIL_ARENA + $status_at, $arena_bytes - $status_at},
    .output_size = $arena_bytes - $status_at,
    .infer = hil_checked_$number,
    .layers = hil_stages_$number,
    .layer_count = $stage_count,
    .extents = hil_extents_$number,
    .scratch_needed = $scratch_needed,
};
""")

_SCRATCH_QUERY = Template("""\
static int32_t $name(uint32_t layer)
{
    (void)layer;
$call
}""")


@dataclass(frozen=True, eq=False)
class KernelCase:
    """One kernel on one shape.

    The arena holds the input, scratch, the status word and the output, which ends at the guard.
    """

    kernel: Kernel
    problem: Problem
    arguments: Mapping[str, Value]
    scratch_query: Call | None = None  # still to be asked, in a first build

    def with_scratch(self, size: int) -> "KernelCase":
        return replace(self, arguments={**self.arguments, "context": context(size)}, scratch_query=None)

    @property
    def functions(self) -> set[str]:
        """The kernel's own, and those that its constants point to."""
        named = (
            value for value in _leaves(self.arguments) if isinstance(value, str) and value.isidentifier()
        )
        return {self.kernel.function, *(name for name in named if name.startswith("hil_"))}

    @property
    def arrays(self) -> dict[str, Array]:
        """The constant arrays.

        They are named by content, so that the kernels of one shape share their weights.
        """
        return {_name_of(value): value for value in _leaves(self.arguments) if isinstance(value, Array)}

    @property
    def input_bytes(self) -> int:
        return int(self.problem.inputs[0].nbytes)

    @property
    def scratch_at(self) -> int:
        return _in_words(self.input_bytes)

    @property
    def scratch_bytes(self) -> int:
        return max((value.size for value in _leaves(self.arguments) if isinstance(value, Scratch)), default=0)

    @property
    def status_at(self) -> int:
        return self.scratch_at + _in_words(self.scratch_bytes)

    @property
    def output_bytes(self) -> int:
        return int(self.problem.expected[0].nbytes)

    @property
    def arena_bytes(self) -> int:
        return self.status_at + STATUS_BYTES + self.output_bytes


def cases_source(cases: Sequence[KernelCase], weights_in_ram: bool) -> str:
    arrays = {name: array for case in cases for name, array in case.arrays.items()}
    constants = [define_array(name, array) for name, array in arrays.items()]
    if weights_in_ram:  # start-up copies variables there
        constants = [
            text.replace(f"{array.section} static const", "__attribute__((aligned(4))) static", 1)
            for text, array in zip(constants, arrays.values(), strict=True)
        ]
    writers = [_CaseWriter(case, number) for number, case in enumerate(cases)]
    table = model_table([case_symbol(number) for number in range(len(cases))])
    return "\n".join(['#include "cases.h"', table, *constants, *(writer.text() for writer in writers)])


def case_symbol(number: int) -> str:
    return f"hil_case_{number}"


class _CaseWriter:
    def __init__(self, case: KernelCase, number: int) -> None:
        self._case, self._number = case, number
        self._declarations: list[str] = []

    def text(self) -> str:
        case, kernel = self._case, self._case.kernel
        function = self._users(f"hil_{kernel.signature}_kernel_t {{}}", kernel.function)
        call = f"{function}({', '.join(self._value(value) for value in case.arguments.values())});"
        if kernel.signature == "dot":
            call = f"*(int32_t *)(void *)({self._output}) = {call}"
        returns_status = kernel.signature in _RETURNING_STATUS
        own_stage = f"hil_kernel_{self._number}"
        names = {
            "nothing": "hil_do_nothing",
            "empty_caches": "empty_caches",
            "setup": self._helper("setup", "void {}(void)") or "hil_do_nothing",
            "kernel": function if kernel.signature == "custom" else f"(hil_stage_t){own_stage}",
        }
        ranges = (
            f"{case.status_at + STATUS_BYTES}, {case.output_bytes}, {case.scratch_at}, {case.scratch_bytes}"
        )
        for_status = (own_stage if returns_status and stage == "kernel" else "NULL" for stage in STAGES)
        # The host reads the count from the image, so something there has to refer to it.
        macs = self._helper("macs", "extern const volatile uint32_t {}")
        check = self._helper("check", "int {}(void)")
        scratch_needed = self._scratch_query()
        return _CASE.substitute(
            title=f"{kernel.function} on {list(case.problem.shape)}",
            declarations="\n".join(self._declarations),
            number=self._number,
            returns="int32_t" if returns_status else "void",
            call=wrap(f"return {call}" if returns_status else call),
            extents="\n".join(wrap(f"{{{ranges}, {function}}},") for function in for_status),
            macs=macs or "0",
            scratch_needed=scratch_needed,
            setup=names["setup"],
            kernel=names["kernel"],
            check=f"{check}()" if check else "1",
            check_failed=CHECK_FAILED,
            stages=wrap(", ".join(names[stage] for stage in STAGES)),
            stage_count=len(STAGES),
            input_size=case.input_bytes,
            status_at=case.status_at,
            arena_bytes=case.arena_bytes,
        )

    @property
    def _output(self) -> str:
        return f"HIL_ARENA + {self._case.status_at + STATUS_BYTES}"

    def _declare(self, declaration: str) -> str:
        name = f"hil_case_{self._number}_{len(self._declarations)}"
        self._declarations.append(declaration.replace("{}", name, 1))
        return name

    def _users(self, declarator: str, symbol: str) -> str:
        """Declares a user's function under a name of ours, so that its own name cannot clash with a
        header.
        """
        return self._declare(f'{declarator} __asm__("{symbol}");') if self._case.kernel.files else symbol

    def _helper(self, role: str, declarator: str) -> str | None:
        kernel = self._case.kernel
        return self._users(declarator, kernel.helper(role)) if role in kernel.helpers else None

    def _scratch_query(self) -> str:
        if not (query := self._case.scratch_query):
            return "NULL"
        parameters = ", ".join("const void *" for _ in query.arguments)
        function = self._users(f"int32_t {{}}({parameters})", query.function)
        call = wrap(f"return {function}({', '.join(map(self._value, query.arguments.values()))});")
        name = scratch_query_of(case_symbol(self._number))
        self._declarations.append(_SCRATCH_QUERY.substitute(name=name, call=call))
        return name

    def _value(self, value: Value) -> str:
        op = self._case.problem.op
        match value:
            case Tensor() if op and op.name == "ADD" and value is op.inputs[1]:
                return f"HIL_ARENA + {op.source.size}"
            case Tensor():
                return self._output if op and value is op.output else "HIL_ARENA"
            case Array():
                return f"({c_type(value.values)} *){_name_of(value)}"
            case Struct(kind, fields):
                return "&" + self._declare(f"static const {kind} {{}} = {self._value(fields)};")
            case Scratch():
                return f"HIL_ARENA + {self._case.scratch_at}"
            case Mapping():
                return "{" + ", ".join(f".{key} = {self._value(v)}" for key, v in value.items()) + "}"
            case tuple():
                return "{" + ", ".join(map(self._value, value)) + "}"
        return "NULL" if value is None else str(value)


def _leaves(value: Value) -> list[Value]:
    if isinstance(value, Struct):
        return _leaves(value.fields)
    if isinstance(value, Mapping):
        return [leaf for each in value.values() for leaf in _leaves(each)]
    return [value]


def _name_of(array: Array) -> str:
    return f"hil_{array.values.dtype.name}_{hashlib.sha256(array.values.tobytes()).hexdigest()[:16]}"


def _in_words(size: int) -> int:
    return size + -size % 4

"""NAME.h and NAME.c: the layers that `hil run` generates, behind two functions and with no harness."""

from collections.abc import Hashable, Mapping, Sequence
from string import Template

from hil.model.codegen.c_text import INDENT, c_float
from hil.model.codegen.layer import LayerWriter
from hil.model.codegen.schedule import Schedule
from hil.model.codegen.source import KERNEL_INCLUDES, define_scratch_queries, define_state
from hil.model.graph import Graph, Tensor, input_starts, shape_text
from hil.model.levels import c_type

_HEADER = Template("""\
/* Written by hil export. README.md says how to build and check it. */
#ifndef HIL_EXPORTED_${name}_H
#define HIL_EXPORTED_${name}_H

#include <stdint.h>

/* In values. A real number is (level - ZERO_POINT) * SCALE. */
$macros

#ifdef __cplusplus
extern "C" {
#endif

/* One inference. Returns 0, or else the status of the kernel that failed. It is not reentrant. */
int ${name}_run(const $input_type *input, $output_type *output);

/* $reset_comment */
void ${name}_reset(void);

#ifdef __cplusplus
}
#endif

#endif
""")

_SOURCE = Template("""\
/* Written by hil export. Operators are numbered as in the .tflite. */
#include "${name}.h"

#include <stdbool.h>
#include <stddef.h>

$includes

#define HIL_WEIGHTS      __attribute__((aligned(4)))
#define HIL_QUANTIZATION __attribute__((aligned(4)))
#define HIL_STAGE        __attribute__((noinline))
#define HIL_ARENA        arena

/* Also under -flto, `hil run --elf` has to find the function, with its parameters as declared. */
#ifdef __clang__
#define HIL_ENTRY __attribute__((used, noinline))
#else
#define HIL_ENTRY __attribute__((used, noinline, noclone))
#endif

$body""")

_BODY = Template("""\
__attribute__((aligned(16))) static int8_t arena[$arena_bytes];

${state}$layers

${queries}${reset}
HIL_ENTRY int ${name}_run(const $input_type *input, $output_type *output)
{
    int32_t status = 0;

$statements
    return (int)status;
}
""")

_RESET = Template("""\
static bool has_state;

void ${name}_reset(void)
{
    reset();
    has_state = true;
}
""")

_FIRST_RESET = Template("""\
    if (!has_state) {
        ${name}_reset();
    }""")

_CHECKED_CALL = Template("""\
    if ((status = $function()) != 0) {
        return (int)status;
    }""")


def header_text(name: str, graph: Graph) -> str:
    return _HEADER.substitute(
        name=name,
        macros="\n".join([*_macros(name, "INPUT", graph.inputs), *_macros(name, "OUTPUT", graph.outputs)]),
        input_type=c_type(graph.input_dtype),
        output_type=c_type(graph.output_dtype),
        reset_comment="Starts a new stream. The first inference needs no call of this."
        if graph.state
        else "Does nothing, since this model has no state.",
    )


def source_text(name: str, graph: Graph, schedules: Mapping[bool, Schedule], asks_scratch: bool) -> str:
    """`schedules` are those for a core with the DSP extension, and for one without."""
    with_dsp, without = (_body(name, graph, schedules[dsp], asks_scratch) for dsp in (True, False))
    body = with_dsp
    if with_dsp != without:
        body = f"#ifdef __ARM_FEATURE_DSP\n\n{with_dsp}\n#else /* no DSP extension */\n\n{without}\n#endif\n"
    return _SOURCE.substitute(name=name, includes=KERNEL_INCLUDES, body=body)


def _macros(name: str, side: str, tensors: Sequence[Tensor]) -> list[str]:
    """Several tensors lie end to end, and each gets a number and a start."""
    prefix, several = f"{name.upper()}_{side}", len(tensors) > 1
    total = f"#define {prefix}_SIZE {sum(tensor.size for tensor in tensors)}"
    lines = [total] if several else []
    for number, (tensor, start) in enumerate(zip(tensors, input_starts(tensors), strict=True)):
        own = f"{prefix}{number}" if several else prefix
        lines.append(f"#define {own}_SIZE {tensor.size} /* {shape_text(tensor.shape)} */")
        if several:
            lines.append(f"#define {own}_START {start}")
        if tensor.scales:
            lines.append(f"#define {own}_SCALE {c_float(tensor.scale)}")
            lines.append(f"#define {own}_ZERO_POINT ({tensor.zero_point})")
    return lines


def _body(name: str, graph: Graph, schedule: Schedule, asks_scratch: bool) -> str:
    stored: dict[Hashable, str] = {}
    writers = [LayerWriter(step, schedule, stored) for step in schedule.steps]
    statements = [_FIRST_RESET.substitute(name=name)] if graph.state else []
    for tensor, start in zip(graph.inputs, input_starts(graph.inputs), strict=True):
        statements.append(
            f"{INDENT}memcpy(arena + {schedule.offset(tensor)}, input + {start}, {tensor.nbytes});"
        )
    for writer in writers:
        checked = _CHECKED_CALL.substitute(function=writer.function)
        statements.append(checked if writer.returns_status else f"{INDENT}{writer.function}();")
    for tensor, start in zip(graph.outputs, input_starts(graph.outputs), strict=True):
        statements.append(
            f"{INDENT}memcpy(output + {start}, arena + {schedule.offset(tensor)}, {tensor.nbytes});"
        )
    return _BODY.substitute(
        name=name,
        arena_bytes=schedule.arena.size,
        state=define_state(graph.state, schedule) if graph.state else "",
        layers="\n\n".join(writer.text() for writer in writers),
        queries=define_scratch_queries(name, writers) if asks_scratch else "",
        reset=_RESET.substitute(name=name) if graph.state else f"void {name}_reset(void)\n{{\n}}\n",
        input_type=c_type(graph.input_dtype),
        output_type=c_type(graph.output_dtype),
        statements="\n".join(statements),
    )

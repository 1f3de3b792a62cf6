"""Options that several commands share, and their way into the runner's terms."""

from __future__ import annotations

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeVar

import click

from hil.cli.output_files import OutputFile

if TYPE_CHECKING:
    from hil.probe.slots import Selection
    from hil.spec import BuildOptions
    from hil.suite.suite import Suite

F = TypeVar("F", bound=Callable[..., Any])
Given = dict[str, Any]  # click's keyword arguments

FILE = click.Path(exists=True, dir_okay=False, path_type=Path)


REPORT = OutputFile()  # write its value with write_output


def together(*decorators: Callable[[F], F]) -> Callable[[F], F]:
    def decorate(function: F) -> F:
        for decorator in reversed(decorators):
            function = decorator(function)
        return function

    return decorate


def board_options(function: F) -> F:
    return together(
        click.option(
            "--board", "boards", metavar="NAME", multiple=True, help="A board of `hil boards`. Repeats."
        ),
        click.option("--probe", metavar="ID", help="One probe, by its exact ID."),
        click.option("--all", "every", is_flag=True, help="Every attached probe."),
        click.option("--port", metavar="URL", help="A serial port, or any pyserial URL."),
        click.option("--virtual", is_flag=True, help="Only virtual boards."),
        click.option("--hardware", is_flag=True, help="Never virtual boards."),
    )(function)


def suite_options(function: F) -> F:
    return together(
        click.argument("what", required=False),
        click.option("--model", metavar="NAME", help="One model of the suite."),
        click.option("--windows", type=click.IntRange(1), metavar="N", help="Only the first N windows."),
        click.option(
            "--input",
            "forms",
            type=click.Choice(["int8", "float"]),
            multiple=True,
            help="Quantized on the host, or on the device. Repeats. Default: every form that the suite has.",
        ),
        click.option("--inputs", type=FILE, help="Your windows: .npy, .npz, .bin or CSV."),
        click.option("--expected", type=FILE, help="The outputs that you stored for them."),
        click.option("--labels", type=FILE, help="Their true classes."),
        click.option(
            "--reference",
            type=click.Choice(["litert", "tensorflow", "tflm"]),
            help="The interpreter that records, with its reference kernels. Default: litert.",
        ),
    )(function)


def compiler_options(function: F) -> F:
    return together(
        click.option(
            "--toolchain", type=click.Choice(["gcc", "clang"]), help="Default: GCC if it is on PATH."
        ),
        click.option(
            "--cmsis-nn", type=click.Path(path_type=Path), help="A CMSIS-NN folder, pack or archive."
        ),
        click.option("--no-dsp", is_flag=True, help="Build for a Cortex-M4 without SMLAD."),
        click.option(
            "--clock", type=click.IntRange(1), metavar="MHZ", help="Default: the board's full speed."
        ),
        click.option(
            "--optimize",
            type=click.Choice(["0", "1", "2", "3", "s"]),
            default="2",
            help="The -O level. Default: 2.",
        ),
    )(function)


def build_options(function: F) -> F:
    return together(
        click.option(
            "--rounding",
            type=click.Choice(["match", "single", "double"]),
            default="match",
            help="How kernels round. Default: as the suite's reference does, operator by operator.",
        ),
        compiler_options,
        click.option(
            "--dense",
            type=click.Choice(["cmsis-nn", "smlad"]),
            default="cmsis-nn",
            help="The kernel of dense layers: CMSIS-NN's, which is the default, or hil's fc-smlad.",
        ),
        click.option(
            "--with",
            "replacements",
            type=FILE,
            multiple=True,
            help="A source whose functions replace CMSIS-NN's of the same name. Repeats.",
        ),
    )(function)


def was_typed(name: str) -> bool:
    return click.get_current_context().get_parameter_source(name) == click.core.ParameterSource.COMMANDLINE


def chosen_slots(given: Given) -> Selection:
    from hil.probe.slots import choose_slots

    return choose_slots(
        **{name: given[name] for name in ("boards", "probe", "every", "port", "virtual", "hardware")}
    )


def chosen_suite(given: Given) -> Suite:
    from hil.suite.opening import open_suite

    names = ("inputs", "expected", "labels", "reference", "forms", "model", "windows")
    return open_suite(given["what"], **{name: given[name] for name in names})


def chosen_build(given: Given) -> BuildOptions:
    from hil.spec import BuildOptions

    return BuildOptions(
        toolchain=given["toolchain"],
        cmsis_nn=given["cmsis_nn"] and given["cmsis_nn"].resolve(),
        dsp=not given["no_dsp"],
        clock_mhz=given["clock"],
        optimize=given["optimize"],
        replacements=tuple(path.resolve() for path in given["replacements"]),
    )

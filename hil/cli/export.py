"""`hil export`: the tested C as a folder for the user's own project."""

from pathlib import Path
from typing import Any, get_args

import click

from hil.cli import options
from hil.cli.output import note, print_table
from hil.option import options_of
from hil.spec import CodeOptions, Recorder, convert_options

_PATH = click.Path(path_type=Path)
_TAKEN = ("kernels", "dense", "rounding", "cmsis_nn", "toolchain")


@click.command("export", short_help="Write a model's C as a folder for your own project.")
@click.argument("model", type=_PATH)
@click.option(
    "--out", type=_PATH, required=True, metavar="DIR", help="A new folder, or an older export to replace."
)
@click.option(
    "--name", default="model", metavar="NAME", help="What C names and files begin with. Default: model."
)
@click.option(
    "--reference",
    type=click.Choice(get_args(Recorder)),
    help="The interpreter whose outputs it must give. Default: the one that `hil run` takes.",
)
@options.spec_options(
    CodeOptions,
    leave_out=[name for name in options_of(CodeOptions) if name not in _TAKEN],
    helps={"toolchain": "For the trial build that gives the sizes. Default: GCC if it is on PATH."},
)
def command(model: Path, out: Path, name: str, reference: Recorder | None, **given: Any) -> None:
    """Write the C that `hil run` tests for MODEL, a .tflite file, as a folder for your own project.

    NAME.h declares NAME_run(input, output) and NAME_reset(). The folder builds with GCC and clang for any
    core, with no flags of hil's. Its README gives the sizes, and the command that checks your application.
    """
    from hil.export.exporting import check_destination, export_model, save_export

    chosen = CodeOptions(**convert_options(CodeOptions, options.typed(CodeOptions, given)))
    check_destination(out, name)
    export = export_model(model, name, reference, chosen)
    save_export(export, out)
    for text in export.notes:
        note(text)
    note(f"Wrote {name}.h and {len(export.files) - 1} other files to {out}. Sizes, in bytes:")
    print_table(export.sizes[0], export.sizes[1:])
    note(f"Check your application with: {export.check}")

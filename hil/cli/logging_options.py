"""-v and --log, which every command takes, and the log that is always kept."""

import functools
import logging
from pathlib import Path
from typing import Any

import click

from hil import log
from hil.cli.output_files import OutputFile, open_output

_VERBOSITY, _FILE = "hil.verbosity", "hil.log_file"

kept_log: Path | None = None  # of this command, once it has started


def add_to(command: click.Command) -> click.Command:
    """Gives the options to a command and its sub-commands. The log starts when one of them runs."""
    if any(parameter.name == "log" for parameter in command.params):
        return command
    command.params += [
        click.Option(
            ["-v", "--verbose"],
            count=True,
            expose_value=False,
            callback=_note_verbosity,
            help="Show the log on standard error. Twice shows every line.",
        ),
        click.Option(
            ["--log"],
            type=OutputFile(),
            expose_value=False,
            callback=_note_file,
            help="Write the full log here.",
        ),
    ]
    callback = command.callback
    assert callback

    @functools.wraps(callback)
    def start_and_call(**given: Any) -> Any:
        context = click.get_current_context()
        if not context.invoked_subcommand:
            _start(context)
        return callback(**given)

    command.callback = start_and_call
    if isinstance(command, click.Group):
        for inner in command.commands.values():
            add_to(inner)
    return command


def _note_verbosity(context: click.Context, _: click.Parameter, count: int) -> None:
    context.meta[_VERBOSITY] = context.meta.get(_VERBOSITY, 0) + count


def _note_file(context: click.Context, _: click.Parameter, path: Path | None) -> None:
    context.meta[_FILE] = path or context.meta.get(_FILE)


def _start(context: click.Context) -> None:
    global kept_log
    kept_log = log.keep()
    if verbosity := context.meta.get(_VERBOSITY):
        log.show(logging.INFO if verbosity == 1 else logging.DEBUG)
    if path := context.meta.get(_FILE):
        log.write_to(open_output(path))
    log.describe_command()


def is_verbose() -> bool:
    return bool(click.get_current_context().meta.get(_VERBOSITY))

"""The `hil` command: finds a sub-command, and turns trouble into a message and an exit code."""

import importlib
import io
import logging
import os
import secrets
import signal
import sys
from typing import NoReturn

import click

from hil.cli import exit_codes
from hil.cli.output import console
from hil.cli.output_files import guarding_outputs
from hil.errors import HilError

COMMANDS = (
    "run",
    "boards",
    "doctor",
    "restore",
    "inspect",
    "record",
    "quantize",
    "profile",
    "bench",
    "rack",
    "history",
    "report",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        command: click.Command = importlib.import_module(f"hil.cli.{cmd_name}").command
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="hil")
def hil() -> None:
    """Test int8 neural networks on STM32 boards, bit for bit.

    Exit codes: 0 every window was exact; 1 the test failed; 2 the command line or a file is wrong;
    3 the rig is broken, so there is no verdict.
    """


def _leave(message: str, code: int) -> NoReturn:
    console(stderr=True).print(message, style="red", soft_wrap=True)
    sys.exit(code)


def main() -> None:
    # Libraries log what we report in our own words.
    logging.getLogger().addHandler(logging.NullHandler())
    # Lets this command's child processes know each other; a virtual board's unplugging lasts that long.
    os.environ["HIL_COMMAND_ID"] = secrets.token_hex(8)
    # Otherwise NumPy starts a busy thread a core in every board's process, and hil has no work for them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):  # an encoding without µ must not cost the report
        sys.stdout.reconfigure(errors="replace")
    try:
        with guarding_outputs(hil, sys.argv[1:]):
            sys.exit(hil.main(prog_name="hil", standalone_mode=False))
    except click.ClickException as error:
        error.show()
        sys.exit(exit_codes.WRONG_INPUT)
    except HilError as error:
        _leave(f"Error: {error}", exit_codes.for_error(error))
    except (click.Abort, KeyboardInterrupt):
        _leave("Interrupted: there is no verdict. Every probe has been released.", exit_codes.INTERRUPTED)
    except OSError as error:
        cure = "Check the path, its permissions and the free space. HIL_HOME moves hil's own folders."
        _leave(f"Error: {error}\n{cure}", exit_codes.BY_VERDICT["error"])

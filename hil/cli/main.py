"""The `hil` command: finds a sub-command, and turns trouble into a message and an exit code."""

import gc
import importlib
import io
import logging
import os
import secrets
import signal
import sys

import click

from hil.cli import exit_codes, logging_options
from hil.cli.output import console
from hil.cli.output_files import guarding_outputs
from hil.errors import HilError, InternalError

COMMANDS = (
    "run",
    "boards",
    "doctor",
    "restore",
    "inspect",
    "record",
    "quantize",
    "export",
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
        return logging_options.add_to(command)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="hil")
def hil() -> None:
    """Test int8 neural networks on STM32 boards, bit for bit.

    Exit codes: 0 every window was exact; 1 the test failed; 2 the command line or a file is wrong;
    3 the rig is broken, so there is no verdict.
    """


logging_options.add_to(hil)


def main() -> None:
    gc.set_threshold(30_000)  # by default, imports set off many collections that free nothing
    # Libraries log what we report in our own words.
    logging.getLogger().addHandler(logging.NullHandler())
    # Lets this command's child processes know each other; a virtual board's unplugging lasts that long.
    os.environ["HIL_COMMAND_ID"] = secrets.token_hex(8)
    # Otherwise NumPy starts one busy thread per core in every board's process, and hil has no work for them.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):  # an encoding without µ must not prevent the report
        sys.stdout.reconfigure(errors="replace")
    code = _run_command()
    logging.getLogger(__name__).debug("Exit code %d", code)
    if code == exit_codes.NO_VERDICT and logging_options.kept_log:
        console(stderr=True).print(f"The log is in {logging_options.kept_log}", soft_wrap=True)
    sys.exit(code)


def _run_command() -> int:
    """Returns the exit code."""
    try:
        with guarding_outputs(hil, sys.argv[1:]):
            return int(hil.main(prog_name="hil", standalone_mode=False) or 0)
    except SystemExit as verdict:
        # click ends with 1, the code of a failed test, when standard output is a closed pipe.
        return (
            exit_codes.NO_VERDICT
            if isinstance(verdict.__context__, BrokenPipeError)
            else int(verdict.code or 0)
        )
    except click.ClickException as error:
        error.show()
        return exit_codes.WRONG_INPUT
    except HilError as error:
        return _report(f"Error: {error}", exit_codes.for_error(error))
    except (click.Abort, KeyboardInterrupt):
        return _report("Interrupted: there is no verdict. Every probe has been released.")
    except OSError as error:
        cure = "Check the path, its permissions and the free space. HIL_HOME moves hil's own folders."
        return _report(f"Error: {error}\n{cure}")
    except MemoryError:
        return _report("Error: this computer ran out of memory.\nUse fewer --windows, or a smaller model.")
    except Exception as error:  # Python would exit with 1, which means that the test failed
        return _report(f"Error: {InternalError.of(error)}")


def _report(message: str, code: int = exit_codes.NO_VERDICT) -> int:
    logging.getLogger(__name__).debug("%s", message, exc_info=True)
    console(stderr=True).print(message, style="red", soft_wrap=True)
    return code

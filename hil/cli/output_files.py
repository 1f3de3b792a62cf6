"""The files that a command writes for the user: which paths are refused, and how the others are written.

Give an option the type `OutputFile`, and write its value with `write_output`.
"""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TextIO

import click

from hil.files import is_stream, write_atomically, write_to_stream

STDOUT = Path("-")  # every other value of an OutputFile is absolute
UNFINISHED = "The run has not finished: it is still going, or it was killed."

ErrorReport = Callable[[str], str | bytes]  # makes a report that has no verdict, from the reason


class OutputFile(click.Path):
    """The type of an option that names a file to write.

    `error_report` is for a file that holds a verdict: an old one is replaced when the command starts.
    `suffix` is for a file of a kind that hil also reads. `may_replace` is an option whose file it may name.
    """

    def __init__(
        self, error_report: ErrorReport | None = None, *, suffix: str = "", may_replace: str = ""
    ) -> None:
        super().__init__(dir_okay=False, readable=False, writable=True, allow_dash=True)
        self.error_report = error_report
        self.suffix = suffix
        self.may_replace = may_replace

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Any:
        """Checks before the run that the file can be written."""
        path = _path_of(str(super().convert(value, param, ctx)))
        if path == STDOUT or is_stream(path):
            return path
        if path.is_dir() or path.is_symlink():
            self.fail(f"{value!r} is a folder, or a loop of links.", param, ctx)
        try:
            path.parent.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            self.fail(f"cannot make the folder {path.parent}: {error.strerror}.", param, ctx)
        click.Path(file_okay=False, writable=True).convert(path.parent, param, ctx)
        return path


@dataclass
class _State:
    stdout: int = 1  # the file descriptor that `-` stands for
    unwritten: dict[Path, ErrorReport] = field(default_factory=dict)


_state = _State()


def write_output(path: Path, content: str | bytes, *, final: bool = True) -> None:
    """Writes the value of an OutputFile. A stream cannot be rewritten, so it gets only the final content."""
    data = content.encode() if isinstance(content, str) else content
    if final:
        _state.unwritten.pop(path, None)
    if path != STDOUT and not is_stream(path):
        write_atomically(path, data)
    elif final and path == STDOUT:
        with os.fdopen(_state.stdout, "wb", closefd=False) as stream:
            stream.write(data)
    elif final:
        write_to_stream(path, data)


def open_output(path: Path) -> TextIO:
    """Opens the value of an OutputFile for text that is written bit by bit. A FIFO needs its reader first."""
    flags = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | getattr(os, "O_NONBLOCK", 0)
    descriptor = os.dup(_state.stdout) if path == STDOUT else os.open(path, flags, 0o666)
    if is_stream(path):
        os.set_blocking(descriptor, True)
    return os.fdopen(descriptor, "w", encoding="utf-8", errors="replace")


def reason_of(error: BaseException) -> str:
    """Says why a command ended early, for a report."""
    if isinstance(error, KeyboardInterrupt | click.Abort):
        return "The run was interrupted."
    return error.format_message() if isinstance(error, click.ClickException) else str(error) or repr(error)


@contextlib.contextmanager
def guarding_outputs(root: click.Group, words: Sequence[str]) -> Iterator[None]:
    """Refuses unsafe output paths, and leaves no old verdict in the others, however the command ends.

    It runs before click parses the words, because a usage error must replace an old report too.
    """
    outputs, others = ([], []) if {"-h", "--help"} & set(words) else _split(root, words)
    refusals = {each.flag: why for each in outputs if (why := _refusal(each, outputs, others))}
    _state.unwritten = {
        each.path: each.kind.error_report
        for each in outputs
        if each.kind.error_report and each.flag not in refusals and not _is_shared(each, others)
    }
    with _reserving_stdout() if any(each.path == STDOUT for each in outputs) else contextlib.nullcontext():
        try:
            old = [path for path in _state.unwritten if _remove(path)]  # first, since making reports is slow
            for flag, why in refusals.items():
                raise click.UsageError(f"{flag} {why}. Name another file.")
            for path in old:
                with contextlib.suppress(OSError):  # the option's own check reports it
                    write_output(path, _state.unwritten[path](UNFINISHED), final=False)
            yield
        except (Exception, KeyboardInterrupt) as error:
            for path, error_report in list(_state.unwritten.items()):
                with contextlib.suppress(OSError):  # the first error is the one to show
                    write_output(path, error_report(reason_of(error)))
            raise


@dataclass(frozen=True)
class _Output:
    flag: str
    kind: OutputFile
    text: str
    path: Path


def _split(root: click.Group, words: Sequence[str]) -> tuple[list[_Output], list[str]]:
    """Returns the outputs that the words name, and the remaining words, which may name inputs."""
    command: click.Command = root
    options = _output_options(root)
    outputs: dict[str, _Output] = {}
    others: list[str] = []
    left = list(words)
    while left and (word := left.pop(0)) != "--":
        flag, equals, text = word.partition("=")
        if isinstance(command, click.Group) and (inner := command.get_command(click.Context(command), word)):
            command = inner
            options |= _output_options(inner)
        elif flag in options:
            option, kind = options[flag]
            if not equals and option.flag_value == "-" and (not left or left[0].startswith("--")):
                text = "-"
            elif not equals:
                text = left.pop(0) if left else ""
            if text:
                outputs[flag] = _Output(flag, kind, text, _path_of(text))
        else:
            others += [flag, text] if equals and word.startswith("--") else [word]
    return list(outputs.values()), others + left


def _output_options(command: click.Command) -> dict[str, tuple[click.Option, OutputFile]]:
    return {
        flag: (option, option.type)
        for option in command.params
        if isinstance(option, click.Option) and isinstance(option.type, OutputFile)
        for flag in option.opts
    }


def _path_of(text: str) -> Path:
    path = Path(text).absolute()
    if text == "-" or _is_stdout(path):
        return STDOUT
    return path if is_stream(path) else Path(os.path.realpath(path))


def _is_stdout(path: Path) -> bool:
    """/dev/null is left out: a report that is thrown away must not move the rest to standard error."""
    try:
        return os.path.samestat(path.stat(), os.fstat(_state.stdout)) and not path.is_char_device()
    except OSError:
        return False


def _is_same(first: Path, second: Path) -> bool:
    try:
        return first == second or first.samefile(second)
    except OSError:
        return False


def _shared_words(output: _Output, others: Sequence[str]) -> list[int]:
    """The positions of the values of the option whose file this output may replace."""
    flag = output.kind.may_replace
    return [at for at in range(1, len(others)) if flag and others[at - 1] == flag]


def _is_shared(output: _Output, others: Sequence[str]) -> bool:
    return any(_is_same(output.path, Path(others[at]).absolute()) for at in _shared_words(output, others))


def _refusal(output: _Output, outputs: Sequence[_Output], others: Sequence[str]) -> str | None:
    path = output.path
    if path != STDOUT and os.path.exists(path):  # noqa: PTH110 - pathlib raises for an overlong name
        from hil.cli.input_files import INPUT_SUFFIXES, input_files

        if path.is_char_device() or path.is_dir():
            return None
        shared = _shared_words(output, others)
        words = [word for at, word in enumerate(others) if at not in shared]
        if any(_is_same(path, each) for each in input_files(words)):
            return f"names {output.text}, which this command reads, and would overwrite it"
        if not os.access(path, os.W_OK):
            return f"names {output.text}, which is not writable"
        if path.suffix.lower() in INPUT_SUFFIXES - {output.kind.suffix}:
            return f"names {output.text}, and would overwrite it, but a {path.suffix} file is not a report"
    for earlier in outputs[: outputs.index(output)]:
        if _is_same(path, earlier.path):
            return f"and {earlier.flag} both name {output.text}"
    return None


def _remove(path: Path) -> bool:
    """Removes an old report, and returns whether there was one."""
    if path == STDOUT or is_stream(path) or not os.path.isfile(path):  # noqa: PTH113
        return False
    try:
        path.unlink()
    except PermissionError:  # of the folder
        os.truncate(path, 0)
    return True


@contextlib.contextmanager
def _reserving_stdout() -> Iterator[None]:
    """Sends all other output to standard error, that of child processes and C libraries too."""
    sys.stdout.flush()
    _state.stdout = os.dup(1)
    os.dup2(2, 1)
    try:
        yield
    finally:
        sys.stdout.flush()
        os.dup2(_state.stdout, 1)
        os.close(_state.stdout)
        _state.stdout = 1

"""Every released command line is still accepted, with the same defaults and exit codes."""

import importlib
import json
import re

import click
import pytest

from tests.golden.lab import SAMPLES

COMMANDS = json.loads((SAMPLES / "commands.json").read_bytes())
BOARDS = (
    "bluepill-f103c8 nucleo-f103rb nucleo-f401re nucleo-f411re nucleo-f429zi nucleo-f446re stm32f407g-disc1"
)


def context_of(words):
    main = importlib.import_module("hil.cli.main")
    (root,) = [each for each in vars(main).values() if isinstance(each, click.Group)]
    context = click.Context(root, **root.context_settings)
    for word in words.split()[1:]:
        assert word in context.command.list_commands(context)
        context = click.Context(context.command.get_command(context, word), parent=context)
    return context


def parameters_of(context):
    """Options by each of their flags, and arguments by their position."""
    parameters = context.command.get_params(context)
    arguments = [each for each in parameters if isinstance(each, click.Argument)]
    options = [each for each in parameters if isinstance(each, click.Option)]
    return {f"argument {at}": each for at, each in enumerate(arguments, 1)} | {
        flag: each for each in options for flag in (*each.opts, *each.secondary_opts)
    }


def has_default(parameter, value):
    default = parameter.to_info_dict()["default"]
    if default in (None, (), []):  # the code behind the command applies it, so the help must state it
        return bool(re.search(rf"(?i)default\W+{re.escape(str(value))}\b", parameter.help or ""))
    return str(default) == str(value)


@pytest.mark.parametrize("words", COMMANDS)
def test_a_command_takes_what_it_took(words):
    context = context_of(words)
    parameters = parameters_of(context)
    for name, old in COMMANDS[words].items():
        assert name in parameters
        new = parameters[name]
        assert getattr(new, "is_flag", False) == old.get("flag", False), name
        assert new.nargs in (1, -1), name
        if old.get("repeats"):
            assert new.multiple or new.nargs == -1, name
        if "default" in old:
            assert has_default(new, old["default"]), name
        elif old.get("flag"):
            assert not new.to_info_dict()["default"], name
        for value in old.get("accepts", ()):
            new.type.convert(str(value), new, context)
    required = {name for name, old in COMMANDS[words].items() if old.get("required")}
    assert {each for each in parameters.values() if each.required} <= {parameters[name] for name in required}


def test_the_built_in_boards_keep_their_names(lab):
    assert set(BOARDS.split()) <= set(lab.hil("boards").split())


@pytest.mark.slow
@pytest.mark.parametrize(
    "words", ["run --no-such-option", "run missing.tflite --virtual", "rack run missing.toml"]
)
def test_wrong_input_exits_with_2(lab, words):
    lab.hil(words, exits=2)

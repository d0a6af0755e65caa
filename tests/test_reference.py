"""docs/commands.md and docs/chat.md say what the code does."""

import re

import click
import pytest

from tests.support.manual import ROOT, all_commands, options_of, rows_of
from tieline.cli import main
from tieline.conversations.commands import COMMANDS as CHAT_COMMANDS

PAGE = ROOT / "docs/commands.md"
COMMANDS = dict(all_commands())


def flags_in(cell):
    return frozenset(re.findall(r"`(-[\w-]+)", cell))


def documented():
    """By command: its arguments, what it does, and each option's two cells by its flags."""
    commands = {}
    for command, option, does in rows_of(PAGE, "Command", "Option", "Does"):
        if command:
            name, arguments = re.fullmatch(r"`([a-z -]*[a-z])(.*)`", command).groups()
            assert name not in commands
            options = {}
            commands[name] = arguments.split(), does, options
        if option:
            options[flags_in(option)] = option, "" if command else does
    return commands


def default_of(option):
    """The one that --help shows."""
    return option.default if option.show_default is True else option.show_default


def test_the_page_lists_every_command_and_no_other():
    assert sorted(documented()) == sorted(COMMANDS)


def test_the_page_lists_the_options_of_tieline_itself():
    listed = {flags_in(option) for option, _ in rows_of(PAGE, "Option", "Does")}
    own = [option.opts for option in options_of(main)] + [main.context_settings["help_option_names"]]
    assert listed == set(map(frozenset, own))
    homeless = [name for name, each in COMMANDS.items() if "home" not in [p.name for p in each.params]]
    assert homeless == ["render"]


@pytest.mark.parametrize("name", sorted(COMMANDS.keys() & documented().keys()))
def test_a_commands_arguments_and_options(name):
    arguments, does, options = documented()[name]
    command = COMMANDS[name]
    positional = [param for param in command.params if isinstance(param, click.Argument)]
    assert [not each.startswith("[") for each in arguments] == [each.required for each in positional]
    real = {frozenset(option.opts): option for option in options_of(command) if option.name != "home"}
    assert options.keys() == real.keys()

    for flags, (usage, text) in options.items():
        takes_a_value = bool(re.search(r"-\w+ [A-Z]", usage))
        assert takes_a_value != real[flags].is_flag, usage
        if default := default_of(real[flags]):
            assert f"Default: {default}." in text.replace("`", ""), usage

    described = [(param, does) for param in positional] + [(real[key], options[key][1]) for key in real]
    for param, text in described:
        assert [each for each in getattr(param.type, "choices", ()) if f"`{each}`" not in text] == []


def test_the_chat_page_lists_every_slash_command():
    listed = {usage: note for usage, _, note in rows_of(ROOT / "docs/chat.md", "Command", "Does", "")}
    assert listed == {
        f"`/{each.name} {each.arguments}".strip() + "`": "queues" if each.queues else ""
        for each in CHAT_COMMANDS.values()
    }

"""The commands that are verbs, built from the catalog."""

import json
import os
import re
import sys
from itertools import pairwise
from typing import Any

import click

from tieline.cli.options import home_option, json_option
from tieline.control import client
from tieline.errors import Problem
from tieline.home import Home
from tieline.terminal.text import printable
from tieline.verbs.catalog import VERBS
from tieline.verbs.verb import Param
from tieline_protocol.framing import MAX_LINE

_TYPES: dict[str, Any] = {"integer": click.IntRange(min=0), "number": click.FloatRange(min=0)}


def command_for(name: str) -> click.Command:
    verb = VERBS[name]

    def run(home: Home, as_json: bool, **arguments: Any) -> None:
        for param in verb.params:
            arguments[param.name] = _value(param, arguments[param.name])
        with client.calling(home, name, arguments) as result:
            if result.is_wrong_call:
                raise click.UsageError(result.text)
            if as_json:
                click.echo(json.dumps(result.data, indent=2))
            else:
                is_complaint = not result.ok and not verb.read_only
                click.echo(printable(result.text), err=is_complaint)
        sys.exit(0 if result.ok else 1)

    explained = [
        f"{param.name.upper()}: {param.help}{' With -, it is read from stdin.' * (param.name == 'text')}"
        for param in verb.params
        if param.positional
    ]
    command = _Command(
        name.rpartition("_")[2],
        callback=run,
        params=[_parameter(param) for param in verb.params],
        help="\n\n".join([verb.help, *explained]),
    )
    return json_option(home_option(command))


class _Command(click.Command):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Markdown may begin with `- ` or `---`, which no option does."""
        options = (each for each in self.params if isinstance(each, click.Option) and not each.is_flag)
        take_a_value = {name for option in options for name in option.opts}
        texts, rest = list[str](), list[str]()
        for before, arg in pairwise(["", *args]):
            (texts if re.match(r"-+\s", arg) and before not in take_a_value else rest).append(arg)
        if texts and "--" not in args:
            args = [*rest, "--", *texts]
        return super().parse_args(ctx, args)


class Group(click.Group):
    """The verbs named `NAME_...`, with `list` as the default."""

    def __init__(self, name: str, help: str) -> None:
        super().__init__(
            name, [command_for(verb) for verb in VERBS if verb.startswith(f"{name}_")], help=help
        )

    def resolve_command(self, ctx: click.Context, args: list[str]) -> Any:
        if args[0] not in self.commands and not ctx.resilient_parsing:
            ctx.fail(f"There is no command `{args[0]}` here. There are: {', '.join(self.commands)}.")
        return super().resolve_command(ctx, args)

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        wants_list = not args or (args[0].startswith("-") and args[0] not in ctx.help_option_names)
        return super().parse_args(ctx, ["list", *args] if wants_list and not ctx.resilient_parsing else args)


def _parameter(param: Param) -> click.Parameter:
    kind = click.Choice(param.choices) if param.choices else _TYPES.get(param.type)
    if param.positional:
        return click.Argument([param.name], required=param.required, type=kind)
    return click.Option(
        [f"--{param.name.replace('_', '-')}"],
        type=click.Path() if param.type == "path" else kind,
        is_flag=param.type == "boolean" or None,  # With False, click lets the value be left out.
        multiple=param.type == "array",
        required=param.required,
        show_default=str(param.default) if param.default else None,
        help=param.help,
    )


def _value(param: Param, value: Any) -> Any:
    if param.name == "text" and value == "-":
        try:
            return sys.stdin.buffer.read(MAX_LINE + 4).decode("utf-8-sig").replace("\r\n", "\n")
        except UnicodeDecodeError:
            raise Problem("The text on stdin is not UTF-8. Convert it, or send it with --file.") from None
    if param.type == "path" and value:
        return os.path.abspath(value)
    return list(value) if param.type == "array" else value


send, ask, wait, broadcast = map(command_for, ("send", "ask", "wait", "broadcast"))
read, rooms, status = map(command_for, ("read", "rooms", "status"))
outbox = Group("outbox", "List what has not been delivered, and settle it.")


@click.command()
@home_option
def mcp(home: Home) -> None:
    """Serve the verbs as MCP tools on stdin and stdout. Each ACP session is offered this by itself."""
    from tieline.verbs.mcp import Server

    Server(home).serve()

"""`tieline channels`"""

import contextlib
import os
from typing import Any

import click

from tieline.cli.verbs import Group
from tieline.control import client
from tieline.errors import Problem
from tieline.home import Home
from tieline.terminal.text import printable
from tieline.verbs.catalog import VERBS

channels = Group("channels", "List, add, check and restart channels.")
_logs_once = channels.commands["logs"]


@channels.command(help=_logs_once.help, params=list(_logs_once.params))
@click.option("-f", "--follow", is_flag=True, help="Go on with each new line.")
@click.pass_context
def logs(ctx: click.Context, /, follow: bool, **arguments: Any) -> None:
    if not follow:
        ctx.invoke(_logs_once, **arguments)
    elif arguments.pop("as_json"):
        raise click.UsageError("--follow prints lines as they come, not JSON.")
    else:
        _follow(arguments.pop("home"), **VERBS["channels_logs"].check(arguments))


def _follow(home: Home, name: str, lines: int) -> None:
    from tieline.channels import logfile
    from tieline.logs import channel_log_path

    if os.environ.get("TIELINE_AGENT") == str(home.root):
        raise Problem("--follow never ends, so it is not for agents. Leave it out.")
    client.call(home, "channels_logs", {"name": name, "lines": 0})  # Refuses a name that is no channel's.
    with contextlib.suppress(KeyboardInterrupt):
        for line in logfile.follow(channel_log_path(home, name), lines):
            click.echo(printable(line))

"""Options that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from tieline.home import Home

home_option = click.option(
    "--home",
    metavar="DIR",
    callback=lambda ctx, _, value: Home(value or ctx.find_root().obj),
    help="Settings and state. Default: $TIELINE_HOME or ~/.tieline.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def gateway_options[Command: Callable[..., Any]](command: Command) -> Command:
    """Adds `home`, `agent`, `cwd` and `channels`."""
    folder = click.Path(exists=True, file_okay=False, resolve_path=True, path_type=Path)
    for option in (
        home_option,
        click.option(
            "--channels",
            metavar="A,B",
            callback=lambda _ctx, _, value: None if value is None else value.replace(",", " ").split(),
            help="Start only these. Default: each whose variables are set.",
        ),
        click.option("--cwd", type=folder, help="The folder that the agent works in."),
        click.option("--agent", metavar="AGENT", help="A preset such as claude, or DRIVER:COMMAND."),
    ):
        command = option(command)
    return command

"""Help for a machine that has no agent yet."""

import click

from tieline.agents import adapters, presets
from tieline.errors import Problem
from tieline.home import Home
from tieline.settings import read_settings
from tieline.terminal.text import printable

NO_AGENT = (
    "No coding agent is ready here, so you are talking to `shell`. "
    f"It runs the command that you type, once you approve it.\n\n{presets.HOW_TO_GET_ONE}"
)


def offer_adapter(home: Home) -> None:
    """Where the only agents here lack their adapter, offer to install one."""
    if read_settings(home).agent or presets.default(home):
        return
    for name in adapters.missing(home):
        click.echo(f"Found {name}. tieline talks to it through an adapter, with your existing login.")
        is_installed = install_if_wanted(home, name)
        click.echo()
        if is_installed:
            return


def install_if_wanted(home: Home, name: str) -> bool:
    if not click.confirm(f"Install {presets.PRESETS[name].package} in {home.root}?", default=True):
        return False
    click.echo("Installing with npm…")
    try:
        adapters.install(home, name)
    except Problem as problem:
        click.echo(printable(str(problem)), err=True)
        return False
    return True

"""`tieline setup`."""

import os
import shlex
from typing import Any

import click

from tieline import logs, userfiles
from tieline.channels import folder as folders
from tieline.channels.folder import Folder
from tieline.cli.options import home_option
from tieline.control import client
from tieline.control.owner import insist_on_owner, is_running
from tieline.errors import Problem
from tieline.guide.asking import choose, heading, say
from tieline.home import Home
from tieline.settings import Config
from tieline.terminal.text import wrapped

_NONE = folders.TERMINAL


def _complete(ctx: click.Context, _: Any, typed: str) -> list[str]:
    home = Home(ctx.find_root().params.get("home"))
    return [name for name in folders.discover(home, {}) if name.startswith(typed)]


@click.command()
@click.argument("channel", required=False, shell_complete=_complete)
@home_option
def setup(channel: str | None, home: Home) -> None:
    """Choose the agent and connect a channel, step by step.

    Paste the channel's tokens, then send the bot a one-time code, which tells tieline your id. Run it again
    to add a channel or change one. With CHANNEL, an agent that is already chosen is not asked about.
    """
    insist_on_owner(home, "setup")
    config = Config(home)
    found = folders.discover(home, config.env)
    if channel and (channel := channel.lower()) not in found:
        hint = userfiles.did_you_mean(channel, found) or f" There are: {', '.join(found)}."
        raise click.UsageError(f"There is no channel `{channel}`.{hint}")
    if not (os.isatty(0) and os.isatty(1)):
        raise Problem(_by_hand(home, found.get(channel or "")))

    from tieline.guide.agent_step import choose_agent
    from tieline.guide.channel_step import connect

    logs.configure(home, console=False)
    try:
        if not (channel and config.settings.agent):
            choose_agent(home)
        channel = channel or _choose_channel(found)
        if channel != _NONE:
            connect(home, found[channel], client.call(home, "setup_survey", {}).data.get(channel))
    except click.Abort, KeyboardInterrupt:
        say("\nStopped. Run `tieline setup` to go on.")
        raise SystemExit(1) from None
    _say_next_step(home, channel)


def _choose_channel(found: dict[str, Folder]) -> str:
    heading("Channel")
    menu = {
        name: f"{'(set up) ' * (folder.state == 'starting')}{folder.manifest.description or folder.detail}"
        for name, folder in found.items()
        if folder.state != "disabled"
    }
    return choose("Channel", menu | {_NONE: "None for now: chat in this terminal."}, None)


def _by_hand(home: Home, folder: Folder | None) -> str:
    lines = [
        "Set-up asks questions, so it needs a terminal (with ssh or docker, add -t). To do it by hand,",
        f"set `agent` and `cwd` in {home.settings}, and put the channel's variables in {home.env}.",
    ]
    if folder:
        advice = folder.manifest.env_help
        lines += (f"  {name}=  {advice.get(name, '')}" for name in folders.required_by(folder.manifest))
    else:
        lines.append("`tieline channels list` names them.")
    return "\n".join([*lines, "Then run `tieline doctor`."])


def _say_next_step(home: Home, channel: str) -> None:
    option = "" if home.root == Home().root else f" --home {shlex.quote(str(home.root))}"
    heading("Next")
    if channel == _NONE:
        steps = {"chat": "talk to the agent here"}
    elif is_running(home):
        say("The running gateway has taken this up. Write to the bot.")
        steps = {"status": "see that it is running"}
    else:
        steps = {"run": "start the gateway, then write to the bot", "service install": "or keep it running"}
    steps["doctor"] = "check everything, the agent's login included"
    for command, purpose in steps.items():
        margin = f"  {f'tieline {command}{option}':{24 + len(option)}} "
        click.echo(margin + (purpose if option else wrapped(purpose, len(margin))))

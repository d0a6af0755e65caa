"""`tieline chat`."""

import asyncio
import os
import signal
import sys
from contextlib import AbstractAsyncContextManager
from pathlib import Path

import click

from tieline.cli.options import gateway_options
from tieline.home import Home
from tieline.terminal.connect import connect
from tieline.terminal.first_run import offer_adapter
from tieline.terminal.link import Link

_KILLED_BY_SIGNAL = 128


@click.command()
@gateway_options
@click.option("--persona", metavar="NAME", help="Chat with this persona.")
@click.option("-p", "--prompt", metavar="TEXT", help="Say this, print the answer and leave.")
def chat(
    home: Home,
    agent: str | None,
    cwd: Path | None,
    channels: list[str] | None,
    persona: str | None,
    prompt: str | None,
) -> None:
    """Chat with the agent in this terminal.

    Joins the running gateway, or runs one until you leave. Piped, each line is a message, and the next is
    read when the turn ends or asks.
    """
    if prompt is not None and not prompt.strip():
        raise click.UsageError("There is nothing to say: --prompt is empty.")
    has_screen = os.isatty(0) and os.isatty(1) and os.environ.get("TERM") not in ("dumb", "unknown")
    interactive = has_screen and prompt is None
    if interactive and not agent:
        offer_adapter(home)
    sys.exit(
        asyncio.run(_chat(connect(home, agent, cwd, channels, persona), home, channels, prompt, interactive))
    )


async def _chat(
    connection: AbstractAsyncContextManager[tuple[Link, bool]],
    home: Home,
    channels: list[str] | None,
    prompt: str | None,
    interactive: bool,
) -> int:
    async with connection as (link, hosting):
        caught = _leave_on_signals(link)
        if channels is not None and not hosting:
            click.echo("A gateway is already running, so --channels has no effect.", err=True)
        if interactive:
            from tieline.terminal import interactive as screen

            await screen.run(link, home, hosting=hosting)
        else:
            from tieline.terminal import piped

            await piped.run(link, prompt)
    return _KILLED_BY_SIGNAL + caught[0] if caught else int(link.turns.failed and not interactive)


def _leave_on_signals(link: Link) -> list[int]:
    """Leave in good order. The list fills with the signals that came."""
    caught: list[int] = []
    loop = asyncio.get_running_loop()

    def leave(number: int) -> None:
        caught.append(number)
        link.leave()
        if number != signal.SIGHUP:  # A closing window sends several. Another signal's repeat means now.
            loop.remove_signal_handler(number)

    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:  # As nohup sets it.
            loop.add_signal_handler(number, leave, number)
    return caught

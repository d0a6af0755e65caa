"""The chat for scripts: a message per line in, plain answers out."""

import asyncio
import concurrent.futures
import io
import os
import sys
import threading
from typing import TextIO

import click

from tieline.errors import Problem
from tieline.render import Profile, render
from tieline.terminal.first_run import NO_AGENT
from tieline.terminal.link import TOO_LONG, Link
from tieline.terminal.text import printable
from tieline_protocol.framing import MAX_LINE
from tieline_protocol.ops import TurnState

_PLAIN = Profile(format="plain", limit=sys.maxsize, pings="")
_UNANSWERED = "The input ended while a question was open, so the turn was stopped. Answer on the next line."


async def run(link: Link, prompt: str | None = None) -> None:
    """Chat until the input ends. After a `prompt`, the input only answers that turn's questions."""
    if link.welcome.no_agent:
        _warn(_as_plain(NO_AGENT))
    if not isinstance(sys.stdout, io.TextIOWrapper):
        return  # It was closed before we began.
    sys.stdout.reconfigure(encoding="utf-8")
    output = _Output(link)
    async with link.showing(output):
        feeding, watching = (
            asyncio.create_task(_feed(link, prompt)),
            asyncio.create_task(link.until_leaving()),
        )
        await asyncio.wait([feeding, watching], return_when=asyncio.FIRST_COMPLETED)
        first = feeding if feeding.done() else watching
        feeding.cancel()
        link.leave()
        await asyncio.gather(feeding, watching, return_exceptions=True)
        await link.stop_turns()
    first.result()
    if output.error and not isinstance(output.error, BrokenPipeError):
        raise Problem(f"Cannot write the answer: {output.error.strerror}.")


async def _feed(link: Link, prompt: str | None) -> None:
    if prompt:
        link.say(prompt)
        await link.until_heard()
    if sys.stdin is None:
        return
    # A file of our own, because Python cannot exit while a thread reads sys.stdin.
    source = open(sys.stdin.fileno(), encoding="utf-8-sig", closefd=False)  # noqa: SIM115
    while not (prompt and link.turns.finished) and (line := await _read_line(source)):
        if len(line) > MAX_LINE:
            raise Problem(TOO_LONG)
        if not line.isspace():
            # A script answers by position, so it needs no time to read the question.
            link.say(line.removesuffix("\n"), reply_to=link.last_post_id)
            await link.until_heard()
    if not link.turns.finished:
        raise Problem(_UNANSWERED)


async def _read_line(source: TextIO) -> str:
    """Reads in a daemon thread: the loop cannot poll a file, and would wait at exit for its own threads."""
    line: concurrent.futures.Future[str] = concurrent.futures.Future()
    line.set_running_or_notify_cancel()

    def read() -> None:
        try:
            line.set_result(source.readline(MAX_LINE + 1))
        except UnicodeDecodeError:
            line.set_exception(Problem("The input is not UTF-8 text. Save it as UTF-8, and try again."))
        except OSError as error:
            line.set_exception(Problem(f"Cannot read the input: {error.strerror}."))

    threading.Thread(target=read, daemon=True).start()
    return await asyncio.wrap_future(line)


def _as_plain(markdown: str) -> str:
    parts = render(printable(markdown), _PLAIN)
    return printable("\n".join(part.text for part in parts))  # Rendering turns &#27; into a control.


def _warn(text: str) -> None:
    try:
        click.echo(text, err=True)
    except OSError:  # With 2>&1, it is the same pipe that has closed.
        _abandon(sys.stderr)


def _abandon(stream: TextIO) -> None:
    """Python flushes once more at exit, and would complain."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


class _Output:
    def __init__(self, link: Link) -> None:
        self._link = link
        self.error: OSError | None = None

    async def show(self, text: str, *, plain: bool, ours: bool) -> None:
        text = printable(text) if plain else _as_plain(text)
        if self.error:
            return
        if not ours or self._link.leaving:  # Word of stopping is no answer.
            _warn(text)
            return
        try:
            # A slow reader, such as a pager, may not hold up a gateway that shares this loop.
            await asyncio.to_thread(print, text, flush=True)
        except OSError as error:
            self.error = error
            _abandon(sys.stdout)
            self._link.leave()

    def status(self, text: str | None) -> None:
        pass

    def summary(self, text: str) -> None:
        pass

    def turn(self, state: TurnState) -> None:
        pass

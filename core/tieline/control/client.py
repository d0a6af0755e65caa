"""Calls a verb: through the gateway's socket or, with none running, straight on the home."""

import contextlib
import os
import socket
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from tieline.errors import Problem
from tieline.home import Home
from tieline.verbs.catalog import VERBS
from tieline.verbs.verb import Result
from tieline_protocol.framing import MAX_LINE, Json, Junk, decode, encode

_BUSY_SECONDS = 15


def connect(home: Home) -> socket.socket | None:
    connection = socket.socket(socket.AF_UNIX)
    try:
        connection.connect(str(home.socket))
    except OSError as error:
        connection.close()
        if isinstance(error, FileNotFoundError | ConnectionRefusedError | NotADirectoryError):
            return None
        raise Problem(f"Cannot reach the gateway at {home.socket}: {error.strerror}.") from None
    return connection


def call(home: Home, verb: str, arguments: Json) -> Result:
    with calling(home, verb, arguments) as result:
        return result


@contextlib.contextmanager
def calling(
    home: Home, verb: str, arguments: Json, connected: Callable[[socket.socket], None] = lambda _: None
) -> Iterator[Result]:
    """Pass the result on inside the block. If that fails, the answer to an `ask` becomes a follow-up."""
    is_agent = _is_its_agent(home)
    token = os.environ.get("TIELINE_TOKEN") if is_agent else None
    request = encode({"verb": verb, "args": arguments, "token": token, "confirms": True})
    if len(request) > MAX_LINE:
        raise Problem("That is larger than 16 MiB. Send it as a file.")
    deadline = time.monotonic() + _BUSY_SECONDS
    while (connection := connect(home)) is None:
        # With no gateway to say who is calling, the call would have the owner's authority.
        if is_agent or not (verb in VERBS and VERBS[verb].offline):
            raise Problem(f"No gateway is running in {home.root}. Start one with `tieline run`.")
        if result := _offline(home, verb, arguments):
            yield result
            return
        if time.monotonic() > deadline:
            raise Problem(f"Something holds {home.lock} but does not answer. Is the gateway stuck?")
        time.sleep(0.05)
    with connection:
        connected(connection)
        yield _exchange(connection, request)
        with contextlib.suppress(OSError):
            connection.send(b"\n")


def _is_its_agent(home: Home) -> bool:
    """Raises Problem for the agent of a neighbouring home, which would otherwise pass for the owner."""
    theirs = os.environ.get("TIELINE_AGENT")
    if theirs is None:
        return "TIELINE_TOKEN" in os.environ
    if theirs and theirs != str(home.root):
        from tieline.projects import listing

        if listing.lists(home, Path(theirs)):
            raise Problem(listing.NOT_YOUR_HOME)
    return theirs == str(home.root)


def _exchange(connection: socket.socket, request: bytes) -> Result:
    try:
        connection.sendall(request)
        with connection.makefile("rb") as stream:
            response = decode(stream.readline())
    except OSError:
        response = Junk("cut off", "")
    if isinstance(response, Junk):
        raise Problem("The gateway stopped before it answered. What it had stored goes on after its restart.")
    if not response["ok"]:
        raise Problem(response["error"])
    return Result(*response["result"])


def _offline(home: Home, verb: str, arguments: Json) -> Result | None:
    """None if a gateway is starting or stopping, or another command has the home."""
    import asyncio

    from tieline.gateway import Gateway
    from tieline.store.lock import Busy
    from tieline.verbs.dispatch import perform

    async def run() -> Result:
        async with Gateway(home, serving=False) as gateway:
            return await perform(gateway, None, verb, arguments)

    try:
        return asyncio.run(run())
    except Busy:
        return None

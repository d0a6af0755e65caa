"""Joining the gateway of a home, or running one if there is none."""

import asyncio
import contextlib
from collections.abc import AsyncIterator
from pathlib import Path

from tieline.errors import Problem
from tieline.home import Home
from tieline.peer import Peer
from tieline.terminal.link import Link, Welcome

_JOIN_PATIENCE = 30
_JOIN_PAUSE = 0.05


@contextlib.asynccontextmanager
async def connect(
    home: Home, agent: str | None, cwd: Path | None, channels: list[str] | None, persona: str | None = None
) -> AsyncIterator[tuple[Link, bool]]:
    """Yield the link, and whether the gateway is our own and so ends with the block."""
    async with contextlib.AsyncExitStack() as stack:
        hosting = False
        deadline = asyncio.get_running_loop().time() + _JOIN_PATIENCE
        while not (peer := await _dial(home)):
            if asyncio.get_running_loop().time() > deadline:
                raise Problem(f"A gateway holds {home.root} but does not answer. Stop it, and try again.")
            hosting = hosting or await _host(stack, home, agent, cwd, channels)
        stack.callback(peer.close)
        yield await _greet(peer, home, agent, cwd, persona), hosting


async def _dial(home: Home) -> Peer | None:
    try:
        return Peer(*await asyncio.open_unix_connection(home.socket))
    except FileNotFoundError, NotADirectoryError, ConnectionRefusedError:
        return None
    except OSError as error:
        raise Problem(f"Cannot reach the gateway at {home.socket}: {error.strerror}.") from None


async def _host(
    stack: contextlib.AsyncExitStack,
    home: Home,
    agent: str | None,
    cwd: Path | None,
    channels: list[str] | None,
) -> bool:
    from tieline import logs
    from tieline.gateway import Gateway
    from tieline.settings import Options
    from tieline.store.lock import Busy

    logs.configure(home, console=False)
    try:
        await stack.enter_async_context(Gateway(home, Options(agent=agent, cwd=cwd, channels=channels)))
    except Busy:
        await asyncio.sleep(_JOIN_PAUSE)  # Its holder is about to listen, or about to let go.
        return False
    return True


async def _greet(peer: Peer, home: Home, agent: str | None, cwd: Path | None, persona: str | None) -> Link:
    peer.write(
        {"verb": "chat", "args": {"agent": agent, "cwd": str(cwd) if cwd else None, "persona": persona}}
    )
    lines = peer.lines()
    reply = await anext(lines, None)
    if not isinstance(reply, dict):
        raise Problem("The gateway closed the connection. If it was stopping, try again.")
    if not reply.get("ok"):
        raise Problem(reply["error"])
    result = reply["result"]
    welcome = Welcome(result["chat"], result["agent"], result["cwd"], result["no_agent"], result["commands"])
    return Link(peer, lines, welcome, files=home.root / "received")

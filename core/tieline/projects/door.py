"""Lets in the gateway of another home on this machine, for letters and nothing else."""

import contextlib
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from tieline.control import client
from tieline.control.callers import peer_pid, was_started_by_an_agent
from tieline.errors import Problem
from tieline.home import Home
from tieline.peer import Peer
from tieline.projects.listing import NOT_YOUR_HOME
from tieline_protocol.framing import Json, Junk

if TYPE_CHECKING:
    from tieline.gateway import Gateway


async def serve(gateway: Gateway, peer: Peer, connection: Any, args: Json) -> None:
    projects, root = gateway.projects, Path(str(args.get("home")))
    if not projects.routes.project_at(root):
        raise Problem(f"{gateway.home.root} does not list this home under [projects] in its tieline.toml.")
    if (pid := _gateway_of(Home(root))) is None:
        return  # It is starting or stopping, and will try again.
    if pid != peer_pid(connection):
        raise Problem(f"Only the gateway of {root} may speak for it.")
    peer.write({"ok": True})
    async for line in peer.lines():
        if isinstance(line, Junk) or (project := projects.routes.project_at(root)) is None:
            return
        projects.receive(project, str(line.get("letter")))
        gateway.services.db.when_durable(partial(peer.write, {"id": line.get("id"), "ok": True}))


def _gateway_of(home: Home) -> int | None:
    """The kernel says which process listens on a home's socket, so no caller's word is needed."""
    with contextlib.suppress(OSError, Problem):
        if connection := client.connect(home):
            with connection:
                return peer_pid(connection)
    return None


def turn_away_their_agents(gateway: Gateway, connection: Any) -> None:
    """With `--home`, an agent of a listed home would pass for this one's owner, whatever its grant."""
    pid = peer_pid(connection)
    if any(was_started_by_an_agent(pid, home) for home in gateway.projects.routes.homes()):
        raise Problem(NOT_YOUR_HOME)

"""Who is at the other end of the socket: the owner, or an agent.

An agent runs as the user, so this is best effort. It goes by the session's token where there is one,
and otherwise by which process the caller descends from.
"""

import contextlib
import hmac
import os
import socket
import struct
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tieline.conversations.conversation import Conversation
from tieline.conversations.directory import Directory
from tieline.errors import Problem

_LOCAL_PEERPID = 2  # macOS, at level 0.


def identify(directory: Directory, connection: Any, token: str | None) -> Conversation | None:
    """The agent's conversation, or None for the owner. Raises Problem for an agent that cannot be placed."""
    services = directory.services
    if token:
        number = token.partition(".")[0]
        is_valid = number.isascii() and number.isdigit() and len(number) < 19
        is_valid = is_valid and hmac.compare_digest(token.encode(), services.token(int(number)).encode())
        if is_valid and (conversation := directory.get(int(number))):
            return conversation
        raise Problem("TIELINE_TOKEN is not that of a session of this gateway.")
    pid, agents = peer_pid(connection), services.pool.processes()
    bridges = {channel.pid for channel in services.channels.bridges.values()}
    for ancestor in _lineage(pid):
        if ancestor in agents:
            return _the_one_at_work(directory, agents[ancestor])
        if ancestor in bridges:
            raise Problem("A bridge speaks to the gateway on stdin and stdout only.")
    if was_started_by_an_agent(pid, services.config.home.root):
        raise Problem("This process was started by an agent, and has left it. Use the tieline MCP tools.")
    return None


def _the_one_at_work(directory: Directory, keys: list[str]) -> Conversation:
    """Sessions that share a process share its environment, so a plain command carries no token."""
    turns = [turn for turn in directory.services.turns if turn.conversation.key in keys]
    if len(turns) > 1:
        turns = [turn for turn in turns if turn.transcript.is_running("tieline")]
    if len(turns) != 1:
        raise Problem("This command comes from an agent, but from no one turn. Use the tieline MCP tools.")
    return turns[0].conversation


def peer_pid(connection: Any) -> int:
    if sys.platform == "linux":
        return int(struct.unpack("3i", connection.getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0])
    return int(connection.getsockopt(0, _LOCAL_PEERPID))


def _lineage(pid: int) -> Iterator[int]:
    """The process and its ancestors, each with its session leader, which an orphan still has."""
    with contextlib.suppress(OSError, ValueError):
        while pid > 1 and pid != os.getpid():
            yield pid
            yield os.getsid(pid)
            if sys.platform == "linux":
                pid = int(Path(f"/proc/{pid}/stat").read_bytes().rpartition(b")")[2].split()[1])
            else:
                pid = int(subprocess.run(["ps", "-o", "ppid=", "-p", str(pid)], capture_output=True).stdout)


def was_started_by_an_agent(pid: int, home: Path) -> bool:
    with contextlib.suppress(OSError):
        return os.fsencode(f"TIELINE_AGENT={home}") in Path(f"/proc/{pid}/environ").read_bytes().split(b"\0")
    return False

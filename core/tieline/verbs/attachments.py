"""Takes a copy of a file to be sent, if its sender may send it."""

import asyncio
import os
import stat
from pathlib import Path
from typing import NamedTuple

from tieline.conversations.setup import setup_of
from tieline.errors import Problem
from tieline.home import Home
from tieline.verbs.dispatch import Caller
from tieline.verbs.private_keys import contains_private_key


class Attachment(NamedTuple):
    name: str
    content: bytes
    path: Path
    """For an agent's file, with links resolved."""
    approval_reason: str | None
    """Why the owner must approve it, if they must."""


async def read(caller: Caller, name: str) -> Attachment:
    config = caller.services.config
    try:
        path = _confined(caller, name) if caller.agent else Path(name)
        content = await asyncio.to_thread(_read, path, config.settings.limits.file_megabytes)
    except (OSError, ValueError, RuntimeError) as error:
        raise Problem(f"Cannot read {name}: {getattr(error, 'strerror', error)}.") from None
    if caller.agent is not None and await asyncio.to_thread(config.redact.contains_secret, content):
        raise Problem(f"{name} holds one of tieline's secrets, so it was not sent.")
    reason = await _find_approval_reason(caller, name, path, content) if caller.agent else None
    return Attachment(Path(name).name, content, path, reason)


def keep(caller: Caller, attachment: Attachment) -> Path:
    try:
        path = caller.services.outbox.upload_path(attachment.name)
        path.write_bytes(attachment.content)
    except OSError as error:
        raise Problem(f"Cannot keep a copy of {attachment.name}: {error.strerror}.") from None
    return path


async def _find_approval_reason(caller: Caller, name: str, path: Path, content: bytes) -> str | None:
    assert caller.agent
    if await asyncio.to_thread(contains_private_key, content):
        return "holds a private key"
    requested_path = Path(os.path.normpath(setup_of(caller.agent).cwd.resolve() / name))
    if any(_is_hidden(each, caller.gateway.home) for each in (path, requested_path)):
        return "is hidden"
    return None


def _is_hidden(path: Path, home: Home) -> bool:
    """Whether a component of `path` begins with a dot, below the directories that tieline gives to agents."""
    for root in (home.workspaces, home.personas, home.worktrees):
        if path.is_relative_to(root):
            path = path.relative_to(root)
    return any(part.startswith(".") for part in path.parts)


def _confined(caller: Caller, name: str) -> Path:
    assert caller.agent
    home, folder = caller.gateway.home, setup_of(caller.agent).cwd.resolve()
    path = (folder / name).resolve()
    is_workspace = path.is_relative_to(home.workspaces / caller.agent.key)
    if not (is_workspace or path.is_relative_to(folder)):
        raise Problem(f"{name} is outside the agent's folder, so it was not sent.")
    is_ours = path.is_relative_to(home.root) and not (is_workspace or home.personas in folder.parents)
    is_linked = any(own.exists() and path.samefile(own) for own in (home.env, home.state))
    if is_ours or is_linked or path.name == ".env":
        raise Problem(f"{name} is among the secrets and state that an agent may not send.")
    return path


def _read(path: Path, megabytes: float) -> bytes:
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:  # A named pipe must not block.
        info = os.fstat(file.fileno())
        if not stat.S_ISREG(info.st_mode):
            raise Problem(f"{path.name} is not a regular file.")
        if info.st_size > megabytes * 1e6:
            raise Problem(f"{path.name} is larger than {megabytes:g} MB (`limits.file_megabytes`).")
        return file.read(info.st_size)

"""The terminal's end of the bridge protocol."""

import asyncio
import contextlib
import os
from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from tieline.errors import Problem
from tieline.peer import Peer
from tieline.terminal.files import keep
from tieline.terminal.turns import Turns
from tieline_protocol.framing import MAX_LINE, Json, Junk, encode
from tieline_protocol.ops import TurnState

GONE = "The gateway has stopped. Run tieline again: an answer that is still owed will arrive then."
TOO_LONG = f"A message may hold {MAX_LINE >> 20} MiB at most. Save it as a file, and name that."
_STOP_PATIENCE = 10


class View(Protocol):
    async def show(self, text: str, *, plain: bool, ours: bool) -> None:
        """Print a message. It counts as delivered once this returns."""

    def status(self, text: str | None) -> None:
        """Replace the live message, or with None remove it."""

    def summary(self, text: str) -> None:
        """What the live message shrank to, after its turn."""

    def turn(self, state: TurnState) -> None:
        """A turn has moved on."""


@dataclass(frozen=True)
class Welcome:
    chat: str
    agent: str
    cwd: str
    no_agent: bool
    commands: dict[str, str]


class Link:
    def __init__(self, peer: Peer, lines: AsyncIterator[Json | Junk], welcome: Welcome, files: Path) -> None:
        self.welcome = welcome
        self.turns = Turns()
        self.leaving = False
        self.last_post_id: str | None = None
        self._peer, self._lines, self._files = peer, lines, files
        self._changed = asyncio.Event()
        self._statuses: dict[str, str | None] = {}
        """The turn that each live message belongs to."""

    def say(self, text: str, *, reply_to: str | None = None) -> None:
        msg_id = _new_id()
        message: Json = {"event": "message", "chat": self.welcome.chat, "sender": "owner"}
        message |= {"text": text, "msg_id": msg_id, "reply_to": reply_to}
        if len(encode(message)) > MAX_LINE:
            raise Problem(TOO_LONG)
        self.turns.sent(msg_id)
        self._peer.write(message)

    async def until(self, condition: Callable[[], bool]) -> None:
        while not condition():
            if self._peer.gone:
                raise Problem(GONE)
            self._changed.clear()
            await self._changed.wait()

    def leave(self) -> None:
        self.leaving = True
        self._changed.set()

    async def until_leaving(self) -> None:
        """Raises Problem if the gateway goes first."""
        await self.until(lambda: self.leaving)

    async def until_heard(self) -> None:
        """Wait until our turns have ended or one asks."""
        await self.until(lambda: self.turns.finished or self.turns.asking)

    async def stop_turns(self) -> None:
        """Leave nothing running, so that the next start does not take it for a crash."""
        if self.turns.finished:
            return
        with contextlib.suppress(TimeoutError, Problem):
            async with asyncio.timeout(_STOP_PATIENCE):
                if len(self.turns.open) > 1:
                    self.say("/queue clear")
                self.say("/stop")
                await self.until(lambda: self.turns.finished)

    @contextlib.asynccontextmanager
    async def showing(self, view: View) -> AsyncIterator[None]:
        """Carry out the gateway's ops on `view` for the length of the block."""
        self._peer.write({"event": "ready", "ops": ["turn"]})
        serving = asyncio.create_task(self._serve(view))
        try:
            yield
        finally:
            serving.cancel()
            with contextlib.suppress(asyncio.CancelledError):
                await serving

    async def _serve(self, view: View) -> None:
        try:
            async for op in self._lines:
                if not isinstance(op, Junk) and "id" in op:
                    self._peer.write({"id": op["id"], **await self._perform(op, view)})
                    self._changed.set()
        finally:
            self._peer.gone = True
            self._changed.set()

    async def _perform(self, op: Json, view: View) -> Json:
        msg_id = op.get("msg_id") or _new_id()
        ours = self.turns.owns(op.get("reply_to"))
        match op.get("op"):
            case "send" if op.get("status"):
                self._statuses[msg_id] = op.get("reply_to")
                view.status(op["text"])
            case "edit" | "delete" if msg_id in self._statuses:
                if self._statuses[msg_id] in self.turns.open:
                    view.status(op.get("text"))
                else:
                    del self._statuses[msg_id]
                    if op.get("text"):
                        view.summary(op["text"])
            case "send":
                await view.show(op["text"], plain=bool(op.get("plain")), ours=ours)
                self.last_post_id = msg_id
            case "send_file":
                try:
                    kept = await asyncio.to_thread(keep, Path(op["path"]), self._files)
                except OSError as error:
                    return {"ok": False, "kind": "refused", "error": f"cannot save it: {error}"}
                await view.show(f"{op.get('caption') or ''}\nSaved {kept}".strip(), plain=True, ours=ours)
            case "turn":
                self.turns.update(op["reply_to"], op["state"])
                if op["reply_to"] in self._statuses.values() and op["reply_to"] not in self.turns.open:
                    view.status(None)
                view.turn(op["state"])
            case "edit" | "delete" | "typing":
                pass  # What is printed stays, and the prompt has its own sign of work.
            case unknown:
                return {"ok": False, "kind": "unsupported", "error": f"no op named {unknown}"}
        return {"ok": True, "msg_id": msg_id}


def _new_id() -> str:
    return os.urandom(12).hex()

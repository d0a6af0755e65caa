"""The Signal bridge: signal-cli as a child, with a spool between it and the core."""

import asyncio
import contextlib
import os
import re
import shlex
import shutil
from pathlib import Path
from typing import Any

import watch
from envelopes import Envelopes
from rpc import SignalCli
from spool import Spool

from tieline_common import emoji, gaps, settings, uploads
from tieline_protocol import ops
from tieline_protocol.errors import BridgeError
from tieline_protocol.events import Health
from tieline_protocol.framing import Json
from tieline_protocol.kit import Bridge, log, scaled

MOST_SPOOL_BYTES = 8 * 1024 * 1024  # Emptying the spool takes a restart of signal-cli, so it is rare.
MOST_UPLOAD_BYTES = 100 * 1024 * 1024
KEPT_HOURS = 30 * 24  # The time after which Signal also unlinks an idle device.
LOCKED = "another signal-cli is using SIGNAL_NUMBER's account. Stop it, and this one goes on."

Batch = tuple[list[Json], int]
"""Lines of the spool, and where they end."""


class Signal(Bridge):
    def configure(self) -> None:
        self.number = bare(settings.text("SIGNAL_NUMBER"))
        self.folder = Path(settings.text("SIGNAL_CLI_CONFIG") or "~/.local/share/signal-cli").expanduser()
        owners = [owner.strip() for owner in re.split("[,;]", settings.text("SIGNAL_OWNER_ID"))]
        self.owners = {bare(owner): owner for owner in owners if owner}
        self.envelopes = Envelopes(self.number, self.owners, self.folder / "attachments", self.download_path)
        self.cli = SignalCli()
        self.in_doubt = False

    def command(self) -> list[str]:
        if not re.fullmatch(r"\+[1-9]\d{4,14}", self.number):
            raise BridgeError("refused", "SIGNAL_NUMBER needs a + and the country code, as in +12025550123.")
        if not self.folder.is_absolute():
            raise BridgeError("refused", "SIGNAL_CLI_CONFIG must be a full path.")
        program = os.path.expanduser(settings.text("SIGNAL_CLI_COMMAND") or "signal-cli")
        try:
            words = [program] if shutil.which(program) else shlex.split(program)
        except ValueError as error:
            raise BridgeError("refused", f"SIGNAL_CLI_COMMAND is not a command: {error}.") from None
        if (attachments := settings.text("SIGNAL_ATTACHMENTS").lower()) not in ("", "true", "false"):
            raise BridgeError("refused", "SIGNAL_ATTACHMENTS must be true or false.")
        account = ["--config", str(self.folder), "--account", self.number]
        unwanted = ["--ignore-stories", "--ignore-avatars", "--ignore-stickers"]
        unwanted += ["--ignore-attachments"] if attachments == "false" else []
        return [*words, *account, "jsonRpc", "--receive-mode=manual", *unwanted]

    async def listen(self) -> None:
        command, spool = self.command(), Spool(self.data / "spool.jsonl")
        with spool.opened():
            for lines in spool.read():  # What the last run left.
                await self.hand_over(spool, lines, spool.complete)
            spool.empty()
            changed = asyncio.Event()
            with watch.writes(spool.path, changed.set):
                async with self.cli.running(command, spool.writer), asyncio.TaskGroup() as tasks:
                    batches: asyncio.Queue[Batch] = asyncio.Queue()
                    tasks.create_task(self.follow(spool, changed, batches))
                    tasks.create_task(self.forward(spool, batches))
                    tasks.create_task(self.subscribe())
                    await self.cli.wait(lambda: self.emit(Health(state="reconnecting", detail=LOCKED)))
                    for lines in spool.read():  # Its last answers. Messages stay for the next run.
                        self.cli.answer(lines)
                    raise self.cli.absence

    async def subscribe(self) -> None:
        # Looking a number up also teaches signal-cli whose it is, before that person's first message.
        chats = {owner: owner for owner in self.owners}
        await self.cli.call("version")  # Answered once the account is loaded, however long that takes.
        if numbers := [owner for owner in chats if owner.startswith("+") and owner != self.number]:
            with contextlib.suppress(BridgeError, TimeoutError):
                found = await asyncio.wait_for(self.cli.call("getUserStatus", recipient=numbers), scaled(30))
                chats |= {user["number"]: user["uuid"] for user in found if user.get("uuid")}
        await self.cli.call("subscribeReceive")
        self.ready(owner_chat=next(iter(chats.values()), None))
        while True:
            await gaps.report_absence(self, "Signal", KEPT_HOURS)
            await asyncio.sleep(scaled(6 * 3600))

    async def follow(self, spool: Spool, changed: asyncio.Event, batches: asyncio.Queue[Batch]) -> None:
        """Apart from `forward`, so that a late `ack` delays no send."""
        while await changed.wait():
            changed.clear()
            arrived = False
            for lines in spool.read():
                self.cli.answer(lines)
                batches.put_nowait((lines, spool.complete))
                arrived = arrived or bool(received(lines))
            if arrived:
                await spool.sync()

    async def forward(self, spool: Spool, batches: asyncio.Queue[Batch]) -> None:
        while True:
            await self.hand_over(spool, *await batches.get())
            if spool.complete > MOST_SPOOL_BYTES and batches.empty():
                log.info("restarting signal-cli to empty the spool")
                self.cli.hang_up()

    async def hand_over(self, spool: Spool, lines: list[Json], end: int) -> None:
        if arrivals := received(lines):
            events = await asyncio.to_thread(list, map(self.envelopes.to_event, arrivals))  # Copies files.
            await self.deliver(*filter(None, events))
            self.envelopes.discard_downloads(arrivals)
        spool.blank(end)

    async def send(self, op: ops.Send) -> str:
        styles = [f"{each['start']}:{each['length']}:{each['style']}" for each in op.styles]
        return await self.post(op, message=op.text, textStyle=[] if op.plain else styles)

    async def send_file(self, op: ops.SendFile) -> str:
        path = uploads.check(op.path, MOST_UPLOAD_BYTES).absolute()
        return await self.post(op, message=op.caption, attachment=[str(path)])

    async def post(self, op: ops.Op, **content: Any) -> str:
        if self.in_doubt:
            await self.probe(op)
        try:
            sent = await self.cli.call("send", **to(op), **content, notifySelf=op.chat == self.number)
        except BridgeError as error:
            self.in_doubt = error.kind == "unknown"
            raise
        return f"{sent['timestamp']}:{self.number}"

    async def probe(self, op: ops.Op) -> None:
        """Being offline looks like a lost reply. Finding out by something harmless keeps sends waiting."""
        try:
            await self.cli.call("sendTyping", **to(op), stop=True)
        except BridgeError as error:
            if error.kind == "unknown":
                raise BridgeError("retry", f"cannot reach Signal: {error}") from None
        self.in_doubt = False

    async def typing(self, op: ops.Op) -> None:
        await self.cli.call("sendTyping", **to(op))

    async def react(self, op: ops.React) -> None:
        timestamp, _, author = op.msg_id.partition(":")
        target = {"targetAuthor": author, "targetTimestamp": int(timestamp)}
        await self.cli.call("sendReaction", **to(op), **target, emoji=emoji.MARKS[op.reaction])


def bare(address: str) -> str:
    """A phone number without the punctuation that people write in one."""
    return re.sub(r"[^+\d]", "", address) if address.lstrip().startswith("+") else address.strip().lower()


def to(op: ops.Op) -> Json:
    return {"groupId" if op.chat.endswith("=") else "recipient": [op.chat]}  # A group's id is Base64.


def received(lines: list[Json]) -> list[Json]:
    return [line.get("params", {}).get("result") for line in lines if line.get("method") == "receive"]


if __name__ == "__main__":
    Signal().run()

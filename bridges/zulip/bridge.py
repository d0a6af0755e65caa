"""The Zulip bridge: an event queue in, REST calls out."""

import asyncio
import contextlib
import re
import time
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from api import Client
from inbound import Inbound
from topics import Place, Topics

from tieline_common import markdown, settings, uploads
from tieline_common.failures import UNREADABLE, nothing_posted, unless_refused
from tieline_common.recent import digest, remember
from tieline_protocol import ops
from tieline_protocol.cursor import Cursor
from tieline_protocol.errors import BridgeError
from tieline_protocol.events import Quote
from tieline_protocol.framing import Json
from tieline_protocol.kit import Bridge

MOST_REMEMBERED = 200
MOST_CONTEXT = 100
TIMESTAMP_TIMEOUT = 5
WIDGET = re.compile(r"/(?:poll|todo|me)(?:\s|$)")
REACTIONS = {"seen": "eyes", "done": "check", "failed": "cross_mark"}


class Zulip(Bridge):
    def configure(self) -> None:
        self.api: Any = Client()
        self.topics = Topics(Cursor(self.data / "topics.json"), Cursor(self.data / "mentions.json"))
        self.inbound = Inbound(self, self.api, self.topics)
        self.sends = Cursor(self.data / "sends.json")  # For each key, an id before it and its text's digest.
        self.statuses: dict[str, tuple[int, float]] = {}  # The message that now shows each, and since when.
        self.typing_in: set[Place] = set()

    async def listen(self) -> None:
        await self.inbound.connect()
        owner = settings.first("ZULIP_OWNER_ID", r"\d+")
        limit = self.inbound.realm["max_message_length"]
        self.ready(owner_chat=owner and f"dm-{owner}", max_message_len=limit)
        await self.inbound.run()

    def whole(self, text: str) -> str:
        """As the server will store it. It would take a text that is too long, and cut it."""
        text = markdown.without_backslashes(text).rstrip().lstrip("\n")
        text = f"\u200b{text}" if WIDGET.match(text) else text  # Or it would turn into a poll or a list.
        if len(text) > (limit := self.inbound.realm["max_message_length"]):
            raise BridgeError("too_long", f"a message on this Zulip has at most {limit} characters")
        return text

    async def verify_address(self, op: ops.Op) -> Json:
        """Return the address of `op`, or raise `refused` if its conversation has left that channel.

        A send to a topic that has moved recreates it under its old name. If the bot has no access to the
        new channel, it gets only a `delete_message` event, and none while it is down. So the server is asked
        whether the channel still has `op.reply_to`, or without one, the topic's earlier messages.
        """
        address = self.topics.address(op.chat, op.thread)
        if "topic" not in address:
            return address
        narrow = [{"operator": "stream", "operand": address["to"]}]
        if op.reply_to and op.reply_to.isdecimal():
            anchor, num_before = int(op.reply_to), 0
        elif mention := self.topics.get_latest_mention(op.chat, op.thread):
            anchor, num_before = mention, 1
            narrow.append({"operator": "topic", "operand": address["topic"]})
        else:
            return address
        with nothing_posted():
            page = await self.inbound.messages(
                anchor, include_anchor=True, num_before=num_before, narrow=narrow
            )
        if address != self.topics.address(op.chat, op.thread):  # An event reported a move meanwhile.
            return await self.verify_address(op)
        if not page["messages"]:
            raise BridgeError("refused", "the request or its topic has been moved or deleted")
        return address

    async def post(self, op: ops.Op, text: str, key: str | None = None) -> int:
        message = {"content": self.whole(text)} | await self.verify_address(op)
        if len(message.get("topic", "")) > (limit := self.inbound.realm["max_topic_length"]):
            raise BridgeError("refused", f"a topic on Zulip has at most {limit} characters")
        if key:
            remember(self.sends, key, [self.inbound.newest, digest(message["content"])], MOST_REMEMBERED)
            self.sends.save()
        posted: int = (await self.api.send_message(message))["id"]
        self.inbound.newest = max(self.inbound.newest, posted)
        return posted

    async def find(self, op: ops.Find) -> str | None:
        """Zulip keeps no key, so look for the same text in the same place, later than the send began."""
        if op.key not in self.sends:
            return None
        (after, sent), me = self.sends[op.key], self.inbound.me["user_id"]
        address = self.topics.address(op.chat, op.thread)
        place = self.topics.place(address["to"], address["topic"]) if "topic" in address else (op.chat, None)
        async for message in self.inbound.history(after, {"operator": "sender", "operand": me}):
            if digest(message["content"]) == sent and self.topics.place_of(message, me) == place:
                self.inbound.newest = max(self.inbound.newest, message["id"])
                return str(message["id"])
        return None

    async def send(self, op: ops.Send) -> ops.SendResult:
        if op.status:
            return ops.SendResult(msg_id=await self.show_status(op))
        posted = await self.post(op, markdown.of(op), op.key)
        if (op.chat, op.thread) in self.typing_in:  # Clients would go on showing it, for most of a minute.
            self.typing_in.remove((op.chat, op.thread))
            self.in_background(self.set_typing(op, "stop"))
        return ops.SendResult(msg_id=str(posted), sent_at=await self.fetch_timestamp(posted))

    async def fetch_timestamp(self, message_id: int) -> int | None:
        """The response to a send has no timestamp. A failure here must not fail the completed send."""
        with contextlib.suppress(BridgeError, TimeoutError, *UNREADABLE):
            async with asyncio.timeout(TIMESTAMP_TIMEOUT):
                return int((await self.api.get_raw_message(message_id))["message"]["timestamp"])
        return None

    async def send_file(self, op: ops.SendFile) -> str:
        file = await uploads.read(op.path, self.inbound.realm["max_file_upload_size_mib"] << 20)
        label, path = re.sub(r"[\[\]`*@\n]", "_", file.name), (await self.api.upload_file(file))["uri"]
        return str(await self.post(op, f"{markdown.as_typed(op.caption)}\n[{label}]({path})", op.key))

    async def show_status(self, op: ops.Send, known_as: str | None = None) -> str:
        if not self.inbound.realm["realm_allow_message_editing"]:
            raise BridgeError("refused", "this organization allows no edits, so a status could never change")
        began = time.time()
        # It may show the whole answer, and `find` must never take one for the other.
        posted = await self.post(op, markdown.of(op) + ("" if known_as else "\n\u200b"), op.key)
        remember(self.statuses, known_as or str(posted), (posted, began), MOST_REMEMBERED)
        return str(posted)

    async def edit(self, op: ops.Edit) -> None:
        current, since = self.statuses.get(op.msg_id, (int(op.msg_id), time.time()))
        window = self.inbound.realm["realm_message_content_edit_limit_seconds"]
        if window and time.time() - since > 0.8 * window:  # Move on while the old one can still be removed.
            op.reply_to = op.reply_to or str(current)
            await self.show_status(op, known_as=op.msg_id)
            with unless_refused("deleting a status"):
                await self.api.delete_message(current)
        else:
            if op.reply_to:  # The request may have moved without its status.
                await self.verify_address(op)
            await self.api.update_message({"message_id": current, "content": self.whole(markdown.of(op))})

    async def delete(self, op: ops.Delete) -> None:
        current, _ = self.statuses.get(op.msg_id, (int(op.msg_id), 0))
        with unless_refused("deleting a status"):
            await self.api.delete_message(current)
            return
        await self.api.update_message({"message_id": current, "content": "(deleted)"})  # The next best.

    async def typing(self, op: ops.Op) -> None:
        self.typing_in.add((op.chat, op.thread))
        await self.set_typing(op, "start")

    async def set_typing(self, op: ops.Op, state: str) -> None:
        address = self.topics.address(op.chat, op.thread)
        if "topic" in address:
            address["stream_id"] = address.pop("to")
        await self.api.set_typing_status(address | {"op": state})

    async def react(self, op: ops.React) -> None:
        target = {"message_id": int(op.msg_id)}
        await self.api.add_reaction(target | {"emoji_name": REACTIONS[op.reaction]})
        if op.reaction != "seen":
            await self.api.remove_reaction(target | {"emoji_name": REACTIONS["seen"]})

    async def read(self, op: ops.Read) -> list[Quote]:
        if "topic" not in (address := self.topics.address(op.chat, op.thread)):
            return []
        narrow = [
            {"operator": "stream", "operand": address["to"]},
            {"operator": "topic", "operand": address["topic"]},
        ]
        page = await self.inbound.messages(op.before, num_before=MOST_CONTEXT, narrow=narrow)
        return [
            Quote(sender=message["sender_full_name"], text=message["content"])
            for message in page["messages"]
            if message["id"] > int(op.after or 0) and await self.inbound.is_by_person(message)
        ]

    async def fetch(self, op: ops.Fetch) -> Path:
        return await self.save_download(unquote(Path(op.ref).name), await self.api.read_upload(op.ref))


if __name__ == "__main__":
    Zulip().run()

"""The Chatto bridge: the bot's notifications in, ConnectRPC calls out."""

import asyncio
from pathlib import Path
from typing import Any

from api import Api, is_bot
from doorbell import Doorbell
from notifications import DIRECT, Notifications

from tieline_common import gaps, http, markdown, settings, times, uploads
from tieline_common.emoji import MARK_NAMES
from tieline_common.failures import nothing_posted
from tieline_protocol import ops
from tieline_protocol.errors import BridgeError
from tieline_protocol.events import Quote
from tieline_protocol.framing import Json
from tieline_protocol.kit import Bridge

KEPT_HOURS = 90 * 24
MOST_READ = 100


class Chatto(Bridge):
    def configure(self) -> None:
        self.api = Api()
        self.rooms = settings.Allowlist("CHATTO_CHANNEL_IDS", "R[A-Za-z0-9]{14}")
        self.direct_rooms: set[str] = set()

    async def listen(self) -> None:
        me = (await self.api.rpc("ViewerService/GetViewer"))["user"]["profile"]
        if not is_bot(me):  # A person would lose their notifications.
            raise BridgeError("auth", self.api.bad_token)
        queue, bell = Notifications(self.api, me, self.rooms), Doorbell()
        batch = await queue.oldest()
        if self.cursor.get("account") != me["id"]:  # The first start: all so far is history.
            while batch:
                await queue.dismiss(batch)
                batch = await queue.oldest()
            self.cursor.save(account=me["id"])
        self.ready()
        async with asyncio.TaskGroup() as tasks:
            tasks.create_task(bell.stay_connected(self.api.base_url, self.api.token))
            while True:
                await gaps.report_absence(self, "Chatto", KEPT_HOURS)
                if batch:
                    await self.deliver(*await queue.to_events(batch))
                    await queue.dismiss(batch)
                else:
                    self.alive()
                    await bell.wait()
                batch = await queue.oldest()

    async def send(self, op: ops.Send) -> ops.SendResult:
        await self.check_room(op.chat)
        return await self.post(op, body=markdown.of(op))

    async def send_file(self, op: ops.SendFile) -> ops.SendResult:
        await self.check_room(op.chat)
        file = await uploads.read(op.path)
        with nothing_posted():
            asset = await self.api.upload(op.chat, file)
        return await self.post(op, body=markdown.as_typed(op.caption), attachmentAssetIds=[asset])

    async def check_room(self, room: str) -> None:
        if room in self.rooms or room in self.direct_rooms:
            return
        with nothing_posted():
            if (await self.api.room(room)).get("kind") != DIRECT:
                raise BridgeError("refused", f"room {room} is not in CHATTO_CHANNEL_IDS")
        self.direct_rooms.add(room)

    async def post(self, op: ops.Op, **content: Any) -> ops.SendResult:
        try:
            reply = await self.api.rpc("MessageService/CreateMessage", **place(op), **content)
        except BridgeError as refusal:
            if refusal.code == "resource_exhausted":
                with nothing_posted():
                    if wait := (await self.api.room(op.chat)).get("slowModeSeconds"):
                        raise BridgeError("rate_limited", "the room is in slow mode", wait) from None
            raise
        post = reply["message"]
        return ops.SendResult(msg_id=post["id"], sent_at=times.seconds(post["createdAt"]))

    async def edit(self, op: ops.Edit) -> None:
        await self.api.rpc(
            "MessageService/UpdateMessage", roomId=op.chat, eventId=op.msg_id, body=markdown.of(op)
        )

    async def delete(self, op: ops.Delete) -> None:
        await self.api.rpc("MessageService/DeleteMessage", roomId=op.chat, eventId=op.msg_id)

    async def typing(self, op: ops.Op) -> None:
        await self.api.rpc("RoomService/RefreshTypingIndicator", **place(op))

    async def react(self, op: ops.React) -> None:
        target = {"roomId": op.chat, "messageEventId": op.msg_id}
        await self.api.rpc("MessageService/AddReaction", **target, emoji=MARK_NAMES[op.reaction])
        if op.reaction != "seen":
            await self.api.rpc("MessageService/RemoveReaction", **target, emoji=MARK_NAMES["seen"])

    async def read(self, op: ops.Read) -> list[Quote]:
        if op.thread in (None, op.before):
            return []
        page = (await self.api.rpc("ThreadService/GetThreadEvents", **place(op), limit=MOST_READ))["page"]
        users, quotes = page.get("includes", {}).get("users", {}), list[Quote]()
        for event in page.get("events", []):
            if event["id"] == op.before:
                break
            user = users.get(event.get("actorId"), {})
            body = event.get("messagePosted", {}).get("message", {}).get("body")
            if event["id"] == op.after:
                quotes.clear()
            elif body and not is_bot(user):
                quotes.append(Quote(sender=user.get("login", ""), text=body))
        return quotes

    async def fetch(self, op: ops.Fetch) -> Path:
        event, _, attachment = op.ref.partition("/")
        post = await self.api.message(op.chat, event)  # Again, since an address expires.
        for each in post.get("attachments", []):
            if each["id"] == attachment and "assetUrl" in each:
                content = await http.download(self.api.base_url, each["assetUrl"]["url"])
                return await self.save_download(each.get("filename", ""), content)
        raise BridgeError("refused", "Chatto no longer has this file")


def place(op: ops.Op) -> Json:
    return {"roomId": op.chat, "threadRootEventId": op.thread}


if __name__ == "__main__":
    Chatto().run()

"""The Slack bridge: Socket Mode in, Web API calls out."""

import asyncio
import html
from pathlib import Path

import posts
from api import Api
from inbound import Inbound

from tieline_common import uploads
from tieline_common.emoji import MARK_NAMES
from tieline_common.failures import ignoring, nothing_posted, patiently
from tieline_protocol import ops
from tieline_protocol.errors import BridgeError
from tieline_protocol.events import Quote
from tieline_protocol.kit import Bridge, scaled

MOST_UPLOADS_KEPT = 50
MOST_SEARCHED = 1000
THREAD_DELETED = "the thread has been deleted"
NO_ACCESS = {401: "Slack's file server refused"}  # It concerns that file, and never the channel.


class Slack(Bridge):
    def configure(self) -> None:
        self.api = Api()
        self.inbound = Inbound(self, self.api)

    async def listen(self) -> None:
        while True:
            # A routine change of socket is no outage, but must not become a tight loop.
            pause = asyncio.create_task(asyncio.sleep(scaled(5)))
            await self.inbound.connect()
            await pause

    async def send(self, op: ops.Send) -> ops.SendResult:
        """If `thread_ts` names a deleted message, Slack posts in the channel itself and reports no error."""
        if op.thread and self.inbound.is_deleted(op.chat, op.thread):
            raise BridgeError("refused", THREAD_DELETED)
        post = await self.api.chat_postMessage(
            **posts.content(op),
            thread_ts=op.thread,
            metadata={"event_type": "tieline_post", "event_payload": {"key": op.key}} if op.key else None,
            mrkdwn=False,
            unfurl_links=False,  # Or Slack would fetch any URL that an agent writes.
            unfurl_media=False,
        )
        if op.thread and not post["message"].get("thread_ts"):
            self.inbound.mark_deleted(op.chat, op.thread)
            self.in_background(patiently(lambda: self.api.chat_delete(channel=op.chat, ts=post["ts"])))
            raise BridgeError("refused", THREAD_DELETED)
        return ops.SendResult(msg_id=post["ts"], sent_at=float(post["ts"]))

    ask = send

    async def edit(self, op: ops.Edit) -> None:
        await self.api.chat_update(**posts.content(op), ts=op.msg_id)

    async def delete(self, op: ops.Delete) -> None:
        with ignoring("message_not_found"):
            await self.api.chat_delete(channel=op.chat, ts=op.msg_id)

    async def react(self, op: ops.React) -> None:
        if not posts.position(op.msg_id):
            return
        with ignoring("already_reacted"):
            await self.api.reactions_add(channel=op.chat, timestamp=op.msg_id, name=MARK_NAMES[op.reaction])
        if op.reaction != "seen":
            with ignoring("no_reaction"):
                await self.api.reactions_remove(channel=op.chat, timestamp=op.msg_id, name=MARK_NAMES["seen"])

    async def send_file(self, op: ops.SendFile) -> str:
        """Slack gives no id for the message, so the file's stands in."""
        name, content, _ = await uploads.read(op.path)
        if not content:
            raise BridgeError("refused", f"{name} is empty, and Slack takes no empty file")
        with nothing_posted():
            if op.thread:  # This is refused for a deleted thread. The upload's response would not show it.
                await self.api.conversations_replies(channel=op.chat, ts=op.thread, limit=1)
            ticket = await self.api.files_getUploadURLExternal(filename=name, length=len(content))
            await self.api.http.request("POST", ticket["upload_url"], content=content, refusals=NO_ACCESS)
        # An upload takes no metadata, so `find` needs another way from the key to the post.
        earlier = self.cursor.get("uploads", [])[-MOST_UPLOADS_KEPT:]
        self.cursor.save(uploads=[*earlier, [op.key, ticket["file_id"]]])
        await self.api.files_completeUploadExternal(
            files=[{"id": ticket["file_id"], "title": name}],
            channel_id=op.chat,
            thread_ts=op.thread,
            initial_comment=html.escape(op.caption, quote=False) or None,
        )
        return str(ticket["file_id"])

    async def fetch(self, op: ops.Fetch) -> Path:
        file = (await self.api.files_info(file=op.ref))["file"]
        url = self.api.http.own(file.get("url_private_download", ""))
        content = await self.api.http.download(url, refusals=NO_ACCESS)
        return await self.save_download(file["name"], content)

    async def find(self, op: ops.Find) -> str | None:
        file_ids = [file_id for key, file_id in self.cursor.get("uploads", []) if key == op.key]
        method = "conversations.replies" if op.thread else "conversations.history"
        searched = 0
        async for page in self.api.pages(method, channel=op.chat, ts=op.thread, include_all_metadata=True):
            for post in page:
                has_key = post.get("metadata", {}).get("event_payload", {}).get("key") == op.key
                has_file = any(file["id"] in file_ids for file in post.get("files", []))
                if post.get("user") == self.inbound.me and (has_key or has_file):
                    return str(post["ts"])
            if (searched := searched + len(page)) >= MOST_SEARCHED and not op.thread:  # Newest first.
                break
        return None

    async def read(self, op: ops.Read) -> list[Quote]:
        after, before = posts.position(op.after), posts.position(op.before)
        if not (op.thread and before):
            return []
        thread = await self.api.thread(op.chat, op.thread, oldest=posts.timestamp(after), latest=op.before)
        between = (post for post in thread if after < posts.position(post["ts"]) < before)
        messages = (posts.to_message(op.chat, post, self.inbound.me) for post in between)
        return [Quote(sender=each.sender, text=each.text) for each in messages if each and each.text]


if __name__ == "__main__":
    Slack().run()

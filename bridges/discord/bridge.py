"""The Discord bridge: gateway events in, REST calls out."""

import json
import re
from pathlib import Path
from urllib.parse import quote

from api import FORUMS, Api, numeric
from gateway import Gateway
from inbound import Inbound, attachments, get_creation_time, is_typed, to_quote

from tieline_common import emoji, http, uploads
from tieline_common.failures import ignoring, nothing_posted, patiently, unless_refused
from tieline_protocol import ops
from tieline_protocol.errors import BridgeError
from tieline_protocol.events import Quote
from tieline_protocol.framing import Json
from tieline_protocol.kit import Bridge

NO_PREVIEWS, SILENT = 4, 4096
UNKNOWN_CHANNEL, UNKNOWN_MESSAGE, THREAD_EXISTS = 10003, 10008, 160004
MOST_UPLOAD_BYTES = 10 << 20
WEEK = 7 * 24 * 60  # The longest that a quiet thread stays open. Archiving ends its session.
MARKUP = re.compile(r"(https?://\S+)|[\\*_~`|<\[]|^[>#-]", re.MULTILINE)


class Discord(Bridge):
    key_window = 120  # Discord promises "a few minutes".

    def configure(self) -> None:
        self.api = Api()
        self.inbound = Inbound(self, self.api)

    async def listen(self) -> None:
        await self.inbound.prepare()
        await Gateway(self, self.api).serve(self.inbound.handle)

    async def send(self, op: ops.Send) -> ops.SendResult:
        fields = content(op) | once(op) | {"flags": NO_PREVIEWS | (SILENT if op.status else 0)}
        msg_id = str((await self.api.call("POST", f"{await self.open(op)}/messages", fields))["id"])
        return ops.SendResult(msg_id=msg_id, sent_at=get_creation_time(msg_id))

    ask = send

    async def send_file(self, op: ops.SendFile) -> str:
        fields = content(ops.Send(chat=op.chat, text=op.caption, plain=True)) | once(op)
        files = {"files[0]": await uploads.read(op.path, MOST_UPLOAD_BYTES)}
        path, form = f"{await self.open(op)}/messages", {"payload_json": json.dumps(fields)}
        return str((await self.api.call("POST", path, form=form, files=files))["id"])

    async def edit(self, op: ops.Edit) -> None:
        await self.api.call("PATCH", await self.locate(op, op.msg_id), content(op))

    async def delete(self, op: ops.Delete) -> None:
        with ignoring(UNKNOWN_MESSAGE):
            await self.api.call("DELETE", await self.locate(op, op.msg_id))

    async def typing(self, op: ops.Op) -> None:
        await self.api.call("POST", f"{await self.open(op)}/typing")

    async def react(self, op: ops.React) -> None:
        path = f"{await self.locate(op, op.msg_id)}/reactions"
        await self.api.call("PUT", f"{path}/{quote(emoji.MARKS[op.reaction])}/@me")
        if op.reaction != "seen":  # The first request has just used up the rate limit that both share.
            await patiently(lambda: self.api.call("DELETE", f"{path}/{quote(emoji.MARKS['seen'])}/@me"))

    async def fetch(self, op: ops.Fetch) -> Path:
        channel, msg_id, _ = op.ref.split("/")
        post = await self.api.get(f"/channels/{channel}/messages/{msg_id}")  # A file's address expires.
        if not (file := attachments(post).get(op.ref)):
            raise BridgeError("refused", "the attachment has been removed")
        content = await http.download(self.api.base_url, self.api.own(file["url"]))
        return await self.save_download(file["filename"], content)

    async def read(self, op: ops.Read) -> list[Quote]:
        page = await self.api.get(f"{await self.open(op)}/messages", before=numeric(op.before), limit=100)
        if op.thread and not op.after and all(post["id"] != op.thread for post in page):
            with unless_refused("the thread's first message"):
                page.append(await self.api.get(await self.locate(op, op.thread)))
        since = [post for post in reversed(page) if int(post["id"]) > int(op.after or 0)]
        return [to_quote(post) for post in since if is_typed(post) and post["content"]]

    async def open(self, op: ops.Op) -> str:
        """The path of the op's channel. A thread is made only now, so a stranger cannot cause one."""
        if op.thread:
            with ignoring(UNKNOWN_CHANNEL):
                return f"/channels/{(await self.api.channel(numeric(op.thread)))['id']}"
            first = await self.api.get(path := await self.locate(op, op.thread))
            name = " ".join(re.sub(r"<[@#][!&]?\d+>", "", first["content"]).split())[:50].strip() or "tieline"
            with nothing_posted(), ignoring(THREAD_EXISTS):
                await self.api.call("POST", f"{path}/threads", {"name": name, "auto_archive_duration": WEEK})
        return f"/channels/{numeric(op.thread or op.chat)}"

    async def locate(self, op: ops.Op, msg_id: str) -> str:
        """The path of a message. The one that starts a thread lies outside it, except in a forum."""
        channel = op.thread or op.chat
        if msg_id == op.thread and (await self.api.channel(numeric(op.chat)))["type"] not in FORUMS:
            channel = op.chat
        return f"/channels/{numeric(channel)}/messages/{numeric(msg_id)}"


def once(op: ops.Send | ops.SendFile) -> Json:
    return {"nonce": op.key, "enforce_nonce": True} if op.key else {}


def content(op: ops.Send) -> Json:
    """The same for a post and for an edit, which inherits nothing. Discord has no mode without markup."""
    buttons = [
        {"type": 2, "style": 2, "label": each["label"][:80], "custom_id": each["value"]}
        for each in op.options
    ]
    return {
        "content": MARKUP.sub(lambda mark: mark[1] or f"\\{mark[0]}", op.text) if op.plain else op.text,
        "components": [{"type": 1, "components": buttons[at : at + 5]} for at in range(0, len(buttons), 5)],
        "allowed_mentions": {"parse": []},
        "flags": NO_PREVIEWS,  # Or Discord would fetch any URL that an agent writes.
    }


if __name__ == "__main__":
    Discord().run()

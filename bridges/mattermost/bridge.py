"""The Mattermost bridge: a websocket in, REST calls out."""

from pathlib import Path
from typing import Any

import api
import posts
from inbound import Inbound

from tieline_common import markdown, uploads
from tieline_common.emoji import MARK_NAMES
from tieline_common.failures import ignoring
from tieline_protocol import ops
from tieline_protocol.events import Quote
from tieline_protocol.framing import Json
from tieline_protocol.kit import Bridge

NO_SUCH_POST = "app.post.get.app_error"
PAGES_TO_FIND = 5


class Mattermost(Bridge):
    key_window = 30

    def configure(self) -> None:
        self.api = api.connect()
        self.inbound = Inbound(self, self.api)

    @property
    def me(self) -> Json:
        return self.inbound.me

    async def listen(self) -> None:
        await self.inbound.serve()

    def root(self, op: ops.Op) -> str:
        """In a direct chat, an answer joins the thread of what it answers."""
        return op.thread or self.inbound.roots.get(op.reply_to or "", "")

    async def post(self, op: ops.Send | ops.SendFile, silent: bool = False, **fields: Any) -> ops.SendResult:
        props = {"unsafe_links": "true"}  # Or the server would fetch any URL that an agent writes.
        if op.key:
            props["tieline_key"] = op.key
            fields["pending_post_id"] = f"{self.me['id']}:{op.key}"  # All users share these ids.
        fields |= {"channel_id": op.chat, "root_id": self.root(op), "props": props}
        post = await self.api.client.post("/posts", fields, {"silent": "true"} if silent else None)
        return ops.SendResult(msg_id=post["id"], sent_at=post["create_at"] / 1000)

    async def send(self, op: ops.Send) -> ops.SendResult:
        return await self.post(op, silent=op.status, message=markdown.of(op))

    async def send_file(self, op: ops.SendFile) -> ops.SendResult:
        file = await uploads.read(op.path, int(self.inbound.config.get("MaxFileSize", 100 << 20)))
        [info] = (await self.api.files.upload_file(op.chat, {"files": file}))["file_infos"]
        return await self.post(op, message=markdown.as_typed(op.caption), file_ids=[info["id"]])

    async def edit(self, op: ops.Edit) -> None:
        await self.api.posts.patch_post(op.msg_id, {"message": markdown.of(op)})

    async def delete(self, op: ops.Delete) -> None:
        with ignoring(NO_SUCH_POST):
            await self.api.posts.delete_post(op.msg_id)

    async def typing(self, op: ops.Op) -> None:
        await self.api.client.post("/users/me/typing", {"channel_id": op.chat, "parent_id": self.root(op)})

    async def react(self, op: ops.React) -> None:
        reaction = {"user_id": self.me["id"], "post_id": op.msg_id, "emoji_name": MARK_NAMES[op.reaction]}
        await self.api.reactions.create_reaction(reaction)
        if op.reaction != "seen":
            await self.api.reactions.delete_reaction(self.me["id"], op.msg_id, MARK_NAMES["seen"])

    async def thread(self, root: str) -> list[Json]:
        return posts.oldest_first((await self.api.posts.get_thread(root))["posts"])

    async def find(self, op: ops.Find) -> str | None:
        latest = self.thread(op.thread) if op.thread else self.inbound.history(op.chat, 0, PAGES_TO_FIND)
        for post in await latest:
            if post["user_id"] == self.me["id"] and (post["props"] or {}).get("tieline_key") == op.key:
                return str(post["id"])
        return None

    async def read(self, op: ops.Read) -> list[Quote]:
        thread = await self.thread(op.thread) if op.thread else []
        ids = [post["id"] for post in thread]
        start = ids.index(op.after) + 1 if op.after in ids else 0
        end = ids.index(op.before) if op.before in ids else None
        if not (said := [post for post in thread[start:end] if posts.is_by_person(post, self.me)]):
            return []
        users = await self.api.users.get_users_by_ids(list({post["user_id"] for post in said}))
        names = {user["id"]: user["username"] for user in users}
        return [Quote(sender=names.get(post["user_id"], ""), text=post["message"]) for post in said]

    async def fetch(self, op: ops.Fetch) -> Path:
        file_id, _, name = op.ref.partition("/")
        return await self.save_download(name, await self.api.client.download(f"/files/{file_id}"))


if __name__ == "__main__":
    Mattermost().run()

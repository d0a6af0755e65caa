"""Mattermost's websocket, and its history for the time without one."""

import asyncio
import itertools
import json
from typing import Any
from urllib.parse import urlencode

import posts

from tieline_common import emoji, settings, sockets
from tieline_common.catchup import Positions
from tieline_common.failures import unless_refused
from tieline_common.gaps import unless_hopeless
from tieline_common.recent import remember
from tieline_protocol.errors import BridgeError
from tieline_protocol.events import Closed, Reaction
from tieline_protocol.framing import Json
from tieline_protocol.kit import Bridge, scaled

_ID = "[a-z0-9]{26}"
_PAGE = 200
_MOST_REMEMBERED = 2000  # More than a resumed socket and its backlog can repeat.
_PROBE_SECONDS = 60


class Inbound:
    def __init__(self, bridge: Bridge, api: Any) -> None:
        self._bridge, self._api = bridge, api
        self._positions = Positions(bridge.cursor)
        self._allowed = settings.Allowlist("MATTERMOST_CHANNEL_IDS", _ID)
        self._resume: Json = {}
        self._direct_chats: set[str] = set()
        self.me: Json = {}
        self.config: Json = {}
        self.roots: dict[str, str] = {}
        """Each recently handled post, and the post that it replies to."""

    async def serve(self) -> None:
        self.me = await self._api.users.get_user("me")
        self.config = await self._api.system.get_client_configuration({"format": "old"})
        url = f"ws{self._api.client.base_url.removeprefix('http')}/websocket?{urlencode(self._resume)}"
        # Only a socket whose upgrade request holds the token can be resumed.
        async with sockets.connect(url, self._api.client.headers) as socket:
            frame = await _probe(socket)  # From this frame on, the socket misses nothing.
            await self._catch_up()
            while True:
                await self._handle(frame)
                try:
                    frame = await asyncio.wait_for(socket.receive(), scaled(_PROBE_SECONDS))
                except TimeoutError:
                    frame = await _probe(socket)
                    self._bridge.alive()

    async def history(self, chat: str, after: int = 0, most_pages: int | None = None) -> list[Json]:
        """Paged back from the newest, since the server's `since` has holes and stops at 1,000 posts."""
        found: dict[str, Json] = {}
        for number in itertools.islice(itertools.count(), most_pages):
            params = {"page": number, "per_page": _PAGE, "skipFetchThreads": "true"}
            page = await self._api.posts.get_posts_for_channel(chat, params)
            listed = [page["posts"][post_id] for post_id in page["order"]]
            found |= {post["id"]: post for post in listed if post["create_at"] > after}
            if not listed or listed[-1]["create_at"] <= after:
                break
        return posts.oldest_first(found)

    async def _catch_up(self) -> None:
        """Also after a resume, which the server does not confirm. With nothing missed it is one request."""
        owner_chat = await self._owner_chat()
        channels = await self._api.client.get("/users/me/channels", {"include_deleted": "true"})
        self._direct_chats = {channel["id"] for channel in channels if channel["type"] == "D"}
        times = (channel[time] for channel in channels for time in ("last_post_at", "delete_at"))
        self._positions.begin(now := max([self.me["create_at"], *times]))
        self._bridge.ready(owner_chat=owner_chat, max_message_len=int(self.config.get("MaxPostSize", 4000)))
        for channel in channels:
            chat, after = channel["id"], self._positions.after(channel["id"])
            if channel["delete_at"] > after:
                await self._archived(chat, channel["delete_at"])
            elif channel["last_post_at"] > after and self._admits(chat):
                with unless_refused(f"the history of {chat}"):
                    for post in await self.history(chat, after):
                        await self._posted(post)
        self._positions.caught_up(now)

    async def _owner_chat(self) -> str | None:
        if owner := settings.first("MATTERMOST_OWNER_ID", _ID):
            with unless_refused("the chat with MATTERMOST_OWNER_ID"):
                chat = await self._api.channels.create_direct_message_channel([self.me["id"], owner])
                return str(chat["id"])
        return None

    def _admits(self, chat: str) -> bool:
        return chat in self._direct_chats or chat in self._allowed

    async def _handle(self, frame: Json) -> None:
        if frame.get("status") == "FAIL":
            raise BridgeError("retry", "Mattermost no longer accepts this socket")
        if not frame.get("event"):
            return
        async with unless_hopeless(self._bridge, "an event"):
            data = frame.get("data") or {}
            match frame["event"]:
                case "hello":
                    self._resume = {"connection_id": data.get("connection_id", "")}
                case "posted":
                    post = json.loads(data["post"])
                    if data["channel_type"] == "D":
                        self._direct_chats.add(post["channel_id"])
                    await self._posted(post)
                case "reaction_added":
                    await self._reacted(json.loads(data["reaction"]))
                case "channel_deleted":
                    await self._archived(data["channel_id"], data["delete_at"])
        self._resume["sequence_number"] = frame["seq"] + 1

    async def _posted(self, post: Json) -> None:
        chat = post["channel_id"]
        if post["id"] in self.roots:
            return
        remember(self.roots, post["id"], post["root_id"], _MOST_REMEMBERED)
        async with unless_hopeless(self._bridge, "a post"):
            if self._admits(chat) and posts.is_by_person(post, self.me):
                await self._bridge.deliver(posts.to_message(post, self.me, chat not in self._direct_chats))
        self._positions.advance(post["create_at"] - 1, chat)  # Another post may share this millisecond.

    async def _reacted(self, reaction: Json) -> None:
        if reaction["emoji_name"] not in emoji.STOP_SIGN_NAMES:
            return
        post = await self._api.posts.get_post(reaction["post_id"])
        if self._admits(chat := post["channel_id"]):
            thread = posts.thread_of(post, chat not in self._direct_chats)
            stop = Reaction(chat=chat, thread=thread, sender=reaction["user_id"], emoji="🛑")
            await self._bridge.deliver(stop)

    async def _archived(self, chat: str, time: int) -> None:
        if time > self._positions.after(chat):
            await self._bridge.deliver(Closed(chat=chat))
            self._positions.advance(time, chat)


async def _probe(socket: sockets.Socket) -> Json:
    """The next frame. A socket whose token was revoked stays open and deaf until it is asked."""
    await socket.send({"action": "ping", "seq": 1})
    return await asyncio.wait_for(socket.receive(), scaled(20))

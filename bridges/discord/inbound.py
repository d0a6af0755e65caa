"""Discord's events as tieline's, and what was missed between two sessions."""

from api import FORUMS, TEXT_CHANNELS, Api

from tieline_common import catchup, markdown, settings
from tieline_common.failures import unless_refused
from tieline_common.gaps import unless_hopeless
from tieline_protocol.events import Closed, File, Message, Quote, Reaction
from tieline_protocol.framing import Json
from tieline_protocol.kit import Bridge

_EPOCH_MS = 1_420_070_400_000
_MOST_PRIVATE_CHATS = 20
_REPLY = 19
_UNSUPPORTED = {"sticker_items": "sticker", "poll": "poll"}


class Inbound:
    """To Discord a thread is a channel. Here its parent is the chat, as for its first message."""

    def __init__(self, bridge: Bridge, api: Api) -> None:
        self._bridge, self._cursor, self._api = bridge, bridge.cursor, api
        self._intake = catchup.Intake(bridge, second=1000 << 22)
        self._allowed = settings.Allowlist("DISCORD_CHANNEL_IDS", r"\d+")
        self._me, self._is_ready = "", False
        self._owner_chats: dict[str, str] = {}
        self._roles: dict[str, list[str]] = {}

    async def prepare(self) -> None:
        self._me, self._is_ready = (await self._api.get("/users/@me"))["id"], False
        self._intake.begin(self._now())
        for owner in settings.listed("DISCORD_OWNER_ID", r"\d{15,}"):  # A bot cannot list its private chats.
            if owner not in self._owner_chats:
                with unless_refused("the chat with DISCORD_OWNER_ID"):
                    chat = await self._api.call("POST", "/users/@me/channels", {"recipient_id": owner})
                    self._owner_chats[owner] = self._api.note(chat)["id"]

    async def handle(self, name: str, data: Json) -> bool:
        if not self._is_ready:
            self._is_ready = True
            self._bridge.ready(owner_chat=next(iter(self._owner_chats.values()), None))
            if self._cursor["is_behind"]:
                with self._intake.catching_up(self._now()):
                    await self._catch_up()
                self._cursor.save(is_behind=False)
        async with unless_hopeless(self._bridge, "an event"):
            match name:
                case "MESSAGE_CREATE":
                    return await self._take(data)
                case "INTERACTION_CREATE" if data["type"] == 3:
                    return await self._click(data)
                case "MESSAGE_REACTION_ADD" if data["emoji"]["name"] == "🛑":
                    place = await self._place(data["channel_id"], data["message_id"])
                    await self._bridge.deliver(Reaction(**place, sender=data["user_id"], emoji="🛑"))
                    return True
                case "THREAD_UPDATE" | "THREAD_DELETE":
                    return await self._close_if_over(data)
        return False

    async def _catch_up(self) -> None:
        listed: list[Json] = []
        for guild in await self._api.get("/users/@me/guilds"):
            with unless_refused(f"server {guild['id']}"):
                listed += await self._api.get(f"/guilds/{guild['id']}/channels")
                listed += (await self._api.get(f"/guilds/{guild['id']}/threads/active"))["threads"]
        unlisted = [*self._owner_chats.values(), *self._cursor.get("private_chats", [])]
        unlisted += [thread for channel in listed for thread in self._intake.threads(channel["id"])]
        for channel_id in set(unlisted) - {channel["id"] for channel in listed}:
            with unless_refused(f"channel {channel_id}"):
                listed.append(await self._api.get(f"/channels/{channel_id}"))
        for channel in sorted(listed, key=lambda each: ("guild_id" in each, "thread_metadata" in each)):
            async with unless_hopeless(self._bridge, f"the history of {channel['id']}"):
                await self._read_on(channel)

    async def _read_on(self, channel: Json) -> None:
        place = await self._place(self._api.note(channel)["id"])
        after, last = self._intake.after(**place), int(channel.get("last_message_id") or 0)
        while after < last and channel["type"] not in FORUMS and self._admits(place["chat"], channel):
            page = await self._api.get(f"/channels/{channel['id']}/messages", after=after, limit=100)
            for post in sorted(page, key=lambda post: int(post["id"])):
                async with unless_hopeless(self._bridge, "a post"):  # Or those after it would be lost.
                    await self._take(post)
            after = max((int(post["id"]) for post in page), default=last)
        if "thread_metadata" in channel:
            await self._close_if_over(channel)

    async def _take(self, post: Json) -> bool:
        channel = await self._api.channel(post["channel_id"])
        place, guild = await self._place(channel["id"], post["id"]), channel["guild_id"]
        if not is_typed(post) or not self._admits(place["chat"], channel):
            return False
        if not guild and channel["id"] not in (chats := self._cursor.get("private_chats", [])):
            self._cursor["private_chats"] = [*chats, channel["id"]][-_MOST_PRIVATE_CHATS:]
        names = {self._me, *(await self._own_roles(guild) if post["mention_roles"] else [])}
        quoted = filter(None, [post.get("referenced_message"), *forwards(post)])
        message = Message(
            **place,
            group=bool(guild),
            mentioned=bool(names & {*(user["id"] for user in post["mentions"]), *post["mention_roles"]}),
            sender=post["author"]["id"],
            text=markdown.without_mention(post["content"], f"<@[!&]?(?:{'|'.join(names)})>")[0],
            msg_id=post["id"],
            # A forward has a `message_reference` too.
            reply_to=post.get("message_reference", {}).get("message_id") if post["type"] == _REPLY else None,
            context=[to_quote(each) for each in quoted if each["content"]],
            files=[
                File(name=file["filename"], mime=file.get("content_type", ""), ref=ref)
                for ref, file in attachments(post).items()
            ],
            sent_at=get_creation_time(post["id"]),
        )
        if message.is_empty:
            kinds = (kind for field, kind in _UNSUPPORTED.items() if post.get(field))
            message.unsupported_content = next(kinds, "message")
        await self._intake.take(message, int(post["id"]), channel["parent_id"] and channel["id"])
        return True

    async def _click(self, click: Json) -> bool:
        place, user = await self._place(click["channel_id"]), click.get("member", click)["user"]
        press: Json = {"sender": user["id"], "text": click["data"]["custom_id"], "msg_id": click["id"]}
        await self._bridge.deliver(Message(**place, **press, group="guild_id" in click, click=True))
        callback = f"/interactions/{click['id']}/{click['token']}/callback"
        self._bridge.in_background(self._api.call("POST", callback, {"type": 6}))  # An edit may follow.
        return True

    async def _close_if_over(self, thread: Json) -> bool:
        if is_over := bool(thread.get("thread_metadata", {"archived": True})["archived"]):
            await self._bridge.deliver(Closed(chat=thread["parent_id"], thread=thread["id"]))
            self._intake.unfollow(thread["parent_id"], thread["id"])
        return is_over

    async def _place(self, channel_id: str, msg_id: str | None = None) -> Json:
        """A thread gets the id of the message that starts it."""
        channel = await self._api.channel(channel_id)
        if channel["parent_id"]:
            return {"chat": channel["parent_id"], "thread": channel_id}
        return {"chat": channel_id, "thread": msg_id if channel["type"] in TEXT_CHANNELS else None}

    async def _own_roles(self, guild: str) -> list[str]:
        """A bot has a role of its own name, which people pick by mistake as often as not."""
        if guild not in self._roles:
            roles = await self._api.get(f"/guilds/{guild}/roles")
            self._roles[guild] = [r["id"] for r in roles if r.get("tags", {}).get("bot_id") == self._me]
        return self._roles[guild]

    def _admits(self, chat: str, channel: Json) -> bool:
        return not channel.get("guild_id") or chat in self._allowed

    def _now(self) -> int:
        return (int(self._api.now() * 1000) - _EPOCH_MS) << 22


def get_creation_time(snowflake: str) -> float:
    """Return the Unix seconds encoded in a Discord id."""
    return ((int(snowflake) >> 22) + _EPOCH_MS) / 1000


def is_typed(post: Json) -> bool:
    """A person's message or reply, and no notice or bot's post."""
    return post["type"] in (0, _REPLY) and not post["author"].get("bot") and not post.get("webhook_id")


def to_quote(post: Json) -> Quote:
    return Quote(sender=post.get("author", {}).get("username", "forwarded"), text=post["content"])


def forwards(post: Json) -> list[Json]:
    return [snapshot["message"] for snapshot in post.get("message_snapshots", [])]


def attachments(post: Json) -> dict[str, Json]:
    """Each by its `ref`."""
    files = [file for each in (post, *forwards(post)) for file in each["attachments"]]
    return {f"{post['channel_id']}/{post['id']}/{file['id']}": file for file in files}

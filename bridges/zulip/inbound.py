"""Zulip's event queue, and its history for the time without one."""

import re
from collections.abc import AsyncIterator
from typing import Any

from topics import Topics

from tieline_common import markdown, settings
from tieline_common.catchup import Positions
from tieline_common.failures import unless_refused
from tieline_common.gaps import unless_hopeless
from tieline_protocol.errors import BridgeError
from tieline_protocol.events import Closed, File, Message, Quote, Reaction
from tieline_protocol.framing import Json
from tieline_protocol.kit import Bridge

_PAGE = 500
_EVENTS = ["message", "update_message", "reaction", "stream"]
_STOP_SIGN = "1f6d1"
_EVERYWHERE = ""  # Ids grow across all chats, and one request lists them all.
_QUOTE = re.compile(
    r"^(?:@_\*\*(?P<sender>[^*|\n]*)(?:\|\d+)?\*\*[^\n]*\]\([^\n]*\n)?"  # "Pat said:", in any language.
    r"(?P<fence>`{3,}|~{3,}) ?quote *\n(?P<text>.*?)(?:\n(?P=fence) *$|\Z)",
    re.MULTILINE | re.DOTALL,
)


class Inbound:
    def __init__(self, bridge: Bridge, api: Any, topics: Topics) -> None:
        self._bridge, self._api, self._topics = bridge, api, topics
        self._positions = Positions(bridge.cursor)
        self._allowed = settings.Allowlist("ZULIP_CHANNEL_IDS", r"\d+|dm(-\d+)+")
        self._queue: Json | None = None
        self._caught_up: set[int] | None = None  # What history gave, and the queue may give again.
        self._is_bot: dict[int, bool] = {}
        self.me: Json = {}
        self.realm: Json = {}
        self.newest = 0
        """The id of the newest message known to exist."""

    async def connect(self) -> None:
        """Keep the queue if it lives. Else register one before reading history, so that they overlap."""
        if self._queue:
            await self._poll(self._queue, dont_block=True)
            return
        self.me = await self._api.get_profile()
        latest = await self.messages("newest", num_before=1)
        self.newest = max((message["id"] for message in latest["messages"]), default=0)
        self._positions.begin(self.newest)
        self.realm = await self._api.register(
            _EVENTS, fetch_event_types=["realm"], apply_markdown=False, all_public_streams=False
        )
        self._queue = {name: self.realm[name] for name in ("queue_id", "last_event_id")}
        self._caught_up = None

    async def run(self) -> None:
        if self._caught_up is None:
            caught_up = set()
            async for message in self.history(self._positions.after(_EVERYWHERE)):
                async with unless_hopeless(self._bridge, "a message"):
                    await self._message(message, message["flags"])
                caught_up.add(message["id"])
            self._caught_up = caught_up
        while queue := self._queue:
            for event in await self._poll(queue):
                async with unless_hopeless(self._bridge, "an event"):
                    await self._handle(event)
                queue["last_event_id"] = event["id"]  # The next poll confirms it.

    async def _poll(self, queue: Json, **options: bool) -> list[Json]:
        try:
            return list((await self._api.get_events(**queue, **options))["events"])
        except BridgeError as error:
            if error.kind != "refused":
                raise
            self._queue = None  # It expired, or lost its place when the server was restored.
            raise BridgeError("retry", f"the event queue is gone: {error}") from None

    async def messages(self, anchor: int | str, **request: Any) -> Any:
        """Those before or after the anchor."""
        usual = {"num_before": 0, "num_after": 0, "include_anchor": False, "apply_markdown": False}
        return await self._api.get_messages(usual | {"anchor": anchor} | request)

    async def history(self, after: int, *narrow: Json) -> AsyncIterator[Json]:
        while True:
            page = await self.messages(after, num_after=_PAGE, narrow=narrow)
            for message in page["messages"]:
                yield message
                after = message["id"]
            if page["found_newest"] or not page["messages"]:
                return

    async def is_by_person(self, message: Json) -> bool:
        sender = message["sender_id"]
        if sender not in self._is_bot:
            is_bot = sender == self.me["user_id"] or message["sender_realm_str"] == "zulipinternal"
            with unless_refused("a look-up"):  # A bot with a guest's role cannot look everyone up.
                is_bot = is_bot or (await self._api.get_user_by_id(sender))["user"]["is_bot"]
            self._is_bot[sender] = is_bot
        return not self._is_bot[sender]

    async def _handle(self, event: Json) -> None:
        match event:
            case {"type": "heartbeat"}:
                self._bridge.alive()
            case {"type": "message", "message": message} if message["id"] not in (self._caught_up or ()):
                await self._message(message, event["flags"])
            case {"type": "reaction", "op": "add"} if event["emoji_code"] == _STOP_SIGN:
                message = (await self._api.get_raw_message(event["message_id"]))["message"]
                chat, thread = self._topics.place_of(message, self.me["user_id"])
                stop = Reaction(chat=chat, thread=thread, sender=str(event["user_id"]), emoji="🛑")
                await self._bridge.deliver(stop)
            case {"type": "update_message", "orig_subject": name, "propagate_mode": "change_all"}:
                to = event.get("new_stream_id") or event["stream_id"], event.get("subject") or name
                await self._moved(event["stream_id"], name, to)
            case {"type": "stream", "op": "delete"}:
                channels = event.get("stream_ids") or [each["stream_id"] for each in event["streams"]]
                await self._bridge.deliver(*(Closed(chat=str(channel)) for channel in channels))

    async def _moved(self, channel: int, name: str, to: tuple[int, str]) -> None:
        if self._topics.follows(channel, name):
            if self._topics.would_resolve(channel, name, to[1]):
                chat, thread = self._topics.place(channel, name)
                await self._bridge.deliver(Closed(chat=chat, thread=thread))
            self._topics.follow(channel, name, to)

    async def _message(self, message: Json, flags: list[str]) -> None:
        self.newest = max(self.newest, message["id"])
        chat, thread = self._topics.place_of(message, self.me["user_id"])
        channel, topic = message.get("stream_id"), message["subject"]
        is_group = bool(channel) or len(message["display_recipient"]) > 2
        if channel and message["sender_id"] != self.me["user_id"]:
            await self._moved(channel, topic, (channel, topic))  # It may have been resolved unseen.
        if (not is_group or (channel or chat) in self._allowed) and await self.is_by_person(message):
            if channel and "mentioned" in flags:
                self._topics.record_mention(channel, topic, message["id"])
            text, quotes, files = _take_apart(message["content"], self.me, self._api.site)
            heard = Message(
                chat=chat,
                thread=thread,
                sender=str(message["sender_id"]),
                text=text,
                msg_id=str(message["id"]),
                reply_to=_find_quoted_id(message["content"]),
                group=is_group,
                mentioned="mentioned" in flags,
                sent_at=message["timestamp"],
                context=quotes,
                files=files,
            )
            await self._bridge.deliver(heard)
        self._positions.caught_up(message["id"])


def _find_quoted_id(content: str) -> str | None:
    """Return the message id in the link that "Quote message" puts above the first quote."""
    quote = _QUOTE.search(content)
    link = quote and re.search(r"/near/(\d+)\)", content[quote.start() : quote.start("fence")])
    return link[1] if link else None


def _take_apart(text: str, me: Json, site: str) -> tuple[str, list[Quote], list[File]]:
    """What the sender typed, what they quoted, and what they attached."""
    quotes = [Quote(sender=found["sender"] or "", text=found["text"]) for found in _QUOTE.finditer(text)]
    text = _QUOTE.sub("", text)
    upload = re.compile(rf"!?\[([^\[\]\n]*)\]\((?:{re.escape(site)})?(/user_uploads/\d+/[^\s()]+)\)")
    files = [File(name=name, ref=path) for name, path in upload.findall(text)]
    mention = rf"@\*\*(?:{re.escape(me['full_name'])}|[^*|\n]*\|{me['user_id']})\*\*"
    text, _ = markdown.without_mention(upload.sub("", text), mention)
    return text.strip(), quotes, files

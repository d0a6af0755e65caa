"""Where a Zulip message belongs.

A topic has no id, only a name in any letter case that people change. So a thread is the name under which
the bot first met the topic, and the topics that the bot takes part in are followed through renames and moves.
"""

import re

from tieline_common.recent import remember
from tieline_protocol.cursor import Cursor
from tieline_protocol.errors import BridgeError
from tieline_protocol.framing import Json

Place = tuple[str, str | None]
"""A chat and a thread. The chat is a channel's id, or `dm-` and the ids of the other people."""

_RESOLVED = re.compile(r"^✔ [ ✔]*")
_MOST_FOLLOWED = 500
_DEFAULT_TOPIC = "tieline"


def _bare(name: str) -> str:
    return _RESOLVED.sub("", name).lower()


class Topics:
    def __init__(self, file: Cursor, mentions: Cursor) -> None:
        self._mentions = mentions  # For each "chat/thread", the id of the latest mention of the bot.
        self._file = file  # For each "chat/thread", the channel and the name that it has now.
        self._index()

    def _index(self) -> None:
        self._keys = {(channel, _bare(name)): key for key, (channel, name) in self._file.items()}

    def _key(self, channel: int, name: str) -> str:
        if key := self._keys.get((channel, _bare(name))):
            return key
        key = f"{channel}/{_bare(name)}"
        while key in self._file:  # A renamed topic keeps its thread.
            key += "+"
        return key

    def place(self, channel: int, name: str) -> Place:
        chat, _, thread = self._key(channel, name).partition("/")
        return chat, thread

    def place_of(self, message: Json, me: int) -> Place:
        if message["type"] == "stream":
            return self.place(message["stream_id"], message["subject"])
        others = sorted(person["id"] for person in message["display_recipient"] if person["id"] != me)
        return "-".join(map(str, ["dm", *others])), None

    def follows(self, channel: int, name: str) -> bool:
        return (channel, _bare(name)) in self._keys

    def would_resolve(self, channel: int, name: str, new_name: str) -> bool:
        _, known_name = self._file[self._key(channel, name)]
        return bool(_RESOLVED.match(new_name)) and not _RESOLVED.match(known_name)

    def follow(self, channel: int, name: str, to: tuple[int, str] | None = None) -> None:
        """Remember the topic, or with `to` that it has moved there."""
        key, now = self._key(channel, name), list(to or (channel, name))
        if self._file.get(key) != now:
            remember(self._file, key, now, _MOST_FOLLOWED)
            self._file.save()
            self._index()

    def record_mention(self, channel: int, name: str, message_id: int) -> None:
        self.follow(channel, name)
        remember(self._mentions, self._key(channel, name), message_id, _MOST_FOLLOWED)
        self._mentions.save()

    def get_latest_mention(self, chat: str, thread: str | None) -> int | None:
        return self._mentions.get(f"{chat}/{thread}")

    def address(self, chat: str, thread: str | None) -> Json:
        """The fields that send a message to this place."""
        if re.fullmatch(r"dm(-[0-9]+)+", chat):
            return {"type": "direct", "to": [int(person) for person in chat.split("-")[1:]]}
        if not re.fullmatch(r"[0-9]+", chat):
            raise BridgeError("refused", "a chat on Zulip is a channel's id, or dm- and a person's id")
        channel, name = self._file.get(f"{chat}/{thread}") or (int(chat), thread or _DEFAULT_TOPIC)
        return {"type": "stream", "to": channel, "topic": name}

"""The bot's notifications, used as a queue, and the events that they stand for."""

from api import Api, is_bot

from tieline_common import emoji, gaps, markdown, times
from tieline_common.failures import UNREADABLE, unless_refused
from tieline_common.settings import Allowlist
from tieline_protocol.errors import BridgeError
from tieline_protocol.events import Event, File, Gap, Message, Quote, Reaction
from tieline_protocol.framing import Json

DIRECT = "ROOM_KIND_DM"

_PAGE = 50
_ADDRESSED = {"directMentionReceived", "replyReceived"}
_HEARD = {*_ADDRESSED, "directMessageReceived", "followedThreadActivity"}
_REACTION = "reactionReceived"


class Notifications:
    def __init__(self, api: Api, me: Json, rooms: Allowlist) -> None:
        self._api, self._me, self._rooms = api, me, rooms
        self._is_crowded: dict[str, bool] = {}

    async def oldest(self) -> list[Json]:
        """The last page, since the list starts with the newest. Oldest first."""
        offset = 0
        while True:
            page = {"limit": _PAGE, "offset": offset}
            reply = await self._api.rpc("NotificationService/ListNotificationOccurrences", page=page)
            if reply.get("page", {}).get("hasMore"):
                offset = max(offset + 1, int(reply["page"]["totalCount"]) - _PAGE)
            elif offset and "occurrences" not in reply:  # The list shrank meanwhile.
                offset = 0
            else:
                return list(reversed(reply.get("occurrences", [])))

    async def dismiss(self, occurrences: list[Json]) -> None:
        """Being read would not do as the mark, since posting in a room marks what came before as read."""
        ids = [occurrence["id"] for occurrence in occurrences]
        await self._api.rpc("NotificationService/BatchDeleteNotificationOccurrences", notificationIds=ids)

    async def to_events(self, occurrences: list[Json]) -> list[Event]:
        signals = [
            (occurrence.get("actor", {}), kind, signal)
            for occurrence in occurrences
            for kind, signal in occurrence.get("signal", {}).items()
            if kind in (*_HEARD, _REACTION) and not is_bot(occurrence.get("actor", {}))
            if self._is_allowed(signal["message"]["room"])
        ]
        # One message may have several causes, such as a mention in a followed thread.
        addressed = {signal["message"]["eventId"] for _, kind, signal in signals if kind in _ADDRESSED}
        events: list[Event | None] = []
        seen = set()
        for actor, kind, signal in signals:
            target = signal["message"]
            room, event = target["room"], target["eventId"]
            if kind != _REACTION and event not in seen:
                seen.add(event)
                events.append(await self._event(room, event, event in addressed))
            elif signal.get("emoji") in emoji.STOP_SIGN_NAMES:
                thread = target.get("threadRootEventId")
                events.append(
                    Reaction(chat=room["id"], thread=thread, sender=actor.get("id", ""), emoji="🛑")
                )
        return list(filter(None, events))

    def _is_allowed(self, room: Json) -> bool:
        return room.get("kind") == DIRECT or room["id"] in self._rooms

    async def _event(self, room: Json, event: str, addressed: bool) -> Event | None:
        try:
            return await self._message(room, event, addressed)
        except BridgeError as refusal:
            if refusal.kind != "refused":
                raise
            return Gap(detail=f"The bot may not read a message in room {room['id']}. {refusal}")
        except UNREADABLE as error:  # Never dismissed, it would block all others.
            return gaps.unreadable("a message", error)

    async def _message(self, room: Json, event: str, addressed: bool) -> Message | None:
        post = await self._api.message(room["id"], event)
        if not post or post["actorId"] == self._me["id"]:
            return None
        body, is_direct = post.get("body", ""), room.get("kind") == DIRECT
        text, is_named = markdown.without_mention(body, markdown.at_name(self._me["login"]))
        # A direct message has no notification of its own for a mention.
        mentioned = addressed or (is_direct and is_named)
        context = []
        with unless_refused("a quoted message"):  # The bot may be allowed to read only what concerns it.
            if parent := post.get("inReplyTo") and await self._api.message(room["id"], post["inReplyTo"]):
                context.append(Quote(sender=parent["actorId"], text=parent.get("body", "")))
        if "updatedAt" in post:  # A moderator can edit anyone's message.
            text, context = "", [*context, Quote(sender="an edited message", text=text)]
        thread = post.get("threadRootEventId")
        if not thread and not is_direct:
            mode = (await self._api.room(room["id"])).get("threadingMode")
            thread = None if mode == "ROOM_THREADING_MODE_DISABLED" else event
        return Message(
            chat=room["id"],
            thread=thread,
            sender=post["actorId"],
            text=text,
            msg_id=event,
            reply_to=post.get("inReplyTo"),
            group=not is_direct or await self._has_onlookers(room["id"]),
            mentioned=mentioned,
            context=context,
            files=[
                File(
                    name=each.get("filename", ""),
                    mime=each.get("contentType", ""),
                    ref=f"{event}/{each['id']}",
                )
                for each in post.get("attachments", [])
            ],
            sent_at=times.seconds(post["createdAt"]),
            unsupported_content=None if text.strip() or "deletedAt" in post else "message",
        )

    async def _has_onlookers(self, room: str) -> bool:
        """A direct message has up to ten members, for good."""
        if room not in self._is_crowded:
            members = await self._api.rpc("RoomService/ListMembers", roomId=room)
            self._is_crowded[room] = int(members["page"]["totalCount"]) > 2
        return self._is_crowded[room]

"""A fake of Discord's REST API and gateway, with one server, intents, and sessions that can be resumed."""

import json
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from typing import NamedTuple
from urllib.parse import unquote

from tests.fakes.http import Response
from tests.fakes.platform import Fault, Place, Platform, Post
from tests.fakes.websocket import WebSockets

TOKEN = "FakeBotId.ForTestsOnly.not-a-real_token"
GUILD, CHANNEL, OTHER_CHANNEL, FORUM, BOT_ROLE = (f"90000000000000000{number}" for number in range(1, 6))
_REACTION = "/channels/{channel_id}/messages/{message_id}/reactions/{emoji_name}/@me"
ROUTES = {  # As the specification names them.
    "GET /users/@me": "get_my_user",
    "GET /users/@me/guilds": "list_my_guilds",
    "POST /users/@me/channels": "create_dm",
    "GET /gateway/bot": "get_bot_gateway",
    "GET /guilds/{guild_id}/channels": "list_guild_channels",
    "GET /guilds/{guild_id}/threads/active": "get_active_guild_threads",
    "GET /guilds/{guild_id}/roles": "list_guild_roles",
    "GET /channels/{channel_id}": "get_channel",
    "POST /channels/{channel_id}/typing": "trigger_typing_indicator",
    "GET /channels/{channel_id}/messages": "list_messages",
    "POST /channels/{channel_id}/messages": "create_message",
    "GET /channels/{channel_id}/messages/{message_id}": "get_message",
    "PATCH /channels/{channel_id}/messages/{message_id}": "update_message",
    "DELETE /channels/{channel_id}/messages/{message_id}": "delete_message",
    "POST /channels/{channel_id}/messages/{message_id}/threads": "create_thread_from_message",
    f"PUT {_REACTION}": "add_my_message_reaction",
    f"DELETE {_REACTION}": "delete_my_message_reaction",
    "POST /interactions/{interaction_id}/{interaction_token}/callback": "create_interaction_response",
}
_PATTERNS = {route: re.compile(re.sub(r"{\w+}", "([^/]+)", route)) for route in ROUTES}
_INTENTS = {
    "MESSAGE_CREATE": (9, 12),
    "MESSAGE_REACTION_ADD": (10, 13),
    "THREAD_UPDATE": (0, 0),
}  # Server, private.
_MESSAGE_CONTENT = 1 << 15
_PING = re.compile(r"@everyone|@here|<@[!&]?\d+>")


class Call(NamedTuple):
    route: str
    params: dict
    status: int
    reply: object


class Refusal(Exception):
    def __init__(self, status, code, message, **extra):
        self.response = Response({"code": code, "message": message, **extra}, status)


@dataclass
class Session:
    intents: int
    peer: object
    events: list = field(default_factory=list)


def _require(condition, status=400, code=50035, message="Invalid Form Body", **extra):
    if not condition:
        raise Refusal(status, code, message, **extra)


class FakeDiscord(Platform):
    owner, stranger, bot, other_bot = (f"80000000000000000{number}" for number in range(1, 5))
    secrets = (TOKEN,)
    lacks = frozenset({"find", "menu"})
    retry_after = 7.25

    def __init__(self, tls=None):
        self.calls = []
        self.channels = {}
        self.sessions = {}
        self.identifies = self.resumes = self.heartbeats = 0
        self.sessions_left = 1000
        self.heartbeat_interval = 41250
        self.answers_heartbeats = True
        self.may_read_content = True
        self.forbidden = set()  # Channels that the bot can list, but not read or write.
        self.limited = []  # Operations whose next call gets 429.
        self.unanswered_clicks = set()
        self.pings = []
        self._posts, self._nonces, self._files = {}, {}, {}
        self._last_id = 0
        self._thread_ids = {}  # A `Place` is made before its first post gives the thread an id.
        self._places = {}
        for channel, kind in ((CHANNEL, 0), (OTHER_CHANNEL, 0), (FORUM, 15)):
            self._add_channel(
                channel, kind, Place(channel, group=True), guild_id=GUILD, name="work", position=0
            )
        super().__init__(tls)
        self.sockets = WebSockets(self.http, self.changed, self._greet, self._hear)
        self.gateway_url = f"ws{self.http.url.removeprefix('http')}"

    def env(self):
        return {
            "DISCORD_BOT_TOKEN": TOKEN,
            "DISCORD_OWNER_ID": self.owner,
            "DISCORD_API_URL": f"{self.http.url}/api/v10",
        }

    def is_listening(self):
        return any(session.peer in self.sockets.listening for session in self.sessions.values())

    def private_chat(self, person):
        if (chat := f"7{person[1:]}") not in self.channels:
            self._add_channel(chat, 1, Place(chat), recipients=[self.user(person)])
        return Place(chat)

    def new_thread(self, chat=CHANNEL):
        return Place(chat, f"thread-{next(self.ids)}", group=True)

    def thread_elsewhere(self):
        return self.new_thread(OTHER_CHANNEL)

    def revoke(self):
        with self.changed:
            super().revoke()
            self.sockets.close_all(4004, "Authentication failed.")

    def user(self, person):
        names = {self.owner: "olive", self.bot: "tieline", self.other_bot: "robot"}
        user = {"id": person, "username": names.get(person, "sam"), "discriminator": "0", "flags": 0}
        user |= {"public_flags": 0, "avatar": None, "global_name": None, "primary_guild": None}
        return user | ({"bot": True} if person in (self.bot, self.other_bot) else {})

    # What people do.

    def publish(self, post, mention, **fields):
        """`fields` go into Discord's message as they are."""
        post.id, place = self._snowflake(), post.place
        is_first = place.thread and self._thread_ids.setdefault(place, post.id) == post.id
        is_outside = not place.thread or (is_first and place.chat != FORUM)
        channel = place.chat if is_outside else self._start_thread(place, "A thread")["id"]
        content = f"<@{self.bot}> {post.text}" if mention else post.text
        self._announce(post, channel, content=content, mentions=[self.user(self.bot)] * mention, **fields)

    def build_reply_details(self, parent):
        reference = {"type": 0, "message_id": parent.id, "channel_id": parent.raw["channel_id"]}
        return {"type": 19, "message_reference": reference, "referenced_message": parent.raw}

    def publish_again(self, post):
        self.dispatch("MESSAGE_CREATE", post.raw)

    def publish_click(self, post, value, sender):
        self.unanswered_clicks.add(click := self._snowflake())
        who = {"user": self.user(sender)}
        data = {"id": click, "type": 3, "token": f"t{click}", "channel_id": post.raw["channel_id"]}
        data |= {"data": {"custom_id": value, "component_type": 2}, "message": post.raw}
        self.dispatch("INTERACTION_CREATE", data | ({"member": who} if post.place.group else who))

    def publish_stop_sign(self, post, sender):
        data = {"user_id": sender, "channel_id": post.raw["channel_id"], "message_id": post.id}
        self.dispatch("MESSAGE_REACTION_ADD", data | {"emoji": {"id": None, "name": "🛑"}})

    def publish_closed(self, place):
        (thread := self.channels[self._thread_ids[place]])["thread_metadata"]["archived"] = True
        self.dispatch("THREAD_UPDATE", thread)

    def delete_thread(self, root):
        with self.changed:
            root.deleted = True
            self.channels.pop(root.id, None)

    # The gateway.

    def dispatch(self, name, data):
        with self.changed:
            guild = self.channels[data.get("channel_id") or data["id"]].get("guild_id")
            data = json.loads(json.dumps(data)) | ({"guild_id": guild} if guild else {})
            for session in self.sessions.values():
                if name not in _INTENTS or session.intents >> _INTENTS[name][not guild] & 1:
                    is_blank = guild and data.get("mentions") == [] and not session.intents & _MESSAGE_CONTENT
                    self._emit(session, name, data | ({"content": ""} if is_blank else {}))

    def forget_sessions(self):
        """As Discord does a few minutes after a connection ends."""
        with self.changed:
            self.sessions.clear()

    def _emit(self, session, name, data):
        session.events.append(frame := {"op": 0, "t": name, "s": len(session.events) + 1, "d": data})
        session.peer.send(frame)

    def _greet(self, peer):
        if peer.request.params() != {"v": "10", "encoding": "json"}:
            return Response({}, 400)
        return peer.send({"op": 10, "d": {"heartbeat_interval": self.heartbeat_interval}})

    def _hear(self, peer, frame):
        match frame:
            case {"op": 1, "d": int() | None}:
                self.heartbeats += 1
                if self.answers_heartbeats:
                    peer.send({"op": 11})
            case {"op": 2 | 6, "d": {"token": token}} if token != TOKEN or self.revoked:
                peer.close(4004, "Authentication failed.")
            case {
                "op": 2,
                "d": {"intents": int(intents), "properties": {"os": _, "browser": _, "device": _}},
            }:
                self._identify(peer, intents)
            case {"op": 6, "d": {"session_id": str(session_id), "seq": int(seq)}}:
                self._resume(peer, self.sessions.get(session_id), seq)
            case _:
                peer.close(4002, "Decode error")

    def _identify(self, peer, intents):
        self.identifies += 1
        self.sessions_left -= 1
        if intents & _MESSAGE_CONTENT and not self.may_read_content:
            return peer.close(4014, "Disallowed intent(s).")
        session = self.sessions[session_id := f"session-{next(self.ids)}"] = Session(intents, peer)
        ready = {"v": 10, "user": self.user(self.bot), "guilds": [{"id": GUILD, "unavailable": True}]}
        ready |= {"session_id": session_id, "resume_gateway_url": f"{self.gateway_url}/resume"}
        return self._emit(session, "READY", ready)

    def _resume(self, peer, session, seq):
        if not session or not peer.request.path.startswith("/resume"):
            return peer.send({"op": 9, "d": False})
        if seq > len(session.events):
            return peer.close(4007, "Invalid seq")
        self.resumes += 1
        session.peer = peer
        for frame in session.events[seq:]:
            peer.send(frame)
        return self._emit(session, "RESUMED", {})

    # The REST API.

    def refusal(self, fault, seconds=None):
        if fault is Fault.RATE_LIMIT:
            body = {"message": "You are being rate limited.", "retry_after": seconds or self.retry_after}
            return Response(body | {"global": False, "code": 0}, 429, {"Retry-After": 8})
        return Response(b"upstream connect error", 503)

    def handle(self, request):
        if request.path in self._files:
            self.downloads += 1
            assert "Authorization" not in request.headers, "the token went to the file server"
            return Response(self._files[request.path])
        line = f"{request.method} {request.path.removeprefix('/api/v10')}"
        [(route, match)] = [(each, match) for each in ROUTES if (match := _PATTERNS[each].fullmatch(line))]
        if not request.headers.get("User-Agent", "").startswith("DiscordBot ("):
            return Response(b"error code: 1010", 403)
        if request.headers.get("Authorization") != f"Bot {TOKEN}" or self.revoked:
            return Refusal(401, 0, "401: Unauthorized").response
        if ROUTES[route] in self.limited:
            self.limited.remove(ROUTES[route])
            return self.refusal(Fault.RATE_LIMIT, 0.05)
        if ROUTES[route] == "create_message":
            return self.attempt_send(lambda: self._call(route, match, request.params()))
        return self._call(route, match, request.params())

    def _call(self, route, match, params):
        upload = {"upload": params.pop("files[0]")} if "files[0]" in params else {}
        params = json.loads(params["payload_json"]) if "payload_json" in params else params
        try:
            if "{channel_id}" in route:
                _require(match[1] in self.channels, 404, 10003, "Unknown Channel")
                _require(match[1] not in self.forbidden, 403, 50001, "Missing Access")
            reply = getattr(self, ROUTES[route])(*map(unquote, match.groups()), **params, **upload)
            status = 204 if reply is None else 201 if route.endswith("/threads") else 200
            response = Response(b"" if reply is None else json.loads(json.dumps(reply)), status)
        except Refusal as refusal:
            response = refusal.response
        self.calls.append(Call(route, params, response.status, response.body))
        return response

    def get_my_user(self):
        return self.user(self.bot) | {"mfa_enabled": True, "locale": "en-US"}

    def list_my_guilds(self):
        guild = {"id": GUILD, "name": "Work", "icon": None, "banner": None, "owner": False}
        return [guild | {"permissions": "309237746752", "features": []}]

    def create_dm(self, recipient_id):
        _require(recipient_id in (self.owner, self.stranger), 400, 50033, "Invalid Recipient(s)")
        return self.channels[self.private_chat(recipient_id).chat]

    def get_bot_gateway(self):
        limit = {
            "total": 1000,
            "remaining": self.sessions_left,
            "reset_after": 3_600_000,
            "max_concurrency": 1,
        }
        return {"url": self.gateway_url, "shards": 1, "session_start_limit": limit}

    def list_guild_channels(self, guild):
        return [channel for channel in self.channels.values() if "position" in channel]

    def get_active_guild_threads(self, guild):
        threads = [channel for channel in self.channels.values() if channel["type"] == 11]
        active = [thread for thread in threads if not thread["thread_metadata"]["archived"]]
        return {"threads": active, "members": [], "has_more": False}

    def list_guild_roles(self, guild):
        role = {"id": BOT_ROLE, "name": "tieline", "permissions": "0", "position": 1, "color": 0, "flags": 0}
        role |= {"colors": {"primary_color": 0, "secondary_color": None, "tertiary_color": None}}
        role |= {"hoist": False, "managed": True, "mentionable": False, "icon": None, "unicode_emoji": None}
        return [role | {"tags": {"bot_id": self.bot}}]

    def get_channel(self, channel):
        return self.channels[channel]

    def trigger_typing_indicator(self, channel):
        return None

    def list_messages(self, channel, limit=50, after=None, before=None):
        _require(1 <= int(limit) <= 100 and not (after and before))
        _require(channel != FORUM, 400, 50024, "Cannot execute action on this channel type")
        posts = [
            post for post in self._posts.values() if post.raw["channel_id"] == channel and not post.deleted
        ]
        chosen = [post.raw for post in posts if int(after or 0) < int(post.id) < int(before or 1 << 63)]
        return (chosen[: int(limit)] if after else chosen[-int(limit) :])[::-1]

    def get_message(self, channel, message):
        return self._find(channel, message).raw

    def create_message(self, channel, nonce=None, enforce_nonce=False, flags=0, upload=None, **fields):
        _require(len(nonce or "") <= 25)
        _require(channel != FORUM, 400, 50008, "Cannot send messages in a non-text channel")
        if enforce_nonce and nonce in self._nonces:
            return self._nonces[nonce].raw
        _require(upload or fields.get("content", "").strip(), 400, 50006, "Cannot send an empty message")
        _require(not upload or len(upload.content) <= 10 << 20, 413, 40005, "Request entity too large")
        post = Post(self._snowflake(), self._places[channel], self.bot, "", silent=bool(flags & 4096))
        post.files = {upload.name: upload.content} if upload else {}
        self._announce(post, channel, flags=flags, **self._fill(post, **fields))
        self._nonces[nonce] = self.record(post)
        return post.raw

    def update_message(self, channel, message, flags=0, **fields):
        post = self._find(channel, message, changing=True)
        _require(post.sender == self.bot, 403, 50005, "Cannot edit a message authored by another user")
        earlier = post.text
        post.raw |= self._fill(post, **fields)
        post.earlier.append(earlier)
        return post.raw

    def delete_message(self, channel, message):
        self._find(channel, message).deleted = True

    def create_thread_from_message(self, channel, message, name, auto_archive_duration=1440):
        post = self._find(channel, message)
        _require(1 <= len(name) <= 100 and auto_archive_duration in (60, 1440, 4320, 10080))
        _require(
            self.channels[channel]["type"] == 0, 400, 50024, "Cannot execute action on this channel type"
        )
        _require(
            message not in self.channels, 400, 160004, "A thread has already been created for this message"
        )
        place = Place(channel, post.place.thread or message, group=True)
        self._thread_ids[place] = message
        return self._start_thread(place, name)

    def add_my_message_reaction(self, channel, message, emoji):
        _require(not emoji.isascii(), 400, 10014, "Unknown Emoji")
        if emoji not in (post := self._find(channel, message, changing=True)).reactions:
            post.reactions.append(emoji)

    def delete_my_message_reaction(self, channel, message, emoji):
        if emoji in (post := self._find(channel, message, changing=True)).reactions:
            post.reactions.remove(emoji)

    def create_interaction_response(self, click, token, type):
        _require(click in self.unanswered_clicks and token == f"t{click}", 404, 10062, "Unknown interaction")
        self.unanswered_clicks.remove(click)

    # The server.

    def _snowflake(self):
        self._last_id = max(self._last_id + 1, (int(self.now() * 1000) - 1_420_070_400_000 << 22) + 1)
        return str(self._last_id)

    def _add_channel(self, channel, kind, place, **fields):
        self._places[channel] = place
        self.channels[channel] = {"id": channel, "type": kind, "flags": 0, "last_message_id": None, **fields}

    def _start_thread(self, place, name):
        if (thread := self._thread_ids[place]) not in self.channels:
            state = {
                "archived": False,
                "locked": False,
                "archive_timestamp": None,
                "auto_archive_duration": 1440,
            }
            counts = {"message_count": 0, "member_count": 1, "total_message_sent": 0}
            details = {"guild_id": GUILD, "parent_id": place.chat, "owner_id": self.owner, "name": name}
            self._add_channel(thread, 11, place, thread_metadata=state, **details, **counts)
        return self.channels[thread]

    def _announce(self, post, channel, **fields):
        post.raw = {
            "id": post.id,
            "channel_id": channel,
            "type": 0,
            "author": self.user(post.sender),
            "flags": 0,
        }
        post.raw |= {
            "timestamp": datetime.fromtimestamp(self.now(), UTC).isoformat(),
            "edited_timestamp": None,
        }
        post.raw |= {key: [] for key in ("mentions", "mention_roles", "embeds", "components")}
        post.raw |= dict.fromkeys(("pinned", "mention_everyone", "tts"), False)
        post.raw |= {"attachments": [self._store(*file) for file in post.files.items()]} | fields
        self._posts[post.id] = post
        self.channels[channel]["last_message_id"] = post.id
        self.channels[channel].get("thread_metadata", {})["archived"] = False
        self.dispatch("MESSAGE_CREATE", post.raw)

    def _store(self, name, content):
        self._files[path := f"/attachments/{(file_id := self._snowflake())}"] = content
        url = f"{self.http.url}{path}?ex=1&hm=2"
        return {"id": file_id, "filename": name, "size": len(content), "url": url, "proxy_url": url}

    def _find(self, channel, message, changing=False):
        post = self._posts.get(message)
        _require(
            post and post.raw["channel_id"] == channel and not post.deleted, 404, 10008, "Unknown Message"
        )
        is_archived = self.channels[channel].get("thread_metadata", {}).get("archived")
        _require(not (changing and is_archived), 400, 50083, "Thread is archived")
        return post

    def _fill(self, post, content="", components=None, allowed_mentions=None):
        too_long = {
            "content": {"_errors": [{"code": "BASE_TYPE_MAX_LENGTH", "message": "Must be 2000 or fewer"}]}
        }
        _require(len(content) <= 2000, errors=too_long)
        fields = {"content": content}
        if components is not None:  # An edit that names none keeps the buttons.
            _require(len(components) <= 5 and all(1 <= len(row["components"]) <= 5 for row in components))
            buttons = [button for row in components for button in row["components"]]
            _require(all(len(each["label"]) <= 80 and 1 <= len(each["custom_id"]) <= 100 for each in buttons))
            post.options = {button["label"]: button["custom_id"] for button in buttons}
            fields["components"] = [
                row
                | {
                    "id": next(self.ids),
                    "components": [each | {"id": next(self.ids)} for each in row["components"]],
                }
                for row in components
            ]
        if allowed_mentions != {"parse": []}:
            self.pings += _PING.findall(content)
        post.text = re.sub(r"\\([^\w\s]|_)", r"\1", content)
        return fields

"""A fake of Slack's Web API and Socket Mode, for an app made from the bridge's own app manifest.

It grants that manifest's scopes, and sends the events that it subscribes to, and no others.
"""

import html
import inspect
import json
import re
from typing import NamedTuple

from tests.fakes.http import Response
from tests.fakes.platform import Fault, Place, Platform, Post
from tests.fakes.websocket import WebSockets
from tests.support.bridge_process import BRIDGES

BOT_TOKEN, APP_TOKEN = "xoxb-1-2-FakeBotTokenForTests", "xapp-1-A1-3-FakeAppTokenForTests"
TEAM, CHANNEL, PRIVATE_CHANNEL = "T0TEAM001", "C0GENERAL", "C0PRIVATE"
APP = json.loads((BRIDGES / "slack" / "app-manifest.json").read_text())
SCOPES = {  # `{}` is the kind of the conversation.
    "chat.postMessage": "chat:write",
    "chat.update": "chat:write",
    "chat.delete": "chat:write",
    "conversations.history": "{}:history",
    "conversations.replies": "{}:history",
    "conversations.open": "im:write",
    "users.conversations": "{}:read",
    "reactions.add": "reactions:write",
    "reactions.remove": "reactions:write",
    "reactions.get": "reactions:read",
    "files.getUploadURLExternal": "files:write",
    "files.completeUploadExternal": "files:write",
    "files.info": "files:read",
}
_TYPES = {"im": "im", "public_channel": "channels", "private_channel": "groups", "mpim": "mpim"}
_SENDS = ("chat.postMessage", "files.completeUploadExternal")
_PING = re.compile(r"<!(?:channel|here|everyone|subteam\^\w+)[>|]|<@\w+[>|]")


class Call(NamedTuple):
    method: str
    params: dict
    is_json: bool
    reply: dict


class Refusal(Exception):
    def __init__(self, code, **extra):
        self.reply = {"ok": False, "error": code, **extra}


def _require(condition, code):
    if not condition:
        raise Refusal(code)


def _kind(chat):
    return "im" if chat.startswith("D") else "groups" if chat == PRIVATE_CHANNEL else "channels"


def _is_true(flag):
    return flag in (True, "1", "true")


class FakeSlack(Platform):
    owner, stranger, bot, other_bot = "U0OWNER01", "U0STRANGE", "U0TIELINE", "U0ROBOT01"
    secrets = (BOT_TOKEN, APP_TOKEN)
    lacks = frozenset({"key", "menu"})

    def __init__(self, tls=None):
        self.calls = []
        self.scopes = set(APP["oauth_config"]["scopes"]["bot"])
        self.subscriptions = set(APP["settings"]["event_subscriptions"]["bot_events"])
        self.unacknowledged = {}
        self.chats = {CHANNEL, PRIVATE_CHANNEL}
        self.archived = set()
        self.pings = []
        self.page_size = 1000
        self.limited = []  # Methods whose next call gets 429.
        self.files = {}
        self._contents = {}
        self._tickets = set()
        self._last_ts = 0
        self._posts = {}
        super().__init__(tls)
        self.sockets = WebSockets(self.http, self.changed, self._greet, self._hear)

    def env(self):
        return {
            "SLACK_BOT_TOKEN": BOT_TOKEN,
            "SLACK_APP_TOKEN": APP_TOKEN,
            "SLACK_OWNER_ID": self.owner,
            "SLACK_API_URL": f"{self.http.url}/api",
        }

    def is_listening(self):
        return bool(self.sockets.listening)

    def private_chat(self, person):
        self.chats.add(chat := f"D{person[1:]}")
        return Place(chat)

    def new_thread(self, chat=CHANNEL):
        return Place(chat, f"thread-{next(self.ids)}", group=True)  # Its first post gives it a `ts`.

    def thread_elsewhere(self):
        return self.new_thread(PRIVATE_CHANNEL)

    def revoke(self):
        with self.changed:
            super().revoke()
            self.push_event({"type": "tokens_revoked", "tokens": {"bot": [self.bot]}})

    # What people do.

    def publish(self, post, mention, markup=None, **fields):
        """`markup` is the text as Slack gives it. `fields` go into Slack's message as they are."""
        text = markup or html.escape(post.text, quote=False).replace("🚀", ":rocket:")
        message = {"text": f"<@{self.bot}> {text}" if mention else text}
        if "🚀" in post.text:
            section = {
                "type": "rich_text_section",
                "elements": [{"type": "emoji", "name": "rocket", "unicode": "1f680"}],
            }
            message["blocks"] = [{"type": "rich_text", "elements": [section]}]
        if post.files:
            message |= {"subtype": "file_share", "files": [self._store(*file) for file in post.files.items()]}
        self._announce(post, message | fields)
        if mention:
            self.push_event(self.event_of(post) | {"type": "app_mention"})

    def publish_again(self, post):
        self.push_event(self.event_of(post), retry_attempt=1, retry_reason="timeout")

    def publish_click(self, post, value, sender):
        [button] = [each for each in post.raw["blocks"][-1]["elements"] if each["value"] == value]
        payload = {
            "type": "block_actions",
            "team": {"id": TEAM},
            "user": {"id": sender, "team_id": TEAM},
            "channel": {"id": post.place.chat},
            "message": post.raw,
            "trigger_id": f"{next(self.ids)}.1.abc",
            "actions": [button | {"block_id": "b1", "action_ts": self._ts()}],
        }
        self.push("interactive", payload)

    def publish_stop_sign(self, post, sender):
        item = {"type": "message", "channel": post.place.chat, "ts": post.raw["ts"]}
        self.push_event(
            {"type": "reaction_added", "user": sender, "reaction": "octagonal_sign", "item": item}
        )

    def publish_closed(self, place):
        self.archived.add(place.chat)
        kind = "group" if place.chat == PRIVATE_CHANNEL else "channel"
        self.push_event({"type": f"{kind}_archive", "channel": place.chat, "user": self.owner})

    def delete_thread(self, root, has_event=True):
        with self.changed:
            root.deleted = True
            event = {"type": "message", "subtype": "message_deleted", "channel": root.place.chat}
            if has_event:
                self.push_event(event | {"ts": self._ts(), "deleted_ts": root.raw["ts"], "hidden": True})

    def slash(self, text, chat):
        [command] = APP["features"]["slash_commands"]
        payload = {"command": command["command"], "text": html.escape(text, quote=False), "team_id": TEAM}
        payload |= {"user_id": self.owner, "channel_id": chat, "trigger_id": f"{next(self.ids)}.1.abc"}
        self.push("slash_commands", payload)

    # Socket Mode.

    def event_of(self, post):
        kind = _kind(post.place.chat).removesuffix("s")
        return post.raw | {"channel": post.place.chat, "channel_type": kind, "event_ts": post.raw["ts"]}

    def push_event(self, event, **envelope):
        name = f"message.{_kind(event['channel'])}" if event["type"] == "message" else event["type"]
        if name in self.subscriptions:
            payload = {"type": "event_callback", "team_id": TEAM, "event_id": f"Ev{next(self.ids)}"}
            self.push("events_api", payload | {"event": event}, **{"retry_attempt": 0} | envelope)

    def push(self, kind, payload, **fields):
        """It goes to one connection alone, and with none it is lost."""
        with self.changed:
            envelope = {"envelope_id": f"env-{next(self.ids)}", "type": kind, "payload": payload, **fields}
            for peer in self.sockets.connected[-1:]:
                self.unacknowledged[envelope["envelope_id"]] = envelope
                peer.send(envelope)

    def disconnect(self, reason):
        with self.changed:
            for peer in self.sockets.connected:
                peer.send({"type": "disconnect", "reason": reason})

    def _greet(self, peer):
        if (ticket := peer.request.params().get("ticket")) not in self._tickets:
            return Response({}, 401)
        self._tickets.remove(ticket)
        return peer.send({"type": "hello", "num_connections": len(self.sockets.connected) + 1})

    def _hear(self, peer, frame):
        self.unacknowledged.pop(frame["envelope_id"], None)

    # The Web API.

    def refusal(self, fault):
        if fault is Fault.RATE_LIMIT:
            return Response({"ok": False, "error": "ratelimited"}, 429, {"Retry-After": self.retry_after})
        return Response({"ok": False, "error": "internal_error"})

    def handle(self, request):
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        area, _, name = request.path[1:].partition("/")
        if area == "upload":
            is_whole = len(request.body) == self.files[name]["size"]
            self._contents[name] = request.body
            return Response(b"OK", 200 if is_whole and request.method == "POST" else 400)
        if area == "files-pri":
            self.downloads += 1
            return Response(self._contents[name]) if token == BOT_TOKEN else Response(b"", 302)
        if name in self.limited:
            self.limited.remove(name)
            return Response({"ok": False, "error": "ratelimited"}, 429, {"Retry-After": 1})
        if name in _SENDS and not self.revoked:
            return self.attempt_send(lambda: self._call(name, token, request))
        return self._call(name, token, request)

    def _call(self, name, token, request):
        params = request.params()
        try:
            _require(method := getattr(self, "api_" + name.replace(".", "_"), None), "unknown_method")
            _require(token in self.secrets, "invalid_auth")
            _require(not self.revoked, "token_revoked")
            _require((token == APP_TOKEN) == name.startswith("apps."), "not_allowed_token_type")
            chat = params.get("channel") or params.get("channel_id")
            _require(chat is None or chat in self.chats, "channel_not_found")
            _require(chat not in self.archived or name.startswith("conversations."), "is_archived")
            if name in SCOPES:
                self._need(SCOPES[name].format(_kind(chat or "D")))
            try:
                inspect.signature(method).bind(**params)
            except TypeError:
                raise Refusal("invalid_arguments") from None
            reply = {"ok": True, **method(**params)}
        except Refusal as refusal:
            reply = refusal.reply
        is_json = request.headers.get_content_type() == "application/json"
        self.calls.append(Call(name, params, is_json, json.loads(json.dumps(reply))))
        return Response(reply)

    def _need(self, scope):
        if scope not in self.scopes:
            raise Refusal("missing_scope", needed=scope)

    def api_auth_test(self):
        return {"user_id": self.bot, "team_id": TEAM, "bot_id": f"B{self.bot[1:]}", "user": "tieline"}

    def api_apps_connections_open(self):
        self._tickets.add(ticket := f"ticket-{next(self.ids)}")
        return {"url": f"ws{self.http.url.removeprefix('http')}/link/?ticket={ticket}"}

    def api_conversations_open(self, users):
        _require(users in (self.owner, self.stranger), "user_not_found")
        return {"channel": {"id": self.private_chat(users).chat}}

    def api_users_conversations(self, types="public_channel", exclude_archived=False, limit=100, cursor=0):
        for kind in (kinds := [_TYPES[each] for each in types.split(",")]):
            self._need(f"{kind}:read")
        chats = self.chats - self.archived if _is_true(exclude_archived) else self.chats
        listed = [
            {"id": chat, "is_im": _kind(chat) == "im"} for chat in sorted(chats) if _kind(chat) in kinds
        ]
        return self._page("channels", listed, limit, cursor)

    def api_conversations_history(self, channel, include_all_metadata=False, limit=100, cursor=0):
        posts = [post for post in self._in(channel) if post.raw.get("thread_ts") in (None, post.raw["ts"])]
        page = self._page("messages", self._shown(posts[::-1], include_all_metadata), limit, cursor)
        more = bool(page["response_metadata"]["next_cursor"])
        return page | {"has_more": more, "channel_actions_ts": None, "channel_actions_count": 0}

    def api_conversations_replies(
        self, channel, ts, oldest="0", latest="9", include_all_metadata=False, limit=1000, cursor=0
    ):
        first = self._find(channel, ts, "thread_not_found")
        replies = [
            post for post in self._in(channel) if post.raw.get("thread_ts") == ts and post is not first
        ]
        chosen = [post for post in replies if oldest < post.raw["ts"] < latest]
        page = self._page("messages", self._shown(chosen, include_all_metadata), limit, cursor)
        return page | {"messages": self._shown([first], include_all_metadata) + page["messages"]}

    def api_chat_postMessage(
        self,
        channel,
        text="",
        blocks=(),
        thread_ts=None,
        metadata=None,
        parse=None,
        mrkdwn=True,
        unfurl_links=True,
        unfurl_media=True,
    ):
        post = Post(str(next(self.ids)), self._place(channel, thread_ts), self.bot, "")
        self._fill(post, text, blocks)
        message = {"text": text, "blocks": blocks}
        if metadata and re.fullmatch(r"[\w-]+", metadata["event_type"]):
            message["metadata"] = metadata
        self._announce(post, message)
        self.record(post)
        return {"channel": channel, "ts": post.raw["ts"], "message": post.raw}

    def api_chat_update(self, channel, ts, text="", blocks=(), parse=None):
        post = self._find(channel, ts)
        _require(post.sender == self.bot, "cant_update_message")
        _require(len(text) <= 4000, "msg_too_long")
        earlier = post.text
        self._fill(post, text, blocks)
        post.earlier.append(earlier)
        post.raw |= {"text": text, "blocks": blocks}
        change = {"type": "message", "subtype": "message_changed", "channel": channel, "ts": self._ts()}
        self.push_event(change | {"message": post.raw})
        return {"channel": channel, "ts": ts, "text": text, "message": post.raw}

    def api_chat_delete(self, channel, ts):
        post = self._find(channel, ts)
        _require(post.sender == self.bot, "cant_delete_message")
        post.deleted = True
        return {"channel": channel, "ts": ts}

    def api_reactions_add(self, channel, timestamp, name):
        _require(re.fullmatch(r"[a-z0-9_+-]+", name), "invalid_name")
        _require(name not in (post := self._find(channel, timestamp)).reactions, "already_reacted")
        post.reactions.append(name)
        return {}

    def api_reactions_remove(self, channel, timestamp, name):
        _require(name in (post := self._find(channel, timestamp)).reactions, "no_reaction")
        post.reactions.remove(name)
        return {}

    def api_reactions_get(self, channel, timestamp):
        return {"type": "message", "channel": channel, "message": self._find(channel, timestamp).raw}

    def api_files_getUploadURLExternal(self, filename, length):
        _require(int(length) > 0, "missing_argument")
        file = self._store(filename, bytes(int(length)))
        del self._contents[file["id"]]
        return {"file_id": file["id"], "upload_url": f"{self.http.url}/upload/{file['id']}"}

    def api_files_completeUploadExternal(self, files, channel_id, thread_ts=None, initial_comment=""):
        ids = [file["id"] for file in json.loads(files)]
        _require(set(ids) <= self._contents.keys(), "file_not_found")
        self.pings += _PING.findall(initial_comment)
        post = Post(
            str(next(self.ids)), self._place(channel_id, thread_ts), self.bot, html.unescape(initial_comment)
        )
        post.files = {self.files[each]["name"]: self._contents[each] for each in ids}
        self._announce(post, {"text": initial_comment, "files": [self.files[each] for each in ids]})
        self.record(post)
        return {"files": json.loads(files)}

    def api_files_info(self, file):
        _require(file in self.files, "file_not_found")
        return {"file": self.files[file]}

    # The workspace.

    def _ts(self):
        self._last_ts = max(self._last_ts + 1, int(self.now() * 10**6))
        return f"{self._last_ts // 10**6}.{self._last_ts % 10**6:06}"

    def _announce(self, post, message):
        post.raw = {"type": "message", "user": post.sender, "ts": self._ts()} | message
        if post.sender in (self.bot, self.other_bot):
            post.raw["bot_id"] = f"B{post.sender[1:]}"
        self._posts[post.place.chat, post.raw["ts"]] = post
        if post.place.thread and (first := self._posts.setdefault(post.place, post)) is not post:
            post.raw["thread_ts"] = first.raw["thread_ts"] = first.raw["ts"]
            first.raw["latest_reply"] = post.raw["ts"]
        self.push_event(self.event_of(post))

    def reply_place(self, post):
        """The thread under any post, such as one in a private chat."""
        return self._place(post.place.chat, post.raw["ts"])

    def _place(self, chat, thread_ts):
        root = self._posts.get((chat, thread_ts))
        if not root or root.deleted:  # Slack ignores such a `thread_ts`, and posts in the channel itself.
            return Place(chat, group=_kind(chat) != "im")
        _require(root.raw.get("thread_ts", thread_ts) == thread_ts, "cannot_reply_to_message")
        place = Place(chat, root.place.thread or thread_ts, root.place.group)
        self._posts.setdefault(place, root)
        return place

    def _find(self, chat, ts, complaint="message_not_found"):
        _require((post := self._posts.get((chat, ts))) and not post.deleted, complaint)
        return post

    def _in(self, chat):
        return [post for post in self.ledger if post.place.chat == chat and not post.deleted]

    def _shown(self, posts, include_all_metadata):
        hidden = () if _is_true(include_all_metadata) else ("metadata",)
        return [{key: value for key, value in post.raw.items() if key not in hidden} for post in posts]

    def _page(self, name, items, limit, cursor):
        end = int(cursor) + min(int(limit), self.page_size)
        following = str(end) if end < len(items) else ""
        return {name: items[int(cursor) : end], "response_metadata": {"next_cursor": following}}

    def _store(self, name, content):
        file_id = f"F{next(self.ids):08}"
        self._contents[file_id] = content
        self.files[file_id] = {"id": file_id, "name": name, "size": len(content), "mimetype": "text/plain"}
        self.files[file_id]["url_private_download"] = f"{self.http.url}/files-pri/{file_id}"
        return self.files[file_id]

    def _fill(self, post, text, blocks):
        shown, options, parsed = "", {}, text
        for block in blocks:
            match block:
                case {"type": "markdown", "text": str(markdown)} if markdown:
                    shown, parsed = shown + markdown, parsed + markdown
                case {"type": "rich_text", "elements": [{"type": "rich_text_section", "elements": runs}]}:
                    _require(all(run["type"] == "text" and run["text"] for run in runs), "invalid_blocks")
                    shown += "".join(run["text"] for run in runs)
                case {"type": "actions", "elements": buttons}:
                    options = {button["text"]["text"]: button["value"] for button in buttons}
                    _require(
                        0 < len({each["action_id"] for each in buttons}) == len(buttons) <= 25,
                        "invalid_blocks",
                    )
                    _require(all(0 < len(label) <= 75 for label in options), "invalid_blocks")
                case _:
                    raise Refusal("invalid_blocks")
        _require(shown or text, "no_text")
        _require(len(shown) <= 12_000, "msg_blocks_too_long")
        self.pings += _PING.findall(parsed)
        post.text, post.options = shown or html.unescape(text), options

"""A Zulip server, as far as a generic bot sees it: REST, and event queues that expire.

The rules follow the server's source: zerver/views/{events_register,message_fetch,reactions,typing,upload}.py
and zerver/lib/{exceptions,widget}.py. As there, long text is cut without an error, and `msg` is translated.
Moves follow zerver/actions/message_edit.py: to a user who loses access, the messages look deleted.
"""

import json
import os
import re
from base64 import b64encode
from urllib.parse import quote, unquote

from tests.fakes.http import Response
from tests.fakes.platform import Fault, Place, Platform, Post

EMAIL, KEY = "tieline-bot@zulip.example.org", "gjA04ZYcqXKalvYMA8OeXSfzUOLrtbZv"
EMOJI = {"eyes": "1f440", "check": "2705", "cross_mark": "274c", "stop_sign": "1f6d1"}
UPLOAD = re.compile(r"\n?\[([^\]]*)\]\((/user_uploads/[^)]*)\)")
NOTIFICATION_BOT = "5"
HEARTBEAT_SECONDS = 50
INACCESSIBLE_CHANNEL = "66"  # Private, and the bot is not subscribed.


class JsonableError(Exception):
    def __init__(self, code="BAD_REQUEST", status=400):
        self.response = Response({"result": "error", "msg": "Ungültige Anfrage", "code": code}, status)


def require(condition, *how):
    if not condition:
        raise JsonableError(*how)
    return condition


class Params(dict):
    def __missing__(self, name):
        raise JsonableError("REQUEST_VARIABLE_MISSING")

    def json(self, name, default=None):
        try:
            return json.loads(self[name]) if name in self or default is None else default
        except ValueError:
            raise JsonableError("INVALID_JSON") from None


class Queue:
    def __init__(self, kinds, apply_markdown):
        self.kinds, self.apply_markdown = kinds, apply_markdown
        self.events, self.next_id, self.pruned, self.poller = [], 0, -1, None

    def add(self, event):
        self.events.append(event | {"id": self.next_id})
        self.next_id += 1


class Zulip(Platform):
    owner, stranger, bot, other_bot = "11", "12", "20", "21"
    secrets = (KEY, b64encode(f"{EMAIL}:{KEY}".encode()).decode())
    lacks = frozenset({"key", "menu"})

    def __init__(self, tls=None):
        super().__init__(tls)
        self.names = {"11": "Olga", "12": "Sam", "20": "Tie (line)", "21": "CI", "5": "Notification Bot"}
        self.channels = {"7", "8"}
        self.stored, self.queues, self.uploads, self.links = {}, {}, {}, {}
        self.typing = set()
        self.realm = {
            "max_message_length": 10000,
            "max_topic_length": 60,
            "max_file_upload_size_mib": 1,
            "realm_allow_message_editing": True,
            "realm_message_content_edit_limit_seconds": 600,
        }
        self.may_delete = True

    def env(self):
        return {
            "ZULIP_ORGANIZATION_URL": self.http.url,
            "ZULIP_BOT_EMAIL": EMAIL,
            "ZULIP_API_KEY": KEY,
            "ZULIP_OWNER_ID": self.owner,
        }

    def close(self):
        self.expire_queues()
        super().close()

    # What people do.

    def private_chat(self, person):
        return Place(f"dm-{person}")

    def new_thread(self, chat="7"):
        return Place(chat, f"Topic {os.urandom(4).hex()} / Größe", group=True)

    def thread_elsewhere(self):
        return self.new_thread("8")

    def publish(self, post, mention, quote=""):
        links = [f"\n[{name}]({self.add_upload(name, data)})" for name, data in post.files.items()]
        self.store(post, quote + f"@**{self.names[self.bot]}** " * mention + post.text + "".join(links))

    def store(self, post, content):
        place = post.place
        post.raw = {
            "id": int(post.id),
            "sender_id": int(post.sender),
            "sender_full_name": self.names[post.sender],
            "sender_realm_str": "zulipinternal" if post.sender == NOTIFICATION_BOT else "example",
            "content": self.normalized(content),
            "timestamp": int(self.now()),
        }
        if place.chat in self.channels:
            post.raw |= {"type": "stream", "stream_id": int(place.chat), "subject": place.thread}
            post.raw["display_recipient"] = f"channel {place.chat}"
        else:
            people = [{"id": int(person)} for person in sorted({self.bot, *place.chat.split("-")[1:]})]
            post.raw |= {"type": "private", "subject": "", "display_recipient": people}
        self.stored[int(post.id)] = post
        self.publish_again(post)

    def normalized(self, content):
        content, limit = content.rstrip().lstrip("\n"), self.realm["max_message_length"]
        require(content and "\0" not in content)
        return content if len(content) <= limit else content[: limit - 20] + "\n[message truncated]"

    def shown(self, post, apply_markdown):
        return post.raw | ({"content": f"<p>{post.raw['content']}</p>"} if apply_markdown else {})

    def flags(self, post):
        live = re.sub(r"```.*?```|`.*?`", "", post.raw["content"], flags=re.DOTALL)
        name = self.names[self.bot]
        return ["mentioned"] if f"@**{name}**" in live or f"@**{name}|{self.bot}**" in live else []

    def build_reply_details(self, parent):
        link = f"{self.http.url}/#narrow/dm/{self.bot}-dm/near/{parent.id}"
        attribution = f"@_**{self.names[parent.sender]}|{parent.sender}** [said]({link}):"
        return {"quote": f"{attribution}\n````quote\n{parent.text}\n````\n"}

    def publish_again(self, post):
        for queue in self.queues.values():
            if "message" in queue.kinds:
                message = self.shown(post, queue.apply_markdown)
                queue.add({"type": "message", "message": message, "flags": self.flags(post)})

    def broadcast(self, kind, **fields):
        with self.changed:
            for queue in self.queues.values():
                if kind in queue.kinds:
                    queue.add({"type": kind, **fields})
            self.changed.notify_all()

    def publish_stop_sign(self, post, sender, name="stop_sign"):
        emoji = {"emoji_name": name, "emoji_code": EMOJI[name], "reaction_type": "unicode_emoji"}
        self.broadcast("reaction", op="add", user_id=int(sender), message_id=int(post.id), **emoji)

    def publish_closed(self, place):
        resolved = self.move(place, f"✔ {place.thread}")
        self.say("Olga has marked this topic as resolved.", sender=NOTIFICATION_BOT, place=resolved)

    def move(self, place, topic=None, chat=None, only=None):
        """Rename a topic, or move it to another channel. With `only`, move one post. Return its place."""
        new = Place(chat or place.chat, topic or place.thread, group=True)
        with self.changed:
            moved = [only] if only else [post for post in self.stored.values() if post.place == place]
            for post in moved:
                post.place = new
                post.raw |= {"subject": new.thread, "stream_id": int(new.chat)}
            event = {"stream_id": int(place.chat), "message_ids": [int(post.id) for post in moved]}
            if chat == INACCESSIBLE_CHANNEL:
                self.broadcast("delete_message", message_type="stream", topic=place.thread, **event)
            else:
                event |= {
                    "orig_subject": place.thread,
                    "propagate_mode": "change_one" if only else "change_all",
                }
                event |= ({"subject": topic} if topic else {}) | (
                    {"new_stream_id": int(chat)} if chat else {}
                )
                self.broadcast("update_message", **event)
        return new

    def is_visible(self, post):
        return not post.deleted and post.place.chat != INACCESSIBLE_CHANNEL

    def expire_queues(self):
        with self.changed:
            self.queues.clear()
            self.changed.notify_all()

    def add_upload(self, name, content):
        safe = re.sub(r"[^\w.-]", "", name.rpartition("/")[2].replace(" ", "-"))
        path = f"/user_uploads/2/ce/{os.urandom(12).hex()}/{safe}"
        self.uploads[path] = content
        return path

    # REST.

    def is_listening(self):
        return any(queue.poller for queue in self.queues.values())

    def refusal(self, fault):
        if fault is Fault.RATE_LIMIT:
            body = {
                "result": "error",
                "msg": "Zu viel",
                "code": "RATE_LIMIT_HIT",
                "retry-after": self.retry_after,
            }
            return Response(body, 429, {"Retry-After": self.retry_after})
        return Response(b"<html>502 Bad Gateway</html>", 502, {"Content-Type": "text/html"})

    def handle(self, request):
        if request.path in self.links:
            self.downloads += 1
            return Response(self.links[request.path])
        routes = {
            "GET /users/me": lambda params: {"user_id": int(self.bot), "full_name": self.names[self.bot]},
            r"GET /users/(\d+)": self.get_user,
            "POST /register": self.register,
            "GET /events": self.get_events,
            "GET /messages": self.get_messages,
            "POST /messages": lambda params: self.attempt_send(lambda: self.send_message(params)),
            r"GET /messages/(\d+)": lambda params, number: {"message": self.shown(self.post(number), True)},
            r"PATCH /messages/(\d+)": self.update_message,
            r"DELETE /messages/(\d+)": self.delete_message,
            r"POST /messages/(\d+)/reactions": self.add_reaction,
            r"DELETE /messages/(\d+)/reactions": self.remove_reaction,
            "POST /typing": self.set_typing,
            "POST /user_uploads": self.upload,
            "GET (/user_uploads/.+)": self.get_temporary_link,
        }
        try:
            for pattern, serve in routes.items():
                if found := re.fullmatch(
                    pattern.replace(" ", " /api/v1"), f"{request.method} {request.path}"
                ):
                    is_ours = request.headers["Authorization"] == f"Basic {self.secrets[1]}"
                    require(is_ours and not self.revoked, "INVALID_API_KEY", 401)
                    require(request.headers.get_content_type() != "application/json")
                    result = serve(Params(request.params()), *found.groups())
                    if isinstance(result, Response):
                        return result
                    return Response({"result": "success", "msg": ""} | (result or {}))
        except JsonableError as error:
            return error.response
        return Response(b"<html>Page not found</html>", 404, {"Content-Type": "text/html"})

    def post(self, number):
        post = self.stored.get(int(number))
        require(post and self.is_visible(post))
        return post

    def get_user(self, params, user):
        require(user in self.names and user != NOTIFICATION_BOT)
        return {"user": {"user_id": int(user), "is_bot": user in (self.bot, self.other_bot)}}

    def register(self, params):
        queue_id, kinds = os.urandom(16).hex(), params.json("event_types")
        self.queues[queue_id] = Queue(kinds, params.json("apply_markdown", False))
        state = self.realm if "realm" in params.json("fetch_event_types", kinds) else {}
        return {"queue_id": queue_id, "last_event_id": -1} | state

    def get_events(self, params):
        queue_id, last = params["queue_id"], params.json("last_event_id")
        queue = require(self.queues.get(queue_id), "BAD_EVENT_QUEUE_ID")
        require(queue.pruned <= last < queue.next_id)
        queue.events, queue.pruned = [event for event in queue.events if event["id"] > last], last
        queue.poller = poller = object()  # A queue serves one poll: a newer one ends the older.
        self.changed.notify_all()

        def is_over():
            return queue.events or queue.poller is not poller or queue_id not in self.queues or self.revoked

        if not params.json("dont_block", False) and not self.changed.wait_for(is_over, HEARTBEAT_SECONDS):
            queue.add({"type": "heartbeat"})
        if queue.poller is poller:
            queue.poller = None
        return {"events": list(queue.events)}

    def get_messages(self, params):
        tests = {
            "sender": lambda raw, operand: raw["sender_id"] == operand,
            "stream": lambda raw, operand: raw.get("stream_id") == operand,
            "topic": lambda raw, operand: raw["subject"].lower() == operand.lower(),
        }
        found = [post for post in self.stored.values() if self.is_visible(post)]
        for term in params.json("narrow", []):
            test = require(tests.get(term["operator"]), "BAD_NARROW")
            found = [post for post in found if test(post.raw, term["operand"])]
        anchor = 10**16 if params["anchor"] == "newest" else params.json("anchor")
        before, after, with_anchor = (
            params.json("num_before"),
            params.json("num_after"),
            params.json("include_anchor", True),
        )
        require(before + after <= 5000 and (with_anchor or not (before and after)))
        older = [post for post in found if int(post.id) < anchor]
        newer = [post for post in found if int(post.id) > anchor]
        at = [post for post in found if int(post.id) == anchor and with_anchor]
        page, apply_markdown = (
            older[::-1][:before][::-1] + at + newer[:after],
            params.json("apply_markdown", True),
        )
        messages = [self.shown(post, apply_markdown) | {"flags": self.flags(post)} for post in page]
        return {"messages": messages, "found_newest": len(newer) < after}

    def addressed(self, params, channel_field):
        if params["type"] == "direct":
            people = [str(person) for person in sorted(params.json("to"))]
            require(people and set(people) <= self.names.keys())
            return Place("-".join(["dm", *people]), group=len(people) > 1)
        require(params["type"] in ("stream", "channel"))
        require(params[channel_field] in self.channels, "STREAM_DOES_NOT_EXIST")
        topic = params["topic"].strip()
        return Place(params[channel_field], topic if len(topic) <= 60 else f"{topic[:57]}...", group=True)

    def send_message(self, params):
        place, content = self.addressed(params, "to"), self.normalized(params["content"])
        files = {name: self.uploads[path] for name, path in UPLOAD.findall(content) if path in self.uploads}
        post = Post(str(next(self.ids)), place, self.bot, content, files)
        self.store(post, content)
        post.raw["submessages"] = [{"msg_type": "widget"}] if content.split()[0] in ("/poll", "/todo") else []
        return {"id": int(self.record(post).id)}

    def own_fresh_post(self, number):
        post, limit = self.post(number), self.realm["realm_message_content_edit_limit_seconds"]
        require(post.sender == self.bot and (not limit or self.now() - post.raw["timestamp"] <= limit + 20))
        return post

    def update_message(self, params, number):
        post = self.own_fresh_post(number)
        require(self.realm["realm_allow_message_editing"] and not post.raw.get("submessages"))
        post.earlier.append(post.text)
        post.text = post.raw["content"] = self.normalized(params["content"])
        self.broadcast("update_message", message_id=int(number), content=post.text)

    def delete_message(self, params, number):
        require(self.may_delete)
        self.own_fresh_post(number).deleted = True

    def add_reaction(self, params, number):
        post, name = self.post(number), params["emoji_name"]
        require(name in EMOJI)
        require(name not in post.reactions, "REACTION_ALREADY_EXISTS")
        post.reactions.append(name)
        self.publish_stop_sign(post, self.bot, name)

    def remove_reaction(self, params, number):
        post, name = self.post(number), params["emoji_name"]
        require(name in post.reactions, "REACTION_DOES_NOT_EXIST")
        post.reactions.remove(name)

    def set_typing(self, params):
        change = require({"start": self.typing.add, "stop": self.typing.discard}.get(params["op"]))
        change(self.addressed(params, "stream_id"))

    def upload(self, params):
        require(len(params) == 1)
        [file] = params.values()
        require(len(file.content) <= self.realm["max_file_upload_size_mib"] << 20)
        return {"uri": self.add_upload(file.name, file.content)}

    def get_temporary_link(self, params, path):
        if (content := self.uploads.get(unquote(path))) is None:
            return Response(b"<p>File not found.</p>", 404, {"Content-Type": "text/html"})
        link = f"/user_uploads/temporary/{os.urandom(8).hex()}/{quote(unquote(path).rpartition('/')[2])}"
        self.links[link] = content
        return {"url": link}

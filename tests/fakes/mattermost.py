"""A Mattermost server: the REST API v4 and the reliable websocket, as far as a bot sees them.

The rules follow the server's source: api4/{post,channel,websocket}.go, app/post.go and
app/platform/{web_conn,websocket_router}.go. As there, a socket whose token is revoked stays open and deaf.
"""

import json
import os
import re
from collections import deque
from dataclasses import dataclass, field

from tests.fakes.http import Response
from tests.fakes.platform import Fault, Place, Platform, Post
from tests.fakes.websocket import WebSockets

TOKEN = "9xuqwrwgstrb3mzrxb83nb357a"
EMOJI = {"eyes", "white_check_mark", "x", "octagonal_sign", "tada"}
ID = "([a-z0-9]{26})"
DEAD_QUEUE = 128
SEND_QUEUE = 256
PENDING_SECONDS = 30


def new_id():
    return os.urandom(13).hex()


class AppError(Exception):
    def __init__(self, status, name):
        self.response = Response({"id": name, "message": "Das geht nicht.", "status_code": status}, status)


def require(condition, status=400, name="api.context.invalid_body_param.app_error"):
    if not condition:
        raise AppError(status, name)
    return condition


@dataclass(eq=False)
class Connection:
    """It outlives its socket, and gathers events until it is resumed or its queue is full."""

    peer: object
    id: str = field(default_factory=new_id)
    sequence: int = 0
    sent: deque = field(default_factory=lambda: deque(maxlen=DEAD_QUEUE))
    waiting: list = field(default_factory=list)

    def send(self, event):
        self.sent.append(event | {"seq": self.sequence})
        self.sequence += 1
        self.peer.send(self.sent[-1])


class Mattermost(Platform):
    owner, stranger, bot, other_bot = (letter * 26 for letter in "osbx")
    secrets = (TOKEN,)
    lacks = frozenset({"menu"})
    max_post_size = 16383
    max_file_size = 1 << 20

    def __init__(self, tls=None):
        super().__init__(tls)
        self.names = {self.owner: "olga", self.stranger: "sam", self.bot: "tie.line", self.other_bot: "ci"}
        self.clock = 0
        self.created = self.next_timestamp()
        self.channels, self.stored, self.files, self.pending, self.connections = {}, {}, {}, {}, {}
        self.resumes = 0
        self.town, self.elsewhere = self.add_channel("O"), self.add_channel("P")
        self.sockets = WebSockets(self.http, self.changed, self.greet, self.hear)

    def env(self):
        return {
            "MATTERMOST_BASE_URL": self.http.url,
            "MATTERMOST_BOT_TOKEN": TOKEN,
            "MATTERMOST_OWNER_ID": self.owner,
        }

    def simulate_network(self, seed, clock_offset=0.0):
        super().simulate_network(seed, clock_offset)
        self.clock = self.created = int(self.now() * 1000)  # The constructor read the clock with no offset.

    def next_timestamp(self):
        self.clock = max(self.clock + 1, int(self.now() * 1000))
        return self.clock

    def add_channel(self, kind, name=None):
        channel = {"id": new_id(), "type": kind, "name": name or new_id(), "last_post_at": 0, "delete_at": 0}
        self.channels[channel["id"]] = channel
        return channel["id"]

    # What people do.

    def private_chat(self, person):
        name = "__".join(sorted([person, self.bot]))
        known = [channel["id"] for channel in self.channels.values() if channel["name"] == name]
        return Place(known[0] if known else self.add_channel("D", name))

    def new_thread(self):
        return Place(self.town, new_id(), group=True)

    def thread_elsewhere(self):
        return Place(self.elsewhere, new_id(), group=True)

    def publish(self, post, mention, **fields):
        thread = post.place.thread
        post.id = thread if thread and thread not in self.stored else new_id()
        infos = [self.add_file(name.rpartition("/")[2], content) for name, content in post.files.items()]
        text = f"@{self.names[self.bot]} {post.text}" if mention else post.text
        root = thread if thread in self.stored else ""
        self.store(
            post, {"message": text, "root_id": root, "metadata": {"files": infos} if infos else {}} | fields
        )

    def store(self, post, fields):
        post.raw = {"id": post.id, "channel_id": post.place.chat, "user_id": post.sender, "type": ""}
        post.raw |= {"create_at": self.next_timestamp(), "delete_at": 0, "props": {}, "metadata": {}} | fields
        if post.sender in (self.bot, self.other_bot):
            post.raw["props"]["from_bot"] = "true"
        self.stored[post.id] = post
        self.channels[post.place.chat]["last_post_at"] = post.raw["create_at"]
        self.publish_again(post)

    def publish_again(self, post):
        kind = self.channels[post.place.chat]["type"]
        self.broadcast("posted", post.place.chat, post=json.dumps(post.raw), channel_type=kind)

    def publish_stop_sign(self, post, sender, name="octagonal_sign"):
        reaction = {
            "user_id": sender,
            "post_id": post.id,
            "emoji_name": name,
            "create_at": self.next_timestamp(),
        }
        self.broadcast("reaction_added", post.place.chat, reaction=json.dumps(reaction))

    def publish_closed(self, place):
        self.channels[place.chat]["delete_at"] = self.next_timestamp()
        self.broadcast("channel_deleted", "", channel_id=place.chat, delete_at=self.clock)

    def delete_thread(self, root):
        root.deleted = True

    def add_file(self, name, content):
        info = {"id": new_id(), "name": name, "size": len(content), "mime_type": "application/octet-stream"}
        self.files[info["id"]] = (name, content)
        return info

    # The websocket.

    def is_listening(self):
        return bool(self.sockets.listening)

    def is_authorized(self, request):
        return request.headers["Authorization"] == f"Bearer {TOKEN}" and not self.revoked

    def greet(self, peer):
        if peer.request.path != "/api/v4/websocket":
            return Response({}, 404)
        params = peer.request.params()
        if not self.is_authorized(peer.request) or (
            params.get("connection_id") and "sequence_number" not in params
        ):
            return peer.close()
        old = self.connections.get(params.get("connection_id"))
        if old and old.peer not in self.sockets.connected:  # One that still seems alive is not resumed.
            wanted = int(params["sequence_number"])
            missed = [event for event in old.sent if event["seq"] >= wanted]
            if len(missed) == old.sequence - wanted:
                old.peer, self.resumes = peer, self.resumes + 1
                for event in missed:
                    peer.send(event)
                while old.waiting:
                    old.send(old.waiting.pop(0))
                return None
        connection = Connection(peer)
        self.connections[connection.id] = connection
        return connection.send({"event": "hello", "data": {"connection_id": connection.id}, "broadcast": {}})

    def hear(self, peer, frame):
        is_fine = frame.get("action") == "ping" and frame.get("seq", 0) > 0 and not self.revoked
        peer.send({"status": "OK" if is_fine else "FAIL", "seq_reply": frame.get("seq")})

    def broadcast(self, name, chat, **data):
        event = {"event": name, "data": data, "broadcast": {"channel_id": chat}}
        for connection in [] if self.revoked else list(self.connections.values()):
            if connection.peer in self.sockets.connected:
                connection.send(event)
            elif len(connection.waiting) < SEND_QUEUE:
                connection.waiting.append(event)
            else:
                del self.connections[connection.id]

    # REST.

    def refusal(self, fault):
        if fault is Fault.RATE_LIMIT:
            return Response(b"limit exceeded\n", 429, {"Retry-After": self.retry_after})
        return AppError(500, "app.post.save.app_error").response

    def handle(self, request):
        if not request.path.startswith("/api/v4/"):
            return Response(
                b"<!doctype html><title>Mattermost</title>", headers={"Content-Type": "text/html"}
            )
        routes = {
            "GET /users/me": self.get_me,
            "GET /users/me/channels": self.get_channels,
            "POST /users/me/typing": self.typing,
            "POST /users/ids": self.get_users,
            "GET /config/client": self.get_config,
            "POST /channels/direct": self.create_direct,
            f"GET /channels/{ID}/posts": self.get_page,
            "POST /posts": lambda request: self.attempt_send(lambda: self.create_post(request)),
            f"GET /posts/{ID}": lambda request, post_id: self.post(post_id).raw,
            f"GET /posts/{ID}/thread": self.get_thread,
            f"PUT /posts/{ID}/patch": self.patch_post,
            f"DELETE /posts/{ID}": self.delete_post,
            "POST /reactions": self.add_reaction,
            rf"DELETE /users/{self.bot}/posts/{ID}/reactions/(\w+)": self.remove_reaction,
            "POST /files": self.upload,
            f"GET /files/{ID}": self.download,
        }
        try:
            require(self.is_authorized(request), 401, "api.context.session_expired.app_error")
            for pattern, serve in routes.items():
                if found := re.fullmatch(pattern, f"{request.method} {request.path.removeprefix('/api/v4')}"):
                    result = serve(request, *found.groups())
                    return result if isinstance(result, Response) else Response(result)
            raise AppError(404, "api.context.404.app_error")
        except AppError as error:
            return error.response

    def post(self, post_id):
        post = self.stored.get(post_id)
        require(post and not post.deleted, 404, "app.post.get.app_error")
        return post

    def own_post(self, post_id):
        require(self.post(post_id).sender == self.bot, 403, "api.context.permissions.app_error")
        return self.post(post_id)

    def channel(self, channel_id):
        return require(self.channels.get(channel_id), 403, "api.context.permissions.app_error")

    def get_me(self, request):
        return {"id": self.bot, "username": self.names[self.bot], "is_bot": True, "create_at": self.created}

    def get_users(self, request):
        return [{"id": user, "username": self.names[user]} for user in require(json.loads(request.body))]

    def get_config(self, request):
        require(request.params().get("format") == "old", 501, "api.config.client.old_format.app_error")
        return {"MaxPostSize": str(self.max_post_size), "MaxFileSize": str(self.max_file_size)}

    def get_channels(self, request):
        everything = request.params().get("include_deleted") == "true"
        return [channel for channel in self.channels.values() if everything or not channel["delete_at"]]

    def create_direct(self, request):
        people = json.loads(request.body)
        require(len(people) == 2 and self.bot in people and set(people) <= self.names.keys())
        return Response(self.channels[self.private_chat(*set(people) - {self.bot}).chat], 201)

    def typing(self, request):
        self.channel(request.params()["channel_id"])
        return {"status": "OK"}

    def listing(self, listed):
        roots = [self.stored[post.raw["root_id"]] for post in listed if post.raw["root_id"]]
        return {
            "order": [post.id for post in listed],
            "posts": {post.id: post.raw for post in listed + roots},
        }

    def newest_first(self):
        return [post for post in reversed(self.stored.values()) if not post.deleted]

    def get_page(self, request, chat):
        self.channel(chat)
        size = min(200, int(request.params().get("per_page", 60)))
        start = size * int(request.params().get("page", 0))
        return self.listing([post for post in self.newest_first() if post.place.chat == chat][start:][:size])

    def get_thread(self, request, post_id):
        root = self.post(post_id).raw["root_id"] or post_id
        return self.listing([post for post in self.newest_first() if root in (post.id, post.raw["root_id"])])

    def checked_message(self, fields):
        message = fields.get("message", "")
        require(len(message) <= self.max_post_size, 400, "model.post.is_valid.message_length.app_error")
        return message

    def create_post(self, request):
        fields = json.loads(request.body)
        channel, message = self.channel(fields.get("channel_id")), self.checked_message(fields)
        require(not channel["delete_at"], 400, "api.post.create_post.can_not_post_to_deleted.error")
        earlier, when = self.pending.get(fields.get("pending_post_id"), (None, 0))
        if earlier and self.now() - when < PENDING_SECONDS:
            return Response(earlier.raw, 201)
        if root := fields.setdefault("root_id", ""):
            parent = self.stored.get(root)
            is_root = parent and not parent.deleted and not parent.raw["root_id"]
            require(
                is_root and parent.place.chat == channel["id"], 400, "api.post.create_post.root_id.app_error"
            )
        place = Place(channel["id"], root or None, group=channel["type"] != "D")
        files = dict(require(self.files.get(file_id)) for file_id in fields.get("file_ids", ()))
        post = Post(
            new_id(), place, self.bot, message, files, silent=request.params().get("silent") == "true"
        )
        self.store(post, fields)
        if fields.get("pending_post_id"):
            self.pending[fields["pending_post_id"]] = (post, self.now())
        return Response(self.record(post).raw, 201)

    def patch_post(self, request, post_id):
        post, fields = self.own_post(post_id), json.loads(request.body)
        post.earlier.append(post.text)
        post.text = self.checked_message(fields)
        post.raw |= fields
        self.broadcast("post_edited", post.place.chat, post=json.dumps(post.raw))
        return post.raw

    def delete_post(self, request, post_id):
        post = self.own_post(post_id)
        post.deleted = True
        self.broadcast("post_deleted", post.place.chat, post=json.dumps(post.raw))
        return {"status": "OK"}

    def add_reaction(self, request):
        reaction = request.params()
        require(reaction["user_id"] == self.bot, 403, "api.reaction.save_reaction.user_id.app_error")
        post, name = self.post(reaction["post_id"]), reaction["emoji_name"]
        require(name in EMOJI, 404, "app.emoji.get_by_name.no_result")
        post.reactions = [*(other for other in post.reactions if other != name), name]
        self.publish_stop_sign(post, self.bot, name)
        return reaction

    def remove_reaction(self, request, post_id, name):
        post = self.post(post_id)
        post.reactions = [other for other in post.reactions if other != name]
        return {"status": "OK"}

    def upload(self, request):
        form = request.params()
        self.channel(form.get("channel_id"))
        file = require(form.get("files"))
        require(
            len(file.content) <= self.max_file_size, 413, "api.file.upload_file.too_large_detailed.app_error"
        )
        return Response({"file_infos": [self.add_file(file.name, file.content)], "client_ids": []}, 201)

    def download(self, request, file_id):
        self.downloads += 1
        return Response(require(self.files.get(file_id), 404, "app.file_info.get.app_error")[1])

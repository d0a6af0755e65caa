"""A Chatto 0.5 server, written from its .proto files and design records. See bridges/chatto/SKILL.md."""

import base64
import hashlib
from datetime import UTC, datetime

from tests.fakes.http import Response
from tests.fakes.platform import Fault, Place, Platform, Post
from tests.fakes.websocket import WebSockets

PREFIX = "/api/connect/chatto.api.v1."
DIRECT, CHANNEL = "ROOM_KIND_DM", "ROOM_KIND_CHANNEL"
CHUNK_BYTES = 4096
CAUGHT_UP, EVENT, CLOSE = b"\x42\x00", b"\x1a\x00", b"\x32\x00"
STATUS = {"unauthenticated": 401, "permission_denied": 403, "not_found": 404, "resource_exhausted": 429}
METHODS = {  # Each method's fields. Those with a ! are required.
    "ViewerService/GetViewer": "",
    "NotificationService/ListNotificationOccurrences": "page",
    "NotificationService/BatchDeleteNotificationOccurrences": "notificationIds!",
    "RoomDirectoryService/GetRoom": "roomId!",
    "RoomService/ListMembers": "roomId! search page",
    "RoomService/RefreshTypingIndicator": "roomId! threadRootEventId",
    "ThreadService/GetThreadEvents": "roomId! threadRootEventId! limit",
    "MessageService/GetMessage": "roomId! eventId!",
    "MessageService/CreateMessage": "roomId! body attachmentAssetIds threadRootEventId inReplyTo",
    "MessageService/UpdateMessage": "roomId! eventId! body",
    "MessageService/DeleteMessage": "roomId! eventId!",
    "MessageService/AddReaction": "roomId! messageEventId! emoji!",
    "MessageService/RemoveReaction": "roomId! messageEventId! emoji!",
    "AssetUploadService/CreateUpload": "roomId! filename! contentType size sha256!",
    "AssetUploadService/UploadChunk": "uploadId! offset content! chunkSha256!",
    "AssetUploadService/CompleteUpload": "uploadId!",
}


class ConnectError(Exception):
    pass


def require(condition, code, message):
    if not condition:
        raise ConnectError(code, message)


def proto_json(value):
    """Protobuf's JSON leaves out each field that has its default."""
    if isinstance(value, dict):
        return {key: proto_json(item) for key, item in value.items() if item or item == {}}
    return [proto_json(item) for item in value] if isinstance(value, list) else value


class FakeChatto(Platform):
    owner, stranger, bot, other_bot = (
        "Uowner000000001",
        "Ustranger000002",
        "Ubot00000000003",
        "Ubot00000000004",
    )
    token = "cht_BK_Ubot00000000003.0f1e2d3c4b5a69788796a5b4c3d2e1f0"
    secrets = (token,)
    lacks = frozenset({"key", "find", "menu"})

    def __init__(self, tls=None):
        super().__init__(tls)
        self.users = {
            self.owner: {"id": self.owner, "login": "pat"},
            self.stranger: {"id": self.stranger, "login": "sam"},
            self.bot: {"id": self.bot, "login": "tieline_bot", "bot": {"ownerUserId": self.owner}},
            self.other_bot: {"id": self.other_bot, "login": "other_bot", "bot": {"ownerUserId": self.owner}},
        }
        self.rooms, self.members, self.messages = {}, {}, {}
        self.general, self.random = self.add_room(CHANNEL), self.add_room(CHANNEL)
        self.occurrences = []  # Oldest first.
        self.followed = set()
        self.assets, self.uploads = {}, {}
        self.realtime_protocol = 4
        self.unreadable = set()  # Messages that the bot has no permission for.
        self.slowed = False
        self.sockets = WebSockets(self.http, self.changed, self._greet, self._subscribe)

    def env(self):
        return {"CHATTO_BASE_URL": self.http.url, "CHATTO_TOKEN": self.token, "CHATTO_OWNER_ID": self.owner}

    def new_id(self, letter):
        return f"{letter}{next(self.ids):014}"

    def add_room(self, kind, people=None, **settings):
        room = self.new_id("R")
        self.rooms[room] = {"id": room, "kind": kind, **settings}
        self.members[room] = {self.bot, *(people or self.users)}
        return room

    def private_chat(self, person):
        rooms = [room for room, members in self.members.items() if members == {self.bot, person}]
        return Place(rooms[0] if rooms else self.add_room(DIRECT, [person]))

    def new_thread(self):
        return Place(self.general, self.new_id("E"), group=True)

    def thread_elsewhere(self):
        return Place(self.random, self.new_id("E"), group=True)

    def is_listening(self):
        return any(peer.subscribed for peer in self.sockets.listening)

    def revoke(self):
        with self.changed:
            super().revoke()
            self.sockets.close_all()

    def publish(self, post, mention, **fields):
        attachments = []
        for name, content in post.files.items():
            self.assets[asset := self.new_id("A")] = content
            url = {"url": f"/assets/files/{asset}?access=signed"}
            attachments.append({"id": asset, "filename": name, "contentType": "text/plain", "assetUrl": url})
        self._store(
            post, f"@tieline_bot {post.text}" if mention else post.text, attachments=attachments, **fields
        )
        parent = self.messages.get(fields.get("inReplyTo"))
        in_thread, is_direct = "threadRootEventId" in post.raw, self.rooms[post.place.chat]["kind"] == DIRECT
        causes = {
            "directMessageReceived": is_direct and not in_thread,
            "followedThreadActivity": in_thread and post.place.thread in self.followed,
            "directMentionReceived": mention and not is_direct,
            "replyReceived": parent and parent.sender == self.bot,
        }
        post.causes = [cause for cause, holds in causes.items() if holds and post.sender != self.bot]
        if mention:
            self.followed.add(post.place.thread)
        self.publish_again(post)

    def build_reply_details(self, parent):
        return {"inReplyTo": parent.raw["id"]}

    def publish_again(self, post):
        for cause in post.causes:
            self.notify(cause, post, post.sender)

    def notify(self, cause, post, actor, **details):
        target = {"room": {key: self.rooms[post.place.chat][key] for key in ("id", "kind")}}
        target |= {"eventId": post.raw["id"], "threadRootEventId": post.raw.get("threadRootEventId")}
        signal = {cause: {"message": target, **details}}
        with self.changed:
            self.occurrences.append({"id": self.new_id("N"), "actor": self.users[actor], "signal": signal})
            for peer in self.sockets.connected:
                if peer.subscribed:
                    peer.send_binary(EVENT)

    def _format_time(self):
        fraction = "" if self.network.is_enabled else ".%f123"  # Protobuf omits a zero fraction.
        return datetime.fromtimestamp(self.now(), UTC).strftime(f"%Y-%m-%dT%H:%M:%S{fraction}Z")

    def _store(self, post, body, **fields):
        """The first post of a new `Place` is its thread's root."""
        thread = post.place.thread
        post.raw = {
            "roomId": post.place.chat,
            "actorId": post.sender,
            "createdAt": self._format_time(),
            "body": body,
        } | fields
        if thread in self.messages:
            post.raw |= {"id": self.new_id("E"), "threadRootEventId": thread}
        else:
            post.raw["id"] = thread or self.new_id("E")
        self.messages[post.raw["id"]] = post

    def _greet(self, peer):
        peer.subscribed = False
        return None if peer.request.path == "/api/realtime" else Response({}, 404)

    def _subscribe(self, peer, frame):
        token = self.token.encode()
        expected = bytes([1 << 3, self.realtime_protocol, 2 << 3 | 2, len(token), *token, 4 << 3, 1])
        peer.subscribed = frame == expected and not self.revoked
        peer.send_binary(CAUGHT_UP if peer.subscribed else CLOSE)
        if not peer.subscribed:
            peer.close()

    def refusal(self, fault):
        if fault is Fault.RATE_LIMIT:  # From a proxy. Chatto's own limit is slow mode.
            return Response(b"Too Many Requests", 429, {"Retry-After": self.retry_after})
        return Response({"code": "internal", "message": "internal server error"}, 500)

    def handle(self, request):
        if request.method == "GET":
            return self._download(request)
        if (method := request.path.removeprefix(PREFIX)) not in METHODS:
            return Response(b"404 page not found", 404)
        assert request.headers["Content-Type"] == "application/json"
        assert request.headers["Connect-Protocol-Version"] == "1"
        fields, known = request.params(), METHODS[method].split()
        assert fields.keys() <= {name.rstrip("!") for name in known}, f"{method} was given {list(fields)}"
        try:
            is_known = request.headers["Authorization"] == f"Bearer {self.token}" and not self.revoked
            require(is_known, "unauthenticated", "authentication required")
            for name in known:
                require(name[-1] != "!" or fields.get(name[:-1]), "invalid_argument", f"{name} is required")
            require(fields.get("roomId", self.general) in self.rooms, "not_found", "room not found")
            require(fields.get("eventId") not in self.unreadable, "permission_denied", "permission denied")
            reply = getattr(self, f"_{method.partition('/')[2]}")(**fields)
        except ConnectError as error:
            code, message = error.args
            return Response({"code": code, "message": message}, STATUS.get(code, 400))
        return reply if isinstance(reply, Response) else Response(proto_json(reply or {}))

    def _download(self, request):
        assert "Authorization" not in request.headers, "a signed address needs no key"
        asset = request.path.rpartition("/")[2]
        if request.path.startswith("/assets/") and request.params() == {"access": "signed"}:
            return Response(b"", 302, {"Location": f"{self.http.url}/bucket/{asset}"})
        self.downloads += 1
        return Response(self.assets[asset]) if request.path.startswith("/bucket/") else Response(b"", 403)

    def _find(self, room, event):
        post = self.messages.get(event)
        require(post and post.place.chat == room and not post.deleted, "not_found", "message not found")
        return post

    def _own(self, room, event):
        require((post := self._find(room, event)).sender == self.bot, "permission_denied", "not the author")
        return post

    def _GetViewer(self):
        return {"user": {"profile": self.users[self.bot]}}

    def _ListNotificationOccurrences(self, page):
        start, total = page["offset"], len(self.occurrences)
        end = start + (page["limit"] or 50)
        require(start >= 0 and 0 <= page["limit"] <= 500, "invalid_argument", "page")
        info = {"totalCount": total and str(total), "hasMore": end < total}
        return {"occurrences": self.occurrences[::-1][start:end], "page": info}

    def _BatchDeleteNotificationOccurrences(self, notificationIds):
        require(len(notificationIds) <= 100, "invalid_argument", "at most 100 ids")
        self.occurrences = [each for each in self.occurrences if each["id"] not in notificationIds]

    def _GetRoom(self, roomId):
        return {"room": {"room": self.rooms[roomId], "viewerState": {"isMember": True}}}

    def _ListMembers(self, roomId):
        return {
            "userIds": sorted(self.members[roomId]),
            "page": {"totalCount": str(len(self.members[roomId]))},
        }

    def _RefreshTypingIndicator(self, **_):
        return {}

    def _GetThreadEvents(self, roomId, threadRootEventId, limit=50):
        root = self._find(roomId, threadRootEventId)
        replies = [post for post in self.ledger if post.raw.get("threadRootEventId") == threadRootEventId]
        posts = [root, *replies[-limit:]]
        events = [
            {"id": p.raw["id"], "actorId": p.sender, "messagePosted": {"message": p.raw}} for p in posts
        ]
        users = {post.sender: self.users[post.sender] for post in posts}
        return {"page": {"events": events, "hasOlder": len(replies) > limit, "includes": {"users": users}}}

    def _GetMessage(self, roomId, eventId):
        return {"message": self._find(roomId, eventId).raw}

    def _CreateMessage(self, roomId, body="", attachmentAssetIds=(), threadRootEventId=None):
        room = self.rooms[roomId]
        require(body.strip() or attachmentAssetIds, "invalid_argument", "body or attachments required")
        require(len(body.encode()) <= 10_000, "invalid_argument", "message body exceeds maximum length")
        require(not self.slowed, "resource_exhausted", "slow mode is active")
        if threadRootEventId:
            root = self._find(roomId, threadRootEventId)
            require("threadRootEventId" not in root.raw, "invalid_argument", "not a root message")
            is_disabled = room.get("threadingMode") == "ROOM_THREADING_MODE_DISABLED"
            require(not is_disabled, "failed_precondition", "threads are disabled")

        def land():
            uploads = [self.uploads.pop(asset) for asset in attachmentAssetIds]
            files = {upload["filename"]: upload["content"] for upload in uploads}
            place = Place(roomId, threadRootEventId, group=len(self.members[roomId]) > 2)
            self._store(post := Post(str(next(self.ids)), place, self.bot, body, files), body)
            self.followed.add(threadRootEventId)
            return {"message": self.record(post).raw}

        return self.attempt_send(land)

    def _UpdateMessage(self, roomId, eventId, body):
        post = self._own(roomId, eventId)
        require(
            len(body) <= 10_000, "invalid_argument", "body: value length must be at most 10000 characters"
        )
        post.earlier.append(post.text)
        post.text = body
        post.raw |= {"body": body, "updatedAt": self._format_time()}
        return {"message": post.raw}

    def _DeleteMessage(self, roomId, eventId):
        if not (eventId in self.messages and self.messages[eventId].deleted):  # A repeat does nothing.
            self._own(roomId, eventId).deleted = True

    def _AddReaction(self, roomId, messageEventId, emoji):
        require(emoji.isascii() and ":" not in emoji, "invalid_argument", "not a reaction's name")
        post = self._find(roomId, messageEventId)
        post.reactions = list(dict.fromkeys([*post.reactions, emoji]))

    def _RemoveReaction(self, roomId, messageEventId, emoji):
        post = self._find(roomId, messageEventId)
        post.reactions = [each for each in post.reactions if each != emoji]

    def _CreateUpload(self, **about):
        self.uploads[upload := self.new_id("P")] = about | {"content": b""}
        return {"upload": {"uploadId": upload, "maxChunkSize": CHUNK_BYTES}}

    def _UploadChunk(self, uploadId, offset, content, chunkSha256):
        upload, chunk = self.uploads[uploadId], base64.b64decode(content)
        require(int(offset) == len(upload["content"]), "invalid_argument", "wrong offset")
        require(len(chunk) <= CHUNK_BYTES, "invalid_argument", "chunk too large")
        require(hashlib.sha256(chunk).hexdigest() == chunkSha256, "invalid_argument", "wrong digest")
        upload["content"] += chunk

    def _CompleteUpload(self, uploadId):
        self.uploads[asset := self.new_id("A")] = upload = self.uploads.pop(uploadId)
        arrived = (len(upload["content"]), hashlib.sha256(upload["content"]).hexdigest())
        require(arrived == (int(upload["size"]), upload["sha256"]), "invalid_argument", "incomplete upload")
        return {"upload": {"uploadId": uploadId, "assetId": asset}}

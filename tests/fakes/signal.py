"""Signal, as seen through signal-cli 0.14: written from its manual pages and its JSON classes.

The bridge runs signal_cli.py, which brings each request here and fetches each envelope from here.
"""

import base64
import os
import re
import shlex
import sys
import tempfile
import time
from collections import deque
from pathlib import Path

from tests.fakes.http import Drop, Response
from tests.fakes.platform import Fault, Place, Platform, Post

PLACEHOLDER = "\ufffc"
STYLE = re.compile(r"(\d+):(\d+):(BOLD|ITALIC|SPOILER|STRIKETHROUGH|MONOSPACE)")
_TARGET = {"recipient": list, "groupId": list}
PARAMS = {
    "version": {},
    "getUserStatus": {"recipient": list},
    "send": _TARGET | {"message": str, "textStyle": list, "attachment": list, "notifySelf": bool},
    "sendTyping": _TARGET | {"stop": bool},
    "sendReaction": _TARGET | {"emoji": str, "targetAuthor": str, "targetTimestamp": int},
}


class Failure(Exception):
    def __init__(self, code, message, response=None):
        self.error = {"code": code, "message": message, "data": response and {"response": response}}


def units(text):
    return len(text.encode("utf-16-le")) // 2


class FakeSignal(Platform):
    owner = "0a1b2c3d-0000-4000-8000-00000000000a"
    stranger = "0a1b2c3d-0000-4000-8000-00000000000b"
    bot = "0a1b2c3d-0000-4000-8000-00000000000c"
    number, owner_number = "+12025550100", "+12025550101"
    secrets = ()
    lacks = frozenset({"threads", "bots", "history", "key", "find", "read", "fetch", "menu"})

    def __init__(self, tls=None):
        super().__init__()
        self._folder = tempfile.TemporaryDirectory()
        self.config = Path(self._folder.name)
        self.attachments = self.config / "attachments"
        self.attachments.mkdir()
        (self.config / self.number).write_text(str(self.http.server_port))
        self.numbers = {self.bot: self.number, self.owner: self.owner_number}  # The stranger hides theirs.
        self.groups = set()
        self.queue = deque()  # What Signal holds, or signal-cli has yet to print.
        self.pids = []
        self.saves_attachments = True
        self.offline = False
        self.results = None  # Each recipient's fate in the next send.
        self._polls = 0
        self._clock = 0

    def close(self):
        super().close()
        self._folder.cleanup()

    def env(self):
        return {
            "SIGNAL_NUMBER": self.number,
            "SIGNAL_OWNER_ID": self.owner,
            "SIGNAL_CLI_CONFIG": str(self.config),
            "SIGNAL_CLI_COMMAND": shlex.join(
                [sys.executable, "-IS", str(Path(__file__).with_name("signal_cli.py"))]
            ),
        }

    def is_listening(self):
        return self._polls > 0

    def private_chat(self, person):
        return Place(person)

    def new_thread(self):
        self.groups.add(group := base64.b64encode(b"\xfb\xff\xfe" + os.urandom(29)).decode())
        return Place(group, group=True)

    def timestamp(self):
        """A message's id: the time on the sender's device, which `clock_offset` does not affect."""
        self._clock = max(self._clock + 1, int(time.time() * 1000))
        return self._clock

    def attach(self, content, name=None, mime="application/octet-stream"):
        """signal-cli has saved an attachment by the time that it prints the message."""
        stored = os.urandom(10).hex()
        if self.saves_attachments:
            self.downloads += 1
            (self.attachments / stored).write_bytes(content)
        unknown = dict.fromkeys(["width", "height", "caption", "uploadTimestamp"])
        return {"contentType": mime, "filename": name, "id": stored, "size": len(content), **unknown}

    def mention(self, person, start):
        number = self.numbers.get(person)
        return {"name": number or person, "number": number, "uuid": person, "start": start, "length": 1}

    def data(self, text, **fields):
        basics = {"timestamp": self.timestamp(), "expiresInSeconds": 0, "viewOnce": False}
        return basics | {"message": text or None} | fields

    def arrive(self, sender, **content):
        number = self.numbers.get(sender)
        source = {"source": number or sender, "sourceNumber": number, "sourceUuid": sender}
        envelope = source | {"sourceName": "", "sourceDevice": 1, "timestamp": self._clock} | content
        envelope.setdefault("serverReceivedTimestamp", int(self.get_post_time() * 1000))
        with self.changed:
            self.queue.append((next(self.ids), {"envelope": envelope, "account": self.number}))
            self.changed.notify_all()

    def publish(self, post, mention, **fields):
        text = f"{PLACEHOLDER} {post.text}" if mention else post.text
        attachments = [self.attach(content, name) for name, content in post.files.items()]
        if len(whole := text.encode()) > 2000:
            text = whole[:2000].decode(errors="ignore")
            attachments.insert(0, self.attach(whole, mime="text/x-signal-plain"))
        post.raw = self.data(text, **fields)
        if attachments:
            post.raw["attachments"] = attachments
        if mention:
            post.raw["mentions"] = [self.mention(self.bot, 0), *fields.get("mentions", [])]
        if post.place.group:
            post.raw["groupInfo"] = {"groupId": post.place.chat, "revision": 1, "type": "DELIVER"}
        self.publish_again(post)

    def build_reply_details(self, parent):
        number = self.numbers.get(parent.sender)
        author = {"author": number or parent.sender, "authorNumber": number, "authorUuid": parent.sender}
        return {"quote": author | {"id": parent.raw["timestamp"], "text": parent.text}}

    def publish_again(self, post):
        self.arrive(post.sender, dataMessage=post.raw)

    def handle(self, request):
        body = request.params()
        if request.path == "/start":
            self.pids.append(body["pid"])
            self.saves_attachments = body["downloads"]
            return Response({"registered": not self.revoked})
        if request.path == "/receive":
            return Response(self._next(body["printed"]))
        try:
            return self._call(body)
        except Failure as failure:
            return Response({"error": failure.error})

    def refusal(self, fault):
        if fault is Fault.RATE_LIMIT:
            return self._outcome([{"type": "RATE_LIMIT_FAILURE", "retryAfterSeconds": self.retry_after}])
        raise Failure(
            -32603, "Failed to send message: [500] Bad response (NonSuccessfulResponseCodeException)"
        )

    def _next(self, printed):
        if self.queue and self.queue[0][0] == printed:
            self.queue.popleft()
            self.changed.notify_all()
        self._polls += 1
        self.changed.wait_for(lambda: self.queue or self.revoked, 0.5)  # Plus latency, under its timeout.
        self._polls -= 1
        if self.revoked:
            return {"exit": 0}  # It closes the account, and says why only at its next start.
        return dict(zip(("number", "item"), self.queue[0], strict=True)) if self.queue else {}

    def _call(self, request):
        method, params = request["method"], request.get("params", {})
        if request.get("jsonrpc") != "2.0" or method not in PARAMS:
            raise Failure(-32601, "Method not implemented")
        for name, value in params.items():  # The real one would ignore a misspelt name.
            assert type(value) is PARAMS[method].get(name), f"{method} takes no {name}={value!r}"
        if method == "version":
            return Response({"result": {"version": "0.14.6"}})
        if self.revoked:
            raise Failure(-32603, "Failed to send message: [401] Authorization failed!")
        if self.offline:
            raise Drop
        if method == "getUserStatus":
            found = [(number, self._person(number)) for number in params["recipient"]]
            rows = [
                {"recipient": n, "number": n, "uuid": uuid, "isRegistered": bool(uuid)} for n, uuid in found
            ]
            return Response({"result": rows})
        place = self._place(params)
        if method == "send":
            return self.attempt_send(lambda: self._send(place, params))
        if method == "sendReaction":
            target = (place, self._person(params["targetAuthor"]), params["targetTimestamp"])
            for post in self.ledger:
                if (post.place, post.sender, post.raw["timestamp"]) == target:
                    post.reactions = [params["emoji"]]  # A person has one reaction to a message.
        return self._outcome([{"type": "SUCCESS"}])

    def _person(self, address):
        people = {number: uuid for uuid, number in self.numbers.items()}
        return address if address in (self.owner, self.stranger, self.bot) else people.get(address)

    def _place(self, params):
        if "groupId" in params:
            [group] = params["groupId"]
            if group not in self.groups:
                raise Failure(-1, f"Group not found: {group}")
            return Place(group, group=True)
        [recipient] = params["recipient"]
        if not (person := self._person(recipient)):
            self._outcome([{"type": "UNREGISTERED_FAILURE"}])
        return Place(person)

    def _send(self, place, params):
        text, paths = params.get("message", ""), [Path(path) for path in params.get("attachment", [])]
        if not text and not paths:
            raise Failure(-1, "Sending empty message is not allowed")
        for style in params.get("textStyle", []):
            if not (match := STYLE.fullmatch(style)):
                raise Failure(-1, f"Invalid textStyle syntax ({style})")
            assert int(match[1]) + int(match[2]) <= units(text), "a style past the end of the text"
        if not all(path.is_file() for path in paths):
            raise Failure(-32603, "Failed to send message: No such file (AttachmentInvalidException)")
        results, self.results = self.results or [{"type": "SUCCESS"}], None
        response = self._outcome(results)
        files = {path.name: path.read_bytes() for path in paths}
        raw = params | {"timestamp": self._clock}
        self.record(Post(str(next(self.ids)), place, self.bot, text, files, raw=raw))
        return response

    def _outcome(self, results):
        address = {"recipientAddress": {"uuid": self.owner, "number": self.owner_number}}
        outcome = {"timestamp": self.timestamp(), "results": [address | result for result in results]}
        types = {result["type"] for result in results}
        if "SUCCESS" not in types:
            code = -5 if "RATE_LIMIT_FAILURE" in types else -4 if "IDENTITY_FAILURE" in types else -1
            raise Failure(code, "Failed to send message", outcome)
        return Response({"result": outcome})

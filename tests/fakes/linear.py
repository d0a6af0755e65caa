"""A fake of Linear: a GraphQL server that validates each operation, and signed webhooks."""

import contextlib
import functools
import hmac
import http.client
import json
import socket
import threading
import uuid
from datetime import UTC, datetime
from pathlib import Path

import graphql

from tests.fakes.http import Response
from tests.fakes.platform import PATIENCE, Fault, Place, Platform, Post

SITE = "https://linear.app/acme"
_COMPARATORS = {
    "eq": lambda value, wanted: value == wanted,
    "in": lambda value, wanted: value in wanted,
    "gte": lambda value, wanted: datetime.fromisoformat(value) >= datetime.fromisoformat(wanted),
    "containsIgnoreCase": lambda value, wanted: wanted.lower() in value.lower(),
    "some": lambda value, wanted: any(_matches(each, wanted) for each in value),
    "or": lambda value, wanted: any(_matches(value, each) for each in wanted),
}


@functools.cache
def schema():
    return graphql.build_schema(Path(__file__).with_suffix(".graphql").read_text())


@functools.cache
def _checked(operation):
    document = graphql.parse(operation)
    assert not (errors := graphql.validate(schema(), document)), errors
    return document


def _matches(value, conditions):
    return value is not None and all(
        _COMPARATORS[name](value, wanted) if name in _COMPARATORS else _matches(value[name], wanted)
        for name, wanted in conditions.items()
    )


def _connection(nodes):
    def resolve(_info, first=50, after=None, filter=None):
        assert first <= 250
        chosen = [node for node in reversed(nodes) if _matches(node, filter or {})]
        rest = chosen[[node["id"] for node in chosen].index(after) + 1 :] if after else chosen
        page = rest[:first]
        more = {"hasNextPage": len(rest) > first, "endCursor": page[-1]["id"] if page else None}
        return {"nodes": page, "pageInfo": more}

    return resolve


def _error(message, kind, code, status=200, headers=None):
    error = {"message": message, "extensions": {"type": kind, "code": code}}
    return Response({"errors": [error]}, status, headers or {})


def _invalid(message):
    return graphql.GraphQLError(message, extensions={"type": "invalid input", "code": "INPUT_ERROR"})


class FakeLinear(Platform):
    owner, stranger, bot, other_bot = (f"{digit * 8}-0000-4000-8000-000000000000" for digit in "1234")
    key, signing_secret = secrets = ("lin_api_" + "f4keKey0" * 5, "lin_wh_" + "s1gn1ng0" * 5)
    lacks = frozenset({"private", "files", "key", "react", "fetch", "menu"})

    def __init__(self, tls=None):
        names = {self.owner: "olive", self.stranger: "sam", self.bot: "tiebot", self.other_bot: "triage"}
        self.users = {
            person: {"id": person, "displayName": name, "url": f"{SITE}/profiles/{name}"}
            | {"app": person == self.other_bot, "isMe": person == self.bot}
            for person, name in names.items()
        }
        self.issues, self.comments, self.notifications = {}, [], []
        self.answers = {}  # The status with which the listener answered each entity's webhook.
        self.queries = 0
        self.is_down = False
        # Bound but not listening: the bridge can take this port, and nothing else is given it.
        self._reserved = socket.socket()
        self._reserved.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._reserved.bind(("127.0.0.1", 0))
        self.listener = self._reserved.getsockname()
        super().__init__(tls)

    def close(self):
        self._reserved.close()
        super().close()

    def env(self):
        return {
            "LINEAR_API_KEY": self.key,
            "LINEAR_OWNER_ID": self.owner,
            "LINEAR_API_URL": f"{self.http.url}/graphql",
            "LINEAR_WEBHOOK_SECRET": self.signing_secret,
            "LINEAR_WEBHOOK_LISTEN": str(self.listener[1]),
        }

    # What people do.

    def new_thread(self, description="It is broken.", *, subscribed=True):
        with self.changed:
            name, comments = f"ENG-{next(self.ids)}", []
            self.issues[name] = {
                "identifier": name,
                "title": f"Trouble {name}",
                "description": description,
                "url": f"{SITE}/issue/{name}",
                "team": {"key": "ENG"},
                "subscribers": [self.users[self.bot]] if subscribed else [],
                "comments": _connection(comments),
                "own": comments,
            }
            return Place("ENG", name, group=True)

    def publish(self, post, mention, announce=True, **fields):
        self._comment(post, f"@tiebot {post.text}" if mention else post.text, **fields)
        if announce:
            self.publish_again(post)

    def publish_again(self, post):
        self._announce(self.event_for(post))

    def assign(self, place):
        with self.changed:
            notification = {
                "__typename": "IssueNotification",
                "id": str(uuid.uuid4()),
                "createdAt": self._format_time(),
            }
            notification |= {"type": "issueAssignedToYou", "actor": self.users[self.owner]}
            self.notifications.append(notification | {"issue": self.issues[place.thread]})
            self._announce(
                {"type": "Issue", "action": "update", "data": {"id": place.thread, "assigneeId": self.bot}}
            )

    def _format_time(self):
        created_at = datetime.fromtimestamp(self.get_post_time(), UTC)
        return created_at.isoformat(timespec="milliseconds").replace("+00:00", "Z")

    def _comment(self, post, body, **fields):
        issue = self.issues[post.place.thread]
        post.raw = {"id": str(uuid.uuid4()), "body": body, "createdAt": self._format_time(), "issue": issue}
        post.raw |= {"user": self.users[post.sender], **fields}
        issue["own"].append(post.raw)
        self.comments.append(post.raw)
        return post.raw

    # Webhooks.

    def event_for(self, post):
        data = {"id": post.raw["id"], "body": post.raw["body"], "userId": post.sender}
        return {"type": "Comment", "action": "create", "data": data}

    def call_listener(self, event, *, secret=None, age=0):
        """Return the status."""
        body = json.dumps(event | {"webhookTimestamp": int((self.now() - age) * 1000)}).encode()
        signature = hmac.new((secret or self.signing_secret).encode(), body, "sha256").hexdigest()
        with contextlib.closing(http.client.HTTPConnection(*self.listener, timeout=PATIENCE)) as connection:
            connection.request(
                "POST", "/", body, {"Content-Type": "application/json", "Linear-Signature": signature}
            )
            return connection.getresponse().status

    def _announce(self, event):
        def attempt():
            self.network.delay_caller()
            with contextlib.suppress(OSError, http.client.HTTPException):  # Linear's retry takes a minute.
                status = self.call_listener(event)
                with self.changed:
                    self.answers[event["data"]["id"]] = status
                    self.changed.notify_all()

        threading.Thread(target=attempt, daemon=True).start()

    # The API.

    def handle(self, request):
        assert (request.method, request.path) == ("POST", "/graphql")
        self.queries += 1
        if self.is_down:
            return self.refusal(Fault.SERVER_ERROR)
        if self.revoked or request.headers["Authorization"] != self.key:
            return _error("Authentication required", "authentication error", "AUTHENTICATION_ERROR", 401)
        operation = request.params()["query"]
        run = functools.partial(self._execute, _checked(operation), request.params()["variables"])
        return self.attempt_send(run) if operation.startswith("mutation") else run()

    def _execute(self, document, variables):
        root = {
            "viewer": self.users[self.bot],
            "issue": lambda _info, id: self._issue(id),
            "comments": _connection(self.comments),
            "notifications": _connection(self.notifications),
            "commentCreate": lambda _info, input: self._create(**input),
        }
        result = graphql.execute_sync(schema(), document, root, variable_values=variables)
        assert all(error.extensions for error in result.errors or ()), result.errors
        return Response(result.formatted)

    def _issue(self, name):
        if name not in self.issues:
            raise _invalid("Entity not found: Issue")
        return self.issues[name]

    def _create(self, issueId, body, **fields):
        roots = [each["id"] for each in self._issue(issueId)["own"] if not each.get("parentId")]
        if "parentId" in fields and fields["parentId"] not in roots:
            raise _invalid("Entity not found: Comment")
        if "id" in fields and uuid.UUID(fields["id"]).version != 4:
            raise _invalid("id must be a UUID")
        if any(each["id"] == fields.get("id") for each in self.comments):
            raise _invalid("conflict on insert of Comment")
        post = Post(str(next(self.ids)), Place("ENG", issueId, group=True), self.bot, body)
        comment = self._comment(post, body, **fields)
        self.publish_again(self.record(post))
        return {"success": True, "comment": comment}

    def refusal(self, fault):
        if fault is Fault.RATE_LIMIT:
            return _error(
                "Rate limit exceeded", "ratelimited", "RATELIMITED", 400, {"Retry-After": self.retry_after}
            )
        return Response(b"<html>Bad Gateway</html>", 502, {"Content-Type": "text/html"})

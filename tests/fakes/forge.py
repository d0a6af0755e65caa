"""What the fakes of GitHub and Forgejo share: issues, timelines, and one notification per issue.

As on the real ones, times are whole seconds, and addresses in payloads name a host that is not this one.
"""

import re
from dataclasses import dataclass, field
from datetime import UTC, datetime

from tests.fakes.http import Response
from tests.fakes.platform import Fault, Place, Platform, Post

SITE = "https://forge.invalid"
REPOSITORY = "acme/shop"
_ISSUE = r"/repos/(?P<repository>[^/]+/[^/]+)/(?:issues|pulls)/(?P<number>\d+)"


def seconds(text):
    return datetime.fromisoformat(text).timestamp()


class Refusal(Exception):
    def __init__(self, status, message, headers=None):
        self.response = Response({"message": message}, status, headers or {})


@dataclass
class Issue:
    raw: dict
    timeline: list = field(default_factory=list)
    lines: list = field(default_factory=list)  # The comments of its reviews.
    failure: int | None = None  # The status with which every request about it fails.


class Forge(Platform):
    """The bot watches each repository, and `env` lets every notification through."""

    owner, stranger, bot = "101", "202", "900"
    lacks = frozenset({"private", "files", "key", "react", "fetch", "menu"})
    root: str
    page_parameter: str
    page_size: int
    routes = (
        ("GET", "/user", "get_user"),
        ("GET", "/notifications", "list_notifications"),
        ("PATCH", r"/notifications/threads/(?P<name>\d+)", "mark_read"),
        ("GET", _ISSUE, "get_issue"),
        ("GET", f"{_ISSUE}/timeline", "get_timeline"),
        ("POST", f"{_ISSUE}/comments", "create_comment"),
        ("GET", rf"{_ISSUE}(?:/reviews/(?P<review>\d+))?/comments", "list_lines"),
    )

    def __init__(self, tls=None):
        self.logins = {self.owner: "olive", self.stranger: "sam", self.bot: "tie-bot", self.other_bot: "ci"}
        self.issues, self.notifications, self.renamed = {}, {}, {}
        self.calls = []  # Each request, with its response.
        self.polls = 0
        self._has_news = True
        super().__init__(tls)

    # What each forge writes.

    def comment_entry(self, post, body):
        raise NotImplementedError

    def event_entry(self, kind, actor, person):
        """`kind` is assigned, review_requested or closed."""
        raise NotImplementedError

    def review_entries(self, review, line):
        """The forge's own form of a review and of its one comment, given both as comments."""
        raise NotImplementedError

    def notification_fields(self, name, issue, reason):
        raise NotImplementedError

    def page_headers(self, request, total, is_last):
        raise NotImplementedError

    # What people do.

    def format_time(self, ago=0):
        return datetime.fromtimestamp(self.now() - ago, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

    def user(self, person):
        return {"id": int(person), "login": self.logins[person]}

    def written(self, name, sender, body, ago=0):
        at = self.format_time(ago)
        return {"id": int(name), "user": self.user(sender), "body": body, "created_at": at, "updated_at": at}

    def new_thread(self, body="It is broken.", *, sender=None, repository=REPOSITORY, pull=False, ago=86400):
        with self.changed:
            place = Place(repository, number := str(next(self.ids)), group=True)
            raw = self.written(number, sender or self.stranger, body, ago) | {"number": int(number)}
            raw |= {"title": f"Trouble {number}", "html_url": f"{SITE}/{repository}/issues/{number}"}
            raw |= {"pull_request": {"html_url": raw["html_url"]}} if pull else {}
            self.issues[place] = Issue(raw)
            if not ago:
                self.notify(place, self._reason(body))
            return place

    def publish(self, post, mention, notify=True):
        body = f"@{self.logins[self.bot]} {post.text}" if mention else post.text
        post.raw = self._append(post.place, self.comment_entry(post, body))
        if notify and post.sender != self.bot:
            self.notify(post.place, self._reason(body))

    def publish_again(self, post):
        self.notify(post.place)

    def edit(self, entry, body):
        with self.changed:
            entry |= {"body": body, "updated_at": self.format_time(-1)}

    def happen(self, place, kind, *, sender=None, person=None):
        with self.changed:
            self._append(place, self.event_entry(kind, sender or self.owner, person or self.bot))
            self.notify(place, {"assigned": "assign", "closed": "state_change"}.get(kind, kind))

    def review(self, place, body, line, *, drafted_ago=0):
        with self.changed:
            review = self.written(next(self.ids), self.owner, body)
            line = self.written(next(self.ids), self.owner, line, drafted_ago)
            line |= {"path": "cart.py", "diff_hunk": "@@ -1 +1 @@\n+total = 0"}
            review, line = self.review_entries(review, line | {"pull_request_review_id": review["id"]})
            self._append(place, review)
            self.issues[place].lines.append(line)
            self.notify(place, "mention")

    def notify(self, place, reason="subscribed", **subject):
        with self.changed:
            earlier = self.notifications.get(place, {})
            name = earlier.get("id") or next(self.ids)
            reason = earlier.get("reason", reason) if reason == "subscribed" else reason  # It sticks.
            notification = self.notification_fields(name, self.issues.get(place), reason)
            notification["subject"] |= {"title": f"Trouble {place.thread}", **subject}
            notification["subject"].setdefault("url", f"{SITE}/repos/{place.chat}/issues/{place.thread}")
            notification |= {
                "repository": {"full_name": place.chat},
                "unread": True,
                "updated_at": self.format_time(),
            }
            self.notifications[place], self._has_news = notification, True
            self.changed.notify_all()

    def is_unread(self, place):
        return self.notifications[place]["unread"]

    def wait_for_polls(self, count=2):
        """After two, one has begun and been dealt with since this call."""
        with self.changed:
            for goal in range(self.polls + 1, self.polls + count + 1):
                self._has_news = True
                self.changed.notify_all()
                self.wait_for(lambda goal=goal: self.polls >= goal)

    def _reason(self, body):
        return "mention" if f"@{self.logins[self.bot]}" in body else "subscribed"

    def _append(self, place, entry):
        self.issues[place].timeline.append(entry)
        self.issues[place].raw["updated_at"] = self.format_time()
        return entry

    # The API.

    def handle(self, request):
        try:
            response = self._route(request)
        except Refusal as refusal:
            response = refusal.response
        self.calls.append((request, response))
        return response

    def _route(self, request):
        if self.revoked or request.headers["Authorization"] != f"token {self.token}":
            raise Refusal(401, "Bad credentials")
        for method, pattern, handler in self.routes:
            if method == request.method and (found := re.fullmatch(self.root + pattern, request.path)):
                arguments = found.groupdict()
                if (name := arguments.get("repository")) in self.renamed:
                    moved = self.http.url + request.target.replace(name, self.renamed[name])
                    raise Refusal(301 if method == "GET" else 307, "Moved", {"Location": moved})
                if name:
                    arguments["place"] = Place(arguments.pop("repository"), arguments.pop("number"), True)
                    if failure := self.issues.get(arguments["place"], Issue({}, failure=404)).failure:
                        raise Refusal(failure, "Not Found" if failure == 404 else "Error")
                return getattr(self, handler)(request, **arguments)
        raise Refusal(404, "Not Found")

    def page(self, request, items):
        size = min(int(request.params().get(self.page_parameter, 30)), self.page_size)
        end = size * int(request.params().get("page", 1))
        return Response(
            items[end - size : end], 200, self.page_headers(request, len(items), end >= len(items))
        )

    def get_user(self, request):
        return Response(self.user(self.bot))

    def list_notifications(self, request):
        # Holding an idle poll lets tests poll often at little cost.
        self.changed.wait_for(lambda: self._has_news or self.revoked, 0.3)
        self._has_news = False
        self.polls += 1
        query = request.params()
        since = seconds(query["since"]) if "since" in query else 0
        listed = [
            dict(each)
            for each in self.notifications.values()
            if seconds(each["updated_at"]) > since and (each["unread"] or query.get("all") == "true")
        ]
        return self.page(request, sorted(listed, key=lambda each: each["updated_at"], reverse=True))

    def mark_read(self, request, name):
        [notification] = [each for each in self.notifications.values() if str(each["id"]) == name]
        notification["unread"] = False
        return Response(b"", 205)

    def get_issue(self, request, place):
        return Response(dict(self.issues[place].raw))

    def list_lines(self, request, place, review):
        lines = self.issues[place].lines
        return self.page(
            request, [each for each in lines if review in (None, str(each["pull_request_review_id"]))]
        )

    def create_comment(self, request, place):
        if request.headers.get_content_type() != "application/json" or not request.params().get("body"):
            raise Refusal(422, "Validation Failed")
        body = request.params()["body"]

        def land():
            shown = re.sub(r"\A<!--.*-->\n", "", body)
            post = self.record(Post(str(next(self.ids)), place, self.bot, shown))
            post.raw = self._append(place, self.comment_entry(post, body))
            return Response(self.written(post.id, self.bot, body), 201)

        return self.attempt_send(land)

    def refusal(self, fault):
        if fault is Fault.RATE_LIMIT:
            return Response(b"Too Many Requests", 429, {"Retry-After": self.retry_after})
        return Response(b"<html>Bad Gateway</html>", 502, {"Content-Type": "text/html"})

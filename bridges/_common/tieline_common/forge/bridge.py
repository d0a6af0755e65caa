"""A bridge to a forge: notifications in, comments out. A repository is a chat, and an issue its thread.

A notification is only a hint that something happened in an issue. It does not say who wrote, and its
reason outlives the event. So the issue's own timeline is read, and the cursor decides what is new. Read
notifications are polled too, since marking one can hide a comment that has just arrived.
"""

import asyncio
import re
from collections.abc import Sequence
from urllib.parse import quote

from tieline_common import markdown
from tieline_common.failures import UNREADABLE
from tieline_common.forge import preferences
from tieline_common.forge.api import Api
from tieline_common.forge.text import Mention
from tieline_common.forge.tracker import Remark, Subject, Tracker, between
from tieline_common.http import Response
from tieline_common.rest import server_time
from tieline_common.times import seconds, timestamp
from tieline_protocol import ops
from tieline_protocol.errors import BridgeError
from tieline_protocol.events import Quote
from tieline_protocol.framing import Json
from tieline_protocol.kit import log

_MARK = "<!-- tieline"  # It leads each comment, so that none starts with another bot's /command.
_SETTLING_SECONDS = 2  # Times are whole seconds, so a notification may change and keep its own.
_REPOSITORY = re.compile(r"(?!\.+/)[\w.-]+/(?!\.+$)[\w.-]+", re.ASCII)
_ISSUE_URL = re.compile(r"/(?:issues|pulls)/(\d+)$")
_ALERTS = {
    "assigned_issue": "assigned this issue to you",
    "assigned_pr": "assigned this pull request to you",
    "review_requested": "asked for your review",
}


class Forge(Tracker):
    prefix: str
    """Of its variables."""
    token_variable: str
    poll_seconds: float
    more_filters: Sequence[str] = ()
    lateness = 3600
    me: Json

    def connect(self) -> Api:
        raise NotImplementedError

    async def timeline(self, issue: Json, repository: str, reason: str) -> list[Remark]:
        """Comments, reviews and the events that concern the bot. `reason` is the notification's, if any."""
        raise NotImplementedError

    async def vouch(self, remarks: Sequence[Remark]) -> None:
        """Set `intact` on these comments, for a forge whose timeline cannot tell."""

    async def check_token(self, response: Response) -> None:
        """Raise if the token will not do. `response` is the answer about the bot's account."""

    def configure(self) -> None:
        self._filters = preferences.filters(f"{self.prefix}_NOTIFY_FILTERS", self.more_filters)
        self._accounts = preferences.accounts(f"{self.prefix}_NOTIFY_ORGS")
        self._interval = preferences.interval(f"{self.prefix}_POLL_SECONDS", self.poll_seconds)
        self.api = self.connect()

    async def listen(self) -> None:
        response = await self.api.request("GET", "/user")
        await self.check_token(response)
        self.me = self.api.parse(response)
        self.mention = Mention(self.me["login"])
        self._check_owners()
        self._examined: dict[str, str] = {}  # Each notification's time, as of the last look at its issue.
        self._unchanged: dict[str, str] = {}
        await self.begin(server_time(response))
        self.ready()
        while True:
            await self.sweep()
            self.alive()
            await asyncio.sleep(self._pause)

    async def sweep(self) -> None:
        since = timestamp(self.cursor["floor"] - 1)
        response, notifications = await self.api.pages(
            "/notifications", self._unchanged, all="true", since=since
        )
        self._pause = max(self._interval, float(response.headers.get("x-poll-interval", 0)))
        now, examined, is_complete = server_time(response), {}, True
        if response.status == 304:
            self.caught_up(now)
            return
        for notification in sorted(notifications, key=lambda each: seconds(each["updated_at"])):
            name, updated = str(notification["id"]), notification["updated_at"]
            if self._examined.get(name) != updated and not await self._attempt(notification):
                is_complete = False
            elif seconds(updated) <= now - _SETTLING_SECONDS:
                examined[name] = updated
        self._examined = examined
        is_settled = len(examined) == len(notifications) and "last-modified" in response.headers
        self._unchanged = {"If-Modified-Since": response.headers["last-modified"]} if is_settled else {}
        if is_complete:
            self.caught_up(now)

    async def _attempt(self, notification: Json) -> bool:
        """Whether it is dealt with. One issue that cannot be read must not hold up the others."""
        try:
            if await self._examine(notification) and notification["unread"]:
                await self.api.request("PATCH", f"/notifications/threads/{int(notification['id'])}")
        except BridgeError as error:
            if error.kind in ("auth", "rate_limited"):
                raise
            log.warning("could not handle notification %s: %s", notification["id"], error)
            return error.kind == "refused"
        except UNREADABLE:
            log.exception("could not understand notification %s", notification["id"])
            return False
        return True

    async def _examine(self, notification: Json) -> bool:
        """Deliver what is new. Return whether the notification may be marked read."""
        repository, about = notification["repository"]["full_name"], notification["subject"]
        reason = notification.get("reason", "")
        if self._accounts and repository.partition("/")[0].lower() not in self._accounts:
            return False
        if reason == "subscribed" and reason not in self._filters:
            return False  # A watched repository costs no requests.
        if not (number := _ISSUE_URL.search(about.get("url") or "")):
            return await self._examine_other(notification, reason or "subscribed")
        issue, remarks = await self._thread(repository, number[1], reason)
        if not (reasons := self._reasons(remarks) | {reason}) & self._filters:
            return False
        alerts = self._filters | ({"state_change"} if "author" in reasons & self._filters else set())
        kind = "Pull request" if issue.get("pull_request") else "Issue"
        heading = f"{kind} {issue['html_url']}: {issue['title']}"
        subject = Subject(repository, number[1], heading, remarks[0].quote() if remarks[0].body else None)
        fresh = self.unseen(each for each in remarks if self._is_wanted(each, alerts))
        await self.vouch([each for each in fresh if not each.alert])
        await self.hand_over(subject, fresh)
        return bool(self.cursor.get("begun"))

    async def _examine_other(self, notification: Json, reason: str) -> bool:
        """A release, a failed run, a discussion ...: there is no issue to read or to answer in."""
        if reason not in self._filters or not notification["unread"]:
            return False
        repository, about = notification["repository"]["full_name"], notification["subject"]
        subject = Subject(repository, None, f"{about['type']} in {repository}: {about['title']}")
        at = seconds(notification["updated_at"])
        name = f"notification-{notification['id']}-{at:.0f}"
        remark = Remark(id=name, at=at, sender="", name="", body=f"Reason: {reason}", alert=reason)
        await self.hand_over(subject, self.unseen([remark]))
        return bool(self.cursor.get("begun"))

    def _is_wanted(self, remark: Remark, alerts: set[str]) -> bool:
        if remark.alert:  # Another bot may well assign work.
            return remark.alert in alerts and remark.sender != str(self.me["id"])
        return bool(remark.body.strip()) and not remark.by_bot

    def _reasons(self, remarks: Sequence[Remark]) -> set[str]:
        """Every way in which the bot is involved. A notification states one at most."""
        me = str(self.me["id"])
        ways = {
            "subscribed": True,
            "author": remarks[0].sender == me,
            "comment": any(each.sender == me and not each.alert for each in remarks[1:]),
            "mention": any(self.mention.split(each.body).mentioned for each in remarks),
        }
        return {way for way, holds in ways.items() if holds} | {each.alert for each in remarks if each.alert}

    async def _thread(
        self, repository: str, number: str | None, reason: str = ""
    ) -> tuple[Json, list[Remark]]:
        """The issue, and all its remarks in order, the opening first."""
        issue = await self.api.call("GET", issue_path(repository, number))
        remarks = sorted(await self.timeline(issue, repository, reason), key=lambda each: each.at)
        return issue, [self.comment(str(number), issue, seconds(issue["created_at"])), *remarks]

    def comment(self, name: str, entry: Json, at: float, about: str = "") -> Remark:
        """`entry` is anything with a `user` and a `body`."""
        user, body = entry.get("user") or {"id": "", "login": "ghost"}, entry.get("body") or ""
        by_bot = user["id"] == self.me["id"] or user.get("type") == "Bot" or body.startswith(_MARK)
        return Remark(
            id=name,
            at=at,
            sender=str(user["id"]),
            name=user["login"],
            body=body,
            by_bot=by_bot,
            about=about,
            global_id=entry.get("node_id") or f"{name}-{entry.get('id')}",
        )

    def line_comment(self, entry: Json, submitted_at: str) -> Remark:
        """Nobody sees it until its review is submitted, which may be days later."""
        at = max(seconds(entry["created_at"]), seconds(submitted_at))
        return self.comment(f"line-{entry['id']}", entry, at, f"In {entry['path']}:\n{entry['diff_hunk']}")

    def alert(self, reason: str, entry: Json, actor: Json | None, verb: str = "") -> Remark:
        stand_in = {"user": actor, "body": _ALERTS.get(reason, verb)}
        remark = self.comment(f"event-{entry['id']}", stand_in, seconds(entry["created_at"]))
        remark.alert, remark.intact = reason, False
        return remark

    async def send(self, op: ops.Send) -> ops.SendResult:
        body = f"{_marker(op.key)}\n{markdown.of(op)}"
        comment = await self.api.call("POST", f"{issue_path(op.chat, op.thread)}/comments", {"body": body})
        return ops.SendResult(msg_id=f"comment-{comment['id']}", sent_at=seconds(comment["created_at"]))

    async def find(self, op: ops.Find) -> str | None:
        _, remarks = await self._thread(op.chat, op.thread)
        mine = (each for each in remarks if each.sender == str(self.me["id"]))  # Anyone can copy a marker.
        return next((each.id for each in mine if each.body.startswith(_marker(op.key))), None)

    async def read(self, op: ops.Read) -> list[Quote]:
        _, remarks = await self._thread(op.chat, op.thread)
        op.after = op.after or op.thread  # The opening comes with each mention, as context.
        return between(remarks, op)

    def _check_owners(self) -> None:
        self.insist_on_own_account(str(self.me["id"]), self.token_variable)
        if name := next((owner.removeprefix("@") for owner in self.owners if not owner.isdecimal()), None):
            advice = f"{self.owner_variable} takes a numeric id, since a login can pass to someone else."
            raise BridgeError(
                "refused", f'{advice} Yours is "id" at {self.api.base_url}/users/{quote(name, safe="")}'
            )


def assignment(issue: Json) -> str:
    return "assigned_pr" if issue.get("pull_request") else "assigned_issue"


def issue_path(repository: str, number: str | None) -> str:
    if not (_REPOSITORY.fullmatch(repository) and re.fullmatch("[0-9]+", number or "")):
        raise BridgeError(
            "refused", "the address must name an issue or a pull request, as in OWNER%2FREPO/12"
        )
    return f"/repos/{repository}/issues/{number}"


def _marker(key: str | None) -> str:
    return f"{_MARK} {(key or '').encode().hex()} -->"

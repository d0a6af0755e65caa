"""The Linear bridge. A team is a chat, and an issue its thread.

Webhooks come late, twice or out of order. So one only rings the bell, and the comments are then fetched by
the same query that catches up after a gap.
"""

import asyncio
import contextlib
import hashlib
import re
import uuid

import api
import webhook

from tieline_common import markdown, settings
from tieline_common.failures import unless_refused
from tieline_common.forge.text import Mention
from tieline_common.forge.tracker import Remark, Subject, Tracker, between
from tieline_common.times import seconds, timestamp
from tieline_protocol import ops
from tieline_protocol.errors import BridgeError
from tieline_protocol.events import Quote
from tieline_protocol.framing import Json
from tieline_protocol.kit import scaled

POLL_SECONDS = 30
SAFETY_POLL_SECONDS = 120  # With webhooks, for those that never come.
SECOND_LOOK_SECONDS = 2
ALERTS = {
    "issueAssignedToYou": "assigned this issue to you",
    "issueMention": "mentioned you in the description",
}


class Linear(Tracker):
    owner_variable = "LINEAR_OWNER_ID"
    lateness = 300

    def configure(self) -> None:
        self.api = api.Api()
        self.bell = asyncio.Event()
        self.waiting: list[asyncio.Future[bool]] = []  # For each webhook: whether the next sweep worked.
        self.server: asyncio.Server | None = None

    async def listen(self) -> None:
        self.me = (await self.api.run(api.VIEWER))["viewer"]
        profile = rf"{re.escape(self.me['url'])}(?![\w-]|\.\w)"
        self.mention = Mention(self.me["displayName"], rf"@?\[[^\[\]]*\]\(<?{profile}>?\)", rf"<?{profile}>?")
        self.check_owners()
        await self.begin(self.api.answered_at)
        if not self.server and (secret := settings.text("LINEAR_WEBHOOK_SECRET")):
            self.server = await webhook.Listener(secret, self.announced).start()
        self.ready()
        while True:
            await self.answer_the_bell()
            self.alive()
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(scaled(SAFETY_POLL_SECONDS if self.server else POLL_SECONDS)):
                    await self.bell.wait()

    def check_owners(self) -> None:
        self.insist_on_own_account(self.me["id"], "LINEAR_API_KEY")
        if not all(re.fullmatch(r"[0-9a-fA-F-]{36}", owner) for owner in self.owners):
            raise BridgeError(
                "refused", "LINEAR_OWNER_ID takes a user's UUID, not a name. `tieline setup linear` finds it."
            )

    async def answer_the_bell(self) -> None:
        """One sweep serves all the webhooks that came before it began."""
        self.bell.clear()
        waiting, self.waiting, has_worked = self.waiting, [], False
        try:
            await self.sweep()
            has_worked = True
        finally:
            for each in waiting:
                if not each.done():
                    each.set_result(has_worked)

    async def announced(self, event: Json) -> None:
        """Return once the core has what this webhook is about."""
        data, is_comment = event.get("data") or {}, event.get("type") == "Comment"
        if is_comment and (event.get("action") != "create" or data.get("userId") == self.me["id"]):
            return
        text = data.get("body") or data.get("description") or ""
        is_for_me = data.get("assigneeId") == self.me["id"] or self.mention.split(text).mentioned
        if is_for_me:  # The query, and a notification above all, can trail its webhook.
            asyncio.get_running_loop().call_later(scaled(SECOND_LOOK_SECONDS), self.bell.set)
        elif not is_comment:
            return
        self.waiting.append(swept := asyncio.get_running_loop().create_future())
        self.bell.set()
        await asyncio.wait([swept], timeout=scaled(30))
        if not (swept.done() and swept.result()):
            raise BridgeError("retry", "it could not be stored")

    async def sweep(self) -> None:
        since = timestamp(self.cursor["floor"])
        comments = await self.comments(since)
        now = self.api.answered_at
        notifications = await self.api.all(api.RECENT_NOTIFICATIONS, since=since, types=list(ALERTS))
        if self.unseen(map(alert_of, notifications)):
            # An alert must not overtake a comment made between the two queries, nor a later comment an alert.
            newest = max(node["createdAt"] for node in [*comments, *notifications])
            comments = [each for each in await self.comments(since) if each["createdAt"] <= newest]
        issues: dict[str, tuple[Subject, list[Remark]]] = {}
        for node in [*comments, *notifications]:
            remark = alert_of(node) if "type" in node else self.remark_of(node)
            if (issue := node.get("issue")) and not remark.by_bot:
                issues.setdefault(issue["identifier"], (subject_of(issue), []))[1].append(remark)
        for subject, remarks in issues.values():
            await self.hand_over(subject, self.unseen(sorted(remarks, key=lambda each: each.at)))
        self.caught_up(now)

    async def comments(self, since: str) -> list[Json]:
        return await self.api.all(api.RECENT_COMMENTS, since=since, name=self.me["displayName"])

    def remark_of(self, comment: Json) -> Remark:
        user, outsider = comment["user"] or {}, comment["externalUser"]
        return Remark(
            id=msg_id(comment),
            at=seconds(comment["createdAt"]),
            sender="" if outsider else user.get("id", ""),
            name=(outsider or user).get("displayName", ""),
            body=comment["body"],
            by_bot=user.get("id") == self.me["id"] or bool(user.get("app") or comment["botActor"]),
            intact=bool(user) and not outsider and not comment["editedAt"],
            about=comment["quotedText"] or "",
        )

    async def send(self, op: ops.Send) -> ops.SendResult:
        fields = {"issueId": op.thread or op.chat, "body": markdown.of(op)}
        fields |= {"id": self.comment_id(op.key)} if op.key else {}
        if root := re.match("[0-9a-f-]{36}", op.reply_to or ""):
            with unless_refused("a reply in its thread"):  # The thread is gone, or takes no replies.
                return await self.create(fields | {"parentId": root[0]})
        try:
            return await self.create(fields)
        except BridgeError as error:
            may_be_taken = error.kind == "refused" and op.key  # By a try that landed after `find` had looked.
            if may_be_taken and (landed := await self.find(ops.Find(chat=op.chat, key=str(op.key)))):
                return ops.SendResult(msg_id=landed)
            raise

    async def create(self, fields: Json) -> ops.SendResult:
        comment = (await self.api.run(api.CREATE_COMMENT, input=fields))["commentCreate"]["comment"]
        return ops.SendResult(msg_id=msg_id(comment), sent_at=seconds(comment["createdAt"]))

    async def find(self, op: ops.Find) -> str | None:
        found = (await self.api.run(api.OWN_COMMENT, id=self.comment_id(op.key)))["page"]["nodes"]
        return msg_id(found[0]) if found else None

    async def read(self, op: ops.Read) -> list[Quote]:
        comments = await self.api.all(api.ISSUE_COMMENTS, issue=op.thread or op.chat)
        return between([self.remark_of(comment) for comment in comments], op)

    def comment_id(self, key: str) -> str:
        digest = hashlib.sha256(f"{self.me['id']} {key}".encode()).digest()
        return str(uuid.UUID(bytes=digest[:16], version=4))


def msg_id(comment: Json) -> str:
    """It starts with the first comment of its thread, which is the parent that a reply needs."""
    return "/".join(filter(None, (comment["parentId"], comment["id"])))


def subject_of(issue: Json) -> Subject:
    body = Quote(text=issue["description"]) if issue["description"] else None
    return Subject(issue["team"]["key"], issue["identifier"], f"Issue {issue['url']}: {issue['title']}", body)


def alert_of(notification: Json) -> Remark:
    actor = notification["actor"] or {"id": "", "displayName": ""}
    return Remark(
        id=f"notification-{notification['id']}",
        at=seconds(notification["createdAt"]),
        sender=actor["id"],
        name=actor["displayName"],
        body=ALERTS[notification["type"]],
        alert=notification["type"],
    )


if __name__ == "__main__":
    Linear().run()

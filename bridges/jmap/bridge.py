"""The JMAP bridge: mail and calendar alerts in, submissions out."""

import asyncio
import contextlib
import json
import time
from collections import deque
from collections.abc import AsyncIterator

from alerts import Alerts
from api import MAIL, Api, MethodError

from tieline_common.failures import UNREADABLE, nothing_posted
from tieline_common.mail.body import Part
from tieline_common.mail.bridge import MailBridge
from tieline_common.mail.headers import Headers, our_id
from tieline_common.times import seconds, timestamp
from tieline_protocol import ops
from tieline_protocol.errors import BridgeError
from tieline_protocol.framing import Json
from tieline_protocol.kit import scaled

POLL_SECONDS = 10
RECHECK_SECONDS = 300  # With push. A laptop's sleep stops the timer of the next alert.
RECENT = 200
PART_PROPERTIES = ["blobId", "size", "headers", "subParts"]


class Jmap(MailBridge):
    prefix = "JMAP"

    def configure(self) -> None:
        super().configure()
        self.api = Api()
        self.inbox = self.sent = self.identity = ""
        self.woken: deque[str | None] = deque(maxlen=RECENT)
        self.alerts_checked: float = self.cursor.get("alerts_checked", 0)

    async def listen(self) -> None:
        await self.open_account()
        alerts, pushes = Alerts(self.api), asyncio.Queue[Json | None]()
        async with asyncio.TaskGroup() as tasks:
            if events := await self.api.events():  # Before catching up, so that nothing falls in between.
                tasks.create_task(self.watch(events, pushes))
            self.announce()
            pushed: list[Json | None] = []
            while True:
                await self.catch_up()
                if self.api.has_calendars:
                    await self.wake(alerts, list(filter(None, pushed)))
                self.alive()
                pause, pushed = scaled(RECHECK_SECONDS if events else POLL_SECONDS), []
                with contextlib.suppress(TimeoutError):
                    async with asyncio.timeout(min(pause, max(alerts.next_time - time.time(), scaled(1)))):
                        pushed.append(await pushes.get())
                pushed += [pushes.get_nowait() for _ in range(pushes.qsize())]

    async def watch(self, events: AsyncIterator[tuple[str, str]], pushes: asyncio.Queue[Json | None]) -> None:
        async for name, data in events:
            if name in ("state", "calendarAlert"):
                pushes.put_nowait(json.loads(data) if name == "calendarAlert" else None)
            else:
                self.alive()
        raise BridgeError("retry", "the server closed its event stream")

    async def open_account(self) -> None:
        api = self.api
        await api.open()
        mailboxes = (await api.invoke("Mailbox/get", ids=None, properties=["role", "name"]))["list"]
        roles = {each["name"].lower(): each["id"] for each in mailboxes}
        roles |= {each["role"]: each["id"] for each in mailboxes}
        self.inbox = roles["inbox"]
        new = {"name": "Sent", "role": "sent"}
        self.sent = roles.get("sent") or (await api.create("Mailbox/set", "create", new))["id"]
        listed = await api.invoke("Identity/get", ids=None)
        identities = {each["email"].lower(): each["id"] for each in listed["list"]}
        allowed = (self.address, f"*@{self.address.rpartition('@')[2]}", "")  # Cyrus names no address.
        if not (identity := next(filter(None, map(identities.get, allowed)), None)):
            raise BridgeError("refused", f"JMAP_ADDRESS must be one of: {', '.join(identities)}")
        self.identity = identity
        if self.cursor.get("account") != (account := api.session["primaryAccounts"][MAIL]):
            self.alerts_checked = time.time()
            place = {"state": await self.state(), "arrived": timestamp(self.alerts_checked)}
            self.cursor.save(account=account, alerts_checked=self.alerts_checked, **place)

    async def state(self) -> str:
        return str((await self.api.invoke("Email/get", ids=[]))["state"])

    async def catch_up(self) -> None:
        ids, state = await self.news()
        mails = [mail async for mail in self.api.get("Email", ids, properties=["mailboxIds", "receivedAt"])]
        arrivals = {mail["id"]: mail["receivedAt"] for mail in mails if self.inbox in mail["mailboxIds"]}
        in_order = sorted(arrivals, key=lambda each: arrivals[each].rstrip("Z"))
        async for mail in self.api.get("Email", in_order, properties=["headers"]):
            await self.take(headers_of(mail), mail["id"], seconds(arrivals[mail["id"]]))
        if state != self.cursor["state"]:
            latest = min(max([self.cursor["arrived"], *arrivals.values()]), timestamp(time.time()))
            self.cursor.save(state=state, arrived=latest)

    async def news(self) -> tuple[list[str], str]:
        """The mails created since the cursor, and the state that includes them."""
        ids: list[str] = []
        changes = {"newState": self.cursor["state"], "hasMoreChanges": True}
        try:
            while changes["hasMoreChanges"]:
                changes = await self.api.invoke("Email/changes", sinceState=changes["newState"])
                ids += changes["created"]
        except MethodError as error:
            if error.code not in ("cannotCalculateChanges", "invalidArguments"):
                raise
            state, since = await self.state(), {"inMailbox": self.inbox, "after": self.cursor["arrived"]}
            return await self.api.query("Email", filter=since, sort=[{"property": "receivedAt"}]), state
        return ids, changes["newState"]

    async def wake(self, alerts: Alerts, pushed: list[Json]) -> None:
        now = time.time()
        try:
            wakes = await alerts.due(self.alerts_checked, now)
        except (MethodError, *UNREADABLE) as error:  # Mail has to go on.
            if alerts.works:
                self.warn(f"Only pushed calendar alerts will come, as the events cannot be read: {error}")
            alerts.works = False
            wakes, now = [], self.alerts_checked
        for alert in pushed:
            with contextlib.suppress(MethodError, *UNREADABLE):  # The timetable may still hold it.
                wakes += await alerts.pushed(alert)
        for wake in wakes:
            if wake.msg_id not in self.woken:
                await self.deliver(wake)
                self.woken.append(wake.msg_id)
        self.alerts_checked = now
        if wakes or now - self.cursor["alerts_checked"] > 3600:
            self.cursor.save(alerts_checked=now)

    async def parts(self, locator: str) -> Part | None:
        wanted = {"properties": ["bodyStructure"], "bodyProperties": PART_PROPERTIES}
        async for mail in self.api.get("Email", [locator], **wanted):
            return part_of(mail["bodyStructure"])
        return None

    async def download(self, locator: str) -> bytes:
        return await self.api.blob(locator)

    async def recent(self, mailbox: str, message_id: str, wanted: str) -> list[Json]:
        """The latest mails with this id. Not every server can search for a header, or at once."""
        newest = [{"property": "receivedAt", "isAscending": False}]
        page = await self.api.invoke("Email/query", filter={"inMailbox": mailbox}, sort=newest, limit=RECENT)
        mails = self.api.get("Email", page["ids"], properties=["messageId", wanted])
        return [mail async for mail in mails if mail["messageId"] == [message_id]]

    async def look_up(self, message_id: str) -> Headers | None:
        return next(map(headers_of, await self.recent(self.inbox, message_id, "headers")), None)

    async def submit(self, recipient: str, mail: bytes) -> float | None:
        """The mail is a draft until the server has sent it, which is what `find` goes by."""
        draft = {"mailboxIds": {self.sent: True}, "keywords": {"$draft": True, "$seen": True}}
        with nothing_posted():
            blob = await self.api.upload(mail)
            email = (await self.api.create("Email/import", "emails", draft | {"blobId": blob}))["id"]
        envelope = {"mailFrom": {"email": self.address}, "rcptTo": [{"email": recipient}]}
        submission = {"identityId": self.identity, "emailId": email, "envelope": envelope}
        sent = {"#new": {"keywords/$draft": None}}
        try:
            created = await self.api.create(
                "EmailSubmission/set", "create", submission, onSuccessUpdateEmail=sent
            )
        except BridgeError as error:
            if error.kind != "unknown":
                with contextlib.suppress(BridgeError):
                    await self.api.invoke("Email/set", destroy=[email])
            raise
        return seconds(created["sendAt"]) if created.get("sendAt") else None

    async def find(self, op: ops.Find) -> str | None:
        message_id = our_id(op.key, op.thread, self.address)
        mails = await self.recent(self.sent, message_id, "keywords")
        if any("$draft" not in mail["keywords"] for mail in mails):
            return message_id
        if mails:  # So that a submission that is still on its way cannot send it a second time.
            await self.api.invoke("Email/set", destroy=[mail["id"] for mail in mails])
        return None


def headers_of(entity: Json) -> Headers:
    return Headers("".join(f"{header['name']}:{header['value']}\r\n" for header in entity["headers"] or []))


def part_of(node: Json) -> Part:
    children = [part_of(child) for child in node.get("subParts") or []]
    return Part(headers_of(node).mime, node["blobId"] or "", node["size"], children)


if __name__ == "__main__":
    Jmap().run()

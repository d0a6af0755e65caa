"""The email bridge: IMAP in, SMTP out."""

import asyncio
import time
from collections.abc import Callable
from datetime import date, timedelta

import imap
import smtp

from tieline_common.mail.body import Part
from tieline_common.mail.bridge import MailBridge
from tieline_common.mail.headers import Headers
from tieline_protocol.errors import BridgeError
from tieline_protocol.kit import scaled

IDLE_SECONDS = 120  # Short enough that routers keep the connection, and that a dead one is soon noticed.
POLL_SECONDS = 15
BATCH = 50


class Email(MailBridge):
    prefix = "EMAIL"
    mailbox: imap.Mailbox
    listener: asyncio.Task[object] | None = None

    async def listen(self) -> None:
        self.listener = asyncio.current_task()
        # One connection waits while the other reads, so no mail can arrive unnoticed in between.
        async with imap.connect() as self.mailbox, imap.connect() as watcher:
            await self.find_place()
            await self.check_smtp()
            can_idle = await watcher.call(watcher.client.has_capability, "IDLE")
            while True:
                if can_idle:
                    await watcher.call(watcher.client.idle)
                await self.catch_up()
                self.alive()
                if can_idle:
                    await watcher.call(watcher.client.idle_check, scaled(IDLE_SECONDS))
                    await watcher.call(watcher.client.idle_done)
                else:
                    await asyncio.sleep(scaled(POLL_SECONDS))

    async def check_smtp(self) -> None:
        """A wrong setting should show now, and not once an answer is waiting."""
        try:
            async with smtp.connect():
                self.announce()
        except BridgeError as error:
            if error.kind != "retry":
                raise
            self.announce()
            self.warn(f"Mail cannot be sent yet: {error}")

    async def find_place(self) -> None:
        mailbox, cursor = self.mailbox, self.cursor
        if cursor.get("account") != mailbox.account:
            place = {"validity": mailbox.validity, "uid": mailbox.last_uid, "arrived": time.time()}
            cursor.save(account=mailbox.account, **place)
        elif cursor["validity"] != mailbox.validity:  # The server has numbered the mail afresh.
            since = date.fromtimestamp(cursor["arrived"]) - timedelta(days=2)
            recent = await mailbox.call(
                mailbox.headers, await mailbox.call(mailbox.client.search, ["SINCE", since])
            )
            unseen = [uid - 1 for uid, arrived, _ in recent if arrived >= int(cursor["arrived"])]
            cursor.save(validity=mailbox.validity, uid=min(unseen, default=mailbox.last_uid))

    async def catch_up(self) -> None:
        mailbox = self.mailbox
        uids = await mailbox.call(mailbox.uids_after, self.cursor["uid"])
        for start in range(0, len(uids), BATCH):
            batch, latest = uids[start : start + BATCH], self.cursor["arrived"]
            for uid, arrived, headers in await mailbox.call(mailbox.headers, batch):
                await self.take(headers, str(uid), arrived)
                latest = max(latest, min(arrived, time.time()))
            self.cursor.save(uid=batch[-1], arrived=latest)

    async def ask_mailbox[T](self, action: Callable[..., T], argument: object) -> T:
        """An op gets a connection of its own, since the listener's may be busy or down."""
        if asyncio.current_task() is self.listener:
            return await self.mailbox.call(action, self.mailbox, argument)
        async with imap.connect() as mailbox:
            return await mailbox.call(action, mailbox, argument)

    async def parts(self, locator: str) -> Part | None:
        return await self.ask_mailbox(imap.Mailbox.parts, int(locator))

    async def download(self, locator: str) -> bytes:
        return await self.ask_mailbox(imap.Mailbox.download, locator)

    async def look_up(self, message_id: str) -> Headers | None:
        return await self.ask_mailbox(imap.Mailbox.look_up, message_id)

    async def submit(self, recipient: str, mail: bytes) -> None:
        await smtp.submit(self.address, recipient, mail)


if __name__ == "__main__":
    Email().run()

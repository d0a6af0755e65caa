"""NATS JetStream, between homes. A chat is another home, and the text is the core's business."""

import asyncio
import contextlib
import os
import time

from connection import connect, meaning_of
from nats.aio.client import Client
from nats.aio.msg import Msg
from nats.js.api import AckPolicy, ConsumerConfig
from subjects import DUPLICATE_SECONDS, HOLD_SECONDS, KEPT, LIVE, NAME, STREAM, inbox_of, sender_on

from tieline_protocol import ops
from tieline_protocol.errors import BridgeError
from tieline_protocol.events import Gap, Message
from tieline_protocol.kit import Bridge, scaled

_HEARTBEAT_SECONDS = 30
_ACK_SECONDS = 5
_REQUEST_SECONDS = 5
_NOTE_SECONDS = 3600


class Nats(Bridge):
    key_window = DUPLICATE_SECONDS
    longest_backoff = 15

    def __init__(self) -> None:
        super().__init__()
        self.home = os.environ["NATS_HOME"].strip()
        self._client = Client()

    def explain(self, error: Exception) -> BridgeError | None:
        return meaning_of(error)

    async def listen(self) -> None:
        if not NAME.fullmatch(self.home):
            raise BridgeError("refused", "NATS_HOME has up to 64 lower-case letters, digits and hyphens.")
        arrivals: asyncio.Queue[Msg | Exception] = asyncio.Queue()
        client = self._client = await connect(self.home, os.environ["NATS_PASSWORD"], arrivals.put_nowait)
        try:
            await self._subscribe(client, arrivals)
            self.ready()
            while True:
                await self._take(await self._next(arrivals))
        finally:
            with contextlib.suppress(Exception):
                await asyncio.wait_for(client.close(), 2)

    async def send(self, op: ops.Send) -> str | None:
        if not NAME.fullmatch(op.chat):
            raise BridgeError("refused", f"{op.chat[:80]!r} cannot be the name of a home")
        if not self._client.is_connected:
            raise BridgeError("retry", "not connected")
        route, payload = f"{op.chat}.{self.home}", op.text.encode()
        if op.status:
            await self._client.publish(f"{LIVE}.{route}", payload)
            return None
        receipt = await self._client.jetstream().publish(
            f"{KEPT}.{route}",
            payload,
            timeout=scaled(_REQUEST_SECONDS),
            headers={"Nats-Msg-Id": f"{route}.{op.key}"} if op.key else None,
        )
        return str(receipt.seq)

    async def typing(self, op: ops.Op) -> None:
        """No person reads along."""

    async def _subscribe(self, client: Client, arrivals: asyncio.Queue[Msg | Exception]) -> None:
        delivery = f"{inbox_of(self.home)}.mail"
        consumer = ConsumerConfig(
            name=self.home,
            durable_name=self.home,
            filter_subject=f"{KEPT}.{self.home}.*",
            deliver_subject=delivery,
            ack_policy=AckPolicy.EXPLICIT,
            ack_wait=_ACK_SECONDS,
            max_ack_pending=1,  # With more, a redelivery would come after what was sent later.
            idle_heartbeat=_HEARTBEAT_SECONDS,
        )
        try:
            await client.jetstream(timeout=scaled(_REQUEST_SECONDS)).add_consumer(STREAM, consumer)
        except TimeoutError:  # A request that is not permitted gets no response, only an error apart.
            if not arrivals.empty():
                await self._next(arrivals)
            raise
        await client.subscribe(delivery, cb=arrivals.put)
        await client.subscribe(f"{LIVE}.{self.home}.*", cb=self._take_live)

    async def _next(self, arrivals: asyncio.Queue[Msg | Exception]) -> Msg:
        try:
            async with asyncio.timeout(3 * _HEARTBEAT_SECONDS):
                arrival = await arrivals.get()
        except TimeoutError:
            raise BridgeError("retry", "this home's consumer has gone silent") from None
        if isinstance(arrival, Exception):
            raise arrival
        return arrival

    async def _take(self, message: Msg) -> None:
        if sender := sender_on(message.subject, KEPT, self.home):
            # The sequence number starts again with a new stream, so it comes with its time.
            stored = message.metadata
            await self.deliver(_event(sender, message, f"{stored.sequence.stream}@{stored.timestamp}"))
            await message.ack()
        else:
            self.alive()
        if (away := time.time() - self.cursor.get("heard_at", 0)) > _NOTE_SECONDS:
            if away > HOLD_SECONDS and self.cursor:
                await self.deliver(Gap(detail="The server holds messages for seven days."))
            self.cursor.save(heard_at=time.time())

    async def _take_live(self, message: Msg) -> None:
        if sender := sender_on(message.subject, LIVE, self.home):
            self.emit(_event(sender, message, None))


def _event(sender: str, message: Msg, msg_id: str | None) -> Message:
    return Message(chat=sender, sender=sender, text=message.data.decode(errors="replace"), msg_id=msg_id)


if __name__ == "__main__":
    Nats().run()

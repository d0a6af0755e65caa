"""Discord's gateway: the heartbeat, a session that outlasts the process, and the budget of new sessions."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable

from api import Api

from tieline_common import sockets
from tieline_protocol.errors import BridgeError
from tieline_protocol.framing import Json
from tieline_protocol.kit import Bridge, scaled

DISPATCH, HEARTBEAT, IDENTIFY, RESUME, RECONNECT, INVALID_SESSION, HEARTBEAT_ACK = 0, 1, 2, 6, 7, 9, 11
# Servers; messages and reactions, in servers and in private; the text of messages.
INTENTS = 1 | 1 << 9 | 1 << 10 | 1 << 12 | 1 << 13 | 1 << 15
# Discord resets the token at 1,000 new sessions in a day. These allow 730, however often the process dies.
SESSION_SECONDS, SESSION_BURST = 120, 10
Handler = Callable[[str, Json], Awaitable[bool]]

_NO_CONTENT = "Turn on Message Content Intent, under Bot at https://discord.com/developers."


class Gateway:
    """The cursor's `session` holds `id`, `url` and `seq`, the last event that needs no replay."""

    def __init__(self, bridge: Bridge, api: Api) -> None:
        self._bridge, self._cursor, self._api = bridge, bridge.cursor, api
        self._received: int | None = None
        self._is_answered = True

    async def serve(self, handle: Handler) -> None:
        """Pass on each event of one connection, in order. `handle` says whether it delivered anything."""
        session = self._cursor.pop("session", None)  # It is given up if its server does not answer.
        url = session["url"] if session else await self._address()
        self._received = session and session["seq"]
        events: asyncio.Queue[Json] = asyncio.Queue()
        try:
            async with sockets.connect(f"{self._api.own(url).rstrip('/')}/?v=10&encoding=json") as socket:
                hello = await asyncio.wait_for(socket.receive(), scaled(30))
                self._cursor["session"] = session
                await socket.send(self._greeting(session))
                async with asyncio.TaskGroup() as tasks:
                    tasks.create_task(self._beat(socket, hello["d"]["heartbeat_interval"] / 1000))
                    tasks.create_task(self._work(events, handle))
                    await self._read(socket, events)
        except* sockets.Ended as group:
            raise self._meaning(group.exceptions[0]) from None

    async def _address(self) -> str:
        wait = self._owed() - scaled(SESSION_SECONDS) * (SESSION_BURST - 1)
        if wait <= 0:
            gateway = await self._api.get("/gateway/bot")
            if (limit := gateway["session_start_limit"])["remaining"] > SESSION_BURST:
                return str(gateway["url"])
            wait = limit["reset_after"] / 1000
        raise BridgeError("retry", f"too many new sessions: waiting {wait:.0f} s to protect the token", wait)

    def _owed(self) -> float:
        """Seconds until the sessions so far are paid for. A clock that was set back adds none."""
        most = scaled(SESSION_SECONDS) * SESSION_BURST
        self._cursor["paid_at"] = min(self._cursor.get("paid_at", 0), time.time() + most)
        return float(max(self._cursor["paid_at"] - time.time(), 0))

    def _greeting(self, session: Json | None) -> Json:
        token = {"token": self._api.token}
        if session:
            return {"op": RESUME, "d": token | {"session_id": session["id"], "seq": session["seq"]}}
        self._cursor.save(paid_at=time.time() + self._owed() + scaled(SESSION_SECONDS))
        properties = {"os": "any", "browser": "tieline", "device": "tieline"}
        return {"op": IDENTIFY, "d": token | {"intents": INTENTS, "properties": properties}}

    async def _beat(self, socket: sockets.Socket, interval: float) -> None:
        await asyncio.sleep(interval * random.random())
        while self._is_answered:
            self._is_answered = False
            await socket.send({"op": HEARTBEAT, "d": self._received})
            await asyncio.sleep(interval)
        raise BridgeError("retry", "Discord stopped answering the heartbeat")

    async def _read(self, socket: sockets.Socket, events: asyncio.Queue[Json]) -> None:
        async for frame in socket:
            if frame["op"] == DISPATCH:
                self._received = frame["s"]
                events.put_nowait(frame)
            elif frame["op"] == HEARTBEAT:
                await socket.send({"op": HEARTBEAT, "d": self._received})
            elif frame["op"] == HEARTBEAT_ACK:
                self._is_answered = True
            elif frame["op"] in (RECONNECT, INVALID_SESSION):
                if frame["op"] == INVALID_SESSION and not frame["d"]:
                    self._cursor.save(session=None)
                raise BridgeError("retry", "Discord asked for a new connection")

    async def _work(self, events: asyncio.Queue[Json], handle: Handler) -> None:
        while True:
            frame = await events.get()
            if frame["t"] == "READY":
                session = {"id": frame["d"]["session_id"], "url": frame["d"]["resume_gateway_url"]}
                self._cursor.save(session=session | {"seq": frame["s"]}, is_behind=True)
            delivered = await handle(frame["t"], frame["d"])
            if session := self._cursor["session"]:
                session["seq"] = frame["s"]
                if delivered:
                    self._cursor.save()

    def _meaning(self, ended: Exception) -> Exception:
        code = getattr(ended, "code", 0)
        if code in (4003, 4004, 4007, 4009):
            self._cursor.save(session=None)
        if code in (4004, *range(4010, 4015)):
            advice = {4004: self._api.bad_token, 4014: _NO_CONTENT}
            return BridgeError("refused", advice.get(code, str(ended)))
        return ended

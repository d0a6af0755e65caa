"""The core's end of the bridge protocol."""

import asyncio
import logging
import math
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol, get_args

import msgspec

from tieline import logs
from tieline.addresses import Place
from tieline.channels.folder import Folder, State
from tieline.peer import Peer, PeerGone
from tieline.render import Profile
from tieline_protocol.errors import BridgeError, Kind
from tieline_protocol.events import Event, Health, Ready
from tieline_protocol.framing import Json, Junk

log = logging.getLogger(__name__)

_EVENTS: dict[str, type[Event]] = {kind.__name__.lower(): kind for kind in get_args(Event)}
_ID_FIELDS = ("chat", "sender", "thread", "msg_id", "reply_to", "album", "owner_chat", "ref", "text")
_OP_SECONDS = 120
_FILE_SECONDS = 600


class Host(Protocol):
    """What a channel needs from the gateway."""

    def receive(self, channel: Channel, event: Event) -> None: ...
    def when_durable(self, action: Callable[[], None]) -> None: ...
    def changed(self, channel: Channel) -> None: ...


class Channel(ABC):
    def __init__(self, folder: Folder, host: Host) -> None:
        self.folder, self.name, self.manifest = folder, folder.name, folder.manifest
        self.state, self.detail = folder.state, folder.detail
        self.last_contact: float | None = None
        self.warning = ""
        """What the bridge last said with a `running` health event."""
        self._host = host
        self._owners = frozenset(map(self._fold, folder.owners))
        self._complain = logs.Throttled(log, per_minute=20)
        self._accept(Ready())

    @abstractmethod
    def link(self, chat: str) -> Peer | None:
        """The stream on which this chat can be reached now."""

    def is_owner(self, *ids: str) -> bool:
        return not self._owners.isdisjoint(map(self._fold, ids))

    def is_among(self, listed: list[str], *ids: str) -> bool:
        return not set(map(self._fold, listed)).isdisjoint(map(self._fold, ids))

    def can(self, op: str) -> bool:
        return op in self.ready.ops

    def become(self, state: State, detail: str = "") -> None:
        detail = detail or self.folder.detail
        if (state, detail) != (self.state, self.detail):
            self.state, self.detail = state, detail
            log.info("%s: %s", self.name, f"{state}: {detail}" if detail else state)
            self._host.changed(self)

    async def call(self, op: str, place: Place, **fields: Any) -> Json:
        """Perform one op. Raises BridgeError, of kind `unknown` if it may have happened."""
        peer = self.link(place.chat)
        if peer is None or peer.gone:
            raise BridgeError("retry", f"{self.name} is {self.state}")
        if place.chat:
            fields["chat"] = place.chat
        if place.thread:
            fields["thread"] = place.thread
        contact = self.last_contact
        try:
            async with asyncio.timeout(_FILE_SECONDS if op in ("send_file", "fetch") else _OP_SECONDS):
                response = await peer.request({"op": op, **fields})
        except PeerGone:
            raise BridgeError("unknown", "the bridge ended before it responded") from None
        except TimeoutError:
            if self.last_contact == contact:
                self._hung(peer)
            raise BridgeError("unknown", "the bridge did not respond") from None
        if not response.get("ok"):
            raise _failure(response)
        self.last_contact = time.time()
        return _normalised(response)

    async def serve(self, peer: Peer) -> None:
        """Handle what the bridge says until it ends."""
        async for line in peer.lines():
            if isinstance(line, Junk):
                self._skip(f"a line that is {line.reason} (logs belong on stderr): {line.start!r}")
            elif "event" in line:
                self._hear(line)
                if line.get("ack") is not None:
                    self._host.when_durable(partial(peer.write, {"op": "ack", "ack": line["ack"]}))
            elif "id" in line:
                peer.settle(line)
                await asyncio.sleep(0)  # A question counts as delivered before its answer is read.
            else:
                self._skip("a line with neither `event` nor `id`")

    def _hear(self, line: Json) -> None:
        if (kind := _EVENTS.get(str(line["event"]))) is None:
            return self._skip(f"the unknown event {str(line['event'])[:40]!r}")
        try:
            event = msgspec.convert(_normalised(line), kind, strict=False)
        except (msgspec.ValidationError, RecursionError) as error:
            return self._skip(f"a `{line['event']}` event: {error}")
        if isinstance(event, Health) and event.state != "running":
            self.warning = ""
            return self.become(event.state, event.detail)
        self.last_contact = time.time()
        if isinstance(event, Ready):
            self._accept(event)
        elif isinstance(event, Health):
            self.warning = event.detail[:1000] or self.warning  # A mere heartbeat withdraws nothing.
        is_connected = self.state in ("running", "reconnecting")
        if isinstance(event, Ready) or (isinstance(event, Health) and is_connected):
            self.become("running", self.warning)
        return self._host.receive(self, event)

    def _accept(self, ready: Ready) -> None:
        self.ready, manifest = ready, self.manifest
        limit = max(ready.max_message_len or manifest.max_message_len, 16)
        self.profile = Profile(
            format=manifest.format, limit=limit, unit=manifest.length_unit, pings=manifest.pings
        )

    def _skip(self, what: str) -> None:
        self._complain("%s: skipped %s", self.name, what)

    def _hung(self, peer: Peer) -> None:
        """Nothing at all was heard in the whole time that an op may take."""
        self._complain("%s: not responding", self.name)

    def _fold(self, sender: str) -> str:
        return sender.lower() if self.manifest.ids_ignore_case and sender.isascii() else sender


def _normalised(line: Json, depth: int = 0) -> Json:
    """With numeric ids as strings, and null as absent."""
    result: Json = {}
    for name, value in line.items():
        if name in _ID_FIELDS and type(value) in (int, float):
            value = str(value)
        elif name in ("reply_to", "unsupported_content") and not isinstance(value, str):
            continue  # An older bridge may use these names for other data; its message is still valid.
        elif name == "sender_aliases" and isinstance(value, list):
            value = [str(alias) for alias in value if alias is not None]
        elif isinstance(value, list) and not depth:
            value = [_normalised(item, 1) if isinstance(item, dict) else item for item in value]
        if value is not None:
            result[name] = value
    return result


def _failure(response: Json) -> BridgeError:
    kind = response.get("kind")
    try:
        wait = float(response.get("retry_after", ""))
    except TypeError, ValueError, OverflowError:
        wait = math.nan
    return BridgeError(
        kind if kind in get_args(Kind) else None,
        str(response.get("error") or "no reason given")[:1000],
        wait if math.isfinite(wait) else None,
    )

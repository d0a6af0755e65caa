"""The bridge kit: everything that a Python bridge would repeat.

Subclass `Bridge`, write `listen`, add a method for each op, and call `run`. An op's method takes
its request from `ops` and may run at the same time as any other. It returns

    send, ask, send_file    the new message's id, or a `SendResult` with its id and timestamp
    find                    that id, or None
    read                    a list of `Quote`
    fetch                   the path of the download
    the others              nothing
"""

import asyncio
import dataclasses
import gc
import itertools
import logging
import os
import random
import re
import sys
import time
import traceback
from collections.abc import Coroutine
from pathlib import Path
from typing import Any, Literal, NoReturn

from tieline_protocol import ops
from tieline_protocol.cursor import Cursor
from tieline_protocol.errors import BridgeError
from tieline_protocol.events import Event, File, Health, Message, Ready
from tieline_protocol.framing import Json, Junk, encode, excess
from tieline_protocol.secrets import Redactor
from tieline_protocol.stream import read_lines, read_modestly

log = logging.getLogger("bridge")

_RESULT_FIELD = {"read": "messages", "fetch": "path"}
_STABLE_SECONDS = 60  # A connection that lasted this long starts the backoff afresh.
_LAST_OPS_SECONDS = 2
_TIME_SCALE = float(os.environ.get("TIELINE_TIME_SCALE") or 1)


def scaled(seconds: float) -> float:
    """A deadline or a pause of the bridge's own choosing, times `TIELINE_TIME_SCALE`.

    Pass each one through here, so that a test can watch a minute's silence in a second.
    """
    return seconds * _TIME_SCALE


class Bridge:
    key_window: float = 0
    """Seconds for which the platform deduplicates on an op's `key`."""
    longest_backoff: float = 60

    def __init__(self) -> None:
        self.data = Path(os.environ["TIELINE_CHANNEL_DATA"])
        self.cursor = Cursor(self.data / "cursor.json")
        self._acks: dict[str, asyncio.Future[None]] = {}
        self._tokens = map(str, itertools.count(1))
        self._working: set[asyncio.Task[None]] = set()
        self._redact = Redactor()
        self._redact.learn(os.environ)
        # Libraries print. The protocol keeps the real stdout, and they get stderr.
        self._wire = os.fdopen(os.dup(1), "wb")
        os.dup2(2, 1)
        sys.stdout = sys.stderr = _RedactedStderr(self._redact)
        logging.basicConfig(format="%(message)s", level=logging.WARNING, force=True)
        log.setLevel(logging.INFO)

    def configure(self) -> None:
        """Read the settings, once, before `listen`. A `BridgeError` fails the channel with its words."""

    async def listen(self) -> None:
        """Connect, call `ready`, then `deliver` what arrives.

        Returning or raising reconnects, with backoff. A failure of kind `auth` or `refused` is final.
        """
        raise NotImplementedError

    def explain(self, error: Exception) -> BridgeError | None:
        """Say what one of the platform library's exceptions means. Any other counts as `unknown`."""
        return None

    def ready(self, *, owner_chat: str | None = None, max_message_len: int | None = None) -> None:
        """Tell the core that ops can be sent. Call it after each connect."""
        extra = [op for op in ops.OPTIONAL if hasattr(self, op)]
        self.emit(
            Ready(
                owner_chat=owner_chat, max_message_len=max_message_len, key_window=self.key_window, ops=extra
            )
        )

    def alive(self) -> None:
        """Report contact with the platform, such as an empty poll or a heartbeat."""
        self.emit(Health(state="running"))

    def emit(self, event: Event) -> None:
        self._write(_line(event))

    async def deliver(self, *events: Event) -> None:
        """Hand events over, in order, and return once the core has stored or refused them all.

        Only after that may the bridge confirm them to the platform or move its cursor.
        """
        loop = asyncio.get_running_loop()
        waiting = {next(self._tokens): loop.create_future() for _ in events}
        self._acks |= waiting
        self._write(*(_line(event, ack=token) for token, event in zip(waiting, events, strict=True)))
        for ack in waiting.values():
            await ack

    def in_background(self, work: Coroutine[Any, Any, object]) -> None:
        """Start a courtesy that nothing should wait for. Its failure is only logged."""

        async def attempt() -> None:
            try:
                await work
            except Exception as raised:
                log.info("%s", self._failure(raised))

        self._start(attempt())

    def download_path(self, name: str) -> Path:
        """A new place in the inbox folder for a file whose name the sender chose."""
        folder = Path(os.environ["TIELINE_CHANNEL_INBOX"], os.urandom(6).hex())
        folder.mkdir(mode=0o700, parents=True)
        return folder / (re.sub(r"[^\w.\- ]", "_", name)[-60:].lstrip(". ") or "file")

    async def save_download(self, name: str, content: bytes) -> Path:
        path = self.download_path(name)
        await asyncio.to_thread(path.write_bytes, content)
        return path

    def run(self) -> NoReturn:
        """Serve until stdin closes."""
        gc.freeze()  # What the imports built lives for ever, and need not be scanned again.
        asyncio.new_event_loop().run_until_complete(self._serve())
        os._exit(0)  # A library's thread may be deep in a long poll.

    async def _serve(self) -> None:
        reader = asyncio.StreamReader()
        transport, _ = await asyncio.get_running_loop().connect_read_pipe(
            lambda: asyncio.StreamReaderProtocol(reader), sys.stdin
        )
        read_modestly(transport)
        listening = asyncio.create_task(self._stay_connected())
        async for line in read_lines(reader):
            if isinstance(line, Junk):
                log.warning("skipped a line that is %s", line.reason)
            elif line.get("op") == "ack":
                if (ack := self._acks.pop(str(line.get("ack")), None)) and not ack.done():
                    ack.set_result(None)
            elif "id" in line:
                self._start(self._respond(line))
        listening.cancel()
        await asyncio.wait([listening, *self._working], timeout=_LAST_OPS_SECONDS)

    def _start(self, work: Coroutine[Any, Any, None]) -> None:
        self._working.add(task := asyncio.create_task(work))
        task.add_done_callback(self._working.discard)

    async def _stay_connected(self) -> None:
        try:
            self.configure()
        except Exception as raised:
            return self._report("failed", self._failure(raised))
        failures = 0
        while True:
            began = time.monotonic()
            try:
                await self.listen()
                error = BridgeError("retry", "the platform closed the connection")
            except Exception as raised:
                error = self._failure(raised)
            if error.kind in ("auth", "refused"):
                return self._report("failed", error)
            self._report("reconnecting", error)
            failures = 0 if time.monotonic() - began > scaled(_STABLE_SECONDS) else min(failures + 1, 20)
            backoff = min(0.25 * 2**failures, self.longest_backoff) * random.uniform(0.5, 1)
            await asyncio.sleep(max(scaled(backoff), error.retry_after or 0))

    def _report(self, state: Literal["reconnecting", "failed"], error: BridgeError) -> None:
        self.emit(Health(state=state, detail=self._redact(str(error))))

    async def _respond(self, request: Json) -> None:
        response: Json = {"id": request["id"], "ok": True}
        try:
            response |= await self._perform(request)
        except Exception as raised:
            error = self._failure(raised)
            response |= {"ok": False, "error": self._redact(str(error)), "kind": error.kind}
            if error.retry_after is not None:
                response["retry_after"] = error.retry_after
        self._write(encode(response))

    async def _perform(self, request: Json) -> Json:
        name = str(request.get("op"))
        if name not in ops.REQUESTS or not hasattr(self, name):
            raise BridgeError("unsupported", f"this channel cannot do {name}")
        shape = ops.REQUESTS[name]
        fields = {key: value for key, value in request.items() if key in shape.__dataclass_fields__}
        try:
            op = shape(**fields)
        except TypeError as error:
            raise BridgeError("refused", f"an incomplete {name}: {error}") from None
        result = await getattr(self, name)(op)
        if result is None and name != "find":
            return {}
        if isinstance(result, ops.SendResult):
            return dict(_to_json(result))
        return {_RESULT_FIELD.get(name, "msg_id"): _to_json(result)}

    def _failure(self, error: Exception) -> BridgeError:
        while isinstance(error, ExceptionGroup):
            error = error.exceptions[0]
        if isinstance(error, BridgeError):
            return error
        if isinstance(error.__cause__, BridgeError):
            return error.__cause__  # A library wrapped what our own transport raised.
        if explained := self.explain(error):
            return explained
        if not isinstance(error, OSError):
            traceback.print_exception(error)
        return BridgeError("unknown", f"{type(error).__name__}: {error}".removesuffix(": "))

    def _write(self, *lines: bytes) -> None:
        try:
            self._wire.write(b"".join(lines))
            self._wire.flush()
        except BrokenPipeError:
            os._exit(0)  # The core is gone.


class _RedactedStderr:
    def __init__(self, redact: Redactor) -> None:
        self._stream, self._redact = sys.stderr, redact

    def write(self, text: str) -> int:
        return self._stream.write(self._redact(text))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def _line(event: Event, **more: str) -> bytes:
    name = type(event).__name__.lower()
    line = encode({"event": name, **_to_json(event), **more})
    if isinstance(event, Message) and (reason := excess(line)):
        # The core would skip the line, and all that follow would wait for its `ack`.
        lost = File(name="The message's text", error=f"It is {reason}.")
        rest = dataclasses.replace(event, text="", context=(), files=[*event.files, lost])
        return encode({"event": name, **_to_json(rest), **more})
    return line


def _to_json(value: Any) -> Any:
    """Plain JSON values, without the fields that hold their default."""
    if fields := getattr(value, "__dataclass_fields__", None):
        return {
            name: _to_json(item)
            for name, item in vars(value).items()
            if item != fields[name].default or name in ("text", "protocol")
        }
    if isinstance(value, list | tuple):
        return [_to_json(item) for item in value]
    return str(value) if isinstance(value, Path) else value

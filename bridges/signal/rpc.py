"""One run of `signal-cli jsonRpc`, and what its errors mean."""

import asyncio
import contextlib
import itertools
import json
import re
from collections import deque
from collections.abc import AsyncIterator, Callable, Sequence
from typing import IO, Any

from tieline_protocol.errors import BridgeError
from tieline_protocol.framing import Json
from tieline_protocol.kit import log

_UNREGISTERED = re.compile(r"^User \S+ is not registered|Authorization failed", re.MULTILINE)
_REGISTER = "SIGNAL_NUMBER is not registered or linked in signal-cli's folder. See `signal-cli link`."
_INSTALL = "Install it from https://github.com/AsamK/signal-cli, or set SIGNAL_CLI_COMMAND."
_GRACE_SECONDS = 1.5  # The kit and the core wait for two.
_USER_ERROR, _UNTRUSTED_KEY, _RATE_LIMIT, _NO_METHOD = -1, -4, -5, -32601
_USUAL_WAIT = 60
_UNDELIVERED = {
    "IDENTITY_FAILURE": "the recipient's safety number changed: see `signal-cli trust`",
    "UNREGISTERED_FAILURE": "the recipient is not on Signal",
}


class SignalCli:
    def __init__(self) -> None:
        self._process: asyncio.subprocess.Process | None = None
        self._ids = itertools.count(1)
        self._waiting: dict[int, asyncio.Future[Json]] = {}
        self._last_words: deque[str] = deque(maxlen=4)
        self.absence = BridgeError("retry", "signal-cli is not running")
        """Why a call cannot be made while no process runs."""

    @contextlib.asynccontextmanager
    async def running(self, command: Sequence[str], stdout: IO[bytes]) -> AsyncIterator[None]:
        """It stays in the bridge's process group, and also ends by itself when its stdin closes."""
        pipe = asyncio.subprocess.PIPE
        try:
            process = await asyncio.create_subprocess_exec(*command, stdin=pipe, stdout=stdout, stderr=pipe)
        except (FileNotFoundError, PermissionError) as error:
            raise BridgeError("refused", f"cannot run {command[0]}: {error.strerror}. {_INSTALL}") from None
        self._process = process
        self._last_words.clear()
        try:
            yield
        finally:
            self.hang_up()
            self._process = None
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(process.wait(), _GRACE_SECONDS)
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            for reply in self._waiting.values():
                if not reply.done():
                    reply.set_exception(BridgeError("unknown", "signal-cli ended before it answered"))

    def hang_up(self) -> None:
        """Have it finish the calls that it has begun, and end."""
        if self._process and self._process.stdin:
            self._process.stdin.close()

    async def wait(self, on_locked: Callable[[], None]) -> None:
        """Pass its log on until it ends, and note why it did."""
        assert self._process and self._process.stderr
        async for raw in self._process.stderr:
            line = raw.decode(errors="replace").rstrip()
            log.info("signal-cli: %s", line)
            if line[:1].strip():  # Not a frame of a stack trace.
                self._last_words.append(line[:300])
            if "in use by another instance" in line:
                on_locked()
        status, words = await self._process.wait(), "\n".join(self._last_words)
        ending = BridgeError("retry", f"signal-cli ended with status {status}. {words}".strip())
        self.absence = BridgeError("auth", _REGISTER) if _UNREGISTERED.search(words) else ending

    def answer(self, lines: list[Json]) -> None:
        for line in lines:
            if (reply := self._waiting.get(line.get("id") or 0)) and not reply.done():
                reply.set_result(line)

    async def call(self, method: str, **params: Any) -> Any:
        stdin = self._process and self._process.stdin
        if not stdin or stdin.is_closing():
            raise BridgeError(self.absence.kind, str(self.absence))
        number = next(self._ids)
        self._waiting[number] = asyncio.get_running_loop().create_future()
        request = {"jsonrpc": "2.0", "id": number, "method": method} | ({"params": params} if params else {})
        stdin.write(json.dumps(request).encode() + b"\n")  # ASCII, which reads the same in every locale.
        try:
            reply = await self._waiting[number]
        finally:
            del self._waiting[number]
        if error := _failure(reply):
            raise error
        return reply["result"]


def _failure(reply: Json) -> BridgeError | None:
    """The code is the same for a wrong call and a dead network, so each recipient's result comes first."""
    error = reply.get("error")
    outcome = (error.get("data") or {}).get("response") if error else reply["result"]
    results = outcome.get("results", []) if isinstance(outcome, dict) else []
    by_type = {result["type"]: result for result in results}
    if results and "SUCCESS" not in by_type:
        return _undelivered(by_type)
    if not error:
        if missed := sorted(by_type.keys() - {"SUCCESS"}):
            log.warning("some members of a group were not reached: %s", ", ".join(missed))
        return None
    text = str(error.get("message"))
    if "Authorization failed" in text:
        return BridgeError("auth", _REGISTER)
    if error["code"] == _RATE_LIMIT:
        return BridgeError("rate_limited", text, _USUAL_WAIT)
    refused = error["code"] in (_USER_ERROR, _UNTRUSTED_KEY, _NO_METHOD) or "AttachmentInvalid" in text
    return BridgeError("refused" if refused else "unknown", text)


def _undelivered(by_type: dict[str, Json]) -> BridgeError:
    if "NETWORK_FAILURE" in by_type:
        return BridgeError("unknown", "signal-cli got no answer from Signal")
    if limit := by_type.get("RATE_LIMIT_FAILURE"):
        detail = "Signal is limiting this account"
        if token := limit.get("token"):
            detail += f". To lift that: signal-cli submitRateLimitChallenge --challenge {token} --captcha ..."
            log.warning("%s", detail)
        return BridgeError("rate_limited", detail, max(limit.get("retryAfterSeconds") or 0, 0) or _USUAL_WAIT)
    reasons = (_UNDELIVERED.get(each, f"Signal answered {each}") for each in by_type)
    return BridgeError("refused", "; ".join(reasons))

"""python-telegram-bot's `Bot` on tieline's HTTP client, and what its errors mean."""

import json
import re
import warnings
from datetime import timedelta
from typing import Any

from tieline_common import http, imports
from tieline_protocol.errors import BridgeError, Kind
from tieline_protocol.kit import scaled

# The library's own HTTP client and Telegram Passport would double the time to start.
imports.hollow_out("httpx")
imports.leave_out("cryptography")

from telegram import Bot, InputFile, error  # noqa: E402
from telegram.error import BadRequest as BadRequest  # noqa: E402
from telegram.error import InvalidToken as InvalidToken  # noqa: E402
from telegram.request import BaseRequest, RequestData  # noqa: E402

warnings.filterwarnings("ignore", "Please use 'Bot|.*`retry_after`")

BAD_TOKEN = "Telegram refused TELEGRAM_BOT_TOKEN. Send /token to https://t.me/BotFather for the right one."
_WEBHOOK = "this bot has a webhook, so another service gets its messages. Remove it, or make a new bot."
_RIVAL = "another program is polling with this bot's token. Stop it, or make a new bot for tieline."
_BAD_MARKUP = re.compile(r"parse entities|entit(y|ies)[_ ]|url", re.IGNORECASE)


class Api:
    def __init__(self, base_url: str, token: str) -> None:
        transport = _Transport(http.Client(base_url))
        self.bot = Bot(token, f"{base_url}/bot", f"{base_url}/file/bot", transport, transport)

    async def call(self, method: str, *, patience: float | None = None, **params: Any) -> Any:
        """Call a method for its plain JSON: the library's objects cost more CPU than the request."""
        return await self.bot.do_api_request(method, params, read_timeout=patience)

    async def upload(self, kind: str, file: http.Upload, **params: Any) -> Any:
        params[kind] = InputFile(file.content, file.name)
        return await self.call(f"send{kind.title()}", patience=scaled(120), **params)


class _Transport(BaseRequest):
    read_timeout = None

    def __init__(self, client: http.Client) -> None:
        self._client = client

    async def initialize(self) -> None:
        """Connections are made on demand."""

    async def shutdown(self) -> None:
        """They end with the process."""

    async def do_request(
        self,
        url: str,
        method: str,
        request_data: RequestData | None = None,
        read_timeout: Any = None,
        *_others: Any,
        **_timeouts: Any,
    ) -> tuple[int, bytes]:
        body, headers = None, {}
        if request_data and request_data.contains_files:
            files: Any = request_data.multipart_data
            body, headers["Content-Type"] = http.multipart(request_data.json_parameters, files)
        elif request_data:
            body, headers["Content-Type"] = json.dumps(request_data.parameters).encode(), "application/json"
        timeout = read_timeout if isinstance(read_timeout, int | float) else None
        response = await self._client.request(method, url, body, headers, timeout)
        if response.status >= 300 and not response.body.startswith(b"{"):
            # A proxy's own page, whose 403 or 404 says nothing about the chat or the token.
            kind: Kind = "unknown" if response.status >= 500 else "retry"
            detail = f"HTTP {response.status} from something that is not the Bot API"
            raise BridgeError("refused" if response.status == 413 else kind, detail)
        return response.status, response.body


def explain(raised: Exception) -> BridgeError | None:
    text = str(raised)
    match raised:
        case error.RetryAfter(retry_after=wait):
            seconds = wait.total_seconds() if isinstance(wait, timedelta) else wait
            return BridgeError("rate_limited", text, seconds)
        case error.InvalidToken():
            return BridgeError("auth", BAD_TOKEN)
        case error.Conflict():
            return BridgeError("retry", _WEBHOOK if "webhook" in text else _RIVAL, scaled(5))
        case error.BadRequest() if _BAD_MARKUP.search(text):
            return BridgeError("markup", text)
        case error.BadRequest() if re.search("too[_ ]long", text, re.IGNORECASE):
            return BridgeError("too_long", text)
        case error.BadRequest() | error.Forbidden() | error.ChatMigrated():
            return BridgeError("refused", text)
        case error.TelegramError():
            return BridgeError("unknown", text)  # A 5xx, which may follow a send that landed.
    return None

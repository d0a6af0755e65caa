"""Slack's Web API client on tieline's HTTP client, and what its errors mean."""

from collections.abc import AsyncIterator
from typing import Any
from urllib.parse import urlsplit

from tieline_common import imports, rest, settings
from tieline_common.failures import patiently
from tieline_protocol.errors import BridgeError, Kind
from tieline_protocol.framing import Json

# The library's own transport repeats a post whose reply is lost, and would cost 10 MB.
imports.hollow_out("aiohttp", "aiohttp.web")

from slack_sdk.web.async_client import AsyncWebClient  # noqa: E402

PAGE = 200
_KINDS: dict[Kind, str] = {
    "auth": "invalid_auth not_authed token_revoked token_expired account_inactive not_allowed_token_type",
    "rate_limited": "ratelimited rate_limited",
    "retry": "service_unavailable request_timeout team_added_to_org",
    "unknown": "fatal_error internal_error",
    "markup": "invalid_blocks invalid_blocks_format",
    "too_long": "msg_too_long msg_blocks_too_long",
}


class Api(AsyncWebClient):
    def __init__(self) -> None:
        url = settings.server_url("SLACK_API_URL", "https://slack.com/api")
        super().__init__(token := settings.token("SLACK_BOT_TOKEN", "xoxb-"), f"{url}/", retry_handlers=[])
        self.http = rest.Api(url, "SLACK_API_URL", f"Bearer {token}", str(urlsplit(url).hostname))

    async def _request(self, *, http_verb: str, api_url: str, req_args: Json) -> Json:
        json, form, headers = req_args["json"], req_args["params"], req_args["headers"]
        data = await self.http.call("POST", api_url, json, form=form, headers=headers)
        if not data["ok"]:
            raise _failure(data, "SLACK_APP_TOKEN" if "connections" in api_url else "SLACK_BOT_TOKEN")
        return {"data": data, "headers": {}, "status_code": 200}

    async def pages(self, method: str, **params: Any) -> AsyncIterator[list[Json]]:
        """A listing of channels or of messages."""
        params["limit"] = PAGE
        while params.get("cursor") != "":
            reply = await patiently(lambda: self.api_call(method, params=params))
            yield reply["messages"] or reply["channels"] or []
            params["cursor"] = (reply["response_metadata"] or {}).get("next_cursor", "")

    async def thread(self, chat: str, ts: str, **params: Any) -> list[Json]:
        """Oldest first. The first message comes along, whatever the range."""
        listing = self.pages("conversations.replies", channel=chat, ts=ts, **params)
        return list({post["ts"]: post async for page in listing for post in page}.values())


def _failure(data: Json, variable: str) -> BridgeError:
    code = data.get("error", "")
    kind: Kind = next((kind for kind, codes in _KINDS.items() if code in codes.split()), "refused")
    if code == "missing_scope":
        return BridgeError("auth", f"{variable} lacks the scope {data.get('needed')}. Add it, and reinstall.")
    if kind == "auth":
        return BridgeError(kind, f"Slack refused {variable} ({code}). See https://api.slack.com/apps")
    return BridgeError(kind, f"Slack refused ({code})", code=code)

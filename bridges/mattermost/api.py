"""mattermostdriver's endpoints on tieline's HTTP client, which makes each of them a coroutine."""

import re
from typing import Any

from tieline_common import http, imports, rest, settings
from tieline_protocol.errors import BridgeError
from tieline_protocol.framing import Json

imports.hollow_out("requests")

from mattermostdriver import Driver  # noqa: E402

_TOO_LONG = ("model.post.is_valid.message_length.app_error", "model.post.is_valid.msg.app_error")


def connect() -> Any:
    return Driver({}, client_cls=_Client)


class _Client(rest.Api):
    bad_token = (
        "Mattermost refused MATTERMOST_BOT_TOKEN. Under Integrations > Bot Accounts, create a new token, "
        "and copy the token itself and not its ID."
    )

    def __init__(self, _options: Json) -> None:
        site = settings.server_url("MATTERMOST_BASE_URL").removesuffix("/api/v4")
        token = settings.token("MATTERMOST_BOT_TOKEN")
        super().__init__(f"{site}/api/v4", "MATTERMOST_BASE_URL", f"Bearer {token}")

    async def get(self, endpoint: str, params: Json | None = None) -> Any:
        return await self.call("GET", endpoint, query=params)

    async def delete(self, endpoint: str, params: Json | None = None) -> Any:
        return await self.call("DELETE", endpoint, query=params)

    async def put(self, endpoint: str, options: Any) -> Any:
        return await self.call("PUT", endpoint, options)

    async def post(
        self, endpoint: str, options: Any = None, params: Any = None, data: Any = None, files: Any = None
    ) -> Any:
        return await self.call("POST", endpoint, options, query=params, form=data, files=files)

    async def request(self, method: str, path: str, json: Any = None, **options: Any) -> http.Response:
        if not re.fullmatch(r"(/\w+)+", path, re.ASCII):  # An agent may have written the address.
            raise BridgeError("refused", "an id on Mattermost is 26 letters and digits")
        return await super().request(method, path, json, **options)

    def failure(self, response: http.Response) -> BridgeError | None:
        if response.status < 300:
            return None
        error = self.parse(response)
        if error.get("id") in _TOO_LONG:
            return BridgeError("too_long", error["message"])
        return self.by_status(response, f"{error.get('message')} ({error.get('id')})", error.get("id"))

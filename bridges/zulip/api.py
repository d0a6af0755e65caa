"""The zulip package's endpoints on tieline's HTTP client, which makes each of them a coroutine."""

import json
from typing import Any
from urllib.parse import quote, unquote

from tieline_common import http, imports, rest, settings
from tieline_protocol.errors import BridgeError
from tieline_protocol.framing import Json

imports.hollow_out("requests", "distro")

import zulip  # noqa: E402

_ALREADY_SO = ("REACTION_ALREADY_EXISTS", "REACTION_DOES_NOT_EXIST")
_POLL_SECONDS = 90  # The server sends a heartbeat about every 50.


class Client(rest.Api, zulip.Client):
    bad_token = "Zulip refused ZULIP_BOT_EMAIL and ZULIP_API_KEY. Copy both from Personal settings > Bots."

    def __init__(self) -> None:
        """The library's own would block on a request, and take settings from ~/.zuliprc."""
        self.site = settings.server_url("ZULIP_ORGANIZATION_URL").removesuffix("/api/v1").removesuffix("/api")
        login = http.basic(settings.text("ZULIP_BOT_EMAIL"), settings.text("ZULIP_API_KEY"))
        super().__init__(f"{self.site}/api/", "ZULIP_ORGANIZATION_URL", login)

    def do_api_query(self, fields: Json, url: str, *, method: str, **how: Any) -> Any:  # type: ignore[override]
        form = {key: each if isinstance(each, str) else json.dumps(each) for key, each in fields.items()}
        if method == "GET":
            return self.call(method, url, query=form, patience=_POLL_SECONDS if how["longpolling"] else 30)
        return self.call(method, url, form=form, files=how["files"] and {"filename": how["files"][0]})

    def failure(self, response: http.Response) -> BridgeError | None:
        if response.status < 300 or (reply := self.parse(response)).get("code") in _ALREADY_SO:
            return None
        detail = f"{reply.get('msg')} ({reply.get('code')})"
        if reply.get("code") == "NONEXISTENT_SUBDOMAIN":
            detail += ". Check ZULIP_ORGANIZATION_URL."
        return self.by_status(response, detail)

    async def read_upload(self, path: str) -> bytes:
        """By a short-lived address that needs no key, since it may lead to a storage service."""
        if ".." in (path := unquote(path)).split("/"):
            raise BridgeError("refused", "this is not the address of an upload")
        gone = dict.fromkeys((403, 404), "the file is gone, or the bot may not see it")  # These come as HTML.
        signed = await self.call("GET", f"v1{quote(path)}", refusals=gone)
        return await http.download(self.site, signed["url"])

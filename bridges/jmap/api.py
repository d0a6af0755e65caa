"""A JMAP session (RFC 8620): method calls, blobs and pushed events."""

import re
from collections.abc import AsyncIterator
from typing import Any
from urllib.parse import quote, urljoin, urlsplit

from tieline_common import http, rest, settings
from tieline_protocol.errors import BridgeError, Kind
from tieline_protocol.framing import Json
from tieline_protocol.kit import scaled

CORE, MAIL, SUBMISSION, CALENDARS = (
    f"urn:ietf:params:jmap:{name}" for name in ("core", "mail", "submission", "calendars")
)
_PING_SECONDS = 60
_SILENT_SECONDS = 330  # A server may ping as seldom as every five minutes.
_URLS = ("apiUrl", "downloadUrl", "uploadUrl", "eventSourceUrl")
_LONGEST_EVENT = 1 << 20
_KINDS: dict[str, Kind] = {
    "serverFail": "unknown",
    "serverPartialFail": "unknown",
    "serverUnavailable": "retry",
    "rateLimit": "retry",
    "tooLarge": "too_long",
}


class MethodError(BridgeError):
    """A call, or one object of it, was turned down."""

    def __init__(self, method: str, error: Json) -> None:
        detail = f"the server answered {method} with {error['type']} {error.get('description') or ''}"
        super().__init__(_KINDS.get(error["type"], "refused"), detail.strip(), code=error["type"])


class Api(rest.Api):
    bad_token = "the server refused JMAP_TOKEN. With a password, set JMAP_USER as well."
    foreign_host = "the server wants JMAP_TOKEN sent to {}. If you trust it, add it to JMAP_OTHER_HOSTS."
    redirects = (301, 302, 303, 307, 308)

    def __init__(self) -> None:
        url = settings.server_url("JMAP_URL")
        user, secret = settings.text("JMAP_USER"), settings.text("JMAP_TOKEN")
        login = http.basic(user, secret) if user else f"Bearer {settings.token('JMAP_TOKEN')}"
        hosts = [str(urlsplit(url).hostname), *settings.listed("JMAP_OTHER_HOSTS")]
        super().__init__(url, "JMAP_URL", login, *map(str.lower, hosts))
        self.session: Json = {}

    async def open(self) -> None:
        response = await self.request("GET", "" if urlsplit(self.base_url).path else "/.well-known/jmap")
        session = self.parse(response)
        session |= {
            name: self.own(urljoin(response.url, session[name])) for name in _URLS if session.get(name)
        }
        if not (session.get("primaryAccounts", {}).get(MAIL) and SUBMISSION in session["capabilities"]):
            raise BridgeError("refused", "JMAP_TOKEN must allow reading and sending mail at JMAP_URL")
        self.session = session

    @property
    def has_calendars(self) -> bool:
        return bool(self.session["primaryAccounts"].get(CALENDARS))

    async def invoke(self, method: str, **arguments: Any) -> Json:
        using = [CALENDARS] if method.startswith("Calendar") else [MAIL, SUBMISSION]
        arguments["accountId"] = self.session["primaryAccounts"][using[0]]
        request = {"using": [CORE, *using], "methodCalls": [[method, arguments, "0"]]}
        name, result, _ = (await self.call("POST", self.session["apiUrl"], request))["methodResponses"][0]
        if name == "error":
            raise MethodError(method, result)
        return dict(result)

    async def create(self, method: str, field: str, value: Json, **arguments: Any) -> Json:
        """Make one object, whose creation id is `new`. Return its `id` and other server-set properties."""
        result = await self.invoke(method, **{field: {"new": value}}, **arguments)
        if error := (result.get("notCreated") or {}).get("new"):
            if error.get("existingId"):  # An earlier try got this far.
                return {"id": error["existingId"]}
            raise MethodError(method, error)
        return dict(result["created"]["new"])

    async def get(self, kind: str, ids: list[str], **arguments: Any) -> AsyncIterator[Json]:
        """Those that still exist, in the order of `ids`."""
        step = min(self.session["capabilities"][CORE]["maxObjectsInGet"], 100)
        for start in range(0, len(ids), step):
            batch = ids[start : start + step]
            reply = await self.invoke(f"{kind}/get", ids=batch, **arguments)
            found = {each["id"]: each for each in reply["list"]}
            for each in filter(None, map(found.get, batch)):
                yield each

    async def query(self, kind: str, **arguments: Any) -> list[str]:
        """All the ids, however few the server gives at a time."""
        ids: list[str] = []
        while True:
            page = await self.invoke(f"{kind}/query", position=len(ids), calculateTotal=True, **arguments)
            ids += page["ids"]
            if not page["ids"] or len(ids) >= page["total"]:
                return ids

    async def blob(self, blob_id: str) -> bytes:
        url = self._url("downloadUrl", blobId=blob_id, type="application/octet-stream", name="part")
        return await self.download(url)

    async def upload(self, mail: bytes) -> str:
        if len(mail) > (limit := self.session["capabilities"][CORE]["maxSizeUpload"]):
            raise BridgeError("too_long", f"the mail server takes at most {limit:,} bytes")
        url, headers = self._url("uploadUrl"), {"Content-Type": "message/rfc822"}
        return str((await self.call("POST", url, content=mail, headers=headers))["blobId"])

    async def events(self) -> AsyncIterator[tuple[str, str]] | None:
        """Each pushed event's name and data from now on, or None if the server does not push."""
        if not self.session.get("eventSourceUrl"):
            return None
        types = "Email,Calendar,CalendarEvent,CalendarAlert" if self.has_calendars else "Email"
        ping = max(1, round(scaled(_PING_SECONDS)))
        url = self._url("eventSourceUrl", types=types, closeafter="no", ping=str(ping))
        headers = {"Accept": "text/event-stream"}
        response = await self.exchange("GET", url, None, headers, _SILENT_SECONDS, stream=True)
        return _events(response.stream) if response.stream else None

    def _url(self, template: str, /, **values: str) -> str:
        values["accountId"] = self.session["primaryAccounts"][MAIL]
        return re.sub(r"\{(\w+)\}", lambda match: quote(values[match[1]], safe=","), self.session[template])


async def _events(lines: AsyncIterator[bytes]) -> AsyncIterator[tuple[str, str]]:
    name, data = "", ""
    try:
        async for line in lines:
            field, _, value = line.decode(errors="replace").removesuffix("\r").partition(":")
            if field == "event":
                name = value.strip()
            elif field == "data":
                data = (data + value)[:_LONGEST_EVENT]
            elif not line.strip():
                yield name, data
                name, data = "", ""
    except OSError as error:
        raise BridgeError("retry", f"the server's event stream broke off: {error!r}") from None

"""A platform's JSON API: one credential, the hosts that may see it, and what its answers mean."""

import contextlib
import functools
import json as jsonlib
import re
import time
from collections.abc import Mapping
from email.utils import parsedate_to_datetime
from typing import Any
from urllib.parse import urlencode, urljoin, urlsplit

from tieline_common import http
from tieline_common.failures import nothing_posted
from tieline_protocol.errors import BridgeError
from tieline_protocol.kit import scaled

FILE_SECONDS = 120
_MOST_REDIRECTS = 5
_DATE_SECONDS = 3  # How old a `Date` may be on arrival: it is rounded down, and has travelled.


class Api:
    """`setting` is the variable that holds the address. `domains` may see the credential too."""

    bad_token = "the server refused the token"
    """What to tell the owner after a 401."""
    foreign_host = "{} is no host of this channel's server"
    user_agent = "tieline"
    redirects: tuple[int, ...] = ()
    """The statuses that are followed, among its own hosts."""

    def __init__(self, base_url: str, setting: str, authorization: str, *domains: str) -> None:
        self.base_url, self._setting, self._domains = base_url, setting, domains
        self.headers = {"Authorization": authorization, "User-Agent": self.user_agent}
        self._client = functools.cache(http.Client)
        self._clock_error = 0.0

    def failure(self, response: http.Response) -> BridgeError | None:
        """What an answer means, if it is no success."""
        if response.status < 300:
            return None
        return self.by_status(response, f"HTTP {response.status} from {urlsplit(response.url).hostname}")

    def by_status(self, response: http.Response, detail: str, code: object = None) -> BridgeError:
        """For a failure about which the platform says nothing more precise."""
        if response.status == 401:
            return BridgeError("auth", self.bad_token)
        if response.status == 429:
            return BridgeError("rate_limited", detail, retry_after(response) or scaled(5), code=code)
        # A server's error may follow a send that landed.
        return BridgeError("unknown" if response.status >= 500 else "refused", detail, code=code)

    def parse(self, response: http.Response) -> Any:
        """The body, at any status. If it is no JSON, a proxy or another site has answered."""
        try:
            return None if response.status == 204 else jsonlib.loads(response.body)
        except ValueError:
            if response.status in (413, 429) or response.status >= 500:
                raise self.by_status(response, f"HTTP {response.status} from the server") from None
            detail = f"HTTP {response.status} from something that is not the API. Check {self._setting}."
            raise BridgeError("retry", detail) from None

    async def call(self, method: str, path: str, json: Any = None, **options: Any) -> Any:
        return self.parse(await self.request(method, path, json, **options))

    async def request(
        self,
        method: str,
        path: str,
        json: Any = None,
        *,
        query: Mapping[str, Any] | None = None,
        form: Mapping[str, str] | None = None,
        files: Mapping[str, http.Upload] | None = None,
        content: bytes | None = None,
        headers: Mapping[str, str] | None = None,
        patience: float = 30,
        refusals: Mapping[int, str] | None = None,
    ) -> http.Response:
        """`path` follows the base address, unless it is an address itself.

        `refusals` says what some statuses mean for this request alone.
        """
        url = path if path.startswith("http") else self.base_url + path
        url += f"?{urlencode(query)}" if query else ""
        body, kind = _encoded(json, form, files) if content is None else (content, "application/octet-stream")
        headers = {
            "Accept": "application/json",
            **({"Content-Type": kind} if body else {}),
            **(headers or {}),
        }
        patience = FILE_SECONDS if files or content else patience
        with nothing_posted() if method == "GET" else contextlib.nullcontext():
            response = await self.exchange(method, url, body, headers, patience)
            if refusals and response.status in refusals:
                raise BridgeError("refused", refusals[response.status])
            if error := self.failure(response):
                raise error
        return response

    async def download(self, path: str, **options: Any) -> bytes:
        """A file that takes the credential. See `http.download` for one that does not."""
        headers = {"Accept": "*/*"}
        return (await self.request("GET", path, headers=headers, patience=FILE_SECONDS, **options)).body

    async def exchange(
        self,
        method: str,
        url: str,
        body: bytes | None,
        headers: Mapping[str, str],
        patience: float,
        *,
        stream: bool = False,
    ) -> http.Response:
        """The answer, whatever its status."""
        headers = {**self.headers, **headers}
        for _ in range(_MOST_REDIRECTS + 1):
            client = self._client("://".join(urlsplit(self.own(url))[:2]))
            response = await client.request(method, url, body, headers, scaled(patience), stream=stream)
            if response.status not in self.redirects or (response.status == 303 and method != "GET"):
                break
            url = urljoin(url, response.headers.get("location", ""))
        if patience < FILE_SECONDS:  # The `Date` of a long download is stale.
            self._set_clock(response)
        return response

    def own(self, url: str) -> str:
        """An address from a payload, once it is known to be fit for the credential."""
        parts = urlsplit(url)
        is_in_domain = any(f".{parts.hostname}".endswith(f".{domain}") for domain in self._domains)
        if not is_in_domain and parts.netloc != urlsplit(self.base_url).netloc:
            raise BridgeError("refused", self.foreign_host.format(parts.hostname or "that address"))
        http.require_tls(url, f"the address {parts.netloc}, which the server names,")
        return url

    def now(self) -> float:
        """The server's time. That is ours, unless its last `Date` header showed ours to be wrong."""
        return time.time() - self._clock_error

    def _set_clock(self, response: http.Response) -> None:
        with contextlib.suppress(ValueError):
            ahead = time.time() - server_time(response)
            self._clock_error = ahead - min(max(ahead, 0), _DATE_SECONDS)


def server_time(response: http.Response) -> float:
    """The second in which the server answered, by its own clock."""
    return parsedate_to_datetime(response.headers.get("date", "")).timestamp()


def retry_after(response: http.Response) -> float | None:
    wait = re.fullmatch(r"\d+(\.\d+)?", response.headers.get("retry-after", ""))
    return float(wait[0]) if wait else None


def _encoded(
    json: Any, form: Mapping[str, str] | None, files: Mapping[str, http.Upload] | None
) -> tuple[bytes | None, str]:
    """A body, and its content type."""
    if files:
        return http.multipart(form or {}, files)
    if json is not None:
        return jsonlib.dumps(json).encode(), "application/json"
    return urlencode(form).encode() if form else None, "application/x-www-form-urlencoded"

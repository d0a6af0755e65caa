"""The REST dialect that GitHub and Forgejo have in common."""

import itertools
from collections.abc import Mapping
from urllib.parse import urlsplit

from tieline_common import http, rest, settings
from tieline_protocol.errors import BridgeError
from tieline_protocol.framing import Json

_PAGE = 100
_UNSTATED_WAIT = 60  # What GitHub asks for after a limit that names no wait.


class Api(rest.Api):
    redirects = (301, 307, 308)  # For a repository that was renamed.

    def __init__(self, base_url: str, token_variable: str, advice: str, page_parameter: str) -> None:
        super().__init__(base_url, f"the address, {base_url}", f"token {settings.token(token_variable)}")
        self._page_parameter = page_parameter
        self.bad_token = f"{urlsplit(base_url).hostname} refused {token_variable}. {advice}"

    async def pages(
        self, path: str, headers: Mapping[str, str] | None = None, **query: str
    ) -> tuple[http.Response, list[Json]]:
        """The first page's response, and the items of all."""
        items: list[Json] = []
        for page in itertools.count(1):
            query |= {self._page_parameter: str(_PAGE), "page": str(page)}
            response = await self.request("GET", path, query=query, headers=headers if page == 1 else None)
            if page == 1:
                first = response
            items += (batch := [] if response.status == 304 else self.parse(response) or [])
            has_more = len(items) < int(response.headers.get("x-total-count", 0))
            if not batch or not (has_more or 'rel="next"' in response.headers.get("link", "")):
                break
        return first, items

    def failure(self, response: http.Response) -> BridgeError | None:
        if (status := response.status) < 300 or status == 304:
            return None
        is_api = response.headers.get("content-type", "").startswith("application/json")
        words = response.body.decode(errors="replace")[:300] if is_api else "not an answer of the API"
        detail = f"HTTP {status} from {self.base_url}: {words}"
        if status == 429 or (status == 403 and "rate limit" in words.lower()):
            return BridgeError("rate_limited", detail, _wait(response))
        if status == 401 or (status == 403 and "required scope" in words):
            return BridgeError("auth", self.bad_token)
        if status == 413 or (status == 422 and "too long" in words):
            return BridgeError("too_long", detail)
        if status < 500 and not is_api:  # A proxy's own page says nothing about the issue or the token.
            return BridgeError("retry", detail)
        return self.by_status(response, detail)


def _wait(response: http.Response) -> float:
    if wait := rest.retry_after(response):
        return wait
    if response.headers.get("x-ratelimit-remaining") == "0":
        return max(1, int(response.headers["x-ratelimit-reset"]) - rest.server_time(response))
    return _UNSTATED_WAIT

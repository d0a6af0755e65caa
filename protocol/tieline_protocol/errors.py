"""How an op can fail. The kind says whether it may have happened, and what to do next."""

from typing import Literal

Kind = Literal["rate_limited", "retry", "markup", "too_long", "refused", "auth", "unknown", "unsupported"]


class BridgeError(Exception):
    """A failure, in words that the owner can act on. `code` is the platform's own, and is not sent."""

    def __init__(
        self, kind: Kind | None, detail: str, retry_after: float | None = None, *, code: object = None
    ) -> None:
        super().__init__(detail)
        self.kind, self.retry_after, self.code = kind, retry_after, code

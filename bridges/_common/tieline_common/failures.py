"""Ways to go on after a request has failed."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterator

from tieline_protocol.errors import BridgeError, Kind
from tieline_protocol.kit import log

UNREADABLE = (LookupError, TypeError, AttributeError, ValueError, OverflowError, RecursionError)
"""What reading a payload raises when it has another shape than expected."""


@contextlib.contextmanager
def ignoring(code: object) -> Iterator[None]:
    """Pass over one error of the platform's, such as that there is nothing left to do."""
    try:
        yield
    except BridgeError as error:
        if error.code != code:
            raise


@contextlib.contextmanager
def unless_refused(what: str, *other_kinds: Kind) -> Iterator[None]:
    """Go on if the platform refuses. Within `listen`, one deleted post would otherwise fail the channel."""
    try:
        yield
    except BridgeError as error:
        if error.kind not in ("refused", *other_kinds):
            raise
        log.info("skipped %s: %s", what, error)


@contextlib.contextmanager
def nothing_posted() -> Iterator[None]:
    """For the steps around a post, whose lost reply leaves no doubt about the post itself."""
    try:
        yield
    except BridgeError as error:
        if error.kind == "unknown":
            error.kind = "retry"
        raise


async def patiently[T](request: Callable[[], Awaitable[T]]) -> T:
    """Wait out rate limits, in the middle of work that would meet them again if it started afresh."""
    while True:
        try:
            return await request()
        except BridgeError as error:
            if error.kind != "rate_limited":
                raise
            await asyncio.sleep(error.retry_after or 1)

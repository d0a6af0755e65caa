"""Tells the owner of messages that cannot reach them."""

import contextlib
import time
from collections.abc import AsyncIterator, Callable

from tieline_common.failures import UNREADABLE, unless_refused
from tieline_protocol.errors import Kind
from tieline_protocol.events import Event, Gap
from tieline_protocol.kit import Bridge

_HOUR = 3600


async def report_absence(bridge: Bridge, platform: str, kept_hours: int) -> None:
    """For a platform that drops what has waited too long. Call it on each connect, and now and then."""
    away = (time.time() - bridge.cursor.get("polled_at", 0)) / _HOUR
    if "polled_at" in bridge.cursor and away > kept_hours:
        unit, hours = ("days", 24) if kept_hours > 48 else ("hours", 1)
        detail = (
            f"Away for {away / hours:.0f} {unit}, and {platform} keeps messages for {kept_hours // hours}."
        )
        await bridge.deliver(Gap(detail=detail))
    if away > kept_hours / 144:  # Close enough, and it spares the disk.
        bridge.cursor.save(polled_at=time.time())


def unless_unreadable(read: Callable[[], Event | None]) -> Event | None:
    """The event, or a notice in its place. Left unconfirmed, it would block all that come after it."""
    try:
        return read()
    except UNREADABLE as error:
        return unreadable("a message", error)


@contextlib.asynccontextmanager
async def unless_hopeless(bridge: Bridge, what: str, *other_kinds: Kind) -> AsyncIterator[None]:
    """Skip what would fail again on a new connection, and so hold up everything else."""
    try:
        with unless_refused(what, *other_kinds):
            yield
    except UNREADABLE as error:
        await bridge.deliver(unreadable(what, error))


def unreadable(what: str, error: Exception) -> Gap:
    return Gap(detail=f"tieline could not read {what} ({error!r:.200}).")

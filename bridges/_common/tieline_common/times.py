"""Between Unix seconds and the ISO 8601 times of APIs."""

from datetime import UTC, datetime

_MAX_CLOCK_ERROR = 24 * 3600


def seconds(timestamp: str) -> float:
    """One with no zone goes by this machine's."""
    return datetime.fromisoformat(timestamp).timestamp()


def timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def choose_sent_at(server_time: float, device_time: float | None) -> float:
    """Return `server_time`, because the sender's clock may be wrong.

    A `device_time` more than a day earlier means that the message was delayed before it reached the server.
    That value is returned, so that the core treats the request as stale.
    """
    return device_time if device_time and server_time - device_time > _MAX_CLOCK_ERROR else server_time

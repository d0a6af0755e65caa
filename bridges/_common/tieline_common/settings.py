"""Reads a channel's variables. A wrong one raises, so read them in the bridge's `configure`."""

import os
import re
from urllib.parse import urlsplit

from tieline_common import http
from tieline_protocol.errors import BridgeError


def text(variable: str) -> str:
    return os.environ.get(variable, "").strip()


def listed(variable: str, pattern: str = ".*") -> list[str]:
    """The items of a list, however it was typed, that match the pattern."""
    return [item for item in re.findall(r"""[^\s,;"'\[\]]+""", text(variable)) if re.fullmatch(pattern, item)]


def first(variable: str, pattern: str) -> str | None:
    return next(iter(listed(variable, pattern)), None)


def token(variable: str, prefix: str = "") -> str:
    """A credential that is fit for a header, and of the kind that its `prefix` marks."""
    if not re.fullmatch(rf"{prefix}[!-~]+", value := text(variable)):
        kind = f" that starts with {prefix}" if prefix else ""
        raise BridgeError("auth", f"{variable} must hold the token{kind}, and nothing else")
    return value


def server_url(variable: str, default: str = "") -> str:
    """With a scheme, and no final slash."""
    url = text(variable) or default
    try:
        parts = urlsplit(url if "://" in url else f"https://{url}")
        is_address = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_address = False
    if not is_address or " " in url or parts.username:
        raise BridgeError("refused", f"{variable} must be an address such as https://chat.example.org")
    http.require_tls(url := f"{parts.scheme}://{parts.netloc}{parts.path.rstrip('/')}", variable)
    return url


class Allowlist:
    """The channels that a variable lists, or all if it is empty. Ask it about no private chat."""

    def __init__(self, variable: str, id_pattern: str) -> None:
        self._ids = listed(variable)
        # A channel's name in place of its id would match nothing, in silence.
        if wrong := [each for each in self._ids if not re.fullmatch(id_pattern, each)]:
            raise BridgeError("refused", f"{variable} takes channels' ids, and {wrong[0]!r} is none")

    def __contains__(self, channel: object) -> bool:
        return not self._ids or str(channel) in self._ids

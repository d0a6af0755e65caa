"""Lengths of time as people write them."""

import re

from tieline.errors import Problem

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_TERM = r"([0-9]{1,9}(?:\.[0-9]+)?) ?(s|m|h|d|w)(?:ec|econd|in|inute|r|our|ay|eek)?s? ?"


def seconds_in(text: str) -> float:
    """`90s`, `1h30m`, `2 days`. A bare number could be any of these, so it is refused."""
    written = text.strip().lower()
    if not re.fullmatch(f"(?:{_TERM}){{1,5}}", written) or re.search(r"[0-9 ]ms", written):
        raise Problem(f"{text[:40]!r} is not a length of time. Write it like 90s, 15m, 24h or 7d.")
    return sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_TERM, written))

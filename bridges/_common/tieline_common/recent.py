"""Tables that must not grow for ever."""

import hashlib


def digest(text: str) -> str:
    """A short name for a text, by which to know it again."""
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:20]


def remember[Value](table: dict[str, Value], key: str, value: Value, most: int) -> None:
    """Make this the newest entry, and drop the oldest if there are more than `most`."""
    table.pop(key, None)
    table[key] = value
    if len(table) > most:
        del table[next(iter(table))]

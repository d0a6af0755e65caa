"""One JSON object per line: bytes in, objects out, and no I/O."""

import itertools
import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

Json = dict[str, Any]

MAX_LINE = 16 * 1024 * 1024
MAX_DEPTH = 200  # Far below where Python's own recursion fails, at a point that no caller could foresee.
MAX_PIECES = 500_000  # Strings, and as many arrays and objects. Each takes 20 times its bytes in memory.
_STEPS = {ord("["): 1, ord("{"): 1, ord("]"): -1, ord("}"): -1}
_NOT_BRACKETS = bytes(set(range(256)) - _STEPS.keys())
_SURROGATE_ESCAPE = re.compile(rb"\\u[dD][89a-fA-F]")
_dumps = json.JSONEncoder(ensure_ascii=False, separators=(",", ":")).encode


class Junk(NamedTuple):
    """A line that is not a JSON object."""

    reason: str
    start: str


def encode(message: Mapping[str, Any]) -> bytes:
    return _dumps(message).encode(errors="replace") + b"\n"


def decode(line: bytes) -> Json | Junk:
    if reason := excess(line):
        return _junk(reason, line)
    try:
        message = json.loads(line.decode("utf-8-sig", "replace"))
        if _SURROGATE_ESCAPE.search(line):
            # Text cut inside an emoji holds half a pair, which nothing downstream could store.
            message = json.loads(_dumps(message).encode(errors="replace"))
    except ValueError:
        return _junk("not JSON", line)
    return message if isinstance(message, dict) else _junk("not a JSON object", line)


def excess(line: bytes) -> str | None:
    """Which limit the line is past."""
    if len(line) > MAX_LINE:
        return f"longer than {MAX_LINE:,} bytes"
    if len(line) < MAX_PIECES and line.count(b"[") + line.count(b"{") <= MAX_DEPTH:
        return None
    bare = line.replace(b"\\\\", b"").replace(b'\\"', b"")
    if bare.count(b'"') > 2 * MAX_PIECES:
        return f"made of more than {MAX_PIECES:,} strings"
    brackets = b"".join(bare.split(b'"')[::2]).translate(None, _NOT_BRACKETS)
    if len(brackets) > 2 * MAX_PIECES:
        return f"made of more than {MAX_PIECES:,} arrays and objects"
    if max(itertools.accumulate(map(_STEPS.__getitem__, brackets)), default=0) > MAX_DEPTH:
        return f"nested more than {MAX_DEPTH} deep"
    return None


def _junk(reason: str, line: bytes | bytearray) -> Junk:
    return Junk(reason, line[:200].decode(errors="replace"))


class Decoder:
    """Turns a stream into objects, holding at most `limit` bytes of any line."""

    def __init__(self, limit: int = MAX_LINE) -> None:
        self._limit = limit
        self._line = bytearray()
        self._skipping = False

    def feed(self, data: bytes) -> Iterator[Json | Junk]:
        pieces = data.split(b"\n")
        for number, piece in enumerate(pieces, 1):
            if not self._skipping:
                self._line += piece
            if len(self._line) > self._limit:
                yield _junk(f"longer than {self._limit:,} bytes", self._line)
                self._line.clear()
                self._skipping = True
            if number < len(pieces):
                line, self._skipping = bytes(self._line), False
                self._line.clear()
                if line and not line.isspace():
                    yield decode(line)

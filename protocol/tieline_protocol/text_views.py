"""The forms that a text can take on its way to a reader: as written, unescaped and rendered.

Each view has the length of the source, with NUL in place of what it drops, so offsets need no mapping.
"""

import json
import re
import string
from collections.abc import Iterable, Iterator
from functools import lru_cache
from itertools import compress, count, islice
lazy import html

_MAX_ESCAPE_DEPTH = 2  # As in a URL within a query, or HTML within JSON.
_ESCAPE = re.compile(
    rb"%[0-9a-fA-F]{2}|&(?:#[0-9]{1,7}|#[xX][0-9a-fA-F]{1,6}|[a-zA-Z][a-zA-Z0-9]{1,30});"
    rb"|\\(?:u[dD][89abAB][0-9a-fA-F]{2}\\u[0-9a-fA-F]{4}|u[0-9a-fA-F]{4}|x[0-9a-fA-F]{2}|[nrt\\])"
)
# Link destinations, link labels, HTML tags and terminal colours. A literal prefix makes each scan fast.
_HIDDEN_MARKUP = (
    re.compile(rb"\]\((?:\\.|[^()\\]++|\([^()]*+\))*+\)"),
    re.compile(rb"\]\[[^\[\]]*+\]"),
    re.compile(rb"<[a-zA-Z/!][^<>]*+>"),
    re.compile(rb"\x1b\[[0-?]*+[ -/]*+[@-~]"),
)
# The UTF-8 of Unicode's default-ignorable code points.
_ZERO_WIDTH = re.compile(
    rb"\xc2\xad|\xcd\x8f|\xd8\x9c|\xe1\xa0[\x8b-\x8f]|\xe2\x80[\x8b-\x8f\xaa-\xae]|\xe2\x81[\xa0-\xaf]"
    rb"|\xef\xb8[\x80-\x8f]|\xef\xbb\xbf|\xf3\xa0[\x80-\x87][\x80-\xbf]"
)
_ALPHANUMERIC = (string.ascii_letters + string.digits).encode()
_NOT_ALPHANUMERIC = bytes(range(256)).translate(None, _ALPHANUMERIC)
_LOWER_CASE = bytes(range(256)).lower()
_ALPHANUMERIC_MASK = bytes(byte in _ALPHANUMERIC for byte in range(256))


def iterate_views(source: bytes) -> Iterator[bytes]:
    """Yield `source`, then each view that differs from the one before."""
    yield (view := source)
    for _ in range(_MAX_ESCAPE_DEPTH):
        if (unescaped := decode_escapes(view)) == view:
            break
        yield (view := unescaped)
        if not any(marker in view for marker in (b"\0%", b"\0&", b"\0\\")):  # No escape was itself escaped.
            break
    rendered = view
    for pattern in _HIDDEN_MARKUP:
        rendered = pattern.sub(_blank_match, rendered)
    if rendered != view:
        yield rendered


def decode_escapes(view: bytes) -> bytes:
    """Decode percent-encoding, HTML entities and backslash escapes, once."""
    return _ESCAPE.sub(lambda match: _decode_escape(match[0]), view)


def blank_zero_width(view: bytes) -> bytes:
    return view if view.isascii() else _ZERO_WIDTH.sub(_blank_match, view)


def normalize_view(view: bytes) -> bytes:
    """Return only the ASCII letters and digits of `view`, in lower case."""
    return view.translate(_LOWER_CASE, _NOT_ALPHANUMERIC)


def map_normalized_indexes(view: bytes, indexes: Iterable[int]) -> dict[int, int]:
    """Map each of `indexes` into `normalize_view(view)` to its offset in `view`."""
    offsets = compress(count(), view.translate(_ALPHANUMERIC_MASK))
    mapping, previous = {}, -1
    for index in sorted(set(indexes)):
        mapping[index], previous = next(islice(offsets, index - previous - 1, None)), index
    return mapping


def _blank_match(match: re.Match[bytes]) -> bytes:
    return bytes(len(match[0]))


@lru_cache(maxsize=1024)
def _decode_escape(escape: bytes) -> bytes:
    if escape.startswith((b"%", b"\\x")):
        decoded = bytes.fromhex(escape[-2:].decode())
    else:
        text = html.unescape(escape.decode()) if escape.startswith(b"&") else json.loads(b'"%s"' % escape)
        decoded = text.encode(errors="surrogatepass")
    # The padding comes first, so that `%253A` becomes an escape again.
    return decoded.rjust(len(escape), b"\0") if len(decoded) <= len(escape) else escape

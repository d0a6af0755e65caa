"""Keeps text from notifying people, with a zero-width space after the first character of each ping."""

import re
from bisect import bisect_right
from collections.abc import Callable, Container, Iterator
from functools import cache
from itertools import accumulate, chain, pairwise
from string import whitespace

from msgspec.structs import replace

from tieline.render import marks
from tieline.render.blocks import Block

BREAK = "\u200b"

# A match in the group `always` is a ping even within code or a URL.
_ALWAYS = r"<!(?:channel|here|everyone|group|subteam\^)[>|\w]|<@[!&]?\w+[>|]|@\*\*\w"
_CROWDS = r"@(?<![^\W_]@)(?:all|channel|here|everyone|room)\b"
_NAMES = r"@(?<![^\W_]@)[\w*~\[<]|@(?:everyone|here)\b(?!\.\w)"
DEFAULT = rf"(?P<always>{_ALWAYS})|{_NAMES}"
# Plain text has no code to shelter in, yet a guess at the platform should not spoil `@property`.
_DEFAULT_PLAIN = rf"(?P<always>{_ALWAYS}|{_CROWDS})|{_NAMES}"

_BETWEEN = "\n\0\n"  # Blocks are searched as one text, in which a block's index is the NULs before it.
_URL = re.compile(r"https?://[\w-]+\.[\w.:-]+/[\w/.~%?=&#+@:-]*")
_AT, _ANGLE = re.compile("@"), re.compile("<[!@]")
_NEEDS_AT = re.compile(r"@[^?*{|][^|]*")  # A pattern that cannot match without that sign.
_CODE_SPAN = re.compile(f"{marks.CODE}[^{marks.END_CODE}]*")
_ESCAPE = re.compile(r"(&#?\w{1,32};|\\[!-/:-@\[-`{-~])")
_LIVE_FENCE = re.compile(r"[\s{.]*(quote|spoiler)", re.IGNORECASE)

Shelter = Callable[[], Container[int]]


@cache
def _compile(pattern: str) -> re.Pattern[str]:
    return re.compile(pattern, re.IGNORECASE | re.MULTILINE)


def in_text(text: str, pings: str | None) -> str:
    """For text that the platform shows as it is."""
    return _defuse(text, list(_find(text, pings or DEFAULT)), tuple) if pings != "" else text


def in_markdown(markdown: str, pings: str | None) -> str:
    """For source that the platform parses, in which `&#64;all` reads as `@all`."""
    has_escapes = "&" in markdown or "\\" in markdown
    if pings == "" or not (has_escapes or _may_ping(markdown, pings)):
        return markdown
    found = list(_find(markdown, pings or DEFAULT))
    if has_escapes:
        found += _find_shown(markdown, pings or DEFAULT, _ESCAPE, _unescape)
    return _defuse(markdown, found, lambda: _code_in(markdown))


def in_blocks(blocks: list[Block], pings: str | None, shelters: bool) -> list[Block]:
    """For parsed text, in which `@` and a bold `all` read as `@all`. `shelters`: code shows as code."""
    if pings == "":
        return blocks
    pattern = pings or (DEFAULT if shelters else _DEFAULT_PLAIN)

    def defused(text: str, is_code: bool) -> str:
        def code() -> Container[int]:
            if pings and not shelters:
                return ()
            return range(len(text)) if is_code else _covered(_CODE_SPAN, text)

        found = list(_find_shown(text, pattern, marks.TAG, lambda _: ""))
        if not shelters:  # Some platforms have no plain mode, and read entities and backslashes even there.
            found += _find_shown(text, pattern, _ESCAPE, _unescape)
        return _defuse(text, found, code)

    shown = _BETWEEN.join([f"{block.head}\n{block.text}" if block.head else block.text for block in blocks])
    if not (_may_ping(shown, pings) or (not shelters and "&" in shown)):
        return blocks
    shown = marks.visible(shown)
    suspects = [*_matches(shown, pattern), *(() if shelters else _ESCAPE.finditer(shown))]
    starts = pairwise([0, *sorted(found.start() for found in suspects)])
    blocks = blocks.copy()
    for index in set(accumulate(shown.count("\0", *span) for span in starts)):
        block = blocks[index]
        head = block.head and defused(block.head, False)
        blocks[index] = replace(block, text=defused(block.text, block.kind == "code"), head=head)
    return blocks


def _may_ping(text: str, pings: str | None) -> bool:
    """A glance that spares most texts the search."""
    if "@" in text:
        return True
    return not _NEEDS_AT.fullmatch(pings) if pings else "<" in text and "!" in text


def _find(text: str, pattern: str) -> Iterator[tuple[int, bool]]:
    """The index after each ping's first character, and whether it pings even within code."""
    for found in _matches(text, pattern):
        if ping := found[0].lstrip(BREAK + whitespace):  # A pattern may take in the space before it.
            yield found.end() - len(ping) + 1, found.groupdict().get("always") is not None


def _matches(text: str, pattern: str) -> Iterator[re.Match[str]]:
    """Overlapping ones too, since one ping may hold another."""
    compiled = _compile(pattern)
    if pattern in (DEFAULT, _DEFAULT_PLAIN):  # A search for their first signs is several times quicker.
        for sign in chain(_AT.finditer(text), _ANGLE.finditer(text)):
            if found := compiled.match(text, sign.start()):
                yield found
        return
    position = 0
    while position < len(text) and (found := compiled.search(text, position)):
        position = found.start() + 1
        yield found


def _find_shown(
    text: str, pattern: str, hidden: re.Pattern[str], show: Callable[[str], str]
) -> Iterator[tuple[int, bool]]:
    """Like `_find`, in the text as it reads once each match of `hidden` is replaced."""
    typed = hidden.split(text)
    shown = typed.copy()
    shown[1::2] = map(show, typed[1::2])
    found = list(_find("".join(shown), pattern))
    if not found:
        return
    shown_ends, typed_ends = (list(accumulate(map(len, pieces))) for pieces in (shown, typed))
    for position, always in found:
        piece = bisect_right(shown_ends, position - 1)
        yield typed_ends[piece] - (0 if piece % 2 else shown_ends[piece] - position), always


def _defuse(text: str, found: list[tuple[int, bool]], find_code: Shelter) -> str:
    if not found:
        return text
    code, urls = find_code(), _covered(_URL, text)
    breaks = {
        at
        for at, always in found
        if not text.startswith(BREAK, at) and (always or not (at - 1 in code or at - 1 in urls))
    }
    return BREAK.join(text[start:end] for start, end in pairwise([0, *sorted(breaks), len(text)]))


def _covered(pattern: re.Pattern[str], text: str) -> set[int]:
    return {index for found in pattern.finditer(text) for index in range(*found.span())}


def _unescape(escape: str) -> str:
    from html import unescape

    return escape[1] if escape[0] == "\\" else unescape(escape)


def _code_in(markdown: str) -> Container[int]:
    from tieline.render import source

    data = markdown.encode()
    ranges = []
    for event, at in source.events(markdown):
        if "Code" in event:
            # Platforms disagree on whether a span may run over a line's end.
            if b"\n" not in data[at["start"] : at["end"]]:
                ranges.append(at)
        elif "Start" in event and "CodeBlock" in event["Start"]:
            style = event["Start"]["CodeBlock"]
            if style == "Indented" or not _LIVE_FENCE.match(style["Fenced"]):
                ranges.append(at)
    return source.Ranges(markdown, ranges)

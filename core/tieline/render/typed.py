"""Markdown to blocks that keep its text as typed, for platforms that parse it themselves."""

import re
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import pyromark

from tieline.render import marks, source
from tieline.render.blocks import QUOTE, Block, Outline
from tieline.render.mend import show_definitions
from tieline.render.parse import OPTIONS

_CLOSERS = re.compile(r"(?:\s*</\w+>)*\s*")
_FENCE = re.compile(rb"`{3,}|~{3,}")
_ITEM_SIGN = re.compile(rb"[\s>]*\d*(.)")
_DELIMITER = re.compile(rb"~+|`+(?: (?=`))?")
_EMPHASIS_WIDTH = {"Emphasis": 1, "Strong": 2}
_SPANS = {"Emphasis", "Strong", "Strikethrough", "Link", "Image"}
_INLINE = _SPANS | {"Text", "Code", "InlineHtml", "SoftBreak", "HardBreak", "TaskListMarker"}
_LAST_EVENTS = 64
_MAX_SPAN_DEPTH = 4  # Each is repeated at every cut.


def close_fence(markdown: str) -> str:
    """Closes a fence that the text ends in. Takes text with no white space at its end."""
    if not _CLOSERS.fullmatch(pyromark.html(markdown, options=OPTIONS).rpartition("</pre>")[2]):
        return markdown  # It does not end in code, which HTML tells several times sooner than events.
    last = [found for found in deque(source.events(markdown), _LAST_EVENTS) if "End" not in found[0]]
    data = markdown.encode()
    code_runs_to_end = len(last) > 1 and "Text" in last[-1][0] and last.pop()[1]["end"] == len(data)
    name, style = source.opened(last[-1][0]) if last else ("", None)
    if name != "CodeBlock" or style == "Indented":
        return markdown
    start = last[-1][1]["start"]
    fence = _FENCE.match(data, start)
    if fence and (code_runs_to_end or b"\n" not in data[start:]):
        return f"{markdown}\n{source.margin(data, start)}{fence[0].decode()}"
    return markdown


def inline_references(markdown: str) -> str:
    """`[label][1]` would break in a part that lacks the definition."""
    if not source.definitions(markdown):
        return markdown
    data = markdown.encode()
    edits = []
    for event, at in source.events(markdown):
        name, link = source.opened(event)
        if name in ("Link", "Image") and link["id"]:
            end = at["end"]
            start = data.rfind(b"][", at["start"], end) + 1 if link["link_type"] == "Reference" else end
            if link["link_type"] == "Collapsed":
                start = end - 2 if data.endswith(b"[]", 0, end) else end
                end = start + 2
            target = re.sub(
                r"[\s()<>\\]", lambda found: f"%{ord(found[0]):02X}", marks.clean(link["dest_url"])
            )
            edits.append((start, end, f"({target})"))
    return source.apply(markdown, sorted(edits))


def read(markdown: str, tidy: Callable[[str], str], fits: Callable[[str], bool]) -> list[Block]:
    """A block of source per top-level element. Only one that is too long once tidied is taken apart."""
    data = markdown.encode()
    starts = {0: False}
    end = 0
    for event, at in source.events(markdown):
        if at["start"] >= end and at["end"] > end:  # A row's missing cells lie at its very end.
            starts[data.rfind(b"\n", 0, at["start"]) + 1] = "Start" in event and "Heading" in event["Start"]
            end = at["end"]
    blocks = []
    gap = "\n\n"
    for start, end in zip(starts, [*list(starts)[1:], len(data)], strict=True):
        text = data[start:end].decode()
        typed = text.rstrip(" \t\n")
        body = tidy(typed) if end < len(data) else close_fence(tidy(typed))
        if fits(body):
            blocks.append(Block("source", body, "#" * starts[start], gap=gap))
            gap = text[len(typed) :]
        else:
            blocks += _Reader(show_definitions(body)).read()
            gap = "\n\n"
    return blocks


class _Reader:
    def __init__(self, markdown: str) -> None:
        self._data = markdown.encode()
        self._events = source.events(markdown)
        self._outline = Outline()
        self._pieces: list[bytes] = []  # The inline text so far, which ends at `_done`.
        self._done = 0
        self._end: int | None = None  # Where the last inline event ended.
        self._spans: list[bool] = []  # For each open span, whether it is marked.

    def read(self) -> list[Block]:
        outline = self._outline
        for event, at in self._events:
            if "End" in event:
                self._leave(source.opened(event["End"]), at)
                continue
            name, details = source.opened(event)
            if name in _INLINE:
                self._inline(name, details, at["start"], at["end"])
                continue
            self._flush()
            if name == "List":
                outline.enter_list(details)
            elif name == "Item":
                sign = _ITEM_SIGN.match(self._data, at["start"])
                outline.enter(sign[1].decode() if sign else "")
            elif name == "BlockQuote":
                outline.enter(QUOTE)
            elif name == "Paragraph":
                outline.gap = "\n\n"
            elif name == "Rule":
                outline.add("rule", "___")
            elif name != "Heading":
                self._leaf(name, details, at)
        return outline.blocks

    def _leaf(self, name: str, details: Any, at: dict[str, int]) -> None:
        text = "".join(self._contents(name)).removesuffix("\n")
        if name == "Table":
            lines = source.table_lines(self._data, at)[1]
            self._outline.add("table", "\n".join(lines[2:]), head="\n".join(lines[:2]))
        elif name == "CodeBlock":
            info = "" if details == "Indented" else marks.clean(details["Fenced"])
            if text.strip():
                self._outline.add("code", text, info)
            else:
                self._outline.add("text", "\\```" + info)
        else:
            self._outline.add("text", text)

    def _contents(self, name: str) -> Iterator[str]:
        for event, _ in self._events:
            if event == {"End": name}:
                return
            if name != "Table":
                yield event.get("Text") or event.get("Html", "")

    def _leave(self, tag: tuple[str, Any], at: dict[str, int]) -> None:
        name, level = tag
        if name in _SPANS:
            if self._spans.pop():
                self._mark(marks.END_TYPED, self._end or 0, at["end"])
            self._end = at["end"]
        elif name == "Heading":
            self._outline.add("heading", self._take().replace("\n", " "), "#" * int(level[1]))
        else:
            self._flush()
            if name == "Paragraph":
                self._outline.gap = "\n\n"
            elif name == "List":
                self._outline.leave_list()
            elif name in ("Item", "BlockQuote"):
                self._outline.leave()

    def _inline(self, name: str, details: Any, start: int, end: int) -> None:
        data = self._data
        if self._end is None:
            self._done = start - 1 if data.endswith(b"\\", 0, start) else start
        self._end = end
        delimiter = _DELIMITER.match(data, start)
        width = _EMPHASIS_WIDTH.get(name) or (len(delimiter[0]) if delimiter else 0)
        if name == "Code" and details.strip():
            self._mark(marks.TYPED, start, start + width)
            self._mark(marks.END_TYPED, end - width, end)
        elif name in _SPANS:
            if name in ("Link", "Image"):
                opener = b"[" if name == "Link" else b"!["
                labelled = data.startswith(opener, start) and not data.startswith(opener + b"]", start)
                width = len(opener) * labelled
            self._spans.append(width > 0 and len(self._spans) < _MAX_SPAN_DEPTH)
            if self._spans[-1]:
                self._mark(marks.TYPED, start, start + width)

    def _mark(self, mark: str, start: int, end: int) -> None:
        self._pieces += [
            self._data[self._done : start],
            mark.encode(),
            self._data[start:end],
            marks.SHOW.encode(),
        ]
        self._done = end

    def _take(self) -> str:
        if self._end is None:
            return ""
        text = b"".join([*self._pieces, self._data[self._done : self._end]]).decode()
        self._pieces, self._end = [], None
        if path := self._outline.path:
            quotes = sum(container.marker == QUOTE for container in path)
            text = re.sub(rf"\n(?:[ \t]*>){{0,{quotes}}}[ \t]*", "\n", text)
        return text

    def _flush(self) -> None:
        if text := self._take():
            self._outline.add("text", text)

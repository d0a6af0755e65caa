"""An HTML body as the plain text that its sender's client would have written beside it."""

import re
from html import unescape
from html.parser import HTMLParser

_UNSEEN = {"style", "script", "title"}
_LINES = {"div", "li", "tr", "dt", "dd", "ul", "ol", "table", "blockquote", "pre", "hr"}
_PARAGRAPHS = {"p", "h1", "h2", "h3", "h4", "h5", "h6"}
_DEEPEST_QUOTE = 10


def text_of(html: str) -> str:
    reader = _Reader()
    reader.feed(html)
    reader.handle_data(unescape(reader.rawdata))  # `close` takes quadratic time over tags that never end.
    reader.end_line()
    return "\n".join(reader.lines)


class _Reader(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.lines: list[str] = []
        self._line: list[str] = []
        self._open = dict.fromkeys((*_UNSEEN, "blockquote", "pre"), 0)
        self._link, self._label = "", ""
        self._is_spaced = True

    def end_line(self, even_if_empty: bool = False) -> None:
        if self._line or even_if_empty:
            marks = "> " * min(self._open["blockquote"], _DEEPEST_QUOTE)
            line = (marks + "".join(self._line)).replace("\xa0", " ")
            self.lines.append(line if line == "-- " else line.rstrip())  # That space marks a signature.
        self._line = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag == "br" or tag in _LINES or tag in _PARAGRAPHS:
            self.end_line(even_if_empty=tag == "br")
        if tag in self._open:
            self._open[tag] += 1
        elif tag in _PARAGRAPHS:
            self._is_spaced = dict(attrs).get("class") != "MsoNormal"  # Outlook's paragraph is a line.
        elif tag == "li":
            self._line.append("- ")
        elif tag == "a":
            self._link, self._label = dict(attrs).get("href") or "", ""

    def handle_endtag(self, tag: str) -> None:
        if tag in _LINES or tag in _PARAGRAPHS:
            self.end_line()
        if tag in self._open:
            self._open[tag] = max(self._open[tag] - 1, 0)
        elif tag in _PARAGRAPHS and self._is_spaced:
            self.end_line(even_if_empty=True)
        elif tag in ("td", "th"):
            self.handle_data(" ")
        elif tag == "a":
            scheme, _, target = self._link.partition("://")
            if scheme in ("http", "https") and target.rstrip("/") not in self._label:
                self._line.append(f" ({self._link})")
            self._link = ""

    def handle_data(self, data: str) -> None:
        if any(self._open[tag] for tag in _UNSEEN):
            return
        self._label = data
        if self._open["pre"]:
            *whole, data = data.split("\n")
            for line in whole:
                self._line.append(line)
                self.end_line()
        else:
            data = re.sub(r"[ \t\r\n]+", " ", data)
            if not self._line or self._line[-1].endswith(" "):
                data = data.lstrip(" ")
        if data:
            self._line.append(data)

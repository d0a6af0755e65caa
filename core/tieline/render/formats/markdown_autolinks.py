"""Markdown as written, for platforms that would take the stars of `**https://example.org**` into the URL."""

import re

from tieline.render.formats import markdown

_URL = re.compile(rb"https?://[^\s<>]+")
_TOUCHING = re.compile(r"://(?:(?!://)[^\s<>*_~])*+[*_~]")
_STYLES = ("Strong", "Emphasis", "Strikethrough")
_PUNCTUATION = b".,:;!?'\""


class Writer(markdown.Writer):
    def tidy(self, markdown: str) -> str:
        return super().tidy(_bracketed(markdown) if _TOUCHING.search(markdown) else markdown)


def _bracketed(markdown: str) -> str:
    from tieline.render import source

    data = markdown.encode()
    edits = []
    links = 0
    text = None
    for event, at in source.events(markdown):
        ended = event["End"] if "End" in event else None
        links += (source.opened(event)[0] in ("Link", "Image")) - (ended in ("Link", "Image"))
        if ended in _STYLES and text and not links:
            word = (data[text["start"] : text["end"]].rsplit(None, 1) or [b""])[-1]
            if found := _URL.search(word):
                url = found[0].rstrip(_PUNCTUATION)
                if url.count(b")") > url.count(b"("):
                    url = url.removesuffix(b")")
                start = text["end"] - len(word) + found.start()
                edits.append((start, start + len(url), f"<{url.decode()}>"))
        text = at if "Text" in event else None
    return source.apply(markdown, edits)

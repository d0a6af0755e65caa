"""Reads a part as its platform would, with code that shares nothing with the renderer."""

import re
from html.parser import HTMLParser

from markdown_it import MarkdownIt

TELEGRAM_TAGS = {"b", "i", "s", "a", "code", "pre", "blockquote"}
MAIL_TAGS = TELEGRAM_TAGS | set("p br hr ul ol li table tr th td h1 h2 h3 h4 h5 h6".split())  # noqa: SIM905
INLINE_TAGS = {"b", "i", "s", "a", "code"}
COMMONMARK = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def size(text, unit):
    return {
        "codepoints": len(text),
        "bytes": len(text.encode()),
        "utf16": len(text.encode("utf-16-le")) // 2,
    }[unit]


class Page(HTMLParser):
    """Fails on a tag that is unknown, unclosed or badly nested, and on a bare `<`, `>` or `&`."""

    def __init__(self, markup, allowed):
        super().__init__()
        self.allowed, self.stack, self.text, self.targets, self.entities = allowed, [], "", [], 0
        assert not re.search(r"[<>]|&(?!amp;|lt;|gt;)", re.sub(r"</?[a-z][^<>]*>", "", markup)), markup
        self.feed(markup)
        self.close()
        assert not self.stack, markup

    def handle_starttag(self, tag, attrs):
        assert tag in self.allowed
        assert {name for name, _ in attrs} <= {"href", "class", "style", "start", "align"}
        if tag == "a":
            self.targets.append(dict(attrs)["href"])
            assert re.match("https?://|mailto:", self.targets[-1], re.IGNORECASE)
            assert "a" not in self.stack
        if self.allowed is TELEGRAM_TAGS:
            assert tag not in self.stack
            assert "code" not in self.stack
            assert not (tag == "code" and "a" in self.stack)
            self.entities += "pre" not in self.stack
        elif tag not in INLINE_TAGS:
            self.text += "\n"
        if tag not in ("br", "hr"):
            self.stack.append(tag)

    def handle_endtag(self, tag):
        assert self.stack.pop() == tag

    def handle_data(self, data):
        self.text += data


def shown(part, profile):
    """Asserts that the platform takes the part, and returns its text."""
    text = measured = part.text
    assert not re.search("[\x00-\x08\x0b-\x1f]", text), text
    if part.plain:
        assert not part.extra
    elif profile.format == "telegram_html":
        page = Page(text, TELEGRAM_TAGS)
        assert len(text.encode()) <= 32768
        assert page.entities <= 100
        assert sum(map(len, page.targets)) <= 9000
        text = measured = page.text
    elif profile.format == "html":
        text = Page(text, MAIL_TAGS).text
        assert part.extra["alt"].strip()
    elif profile.format == "styled":
        for style in part.extra["styles"]:
            assert 0 <= style["start"] < style["start"] + style["length"] <= size(text, "utf16")
            text.encode("utf-16-le")[2 * style["start"] :][: 2 * style["length"]].decode("utf-16-le")
    assert measured.strip()
    assert size(measured, profile.unit) <= profile.limit, measured
    return text


def ends_in_open_fence(markdown):
    return COMMONMARK.parse(markdown + "\n\nend")[-1].type == "fence"


def assert_in_order(wanted, text):
    """Each of `wanted` is in the text, after the one before."""
    at = 0
    for item in wanted:
        at = text.find(item, at)
        assert at >= 0, f"{item!r} is lost or out of order in {text!r}"
        at += len(item)

"""Markdown to blocks, in one pass over pyromark's events."""

import re
from collections.abc import Iterator
from typing import Any

import pyromark
from msgspec.structs import replace

from tieline.render import marks
from tieline.render.blocks import QUOTE, TASKS, Block, Outline

OPTIONS = (
    pyromark.Options.ENABLE_TABLES | pyromark.Options.ENABLE_STRIKETHROUGH | pyromark.Options.ENABLE_TASKLISTS
)

_OPEN = {"Strong": marks.BOLD, "Emphasis": marks.ITALIC, "Strikethrough": marks.STRIKE}
_CLOSE = {"Strong": marks.END_BOLD, "Emphasis": marks.END_ITALIC, "Strikethrough": marks.END_STRIKE}
_HASHES = {f"H{level}": "#" * level for level in range(1, 7)}
_CONTROL_ENTITY = re.compile(r"&#(?:0*(?:[12]?\d|3[01]|1[2-5]\d)|[xX]0*[1789]?[\da-fA-F]);")
_LANGUAGE = re.compile(r"[\w+#.-]{0,32}", re.ASCII)


def parse(markdown: str) -> list[Block]:
    """Takes text that has been through `marks.clean`."""
    events: Iterator[Any] = pyromark.events(markdown, options=OPTIONS, merge_text=False)
    if "&" in markdown and _CONTROL_ENTITY.search(markdown):
        events = map(_without_controls, events)
    outline = Outline()
    depths = dict.fromkeys(_OPEN, 0)  # A style within itself is marked once.
    links: list[tuple[int, dict[str, str]]] = []
    pieces: list[str] = []

    def take() -> str:
        text = "".join(pieces)
        pieces.clear()
        return text

    # This loop is most of the time that rendering takes, so the common events come first and call nothing.
    for event in events:
        if "Text" in event:
            pieces.append(event["Text"])
        elif "Start" in event:
            tag = event["Start"]
            if type(tag) is str:
                if tag == "TableCell" or tag == "TableRow":
                    continue
                if tag in depths:
                    if not depths[tag]:
                        pieces.append(_OPEN[tag])
                    depths[tag] += 1
                elif tag == "Item":
                    outline.enter()
                elif tag == "Paragraph":
                    outline.gap = "\n\n"
                elif tag == "HtmlBlock" and pieces:
                    outline.add("text", take())
            elif "Link" in tag or "Image" in tag:
                links.append((len(pieces), tag.get("Link") or tag["Image"]))
            else:
                if pieces:  # The text of a tight list's item ends where a block begins.
                    outline.add("text", take())
                if "List" in tag:
                    outline.enter_list(tag["List"])
                elif "CodeBlock" in tag:
                    _add_code(outline, tag["CodeBlock"], events)
                elif "Table" in tag:
                    alignments = "".join([name[0] for name in tag["Table"]])
                elif "BlockQuote" in tag:
                    outline.enter(QUOTE)
        elif "End" in event:
            tag = event["End"]
            if type(tag) is str:
                if tag == "TableCell":
                    pieces.append(marks.CELL)
                elif tag in depths:
                    depths[tag] -= 1
                    if not depths[tag]:
                        pieces.append(_CLOSE[tag])
                elif tag == "Item":
                    if pieces:
                        outline.add("text", "".join(pieces))
                        pieces.clear()
                    outline.leave()
                elif tag == "Paragraph":
                    outline.add("text", "".join(pieces))
                    pieces.clear()
                elif tag == "TableRow" or tag == "TableHead":
                    pieces[-1] = "\r"  # Not yet a line feed, which a cell may hold as `&#10;`.
                elif tag == "Table":
                    head, _, rows = take()[:-1].replace("\n", " ").replace("\r", "\n").partition("\n")
                    outline.add("table", rows, alignments, head)
                elif tag == "HtmlBlock":
                    outline.add("text", take().rstrip("\n"))
                else:
                    start, link = links.pop()
                    _mark_link(pieces, start, link, nested=bool(links))
            elif "List" in tag:
                outline.leave_list()
            elif "Heading" in tag:
                outline.add("heading", take(), _HASHES[tag["Heading"]])
            else:
                outline.leave()
        elif "Code" in event:
            pieces.append(marks.CODE + event["Code"] + marks.END_CODE)
        elif event == "Rule":
            if pieces:
                outline.add("text", take())
            outline.add("rule", "———")
        elif type(event) is str:
            pieces.append("\n")  # In a chat a soft break is meant as a break, too.
        elif "TaskListMarker" in event:
            pieces.append(TASKS[event["TaskListMarker"]])
        else:
            pieces.append(event.get("InlineHtml") or event.get("Html", ""))
    return list(map(_revealed, outline.blocks)) if "·" in markdown else outline.blocks


def _revealed(block: Block) -> Block:
    if "·" in block.text or "·" in block.head:
        return replace(block, text=marks.reveal(block.text), head=marks.reveal(block.head))
    return block


def _add_code(outline: Outline, style: Any, events: Iterator[Any]) -> None:
    lines = []
    for event in events:
        if "Text" not in event:
            break
        lines.append(event["Text"])
    info = "" if style == "Indented" else marks.reveal(style["Fenced"])
    text = "".join(lines).removesuffix("\n")
    if text.strip():
        language = _LANGUAGE.match(info)
        outline.add("code", text, language[0] if language else "")
    elif info:
        outline.add("text", "```" + marks.clean(info))


def _mark_link(pieces: list[str], start: int, link: dict[str, str], nested: bool) -> None:
    target = marks.reveal(link["dest_url"])
    if not target.isprintable():
        target = marks.clean(target).replace("\n", "%0A")
    if link["link_type"] == "Email":
        target = "mailto:" + target  # Its angle brackets stay, as in `Pat <pat@example.org>`.
        pieces.insert(start, "<")
        start += 1
    if nested:
        pieces.append(f" ({target})")
    elif target:
        label = "".join(pieces[start:])
        pieces[start:] = [
            marks.LINK + target + marks.SHOW,
            label if label.strip() else target,
            marks.END_LINK,
        ]
    if link["link_type"] == "Email":
        pieces.append(">")
    elif link["title"]:
        pieces.append(f" ({' '.join(marks.clean(marks.reveal(link['title'])).split())})")


def _without_controls(event: Any) -> Any:
    """An entity such as `&#1;` brings back what `marks.clean` took out."""
    return {"Text": marks.clean(marks.reveal(event["Text"]))} if "Text" in event else event

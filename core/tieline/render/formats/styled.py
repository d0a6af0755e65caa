"""Plain text, and beside it the ranges of its styles in UTF-16 units."""

import re
from itertools import accumulate

from tieline.render import marks, tables
from tieline.render.blocks import Block
from tieline.render.formats import plain
from tieline.render.profile import Part, length

_STYLES = {marks.BOLD: "BOLD", marks.ITALIC: "ITALIC", marks.STRIKE: "STRIKETHROUGH", marks.CODE: "MONOSPACE"}
_MARK = re.compile(f"([{marks.BOLD}-{marks.END_CODE}])")


class Writer(plain.Writer):
    shows_code = True
    bullet = "• "
    table_width = tables.PHONE_WIDTH

    def monospace(self, text: str, language: str) -> str:
        return marks.CODE + text + marks.END_CODE

    def part(self, draft: str, blocks: list[Block]) -> Part:
        pieces = _MARK.split(draft)
        texts = pieces[::2]
        text = "".join(texts)
        narrow = length(text, "utf16") == len(text)
        offsets = accumulate(map(len, texts) if narrow else (length(each, "utf16") for each in texts))
        styles = []
        starts = []
        for offset, mark in zip(offsets, pieces[1::2], strict=False):
            if mark in _STYLES:
                starts.append((offset, _STYLES[mark]))
                continue
            start, style = starts.pop()
            if offset > start:
                styles.append({"start": start, "length": offset - start, "style": style})
        return Part(text, extra={"styles": styles}, blocks=blocks)
